#include "transforms/vector/products.h"

#include <algorithm>

#include "ir/operators.h"
#include "ir/traverse.h"
#include "transforms/loops/monotone.h"

namespace loopwright {
namespace {

void collect_summands(const Expr& expr, std::vector<Expr>& terms) {
  if (expr.op() != Op::add) return terms.push_back(expr);
  for (const Expr& operand : expr.operands()) collect_summands(operand, terms);
}

Expr before_widening(Expr expr) {
  while (is_exact_widening(expr)) expr = Expr(expr.operand(0));
  return expr;
}

/// Whether `expr` is a load of narrow integers that moves on by one element as `var` does.
bool is_narrow_stream(const Expr& expr, const Var& var) {
  if (expr.op() != Op::load || size_of(expr.dtype()) > 2 || expr.operands().empty()) return false;
  const std::span<const Expr> indices = expr.operands();
  const std::optional<Expr> step = slope(indices.back(), var);
  return step && step->is_constant(1) &&
         std::none_of(indices.begin(), indices.end() - 1,
                      [&](const Expr& index) { return uses(index, var); });
}

/// Whether `expr` is such a load, widened and moved by a zero point.
bool is_shifted_stream(const Expr& expr, const Var& var) {
  const Expr inner = before_widening(expr);
  if ((inner.op() != Op::add && inner.op() != Op::sub) || size_of(inner.dtype()) < 2)
    return is_narrow_stream(inner, var);
  return is_shifted_stream(inner.operand(0), var) || is_shifted_stream(inner.operand(1), var);
}

}  // namespace

std::vector<Expr> added_terms(const Store& store) {
  if (store.value.op() != Op::add) return {};
  std::vector<Expr> terms;
  collect_summands(store.value, terms);
  const Expr element = store.buffer.load(store.indices);
  const auto own = std::find_if(terms.begin(), terms.end(),
                                [&](const Expr& term) { return identical(term, element); });
  if (own == terms.end()) return {};
  terms.erase(own);
  return terms;
}

bool is_exact_widening(const Expr& expr) {
  if (expr.op() != Op::cast) return false;
  const DType from = expr.operand(0).dtype();
  return is_integer(from) && is_integer(expr.dtype()) && size_of(expr.dtype()) > size_of(from) &&
         (is_signed(expr.dtype()) || is_unsigned(from));
}

std::optional<std::pair<Expr, Expr>> factors_of(const Expr& term) {
  const Expr product = before_widening(term);
  if (product.op() != Op::mul) return std::nullopt;
  if (!product.same_as(term)) {
    // 16 bits hold a product of bytes, unless they are signed and both bytes are not.
    const auto byte_of = [](const Expr& factor) {
      return before_widening(factor.op() == Op::broadcast ? factor.operand(0) : factor).dtype();
    };
    const DType a = byte_of(product.operand(0));
    const DType b = byte_of(product.operand(1));
    if (size_of(product.dtype()) != 2 || size_of(a) != 1 || size_of(b) != 1 ||
        (product.dtype() == i16 && a == u8 && b == u8)) {
      return std::nullopt;
    }
  }
  return std::pair(product.operand(0), product.operand(1));
}

bool fits_int16(Analyzer& analyzer, const Expr& value) {
  const Bounds bounds = analyzer.bounds(value);
  return bounds.min && bounds.max && *bounds.min >= INT16_MIN && *bounds.max <= INT16_MAX;
}

int products_per_lane(const Store& update, const Var& var) {
  if (update.value.type() != Type(i32) && update.value.type() != Type(u32)) return 1;
  const std::vector<Expr> terms = added_terms(update);
  const auto factors = terms.size() == 1 ? factors_of(terms[0]) : std::nullopt;
  if (!factors) return 1;
  const auto& [a, b] = *factors;
  const auto is_bytes = [&](const Expr& factor) {
    const Expr load = before_widening(factor);
    return is_narrow_stream(load, var) && size_of(load.dtype()) == 1;
  };
  if (is_bytes(a) && is_bytes(b)) return 4;
  Analyzer analyzer;
  return (is_shifted_stream(a, var) || is_shifted_stream(b, var)) && fits_int16(analyzer, a) &&
                 fits_int16(analyzer, b)
             ? 2
             : 1;
}

}  // namespace loopwright
