#include "schedule/rewrite/new_block.h"

#include "arith/analyzer.h"
#include "ir/operators.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/buffer_swap.h"

namespace loopwright {

BlockIter iterator_for(const Var& var, const Range& range, IterKind kind) {
  return {var, range, var, kind};
}

std::vector<BlockIter> iterators_for(std::span<const Stmt> stmts) {
  std::vector<BlockIter> iters;
  for (const Stmt& stmt : stmts) {
    if (const For* loop = stmt.as<For>()) iters.push_back(iterator_for(loop->var, loop->range));
  }
  return iters;
}

std::vector<BlockIter> iterators_around(std::span<const Stmt> path, const Body& code) {
  std::vector<BlockIter> iters =
      iterators_for(path.first(path.size() - 1).subspan(scope_depth(path)));
  const Stmt all = Block{.body = code};
  std::erase_if(iters, [&](const BlockIter& iter) {
    return !uses(all, iter.var) || !iter.domain.min.is_pure() || !iter.domain.extent.is_pure();
  });
  return iters;
}

Stmt with_own_iterators(const Stmt& model, Block block) {
  Substitution own;
  for (BlockIter& iter : block.iters) {
    const Var var = iter.var.fresh("v" + iter.var.name());
    own.emplace_back(std::exchange(iter.var, var), var);
  }
  block.init = substitute(block.init, own);
  block.body = substitute(block.body, own);
  return model.with(std::move(block));
}

Stmt in_loops(std::span<const BlockIter> iters, Stmt inner) {
  for (auto iter = iters.rbegin(); iter != iters.rend(); ++iter)
    inner = inner.with(For{iter->var, iter->domain, {inner}});
  return inner;
}

Stmt new_nest(const Stmt& model, Block block, size_t outer) {
  const std::vector<BlockIter> iters = block.iters;
  const Stmt inner = with_own_iterators(model, std::move(block));
  return duplicate({in_loops(std::span(iters).subspan(outer), inner)})[0];
}

BlockRef handle_in(const Stmt& nest) { return BlockRef(block_at(path_to_sole_block({nest}))); }

Expr dimension_for(const Function& function, const Range& range) {
  return Analyzer(function).simplify(max(range.extent, 0));
}

void replace_with_temporaries(Call& call, std::span<const Stmt> path, const Body& replacement,
                              const std::vector<Buffer>& temporaries) {
  if (path[path.size() - 2].kind() != StmtKind::loop)
    return replace_and_allocate(call, path, replacement, temporaries);
  Body body;
  for (const Buffer& buffer : temporaries) body.push_back(path.back().with(Alloc{buffer}));
  body.insert(body.end(), replacement.begin(), replacement.end());
  call.replace(path, body);
}

}  // namespace loopwright
