#pragma once

#include <optional>
#include <unordered_map>

#include "transforms/pass.h"

namespace loopwright {

/// A function at the stages of a pipeline from which its memory can be read.
struct StagedMemory {
  /// The last stage at which the buffers still have their ranks and their own storage.
  Function planned;
  /// The last before any pass gave copies to an extern function.
  Function copying;
  bool has_blocks = true;  ///< Of `planned`.
  /// What each compacted buffer was before.
  std::unordered_map<Buffer, Buffer> declared_as;

  struct Slot {
    Buffer buffer;
    int64_t offset = 0;
  };
  /// Where plan_on_chip put the buffers, in order of declaration.
  std::vector<Slot> slots;
  /// The largest arena of each scope.
  std::unordered_map<std::string, int64_t> arena_bytes;
};

/// Runs the passes of `pipeline` as far as they decide on memory.
StagedMemory stage_memory(const Function& function, const Pipeline& pipeline, PassContext& context);

/// Every buffer that an Alloc declares, in order.
std::vector<Buffer> temporaries_of(const Function& function);

}  // namespace loopwright
