#include "arith/simplifier/simplifier.h"

#include <algorithm>

#include "arith/simplifier/decide.h"
#include "arith/simplifier/division_rules.h"
#include "arith/simplifier/sums.h"
#include "arith/terms/raise.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright::arith {
namespace {

// After this many steps of search, intervals alone decide.
constexpr int64_t kBaseSteps = 200000;
constexpr int64_t kStepsPerNode = 200;

bool is_scalar_index(const Expr& expr) { return expr.type() == Type(DType::index); }

bool is_integer_comparison(const Expr& expr) {
  return op_info(expr.op()).group == OpClass::comparison && is_analysable(expr.operand(0).dtype());
}

// The value of a bool that is one constant in all its lanes.
std::optional<bool> constant_truth(const Expr& expr) {
  const Expr& scalar = expr.op() == Op::broadcast ? expr.operand(0) : expr;
  if (scalar.op() != Op::constant) return std::nullopt;
  return scalar.value().as_bool();
}

Expr constant_like(const Expr& expr, int64_t value) {
  return broadcast(constant(expr.dtype(), value), expr.type().lanes);
}

Op opposite(Op comparison) {
  constexpr Op kOpposites[] = {Op::ne, Op::eq, Op::ge, Op::gt, Op::le, Op::lt};
  return kOpposites[static_cast<int>(comparison) - static_cast<int>(Op::eq)];
}

// Leaves each term on its side of a comparison unless both have it, and one constant in all.
void cancel(Linear& left, Linear& right) {
  const Linear difference = left - right;
  Linear new_left;
  for (const Term& term : difference.terms()) {
    const bool on_left = left.factor_of(term.atom) != 0;
    const bool on_right = right.factor_of(term.atom) != 0;
    if (on_left && (!on_right || term.factor > 0)) new_left.add_term(term.atom, term.factor);
  }
  const bool right_is_constant = new_left == difference.with_constant(0);
  const bool keeps_constant =
      left.constant() != 0 && (right.constant() == 0 || difference.constant() > 0);
  if (!right_is_constant && (new_left.is_constant() || keeps_constant)) {
    new_left.add(difference.constant());
  }
  right = new_left - difference;
  left = std::move(new_left);
}

// Turns `i - n <= -4` into `i + 4 <= n`. `right` is a constant.
void remove_negatives(Linear& left, Linear& right) {
  if (right.constant() > 0) return;
  Linear positive;
  Linear negative;
  for (const Term& term : left.terms()) {
    (term.factor > 0 ? positive : negative).add_term(term.atom, term.factor);
  }
  if (positive.is_constant() || negative.is_constant()) return;
  left = left - negative - right;
  right = Linear() - negative;
}

class Simplifier {
 public:
  explicit Simplifier(Knowledge& knowledge) : knowledge_(knowledge), terms_(knowledge.terms()) {}

  Expr simplify(const Expr& expr) {
    if (expr.operands().empty()) return expr;
    Expr result;
    try {
      result = is_scalar_index(expr) && !expr.has_effect() ? raise(knowledge_, index(expr))
                                                           : by_structure(expr);
    } catch (const GiveUp&) {
      return expr;
    }
    return identical(result, expr) ? expr : result;
  }

  bool cancels(const Expr& a, const Expr& b) {
    try {
      Linear difference;
      accumulate(a, 1, false, difference);
      accumulate(b, -1, false, difference);
      return knowledge_.range(tidy_sum(knowledge_, difference)) == Span::point(0);
    } catch (const GiveUp&) {
      return false;
    }
  }

 private:
  // Indices go through the linear form. With `done`, the expression is simple already.
  Linear index(const Expr& expr, bool done = false) {
    Linear sum;
    accumulate(expr, 1, done, sum);
    return done ? sum : tidy_sum(knowledge_, sum);
  }

  void accumulate(const Expr& expr, int64_t factor, bool done, Linear& sum) {
    const Op op = expr.op();
    if (op == Op::add || op == Op::sub) {
      accumulate(expr.operand(0), factor, done, sum);
      accumulate(expr.operand(1), op == Op::add ? factor : -factor, done, sum);
    } else if (op == Op::neg) {
      accumulate(expr.operand(0), -factor, done, sum);
    } else if (op == Op::mul && expr.operand(1).op() == Op::constant) {
      accumulate(expr.operand(0), checked_mul(factor, expr.operand(1).value().as_int()), done, sum);
    } else if (op == Op::var) {
      sum.add_term(terms_.leaf(expr, AtomKind::free, {}), factor);
    } else {
      sum.add(term(expr, done), factor);
    }
  }

  Linear term(const Expr& expr, bool done) {
    const Op op = expr.op();
    if (expr.operands().empty()) return knowledge_.value(expr);
    if (op == Op::mul || op == Op::floordiv || op == Op::floormod || op == Op::min ||
        op == Op::max) {
      const Linear a = index(expr.operand(0), done);
      const Linear b = index(expr.operand(1), done);
      if (op == Op::mul) return terms_.product(a, b);
      if (op == Op::min || op == Op::max) {
        const AtomKind kind = op == Op::min ? AtomKind::min : AtomKind::max;
        return done ? terms_.extremum(kind, a, b) : simplify_extremum(knowledge_, kind, a, b);
      }
      const AtomKind kind = op == Op::floordiv ? AtomKind::quotient : AtomKind::remainder;
      return done ? terms_.divide(kind, a, b) : simplify_division(knowledge_, {kind, a, b});
    }
    if (!done) return index(by_structure(expr), true);
    const std::optional<AtomId> known = terms_.find(expr);
    return Linear::of(known ? *known : terms_.alias(expr, knowledge_.value(expr)));
  }

  // Everything else keeps its shape, unless the facts decide it.
  Expr by_structure(const Expr& expr) {
    switch (expr.op()) {
      case Op::select:
      case Op::if_then_else:
        return selection(expr);
      case Op::logical_and:
      case Op::logical_or:
        return connective(expr);
      case Op::let:
        return let(expr);
      default:
        break;
    }
    if (expr.has_effect()) return with_simple_operands(expr);
    if (is_integer_comparison(expr) && is_scalar_index(expr.operand(0))) return comparison(expr);
    const Expr folded = with_simple_operands(expr);
    if (folded.op() != expr.op() || !is_analysable(folded.dtype())) return folded;
    if (folded.op() == Op::logical_not) return negation(folded);
    if (!is_integer_comparison(folded)) return integer_operation(folded);
    const std::optional<bool> known = decide(knowledge_, knowledge_.condition(folded));
    return known ? constant_like(folded, *known ? 1 : 0) : folded;
  }

  Expr with_simple_operands(const Expr& expr) {
    const Expr result = map_operands(expr, [&](const Expr& operand) { return simplify(operand); });
    const std::span<const Expr> operands = result.operands();
    if (result.op() == Op::cast) {
      const bool folds = operands[0].op() == Op::constant || operands[0].dtype() == expr.dtype();
      return folds ? cast(expr.dtype(), operands[0]) : result;
    }
    const bool folds = op_info(result.op()).group != OpClass::special && !result.has_effect() &&
                       std::any_of(operands.begin(), operands.end(),
                                   [](const Expr& x) { return x.op() == Op::constant; });
    return folds ? apply_op(result.op(), {operands.begin(), operands.end()}) : result;
  }

  // The operands are simple.
  Expr integer_operation(const Expr& expr) {
    const Op op = expr.op();
    const auto same_value = [&](const Expr& other) {
      return other.type() == expr.type() &&
             surely(knowledge_, terms_.equal(knowledge_.value(expr), knowledge_.value(other)));
    };
    if (op == Op::cast) {
      const Expr& inner = expr.operand(0);
      const bool round_trip = inner.op() == Op::cast && same_value(inner.operand(0));
      return round_trip ? inner.operand(0) : expr;
    }
    if ((op == Op::truncdiv || op == Op::truncmod) && is_scalar_index(expr)) {
      if (const std::optional<Expr> result = without_truncation(expr)) return *result;
    }
    const bool may_be_first = op == Op::min || op == Op::max || op == Op::abs ||
                              op == Op::floormod || op == Op::truncmod || op == Op::bit_and;
    if (may_be_first && same_value(expr.operand(0))) return expr.operand(0);
    if ((op == Op::min || op == Op::max) && same_value(expr.operand(1))) return expr.operand(1);
    if (may_be_first || op == Op::floordiv || op == Op::truncdiv || op == Op::shr) {
      const Span values = knowledge_.range(knowledge_.value(expr));
      if (values.is_point()) return constant_like(expr, values.lo);
    }
    return expr;
  }

  // Code asks for truncation because it is cheaper, so it stays unless the division goes away.
  std::optional<Expr> without_truncation(const Expr& expr) {
    const Linear a = index(expr.operand(0), true);
    const Linear b = index(expr.operand(1), true);
    if (!surely(knowledge_, terms_.at_most(0, a)) || !surely(knowledge_, terms_.at_most(0, b))) {
      return std::nullopt;
    }
    const AtomKind kind = expr.op() == Op::truncdiv ? AtomKind::quotient : AtomKind::remainder;
    const Linear result = simplify_division(knowledge_, {kind, a, b});
    for (const Term& part : result.terms()) {
      if (terms_[part.atom].is_division()) return std::nullopt;
    }
    return raise(knowledge_, result);
  }

  Expr comparison(const Expr& expr) {
    const Op op = expr.op();
    Linear left = index(expr.operand(0));
    Linear right = index(expr.operand(1));
    // Each is `left - right < threshold` or `left == right`, or the opposite.
    const bool is_order = op != Op::eq && op != Op::ne;
    const int64_t threshold = op == Op::le || op == Op::gt ? 1 : 0;
    const Condition test =
        is_order ? terms_.below(left - right, threshold) : terms_.equal(left, right);
    if (const std::optional<bool> known = decide(knowledge_, test)) {
      return bool_constant(*known == (op == Op::eq || op == Op::lt || op == Op::le));
    }
    cancel(left, right);
    if (is_order && right.is_constant()) {
      // For i in [0, 16), 16 * o + i < 96 is o < 6.
      if (const std::optional<Digits> digits =
              split_digits(knowledge_, left - right - threshold, 0)) {
        left = digits->whole.with_constant(0);
        right = checked_add(-digits->whole.constant(), -threshold);
      }
      remove_negatives(left, right);
    }
    return make_op(op, {raise(knowledge_, left), raise(knowledge_, right)});
  }

  static Expr negation(const Expr& expr) {
    const Expr& inner = expr.operand(0);
    if (inner.op() == Op::logical_not) return inner.operand(0);
    if (const std::optional<bool> known = constant_truth(inner)) {
      return constant_like(expr, *known ? 0 : 1);
    }
    return is_integer_comparison(inner) ? make_op(opposite(inner.op()), inner.operands()) : expr;
  }

  // Simplifies `expr`, which is evaluated only where `guard` has the given value.
  Expr guarded(const Expr& expr, const Expr& guard, bool value) {
    if (expr.operands().empty() && expr.dtype() != boolean) return expr;
    const bool guard_lasts = guard.is_pure() || !(guard.has_effect() || expr.has_effect());
    if (guard.type().lanes > 1 || !guard_lasts) return simplify(expr);
    const Knowledge::Scope scope(knowledge_);
    const Condition condition = knowledge_.condition(guard);
    knowledge_.assume(value ? condition : !condition);
    return test(expr);
  }

  // Unlike simplify(), this also decides a bool variable.
  Expr test(const Expr& expr) {
    if (expr.op() != Op::var || expr.dtype() != boolean) return simplify(expr);
    const std::optional<bool> known = knowledge_.truth(knowledge_.condition(expr));
    return known ? constant_like(expr, *known ? 1 : 0) : expr;
  }

  Expr selection(const Expr& expr) {
    const Expr condition = test(expr.operand(0));
    const bool lazy = expr.op() == Op::if_then_else;
    const std::optional<bool> known = constant_truth(condition);
    if (known && (lazy || !expr.has_effect())) return simplify(expr.operand(*known ? 1 : 2));
    // A select may evaluate the branch that it discards, whose loads must stay in bounds.
    const auto branch = [&](const Expr& value, bool taken) {
      return lazy || value.is_pure() ? guarded(value, condition, taken) : simplify(value);
    };
    const Expr operands[] = {condition, branch(expr.operand(1), true),
                             branch(expr.operand(2), false)};
    if (identical(operands[1], operands[2]) && !expr.has_effect()) return operands[1];
    return with_operands(expr, operands);
  }

  Expr connective(const Expr& expr) {
    const bool neutral = expr.op() == Op::logical_and;
    const Expr first = test(expr.operand(0));
    if (const std::optional<bool> known = constant_truth(first)) {
      return *known == neutral ? test(expr.operand(1)) : first;
    }
    const Expr second = guarded(expr.operand(1), first, neutral);
    const std::optional<bool> known = constant_truth(second);
    if (known == neutral) return first;
    if (known && !first.has_effect()) return second;
    // The first operand may also be what keeps the second's loads in bounds.
    if (second.is_pure() && !first.has_effect()) {
      const Knowledge::Scope scope(knowledge_);
      const auto passes = [&](const Expr& operand) {
        const Condition condition = knowledge_.condition(operand);
        return neutral ? condition : !condition;
      };
      knowledge_.assume(passes(second));
      if (surely(knowledge_, passes(first))) return second;
    }
    return make_op(expr.op(), {first, second});
  }

  Expr let(const Expr& expr) {
    const Var var = Var::from(expr.operand(0));
    const Expr value = simplify(expr.operand(1));
    const Knowledge::Scope scope(knowledge_);
    if (value.is_pure() || !expr.has_effect()) knowledge_.define(var, value);
    const Expr body = simplify(expr.operand(2));
    if (!uses(body, var) && !value.has_effect()) return body;
    const Expr operands[] = {var, value, body};
    return with_operands(expr, operands);
  }

  Knowledge& knowledge_;
  Terms& terms_;
};

}  // namespace

Expr simplify(Knowledge& knowledge, const Expr& expr) {
  knowledge.allowance() = kBaseSteps + kStepsPerNode * expr.tree_size();
  return Simplifier(knowledge).simplify(expr);
}

bool plainly_equal(Knowledge& knowledge, const Expr& a, const Expr& b) {
  if (!is_scalar_index(a) || !a.is_pure() || !b.is_pure()) return false;
  knowledge.allowance() = 0;
  return Simplifier(knowledge).cancels(a, b);
}

}  // namespace loopwright::arith
