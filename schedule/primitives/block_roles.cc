// Each step leaves a mark on a loop over thread blocks. The loops stay, and lowering proves anew
// that the blocks are independent and that the copies may run ahead, so no mark changes a result.

#include <bit>

#include "arith/access/facts.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

Path loop_over_blocks(const Call& call) {
  Path path = call.loop("loop");
  if (is_block_axis(loop_at(path).thread)) return path;
  throw refusal("needs a loop over thread blocks, and {} is none", loop_at(path).var.name())
      .with_help("bind it to an axis of blockIdx first");
}

void require_tensor_copy(const Path& path) {
  bool found = false;
  walk(path.back(), [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    found = found || (loop != nullptr && loop->marks.instruction == WarpInstruction::tma_load);
  });
  if (found) return;
  throw refusal("finds no TMA copy in loop {}", loop_at(path).var.name())
      .with_help("apply tensorize with \"tma_load\" to a fetch first");
}

void edit_roles(Call& call, const Path& path, Callback<void(BlockRoles&)> edit) {
  For loop = loop_at(path);
  edit(loop.marks.blocks);
  call.replace(path, {path.back().with(std::move(loop))});
}

void persist(Call& call) {
  const int64_t blocks = call.integer("blocks");
  if (blocks < 1 || blocks > INT32_MAX)
    throw bad_argument("`blocks` must be from 1 to {}, not {}", INT32_MAX, blocks);
  edit_roles(call, loop_over_blocks(call), [&](BlockRoles& roles) { roles.resident = blocks; });
}

void specialize_warps(Call& call) {
  const Path path = loop_over_blocks(call);
  require_tensor_copy(path);
  edit_roles(call, path, [](BlockRoles& roles) { roles.has_producer = true; });
}

void cluster(Call& call) {
  const int64_t blocks = call.integer("blocks");
  if (blocks < 1 || blocks > kMaxClusterBlocks ||
      !std::has_single_bit(static_cast<uint64_t>(blocks))) {
    throw bad_argument("`blocks` must be 1, 2, 4 or 8, not {}", blocks);
  }
  const Path path = loop_over_blocks(call);
  const For& loop = loop_at(path);
  if (loop.thread != Thread::block_x)
    throw refusal("needs the loop on blockIdx.x, and {} is not", loop.var.name());
  require_tensor_copy(path);
  Analyzer analyzer(call.function);
  enter_path(analyzer, path);
  if (!analyzer.proves(loop.range.extent % blocks == 0)) {
    throw refusal("cannot prove that the {} iterations of loop {} are a multiple of {}",
                  to_string(loop.range.extent), loop.var.name(), blocks)
        .with_help("apply pad_einsum first, with the tile of a whole cluster");
  }
  edit_roles(call, path, [&](BlockRoles& roles) { roles.cluster = blocks; });
}

}  // namespace

std::vector<Primitive> declared_in_block_roles() {
  using enum ValueKind;
  return {
      {.name = "persist",
       .summary = "Starts a fixed number of thread blocks, which take a kernel's tiles in turn.",
       .parameters = {{"loop", loop}, {"blocks", integer}},
       .run = persist},
      {.name = "specialize_warps",
       .summary = "Has a further warp make the TMA copies of a kernel, ahead of the others.",
       .parameters = {{"loop", loop}},
       .run = specialize_warps},
      {.name = "cluster",
       .summary = "Has neighbouring thread blocks share the TMA copies that they have in common.",
       .parameters = {{"loop", loop}, {"blocks", integer}},
       .run = cluster},
  };
}

}  // namespace loopwright::primitives
