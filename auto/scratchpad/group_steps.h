#pragma once

#include "auto/scratchpad/layout.h"

namespace loopwright::automatic::scratchpad {

/// Takes the steps that give a group its layout in `scope`, and notes them. Returns a block in the
/// group's nest. Throws if a step is refused.
BlockRef take_steps(const Planner& planner, const Group& group, const Room& room,
                    const Layout& layout, const Scope& scope);

/// How a step names one of the buffers that a block reads, or writes.
BufferRef buffer_ref(const Schedule& schedule, const BlockRef& block, const Buffer& buffer,
                     BufferRef::Side side);

}  // namespace loopwright::automatic::scratchpad
