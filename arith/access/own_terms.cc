#include "arith/access/own_terms.h"

#include <algorithm>

#include "ir/operators.h"

namespace loopwright {

OwnVars::OwnVars(const Access& access) : access_(access) {
  for (const AccessLoop& loop : access.loops) bits_ |= loop.var.summary().mentions;
  for (const AccessLoop& loop : access.elements) bits_ |= loop.var.summary().mentions;
  for (const Var& unknown : access.unknowns) bits_ |= unknown.summary().mentions;
}

const AccessLoop* OwnVars::find(const Expr& expr) const {
  for (const auto* loops : {&access_.loops, &access_.elements}) {
    for (const AccessLoop& loop : *loops) {
      if (loop.var.same_as(expr)) return &loop;
    }
  }
  return nullptr;
}

bool OwnVars::occur_in(const Expr& expr) const {
  if ((expr.summary().mentions & bits_) == 0) return false;
  if (expr.op() == Op::var) {
    return find(expr) != nullptr || std::any_of(access_.unknowns.begin(), access_.unknowns.end(),
                                                [&](const Var& var) { return var.same_as(expr); });
  }
  return std::any_of(expr.operands().begin(), expr.operands().end(),
                     [&](const Expr& operand) { return occur_in(operand); });
}

OwnTerms OwnVars::split(const Expr& index) const {
  OwnTerms sum;
  if (occur_in(index)) sum.terms.reserve(4);
  add_terms(index, 1, sum);
  std::erase_if(sum.terms, [](const OwnTerms::Term& term) { return term.factor.is_constant(0); });
  return sum;
}

void OwnVars::add_terms(const Expr& expr, const Expr& factor, OwnTerms& sum) const {
  if (!occur_in(expr)) {
    sum.rest = sum.rest + expr * factor;
  } else if (expr.op() == Op::add || expr.op() == Op::sub) {
    add_terms(expr.operand(0), factor, sum);
    add_terms(expr.operand(1), expr.op() == Op::add ? factor : -factor, sum);
  } else if (expr.op() == Op::neg) {
    add_terms(expr.operand(0), -factor, sum);
  } else if (expr.op() == Op::mul && !occur_in(expr.operand(1))) {
    add_terms(expr.operand(0), factor * expr.operand(1), sum);
  } else if (expr.op() == Op::mul && !occur_in(expr.operand(0))) {
    add_terms(expr.operand(1), factor * expr.operand(0), sum);
  } else {
    const auto same =
        std::find_if(sum.terms.begin(), sum.terms.end(),
                     [&](const OwnTerms::Term& t) { return identical(t.atom, expr); });
    if (same == sum.terms.end()) {
      sum.terms.push_back({expr, factor});
    } else {
      same->factor = same->factor + factor;
    }
  }
}

}  // namespace loopwright
