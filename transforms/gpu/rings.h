#pragma once

#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// A kernel whose fetched tiles pass through rings of slots, in the order that it runs.
struct RingKernel {
  Body start;     ///< Declares the rings, and prepares their mbarriers.
  Body producer;  ///< The copies, for one thread. Empty if the consumers make them too.
  Body consumer;
  Body end;
  int64_t cluster = 1;  ///< 1 unless some copy is shared.
};

/// `body` is that of a launch with those axes. The roles must suit them.
RingKernel with_rings(const std::vector<LaunchAxis>& axes, const Body& body,
                      const BlockRoles& roles);

/// Whether the launch has been through all of lowering, which may run on it again. Its barriers
/// are then in place, and its axes count the producer too.
bool has_finished_rings(const Stmt& launch);

}  // namespace loopwright::gpu
