#include "ir/text/expr_reader.h"

#include <absl/container/inlined_vector.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "ir/nodes/literal.h"
#include "ir/nodes/untyped.h"
#include "ir/operators.h"
#include "ir/text/spelling.h"

namespace loopwright {
namespace {

using python::error_at;
using python::Node;
using Kind = Node::Kind;

bool is_number(const Node& node) { return node.is(Kind::integer) || node.is(Kind::real); }

bool is_untyped(const Expr& expr) {
  return expr.op() == Op::constant && (expr.dtype() == DType::index || float_literal(expr));
}

std::string_view describe(const Node& node) {
  switch (node.kind) {
    case Kind::unsupported:
      return node.text;
    case Kind::lambda:
      return "a lambda";
    case Kind::none:
      return "None";
    case Kind::slice:
      return "a slice";
    case Kind::starred:
      return "a starred argument";
    case Kind::omitted:
      return "a declaration with no value";
    default:
      return "a tuple, list or dict";
  }
}

}  // namespace

std::span<const Node> elements(const Node& node) {
  return node.is_sequence() ? std::span(node.children) : std::span(&node, 1);
}

Error unsupported(const Node& node, std::string_view what) {
  return error_at(node, fmt::format("{} is not supported", what), ErrorCode::unsupported);
}

std::string builtin_name(const Node& node) {
  std::string name = python::dotted_name(node.is(Kind::call) ? node.children[0] : node);
  for (const std::string_view prefix :
       {"T.", "Tx.", "tir.", "tirx.", "tvm.tir.", "tvm.tirx.", "tvm.script.tir.", "ty."}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  const bool bare = name == "range" || name == "min" || name == "max" || name == "abs";
  return bare && node.is(Kind::call) ? name : std::string();
}

ExprReader::Value ExprReader::plain(Expr expr) {
  Expr index = expr.dtype() == DType::index ? expr : Expr();
  return {std::move(expr), std::move(index)};
}

ExprReader::Value ExprReader::bare(BareInteger number) {
  Value value = plain(bare_constant(number));
  if (!value.index.defined()) value.wide = number;
  return value;
}

void ExprReader::check_fit(DType type, const Value& value) {
  if (!value.wide) return check_literals_fit(type, value.data);
  if (is_float(type)) return check_literals_fit(type, static_cast<double>(*value.wide));
  if (type != u64 || value.data.dtype() != u64)
    fail_to_fit((std::ostringstream() << *value.wide).str(), type);
}

/// A bare integer that is no index is held as a uint64 or a float, which its neighbours must not be
/// converted to.
void ExprReader::check_wide_operands(Op op, const std::vector<Value>& operands) {
  const bool choice = op == Op::select || op == Op::if_then_else;
  const auto values = std::span(operands).subspan(choice && !operands.empty() ? 1 : 0);
  for (const Value& wide : values) {
    for (const Value& other : wide.wide ? values : std::span<const Value>()) {
      const DType type = other.data.dtype();
      if (other.wide || is_untyped(other.data) || is_untyped_float(other.data)) continue;
      if (is_float(type) || (wide.data.dtype() != u64 && op != Op::div)) check_fit(type, wide);
      if (is_signed(type) && type != DType::index && !is_modular(op) && op != Op::div)
        check_fit(type, wide);
    }
  }
}

Expr ExprReader::value(const Node& node, DType type) {
  const Value given = read(node);
  try {
    check_fit(type, given);
    return convert(type, given.data);
  } catch (Error& error) {
    error.at({nullptr, node.line, node.column});
    throw;
  }
}

Symbol ExprReader::symbol(const Node& node) {
  const Value given = read(node);
  return {.value = given.data, .wide = given.wide};
}

const Symbol* ExprReader::find_value(const Node& name) {
  const Symbol* symbol = symbols_.find(name.text);
  if (symbol == nullptr || !symbol->unknown) return symbol;
  throw Error(*symbol->unknown).with_witness(fmt::format("line {} uses {}", name.line, name.text));
}

Expr ExprReader::index_of(const Node& node, const Value& value) {
  if (value.index.defined()) return value.index;
  if (is_integer(value.data.dtype()) || value.data.dtype() == boolean) return to_index(value.data);
  throw error_at(node, "an index must be an integer, not " + to_string(value.data.type()),
                 ErrorCode::invalid_program);
}

Expr ExprReader::index(const Node& node, DType& spelled) {
  const Value value = read(node);
  Expr result = index_of(node, value);
  if (size_of(to_data(value.data).dtype()) == 8) spelled = i64;
  return result;
}

Expr ExprReader::condition(const Node& node) { return cast(boolean, value(node)); }

int64_t ExprReader::integer(const Node& node, int64_t least, int64_t greatest) {
  const std::optional<int64_t> number = fold(index(node)).as_int();
  if (number && *number >= least && *number <= greatest) return *number;
  throw error_at(node, fmt::format("expected a constant from {} to {}", least, greatest));
}

std::string ExprReader::string(const Node& node) {
  if (node.is(Kind::string)) return node.text;
  if (node.is(Kind::unsupported)) throw unsupported(node, node.text);
  const Symbol* symbol = node.is(Kind::name) ? find_value(node) : nullptr;
  if (symbol == nullptr || !symbol->value.defined() || symbol->value.op() != Op::string) {
    throw error_at(node, "expected a string");
  }
  return symbol->value.name();
}

Type ExprReader::type(const Node& node) {
  const std::string name = node.is(Kind::attribute) ? node.text : string(node);
  if (name == "dtype")
    return buffer(node.children.empty() ? node : node.children[0]).buffer.dtype();
  if (name.empty()) return DType::none;
  if (const std::optional<Type> known = parse_type(name)) return *known;
  throw unsupported(node, fmt::format("the type \"{}\"", name));
}

const Symbol& ExprReader::buffer(const Node& node) {
  if (!node.is(Kind::name)) throw error_at(node, "expected the name of a buffer");
  const Symbol* symbol = symbols_.find(node.text);
  if (symbol != nullptr && symbol->buffer.defined()) return *symbol;
  if (symbol != nullptr && symbol->unknown) throw *symbol->unknown;
  throw error_at(node, node.text + (symbol == nullptr ? " is not defined" : " is not a buffer"),
                 ErrorCode::invalid_program);
}

const Symbol& ExprReader::data_of(const Node& node) {
  if (node.is(Kind::attribute) && node.text == "data") return buffer(node.children[0]);
  const Symbol* named = node.is(Kind::name) ? symbols_.find(node.text) : nullptr;
  if (named != nullptr && named->is_constant) return *named;
  throw unsupported(node, "storage other than a buffer's own, as in A.data,");
}

Range ExprReader::range(const Node& item, const Expr& extent) {
  if (!item.is(Kind::slice)) return {index(item), 1};
  const std::vector<Node>& parts = item.children;
  return range_between(parts[0].is(Kind::omitted) ? 0 : index(parts[0]),
                       parts[1].is(Kind::omitted) ? extent : index(parts[1]));
}

std::vector<Expr> ExprReader::indices(const Node& subscript) {
  const Buffer& indexed = buffer(subscript.children[0]).buffer;
  std::vector<Expr> result;
  result.reserve(indexed.rank());
  for (const Node& item : elements(subscript.children[1])) {
    if (!item.is(Kind::slice)) {
      result.push_back(index(item));
      continue;
    }
    const Range span =
        range(item, result.size() < indexed.rank() ? indexed.shape()[result.size()] : 1);
    const Node& stride = item.children[2];
    const int64_t step = stride.is(Kind::omitted) ? 1 : integer(stride, 1, INT32_MAX);
    const int64_t length = fold(span.extent).as_int().value_or(0);
    if (length < 1 || length > step * kMaxLanes) {
      throw error_at(item, fmt::format("a vector's slice needs 1 to {} lanes", kMaxLanes));
    }
    result.push_back(ramp(span.min, step, static_cast<int>((length + step - 1) / step)));
  }
  return result;
}

Region ExprReader::region(const Node& node) {
  if (!node.is(Kind::subscript)) return Region::whole(buffer(node).buffer);
  Region result{buffer(node.children[0]).buffer};
  const std::span<const Node> items = elements(node.children[1]);
  if (items.size() != result.buffer.rank()) {
    throw error_at(node,
                   fmt::format("{} has rank {}, but its region has rank {}", result.buffer.name(),
                               result.buffer.rank(), items.size()),
                   ErrorCode::invalid_program);
  }
  for (const Node& item : items) {
    if (item.is(Kind::slice) && !item.children[2].is(Kind::omitted)) {
      throw unsupported(item, "a region with a step");
    }
    result.ranges.push_back(range(item, result.buffer.shape()[result.ranges.size()]));
  }
  return result;
}

ExprReader::Value ExprReader::read(const Node& node) {
  try {
    return read_unplaced(node);
  } catch (Error& error) {
    if (!error.location().known()) error.at({nullptr, node.line, node.column});
    throw;
  }
}

ExprReader::Value ExprReader::read_unplaced(const Node& node) {
  switch (node.kind) {
    case Kind::name:
      return name(node);
    case Kind::integer:
    case Kind::real:
    case Kind::flag:
    case Kind::string:
      return literal(node, false);
    case Kind::unary:
    case Kind::binary:
    case Kind::conditional:
      return operation(node);
    case Kind::subscript:
      return subscript(node);
    case Kind::attribute:
      return attribute(node);
    case Kind::call:
      return call(node);
    default:
      throw unsupported(node, std::string(describe(node)) + " in place of a value");
  }
}

ExprReader::Value ExprReader::literal(const Node& node, bool negative) {
  if (node.is(Kind::string)) return {make_string(node.text)};
  if (node.is(Kind::flag)) return {bool_constant(node.integer != 0)};
  if (node.is(Kind::real)) return {Expr(negative ? -node.real : node.real)};
  const BareInteger magnitude = node.integer;
  return bare(negative ? -magnitude : magnitude);
}

ExprReader::Value ExprReader::name(const Node& node) {
  const Symbol* symbol = find_value(node);
  if (symbol != nullptr && symbol->wide) return bare(*symbol->wide);
  if (symbol != nullptr && symbol->value.defined()) return plain(symbols_.use(*symbol));
  const char* problem = symbol == nullptr ? " is not defined"
                        : symbol->buffer.defined()
                            ? " is a buffer, not a value"
                            : " is not a constant that can be known without running Python";
  throw error_at(node, node.text + problem, ErrorCode::invalid_program);
}

ExprReader::Value ExprReader::apply(Op op, const std::vector<Value>& operands) {
  const bool choice = op == Op::select || op == Op::if_then_else;
  bool indices = applies_to_indices(op);
  bool respelled = false;
  std::vector<Expr> data;
  data.reserve(operands.size());
  for (const Value& operand : operands) {
    if (!choice || !data.empty()) {
      indices = indices && operand.index.defined();
      respelled = respelled || !operand.index.same_as(operand.data);
    }
    data.push_back(operand.data);
  }
  check_wide_operands(op, operands);
  // A math function of integers has no type of its own either.
  if (op_info(op).group == OpClass::floating && !data.empty() &&
      std::none_of(data.begin(), data.end(), [](const Expr& e) { return is_float(e.dtype()); })) {
    data[0] = data[0] * 1.0;
  }
  if (!indices || !respelled) return plain(apply_unfolded(op, std::move(data)));
  std::vector<Expr> as_indices = data;
  for (size_t at = choice ? 1 : 0; at < operands.size(); ++at) as_indices[at] = operands[at].index;
  Expr index = apply_unfolded(op, std::move(as_indices));
  if (index.dtype() == boolean) return {index};
  return {apply_unfolded(op, std::move(data)), index};
}

std::optional<ExprReader::Value> ExprReader::apply_to_integers(Op op,
                                                               const std::vector<Value>& operands) {
  absl::InlinedVector<BareInteger, 3> numbers;
  for (const Value& operand : operands) {
    if (operand.wide) {
      numbers.push_back(*operand.wide);
    } else if (is_untyped(operand.data) && operand.data.dtype() == DType::index) {
      numbers.push_back(operand.data.value().as_int());
    } else {
      return std::nullopt;
    }
  }
  const std::optional<BareInteger> result = apply_bare(op, {numbers.data(), numbers.size()});
  return result ? std::optional(bare(*result)) : std::nullopt;
}

/// Python computes with bare numbers before TVM sees them, so `range(4 * 8)` has a constant extent.
ExprReader::Value ExprReader::apply_symbol(Op op, const std::vector<Value>& operands) {
  if (std::optional<Value> exact = apply_to_integers(op, operands)) return *std::move(exact);
  const auto untyped = [](const Value& operand) { return is_untyped(operand.data); };
  const auto whole = [](const Value& operand) { return is_integer(operand.data.dtype()); };
  const bool integers = std::all_of(operands.begin(), operands.end(), whole);
  if (op_info(op).group == OpClass::comparison ||
      !std::all_of(operands.begin(), operands.end(), untyped)) {
    if (!integers || (op != Op::div && op != Op::pow)) return apply(op, operands);
    throw Error(ErrorCode::invalid_program,
                fmt::format("{} does not apply to integers", op == Op::div ? "'/'" : "'**'"))
        .with_help(op == Op::div ? "write // or T.truncdiv, or cast to a float"
                                 : "cast to a float");
  }
  // Of two numbers, Python's `and` and `or` give one.
  if (op == Op::logical_and || op == Op::logical_or) {
    const bool first = cast(f64, operands[0].data).value().as_bool();
    return operands[first == (op == Op::logical_and) ? 1 : 0];
  }
  std::vector<Expr> numbers;
  for (const Value& operand : operands) numbers.push_back(operand.data);
  if (op == Op::div && integers) numbers[0] = numbers[0].value().as_float();
  if (op != Op::pow) return plain(apply_op(op, std::move(numbers)));
  return plain(
      std::pow(cast(f64, numbers[0]).value().as_float(), cast(f64, numbers[1]).value().as_float()));
}

ExprReader::Value ExprReader::operation(const Node& node) {
  if (node.is(Kind::unary) && node.text == "+") return read(node.children[0]);
  if (node.is(Kind::unary) && node.text == "-" && is_number(node.children[0])) {
    return literal(node.children[0], true);
  }
  const std::optional<Op> op =
      node.is(Kind::conditional) ? Op::if_then_else
                                 : op_of_symbol(node.text, static_cast<int>(node.children.size()));
  if (!op) throw unsupported(node, "the operator '" + node.text + "'");
  std::vector<Value> operands;
  operands.reserve(node.children.size());
  for (const Node& child : node.children) operands.push_back(read(child));
  return apply_symbol(*op, operands);
}

ExprReader::Value ExprReader::subscript(const Node& node) {
  const Node& base = node.children[0];
  if (!base.is(Kind::attribute)) return {make_access(Op::load, buffer(base).buffer, indices(node))};
  if (base.text != "shape" && base.text != "strides") {
    throw unsupported(base, python::dotted_name(base) + "[...]");
  }
  const Buffer& owner = buffer(base.children[0]).buffer;
  const int64_t axis = integer(node.children[1], 0, static_cast<int64_t>(owner.rank()) - 1);
  return plain(base.text == "shape" ? owner.shape()[axis]
                                    : make_access(Op::stride, owner, {}, static_cast<int>(axis)));
}

ExprReader::Value ExprReader::attribute(const Node& node) {
  if (node.text != "data" && node.text != "elem_offset") {
    throw unsupported(node, "the attribute ." + node.text);
  }
  const Symbol& symbol = buffer(node.children[0]);
  return plain(node.text == "data" ? pointer_to(symbol.buffer, -symbol.offset) : symbol.offset);
}

}  // namespace loopwright
