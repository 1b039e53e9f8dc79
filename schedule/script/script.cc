#include "schedule/script/script.h"

#include <algorithm>
#include <unordered_map>

#include "schedule/legality/lookup.h"
#include "schedule/script/lambda.h"
#include "schedule/script/slice.h"

namespace loopwright {
namespace {

using detail::UnreadLambda;
using python::error_at;
using python::Node;
using python::Statement;
using Kind = Node::Kind;

/// Lists can double at each line, and each name and step keeps a copy, so they need limits of their
/// own.
constexpr size_t kMaxListValues = 1 << 16;
constexpr int kMaxListDepth = 16;
constexpr size_t kMaxKeptValues = 1 << 21;
/// A string counts as one more value for each so many bytes.
constexpr size_t kBytesOfValue = 64;

size_t count_values(const Attribute& data) {
  size_t count = 1;
  if (data.kind() == Attribute::Kind::string) count += data.as_string().size() / kBytesOfValue;
  for (const std::string& key : data.keys()) count += key.size() / kBytesOfValue;
  for (const Attribute& item : data.items()) count += count_values(item);
  return count;
}

size_t count_values(const Node& place, const Value& value, int depth = 0) {
  size_t count = value.as<Attribute>() != nullptr ? count_values(*value.as<Attribute>()) : 1;
  if (const IndexMap* map = value.as<IndexMap>())
    count += map->inputs().size() + map->outputs().size();
  if (const Value::List* items = value.as<Value::List>()) {
    for (const Value& item : *items) count += count_values(place, item, depth + 1);
  }
  if (count > kMaxListValues || depth > kMaxListDepth) {
    throw error_at(
        place,
        fmt::format("this is too long or too deep: the limits are {} values and {} levels",
                    kMaxListValues, kMaxListDepth),
        ErrorCode::limit);
  }
  return count;
}

/// The name that a call is of, without what it is an attribute of.
const std::string& callee_name(const Node& call) { return call.children[0].text; }

int64_t integer_arithmetic(const Node& node, int64_t a, int64_t b) {
  const std::string& op = node.text;
  int64_t result = 0;
  bool failed = false;
  if (op == "+") {
    failed = __builtin_add_overflow(a, b, &result);
  } else if (op == "-") {
    failed = __builtin_sub_overflow(a, b, &result);
  } else if (op == "*") {
    failed = __builtin_mul_overflow(a, b, &result);
  } else if (op == "//" || op == "%") {
    failed = b == 0;
    result = (op == "//" ? Expr(a) / b : Expr(a) % b).as_int().value_or(0);
  } else {
    throw error_at(node, "a schedule file has no operator " + op, ErrorCode::unsupported);
  }
  if (failed) throw error_at(node, "this overflows or divides by zero");
  return result;
}

class ScriptRunner {
 public:
  ScriptRunner(ScheduleState& state, Location origin) : state_(state), origin_(std::move(origin)) {}

  void run(const std::vector<Statement>& statements) {
    for (const Statement& statement : statements) {
      try {
        run(statement);
      } catch (const Error& error) {
        python::rethrow_in(error, {origin_.file, statement.line});
      }
    }
  }

 private:
  void run(const Statement& statement) {
    switch (statement.kind) {
      case Statement::Kind::expression:
        if (!only_displays(statement.value)) evaluate(statement.value);
        return;
      case Statement::Kind::assign:
        if (statement.value.is(Kind::call) && callee_name(statement.value) == "Schedule") {
          schedules_.push_back(statement.target.text);
        } else {
          assign(statement.target, evaluate(statement.value));
        }
        return;
      case Statement::Kind::function:
        return run_function(statement);
      case Statement::Kind::class_def:  // The program, kept in the same file.
      case Statement::Kind::return_value:
        return;
      default:
        throw Error(ErrorCode::unsupported, "a schedule file holds only calls and assignments")
            .with_help("write out each step on a line of its own");
    }
  }

  /// The steps may be wrapped in a function, as TVM prints them. A decorated one is a program.
  void run_function(const Statement& function) {
    if (!function.decorators.empty()) return;
    if (!functions_.empty()) {
      throw Error(ErrorCode::unsupported, "a schedule file holds at most one function of steps");
    }
    functions_.push_back(function.name);
    if (!function.parameters.empty()) schedules_.push_back(function.parameters[0].name.text);
    run(function.body);
  }

  /// Whether a statement is one that people leave in, and that does nothing to the schedule.
  bool only_displays(const Node& node) const {
    if (!node.is(Kind::call)) return false;
    const std::string& name = callee_name(node);
    return name == "print" || name == "show" || contains(functions_, name);
  }

  void keep(const Node& place, size_t count) {
    kept_ += count;
    if (kept_ <= kMaxKeptValues) return;
    throw error_at(place,
                   fmt::format("the names and steps hold more than {} values", kMaxKeptValues),
                   ErrorCode::limit);
  }

  void assign(const Node& target, const Value& value) {
    if (target.is(Kind::name)) {
      const auto old = names_.find(target.text);
      if (old != names_.end()) kept_ -= count_values(target, old->second);
      keep(target, count_values(target, value));
      names_[target.text] = value;
      integers_.erase(target.text);
      if (const std::optional<int64_t> number = value.integer()) integers_[target.text] = *number;
      return;
    }
    if (!target.is_sequence()) throw error_at(target, "only names can be assigned to");
    const Value::List items = to_list(target, value);
    const std::vector<Node>& parts = target.children;
    const auto stars = static_cast<size_t>(std::count_if(
        parts.begin(), parts.end(), [](const Node& part) { return part.is(Kind::starred); }));
    if (stars > 1) throw error_at(target, "only one name can be starred");
    if (stars == 0 ? items.size() != parts.size() : items.size() + 1 < parts.size()) {
      throw error_at(target,
                     fmt::format("{} names cannot take the {} values {}", parts.size(),
                                 items.size(), value.describe()),
                     ErrorCode::invalid_argument);
    }
    auto item = items.begin();
    for (const Node& part : parts) {
      if (part.is(Kind::starred)) {
        const auto first = item;
        item += static_cast<ptrdiff_t>(items.size() + 1 - parts.size());
        assign(part.children[0], Value::List(first, item));
      } else {
        assign(part, *item++);
      }
    }
  }

  Value evaluate(const Node& node) {
    switch (node.kind) {
      case Kind::name:
        return look_up(node);
      case Kind::call:
        return call(node);
      case Kind::tuple:
      case Kind::list:
        return sequence(node);
      case Kind::subscript:
        return subscript(node);
      case Kind::binary:
        return binary(node);
      case Kind::lambda:
        return UnreadLambda{&node, {}};
      case Kind::unary:
        if (node.text != "-" || node.children[0].is(Kind::integer)) break;
        return negation(node);
      default:
        break;
    }
    return python::to_attribute(node);
  }

  Value look_up(const Node& name) const {
    const auto found = names_.find(name.text);
    if (found == names_.end()) throw error_at(name, fmt::format("`{}` is not defined", name.text));
    return found->second;
  }

  static Value::List to_list(const Node& place, const Value& value) {
    if (value.as<Value::List>() != nullptr) return *value.as<Value::List>();
    throw error_at(place, value.describe() + " is not a list", ErrorCode::invalid_argument);
  }

  int64_t integer(const Node& node) { return to_integer(node, evaluate(node)); }

  static int64_t to_integer(const Node& place, const Value& value) {
    if (const std::optional<int64_t> number = value.integer()) return *number;
    throw error_at(place, value.describe() + " is not an integer", ErrorCode::invalid_argument);
  }

  void append(Value::List& items, size_t& count, const Node& node) {
    const Value value = evaluate(node.is(Kind::starred) ? node.children[0] : node);
    count += count_values(node, value, 1);
    if (count > kMaxListValues) {
      throw error_at(node,
                     fmt::format("this list is too long: the limit is {} values", kMaxListValues),
                     ErrorCode::limit);
    }
    if (!node.is(Kind::starred)) return items.push_back(value);
    for (Value& item : to_list(node, value)) items.push_back(std::move(item));
  }

  Value sequence(const Node& node) {
    Value::List items;
    size_t count = 0;
    for (const Node& child : node.children) append(items, count, child);
    return items;
  }

  Value negation(const Node& node) {
    const Value operand = evaluate(node.children[0]);
    const Attribute* data = operand.as<Attribute>();
    if (data != nullptr && data->kind() == Attribute::Kind::real) return -data->as_float();
    return integer_arithmetic(node, 0, to_integer(node.children[0], operand));
  }

  Value binary(const Node& node) {
    const Value left = evaluate(node.children[0]);
    const Value right = evaluate(node.children[1]);
    if (node.text != "+" || left.as<Value::List>() == nullptr) {
      return integer_arithmetic(node, to_integer(node, left), to_integer(node, right));
    }
    Value::List items = to_list(node, left);
    for (Value& item : to_list(node, right)) items.push_back(std::move(item));
    count_values(node, items);
    return items;
  }

  Value subscript(const Node& node) {
    const Value::List items = to_list(node, evaluate(node.children[0]));
    if (node.children[1].is(Kind::slice)) {
      return sliced(items, node.children[1], [&](const Node& part) { return integer(part); });
    }
    const auto size = static_cast<int64_t>(items.size());
    const int64_t index = integer(node.children[1]);
    if (index < -size || index >= size) {
      throw error_at(node, fmt::format("{} has no item {}", Value(items).describe(), index),
                     ErrorCode::invalid_argument);
    }
    return items[index < 0 ? index + size : index];
  }

  Value call(const Node& node) {
    const Node& callee = node.children[0];
    const std::string owner = callee.is(Kind::attribute) ? dotted_name(callee.children[0]) : "";
    if (contains(schedules_, owner)) return step(node);
    if (callee.is(Kind::name) && callee.text == "len" && node.children.size() == 2) {
      return to_list(node, evaluate(node.children[1])).size();
    }
    if (callee.text == "from_func" && owner.ends_with("IndexMap")) return from_func(node);
    if (owner == "T" || dotted_name(callee) == "float") return python::to_attribute(node);
    throw error_at(node, fmt::format("a schedule file cannot call `{}`", dotted_name(callee)),
                   ErrorCode::unsupported)
        .with_help("steps are written as `sch.split(...)`");
  }

  /// TVM's wrapper of a lambda. The inverse that it may hold is found, not taken on trust.
  Value from_func(const Node& call) {
    const auto given = python::match_arguments(
        call, {"mapping_function", "ndim", "inverse_index_map", "index_dtype"}, 1);
    const Value map = evaluate(*given[0]);
    if (map.as<UnreadLambda>() == nullptr) throw error_at(*given[0], "expected a lambda");
    if (given[1] == nullptr) return map;
    const int64_t count = integer(*given[1]);
    if (count < 0 || count > static_cast<int64_t>(kMaxListValues)) {
      throw error_at(*given[1], fmt::format("a map cannot take {} indices", count),
                     ErrorCode::invalid_argument);
    }
    return UnreadLambda{map.as<UnreadLambda>()->syntax, static_cast<size_t>(count)};
  }

  /// Reads the lambdas among the arguments of a step, in the order of its parameters.
  Arguments with_lambdas_read(const Node& call, Arguments arguments) {
    const auto is_unread = [](const Value& value) { return value.as<UnreadLambda>() != nullptr; };
    if (std::none_of(arguments.positional.begin(), arguments.positional.end(), is_unread) &&
        std::none_of(arguments.named.begin(), arguments.named.end(),
                     [&](const auto& named) { return is_unread(named.second); })) {
      return arguments;
    }
    const Primitive& primitive = find_primitive(callee_name(call));
    Value::List values;
    try {
      values = bind_arguments(primitive, arguments);
    } catch (const Error&) {
      return arguments;  // The step reports it, under its own name.
    }
    for (size_t at = 0; at < values.size(); ++at) {
      if (const UnreadLambda* lambda = values[at].as<UnreadLambda>()) {
        std::optional<size_t> count = lambda->count;
        if (!count && takes_any_count(*lambda->syntax))
          count = index_count(state_, primitive, values, primitive.parameters[at].indices_from);
        values[at] = read_lambda(*lambda->syntax, *state_.around({}), integers_, count);
        keep(call, count_values(call, values[at]));
      }
    }
    return {std::move(values)};
  }

  Value step(const Node& node) {
    Arguments arguments;
    size_t count = 0;
    for (const Node& argument : std::span(node.children).subspan(1)) {
      if (argument.is(Kind::keyword)) {
        arguments.named.emplace_back(argument.text, evaluate(argument.children[0]));
        keep(argument, count_values(argument, arguments.named.back().second));
      } else {
        append(arguments.positional, count, argument);
      }
    }
    keep(node, count);
    const std::string& name = callee_name(node);
    const Value first = arguments.positional.size() == 1 ? arguments.positional[0] : Value();
    if (name == "get") return to_integer(node, first);
    if (name == "seed") {
      state_.seed(static_cast<uint64_t>(to_integer(node, first)));
      return {};
    }
    return state_.apply(name, with_lambdas_read(node, std::move(arguments)),
                        {origin_.file, node.line});
  }

  ScheduleState& state_;
  Location origin_;
  std::vector<std::string> schedules_ = {"sch", "s"};
  std::vector<std::string> functions_;
  std::unordered_map<std::string, Value> names_;
  std::map<std::string, int64_t> integers_;  ///< The names that a lambda may use.
  size_t kept_ = 0;
};

}  // namespace

std::optional<size_t> index_count(const ScheduleState& state, const Primitive& primitive,
                                  const Value::List& values, const std::string& name) {
  const TensorIntrinsics none;
  const Call call(primitive, values, *state.around({}), none, Random(0));
  Stmt first_block;
  for (const Parameter& parameter : primitive.parameters) {
    const bool is_it = parameter.name == name;
    if (parameter.kind == ValueKind::block && (is_it || !first_block.defined())) {
      require_kind(parameter.name, call.value(parameter.name), ValueKind::block);
      first_block = state.find(call.value(parameter.name));
      if (is_it) return first_block.as<Block>()->iters.size();
    }
    if (!is_it) continue;
    if (parameter.kind == ValueKind::index_map) return call.index_map(name).outputs().size();
    if (parameter.kind == ValueKind::buffer && first_block.defined())
      return call.buffer(name, first_block, BufferRef::Side::implied).buffer.rank();
  }
  return std::nullopt;
}

void run_script(ScheduleState& state, std::string_view text, const std::string& file) {
  const Location origin = Location::in(file);
  ScriptRunner(state, origin).run(python::parse(text, origin));
}

}  // namespace loopwright
