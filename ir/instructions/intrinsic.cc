#include "ir/instructions/intrinsic.h"

namespace loopwright {
namespace {

constexpr IntrinsicInfo kIntrinsics[] = {
    // Waits for every thread of the block, and orders their memory accesses.
    {.name = "sync_threads", .threads = 0, .effect = true},
    // (lanes, value, n): the value of the lane n above this one, or of this one's number xor n. All
    // the lanes of the warp that the uint32 mask names must call it together.
    {.name = "shuffle_down", .arguments = "vvv", .threads = 32, .effect = true},
    {.name = "shuffle_xor", .arguments = "vvv", .threads = 32, .effect = true},
    // (bytes, to, from, taken): starts to copy a constant 4, 8 or 16 aligned bytes from global to
    // shared memory, or to write zeros unless `taken`. A commit makes a group of this thread's new
    // copies, and a wait ends all but a constant number of its latest groups.
    {.name = "copy_async", .arguments = "vwrv", .effect = true, .async = true},
    {.name = "commit_copies", .effect = true},
    {.name = "wait_for_copies", .arguments = "v", .effect = true},
    // (transposed, fragment, row): this lane's four registers of four 8 x 8 matrices in shared
    // memory. Each lane names one row of 16 bytes.
    {.name = "ldmatrix", .arguments = "vwr", .threads = 32, .effect = true},
    // (c, a, b): adds a product to a tile of 16 x 16. Each points to this lane's part of a tile.
    {.name = "mma_float16", .arguments = "xrr", .threads = 32, .effect = true},
    {.name = "mma_bfloat16", .arguments = "xrr", .threads = 32, .effect = true},
    {.name = "mma_int8", .arguments = "xrr", .threads = 32, .effect = true},
    // See bounds_check.h.
    {.name = "in_bounds", .arguments = "vvvvvv", .check = true},
    {.name = "stop", .effect = true},
    // See ir/calls/inline.h.
    {.name = "require", .arguments = "vv", .effect = true},
};

}  // namespace

const IntrinsicInfo* find_intrinsic(std::string_view name) {
  for (const IntrinsicInfo& info : kIntrinsics) {
    if (info.name == name) return &info;
  }
  return nullptr;
}

}  // namespace loopwright
