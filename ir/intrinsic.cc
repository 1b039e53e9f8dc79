#include "loopwright/ir/intrinsic.h"

namespace loopwright {
namespace {

constexpr IntrinsicInfo kIntrinsics[] = {
    // Waits for every thread of the block, and orders their memory accesses.
    {.name = "sync_threads", .threads = 0, .effect = true},
    // (lanes, value, n): the value of the lane n above this one, or of this one's number xor n. All
    // the lanes of the warp that the uint32 mask names must call it together.
    {.name = "shuffle_down", .arguments = "vvv", .threads = 32, .effect = true},
    {.name = "shuffle_xor", .arguments = "vvv", .threads = 32, .effect = true},
};

}  // namespace

const IntrinsicInfo* find_intrinsic(std::string_view name) {
  for (const IntrinsicInfo& info : kIntrinsics) {
    if (info.name == name) return &info;
  }
  return nullptr;
}

}  // namespace loopwright
