// `B[i] = if_then_else(inside, value, pad)` becomes a fill with `pad`, and then the store of
// `value` where `inside` holds. Each element is written once and not read meanwhile, so none can
// tell.

#include <algorithm>

#include "arith/access/facts.h"
#include "arith/int_set.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/padding.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The loops from path[top] down, around nothing but `block`.
Stmt fill_nest(const Path& path, size_t top, Stmt block) {
  for (size_t depth = path.size() - 1; depth-- > top;) {
    const For* loop = path[depth].as<For>();
    if (loop == nullptr || !loop->range.min.is_pure() || !loop->range.extent.is_pure()) {
      throw refusal("needs nothing but plain loops between the loop and the block");
    }
    block = path[depth].with(For{loop->var, loop->range, {block}, loop->kind, loop->thread});
  }
  check_stands_outside(std::span(path).subspan(top), block);
  return duplicate({block})[0];
}

void check_written_once(const Function& function, const Path& path, size_t top, const Stmt& block) {
  const Buffer& buffer = block.as<Block>()->body[0].as<Store>()->buffer;
  const Views views(function.root);
  const std::vector<Access> accesses =
      collect_accesses(replaced(std::span(path).subspan(top), {block}), views, views.owner(buffer));
  if (accesses.size() != 1) {
    throw refusal("would fill {} too early: the loop also uses it elsewhere", buffer.name())
        .with_help("choose a loop that holds only the block");
  }
  Analyzer analyzer = analyzer_before(function, std::span(path).first(top + 1));
  const std::optional<Conflict> conflict = find_conflict(
      analyzer, accesses[0], accesses[0],
      [](const Access& a, const Access& b) { return earlier_iteration(a, b, a.loops.size()); });
  if (!conflict) return;
  throw refusal("would change the result of block \"{}\"", block_at(path).name)
      .with_witness(conflict->description);
}

/// Narrows the loop of each iterator to the values that the conditions on it alone allow.
class Interior {
 public:
  Interior(const Function& function, Block block, const Expr& inside)
      : function_(function), block_(std::move(block)), inside_(inside), analyzer_(function) {}

  void narrow(For& loop) {
    const auto feeds = [&](const BlockIter& iter) { return uses(iter.binding, loop.var); };
    const auto iter = std::find_if(block_.iters.begin(), block_.iters.end(), feeds);
    if (std::count_if(block_.iters.begin(), block_.iters.end(), feeds) != 1 ||
        !iter->binding.same_as(loop.var) || uses(block_.predicate && inside_, loop.var) ||
        uses(block_.body[0], loop.var)) {
      return;
    }
    Expr allowed = bool_constant(true);
    for (const Expr& condition : conjuncts(inside_ && in_range(iter->var, loop.range))) {
      if (is_fixed_in_call(function_, substitute(condition, {{iter->var, 0}})))
        allowed = allowed && condition;
    }
    const Extremes ends = IntSet({iter->var}, allowed).bounding_box(analyzer_)[0];
    if (!ends.min.defined() || !ends.max.defined()) return;
    const Range range = {analyzer_.simplify(ends.min), analyzer_.simplify(ends.max - ends.min + 1)};
    // The ends mean nothing where no value is allowed, so the new loop is checked against the old.
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(iter->var, range);
    if (!analyzer_.proves(in_range(iter->var, loop.range))) return;
    loop.range = iter->domain = {0, range.extent};
    const Substitution shift = {{iter->var, iter->var + range.min}};
    block_.body = substitute(block_.body, shift);
    inside_ = substitute(inside_, shift);
  }

  /// `loops` are those around the block, outermost first.
  Block finish(std::span<const Stmt> path, const std::vector<For>& loops) {
    enter_path(analyzer_, path);
    for (const For& loop : loops) analyzer_.bind(loop.var, loop.range);
    const std::vector<Expr> guards = conjuncts(substitute(inside_, iterator_values(block_)));
    block_.predicate = block_.predicate && all_of(undecided(analyzer_, guards));
    for (Stmt& stmt : block_.body) {
      stmt = rewrite_exprs(stmt, [&](const Expr& node) {
        return node.dtype() == DType::index && node.is_pure() ? analyzer_.simplify(node) : node;
      });
    }
    return block_;
  }

 private:
  const Function& function_;
  Block block_;
  Expr inside_;
  Analyzer analyzer_;
};

Stmt interior_nest(const Function& function, const Path& path, size_t top,
                   const PaddedStore& store) {
  Block block = block_at(path);
  block.reads = block.writes = std::nullopt;
  block.body = {block.body.back().with(store.interior)};
  Interior interior(function, std::move(block), store.inside);
  std::vector<For> loops;
  for (size_t depth = top; depth + 1 < path.size(); ++depth)
    loops.push_back(*path[depth].as<For>());
  for (For& loop : loops) {
    const auto follows = [&](const For& other) {
      return uses(other.range.min, loop.var) || uses(other.range.extent, loop.var);
    };
    if (std::none_of(loops.begin(), loops.end(), follows)) interior.narrow(loop);
  }
  Stmt nest = path.back().with(interior.finish(std::span(path).first(top + 1), loops));
  for (size_t at = loops.size(); at-- > 0;) {
    loops[at].body = {nest};
    nest = path[top + at].with(std::move(loops[at]));
  }
  return nest;
}

void decompose_padding(Call& call) {
  const Path path = call.block("block");
  const Path loop = call.loop("loop");
  const size_t top = loop.size() - 1;
  if (shared_depth(path, loop) != loop.size() || top <= scope_depth(path)) {
    throw bad_argument("{} is no loop of block \"{}\"", loop_at(loop).var.name(),
                       block_at(path).name);
  }
  const Block& old = block_at(path);
  const PaddedStore store = padded_store(old);
  const Block fill{.name = old.name + "_pad_const",
                   .iters = old.iters,
                   .body = {store.fill},
                   .predicate = old.predicate};
  const Stmt filling = fill_nest(path, top, path.back().with(fill));
  // The branches of an `if` count as the one store that they come to.
  Block merged = old;
  merged.body = {store.whole};
  merged.reads = merged.writes = std::nullopt;
  check_written_once(call.function, path, top, path.back().with(std::move(merged)));
  call.result = BlockRef(block_at(path_to_sole_block({filling})));

  const size_t own = std::max(top, perfect_nest_depth(path));
  const Stmt interior = interior_nest(call.function, path, own, store);
  const Stmt rest = replaced(std::span(path).subspan(top, own - top + 1), {interior})[0];
  call.replace(loop, {filling, rest});
}

}  // namespace

std::vector<Primitive> declared_in_decompose_padding() {
  using enum ValueKind;
  return {
      {.name = "decompose_padding",
       .summary = "Splits a padding block into a fill and a copy of the interior.",
       .parameters = {{"block", block}, {"loop", loop}},
       .result = block,
       .run = decompose_padding},
  };
}

}  // namespace loopwright::primitives
