#include "transforms/vector/borders.h"

#include <algorithm>
#include <unordered_set>

#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// The conditions at which `expr` changes its form.
std::vector<Expr> turning_points(const Expr& expr) {
  if (expr.operands().empty() || expr.operand(0).type() != Type(DType::index)) return {};
  const Expr& a = expr.operand(0);
  switch (expr.op()) {
    case Op::min:
    case Op::max:
      // Where the two are equal, either will do.
      return {a<expr.operand(1), a> expr.operand(1)};
    case Op::abs:
      return {a<0, a> 0};
    case Op::floormod:
      return {a < 0, a >= expr.operand(1)};
    default:
      if (op_info(expr.op()).group != OpClass::comparison) return {};
      return {expr, !expr};
  }
}

}  // namespace

Borders borders_of(Analyzer& analyzer, const For& loop, int64_t limit) {
  std::vector<Expr> conditions;
  std::unordered_set<Expr> seen;
  std::vector<const For*> loops = {&loop};
  for (const Stmt& root : loop.body) {
    walk(root, [&](const Stmt& stmt) {
      if (const For* inner = stmt.as<For>()) loops.push_back(inner);
    });
    walk_exprs(root, [&](const Expr& expr) {
      if (!expr.is_pure() || !uses(expr, loop.var) || !seen.insert(expr).second) return;
      for (const Expr& condition : turning_points(expr)) conditions.push_back(condition);
    });
  }
  Borders borders;
  if (conditions.empty()) return borders;
  const Analyzer::Frame frame(analyzer);
  for (const For* each : loops) {
    if (each->range.min.is_pure() && each->range.extent.is_pure())
      analyzer.bind(each->var, each->range);
  }
  // In a short loop every iteration is near both ends.
  analyzer.assume(loop.range.extent > 2 * limit);
  const Expr done = loop.var - loop.range.min;
  for (const Expr& condition : conditions) {
    const Analyzer::Frame where(analyzer);
    analyzer.assume(condition);
    const auto widen = [&](int64_t& border, const Expr& distance) {
      const Bounds bounds = analyzer.bounds(distance);
      if (bounds.empty) return true;
      if (!bounds.max || *bounds.max > limit) return false;
      border = std::max(border, *bounds.max);
      return true;
    };
    if (!widen(borders.first, done + 1)) widen(borders.last, loop.range.extent - done);
  }
  return borders;
}

bool has_period(const For& loop) {
  bool found = false;
  for (const Stmt& root : loop.body) {
    walk_exprs(root, [&](const Expr& expr) {
      found |= op_info(expr.op()).group == OpClass::integer && expr.dtype() == DType::index &&
               uses(expr, loop.var);
    });
  }
  return found;
}

}  // namespace loopwright
