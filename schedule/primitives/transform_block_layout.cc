#include "arith/simplify.h"
#include "ir/analysis/init.h"
#include "ir/text.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/mapped_box.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

IterKind kind_of(const Block& block, const Expr& output) {
  std::optional<IterKind> kind;
  for (const BlockIter& iter : block.iters) {
    if (!uses(output, iter.var)) continue;
    if (kind && kind != iter.kind) {
      throw refusal("cannot make one iterator of {}, which mixes kinds of iterator",
                    to_string(output));
    }
    kind = iter.kind;
  }
  return kind.value_or(IterKind::spatial);
}

/// Refuses if two runs that conflict would swap.
void check_order(const BlockNest& nest, const std::vector<Expr>& outputs) {
  const auto new_position = [&](const Access& run) {
    Substitution loops;
    for (size_t at = 0; at < nest.loops().size(); ++at) {
      loops.emplace_back(nest.loops()[at].as<For>()->var, run.loops[at].var);
    }
    std::vector<Expr> position;
    for (const Expr& output : outputs) {
      position.push_back(substitute(substitute(output, iterator_values(nest.block())), loops));
    }
    return position;
  };
  const auto swapped = [&](const Access& first, const Access& second) {
    const std::vector<Expr> a = new_position(first);
    const std::vector<Expr> b = new_position(second);
    Expr later = bool_constant(false);
    for (size_t at = a.size(); at-- > 0;) later = a[at] > b[at] || (a[at] == b[at] && later);
    return earlier_iteration(first, second, nest.loops().size()) && later;
  };
  if (const std::optional<Conflict> conflict = nest.conflict(swapped, true)) {
    throw refusal("would change the result of block \"{}\"", nest.block().name)
        .with_witness(conflict->description + "; in the new order the second comes first");
  }
}

/// Refuses unless the init runs at the same points, over an empty reduction too.
void check_init(Analyzer& analyzer, const Block& old, const Block& made,
                const std::vector<Expr>& outputs) {
  const auto is_empty = [](const Block& block) {
    Expr empty = bool_constant(false);
    for (const BlockIter& iter : block.iters) {
      if (iter.kind == IterKind::reduce) empty = empty || iter.domain.extent <= 0;
    }
    return empty;
  };
  bool same = analyzer.proves(!is_empty(old) || is_empty(made));
  Substitution images;
  for (size_t at = 0; at < outputs.size(); ++at)
    images.emplace_back(made.iters[at].var, outputs[at]);
  for (const BlockIter& iter : old.iters) analyzer.bind(iter.var, iter.domain);
  const Expr before = init_condition(old);
  const Expr after = substitute(init_condition(made), images);
  if (same && analyzer.proves(!before || after) && analyzer.proves(!after || before)) return;
  throw refusal("would move the init of block \"{}\" to another step of its reduction", old.name);
}

void transform_block_layout(Call& call) {
  const Path path = call.block("block");
  const Block& old = block_at(path);
  const BlockNest nest(call.function, path, require_plain_nest(call.function, path));
  std::vector<Var> iterators;
  std::vector<Range> box;
  for (const BlockIter& iter : old.iters) {
    iterators.push_back(iter.var);
    box.push_back(iter.domain);
  }
  const std::vector<Expr> outputs =
      as_layout(call.index_map("index_map"), iterators.size())
          .apply(std::vector<Expr>(iterators.begin(), iterators.end()));
  Analyzer analyzer(call.function);
  const MappedBox mapped = map_box(analyzer, {iterators, outputs}, box);
  if (!mapped.invertible()) throw refusal("cannot invert the map");

  Block block = old;
  block.iters.clear();
  std::vector<Expr> vars;
  std::vector<Expr> loops;
  for (size_t at = 0; at < outputs.size(); ++at) {
    vars.push_back(add_plain_iter(block, fmt::format("v{}", at), fmt::format("ax{}", at),
                                  {0, mapped.shape[at]}, kind_of(old, outputs[at])));
    loops.push_back(block.iters.back().binding);
  }
  block.predicate = mapped.is_image_at(loops);
  if (!old.init.empty()) check_init(analyzer, old, block, outputs);
  check_order(nest, outputs);

  Substitution values;
  for (const Expr& value : mapped.inverse.apply(vars))
    values.emplace_back(iterators[values.size()], value);
  Block made = *substitute(path.back().with(std::move(block)), values).as<Block>();
  // An index such as `j // 4` becomes a bare iterator, once `j` is `v1 * 4 + v2`.
  Analyzer inside(call.function);
  for (const BlockIter& iter : made.iters) inside.bind(iter.var, iter.domain);
  made.body = simplify(inside, made.body);
  // An init also runs where a reduce iterator has no value at all.
  Analyzer at_init(call.function);
  for (const BlockIter& iter : made.iters) {
    if (iter.kind != IterKind::reduce) at_init.bind(iter.var, iter.domain);
  }
  made.init = simplify(at_init, made.init);
  call.replace(nest.path_to_top(), {in_plain_loops(path.back().with(std::move(made)))});
}

}  // namespace

std::vector<Primitive> declared_in_transform_block_layout() {
  using enum ValueKind;
  return {
      {.name = "transform_block_layout",
       .summary = "Replaces a block's iterators, and its loops, by a map of them.",
       .parameters = {{"block", block}, Parameter("index_map", index_map).over("block")},
       .run = transform_block_layout},
  };
}

}  // namespace loopwright::primitives
