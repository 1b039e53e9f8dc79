// Wrapping code in a block reorders nothing. Only an init can move: from the inner block to the
// outer one, when the reduction goes on outside.

#include "schedule/primitives/blockize.h"

#include <algorithm>

#include "arith/access/facts.h"
#include "arith/access/footprint.h"
#include "arith/access/own_terms.h"
#include "ir/analysis/init.h"
#include "ir/analysis/pointers.h"
#include "ir/text.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// The loops of the scope around the last statement of `path`.
std::vector<const For*> loops_around(std::span<const Stmt> path) {
  std::vector<const For*> loops;
  for (size_t depth = scope_depth(path) + 1; depth + 1 < path.size(); ++depth) {
    if (const For* loop = path[depth].as<For>()) loops.push_back(loop);
  }
  return loops;
}

/// Gives the block an iterator for each loop around it that its insides still use.
void capture_loops(Block& block, std::span<const Stmt> path, Callback<IterKind(const For&)> kind) {
  for (const For* loop : loops_around(path)) {
    const auto used = [&](const Stmt& stmt) { return uses(stmt, loop->var); };
    if (std::none_of(block.body.begin(), block.body.end(), used) &&
        std::none_of(block.init.begin(), block.init.end(), used)) {
      continue;
    }
    if (!loop->range.min.is_pure() || !loop->range.extent.is_pure()) {
      throw refusal("cannot give loop {} a domain, as its range depends on data", loop->var.name());
    }
    block.iters.push_back({Var("v" + loop->var.name()), loop->range, loop->var, kind(*loop)});
    const Substitution inside = {{loop->var, block.iters.back().var}};
    block.body = substitute(block.body, inside);
    block.init = substitute(block.init, inside);
  }
}

/// An empty reduction loop runs the inits of its own scope only.
void check_init_can_stay(const Function& function, std::span<const Stmt> path, const Block& block) {
  for (const For* loop : loops_around(path)) {
    if (block.init.empty() || !reduces_over(block, loop->var) ||
        !has_empty_reduction(function, path_to(function.root, block.id))) {
      continue;
    }
    throw refusal("would lose the init of block \"{}\" where its reduction is empty", block.name)
        .with_help("apply decompose_reduction first");
  }
}

/// Wraps the statement at the end of `path` and those after it, `count` in all.
BlockRef wrap_statements(Call& call, const Path& path, size_t count) {
  const Position first = position_in(path[path.size() - 2], path.back());
  Block outer{.name = "outer_"};
  for (const Stmt& stmt : std::span(first.body).subspan(first.index, count)) {
    if (stmt.kind() == StmtKind::let || declared_buffer(stmt).defined()) {
      throw refusal("cannot hide a declaration from the statements after the new block");
    }
    outer.body.push_back(stmt);
  }
  for (const Stmt& stmt : children_of(outer, StmtKind::block)) {
    outer.name += stmt.as<Block>()->name + "_";
    check_init_can_stay(call.function, path, *stmt.as<Block>());
  }
  capture_loops(outer, path, [](const For&) { return IterKind::spatial; });
  BlockRef result(outer);
  const Stmt parent = map_bodies(path[path.size() - 2], [&](const Body& old) {
    Body body = old;
    if (&old != &first.body) return body;
    const auto begin = body.begin() + static_cast<std::ptrdiff_t>(first.index);
    body.insert(body.erase(begin, begin + static_cast<std::ptrdiff_t>(count)),
                path.back().with(outer));
    return body;
  });
  call.replace(std::span(path).first(path.size() - 1), {parent});
  return result;
}

/// Splits each iterator of a nest's block as `outer * stride + inner`.
class Blockizer {
 public:
  Blockizer(const Function& function, const BlockNest& nest)
      : function_(function), nest_(nest), old_(nest.block()), analyzer_(function) {
    enter_path(analyzer_, nest.path_to_top());
    for (const Stmt& stmt : nest.loops()) {
      tile_.loops.push_back({stmt.as<For>()->var, stmt.as<For>()->range});
    }
    outer_.name = old_.name + "_o";
    inner_ = old_;
    inner_.iters.clear();
    inner_.predicate = bool_constant(true);
  }

  Block run() {
    std::vector<Expr> inner_guards;
    for (const Expr& guard : conjuncts(old_.predicate)) {
      if (nest_.varies(guard) || !guard.is_pure()) {
        inner_guards.push_back(guard);
      } else {
        outer_.predicate = outer_.predicate && guard;
        analyzer_.assume(guard);
      }
    }
    for (const BlockIter& iter : old_.iters) split(iter);
    for (const Expr& guard : inner_guards)
      inner_.predicate = inner_.predicate && in_new_terms(guard);

    const bool moves_init = !old_.init.empty() && reduces_outside();
    if (moves_init) {
      outer_.init = {init_nest()};
      inner_.init.clear();
      inner_.reads = inner_.writes = std::nullopt;
    } else {
      check_init_can_stay(function_, nest_.path_to_top(), old_);
    }
    outer_.body = {nest_.wrap(substitute(nest_.stmt().with(inner_), values_),
                              [](const For&) { return true; })};
    capture_loops(outer_, nest_.path_to_top(), [&](const For& loop) {
      return nest_.reduces(loop) ? IterKind::reduce : IterKind::spatial;
    });
    if (moves_init) check_init();
    return outer_;
  }

 private:
  bool reduces_outside() const {
    return std::any_of(outer_.iters.begin(), outer_.iters.end(), [](const BlockIter& iter) {
      return iter.kind == IterKind::reduce && iter.binding.op() != Op::constant;
    });
  }

  bool uses_outer_loop(const Expr& expr) const {
    const std::vector<const For*> loops = loops_around(nest_.path_to_top());
    return std::any_of(loops.begin(), loops.end(),
                       [&](const For* loop) { return uses(expr, loop->var); });
  }

  void split(const BlockIter& iter) {
    const Var outer(iter.var.name() + "_o");
    const Var inner(iter.var.name() + "_i");
    if (!uses_outer_loop(iter.binding) || !iter.binding.is_pure()) {
      if (uses_outer_loop(iter.binding))
        throw refusal("cannot split {}, which depends on data", iter.var.name());
      outer_.iters.push_back({outer, {0, 1}, 0, iter.kind});
      inner_.iters.push_back({inner, iter.domain, iter.binding, iter.kind});
      values_.emplace_back(iter.var, inner);
      return;
    }
    if (!nest_.varies(iter.binding)) {
      // The old domain may hold only under the guards that stay inside.
      outer_.iters.push_back(
          {outer, domain_for(iter.binding, iter.domain), iter.binding, iter.kind});
      values_.emplace_back(iter.var, outer);
      origins_.emplace_back(iter.binding, outer);
      return;
    }
    const Expr origin = OwnVars(tile_).split(iter.binding).rest;
    const Expr offset = analyzer_.simplify(iter.binding - origin);
    const Range range = range_of(offset);
    if (uses_outer_loop(offset) || !range.extent.defined()) {
      throw refusal("cannot split {} = {} into a part from outside the loop and a part from inside",
                    iter.var.name(), to_string(iter.binding));
    }
    const bool tiles =
        range.extent.as_int().value_or(0) > 0 && analyzer_.proves(origin % range.extent == 0);
    const Expr stride = tiles ? range.extent : 1;
    const Expr binding = analyzer_.simplify(origin / stride);
    const Range guess = {iter.domain.min / stride,
                         analyzer_.simplify(ceildiv(iter.domain.extent, stride))};
    outer_.iters.push_back({outer, domain_for(binding, guess), binding, iter.kind});
    inner_.iters.push_back({inner, range, offset, iter.kind});
    values_.emplace_back(iter.var, outer * stride + inner);
    origins_.emplace_back(origin, outer * stride);
  }

  /// The values that `expr` takes over `loops`; no extent if they are not known.
  Range range_over(Analyzer& analyzer, std::vector<AccessLoop> loops, const Expr& expr) const {
    // A loop that the value does not depend on must not narrow it: an init runs where it is empty.
    Expr needed = expr;
    for (size_t at = loops.size(); at > 0; --at) {
      const AccessLoop& loop = loops[at - 1];
      if (uses(needed, loop.var)) {
        needed = needed + loop.range.min + loop.range.extent;
      } else {
        loops.erase(loops.begin() + static_cast<std::ptrdiff_t>(at - 1));
      }
    }
    const Var end("end");
    const Access values{
        .buffer = Buffer("values", u8, {end}), .indices = {expr}, .loops = std::move(loops)};
    const Hull hull = hull_of(analyzer, {&values, 1}, 0);
    const Range range = {hull.lower, analyzer.simplify(hull.upper - hull.lower + 1)};
    return hull.analysed && !uses(range.min + range.extent, end) ? range : Range();
  }
  Range range_of(const Expr& offset) { return range_over(analyzer_, tile_.loops, offset); }

  Range domain_for(const Expr& binding, const Range& guess) {
    if (analyzer_.proves(in_range(binding, guess))) return guess;
    std::vector<AccessLoop> loops;
    for (const For* loop : loops_around(nest_.path_to_top()))
      loops.push_back({loop->var, loop->range});
    Analyzer analyzer(function_);
    const Range range = range_over(analyzer, std::move(loops), binding);
    if (range.extent.defined() && analyzer_.proves(in_range(binding, range))) return range;
    throw refusal("cannot bound {}, the value of an outer iterator", to_string(binding));
  }

  /// A guard with the outer iterators in place of the outer loops, where they show.
  Expr in_new_terms(const Expr& expr) {
    if (!uses_outer_loop(expr)) return expr;
    if (expr.type() == DType::index) {
      for (const auto& [origin, value] : origins_) {
        const Expr rest = analyzer_.simplify(expr - origin);
        if (!uses_outer_loop(rest)) return value + rest;
      }
    }
    return map_operands(expr, [&](const Expr& operand) { return in_new_terms(operand); });
  }

  Stmt init_nest() {
    Block init{.name = old_.name + "_init", .body = old_.init};
    for (const Expr& guard : conjuncts(nest_.spatial_guard())) {
      if (nest_.varies(guard) || !guard.is_pure())
        init.predicate = init.predicate && in_new_terms(guard);
    }
    Substitution starts;
    for (const BlockIter& iter : old_.iters) {
      if (iter.kind == IterKind::reduce) starts.emplace_back(iter.var, iter.domain.min);
    }
    for (const Stmt& stmt : nest_.loops()) {
      const For& loop = *stmt.as<For>();
      if (nest_.reduces(loop)) starts.emplace_back(loop.var, loop.range.min);
    }
    for (const BlockIter& iter : inner_.iters) {
      if (iter.kind != IterKind::reduce) init.iters.push_back(iter);
    }
    const Stmt block = substitute(substitute(nest_.stmt().with(std::move(init)), starts), values_);
    return duplicate({nest_.wrap(block, [&](const For& loop) { return !nest_.reduces(loop); })})[0];
  }

  void check_init() {
    nest_.require_independent_points();
    const Expr starts = substitute(init_condition(outer_), iterator_values(outer_));
    nest_.require_init_at_start(starts, outer_.predicate);
    // Where an inner reduction loop is empty, the old init runs at the start of the outer ones.
    Expr first = bool_constant(true);
    for (const For* loop : loops_around(nest_.path_to_top())) {
      if (nest_.reduces(*loop)) first = first && loop->var == loop->range.min;
    }
    const auto may_be_empty = [&](const Stmt& stmt) {
      return nest_.reduces(*stmt.as<For>()) && !analyzer_.proves(stmt.as<For>()->range.extent > 0);
    };
    const bool empties = std::any_of(nest_.loops().begin(), nest_.loops().end(), may_be_empty);
    if (!has_pointer(nest_.stmt()) &&
        (!empties || (nest_.step_guard().is_constant(1) && analyzer_.proves(starts == first)))) {
      return;
    }
    throw refusal("cannot move the init of block \"{}\" to the outer block", old_.name)
        .with_help("apply decompose_reduction first");
  }

  const Function& function_;
  const BlockNest& nest_;
  const Block& old_;
  Analyzer analyzer_;  ///< At the top of the nest.
  Access tile_;        ///< Stands for the nest's loops.
  Block outer_;
  Block inner_;
  Substitution values_;                         ///< Of the old iterators.
  std::vector<std::pair<Expr, Expr>> origins_;  ///< Over the outer loops, and over the iterators.
};

BlockRef blockize_blocks(Call& call) {
  const std::vector<Path> paths = call.blocks("target");
  if (paths.empty()) throw bad_argument("`target` names no block");
  size_t depth = paths[0].size() - 1;
  for (const Path& path : paths) {
    depth = std::min({depth, shared_depth(paths[0], path), path.size() - 1});
  }
  if (depth == 0) throw bad_argument("the root block cannot be wrapped");
  const Position first = position_in(paths[0][depth - 1], paths[0][depth]);
  size_t last = first.index;
  for (const Path& path : paths) {
    const Position position = position_in(path[depth - 1], path[depth]);
    if (&position.body != &first.body || position.index < last || position.index > last + 1) {
      throw refusal("needs blocks that follow each other, and \"{}\" does not",
                    block_at(path).name);
    }
    last = position.index;
  }
  return wrap_statements(
      call, {paths[0].begin(), paths[0].begin() + static_cast<std::ptrdiff_t>(depth) + 1},
      last - first.index + 1);
}

}  // namespace

BlockRef blockize_loop(Call& call, const Path& path) {
  const Path to_block = path_to_sole_block(path);
  if (to_block.empty()) return wrap_statements(call, path, 1);
  const BlockNest nest(call.function, to_block, path.size() - 1);
  const Block outer = Blockizer(call.function, nest).run();
  call.replace(path, {to_block.back().with(outer)});
  return BlockRef(outer);
}

namespace primitives {
namespace {

void blockize(Call& call) {
  const bool several = call.value("target").as<Value::List>() != nullptr;
  call.result = several ? blockize_blocks(call) : blockize_loop(call, call.loop("target"));
}

}  // namespace

std::vector<Primitive> declared_in_blockize() {
  using enum ValueKind;
  return {
      {.name = "blockize",
       .summary = "Wraps a loop, or consecutive blocks, in a block.",
       .parameters = {{"target", loop_or_blocks}, {"preserve_unit_iters", flag, true}},
       .result = block,
       .run = blockize},
  };
}

}  // namespace primitives
}  // namespace loopwright
