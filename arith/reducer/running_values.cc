#include "arith/reducer/running_values.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis/same_exprs.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

Expr raised(const Exponential& exponential, const Expr& distance) {
  return apply_op(exponential.op, {scaled_by(distance, exponential.rate)});
}

TermProduct with_power(TermProduct product, size_t pivot, int power) {
  product.powers[pivot] = power;
  if (power == 0) product.powers.erase(pivot);
  return product;
}

}  // namespace

bool is_number(const Expr& expr, double number) {
  return expr.op() == Op::constant && expr.value().as_float() == number;
}

Expr scaled_by(const Expr& value, const Expr& factor) {
  if (is_number(factor, 1)) return value;
  return is_number(value, 1) ? cast(value.dtype(), factor) : value * cast(value.dtype(), factor);
}

size_t RunningValues::keep(RunningFold wanted) {
  const auto known = std::ranges::find_if(repair_.running, [&](const RunningFold& one) {
    return one.op == wanted.op && one.leads == wanted.leads && identical(one.start, wanted.start) &&
           one.moving.defined() == wanted.moving.defined() &&
           (!one.moving.defined() || identical(one.moving, wanted.moving)) &&
           identical(one.guard, wanted.guard) && same_exprs(one.factors, wanted.factors);
  });
  const auto at = static_cast<size_t>(known - repair_.running.begin());
  if (known != repair_.running.end()) return at;
  wanted.value = Var(wanted.name, wanted.start.dtype());
  repair_.running.push_back(std::move(wanted));
  return at;
}

size_t RunningValues::keep_leading(const std::string& name, Op op, const Expr& start,
                                   const Expr& term) {
  return keep({.name = name,
               .op = op,
               .start = start,
               .factors = {cast(start.dtype(), term)},
               .leads = true});
}

size_t RunningValues::add_pivot(const std::string& name, const Expr& term,
                                std::optional<size_t> extreme, const Expr& place) {
  for (size_t at = 0; at < repair_.pivots.size(); ++at) {
    if (identical(repair_.pivots[at].place, place)) return at;
  }
  const DType wide = working_type(term.dtype());
  repair_.pivots.push_back({name, term, extreme, place, Var(name + "_pivot", term.dtype()),
                            Var(name + "_deviation", wide), Var(name + "_move", wide)});
  return repair_.pivots.size() - 1;
}

bool RunningValues::is_damped(const Exponential& exponential) const {
  const Op op = repair_.running[repair_.pivots[exponential.pivot].extreme.value()].op;
  return exponential.rate.op() == Op::constant &&
         exponential.rate.value().as_float() * (op == Op::max ? 1 : -1) > 0;
}

size_t RunningValues::keep_sum(const std::string& name, const TermProduct& product) {
  const DType type = product.finish.dtype();
  RunningFold wanted = {.name = name,
                        .start = constant(type, 0),
                        .factors = product.factors,
                        .has_powers = !product.powers.empty()};
  Expr moving = constant(type, 1);
  if (const std::optional<Exponential>& exponential = product.exponential) {
    moving = raised(*exponential, repair_.pivots[exponential->pivot].deviation);
    moving = cast(type, cast(product.rounded.value_or(moving.dtype()), moving));
    const Expr& start = repair_.running[repair_.pivots[exponential->pivot].extreme.value()].start;
    if (is_damped(*exponential) && std::isinf(start.value().as_float()))
      wanted.damped_by = exponential->pivot;
  }
  for (const auto& [pivot, power] : product.powers) {
    for (int left = power; left > 0; --left)
      moving = scaled_by(moving, repair_.pivots[pivot].deviation);
  }
  const auto varies = [&](const Expr& factor) {
    return std::ranges::any_of(varying_, [&](const Var& var) { return uses(factor, var); });
  };
  if (!is_number(moving, 1) || std::ranges::none_of(product.factors, varies)) {
    wanted.moving = moving;
    wanted.guard = product.guard;
  }
  return keep(std::move(wanted));
}

Expr RunningValues::sum_of(const std::string& name, const TermProduct& product) {
  // The sums of lower powers come first, so that a repair reads only earlier running values.
  for (const auto& [pivot, power] : product.powers)
    sum_of(name, with_power(product, pivot, power - 1));
  const size_t at = keep_sum(name, product);
  if ((product.exponential || !product.powers.empty()) && !repair_.running[at].repaired.defined()) {
    Expr repaired = shifted(name, product, 0);
    repair_.running[at].repaired = std::move(repaired);
  }
  return repair_.running[at].value;
}

/// The sum of `product` once the exponential's pivot and those from `first` on have moved. By
/// Horner's rule no power of a move is formed, so an empty sum stays 0 however far that is.
Expr RunningValues::shifted(const std::string& name, const TermProduct& product, size_t first) {
  const auto next = product.powers.lower_bound(first);
  if (next == product.powers.end()) {
    const size_t at = keep_sum(name, product);
    const Expr sum = repair_.running[at].value;
    return product.exponential ? rescaled(sum, *product.exponential) : sum;
  }
  const auto [pivot, power] = *next;
  Expr move = repair_.pivots[pivot].move;
  if (repair_.pivots[pivot].extreme)
    move = min(max(move, Expr(Scalar::lowest(move.dtype()))), Expr(Scalar::highest(move.dtype())));
  Expr total = shifted(name, with_power(product, pivot, 0), pivot + 1);
  double ways = 1;
  for (int lower = 1; lower <= power; ++lower) {
    ways = ways * (power - lower + 1) / lower;
    const Expr moment = shifted(name, with_power(product, pivot, lower), pivot + 1);
    total = scaled_by(total, move) + scaled_by(moment, constant(moment.dtype(), ways));
  }
  return total;
}

Expr RunningValues::rescaled(const Expr& sum, const Exponential& exponential) {
  const Pivot& pivot = repair_.pivots[exponential.pivot];
  const Expr formula = raised(exponential, pivot.move);
  auto scale = std::ranges::find_if(
      repair_.scales, [&](const RepairScale& one) { return identical(one.formula, formula); });
  if (scale == repair_.scales.end()) {
    const Var value(pivot.name + "_scale", formula.dtype());
    scale = repair_.scales.insert(scale, {value, formula, exponential.pivot});
  }
  const Expr scaled = scaled_by(sum, scale->value);
  // At a rate of unknown sign, the first move may give an infinite scale.
  return is_damped(exponential) ? scaled : select(sum == constant(sum.dtype(), 0), sum, scaled);
}

}  // namespace loopwright
