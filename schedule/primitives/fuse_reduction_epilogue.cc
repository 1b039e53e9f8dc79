// If a reduction computes T = init op a op b ..., and its consumer D = T op x, then D can start as
// init op x and take the updates itself, since op is associative and commutative. A consumer that
// only moves T needs no such law.

#include <algorithm>

#include "arith/reducer/reducer.h"
#include "ir/operators.h"
#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/fold_move.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

struct Reduction {
  Store init;
  Store update;
  Op op;
};

Reduction reduction_in(const Block& block, const Views& views) {
  if (block.init.empty()) throw refusal("needs block \"{}\" to have an init", block.name);
  const Store init = only_store(block.init, block.name);
  const Store update = only_store(block.body, block.name);
  const std::optional<Op> op = reduction_of(update, views);
  const Expr element = update.buffer.load(update.indices);
  const auto moves = [&](const BlockIter& iter) {
    return iter.kind == IterKind::reduce && uses(element, iter.var);
  };
  if (!op || !identical(init.buffer.load(init.indices), element) || uses(init.value, init.buffer) ||
      std::any_of(block.iters.begin(), block.iters.end(), moves) || block.trusted) {
    throw refusal("needs block \"{}\" to be a plain sum, product, min or max", block.name);
  }
  return {init, update, *op};
}

/// The output is now written, and the epilogue's other inputs read, all through the reduction.
void check_undisturbed(Motion& motion, const Buffer& temporary, const Store& epilogue) {
  const Function& function = motion.function();
  if (path_to_declaration(function, temporary).size() != motion.depth() + 1 ||
      motion.is_forward()) {
    throw refusal("needs the two blocks in nests of their own, the reduction first");
  }
  std::vector<Buffer> inputs = effects_of(motion.from().back(), motion.views()).reads;
  std::erase(inputs, temporary);
  const Stmt& nest = motion.to()[motion.depth()];
  if (Aliases(function.root, motion.views(), epilogue.buffer).used_by(nest) ||
      Aliases(function.root, motion.views(), inputs).written_by(nest)) {
    throw refusal("needs the reduction's nest to leave {} and the epilogue's inputs alone",
                  epilogue.buffer.name());
  }
  if (motion.obstacle_to_recomputing()) throw Error(*motion.obstacle_to_recomputing());
  motion.check_departure();
}

void fuse_reduction_epilogue(Call& call) {
  const Path producer = call.block("reduction_block");
  const Path consumer = call.block("epilogue_block");
  const Views views(call.function.root);
  const Store epilogue = single_store(consumer.back());
  if (const Expr moved = moved_element(epilogue);
      moved.defined() && !block_at(producer).init.empty() &&
      contains(written_buffers(producer.back()), moved.buffer())) {
    call.function = with_move_folded(call.function, consumer);
    return;
  }
  const Reduction reduction = reduction_in(block_at(producer), views);
  const Buffer& temporary = reduction.update.buffer;
  check_handed_over(call.function, views, temporary, producer.back(), consumer.back());
  Motion motion(call.function, views, consumer, producer);
  check_undisturbed(motion, temporary, epilogue);

  const Companion companion = companion_of(motion, reduction.update);
  const Store start = companion.store_with(epilogue, temporary, reduction.init.value);
  const Expr output = start.buffer.load(start.indices);
  if (output.dtype() != temporary.dtype() ||
      reduction_of(companion.store_with(epilogue, temporary, output), views) != reduction.op) {
    throw refusal("needs an epilogue that only applies the reduction's `{}` once more",
                  op_info(reduction.op).name)
        .with_help("reverse_compute_at fuses any other epilogue");
  }
  Block fused = block_at(producer);
  fused.predicate = companion.block.as<Block>()->predicate;
  fused.init = {consumer.back().with(start)};
  const Expr value = rewrite(reduction.update.value, [&](const Expr& expr) {
    return expr.op() == Op::load && expr.buffer() == temporary ? output : expr;
  });
  fused.body = {producer.back().with(Store{start.buffer, start.indices, value})};
  fused.reads.reset();
  fused.writes.reset();
  call.function =
      without_temporary(motion.moved({producer.back().with(std::move(fused))}), temporary);
}

}  // namespace

std::vector<Primitive> declared_in_fuse_reduction_epilogue() {
  using enum ValueKind;
  return {
      {.name = "fuse_reduction_epilogue",
       .summary = "Folds an elementwise consumer into the reduction that feeds it.",
       .parameters = {{"reduction_block", block}, {"epilogue_block", block}},
       .run = fuse_reduction_epilogue},
  };
}

}  // namespace loopwright::primitives
