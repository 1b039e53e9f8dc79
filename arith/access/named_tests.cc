#include "arith/access/named_tests.h"

#include <algorithm>

#include "arith/access/access.h"
#include "ir/operators.h"

namespace loopwright {

Body with_named_tests(const Body& body, const Views& views) {
  const Stmt all = Block{.name = "run", .body = body};
  const std::vector<Var> outer = free_vars(all);
  const std::vector<Buffer> written = effects_of(all, views).writes;
  const auto is_outer = [&](const Var& var) {
    return std::ranges::any_of(outer, [&](const Var& other) { return other.same_as(var); });
  };
  const auto is_written = [&](const Buffer& buffer) {
    return std::ranges::count(written, buffer) > 0;
  };
  const auto is_fixed = [&](const Expr& test) {
    const Effects effects = effects_of(Evaluate{test}, views);
    return !test.has_effect() && !effects.calls_extern &&
           std::ranges::all_of(free_vars(test), is_outer) &&
           std::ranges::none_of(effects.reads, is_written);
  };
  std::vector<std::pair<Expr, Var>> names;
  return rewrite(body, [&](const Stmt& stmt) -> Body {
    if (stmt.kind() != StmtKind::branch) return {stmt};
    If branch = *stmt.as<If>();
    std::vector<Expr> tests = conjuncts(branch.condition);
    for (Expr& test : tests) {
      if (test.is_pure() || !is_fixed(test)) continue;
      const auto known =
          std::ranges::find_if(names, [&](auto& name) { return identical(name.first, test); });
      test = (known != names.end() ? *known : names.emplace_back(test, Var("test"))).second > 0;
    }
    branch.condition = all_of(tests);
    return {stmt.with(std::move(branch))};
  });
}

}  // namespace loopwright
