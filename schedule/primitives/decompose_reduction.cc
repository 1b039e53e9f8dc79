// The init moves ahead of a loop. It must have the same runs there, and nothing that came before
// one of them may conflict with it.

#include <algorithm>

#include "arith/access/facts.h"
#include "arith/region.h"
#include "ir/analysis/init.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The loops from the given one down to the block.
struct Loops {
  std::vector<const For*> kept;  ///< Those that the init needs too.
  Substitution dropped;          ///< The others, and their starts.
};

void check_nesting(const Path& block, const Path& loop) {
  const Block& fields = block_at(block);
  if (fields.init.empty())
    throw refusal("needs a block with an init, and \"{}\" has none", fields.name);
  const size_t first = scope_depth(block) + 1;
  if (shared_depth(block, loop) != loop.size() || loop.size() <= first) {
    throw refusal("needs one of the loops of block \"{}\"", fields.name);
  }
  for (size_t at = first; at + 1 < block.size(); ++at) {
    const For* around = block[at].as<For>();
    if (at + 1 >= loop.size() && around == nullptr) {
      throw refusal("cannot take the init of block \"{}\" out of a branch", fields.name);
    }
    if (at + 1 < loop.size() && around != nullptr && reduces_over(fields, around->var)) {
      throw refusal("would leave the init inside the reduction loop {}", around->var.name())
          .with_help(fmt::format("decompose at {} or further out", around->var.name()));
    }
  }
}

Loops classify(const Function& function, const Path& path, size_t first) {
  const Block& block = block_at(path);
  Loops loops;
  for (size_t at = first; at + 1 < path.size(); ++at) {
    const For& loop = *path[at].as<For>();
    const bool spatial =
        std::any_of(block.iters.begin(), block.iters.end(), [&](const BlockIter& iter) {
          return iter.kind != IterKind::reduce && uses(iter.binding, loop.var);
        });
    if (spatial) {
      loops.kept.push_back(&loop);
      continue;
    }
    if (!reduces_over(block, loop.var) && may_be_empty(function, std::span(path).first(at + 1))) {
      throw refusal("would run the init even when loop {} is empty", loop.var.name());
    }
    loops.dropped.emplace_back(loop.var, substitute(loop.range.min, loops.dropped));
  }
  return loops;
}

/// Where the init runs, in terms of the kept loops.
Expr init_guard(const Function& function, const Path& path, const Loops& loops) {
  const Block& block = block_at(path);
  Substitution bindings;
  for (const BlockIter& iter : block.iters) bindings.emplace_back(iter.var, iter.binding);
  const Expr starts = substitute(init_condition(block), bindings);
  if (!starts.is_pure()) throw refusal("cannot tell when the init runs, as data decide it");

  std::vector<Expr> spatial;
  std::vector<Expr> others = {substitute(starts, loops.dropped)};
  for (const Expr& guard : conjuncts(block.predicate)) {
    const Expr at_start = substitute(guard, loops.dropped);
    (at_start.same_as(guard) ? spatial : others).push_back(at_start);
  }
  Analyzer analyzer = analyzer_before(function, path);
  assume_pure(analyzer, all_of(spatial));
  for (const auto& [var, start] : loops.dropped) {
    if (analyzer.proves(!(block.predicate && starts) || var == start)) continue;
    throw refusal("could not prove that the init runs only in the first iteration of loop {}",
                  var.name());
  }
  const std::vector<Expr> open = undecided(analyzer, others);
  const auto uses_dropped = [&](const Expr& expr) {
    return !substitute(expr, loops.dropped).same_as(expr);
  };
  if ((!open.empty() && has_empty_reduction(function, path)) ||
      std::any_of(open.begin(), open.end(), uses_dropped)) {
    throw refusal("could not tell for which spatial points the init runs");
  }
  return all_of(spatial) && all_of(open);
}

Stmt init_nest(const Function& function, const Path& path, const Loops& loops) {
  const Block& block = block_at(path);
  Stmt nest = duplicate({init_block(path.back(), block.init, init_guard(function, path, loops),
                                    block.annotations)})[0];
  for (auto kept = loops.kept.rbegin(); kept != loops.kept.rend(); ++kept) {
    For loop = **kept;
    loop.var = loop.var.fresh(loop.var.name() + "_init");
    loop.body = {substitute(nest, {{(*kept)->var, loop.var}})};
    if (!loop.range.min.is_pure() || !loop.range.extent.is_pure()) {
      throw refusal("cannot repeat loop {}, whose range is read from data", (*kept)->var.name());
    }
    nest = path.back().with(std::move(loop));
  }
  return nest;
}

void check_order(const Function& function, const Path& block, const Path& loop) {
  const Views views(function.root);
  const Aliases storage(function.root, views, used_buffers(block.back()));
  Site site(std::span<const Stmt>(block).subspan(loop.size() - 1), views, storage);
  const auto updates =
      std::stable_partition(site.own.begin(), site.own.end(), [&](const Access& access) {
        // What the block's predicate and bindings read, the init's will read too.
        return access.in_init || access.stmt.same_as(block.back());
      });
  site.after.insert(site.after.end(), updates, site.own.end());
  site.own.erase(updates, site.own.end());
  Analyzer analyzer = analyzer_before(function, loop);
  if (const std::optional<Conflict> conflict = conflict_with_earlier(analyzer, site)) {
    throw conflict_error(*conflict, "the second is the init, which would come first")
        .with_help("decompose at a loop further in");
  }
}

/// TVM numbers what an update accumulates in before its other reads.
Stmt update_block(const Function& function, const Path& path) {
  const Stmt& stmt = path.back();
  Block update = block_at(path);
  update.name += "_update";
  update.init.clear();
  const std::vector<Buffer> written = written_buffers(stmt);
  if (update.reads && update.writes) {
    const std::vector<Buffer> listed = read_buffers(stmt);
    for (auto region = update.writes->rbegin(); region != update.writes->rend(); ++region) {
      if (!contains(listed, region->buffer)) update.reads->insert(update.reads->begin(), *region);
    }
    return stmt.with(std::move(update));
  }
  update.reads.reset();
  update.writes.reset();
  const auto is_written = [&](const Buffer& buffer) { return contains(written, buffer); };
  const std::vector<Buffer> reads = read_buffers(stmt.with(update));
  if (!has_pointer(stmt) && !std::is_partitioned(reads.begin(), reads.end(), is_written)) {
    Function updated = function;
    updated.root = replace_at(path, {stmt.with(update)});
    BlockRegions regions = infer_regions(updated, update.id);
    std::stable_partition(regions.reads.begin(), regions.reads.end(),
                          [&](const Region& region) { return is_written(region.buffer); });
    update.reads = std::move(regions.reads);
    update.writes = std::move(regions.writes);
  }
  return stmt.with(std::move(update));
}

void decompose_reduction(Call& call) {
  const Path block = call.block("block");
  const Path loop = call.loop("loop");
  check_nesting(block, loop);
  const std::span<const Stmt> inner = std::span(block).subspan(loop.size() - 1);
  const Stmt init =
      init_nest(call.function, block, classify(call.function, block, loop.size() - 1));
  check_stands_outside(inner, init);
  check_order(call.function, block, loop);

  call.replace(loop, {init, replace_at(inner, {update_block(call.function, block)})});
  const Stmt made = init.kind() == StmtKind::block ? init : children_of(init, StmtKind::block)[0];
  call.result = BlockRef(*made.as<Block>());
}

}  // namespace

std::vector<Primitive> declared_in_decompose_reduction() {
  using enum ValueKind;
  return {
      {.name = "decompose_reduction",
       .summary = "Moves a block's init to a block of its own before the loop.",
       .parameters = {{"block", block}, {"loop", loop}},
       .result = block,
       .run = decompose_reduction},
  };
}

}  // namespace loopwright::primitives
