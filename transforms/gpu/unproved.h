#pragma once

#include "ir/function.h"

// A program may spell what lowering gives only to code that it has proved something of. So the part
// of lowering that gives it out first takes it from whatever has it.

namespace loopwright::gpu {

/// `function` with each buffer of that role in the plain scope of its kind.
Function without_role(Function function, Scope::Role role);

/// Throws if code outside a kernel calls an intrinsic that is right only among the barriers and in
/// the layouts that lowering makes for it.
void refuse_private_intrinsics(const Function& function);

}  // namespace loopwright::gpu
