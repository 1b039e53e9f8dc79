// The steps of one point follow each other and touch one element, which no other point touches. So
// each step may take its accumulator from the expression of the step before.

#include "ir/text.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

constexpr int64_t kMaxExpandedSteps = 128;

/// The values of the reduce iterators at each step, in the order of the loops.
std::vector<Substitution> reduction_steps(const BlockNest& nest) {
  const Block& block = nest.block();
  std::vector<Substitution> steps(1);
  for (const BlockIter& iter : block.iters) {
    if (iter.kind == IterKind::reduce && !nest.varies(iter.binding))
      steps[0].emplace_back(iter.var, iter.binding);
  }
  for (const Stmt& stmt : nest.loops()) {
    const For& loop = *stmt.as<For>();
    for (const BlockIter& iter : block.iters) {
      if (iter.kind != IterKind::reduce || !iter.binding.same_as(loop.var)) continue;
      const int64_t extent = loop.range.extent.as_int().value_or(0);
      if (extent < 1 || extent > kMaxExpandedSteps / std::ssize(steps)) {
        throw refusal("needs a constant number of steps from 1 to {}, and loop {} has {}",
                      kMaxExpandedSteps, loop.var.name(), to_string(loop.range.extent));
      }
      std::vector<Substitution> longer;
      for (const Substitution& outer : steps) {
        for (int64_t at = 0; at < extent; ++at)
          longer.emplace_back(outer).emplace_back(iter.var, loop.range.min + at);
      }
      steps = std::move(longer);
    }
  }
  return steps;
}

void expand_reduction(Call& call) {
  const Path path = call.block("block");
  const BlockNest nest(call.function, path, require_plain_nest(call.function, path));
  Block block = nest.block();
  if (block.init.empty() || block.trusted)
    throw refusal("needs block \"{}\" to have an init, and no trusted regions", block.name);
  const Store init = only_store(block.init, block.name);
  const Store update = only_store(block.body, block.name);
  const Expr element = update.buffer.load(update.indices);
  const std::vector<Substitution> steps = reduction_steps(nest);

  const Views views(call.function.root);
  int reads = 0;
  bool is_plain = identical(init.buffer.load(init.indices), element);
  walk(update.value, [&](const Expr& node) {
    if (!node.buffer().defined() || views.owner(node.buffer()) != views.owner(update.buffer))
      return;
    is_plain = is_plain && identical(node, element);
    ++reads;
  });
  for (const auto& [var, value] : steps[0]) is_plain = is_plain && !uses(element, var);
  for (const Expr& index : update.indices) is_plain = is_plain && index.is_pure();
  if (!is_plain || reads != 1) {
    throw refusal("needs the init and each step to write one element, which a step reads once");
  }
  nest.require_independent_points();

  Expr value = substitute(init.value, steps[0]);
  for (const Substitution& step : steps) {
    value = rewrite(substitute(update.value, step), [&, before = value](const Expr& node) {
      return node.buffer() == update.buffer ? before : node;
    });
  }
  block.init.clear();
  block.body = {block.body.back().with(Store{update.buffer, update.indices, value})};
  block.reads = block.writes = std::nullopt;
  std::erase_if(block.iters, [](const BlockIter& iter) { return iter.kind == IterKind::reduce; });
  call.replace(nest.path_to_top(),
               {nest.wrap(path.back().with(std::move(block)),
                          [&](const For& loop) { return !nest.reduces(loop); })});
}

}  // namespace

std::vector<Primitive> declared_in_expand_reduction() {
  using enum ValueKind;
  return {
      {.name = "expand_reduction",
       .summary = "Writes a short reduction out as one expression.",
       .parameters = {{"block", block}},
       .run = expand_reduction},
  };
}

}  // namespace loopwright::primitives
