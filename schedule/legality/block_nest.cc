#include "schedule/legality/block_nest.h"

#include <algorithm>

#include "arith/access/facts.h"
#include "ir/analysis/init.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/legality/place.h"
#include "schedule/script/call.h"

namespace loopwright {

BlockNest::BlockNest(const Function& function, Path path, size_t top)
    : function_(function), path_(std::move(path)), top_(top) {}

bool BlockNest::varies(const Expr& expr) const {
  return std::any_of(loops().begin(), loops().end(),
                     [&](const Stmt& loop) { return uses(expr, loop.as<For>()->var); });
}

Stmt BlockNest::wrap(Stmt inner, Callback<bool(const For&)> keep) const {
  for (auto stmt = loops().rbegin(); stmt != loops().rend(); ++stmt) {
    For loop = *stmt->as<For>();
    if (!keep(loop)) continue;
    loop.body = {inner};
    inner = stmt->with(std::move(loop));
  }
  return inner;
}

std::optional<Conflict> BlockNest::conflict(Relation relation, bool allow_reductions) const {
  if (loops().empty()) return std::nullopt;
  // An init that runs in place of an empty loop has no other run to conflict with.
  std::vector<Access> accesses = outer_accesses({path_[top_]}, Views(function_.root));
  const size_t count = loops().size();
  std::erase_if(accesses, [&](const Access& access) {
    return access.loops.size() < count ||
           !access.loops[count - 1].var.same_as(loops().back().as<For>()->var);
  });
  Analyzer analyzer = analyzer_before(function_, path_to_top());
  for (const Access& first : accesses) {
    for (const Access& second : accesses) {
      if (allow_reductions && always_commute(first, second)) continue;
      if (auto found = find_conflict(analyzer, first, second, relation)) return found;
    }
  }
  return std::nullopt;
}

bool BlockNest::reduces(const For& loop) const { return reduces_over(block(), loop.var); }

bool BlockNest::uses_reduction_loop(const Expr& expr) const {
  return std::any_of(path_.begin(), path_.end(), [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    return loop != nullptr && uses(expr, loop->var) && reduces(*loop);
  });
}

Expr BlockNest::spatial_guard() const {
  std::vector<Expr> guards = conjuncts(block().predicate);
  std::erase_if(guards, [&](const Expr& guard) { return uses_reduction_loop(guard); });
  return all_of(guards);
}

Expr BlockNest::step_guard() const {
  std::vector<Expr> guards = conjuncts(block().predicate);
  std::erase_if(guards, [&](const Expr& guard) { return !uses_reduction_loop(guard); });
  return all_of(guards);
}

void BlockNest::require_independent_points() const {
  std::vector<size_t> spatial;
  for (size_t at = 0; at < loops().size(); ++at) {
    const For& loop = *loops()[at].as<For>();
    if (reduces(loop)) continue;
    spatial.push_back(at);
    if (uses_reduction_loop(loop.range.min) || uses_reduction_loop(loop.range.extent)) {
      throw refusal("cannot take loop {} out of the reduction, on which its range depends",
                    loop.var.name());
    }
  }
  const std::optional<Conflict> found = conflict([&](const Access& a, const Access& b) {
    Expr apart = bool_constant(false);
    for (const size_t at : spatial) apart = apart || a.loops[at].var != b.loops[at].var;
    return apart;
  });
  if (!found) return;
  throw refusal("would change the result of block \"{}\", whose spatial points are not independent",
                block().name)
      .with_witness(found->description);
}

void BlockNest::require_init_at_start(const Expr& outer, const Expr& given) const {
  Expr start = outer;
  for (const Stmt& stmt : loops()) {
    const For& loop = *stmt.as<For>();
    if (reduces(loop)) start = start && loop.var == loop.range.min;
  }
  const Expr runs = step_guard() && substitute(init_condition(block()), iterator_values(block()));
  Analyzer analyzer = analyzer_before(function_, path_);
  assume_pure(analyzer, given && spatial_guard());
  if (runs.is_pure() && start.is_pure() && analyzer.proves(!start || runs) &&
      analyzer.proves(!runs || start)) {
    return;
  }
  throw refusal("cannot prove that the init of block \"{}\" runs at the first step and at no other",
                block().name)
      .with_help("apply decompose_reduction first");
}

Path path_to_sole_block(Path path) {
  while (path.back().kind() == StmtKind::loop && loop_at(path).body.size() == 1) {
    path.push_back(loop_at(path).body[0]);
  }
  if (path.back().kind() != StmtKind::block) path.clear();
  return path;
}

Substitution iterator_values(const Block& block) {
  Substitution values;
  for (const BlockIter& iter : block.iters) values.emplace_back(iter.var, iter.binding);
  return values;
}

}  // namespace loopwright
