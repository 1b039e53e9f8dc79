#include "transforms/safety/calls.h"

#include <algorithm>

#include "ir/calls/inline.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/safety/trail.h"

namespace loopwright::safety {
namespace {

/// Settles the statements that state requirements, and takes them out.
class RequirementChecker {
 public:
  explicit RequirementChecker(const Function& inlined)
      : inlined_(inlined), views_(inlined.root), trail_(inlined, views_), facts_(inlined) {}

  SafeFunction run() {
    SafeFunction safe = {inlined_};
    safe.function.root = visit(inlined_.root);
    for (const Need& need : needs_) safe.function.facts.push_back(need.fact);
    safe.needs = std::move(needs_);
    return safe;
  }

 private:
  Stmt visit(const Stmt& stmt) {
    if (!stmt.contains(StmtKind::evaluate)) return stmt;
    return map_bodies(stmt, [&](const Body& body) {
      const Trail::Frame frame(trail_);
      enter(stmt, body);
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

  void enter(const Stmt& stmt, const Body& body) {
    if (const For* loop = stmt.as<For>()) trail_.add_loop(loop->var, loop->range, stmt);
    if (const If* branch = stmt.as<If>())
      trail_.add_condition(&body == &branch->then_body ? branch->condition : !branch->condition,
                           stmt);
    if (const Block* block = stmt.as<Block>()) {
      trail_.add_condition(block->predicate, stmt);
      for (const BlockIter& iter : block->iters) trail_.add_value(iter.var, iter.binding, stmt);
    }
    if (const Launch* launch = stmt.as<Launch>()) {
      for (const LaunchAxis& axis : launch->axes) trail_.add_loop(axis.var, {0, axis.extent}, stmt);
    }
  }

  void settle(const Requirement& required, const Location& location) {
    if (trail_.proves(required.condition)) return;
    const std::optional<Mishap> mishap = trail_.iterations_where(!required.condition);
    const Judgement judgement = mishap ? judge(facts_, inlined_, *mishap) : Judgement();
    if (judgement.witness) {
      throw Error(ErrorCode::refused, required.problem)
          .at(location)
          .with_witness(describe_witness(*mishap, *judgement.witness));
    }
    Expr need = judgement.avoided;
    // One that varies with nothing but the call's own arguments is simply asked of them.
    const Expr resolved = trail_.resolved(required.condition);
    if (!need.defined() && is_over_signature(resolved)) need = resolved;
    if (!need.defined() || facts_.proves(!need)) {
      throw Error(ErrorCode::refused, "it cannot be ruled out that " + required.problem)
          .at(location)
          .with_witness("the call needs " + to_string(required.condition))
          .with_help("put the call under an `if` of that condition");
    }
    for (const Expr& fact : conjuncts(need)) {
      if (facts_.proves(fact)) continue;
      facts_.assume(fact);
      needs_.push_back({fact, {required.problem, location}});
    }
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
  Analyzer facts_;  ///< Knows the function's facts and the needs.
  std::vector<Need> needs_;
};

}  // namespace

SafeFunction inline_checked_calls(const Function& function) {
  if (!function.root.contains(StmtKind::call)) return {function};
  return RequirementChecker(inline_with_requirements(function)).run();
}

}  // namespace loopwright::safety
