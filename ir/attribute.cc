#include "ir/attribute.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "runtime/error.h"

namespace loopwright {
namespace {

constexpr int kMaxDepth = 100;
constexpr size_t kMaxValues = 1 << 16;
constexpr size_t kMaxAnnotations = 1024;

/// Copying, comparing and destroying an attribute all recurse.
void check_size(const Attribute& attribute, int depth, size_t& values) {
  if (depth > kMaxDepth) {
    throw Error(ErrorCode::limit,
                fmt::format("a list or dict is nested more than {} deep", kMaxDepth));
  }
  values += attribute.items().size();
  if (values > kMaxValues) {
    throw Error(ErrorCode::limit,
                fmt::format("a list or dict holds more than {} values", kMaxValues));
  }
  for (const Attribute& item : attribute.items()) check_size(item, depth + 1, values);
}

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
  size_t values = 0;
  check_size(list, 0, values);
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
  if (entries_.size() >= kMaxAnnotations) {
    throw Error(ErrorCode::limit,
                fmt::format("there are more than {} annotations in one place", kMaxAnnotations));
  }
  const auto at = position(entries_, key);
  entries_.insert(at, {std::move(key), std::move(value)});
}

bool Annotations::erase(std::string_view key) {
  if (find(key) == nullptr) return false;
  entries_.erase(position(entries_, key));
  return true;
}

}  // namespace loopwright
