#include "ir/text/expr_printer.h"

#include <algorithm>
#include <cmath>

#include "ir/operators.h"
#include "ir/text.h"
#include "ir/text/spelling.h"

namespace loopwright {
namespace {

using python::Precedence;

bool is_literal(const Expr& expr) {
  return expr.op() == Op::constant && expr.dtype() == DType::index;
}

/// Whether the reader would take the text of `expr` for an index, in a place that wants one.
bool looks_like_index(const Expr& expr) {
  if (expr.dtype() == DType::index) return true;
  if (expr.dtype() != i32 && expr.dtype() != i64) return false;
  if (expr.op() == Op::constant) return true;
  const bool keeps = expr.op() == Op::cast || expr.op() == Op::ramp || expr.op() == Op::broadcast;
  if (!keeps && !applies_to_indices(expr.op())) return false;
  const bool choice = expr.op() == Op::select || expr.op() == Op::if_then_else;
  const std::span<const Expr> values = expr.operands().subspan(choice ? 1 : 0);
  return std::all_of(values.begin(), values.end(), looks_like_index);
}

/// Whether the operator's symbol would read back as another node.
bool needs_function(const Expr& expr) {
  const std::span<const Expr> operands = expr.operands();
  const OpClass group = op_info(expr.op()).group;
  if (group != OpClass::comparison)
    return std::all_of(operands.begin(), operands.end(), is_literal);
  return operands[0].dtype() != DType::index && looks_like_index(operands[0]) &&
         looks_like_index(operands[1]);
}

}  // namespace

void ExprPrinter::value(const Expr& expr, Precedence level) {
  if (!expr.defined()) {
    out_ += "None";
    return;
  }
  switch (expr.op()) {
    case Op::constant:
      return constant(expr.value());
    case Op::string:
      out_ += python::quote(expr.name());
      return;
    case Op::var:
      out_ += names_.of(expr);
      return;
    case Op::load:
      return element(expr.buffer(), expr.operands());
    case Op::address:
      out_ += "T.address_of(";
      element(expr.buffer(), expr.operands());
      out_ += ')';
      return;
    case Op::pointer:
      return pointer(expr);
    case Op::stride:
      out_.append(names_.of(expr.buffer())).append(".strides[");
      constant(expr.value());
      out_ += ']';
      return;
    case Op::cast:
      return typed_call("T.Cast", expr);
    case Op::reinterpret:
      return typed_call("T.reinterpret", expr);
    case Op::let:
      return let(expr);
    case Op::call_extern:
      return typed_call("T.call_extern", expr);
    case Op::intrinsic:
      return typed_call("T.call_intrin", expr);
    default:
      return operation(expr, level);
  }
}

void ExprPrinter::index(const Expr& expr) {
  const bool implied = expr.defined() && expr.op() == Op::cast &&
                       is_integer(expr.operand(0).dtype()) &&
                       expr.operand(0).op() != Op::constant && !looks_like_index(expr.operand(0));
  value(implied ? expr.operand(0) : expr);
}

void ExprPrinter::element(const Buffer& buffer, std::span<const Expr> indices) {
  out_.append(names_.of(buffer)).append(indices.empty() ? "[()" : "[");
  list(indices, [&](const Expr& at) { index(at); });
  out_ += ']';
}

void ExprPrinter::region(const Buffer& buffer, std::span<const Range> ranges) {
  out_.append(names_.of(buffer)).append(ranges.empty() ? "[()" : "[");
  list(ranges, [&](const Range& range) {
    index(range.min);
    if (range.extent.is_constant(1)) return;
    out_ += ':';
    index(stop_of(range));
  });
  out_ += ']';
}

void ExprPrinter::bounds(const Range& range) {
  if (!range.min.is_constant(0)) {
    index(range.min);
    out_ += ", ";
  }
  index(stop_of(range));
}

[[gnu::noinline]] void ExprPrinter::constant(const Scalar& scalar) {
  const DType type = scalar.dtype();
  if (type == DType::index || type == boolean) {
    out_ += to_string(scalar);
    return;
  }
  const std::string text = is_float(type) ? float_to_text(scalar) : to_string(scalar);
  out_.append("T.").append(to_string(type)).append("(");
  out_.append(is_float(type) && !std::isfinite(scalar.as_float()) ? python::quote(text) : text);
  out_ += ')';
}

void ExprPrinter::operation(const Expr& expr, Precedence level) {
  const std::string_view symbol = spelling_of(expr.op()).symbol;
  if (symbol.empty() || needs_function(expr)) return call(expr);
  const bool unary = expr.operands().size() == 1;
  const bool negation = expr.op() == Op::logical_not;
  const Precedence own = !unary     ? python::precedence_of(symbol)
                         : negation ? Precedence::negation
                                    : Precedence::sign;
  if (own < level) out_ += '(';
  if (unary) {
    out_ += negation ? "not " : symbol;
    value(expr.operand(0), own);
  } else {
    value(expr.operand(0), own == Precedence::comparison ? tighter(own) : own);
    out_.append(" ").append(symbol).append(" ");
    value(expr.operand(1), tighter(own));
  }
  if (own < level) out_ += ')';
}

void ExprPrinter::call(const Expr& expr) {
  const bool vector = expr.op() == Op::ramp || expr.op() == Op::broadcast;
  out_ += "T.";
  out_ += !vector ? spelling_of(expr.op()).function : expr.op() == Op::ramp ? "Ramp" : "Broadcast";
  out_ += '(';
  list(expr.operands(), [&](const Expr& operand) { value(operand); });
  if (vector) {
    out_ += ", ";
    constant(Scalar::from_int(DType::index, expr.type().lanes));
  }
  out_ += ')';
}

void ExprPrinter::typed_call(std::string_view function, const Expr& expr) {
  out_.append(function).append("(\"").append(to_string(expr.type())).append("\"");
  if (expr.op() == Op::call_extern || expr.op() == Op::intrinsic) {
    out_.append(", ").append(python::quote(expr.name()));
  }
  for (const Expr& operand : expr.operands()) {
    // The reader would convert a bare index to data here.
    const bool marked = operand.dtype() == DType::index &&
                        (expr.op() == Op::call_extern || expr.op() == Op::reinterpret);
    out_ += marked ? ", T.index(" : ", ";
    value(operand);
    if (marked) out_ += ')';
  }
  out_ += ')';
}

[[gnu::noinline]] void ExprPrinter::pointer(const Expr& expr) {
  constexpr std::string_view kMasks[] = {"\"\"", "\"r\"", "\"w\"", "\"rw\""};
  out_.append(names_.of(expr.buffer())).append(".access_ptr(");
  out_ += kMasks[expr.value().as_int() & 3];
  if (!expr.operand(0).is_constant(0)) {
    out_ += ", offset=";
    index(expr.operand(0));
  }
  if (!identical(expr.operand(1), pointer_to(expr.buffer(), expr.operand(0)).operand(1))) {
    out_ += ", extent=";
    index(expr.operand(1));
  }
  out_ += ')';
}

[[gnu::noinline]] void ExprPrinter::let(const Expr& expr) {
  const size_t mark = names_.open_scope();
  const std::string name = names_.declare(Var::from(expr.operand(0)));
  out_ += "T.Let(";
  value(expr.operand(2));
  out_.append(", where={").append(name).append(": ");
  value(expr.operand(1));
  out_ += "})";
  names_.close_scope(mark);
}

std::string to_string(const Expr& expr) {
  std::string text;
  TextNames names;
  ExprPrinter(text, names).value(expr);
  return text;
}

std::string to_string(const Region& region) {
  std::string text;
  TextNames names;
  ExprPrinter(text, names).region(region.buffer, region.ranges);
  return text;
}

}  // namespace loopwright
