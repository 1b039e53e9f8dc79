#include "transforms/safety/calls.h"

#include <algorithm>

#include "ir/calls/inline.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/safety/needs.h"
#include "transforms/safety/trail.h"

namespace loopwright::safety {
namespace {

/// Settles the statements that state requirements, and takes them out.
class RequirementChecker {
 public:
  explicit RequirementChecker(const Function& inlined)
      : inlined_(inlined), views_(inlined.root), trail_(inlined, views_), needs_(inlined) {}

  SafeFunction run() { return needs_.stated_with(visit(inlined_.root)); }

 private:
  Stmt visit(const Stmt& stmt) {
    if (!stmt.contains(StmtKind::evaluate)) return stmt;
    return map_bodies(stmt, [&](const Body& body) {
      const Trail::Frame frame(trail_);
      trail_.enter(stmt, body, stmt);
      Body kept;
      for (const Stmt& inner : body) {
        const Evaluate* evaluate = inner.as<Evaluate>();
        if (const auto required = evaluate ? requirement_of(evaluate->value) : std::nullopt) {
          settle(*required, inner.location());
          continue;
        }
        if (const Let* let = inner.as<Let>()) trail_.add_value(let->var, let->value, stmt);
        kept.push_back(visit(inner));
      }
      return kept;
    });
  }

  void settle(const Requirement& required, const Location& location) {
    if (trail_.proves(required.condition)) return;
    const std::optional<Mishap> mishap = trail_.iterations_where(!required.condition);
    const Judgement judgement = mishap ? judge(needs_.facts(), inlined_, *mishap) : Judgement();
    if (judgement.witness) {
      throw Error(ErrorCode::refused, required.problem)
          .at(location)
          .with_witness(describe_witness(*mishap, *judgement.witness));
    }
    Expr need = judgement.avoided;
    // One that varies with nothing but the call's own arguments is simply asked of them.
    const Expr resolved = trail_.resolved(required.condition);
    if (!need.defined() && is_over_signature(resolved)) need = resolved;
    if (needs_.require(need, {required.problem, location})) return;
    throw Error(ErrorCode::refused, "it cannot be ruled out that " + required.problem)
        .at(location)
        .with_witness("the call needs " + to_string(required.condition))
        .with_help("put the call under an `if` of that condition");
  }

  bool is_over_signature(const Expr& expr) const {
    return expr.is_pure() && std::ranges::all_of(free_vars(expr), [&](const Var& var) {
             return std::ranges::any_of(inlined_.sizes,
                                        [&](const Var& size) { return size.same_as(var); }) ||
                    std::ranges::any_of(inlined_.params, [&](const Param& param) {
                      return param.scalar.same_as(var);
                    });
           });
  }

  const Function& inlined_;
  Views views_;
  Trail trail_;
  Needs needs_;
};

}  // namespace

SafeFunction inline_checked_calls(const Function& function) {
  if (!function.root.contains(StmtKind::call)) return {function};
  return RequirementChecker(inline_with_requirements(function)).run();
}

}  // namespace loopwright::safety
