#include "schedule/value.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <span>

#include "ir/python/python_ast.h"

namespace loopwright {
namespace {

constexpr size_t kMaxDescribed = 32;

}  // namespace

Value::Value(const Attribute& data) : data_(data) {
  if (data.kind() == Attribute::Kind::list) *this = list(data.items());
}

Value::Value(const StmtRef& stmt) {
  std::visit([&](const auto& handle) { data_ = handle; }, stmt.handle());
}

Value::Value(const BufferRef& buffer) {
  if (!buffer.name.empty()) {
    data_ = Attribute(buffer.name);
  } else if (buffer.side == BufferRef::Side::implied) {
    data_ = Attribute(buffer.index);
  } else {
    data_ = List{buffer.side == BufferRef::Side::read ? "read" : "write", buffer.index};
  }
}

void Value::throw_wrong_items() const {
  throw Error(ErrorCode::invalid_argument, describe() + " is no list of what was asked for");
}

std::optional<int64_t> Value::integer() const {
  if (const Sample* sample = as<Sample>()) return sample->value();
  if (is(Attribute::Kind::integer)) return as<Attribute>()->as_int();
  return std::nullopt;
}

const std::string* Value::text() const {
  return is(Attribute::Kind::string) ? &as<Attribute>()->as_string() : nullptr;
}

std::optional<Attribute> Value::attribute() const {
  if (const Attribute* data = as<Attribute>()) return *data;
  if (const Sample* sample = as<Sample>()) return Attribute(sample->value());
  if (as<List>() == nullptr) return std::nullopt;
  std::vector<Attribute> items;
  for (const Value& item : *as<List>()) {
    std::optional<Attribute> data = item.attribute();
    if (!data) return std::nullopt;
    items.push_back(std::move(*data));
  }
  return Attribute::list(std::move(items));
}

std::string Value::describe() const {
  if (const LoopRef* loop = as<LoopRef>()) {
    if (loop->kind() == LoopRef::Kind::root) return "the root";
    if (loop->kind() == LoopRef::Kind::inlined) return "the inline mark";
    return loop->var().defined() ? loop->var().name() : "an empty handle";
  }
  if (const BlockRef* block = as<BlockRef>()) return python::quote(block->name());
  if (as<IndexMap>() != nullptr || as<detail::UnreadLambda>() != nullptr) return "a lambda";
  if (const List* items = as<List>()) {
    const auto append = [](std::string* out, const Value& item) { *out += item.describe(); };
    const auto shown = std::span(*items).first(std::min(items->size(), kMaxDescribed));
    return "[" + absl::StrJoin(shown, ", ", append) +
           (shown.size() < items->size() ? ", ...]" : "]");
  }
  return python::to_literal(attribute().value_or(Attribute()));
}

}  // namespace loopwright
