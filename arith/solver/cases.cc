#include "arith/solver/cases.h"

#include <algorithm>

#include "arith/solver/projection.h"
#include "arith/solver/solver.h"
#include "arith/terms/raise.h"
#include "ir/operators.h"

namespace loopwright::arith {
namespace {

constexpr int64_t kSteps = 400000;
constexpr size_t kMaxCases = 256;

bool is_linear_op(const Expr& expr) {
  const Op op = expr.op();
  return op == Op::add || op == Op::sub || op == Op::neg || op == Op::var || op == Op::constant ||
         (op == Op::mul &&
          (expr.operand(0).op() == Op::constant || expr.operand(1).op() == Op::constant));
}

}  // namespace

Cases::Cases(std::span<const Var> hidden, const Expr& condition)
    : hidden_(hidden), budget_(kSteps) {
  const Condition whole = knowledge_.condition(name_parameters(condition));
  declare(whole);
  definitions_.push_back(whole);
  enumerate(definitions_, {});
}

bool Cases::is_hidden(const Expr& expr) const {
  return std::any_of(hidden_.begin(), hidden_.end(),
                     [&](const Var& var) { return uses(expr, var); });
}

Expr Cases::name_parameters(const Expr& expr) {
  if (expr.op() == Op::let) throw GiveUp{};
  if (expr.type() != Type(DType::index) || is_linear_op(expr) || is_hidden(expr)) {
    return map_operands(expr, [&](const Expr& operand) { return name_parameters(operand); });
  }
  for (const auto& [name, value] : parameters_) {
    if (identical(value, expr)) return name;
  }
  return parameters_.emplace_back(Var("parameter"), expr).first;
}

Expr Cases::to_expr(const Linear& value) {
  return substitute(raise(knowledge_, value), parameters_);
}

void Cases::declare(Condition condition) {
  const ConditionNode& node = knowledge_.terms()[condition];
  budget_.spend(1);
  if (!node.is_conjunction) return declare(node.value);
  declare(node.first);
  declare(node.second);
}

// Every atom but a visible leaf is hidden too, behind its definition, which must be exact.
void Cases::declare(const Linear& value) {
  for (const Term& term : value.terms()) {
    if (std::find(columns_.begin(), columns_.end(), term.atom) != columns_.end()) continue;
    columns_.push_back(term.atom);
    const Atom& atom = knowledge_.terms()[term.atom];
    if (atom.is_leaf()) {
      if (atom.expr.op() != Op::var && is_hidden(atom.expr)) throw GiveUp{};
      continue;
    }
    if (atom.kind == AtomKind::monomial || atom.kind >= AtomKind::wrap64) throw GiveUp{};
    const Condition definition = knowledge_.terms().definition(term.atom);
    declare(definition);
    definitions_.push_back(definition);
  }
}

// Takes in every conjunction first, and then splits over one disjunction, unless no point is left.
void Cases::enumerate(std::vector<Condition> pending, Case rows) {
  Terms& terms = knowledge_.terms();
  std::vector<Condition> disjunctions;
  while (!pending.empty()) {
    const Condition condition = pending.back();
    pending.pop_back();
    const ConditionNode& node = terms[condition];
    if (condition.is(false)) return;
    if (node.is_conjunction && !condition.negated) {
      pending.insert(pending.end(), {node.second, node.first});
    } else if (node.is_conjunction || !allowed_values(node, condition.negated)) {
      disjunctions.push_back(condition);
    } else if (!condition.is(true)) {
      rows.push_back({node.value, *allowed_values(node, condition.negated)});
    }
  }
  System system = to_system(rows);
  budget_.spend(system.rows() + 1);
  if (solve(system, budget_).status == Solution::Status::empty) return;
  if (disjunctions.empty()) return project_case(std::move(system));
  const ConditionNode& node = terms[disjunctions.back()];
  const Condition parts[] = {
      node.is_conjunction ? node.first : terms.within(node.value, Span::at_least(node.limits.lo)),
      node.is_conjunction ? node.second : terms.within(node.value, Span::at_most(node.limits.hi))};
  for (Condition part : parts) {
    disjunctions.back() = !part;
    enumerate(disjunctions, rows);
  }
}

System Cases::to_system(const Case& rows) const {
  System system(static_cast<int>(columns_.size()));
  for (const Constraint& row : rows) {
    const std::span<int64_t> cells = system.add_row(row.limits);
    for (size_t j = 0; j < columns_.size(); ++j) cells[j] = row.value.factor_of(columns_[j]);
  }
  return system;
}

void Cases::project_case(System system) {
  Terms& terms = knowledge_.terms();
  std::vector<bool> hidden;
  std::vector<Linear> visible;
  for (AtomId id : columns_) {
    hidden.push_back(!terms[id].is_leaf() || is_hidden(terms[id].expr));
    visible.push_back(hidden.back()
                          ? Linear()
                          : Linear::of(terms.leaf(to_index(terms[id].expr), AtomKind::free, {})));
  }
  for (const Piece& piece : project(std::move(system), hidden, budget_)) {
    if (cases_.size() == kMaxCases) throw GiveUp{};
    std::vector<Linear> values = visible;
    const auto combine = [&](std::span<const int64_t> cells) {
      Linear sum;
      for (size_t j = 0; j < cells.size(); ++j) sum.add(values[j], cells[j]);
      return sum;
    };
    for (const Quotient& q : piece.quotients) {
      values.push_back(terms.quotient(combine(q.numerator) + q.constant, q.divisor));
    }
    Case& result = cases_.emplace_back();
    for (size_t j = 0; j < values.size(); ++j) {
      const Span& box = piece.system.box(static_cast<int>(j));
      if ((j >= hidden.size() || !hidden[j]) && !box.is_everything())
        result.push_back({values[j], box});
    }
    for (int i = 0; i < piece.system.rows(); ++i) {
      result.push_back({combine(piece.system.row(i)), piece.system.limits(i)});
    }
  }
}

}  // namespace loopwright::arith
