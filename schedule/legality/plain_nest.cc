#include "schedule/legality/plain_nest.h"

#include <algorithm>

#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"
#include "schedule/script/encoding.h"

namespace loopwright {

size_t perfect_nest_depth(std::span<const Stmt> path) {
  size_t depth = path.size() - 1;
  while (depth > 0 && path[depth - 1].kind() == StmtKind::loop &&
         path[depth - 1].as<For>()->body.size() == 1) {
    --depth;
  }
  return depth;
}

bool is_fixed_in_call(const Function& function, const Expr& expr) {
  const std::vector<Var> fixed = outer_variables(function);
  const std::vector<Var> used = free_vars(expr);
  return expr.is_pure() && std::all_of(used.begin(), used.end(),
                                       [&](const Var& var) { return contains(fixed, var); });
}

std::optional<size_t> plain_nest_depth(const Function& function, std::span<const Stmt> path) {
  const Block& block = block_at(path);
  if (!block.predicate.is_constant(1)) return std::nullopt;
  std::vector<const BlockIter*> looped;
  for (const BlockIter& iter : block.iters) {
    const auto& [min, extent] = iter.domain;
    if (!is_fixed_in_call(function, min) || !is_fixed_in_call(function, extent))
      return std::nullopt;
    if (!extent.is_constant(1) || !identical(iter.binding, min)) looped.push_back(&iter);
  }
  const size_t limit = perfect_nest_depth(path);
  size_t depth = path.size() - 1;
  for (; !looped.empty(); --depth) {
    if (depth == limit) return std::nullopt;
    const For& loop = *path[depth - 1].as<For>();
    const auto found = std::find_if(looped.begin(), looped.end(), [&](const BlockIter* iter) {
      return iter->binding.same_as(loop.var) && identical(iter->domain.min, loop.range.min) &&
             identical(iter->domain.extent, loop.range.extent);
    });
    const auto inside = [&](const Stmt& stmt) { return uses(stmt, loop.var); };
    if (found == looped.end() || std::any_of(block.body.begin(), block.body.end(), inside) ||
        std::any_of(block.init.begin(), block.init.end(), inside)) {
      return std::nullopt;
    }
    looped.erase(found);
  }
  return depth;
}

size_t require_plain_nest(const Function& function, std::span<const Stmt> path) {
  const std::optional<size_t> depth = plain_nest_depth(function, path);
  if (depth && *depth > 0) return *depth;
  throw refusal("needs block \"{}\" to stand alone in one loop for each iterator",
                block_at(path).name)
      .with_help("apply it before the steps that split, fuse or fill the block's loops");
}

Var add_plain_iter(Block& block, std::string name, std::string loop_name, const Range& domain,
                   IterKind kind) {
  return block.iters
      .emplace_back(BlockIter{Var(std::move(name)), domain, Var(std::move(loop_name)), kind})
      .var;
}

Stmt in_plain_loops(const Stmt& block) {
  const std::vector<BlockIter>& iters = block.as<Block>()->iters;
  Stmt nest = block;
  for (auto iter = iters.rbegin(); iter != iters.rend(); ++iter) {
    nest = block.with(For{Var::from(iter->binding), iter->domain, {nest}});
  }
  return nest;
}

}  // namespace loopwright
