#include "schedule/script/binding.h"

#include <algorithm>

#include "schedule/script/call.h"

namespace loopwright {
namespace {

size_t parameter_named(const Primitive& primitive, const std::string& name) {
  std::string names;
  for (size_t at = 0; at < primitive.parameters.size(); ++at) {
    if (primitive.parameters[at].name == name) return at;
    names += fmt::format("{}{}", at > 0 ? ", " : "", primitive.parameters[at].name);
  }
  throw bad_argument("it has no parameter `{}`", name).with_help("its parameters are " + names);
}

bool holds_data(const Value& value, Attribute::Kind kind) {
  return value.as<Attribute>() != nullptr && value.as<Attribute>()->kind() == kind;
}

bool is_number(const Value& value) {
  return value.integer() || holds_data(value, Attribute::Kind::real);
}

bool is_list_of(const Value& value, Callback<bool(const Value&)> fits) {
  const Value::List* items = value.as<Value::List>();
  return items != nullptr && std::all_of(items->begin(), items->end(), fits);
}

bool is_list_of(const Value& value, ValueKind kind) {
  return is_list_of(value, [&](const Value& item) { return is_of_kind(item, kind); });
}

}  // namespace

std::string_view to_string(ValueKind kind) {
  switch (kind) {
    case ValueKind::nothing:
      return "None";
    case ValueKind::loop:
      return "a loop";
    case ValueKind::loops:
      return "a list of loops";
    case ValueKind::block:
      return "a block";
    case ValueKind::blocks:
      return "a list of blocks";
    case ValueKind::block_or_loop:
      return "a block or a loop";
    case ValueKind::loop_or_blocks:
      return "a loop or a list of blocks";
    case ValueKind::buffer:
      return R"(a buffer's name, its position or a pair such as ("read", 0))";
    case ValueKind::function:
      return "a function's name";
    case ValueKind::sample:
      return "a sample";
    case ValueKind::samples:
      return "a list of samples";
    case ValueKind::flag:
      return "True or False";
    case ValueKind::integer:
      return "an integer";
    case ValueKind::integers:
      return "a list of integers";
    case ValueKind::factors:
      return "a list of integers and None";
    case ValueKind::numbers:
      return "a list of numbers";
    case ValueKind::text:
      return "a string";
    case ValueKind::index_map:
      return "a lambda";
    case ValueKind::attribute:
      break;
  }
  return "a number, a string, or a list or dict of them";
}

bool is_of_kind(const Value& value, ValueKind kind) {
  switch (kind) {
    case ValueKind::nothing:
      return value.is_none();
    case ValueKind::loop:
      return value.as<LoopRef>() != nullptr;
    case ValueKind::loops:
      return is_list_of(value, ValueKind::loop);
    case ValueKind::block:
      return value.as<BlockRef>() != nullptr || value.text() != nullptr;
    case ValueKind::blocks:
      return is_list_of(value, ValueKind::block);
    case ValueKind::block_or_loop:
      return is_of_kind(value, ValueKind::block) || is_of_kind(value, ValueKind::loop);
    case ValueKind::loop_or_blocks:
      return is_of_kind(value, ValueKind::loop) || is_of_kind(value, ValueKind::blocks);
    case ValueKind::buffer:
      return value.text() != nullptr || value.integer() ||
             (value.as<Value::List>() != nullptr && value.attribute());
    case ValueKind::function:
    case ValueKind::text:
      return value.text() != nullptr;
    case ValueKind::sample:
      return value.as<Sample>() != nullptr;
    case ValueKind::samples:
      return is_list_of(value, ValueKind::sample);
    case ValueKind::flag:
      return holds_data(value, Attribute::Kind::flag) ||
             holds_data(value, Attribute::Kind::integer);
    case ValueKind::integer:
      return value.integer().has_value();
    case ValueKind::integers:
      return is_list_of(value, ValueKind::integer);
    case ValueKind::factors:
      return is_list_of(value, [](const Value& item) { return item.integer() || item.is_none(); });
    case ValueKind::numbers:
      return is_list_of(value, [](const Value& item) { return is_number(item); });
    case ValueKind::index_map:
      return value.as<IndexMap>() != nullptr || is_number(value) ||
             holds_data(value, Attribute::Kind::flag);
    case ValueKind::attribute:
      break;
  }
  return !value.is_none() && value.attribute();
}

void require_kind(std::string_view name, const Value& value, ValueKind kind) {
  if (is_of_kind(value, kind)) return;
  const char* given = "";
  if (value.as<LoopRef>() != nullptr) given = "loop ";
  if (value.as<BlockRef>() != nullptr) given = "block ";
  throw bad_argument("`{}` must be {}, not {}{}", name, to_string(kind), given, value.describe());
}

void require_declared_kinds(const Primitive& primitive, const Value::List& arguments) {
  for (size_t at = 0; at < arguments.size(); ++at) {
    const Parameter& parameter = primitive.parameters[at];
    if (parameter.fallback && arguments[at].is_none()) continue;
    require_kind(parameter.name, arguments[at], parameter.kind);
  }
}

Value::List bind_arguments(const Primitive& primitive, Arguments arguments) {
  const std::vector<Parameter>& parameters = primitive.parameters;
  Value::List& positional = arguments.positional;
  if (!parameters.empty() && parameters[0].variadic && !positional.empty() &&
      positional[0].as<Value::List>() == nullptr) {
    positional = Value::List(1, Value(std::move(positional)));
  }
  if (positional.size() > parameters.size()) {
    throw bad_argument("it takes at most {} arguments, not {}", parameters.size(),
                       positional.size());
  }
  std::vector<std::optional<Value>> given(parameters.size());
  std::move(positional.begin(), positional.end(), given.begin());
  for (auto& [name, value] : arguments.named) {
    std::optional<Value>& slot = given[parameter_named(primitive, name)];
    if (slot) throw bad_argument("`{}` is given twice", name);
    slot = std::move(value);
  }
  Value::List values;
  values.reserve(parameters.size());
  for (size_t at = 0; at < parameters.size(); ++at) {
    std::optional<Value>& value = given[at];
    if (parameters[at].fallback && (!value || value->is_none())) value = parameters[at].fallback;
    if (!value) throw bad_argument("`{}` is missing", parameters[at].name);
    values.push_back(*std::move(value));
  }
  return values;
}

}  // namespace loopwright
