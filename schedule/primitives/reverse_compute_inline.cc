#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/motion.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/fold_move.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

// The consumer first moves to just after the producer, as reverse_compute_at would move it. Then
// the temporary only hands a value from one store to the next, and the two become one. A
// producer that accumulates needs a place to do so, which only a consumer that computes nothing can
// give it.
void reverse_compute_inline(Call& call) {
  const Path path = call.block("block");
  const Views views(call.function.root);
  const Store consumer = single_store(path.back());
  const std::vector<Stmt> producers = producers_of(path, views);
  if (producers.empty()) throw refusal("needs a block with a producer");
  const Path producer = path_to(call.function.root, producers.back().as<Block>()->id);
  if (const Expr moved = moved_element(consumer); moved.defined()) {
    const Aliases source(call.function.root, views, moved.buffer());
    if (source.written_by(producer.back()) &&
        (!block_at(producer).init.empty() || source.read_by(producer.back()))) {
      call.function = with_move_folded(call.function, path);
      return;
    }
  }
  if (!block_at(producer).init.empty()) {
    throw refusal(
        "cannot inline with the reduction \"{}\", as block \"{}\" does more than move its elements",
        block_at(producer).name, block_at(path).name)
        .with_help("reverse_compute_at fuses it into the reduction's loops");
  }
  const Store produced = single_store(producer.back());
  check_handed_over(call.function, views, produced.buffer, producer.back(), path.back());
  if (uses(produced.value, produced.buffer)) {
    throw refusal("cannot inline into block \"{}\", which reads the {} that it writes",
                  block_at(producer).name, produced.buffer.name());
  }

  Motion motion(call.function, views, path, producer);
  motion.check_departure();
  const Companion companion = companion_of(motion, produced);
  motion.check_earlier_arrival(motion.moved({producer.back(), companion.block}));

  Block merged = block_at(producer);
  merged.predicate = companion.block.as<Block>()->predicate;
  merged.body = {path.back().with(companion.store_with(consumer, produced.buffer, produced.value))};
  merged.reads.reset();
  merged.writes.reset();
  call.function =
      without_temporary(motion.moved({producer.back().with(std::move(merged))}), produced.buffer);
}

}  // namespace

std::vector<Primitive> declared_in_reverse_compute_inline() {
  using enum ValueKind;
  return {
      {.name = "reverse_compute_inline",
       .summary = "Has the block's only producer compute the block's result directly.",
       .parameters = {{"block", block}},
       .run = reverse_compute_inline},
  };
}

}  // namespace loopwright::primitives
