#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/call/abi.h"
#include "runtime/cuda/cuda_context.h"

namespace loopwright {

/// What one call of a host program will ask of the device.
struct Rehearsal {
  static constexpr int64_t kOutlives = -1;

  /// Runs `entry` with nothing behind it, so it must have no effect but through the runtime. Gives
  /// nothing if it does more than allocate, free and launch on the device, or launches more than
  /// `most` kernels.
  static std::optional<Rehearsal> of(EntryPoint entry, void* const* args, void** results,
                                     std::span<const CudaKernel> kernels, size_t most);

  std::vector<const CudaKernel*> launches;  ///< Those whose grids are not empty.
  /// For each allocation in turn, its place in one workspace, or kOutlives if it is never freed.
  std::vector<int64_t> offsets;
  int64_t workspace_bytes = 0;
};

}  // namespace loopwright
