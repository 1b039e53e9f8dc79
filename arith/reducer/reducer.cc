#include "arith/reducer/reducer.h"

#include <limits>

#include "ir/analysis/same_exprs.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

Expr identity_of(Op op, DType type) {
  const bool is_extreme = op == Op::min || op == Op::max;
  if (is_float(type)) {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    return Expr(Scalar::from_float(type, is_extreme ? nan : op == Op::add ? -0.0 : 1.0));
  }
  if (is_extreme) return Expr(op == Op::min ? Scalar::highest(type) : Scalar::lowest(type));
  if (op == Op::bit_and) return constant(type, -1);
  return constant(type, op == Op::mul || op == Op::logical_and ? 1 : 0);
}

Reducer of_one_value(const Expr& start, Callback<Expr(const Expr&, const Expr&)> combined) {
  const Var earlier("earlier", start.type());
  const Var later("later", start.type());
  return {
      {{.start = start, .earlier = earlier, .later = later, .combined = combined(earlier, later)}}};
}

int count_reads(const Expr& expr, const Buffer& owner, const Views& views) {
  if (expr.is_pure()) return 0;
  int count = expr.buffer().defined() && views.owner(expr.buffer()) == owner ? 1 : 0;
  for (const Expr& operand : expr.operands()) count += count_reads(operand, owner, views);
  return count;
}

/// Whether `value` combines the element that `store` writes with other terms, by `op` alone.
bool accumulates(const Expr& value, Op op, const Store& store) {
  if (value.op() == Op::load) {
    return value.buffer() == store.buffer && same_exprs(value.operands(), store.indices);
  }
  if (value.op() == Op::cast) {
    // Wrapping sums and products may pass through a wider integer type.
    const Expr& inner = value.operand(0);
    const auto wide = [&](DType type) {
      return is_integer(type) && !is_storage(type) &&
             size_of(type) >= size_of(store.buffer.dtype());
    };
    return (op == Op::add || op == Op::mul) && wide(value.dtype()) && wide(inner.dtype()) &&
           accumulates(inner, op, store);
  }
  if (value.op() == Op::sub) return op == Op::add && accumulates(value.operand(0), op, store);
  return value.op() == op &&
         (accumulates(value.operand(0), op, store) || accumulates(value.operand(1), op, store));
}

}  // namespace

Reducer Reducer::fold(Op op, DType type) {
  return of_one_value(identity_of(op, type), [&](const Expr& a, const Expr& b) {
    return make_op(op, {a, b});
  });
}

Reducer Reducer::extreme_of_numbers(Op op, DType type) {
  const double infinity = std::numeric_limits<double>::infinity();
  Reducer reducer = of_one_value(
      Expr(Scalar::from_float(type, op == Op::min ? infinity : -infinity)),
      [&](const Expr& a, const Expr& b) { return select(op == Op::min ? b < a : a < b, b, a); });
  reducer.needs_numbers = true;
  return reducer;
}

Substitution Reducer::partial_results(std::span<const Expr> earlier,
                                      std::span<const Expr> later) const {
  Substitution values;
  for (size_t at = 0; at < accumulators.size(); ++at) {
    values.emplace_back(accumulators[at].earlier, earlier[at]);
    values.emplace_back(accumulators[at].later, later[at]);
  }
  return values;
}

std::vector<Expr> Reducer::combine(std::span<const Expr> earlier,
                                   std::span<const Expr> later) const {
  const Substitution values = partial_results(earlier, later);
  std::vector<Expr> combined;
  for (const Accumulator& one : accumulators) combined.push_back(substitute(one.combined, values));
  return combined;
}

Expr Reducer::combine(const Expr& earlier, const Expr& later) const {
  return combine(std::span(&earlier, 1), std::span(&later, 1))[0];
}

std::optional<Op> reduction_of(const Store& store, const Views& views) {
  if (store.value.has_effect() || count_reads(store.value, views.owner(store.buffer), views) != 1) {
    return std::nullopt;
  }
  for (const Op op : {Op::add, Op::mul, Op::min, Op::max, Op::logical_and, Op::logical_or,
                      Op::bit_and, Op::bit_or, Op::bit_xor}) {
    if (store.value.op() != Op::load && accumulates(store.value, op, store)) return op;
  }
  return std::nullopt;
}

}  // namespace loopwright
