#include "loopwright/ir/intrinsic.h"

namespace loopwright {
namespace {

constexpr IntrinsicInfo kIntrinsics[] = {
    // Waits for every thread of the block, and orders their memory accesses.
    {.name = "sync_threads", .threads = 0, .effect = true},
};

}  // namespace

const IntrinsicInfo* find_intrinsic(std::string_view name) {
  for (const IntrinsicInfo& info : kIntrinsics) {
    if (info.name == name) return &info;
  }
  return nullptr;
}

}  // namespace loopwright
