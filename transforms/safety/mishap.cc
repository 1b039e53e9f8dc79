#include "transforms/safety/mishap.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "arith/int_set.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/loops/monotone.h"

namespace loopwright::safety {
namespace {

bool is_loop_of(const Mishap& mishap, const Var& var) {
  return std::any_of(mishap.loops.begin(), mishap.loops.end(),
                     [&](const AccessLoop& loop) { return loop.var.same_as(var); });
}

std::vector<Var> parameters_of(const Mishap& mishap) {
  std::vector<Var> vars = free_vars(mishap.condition);
  std::erase_if(vars, [&](const Var& var) { return is_loop_of(mishap, var); });
  return vars;
}

/// Fixes each variable in turn at its least value, or where it has none at any that is possible.
/// The point is evaluated at the end, so that no refusal rests on what the solver approximates.
std::optional<Substitution> first_point(Analyzer& facts, const Mishap& mishap, const Expr& sizes) {
  const Analyzer::Frame frame(facts);
  facts.assume(sizes && mishap.condition);
  std::vector<Var> order = parameters_of(mishap);
  for (const AccessLoop& loop : mishap.loops) order.push_back(loop.var);
  Substitution point;
  for (const Var& var : order) {
    if (is_float(var.dtype())) return std::nullopt;
    const std::optional<int64_t> least = facts.bounds(var).min;
    Verdict found;
    if (least) found = facts.satisfy(var == constant(var.dtype(), *least));
    if (found.answer != Answer::yes) found = facts.satisfy(make_op(Op::eq, {var, var}));
    const auto own = std::find_if(found.point.begin(), found.point.end(),
                                  [&](const auto& entry) { return entry.first.same_as(var); });
    if (found.answer != Answer::yes || own == found.point.end()) return std::nullopt;
    point.emplace_back(var, constant(var.dtype(), own->second));
    facts.assume(var == point.back().second);
  }
  if (!fold(substitute(mishap.condition, point)).is_constant(1)) return std::nullopt;
  return point;
}

/// The alternatives of `condition`, or of its negation, each with no `not` at its top.
void add_alternatives(const Expr& condition, bool negated, std::vector<Expr>& alternatives) {
  if (condition.op() == Op::logical_not)
    return add_alternatives(condition.operand(0), !negated, alternatives);
  if (condition.op() != (negated ? Op::logical_and : Op::logical_or))
    return alternatives.push_back(negated ? !condition : condition);
  for (const Expr& side : condition.operands()) add_alternatives(side, negated, alternatives);
}

/// The negation of `happens`, without the alternatives that the others include, as `n <= m`
/// includes `n == 0`.
Expr plain_negation(Analyzer& facts, const Expr& happens) {
  if (happens.op() == Op::logical_or)
    return plain_negation(facts, happens.operand(0)) && plain_negation(facts, happens.operand(1));
  std::vector<Expr> alternatives;
  add_alternatives(happens, true, alternatives);
  const auto any_but = [&](size_t left_out) {
    Expr any = false;
    for (size_t at = 0; at < alternatives.size(); ++at) {
      if (at != left_out) any = any || alternatives[at];
    }
    return any;
  };
  for (size_t at = alternatives.size(); at-- > 0;) {
    if (facts.proves(!alternatives[at] || any_but(at))) alternatives[at] = false;
  }
  // The size that is too large reads best on the left.
  return rewrite(facts.simplify(any_but(alternatives.size())), [](const Expr& node) {
    if ((node.op() != Op::ge && node.op() != Op::gt) || node.operand(1).as_int()) return node;
    return make_op(node.op() == Op::ge ? Op::le : Op::lt, {node.operand(1), node.operand(0)});
  });
}

}  // namespace

Judgement judge(Analyzer& facts, const Function& function, const Mishap& mishap) {
  if (facts.proves(!mishap.condition)) return {.avoided = true};
  Expr usual = true;
  for (const Var& size : function.sizes) usual = usual && size > 0;
  if (facts.proves(!usual)) usual = true;

  Judgement judgement;
  std::vector<Var> hidden;
  for (const AccessLoop& loop : mishap.loops) hidden.push_back(loop.var);
  if (const std::optional<Expr> happens = eliminate(facts, hidden, mishap.condition))
    judgement.avoided = plain_negation(facts, *happens);
  const bool always = judgement.avoided.defined() ? facts.proves(!usual || !judgement.avoided)
                                                  : parameters_of(mishap).empty();
  if (always) judgement.witness = first_point(facts, mishap, usual);
  return judgement;
}

bool uses_loops(const Expr& expr, const Mishap& mishap) {
  return std::ranges::any_of(mishap.loops,
                             [&](const AccessLoop& loop) { return uses(expr, loop.var); });
}

Expr holds_at_corners(Analyzer& facts, const Expr& index, const Expr& extent, const Mishap& runs) {
  Expr in_box = true;
  Expr filled = true;
  for (const AccessLoop& loop : runs.loops) {
    if (uses_loops(loop.range.min + loop.range.extent, runs)) return {};
    in_box = in_box && in_range(loop.var, loop.range);
    filled = filled && loop.range.extent > 0;
  }
  if (uses_loops(extent, runs) || !facts.proves(!in_box || runs.condition)) return {};
  Expr lowest = index;
  Expr highest = index;
  for (const AccessLoop& loop : runs.loops) {
    const std::optional<Expr> step = slope(index, loop.var);
    if (!step) return {};
    const bool rises = facts.proves(!in_box || *step >= 0);
    if (!rises && !facts.proves(!in_box || *step <= 0)) return {};
    const Expr last = loop.range.min + loop.range.extent - 1;
    lowest = substitute(lowest, {{loop.var, rises ? loop.range.min : last}});
    highest = substitute(highest, {{loop.var, rises ? last : loop.range.min}});
  }
  Expr inside = true;
  for (const Expr& end : {facts.simplify(lowest) >= 0, facts.simplify(highest + 1) <= extent}) {
    if (!facts.proves(!filled || end)) inside = inside && end;
  }
  return facts.proves(filled || inside) ? inside : facts.simplify(!filled) || inside;
}

std::string describe_witness(const Mishap& mishap, const Substitution& witness) {
  std::vector<std::string> loops;
  std::vector<std::string> sizes;
  for (const auto& [var, value] : witness) {
    (is_loop_of(mishap, var) ? loops : sizes)
        .push_back(fmt::format("{} = {}", var.name(), to_string(value.value())));
  }
  std::vector<std::string> parts;
  if (!loops.empty()) parts.push_back("at " + absl::StrJoin(loops, ", "));
  if (!sizes.empty()) parts.push_back("with " + absl::StrJoin(sizes, ", "));
  return absl::StrJoin(parts, ", ");
}

}  // namespace loopwright::safety
