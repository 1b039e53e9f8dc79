#include "arith/reducer/late_scale.h"

#include <cmath>

#include "ir/operators.h"

namespace loopwright {
namespace {

/// NaN unless `expr` is made of constants, as `1 / sqrt(128)` is.
double constant_value(const Expr& expr) {
  const auto operand = [&](size_t at) { return constant_value(expr.operand(at)); };
  if (expr.dtype() != f32) return NAN;
  switch (expr.op()) {
    case Op::constant:
      return expr.value().as_float();
    case Op::sqrt:
      return std::sqrt(operand(0));
    case Op::rsqrt:
      return 1 / std::sqrt(operand(0));
    case Op::mul:
      return operand(0) * operand(1);
    case Op::div:
      return operand(0) / operand(1);
    default:
      return NAN;
  }
}

bool is_a_choice(const Expr& expr) {
  return expr.op() == Op::select || expr.op() == Op::if_then_else;
}

/// Whether no positive factor changes it: it is 0 or -inf.
bool ignores_scales(const Expr& expr) {
  if (is_a_choice(expr)) return ignores_scales(expr.operand(1)) && ignores_scales(expr.operand(2));
  return constant_value(expr) == 0 || constant_value(expr) == -INFINITY;
}

/// An expression that is `bare * factor`.
struct ScaledTerm {
  Expr bare;
  float factor;
};

std::optional<ScaledTerm> as_scaled(const Expr& expr) {
  const Op op = expr.op();
  if (op != Op::mul && op != Op::add && !is_a_choice(expr)) return std::nullopt;
  const size_t first = is_a_choice(expr) ? 1 : 0;
  for (const size_t at : {first, first + 1}) {
    const size_t other = 2 * first + 1 - at;
    const double number = constant_value(expr.operand(other));
    if (op == Op::mul) {
      const auto factor = static_cast<float>(number);
      if (std::isnormal(factor) && factor > 0 && factor <= 1) return {{expr.operand(at), factor}};
      continue;
    }
    std::optional<ScaledTerm> found = as_scaled(expr.operand(at));
    if (!found) continue;
    std::vector<Expr> operands(expr.operands().begin(), expr.operands().end());
    operands[at] = found->bare;
    if (!ignores_scales(operands[other])) {
      // A finite mask that is added would swallow other digits of the term.
      const auto mask = static_cast<float>(number / found->factor);
      if (op == Op::add || !std::isfinite(mask)) continue;
      operands[other] = Expr(Scalar::from_float(f32, mask));
    }
    return {{with_operands(expr, operands), found->factor}};
  }
  return std::nullopt;
}

/// `expr` with products for its quotients by constants.
Expr with_reciprocals(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) {
    const auto factor =
        static_cast<float>(node.op() == Op::div ? 1 / constant_value(node.operand(1)) : NAN);
    return std::isnormal(factor) ? node.operand(0) * Expr(Scalar::from_float(f32, factor)) : node;
  });
}

/// `expr` with a choice for each mask of 0 and -inf that it adds.
Expr with_chosen_masks(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) {
    for (size_t at = 0; at < 2 && node.op() == Op::add; ++at) {
      const Expr& mask = node.operand(at);
      if (!is_a_choice(mask) || !ignores_scales(mask)) continue;
      const auto sum = [&](size_t branch) {
        const Expr& added = mask.operand(branch);
        const Expr& rest = node.operand(1 - at);
        return is_a_choice(added) ? rest + added : constant_value(added) == 0 ? rest : added;
      };
      return with_operands(mask, std::vector{mask.operand(0), sum(1), sum(2)});
    }
    return node;
  });
}

/// `expr` with `to` for each largest part that is `from`.
Expr with_term(const Expr& expr, const Expr& from, const Expr& to) {
  if (identical(expr, from)) return to;
  return map_operands(expr, [&](const Expr& operand) { return with_term(operand, from, to); });
}

}  // namespace

Repair derive_repair_scaling_late(std::span<const Fold> folds, std::span<const Var> varying,
                                  const Expr& has_steps) {
  std::vector<Fold> bare(folds.begin(), folds.end());
  std::vector<std::pair<size_t, Expr>> factors;
  for (size_t at = 0; at < bare.size(); ++at) {
    Fold& fold = bare[at];
    if (fold.op != Op::max || constant_value(fold.start) != -INFINITY) continue;
    const Expr product = with_chosen_masks(with_reciprocals(fold.term));
    const ScaledTerm term = as_scaled(product).value_or(ScaledTerm{product, 1});
    const Expr factor(Scalar::from_float(f32, term.factor));
    const auto scaled = [&](const Expr& value) {
      return term.factor == 1 ? value : value * factor;
    };
    for (Fold& later : std::span(bare).subspan(at + 1)) {
      later.term = substitute(with_term(later.term, fold.term, scaled(term.bare)),
                              {{fold.result, scaled(fold.result)}});
    }
    fold.term = term.bare;
    if (term.factor != 1) factors.emplace_back(at, factor);
  }
  Repair repair = derive_repair(bare, varying, has_steps);
  for (const auto& [at, factor] : factors) repair.results[at] = repair.results[at] * factor;
  return repair;
}

}  // namespace loopwright
