// Like a loop's kind, the mark says how the loop runs and not what it computes. Later steps may
// change the body, so lowering finds the fetches anew.

#include "arith/access/dependence.h"
#include "arith/access/pipeline.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void software_pipeline(Call& call) {
  const Path path = call.loop("loop");
  const int64_t stages = call.integer("stages");
  if (stages < 1 || stages > kMaxPipelineStages) {
    throw bad_argument("`stages` must be from 1 to {}, not {}", kMaxPipelineStages, stages);
  }
  For loop = loop_at(path);
  loop.marks.pipeline_stages = stages;
  if (stages > 1) {
    if (loop.kind != LoopKind::serial && loop.kind != LoopKind::unrolled) {
      throw refusal("needs a loop whose iterations run in order, and {} is none", loop.var.name());
    }
    const Views views(call.function.root);
    const std::vector<Buffer> own = private_buffers(call.function, views, path);
    if (leading_fetches(path.back(), views, own).statements.empty()) {
      throw refusal("finds nothing in loop {} that can run ahead", loop.var.name())
          .with_help(
              "the loop must fill a shared buffer that only this iteration uses, from "
              "what the loop does not write: apply cache_read and compute_at first");
    }
  }
  call.replace(path, {path.back().with(std::move(loop))});
}

}  // namespace

std::vector<Primitive> declared_in_software_pipeline() {
  using enum ValueKind;
  return {
      {.name = "software_pipeline",
       .summary = "Has a loop's fetches into shared memory run ahead of their uses.",
       .parameters = {{"loop", loop}, {"stages", integer}},
       .run = software_pipeline},
  };
}

}  // namespace loopwright::primitives
