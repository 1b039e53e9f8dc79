#include "loopwright/ir/attribute.h"

#include <algorithm>
#include <bit>

#include "loopwright/runtime/error.h"

namespace loopwright {
namespace {

template <class Entries>
auto position(Entries& entries, std::string_view key) {
  return std::partition_point(
      entries.begin(), entries.end(),
      [key](const Annotations::Entry& entry) { return entry.key.compare(key) < 0; });
}

void expect(bool holds, const char* wanted) {
  if (!holds)
    throw Error(ErrorCode::invalid_argument, std::string("the attribute is not ") + wanted);
}

}  // namespace

Attribute Attribute::list(std::vector<Attribute> items) {
  Attribute list;
  list.kind_ = Kind::list;
  list.items_ = std::move(items);
  return list;
}

Attribute Attribute::dict(std::vector<std::string> keys, std::vector<Attribute> items) {
  if (keys.size() != items.size()) {
    throw Error(ErrorCode::invalid_argument, "a dict needs one item for each key");
  }
  Attribute dict = list(std::move(items));
  dict.kind_ = Kind::dict;
  dict.keys_ = std::move(keys);
  return dict;
}

int64_t Attribute::as_int() const {
  expect(kind_ == Kind::integer || kind_ == Kind::flag, "an integer");
  return integer_;
}

double Attribute::as_float() const {
  expect(kind_ == Kind::real || kind_ == Kind::integer, "a number");
  return kind_ == Kind::real ? real_ : static_cast<double>(integer_);
}

const std::string& Attribute::as_string() const {
  expect(kind_ == Kind::string, "a string");
  return text_;
}

bool Attribute::operator==(const Attribute& other) const {
  return kind_ == other.kind_ && integer_ == other.integer_ &&
         std::bit_cast<uint64_t>(real_) == std::bit_cast<uint64_t>(other.real_) &&
         text_ == other.text_ && keys_ == other.keys_ && items_ == other.items_;
}

Annotations::Annotations(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) set(entry.key, entry.value);
}

const Attribute* Annotations::find(std::string_view key) const {
  const auto at = position(entries_, key);
  return at != entries_.end() && at->key == key ? &at->value : nullptr;
}

void Annotations::set(std::string key, Attribute value) {
  erase(key);
  const auto at = position(entries_, key);
  entries_.insert(at, {std::move(key), std::move(value)});
}

bool Annotations::erase(std::string_view key) {
  if (find(key) == nullptr) return false;
  entries_.erase(position(entries_, key));
  return true;
}

}  // namespace loopwright
