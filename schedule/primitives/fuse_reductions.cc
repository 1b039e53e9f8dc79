// The blocks are read as formulas (legality/fold_chain.h), which proves that they may all run in
// the place of the last. Their repair (arith/reducer/repair.h) says what to accumulate so that one
// pass gives every result. This lays that pass out in tiles:
//
//     for the tiles of the last block's spatial axes:
//       start the running values
//       for the tiles of steps that no mask rules out:
//         compute the step reductions
//         the running values that lead take the tile
//         move the pivots, and repair the other running values
//         those take the tile
//       store the results
//
// In the split form each part does so over its share of the tiles, and stores its running values. A
// second nest finds the pivots of the whole, repairs each part's values to them, and adds them up.

#include <algorithm>

#include "arith/reducer/idle_steps.h"
#include "arith/reducer/late_scale.h"
#include "ir/operators.h"
#include "schedule/legality/fold_chain.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/live_tiles.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

constexpr int64_t kMaxFusedTile = int64_t{1} << 24;

Expr without_casts(Expr expr) {
  while (expr.op() == Op::cast) expr = Expr(expr.operand(0));
  return expr;
}

/// `expr`, whose casts stay around what `replace` makes of the rest.
Expr under_casts(const Expr& expr, Callback<Expr(const Expr&)> replace) {
  if (expr.op() != Op::cast || !is_float(expr.operand(0).dtype())) return replace(expr);
  return cast(expr.dtype(), under_casts(expr.operand(0), replace));
}

bool has_math(const Expr& expr) {
  bool found = false;
  walk(expr,
       [&](const Expr& node) { found = found || op_info(node.op()).group == OpClass::floating; });
  return found;
}

class ReductionFuser {
 public:
  ReductionFuser(Call& call, const Path& path, const FoldChain& chain)
      : call_(call),
        block_(path.back()),
        chain_(chain),
        analyzer_(analyzer_before(
            call.function, std::span(path).first(require_plain_nest(call.function, path) + 1))),
        has_steps_(analyzer_.simplify(chain.step().domain.extent > 0)),
        repair_((call.flag("scale_later") ? derive_repair_scaling_late : derive_repair)(
            chain.folds(), chain.varying(), has_steps_)),
        tile_(call.function, analyzer_, block_),
        parts_(call.integer("parts")) {}

  void run() {
    add_axes();
    Body step = take_tile();
    Body body = starts();
    const Var part("part");
    const LoopRef steps_loop = add_step_loop(body, std::move(step), part);
    std::vector<LoopRef> loops;
    for (const TileAxis& axis : outer_) loops.emplace_back(axis.outer);
    Body nests;
    if (parts_ == 1) {
      store_results(body, state_);
      nests = in_outer_loops(std::move(body), false);
    } else {
      const Body merged = merge_parts(body, part);
      nests = in_outer_loops({block_.with(For{part, {0, parts_}, std::move(body)})}, false);
      for (Stmt& stmt : in_outer_loops(merged, true)) nests.push_back(std::move(stmt));
      loops.emplace_back(part);
    }
    loops.push_back(steps_loop);
    call_.result = Value::list(loops);
    call_.function = chain_.replaced_by(nests, tile_.temporaries());
  }

 private:
  void add_axes() {
    const Block& block = *block_.as<Block>();
    const Value::List& sizes = call_.list("tile");
    if (sizes.size() != block.iters.size()) {
      throw bad_argument("`tile` needs a size or None for each of the {} iterators of block \"{}\"",
                         block.iters.size(), block.name);
    }
    if (parts_ < 1 || parts_ > kMaxFusedTile) throw bad_argument("`parts` must be in [1, 2^24]");
    std::optional<int64_t> steps;
    for (size_t at = 0; at < sizes.size(); ++at) {
      const BlockIter& iter = block.iters[at];
      const std::optional<int64_t> size = sizes[at].integer();
      if (size && (*size < 1 || *size > kMaxFusedTile))
        throw bad_argument("a size of the tile must be in [1, 2^24], and {} is not", *size);
      if (iter.kind == IterKind::reduce) {
        steps = size;
      } else if (const TileAxis axis = tile_.add_axis(iter.var, iter.domain, size); size) {
        outer_.push_back(axis);
      }
    }
    if (!steps) throw bad_argument("`tile` needs a size for {}", chain_.step().var.name());
    step_ = tile_.add_axis(chain_.step().var, chain_.step().domain, steps);
    if (step_.inner.defined()) over_steps_ = {step_.inner};
  }

  Expr local(const Expr& expr) { return substitute(tile_.padded(expr), state_); }
  Expr state_of(const Var& var) const { return substitute(var, state_); }

  /// An element with the inner variables of `users`, but for the step's.
  Expr add_state(const Var& var, std::span<const Expr> users) {
    std::vector<Var> inner = tile_.inner_in(users);
    std::erase_if(inner, [&](const Var& one) { return one.same_as(step_.inner); });
    return state_.emplace_back(var, tile_.new_element(var.name(), var.dtype(), inner)).second;
  }

  Body take_tile() {
    Body body;
    for (const StepReduction& one : chain_.step_reductions()) body.push_back(step_reduction(one));
    std::vector<Expr> terms(repair_.pivots.size());
    for (size_t at = 0; at < repair_.running.size(); ++at) {
      const RunningFold& one = repair_.running[at];
      if (!one.leads) continue;
      Expr offer = offer_of(body, one);
      for (size_t pivot = 0; pivot < terms.size(); ++pivot) {
        if (repair_.pivots[pivot].extreme != at) continue;
        terms[pivot] = offer = tile_.compute(body, repair_.pivots[pivot].name + "_term", offer);
      }
      body.push_back(update(one, offer));
    }
    for (size_t at = 0; at < terms.size(); ++at) {
      const Pivot& pivot = repair_.pivots[at];
      Expr place = substitute(pivot.place, state_);
      const Expr element = add_state(pivot.value, {&place, 1});
      // This is the same place, and shows that the pivot only moves one way.
      if (pivot.extreme) place = apply_op(place.op(), {place.operand(0), element});
      add_moves(body, at, element, place, state_);
      body.push_back(tile_.nest_of({element.buffer().name(), element, place}));
      const DType wide = pivot.deviation.dtype();
      const Expr term = terms[at].defined() ? terms[at] : local(pivot.term);
      state_.emplace_back(pivot.deviation, cast(wide, term) - cast(wide, element));
    }
    Body updates;
    for (const RunningFold& one : repair_.running) {
      if (one.leads) continue;
      const Expr offer = offer_of(updates, one);
      updates.push_back(update(one, offer));
    }
    // A repair reads earlier running values as they were.
    for (auto one = repair_.running.rbegin(); one != repair_.running.rend(); ++one) {
      if (!one->repaired.defined()) continue;
      body.push_back(tile_.nest_of(
          {stem(*one) + "_repair", state_of(one->value), substitute(one->repaired, state_)}));
    }
    body.insert(body.end(), updates.begin(), updates.end());
    return body;
  }

  static std::string stem(const RunningFold& one) {
    return one.name.substr(0, one.name.rfind('_'));
  }

  Stmt step_reduction(const StepReduction& reduction) {
    const Fold& fold = reduction.fold;
    std::vector<Var> reduced;
    for (const auto& [var, domain] : reduction.axes) {
      const TileAxis axis = tile_.add_axis(var, domain, std::nullopt);
      if (axis.inner.defined()) reduced.push_back(axis.inner);
    }
    const std::vector<Expr> parts = {local(fold.term), local(fold.start)};
    std::vector<Var> inner = tile_.inner_in(parts);
    std::erase_if(inner, [&](const Var& var) { return contains(reduced, var); });
    const Expr element = tile_.new_element(fold.name + "_tile", fold.result.dtype(), inner);
    state_.emplace_back(fold.result, element);
    return tile_.nest_of({element.buffer().name(), element, apply_op(fold.op, {element, parts[0]}),
                          reduced, parts[1]});
  }

  /// Adds to `values` the move of a pivot, and its scales.
  void add_moves(Body& body, size_t at, const Expr& from, const Expr& to, Substitution& values) {
    const Pivot& pivot = repair_.pivots[at];
    const Expr move = cast(pivot.move.dtype(), from) - cast(pivot.move.dtype(), to);
    const bool is_needed = std::ranges::any_of(repair_.running, [&](const RunningFold& one) {
      return one.repaired.defined() && uses(one.repaired, pivot.move);
    });
    values.emplace_back(pivot.move,
                        is_needed ? tile_.compute(body, pivot.move.name(), move) : move);
    for (const RepairScale& scale : repair_.scales) {
      if (scale.pivot != at) continue;
      Expr formula = substitute(tile_.padded(scale.formula), values);
      // Parts are merged even if there are no steps, where the program reads nothing.
      if (!scale.formula.is_pure() && parts_ > 1)
        formula = if_then_else(has_steps_, formula, constant(formula.dtype(), 0));
      values.emplace_back(scale.value, tile_.compute(body, scale.value.name(), formula));
    }
  }

  /// `value`, and `nothing` past the last step.
  Expr within_steps(const Expr& value, const Expr& nothing) const {
    const Expr bare = without_casts(value);
    const bool is_padded = bare.op() == Op::if_then_else &&
                           contains(conjuncts(bare.operand(0)), step_.inside) &&
                           identical(cast(nothing.dtype(), bare.operand(2)), nothing);
    return is_padded ? value : if_then_else(step_.inside, value, nothing);
  }

  /// What the steps of a tile offer. A weight that is costly, or that the rest of the product
  /// reuses, gets a stage.
  Expr offer_of(Body& body, const RunningFold& one) {
    const std::string name = stem(one) + "_weight";
    std::vector<Expr> factors;
    if (one.moving.defined()) {
      const bool ends_itself = one.damped_by && !one.has_powers;
      const Expr guard = (ends_itself ? Expr(true) : step_.inside) && local(one.guard);
      factors.push_back(under_casts(local(one.moving), [&](const Expr& moving) {
        const Expr guarded = if_then_else(guard, moving, constant(moving.dtype(), 0));
        return has_math(guarded) ? tile_.compute(body, name, guarded) : guarded;
      }));
    }
    for (const Expr& factor : one.factors) {
      const bool is_free = one.moving.defined() && factor.op() == Op::constant;
      factors.push_back(is_free ? factor : within_steps(local(factor), one.start));
    }
    if (one.op != Op::add) return factors[0];
    const std::vector<Var> own = tile_.inner_in({factors.data(), 1});
    Expr weight;
    Expr rest;
    for (const Expr& factor : factors) {
      const std::vector<Var> used = tile_.inner_in({&factor, 1});
      const bool is_own = std::ranges::all_of(used, [&](auto& var) { return contains(own, var); });
      Expr& product = is_own ? weight : rest;
      product = product.defined() ? product * factor : factor;
    }
    if (has_math(weight) || (rest.defined() && without_casts(weight).op() != Op::load))
      weight = tile_.compute(body, name, weight);
    return rest.defined() ? weight * rest : weight;
  }

  Stmt update(const RunningFold& one, const Expr& offer) {
    const Expr element = add_state(one.value, {&offer, 1});
    return tile_.nest_of(
        {element.buffer().name(), element, apply_op(one.op, {element, offer}), over_steps_});
  }

  Body starts() {
    Body body;
    Substitution initial;
    const auto start = [&](const Var& var, const Expr& value) {
      const Expr element = state_of(var);
      body.push_back(tile_.nest_of({element.buffer().name() + "_start", element, value}));
      initial.emplace_back(var, value);
    };
    for (const RunningFold& one : repair_.running) start(one.value, one.start);
    for (const Pivot& pivot : repair_.pivots) start(pivot.value, substitute(pivot.place, initial));
    return body;
  }

  /// Whether some row is not yet settled, from a stage that is added to `body`.
  Expr any_unsettled(Body& body, const Expr& settled) {
    Expr open = !substitute(settled, state_);
    const std::vector<Var> rows = tile_.inner_in({&open, 1});
    for (const TileAxis& axis : tile_.axes()) {
      if (axis.inner.defined() && contains(rows, axis.inner)) open = axis.inside && open;
    }
    const Expr zero = constant(i32, 0);
    const Expr flag = tile_.new_element(block_.as<Block>()->name + "_unsettled", i32, {});
    body.push_back(tile_.nest_of(
        {flag.buffer().name(), flag, flag | select(open, constant(i32, 1), zero), rows, zero}));
    return flag != zero;
  }

  /// Part `p` takes every tile that is `p` modulo the parts, which shares any range evenly.
  Stmt step_loop(Body step, const LiveTiles& tiles, const Var& counter, const Var& part) {
    if (!tiles.guard.is_constant(1)) step = {block_.with(If{tiles.guard, std::move(step)})};
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(part, {0, parts_});
    const auto count_at = [&](const Expr& tile) {
      return parts_ == 1 ? tile : analyzer_.simplify(ceildiv(tile - part, parts_));
    };
    const Expr first = count_at(tiles.first);
    const Range range = {first, analyzer_.simplify(count_at(tiles.end) - first)};
    const Expr index = parts_ == 1 ? Expr(counter) : counter * parts_ + part;
    return block_.with(For{counter, range, substitute(step, {{step_.outer, index}})});
  }

  LoopRef add_step_loop(Body& body, Body step, const Var& part) {
    const IdleSteps idle = call_.flag("skip") ? idle_steps(repair_) : IdleSteps{false, true};
    const std::vector<Var> varying = chain_.varying();
    const LiveTiles live =
        live_tiles(analyzer_, tile_, step_, idle.condition, std::span(varying).subspan(1));
    body.insert(body.end(), live.lets.begin(), live.lets.end());
    const Var counter = step_.outer.fresh(step_.outer.name());
    const bool has_gaps = !live.guard.is_constant(1);
    const bool skips = !live.first.is_constant(0) || !identical(live.end, step_.count) || has_gaps;
    if (!skips || idle.settled.is_constant(1)) {
      body.push_back(step_loop(std::move(step), live, counter, part));
      return LoopRef(counter);
    }
    // The live tiles come first. Those after them, and then those before, have a turn only if some
    // row has not outgrown its mask.
    const Var turn("turn");
    const Expr after = max(live.first, live.end);
    const bool has_before = !live.first.is_constant(0) && !has_gaps;
    LiveTiles rest = {.first = after, .end = step_.count, .guard = true};
    if (has_before) {
      rest.first = select(turn == 1, after, 0);
      rest.end = select(turn == 1, step_.count, live.first);
    } else if (has_gaps) {
      const Expr is_live = in_range(step_.outer, {live.first, live.end - live.first}) && live.guard;
      rest.first = 0;
      rest.guard = (turn == 0 && is_live) || (turn != 0 && !is_live);
    }
    rest.first = select(turn == 0, live.first, rest.first);
    rest.end = select(turn == 0, live.end, rest.end);
    Body turns;
    const Expr runs = turn == 0 || any_unsettled(turns, idle.settled);
    turns.push_back(block_.with(If{runs, {step_loop(std::move(step), rest, counter, part)}}));
    body.push_back(block_.with(For{turn, {0, has_before ? 3 : 2}, std::move(turns)}));
    return LoopRef(counter);
  }

  /// Adds to `body` the stores of a part's state, and returns the code that merges those.
  Body merge_parts(Body& body, const Var& part) {
    const Var each = tile_.add_axis(Var("vpart"), {0, parts_}, std::nullopt).inner;
    std::vector<std::pair<Expr, Expr>> place;
    for (const TileAxis& axis : outer_) place.emplace_back(axis.outer, axis.count);
    place.emplace_back(part, parts_);
    Substitution partial;
    Substitution whole;
    const auto share = [&](const Var& var) {
      const Expr element = state_of(var);
      const std::vector<Var> inner = tile_.inner_in({&element, 1});
      const std::string& name = element.buffer().name();
      const Expr kept = tile_.new_element(name + "_part", var.dtype(), inner, place);
      body.push_back(tile_.nest_of({kept.buffer().name(), kept, element}));
      partial.emplace_back(var, substitute(kept, {{part, each}}));
      whole.emplace_back(var, tile_.new_element(name + "_all", var.dtype(), inner));
    };
    for (const RunningFold& one : repair_.running) share(one.value);
    for (const Pivot& pivot : repair_.pivots) share(pivot.value);

    Body merged;
    const auto merge = [&](bool leads) {
      for (const RunningFold& one : repair_.running) {
        if (one.leads != leads) continue;
        const Expr total = substitute(one.value, whole);
        const Expr offer = substitute(one.repaired.defined() ? one.repaired : one.value, partial);
        merged.push_back(tile_.nest_of(
            {total.buffer().name(), total, apply_op(one.op, {total, offer}), {each}, one.start}));
      }
    };
    merge(true);
    for (size_t at = 0; at < repair_.pivots.size(); ++at) {
      const Pivot& pivot = repair_.pivots[at];
      const Expr common = substitute(pivot.value, whole);
      merged.push_back(
          tile_.nest_of({common.buffer().name(), common, substitute(pivot.place, whole)}));
      add_moves(merged, at, substitute(pivot.value, partial), common, partial);
    }
    merge(false);
    store_results(merged, whole);
    return merged;
  }

  void store_results(Body& body, const Substitution& values) {
    for (const FoldChain::Output& output : chain_.outputs()) {
      const Expr element = tile_.placed(output.element);
      const std::vector<Var> inner = tile_.inner_in({&element, 1});
      const Expr value =
          tile_.hoisting(body, output.block.as<Block>()->name + "_factor",
                         substitute(tile_.padded(repair_.results[output.fold]), values), inner);
      Expr condition = true;
      for (const TileAxis& axis : outer_) {
        if (!uses(output.element, axis.iterator)) {
          if (!axis.count.is_constant(1)) condition = condition && axis.outer == 0;
        } else if (axis.inner.defined() && (uses(element, axis.inner) || uses(value, axis.inner))) {
          condition = condition && axis.inside;
        }
      }
      body.push_back(tile_.nest_in_place_of(output.block, element, value, condition));
    }
  }

  Body in_outer_loops(Body body, bool renamed) const {
    for (auto axis = outer_.rbegin(); axis != outer_.rend(); ++axis) {
      const Var var = renamed ? axis->outer.fresh(axis->outer.name()) : axis->outer;
      body = {block_.with(For{var, {0, axis->count}, substitute(body, {{axis->outer, var}})})};
    }
    return body;
  }

  Call& call_;
  Stmt block_;
  const FoldChain& chain_;
  Analyzer analyzer_;
  Expr has_steps_;
  Repair repair_;
  TileStages tile_;
  int64_t parts_;
  std::vector<TileAxis> outer_;  ///< The spatial axes that have an outer loop.
  TileAxis step_;
  std::vector<Var> over_steps_;
  Substitution state_;  ///< What stands in a tile for the variables of the chain and the repair.
};

void fuse_reductions(Call& call) {
  const Path path = call.block("block");
  const Function function = call.function;
  const Views views(function.root);
  const FoldChain chain(function, views, path, call.blocks("earlier"));
  ReductionFuser(call, path, chain).run();
}

}  // namespace

std::vector<Primitive> declared_in_fuse_reductions() {
  using enum ValueKind;
  return {
      {.name = "fuse_reductions",
       .summary = "Takes a reduction in one pass with the reductions that it depends on.",
       .parameters = {{"block", block},
                      {"earlier", blocks},
                      {"tile", factors},
                      {"parts", integer, 1},
                      {"skip", flag, true},
                      {"scale_later", flag, false}},
       .result = loops,
       .run = fuse_reductions,
       .looks_far = true},
  };
}

}  // namespace loopwright::primitives
