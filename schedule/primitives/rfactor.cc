// The steps of each spatial point are dealt into one partial result for each iteration of the loop,
// and those are then combined in order, after the block's own init. A choice whose laws fail with
// NaN also notes whether it meets one, and a point that does takes its steps again, in order.

#include <algorithm>

#include "arith/reducer/reducer.h"
#include "ir/analysis/init.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// Stores all the values, each computed from the elements as they were before.
Body store_all(std::span<const Expr> elements, std::vector<Expr> values) {
  Body body;
  for (size_t at = 0; at < values.size() && values.size() > 1; ++at) {
    if (values[at].op() == Op::constant) continue;
    const Var named("v_" + elements[at].buffer().name(), values[at].type());
    body.push_back(Let{named, std::exchange(values[at], named)});
  }
  for (size_t at = 0; at < values.size(); ++at) {
    const std::span<const Expr> indices = elements[at].operands();
    body.push_back(Store{elements[at].buffer(), {indices.begin(), indices.end()}, values[at]});
  }
  return body;
}

class Factoring {
 public:
  Factoring(Call& call, const BlockNest& nest, const For& loop)
      : call_(call),
        nest_(nest),
        old_(nest.block()),
        loop_(loop),
        reducer_(analyse_reducer(old_, Views(call.function.root))),
        own_(reducer_.accumulators) {}

  void run() {
    check_loops();
    if (reducer_.counter.defined()) take_count();
    if (!reducer_.commutative && !keeps_order()) add_positions();
    if (reducer_.needs_numbers) watch_for_nan(reducer_, new_element("_nan", i32));
    for (const Accumulator& one : reducer_.accumulators) add_partial_buffer(one.element.buffer());
    const Stmt partial =
        duplicate({nest_.wrap(partial_block(), [](const For&) { return true; })})[0];
    const Stmt combining = nest_.wrap(combining_block(), [&](const For& loop) {
      return !nest_.reduces(loop) || loop.var.same_as(loop_.var);
    });
    call_.result = BlockRef(block_at(path_to_sole_block({partial})));
    std::vector<Buffer> temporaries = partials_;
    for (const Accumulator& one : added()) temporaries.push_back(one.element.buffer());
    Body nests = {partial, combining};
    if (reducer_.needs_numbers) nests.push_back(nest_in_order());
    replace_and_allocate(call_, nest_.path_to_top(), nests, temporaries);
  }

 private:
  /// The accumulators that are not the block's own.
  std::span<const Accumulator> added() const {
    return std::span(reducer_.accumulators).subspan(own_.size());
  }

  /// An element for each spatial point, in a new buffer.
  Expr new_element(const char* suffix, DType type) const {
    const Expr& model = own_[0].element;
    return Buffer(old_.name + suffix, type, model.buffer().shape()).load(model.operands());
  }

  std::vector<const For*> reduction_loops() const {
    std::vector<const For*> loops;
    for (const Stmt& stmt : nest_.loops()) {
      if (nest_.reduces(*stmt.as<For>())) loops.push_back(stmt.as<For>());
    }
    return loops;
  }

  bool in_reduction(const Expr& expr) const {
    const std::vector<const For*> loops = reduction_loops();
    return std::any_of(loops.begin(), loops.end(),
                       [&](const For* loop) { return uses(expr, loop->var); });
  }

  void check_loops() const {
    if (!is_fixed_in_call(call_.function, loop_.range.min) ||
        !is_fixed_in_call(call_.function, loop_.range.extent)) {
      throw refusal("needs a loop whose range depends on nothing but sizes");
    }
    bool plain = old_.predicate.is_pure();
    for (const Stmt& stmt : nest_.loops()) {
      plain =
          plain && stmt.as<For>()->range.min.is_pure() && stmt.as<For>()->range.extent.is_pure();
    }
    for (const BlockIter& iter : old_.iters) plain = plain && iter.binding.is_pure();
    for (const Accumulator& one : reducer_.accumulators)
      plain = plain && !in_reduction(one.element);
    if (!plain)
      throw refusal("cannot follow the loops of block \"{}\", which depend on data", old_.name);
    nest_.require_independent_points();
    if (!old_.init.empty()) nest_.require_init_at_start(bool_constant(true), bool_constant(true));
  }

  /// Whether each partial result takes consecutive steps.
  bool keeps_order() const {
    for (const For* loop : reduction_loops()) {
      if (!loop->range.extent.is_constant(1)) return loop->var.same_as(loop_.var);
    }
    return true;
  }

  /// The number of a step among those of its point, if the loops of all have one range.
  std::optional<Expr> step_number() const {
    Expr position = 0;
    for (const For* loop : reduction_loops()) {
      if (in_reduction(loop->range.extent)) return std::nullopt;
      position = position * loop->range.extent + (loop->var - loop->range.min);
    }
    return position;
  }

  /// The iterator counts the steps if it is their number, and only those past its end are skipped.
  void take_count() {
    own_.pop_back();
    const BlockIter& iter = *std::ranges::find_if(
        old_.iters, [&](const BlockIter& one) { return one.var.same_as(reducer_.counter); });
    const std::optional<Expr> position = step_number();
    Analyzer analyzer = analyzer_at_steps();
    if (position && analyzer.proves(iter.binding == *position) &&
        analyzer.proves(nest_.step_guard() || !in_range(iter.binding, iter.domain)) &&
        iter.domain.min.is_constant(0)) {
      return;
    }
    throw refusal("cannot prove that {} counts the steps of block \"{}\"", iter.var.name(),
                  old_.name)
        .with_help("keep the count in a buffer, beside the mean");
  }

  void add_positions() {
    if (!step_number()) {
      throw refusal("would change which of two equal candidates wins")
          .with_help("factor the outermost reduction loop");
    }
    const Expr position = *step_number();
    break_ties_by_position(reducer_, holder_of(position), position);
    has_positions_ = true;
  }

  /// Where the winner's position is kept: in the index of an argmax, or else in a new buffer.
  Expr holder_of(const Expr& position) const {
    Analyzer analyzer = analyzer_at_steps();
    analyzer.assume(nest_.step_guard());
    for (const Accumulator& one : own_) {
      if (!one.candidate.defined() || !is_signed(one.element.dtype()) || !one.candidate.is_pure() ||
          one.start.as_int().value_or(0) >= 0) {
        continue;
      }
      const Expr offered = substitute(one.candidate, iterator_values(old_));
      // In a part of a longer reduction, the index counts from further on.
      const Expr lead = analyzer.simplify(cast(DType::index, offered) - position);
      if (analyzer.proves(cast(DType::index, offered) == position) ||
          (!in_reduction(lead) && analyzer.proves(lead >= 0))) {
        return one.element;
      }
    }
    return new_element("_position", i64);
  }

  /// Where the new dimension goes among those of `buffer`.
  std::ptrdiff_t axis_in(const Buffer& buffer) const {
    const auto places = static_cast<int64_t>(buffer.rank()) + 1;
    const int64_t axis = call_.integer("factor_axis");
    if (axis < -places || axis >= places) {
      throw bad_argument("`factor_axis` must be in [{}, {}] for {}", -places, places - 1,
                         buffer.name());
    }
    return (axis + places) % places;
  }

  void add_partial_buffer(const Buffer& buffer) {
    std::vector<Expr> shape = buffer.shape();
    shape.insert(shape.begin() + axis_in(buffer),
                 Analyzer(call_.function).simplify(max(loop_.range.extent, 0)));
    partials_.emplace_back(buffer.name() + "_rf", buffer.dtype(), std::move(shape), buffer.scope());
  }

  std::vector<Expr> partial_elements(const Var& factor) const {
    std::vector<Expr> elements;
    for (const Accumulator& one : reducer_.accumulators) {
      std::vector<Expr> indices(one.element.operands().begin(), one.element.operands().end());
      indices.insert(indices.begin() + axis_in(one.element.buffer()), factor - loop_.range.min);
      elements.push_back(partials_[elements.size()].load(indices));
    }
    return elements;
  }

  /// A block with an iterator for the loop, and then the old ones that do not reduce.
  Block outline(std::string name, IterKind kind) const {
    Block block{.name = std::move(name), .predicate = nest_.spatial_guard()};
    block.annotations = old_.annotations;
    block.iters.push_back({Var("v" + loop_.var.name()), loop_.range, loop_.var, kind});
    for (const BlockIter& iter : old_.iters) {
      if (iter.kind != IterKind::reduce) block.iters.push_back(iter);
    }
    return block;
  }

  /// Knows what holds where a spatial point takes a step, guarded or not.
  Analyzer analyzer_at_steps() const {
    const std::span<const Stmt> top = nest_.path_to_top();
    Analyzer analyzer =
        analyzer_before(call_.function, path_to_sole_block({top.begin(), top.end()}));
    analyzer.assume(nest_.spatial_guard());
    return analyzer;
  }

  /// Whether the guard lets the first step of every partial result through. If not, it must not
  /// guard the init, or a short reduction would leave partial results unwritten.
  bool guard_admits_first_steps() const {
    Analyzer analyzer = analyzer_at_steps();
    const std::vector<Expr> guards = conjuncts(nest_.step_guard());
    std::vector<Expr> kept = guards;  // Those that an empty loop would not lift from the init.
    for (const For* loop : reduction_loops()) {
      if (loop->var.same_as(loop_.var)) continue;
      analyzer.assume(loop->var == loop->range.min);
      std::erase_if(kept, [&](const Expr& guard) { return uses(guard, loop->var); });
    }
    return kept.empty() && analyzer.proves(all_of(guards));
  }

  /// Gives the partial block its iterators, in the order of the old ones. A reduce iterator gives
  /// way to one for each of its loops, unless `keep` is set and it does not use the factored loop.
  /// Returns what then stands for loops.
  Substitution add_iterators(Block& block, bool keep) const {
    block.iters.resize(1);
    Substitution inside = {{loop_.var, block.iters[0].var}};
    for (const BlockIter& iter : old_.iters) {
      if (iter.kind != IterKind::reduce || (keep && !uses(iter.binding, loop_.var))) {
        block.iters.push_back(iter);
        continue;
      }
      for (const For* loop : reduction_loops()) {
        if (!uses(substitute(iter.binding, inside), loop->var)) continue;
        block.iters.push_back(
            {Var("v" + loop->var.name()), loop->range, loop->var, IterKind::reduce});
        inside.emplace_back(loop->var, block.iters.back().var);
      }
    }
    return inside;
  }

  /// Whether the block's init runs exactly at the first step of each partial result.
  bool starts_once(const Block& block) const {
    Expr first = bool_constant(true);
    for (const For* loop : reduction_loops()) {
      if (!loop->var.same_as(loop_.var)) first = first && loop->var == loop->range.min;
    }
    const Expr runs = substitute(init_condition(block), iterator_values(block));
    Analyzer analyzer = analyzer_at_steps();
    return analyzer.proves(!first || runs) && analyzer.proves(!runs || first);
  }

  Stmt partial_block() const {
    Block block = outline(old_.name + "_rf", IterKind::spatial);
    const bool keeps_predicate = guard_admits_first_steps();
    Substitution inside = add_iterators(block, true);
    const bool keeps_iterators = keeps_predicate && !has_positions_ && starts_once(block);
    if (!keeps_iterators) inside = add_iterators(block, false);
    Substitution replaced = reduce_iterators(true);
    std::erase_if(replaced, [&](const auto& value) {
      return keeps_iterators && !uses(value.second, loop_.var);
    });
    const std::vector<Expr> elements = partial_elements(block.iters[0].var);
    std::vector<Expr> starts;
    std::vector<Expr> steps;
    for (const Accumulator& one : reducer_.accumulators) {
      starts.push_back(substitute(one.start, reduce_iterators(false)));
      steps.push_back(rewrite(one.next, [&](const Expr& node) {
        for (size_t at = 0; at < elements.size(); ++at) {
          if (identical(node, reducer_.accumulators[at].element)) return elements[at];
        }
        return node;
      }));
    }
    block.init = store_all(elements, starts);
    block.body = store_all(elements, steps);
    Expr guard = reducer_.guard;
    if (keeps_predicate) {
      block.predicate = old_.predicate;
    } else {
      guard = nest_.step_guard() && guard;
    }
    if (!guard.is_constant(1)) block.body = {If{guard, block.body}};
    block.body = substitute(substitute(block.body, replaced), inside);
    return nest_.stmt().with(std::move(block));
  }

  Stmt combining_block() const {
    Block block = outline(old_.name, IterKind::reduce);
    block.id = old_.id;
    std::vector<Expr> elements;
    for (const Accumulator& one : reducer_.accumulators) elements.push_back(one.element);
    Substitution starts = reduce_iterators(false);
    for (const For* loop : reduction_loops()) starts.emplace_back(loop->var, loop->range.min);
    block.init = old_.init;
    for (const Accumulator& one : added()) {
      block.init.push_back(store_all({&one.element, 1}, {one.start})[0]);
    }
    block.init = substitute(block.init, starts);
    block.body =
        store_all(elements, reducer_.combine(elements, partial_elements(block.iters[0].var)));
    return nest_.stmt().with(std::move(block));
  }

  /// The block's choices as they were, for the points that met a NaN.
  Stmt nest_in_order() const {
    std::vector<Expr> elements, starts, steps;
    for (const Accumulator& one : own_) {
      if (!one.candidate.defined()) continue;
      elements.push_back(one.element);
      starts.push_back(one.start);
      steps.push_back(one.next);
    }
    Block block{.name = old_.name + "_in_order",
                .iters = old_.iters,
                .body = store_all(elements, steps),
                .init = store_all(elements, starts),
                .predicate = old_.predicate};
    if (!reducer_.guard.is_constant(1)) block.body = {If{reducer_.guard, block.body}};
    const Stmt again = nest_.wrap(nest_.stmt().with(std::move(block)),
                                  [&](const For& loop) { return nest_.reduces(loop); });
    const Expr met = substitute(added().back().element, iterator_values(old_)) != 0;
    return duplicate({nest_.wrap(again.with(If{nest_.spatial_guard() && met, {again}}),
                                 [&](const For& loop) { return !nest_.reduces(loop); })})[0];
  }

  /// The old reduce iterators, as their bindings or else as the starts of their domains.
  Substitution reduce_iterators(bool bound) const {
    Substitution values;
    for (const BlockIter& iter : old_.iters) {
      if (iter.kind == IterKind::reduce)
        values.emplace_back(iter.var, bound ? iter.binding : iter.domain.min);
    }
    return values;
  }

  Call& call_;
  const BlockNest& nest_;
  const Block& old_;
  const For& loop_;
  Reducer reducer_;
  std::vector<Accumulator> own_;
  std::vector<Buffer> partials_;
  bool has_positions_ = false;
};

void rfactor(Call& call) {
  const Path loop_path = call.loop("loop");
  const For& loop = loop_at(loop_path);
  const Path path = path_to_sole_block(loop_path);
  if (path.empty()) {
    throw refusal("needs loop {} to hold one block and nothing else", loop.var.name())
        .with_help("apply it before the steps that move blocks into the loop");
  }
  const BlockNest nest(call.function, path, perfect_nest_depth(path));
  if (!nest.reduces(loop)) {
    throw refusal("needs a reduction loop, and {} is none of block \"{}\"", loop.var.name(),
                  nest.block().name);
  }
  Factoring(call, nest, loop).run();
}

}  // namespace

std::vector<Primitive> declared_in_rfactor() {
  using enum ValueKind;
  return {
      {.name = "rfactor",
       .summary = "Keeps one partial result for each iteration of a reduction loop.",
       .parameters = {{"loop", loop}, {"factor_axis", integer}},
       .result = block,
       .run = rfactor},
  };
}

}  // namespace loopwright::primitives
