#include "arith/reducer/repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "arith/reducer/proportion.h"
#include "arith/reducer/reducer.h"
#include "arith/reducer/running_values.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

constexpr size_t kMaxProducts = 64;
constexpr double kMaxPower = 4;

/// The derivative of `expr` by `x`, if it is affine in `x` and uses it; else undefined.
Expr slope_of(const Expr& expr, const Var& x) {
  if (expr.same_as(x)) return constant(working_type(x.dtype()), 1);
  if (!is_float(expr.dtype())) return {};
  std::vector<Expr> slopes;
  for (const Expr& operand : expr.operands()) {
    slopes.push_back(uses(operand, x) ? slope_of(operand, x) : Expr());
    if (uses(operand, x) && !slopes.back().defined()) return {};
  }
  const bool both = slopes.size() == 2 && slopes[0].defined() && slopes[1].defined();
  switch (expr.op()) {
    case Op::cast:
      return is_storage(expr.dtype()) ? Expr() : slopes[0];
    case Op::neg:
      return -slopes[0];
    case Op::add:
    case Op::sub:
      if (both) return apply_op(expr.op(), slopes);
      return slopes[0].defined() ? slopes[0] : expr.op() == Op::add ? slopes[1] : -slopes[1];
    case Op::mul:
      if (both) return {};
      return slopes[0].defined() ? scaled_by(slopes[0], expr.operand(1))
                                 : scaled_by(slopes[1], expr.operand(0));
    case Op::div:
      return slopes[1].defined() ? Expr() : slopes[0] / cast(slopes[0].dtype(), expr.operand(1));
    default:
      return {};
  }
}

using Products = std::vector<TermProduct>;

/// An expression that is `slope * deviation + at_pivot`.
struct Deviation {
  size_t pivot;
  Expr slope;
  Expr at_pivot;
};

class RepairFinder {
 public:
  RepairFinder(std::span<const Fold> folds, std::span<const Var> varying)
      : folds_(folds), varying_(varying), kept_(repair_, varying) {}

  Repair run(const Expr& has_steps) {
    Substitution known;
    for (const Fold& fold : folds_) {
      fold_ = &fold;
      type_ = working_type(fold.result.dtype());
      sum_ = Var("sum", type_);
      const Expr total = depends(fold.term) ? repaired_sum(has_steps) : plain_total();
      const bool adds_nothing =
          fold.op == Op::add ? is_number(fold.start, 0) : identical(fold.start, start_of(fold));
      const Expr result =
          adds_nothing ? total : apply_op(fold.op, {cast(total.dtype(), fold.start), total});
      repair_.results.push_back(substitute(cast(fold.result.dtype(), result), known));
      known.emplace_back(fold.result, repair_.results.back());
    }
    return std::move(repair_);
  }

 private:
  bool varies(const Expr& expr) const {
    return std::ranges::any_of(varying_, [&](const Var& var) { return uses(expr, var); });
  }
  bool depends(const Expr& expr) const {
    return std::ranges::any_of(folds_, [&](const Fold& fold) { return uses(expr, fold.result); });
  }
  Expr number(double value) const { return constant(type_, value); }

  Error no_repair(const Expr& part, std::string_view cause) const {
    return Error(ErrorCode::refused, fmt::format("finds no repair for block \"{}\": {} {}",
                                                 fold_->name, to_string(part), cause));
  }

  static Expr start_of(const Fold& fold) {
    const Expr start = start_of_part(fold.op, fold.start);
    return fold.op == Op::add ? cast(working_type(start.dtype()), start) : start;
  }

  size_t keep_total_of(const Fold& fold) {
    return kept_.keep_leading(fold.name + "_run", fold.op, start_of(fold), fold.term);
  }
  Expr plain_total() {
    const size_t at = keep_total_of(*fold_);
    return repair_.running[at].value;
  }

  /// The sum of `term` over the steps at which the guards around the current place hold.
  Expr guarded_total(const std::string& name, const Expr& term) {
    const Expr zero = constant(working_type(term.dtype()), 0);
    const Expr admitted = if_then_else(all_of(assumed_), cast(zero.dtype(), term), zero);
    const size_t at = kept_.keep_leading(name, Op::add, zero, admitted);
    return repair_.running[at].value;
  }
  Expr guarded_count() { return guarded_total(fold_->name + "_count", constant(f32, 1)); }

  Expr repaired_sum(const Expr& has_steps) {
    if (fold_->op != Op::add || !is_float(type_)) {
      throw no_repair(fold_->term, "uses an earlier result, and only a sum of floats is repaired");
    }
    Expr total;
    for (const TermProduct& product : expand(fold_->term)) {
      const Expr sum = kept_.sum_of(fold_->name + "_run", product);
      const Expr part = substitute(product.finish, {{sum_, sum}});
      total = total.defined() ? total + part : part;
    }
    return total.defined() ? if_then_else(has_steps, total, number(0)) : number(0);
  }

  // Pivots.

  /// `expr` where the guards around the current place hold.
  Expr as_guarded(const Expr& expr) const {
    const std::vector<Expr> facts = conjuncts(all_of(assumed_));
    const auto holds = [&](const Expr& condition) {
      return std::ranges::all_of(conjuncts(condition), [&](const Expr& part) {
        return std::ranges::any_of(facts, [&](const Expr& fact) { return identical(fact, part); });
      });
    };
    return rewrite(expr, [&](const Expr& node) {
      if (node.op() != Op::select && node.op() != Op::if_then_else) return node;
      if (holds(node.operand(0))) return node.operand(1);
      return holds(!node.operand(0)) ? node.operand(2) : node;
    });
  }

  /// `expr` with `replace(part)` for the largest parts that vary and use no result, where defined.
  Expr with_parts(const Expr& expr, Callback<Expr(const Expr&)> replace) const {
    if (!varies(expr)) return expr;
    Expr replaced = depends(expr) ? Expr() : replace(expr);
    if (replaced.defined()) return replaced;
    return map_operands(expr, [&](const Expr& operand) { return with_parts(operand, replace); });
  }

  size_t extreme_pivot(const Fold& fold) {
    const size_t at = keep_total_of(fold);
    const DType type = fold.result.dtype();
    const Expr limit(fold.op == Op::max ? Scalar::lowest(type) : Scalar::highest(type));
    return kept_.add_pivot(fold.name, fold.term, at,
                           apply_op(fold.op, {repair_.running[at].value, limit}));
  }

  size_t mean_pivot(const Fold& fold, const Expr& term) {
    const Expr total = guarded_total(fold.name + "_run", term);
    const Expr count = max(guarded_count(), constant(f32, 1));
    return kept_.add_pivot(fold.name, term, {}, cast(term.dtype(), total / count));
  }

  /// `expr` about the pivot of an earlier fold whose term is all that varies in it.
  std::optional<Deviation> deviation_in(const Expr& expr, bool needs_extreme) {
    const Expr guarded = as_guarded(expr);
    for (const Fold& fold : folds_) {
      const bool is_extreme = fold.op == Op::min || fold.op == Op::max;
      if (!uses(guarded, fold.result) || depends(fold.term) || !is_float(fold.term.dtype()) ||
          is_storage(fold.term.dtype()) ||
          !(is_extreme || (fold.op == Op::add && !needs_extreme))) {
        continue;
      }
      Expr term = as_guarded(fold.term);
      const auto ratio = [&](const Expr& part) {
        const Expr factor = ratio_of(part, term);
        return factor.defined() && !varies(factor) ? factor : Expr();
      };
      if (!is_extreme) {
        // A mean is taken of what is subtracted from, which a sum may have scaled.
        Expr found;
        with_parts(guarded, [&](const Expr& part) {
          if (!found.defined() && ratio(part).defined()) found = part;
          return part;
        });
        if (!found.defined()) continue;
        term = found;
      }
      const Var x("x", term.dtype());
      // The program's own spelling stays where it can, so that `x * c - m * c` cancels exactly.
      Expr affine =
          with_parts(guarded, [&](auto& part) { return identical(part, term) ? Expr(x) : Expr(); });
      if (varies(affine)) {
        affine = with_parts(guarded, [&](const Expr& part) {
          const Expr factor = ratio(part);
          return factor.defined() ? scaled_by(cast(part.dtype(), x), factor) : Expr();
        });
      }
      const Expr slope = varies(affine) ? Expr() : slope_of(affine, x);
      if (!slope.defined()) continue;
      const size_t pivot = is_extreme ? extreme_pivot(fold) : mean_pivot(fold, term);
      return Deviation{pivot, slope, substitute(affine, {{x, repair_.pivots[pivot].value}})};
    }
    return std::nullopt;
  }

  // A term as a sum of products.

  Products expand(const Expr& expr) {
    if (is_number(expr, 0)) return {};
    if (!depends(expr)) return {{.finish = sum_, .factors = {cast(type_, expr)}}};
    if (!varies(expr)) return {{.finish = scaled_by(sum_, expr), .is_scaled = true}};
    switch (is_float(expr.dtype()) ? expr.op() : Op::constant) {
      case Op::neg:
        return negated(expand(expr.operand(0)));
      case Op::add:
      case Op::sub:
        return expand_sum(expr);
      case Op::mul: {
        const Products left = expand(expr.operand(0));
        return multiplied(expr, left, expand(expr.operand(1)));
      }
      case Op::fma:
      case Op::mul_add:
        return expand(expr.operand(0) * expr.operand(1) + expr.operand(2));
      case Op::div:
        return expand_quotient(expr);
      case Op::pow:
        return expand_power(expr);
      case Op::cast:
        return expand_cast(expr);
      case Op::exp:
      case Op::exp2:
      case Op::exp10:
        return expand_exponential(expr);
      case Op::select:
      case Op::if_then_else: {
        const Products chosen = expand_branch(expr.operand(0), expr.operand(1));
        return joined(chosen, expand_branch(!expr.operand(0), expr.operand(2)));
      }
      default:
        throw no_repair(expr,
                        "does not factor into what varies and what an earlier result decides");
    }
  }

  static Products negated(Products products) {
    for (TermProduct& product : products) product.finish = -product.finish;
    return products;
  }
  static Products joined(Products first, const Products& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  Products expand_sum(const Expr& expr) {
    if (const std::optional<Deviation> found = deviation_in(expr, false)) {
      return {{.finish = scaled_by(sum_, found->slope),
               .powers = {{found->pivot, 1}},
               .is_scaled = depends(found->slope)},
              {.finish = scaled_by(sum_, found->at_pivot)}};
    }
    for (const Expr& side : expr.operands()) {
      if (depends(side) && !varies(side))
        throw no_repair(expr,
                        "is no distance from a mean or an extreme, and summed apart may cancel");
    }
    const Products left = expand(expr.operand(0));
    const Products right = expand(expr.operand(1));
    return joined(left, expr.op() == Op::sub ? negated(right) : right);
  }

  Products multiplied(const Expr& expr, const Products& left, const Products& right) const {
    if (left.size() * right.size() > kMaxProducts) throw no_repair(expr, "has too many products");
    const auto is_unbounded = [&](const TermProduct& product) {
      return product.is_scaled &&
             (!product.powers.empty() ||
              std::ranges::any_of(product.factors, [&](auto& one) { return varies(one); }));
    };
    Products products;
    for (const TermProduct& a : left) {
      for (const TermProduct& b : right) {
        if (is_unbounded(a) && is_unbounded(b))
          throw no_repair(expr, "could overflow without the scales of its factors");
        TermProduct& both = products.emplace_back(a);
        both.finish = substitute(b.finish, {{sum_, a.finish}});
        both.factors.insert(both.factors.end(), b.factors.begin(), b.factors.end());
        for (const auto& [pivot, power] : b.powers) both.powers[pivot] += power;
        both.guard = identical(a.guard, b.guard) ? a.guard : a.guard && b.guard;
        both.is_scaled = a.is_scaled || b.is_scaled;
        if (!b.exponential) continue;
        both.exponential = b.exponential;
        both.rounded = a.exponential ? std::nullopt : b.rounded;
        if (!a.exponential) continue;
        if (a.exponential->pivot != b.exponential->pivot || a.exponential->op != b.exponential->op)
          throw no_repair(expr, "multiplies exponentials of different extremes or bases");
        both.exponential->rate = a.exponential->rate + b.exponential->rate;
      }
    }
    return products;
  }

  Products expand_quotient(const Expr& expr) {
    const Expr divisor = cast(type_, expr.operand(1));
    if (depends(divisor) && varies(divisor))
      throw no_repair(expr, "divides by what both varies and uses an earlier result");
    const TermProduct inverse = depends(divisor)
                                    ? TermProduct{.finish = sum_ / divisor, .is_scaled = true}
                                    : TermProduct{.finish = sum_, .factors = {number(1) / divisor}};
    return multiplied(expr, expand(expr.operand(0)), {inverse});
  }

  Products expand_power(const Expr& expr) {
    const Expr& exponent = expr.operand(1);
    const double power = exponent.op() == Op::constant ? exponent.value().as_float() : 0;
    if (!(power >= 1 && power <= kMaxPower && power == std::floor(power)))
      throw no_repair(expr, "is no small whole power");
    const Products base = expand(expr.operand(0));
    Products products = base;
    for (int left = static_cast<int>(power); left > 1; --left)
      products = multiplied(expr, products, base);
    return products;
  }

  /// Only an exponential that is at most 1 is still rounded. Anything else might overflow once its
  /// factors have moved out, and is kept wide.
  Products expand_cast(const Expr& expr) {
    if (is_storage(expr.dtype()))
      throw no_repair(expr, "rounds to a storage type, and no step moves such a rounding");
    Products products = expand(expr.operand(0));
    for (TermProduct& product : products) {
      if (size_of(expr.dtype()) == 2 && product.exponential &&
          kept_.is_damped(*product.exponential) && product.factors.empty() &&
          product.powers.empty()) {
        product.rounded = expr.dtype();
      }
    }
    return products;
  }

  Products expand_exponential(const Expr& expr) {
    const Expr& exponent = expr.operand(0);
    if (exponent.op() == Op::select || exponent.op() == Op::if_then_else) {
      return expand(if_then_else(exponent.operand(0), apply_op(expr.op(), {exponent.operand(1)}),
                                 apply_op(expr.op(), {exponent.operand(2)})));
    }
    const std::optional<Deviation> found = deviation_in(exponent, true);
    if (!found || depends(found->slope))
      throw no_repair(expr, "is not of the distance from a fused minimum or maximum to its term");
    const Exponential exponential = {found->pivot, expr.op(), found->slope};
    if (found->slope.op() == Op::constant && !kept_.is_damped(exponential))
      throw no_repair(expr, "grows away from the extreme, which therefore does not bound it");
    TermProduct product = {.finish = scaled_by(sum_, apply_op(expr.op(), {found->at_pivot})),
                           .exponential = exponential,
                           .is_scaled = true};
    if (size_of(expr.dtype()) == 2 && kept_.is_damped(exponential)) product.rounded = expr.dtype();
    return {product};
  }

  /// `value` where `condition` holds, and elsewhere 0.
  Products expand_branch(const Expr& condition, const Expr& value) {
    if (depends(condition) && varies(condition))
      throw no_repair(condition, "chooses by both the step and an earlier result");
    if (depends(condition)) {
      Products products = expand(value);
      for (TermProduct& one : products) one.finish = if_then_else(condition, one.finish, number(0));
      return products;
    }
    assumed_.push_back(condition);
    Products products = expand(value);
    for (TermProduct& one : products) {
      one.guard = condition && one.guard;
      for (Expr& factor : one.factors) factor = if_then_else(condition, factor, number(0));
      // If no step is admitted, what has moved out may be infinite, and is never evaluated.
      if (!one.finish.same_as(sum_))
        one.finish = if_then_else(guarded_count() > constant(f32, 0), one.finish, number(0));
    }
    assumed_.pop_back();
    return products;
  }

  std::span<const Fold> folds_;
  std::span<const Var> varying_;
  Repair repair_;
  RunningValues kept_;
  const Fold* fold_ = nullptr;
  DType type_ = f32;
  Var sum_;
  std::vector<Expr> assumed_;  ///< The guards around the place that is being expanded.
};

}  // namespace

Expr start_of_part(Op op, const Expr& start) {
  const DType type = start.dtype();
  if (op == Op::add) return constant(type, 0);
  // An extreme that starts from a number never ends as NaN, so it may run from an infinity.
  const bool from_number =
      is_float(type) && start.op() == Op::constant && !std::isnan(start.value().as_float());
  return from_number && (op == Op::min || op == Op::max)
             ? Reducer::extreme_of_numbers(op, type).start()
             : Reducer::fold(op, type).start();
}

Repair derive_repair(std::span<const Fold> folds, std::span<const Var> varying,
                     const Expr& has_steps) {
  return RepairFinder(folds, varying).run(has_steps);
}

}  // namespace loopwright
