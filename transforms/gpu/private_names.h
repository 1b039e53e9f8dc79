#pragma once

#include <string_view>

#include "ir/function.h"

// The scopes and annotations by which one part of lowering tells another what it has proved. A
// program may spell any of them, so the part that gives one out first takes it from whatever has
// it.

namespace loopwright::gpu {

/// The scope of a fragment's registers. Their first dimension is the lane, until it is dropped.
inline constexpr const char* kFragmentScope = "local.fragment";
/// The scope of a buffer whose every store is followed by a wait before anything else touches it.
inline constexpr const char* kInFlightScope = "shared.in_flight";
/// The scope of a parameter whose argument is on the GPU already.
inline constexpr const char* kOnDeviceScope = "global.device";

/// Annotations of the function: the names of the parameters to copy to the GPU, and back.
inline constexpr const char* kUploads = "loopwright.uploads";
inline constexpr const char* kDownloads = "loopwright.downloads";

/// `function` with each buffer of the scope `name` in the plain scope of that kind.
Function without_scope(Function function, std::string_view name);

/// Throws if code outside a kernel calls an intrinsic that is right only among the barriers and in
/// the layouts that lowering makes for it.
void refuse_private_intrinsics(const Function& function);

}  // namespace loopwright::gpu
