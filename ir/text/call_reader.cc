// The functions that an expression may call.

#include <fmt/core.h>

#include <limits>

#include "ir/nodes/literal.h"
#include "ir/nodes/untyped.h"
#include "ir/operators.h"
#include "ir/text/expr_reader.h"
#include "ir/text/fixed_point.h"
#include "ir/text/spelling.h"

namespace loopwright {
namespace {

using python::error_at;
using python::match_arguments;
using python::Node;
using Kind = Node::Kind;

bool spells_index(DType type) { return type == i32 || type == i64 || type == DType::index; }

const Node* find_keyword(const Node& call, std::string_view name) {
  for (const Node& argument : call.children) {
    if (argument.is(Kind::keyword) && argument.text == name) return &argument.children[0];
  }
  return nullptr;
}

/// The constant that `T.type(argument)` is, if the argument is a number as written.
std::optional<Scalar> typed_literal(DType type, const Node& argument) {
  const bool negative = argument.is(Kind::unary) && argument.text == "-";
  const Node& number = negative ? argument.children[0] : argument;
  if (number.is(Kind::integer) || number.is(Kind::flag)) {
    if (const auto value = integer_literal(type, negative, number.integer)) return value;
    throw error_at(argument,
                   fmt::format("{}{} does not fit in {}", negative ? "-" : "", number.integer,
                               to_string(type)),
                   ErrorCode::invalid_program);
  }
  if (!argument.is(Kind::string)) return std::nullopt;
  const std::optional<double> value = float_from_text(argument.text);
  if (value && is_float(type)) return Scalar::from_float(type, *value);
  throw error_at(argument, fmt::format("\"{}\" is not a {}", argument.text, to_string(type)));
}

}  // namespace

ExprReader::Reader ExprReader::find_reader(std::string_view name) {
  static constexpr std::pair<std::string_view, Reader> kReaders[] = {
      {"Cast", &ExprReader::conversion},
      {"cast", &ExprReader::conversion},
      {"reinterpret", &ExprReader::conversion},
      {"Ramp", &ExprReader::vector},
      {"ramp", &ExprReader::vector},
      {"Broadcast", &ExprReader::vector},
      {"broadcast", &ExprReader::vector},
      {"min_value", &ExprReader::extreme},
      {"max_value", &ExprReader::extreme},
      {"infinity", &ExprReader::extreme},
      {"likely", &ExprReader::derived},
      {"ceildiv", &ExprReader::derived},
      {"isfinite", &ExprReader::derived},
      {"Let", &ExprReader::let},
      {"call_extern", &ExprReader::external},
      {"call_pure_extern", &ExprReader::external},
      {"call_intrin", &ExprReader::external},
      {"tvm_storage_sync", &ExprReader::barrier},
      {"address_of", &ExprReader::address},
      {"tvm_access_ptr", &ExprReader::raw_pointer},
  };
  for (const auto& [known, reader] : kReaders) {
    if (known == name) return reader;
  }
  return nullptr;
}

ExprReader::Value ExprReader::call(const Node& call) {
  const Node& callee = call.children[0];
  if (callee.is(Kind::attribute) && callee.text == "access_ptr") return access_pointer(call);
  if (callee.is(Kind::attribute) && callee.text == "astype") return conversion(call, callee.text);
  const std::string name = builtin_name(call);
  if (const std::optional<Type> named = parse_type(name)) return typed(call, *named);
  if (name == "q_multiply_shift") return {read_q_multiply_shift(*this, call)};
  if (name == "q_multiply_shift_per_axis") return {read_q_multiply_shift_per_axis(*this, call)};
  if (const Reader reader = find_reader(name)) return (this->*reader)(call, name);
  if (const std::optional<Op> op = op_of_function(name)) return operator_call(call, *op);
  throw unsupported(call, python::dotted_name(callee) + "(...)");
}

std::vector<ExprReader::Value> ExprReader::arguments(const Node& call, size_t skipped) {
  std::vector<Value> values;
  for (const Node& argument : std::span(call.children).subspan(1 + skipped)) {
    if (!argument.is(Kind::keyword)) {
      values.push_back(read(argument));
    } else if (argument.text != "dtype") {
      throw unsupported(argument, "the argument \"" + argument.text + "\"");
    }
  }
  return values;
}

ExprReader::Value ExprReader::operator_call(const Node& call, Op op) {
  std::vector<Value> operands = arguments(call);
  if (op_info(op).group == OpClass::comparison) {
    for (Value& operand : operands) operand = plain(operand.data);
  }
  // TVM's Div node truncates integers.
  if (op == Op::div && !operands.empty() && is_integer(operands[0].data.dtype()) &&
      is_integer(operands.back().data.dtype())) {
    op = Op::truncdiv;
  }
  return apply(op, operands);
}

ExprReader::Value ExprReader::typed(const Node& call, Type type) {
  const Node& argument = *match_arguments(call, {"value"}, 1)[0];
  const std::optional<Scalar> number = typed_literal(type.dtype, argument);
  const Value given = number ? Value{Expr(*number)} : read(argument);
  // T.int32(2.5) truncates, as int() does.
  if (!number && type.dtype != boolean &&
      (is_float(type.dtype) || given.wide || !is_float(given.data.dtype())))
    check_fit(type.dtype, given);
  // With no reading as an index, T.index(i) is passed to a call as it is.
  if (type.dtype == DType::index) return {index_of(argument, given)};
  Value result{
      broadcast(cast(type.dtype, given.data), std::max(type.lanes, given.data.type().lanes))};
  if (spells_index(type.dtype) && type.lanes == 1) {
    result.index = number ? Expr(number->as_int()) : given.index;
  }
  return result;
}

ExprReader::Value ExprReader::conversion(const Node& call, std::string_view name) {
  const Node* target = nullptr;
  const Node* operand = nullptr;
  if (name == "astype") {
    target = match_arguments(call, {"dtype"}, 1)[0];
    operand = &call.children[0].children[0];
  } else {
    // The order of the two has changed over the years.
    const bool type_first = call.children.size() > 1 && call.children[1].is(Kind::string);
    const auto given = type_first || name == "Cast" ? match_arguments(call, {"dtype", "value"}, 2)
                                                    : match_arguments(call, {"value", "dtype"}, 2);
    target = given[type_first || name == "Cast" ? 0 : 1];
    operand = given[type_first || name == "Cast" ? 1 : 0];
  }
  const Type to = type(*target);
  const Value from = read(*operand);
  if (name == "reinterpret") {
    const Expr data = from.index.defined() ? to_data(from.data) : from.data;
    return plain(make_op(Op::reinterpret, to, {&data, 1}));
  }
  if (is_untyped_float(from.data) && to.lanes == 1 &&
      (to.dtype != f32 || !float_literal(from.data)))
    return plain(cast(to.dtype, from.data));
  const int lanes = to.lanes == 1 ? from.data.type().lanes : to.lanes;
  Value result = plain(make_op(Op::cast, {to.dtype, lanes}, {&from.data, 1}));
  if (to.dtype == i32 || to.dtype == i64) result.index = from.index;
  return result;
}

ExprReader::Value ExprReader::vector(const Node& call, std::string_view name) {
  const bool is_ramp = name.ends_with("amp");
  const auto given = is_ramp ? match_arguments(call, {"base", "stride", "lanes"}, 3)
                             : match_arguments(call, {"value", "lanes"}, 2);
  const int lanes = static_cast<int>(integer(*given.back(), 1, kMaxLanes));
  const Value base = read(*given[0]);
  const Value step = is_ramp ? read(*given[1]) : base;
  const auto build = [&](const Expr& first, const Expr& second) {
    return is_ramp ? ramp(first, second, lanes) : broadcast(first, lanes);
  };
  Value result = plain(build(base.data, step.data));
  if (!result.index.defined() && base.index.defined() && step.index.defined()) {
    result.index = build(base.index, step.index);
  }
  return result;
}

ExprReader::Value ExprReader::extreme(const Node& call, std::string_view name) {
  const DType dtype = type(*match_arguments(call, {"dtype"}, 1)[0]).dtype;
  if (!is_value(dtype) ||
      (name == "infinity" && !(is_float(dtype) && info_of(dtype).format.has_infinity))) {
    throw error_at(call, fmt::format("{} has no {}", to_string(dtype), name));
  }
  if (name == "min_value") return plain(Expr(Scalar::lowest(dtype)));
  if (name == "max_value") return plain(Expr(Scalar::highest(dtype)));
  return {Expr(Scalar::from_float(dtype, std::numeric_limits<double>::infinity()))};
}

/// Functions that are short for other operators.
ExprReader::Value ExprReader::derived(const Node& call, std::string_view name) {
  const std::vector<Value> given = arguments(call);
  const size_t arity = name == "ceildiv" ? 2 : 1;
  if (given.size() != arity)
    throw error_at(call, fmt::format("T.{} takes {} operands", name, arity));
  if (name == "likely") return given[0];
  if (name == "isfinite") {
    return {!(apply(Op::isnan, given).data || apply(Op::isinf, given).data)};
  }
  const Value last = apply_symbol(Op::sub, {given[1], plain(1)});
  return apply_symbol(Op::floordiv, {apply_symbol(Op::add, {given[0], last}), given[1]});
}

ExprReader::Value ExprReader::let(const Node& call, std::string_view) {
  const auto given = match_arguments(call, {"expr", "where"}, 2);
  const Node& where = *given[1];
  if (!where.is(Kind::dict) || where.children.size() != 2 || !where.children[0].is(Kind::name)) {
    throw error_at(where, "expected one binding, as in where={x: i + 1}");
  }
  const Expr bound = value(where.children[1]);
  const bool untyped = is_untyped_float(bound) && bound.is_pure();
  const Expr typed = is_untyped_float(bound) ? convert(f64, bound) : bound;
  const Var var(where.children[0].text, typed.type(), to_data(typed).dtype() == i64 ? i64 : i32);
  const size_t mark = symbols_.open_scope();
  symbols_.bind(var.name(), {.value = untyped ? bound : var});
  const Expr body = value(*given[0]);
  symbols_.close_scope(mark);
  return plain(untyped ? body : make_op(Op::let, {var, typed, body}));
}

ExprReader::Value ExprReader::external(const Node& call, std::string_view name) {
  const Node* trailing = find_keyword(call, "dtype");
  const size_t leading = trailing != nullptr ? 1 : 2;
  if (call.children.size() <= leading) {
    throw error_at(call, fmt::format("T.{} needs a result type and a function's name", name));
  }
  const Type result = type(trailing != nullptr ? *trailing : call.children[1]);
  const bool intrinsic = name == "call_intrin";
  std::vector<Expr> values;
  for (const Value& argument : arguments(call, leading)) {
    values.push_back(argument.index.defined() && !intrinsic ? to_data(argument.data)
                                                            : argument.data);
  }
  return plain(make_call(intrinsic ? Op::intrinsic : Op::call_extern, result,
                         string(call.children[leading]), values));
}

ExprReader::Value ExprReader::barrier(const Node& call, std::string_view) {
  const std::string scope = call.children.size() > 1 ? string(call.children[1]) : "";
  if (!scope.starts_with("shared")) throw unsupported(call, "a barrier over \"" + scope + "\"");
  return {call_intrinsic(DType::none, "sync_threads")};
}

ExprReader::Value ExprReader::address(const Node& call, std::string_view) {
  const Node& target = *match_arguments(call, {"element", "dtype"}, 1)[0];
  if (!target.is(Kind::subscript)) return {pointer_to(buffer(target).buffer)};
  return {make_access(Op::address, buffer(target.children[0]).buffer, indices(target))};
}

ExprReader::Value ExprReader::raw_pointer(const Node& call, std::string_view) {
  const auto given =
      match_arguments(call, {"ptype", "data", "offset", "extent", "rw_mask", "dtype"}, 5);
  const Symbol& symbol = data_of(*given[1]);
  const Node& unit =
      given[0]->is(Kind::call) ? *match_arguments(*given[0], {"dtype"}, 1)[0] : *given[0];
  const Type element = type(unit);
  if (bits_of(element.dtype) * element.lanes != bits_of(symbol.buffer.dtype())) {
    throw unsupported(unit, "a pointer in units other than its buffer's elements");
  }
  const Expr operands[] = {range_between(symbol.offset, index(*given[2])).extent, index(*given[3])};
  const auto mask = static_cast<int>(integer(*given[4], 0, 3));
  return {make_access(Op::pointer, symbol.buffer, operands, mask)};
}

ExprReader::Value ExprReader::access_pointer(const Node& call) {
  const Buffer& target = buffer(call.children[0].children[0]).buffer;
  const auto given =
      match_arguments(call, {"access_mask", "ptr_type", "content_lanes", "offset", "extent"}, 1);
  if (given[2] != nullptr && integer(*given[2], 1, kMaxLanes) != 1) {
    throw unsupported(*given[2], "a pointer to vectors");
  }
  int mask = given[0]->is(Kind::string) ? 0 : static_cast<int>(integer(*given[0], 0, 3));
  for (const char letter : given[0]->is(Kind::string) ? given[0]->text : "") {
    if (letter != 'r' && letter != 'w') throw error_at(*given[0], R"(expected "r", "w" or "rw")");
    mask |= letter == 'r' ? 1 : 2;
  }
  const Expr offset = given[3] != nullptr ? index(*given[3]) : 0;
  const Expr operands[] = {
      offset, given[4] != nullptr ? index(*given[4]) : pointer_to(target, offset).operand(1)};
  return {make_access(Op::pointer, target, operands, mask)};
}

}  // namespace loopwright
