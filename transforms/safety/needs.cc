#include "transforms/safety/needs.h"

#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright::safety {
namespace {

/// No buffer is this long, and sums of such numbers are far from overflowing.
constexpr int64_t kLargestScalar = int64_t{1} << 40;

/// Whether `var` is an operand of anything but comparisons and casts.
bool is_computed_with(const Expr& fact, const Var& var) {
  bool found = false;
  walk(fact, [&](const Expr& node) {
    found |= op_info(node.op()).group == OpClass::numeric && uses(node, var);
  });
  return found;
}

/// That the products of `var` and other variables in `fact` are far from overflowing, innermost
/// first. Floats cannot overflow at these sizes.
std::vector<Expr> products_fit(const Expr& fact, const Var& var) {
  std::vector<Expr> conditions;
  walk(fact, [&](const Expr& node) {
    if (node.op() != Op::mul || !uses(node, var) || node.operand(0).as_int() ||
        node.operand(1).as_int())
      return;
    const Expr product = cast(f64, node.operand(0)) * cast(f64, node.operand(1));
    conditions.insert(conditions.begin(), abs(product) <= constant(f64, kLargestScalar));
  });
  return conditions;
}

}  // namespace

bool Needs::require(const Expr& condition, const CheckSite& site) {
  if (!condition.defined() || facts_.proves(!condition)) return false;
  for (const Expr& fact : conjuncts(condition)) {
    // A call evaluates the fact in 64 bits.
    for (const Param& param : function_.params) {
      if (!param.scalar.defined() || !is_integer(param.scalar.dtype()) ||
          !is_computed_with(fact, param.scalar)) {
        continue;
      }
      const Expr value = to_index(param.scalar);
      add(value >= -kLargestScalar && value <= kLargestScalar, site);
      for (const Expr& fits : products_fit(fact, param.scalar)) add(fits, site);
    }
    add(fact, site);
  }
  return true;
}

SafeFunction Needs::stated_with(const Stmt& root) const {
  SafeFunction safe = {function_, needs_};
  safe.function.root = root;
  for (const Need& need : needs_) safe.function.facts.push_back(need.fact);
  return safe;
}

void Needs::add(const Expr& fact, const CheckSite& site) {
  if (facts_.proves(fact)) return;
  facts_.assume(fact);
  needs_.push_back({fact, site});
}

}  // namespace loopwright::safety
