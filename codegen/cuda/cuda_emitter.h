#pragma once

#include <span>
#include <string>

#include "codegen/cuda/device_module.h"

namespace loopwright {

/// The CUDA source of the Launches of a lowered function. It includes nothing. `linked` is the text
/// of the user's CUDA files, which must define each extern function that CUDA itself lacks.
DeviceModule emit_cuda(const Function& lowered, std::span<const std::string> linked);

}  // namespace loopwright
