#pragma once

#include <string>
#include <vector>

#include "ir/function.h"

// Generated code knows no constants: it takes them as parameters, after the others.

namespace loopwright {

/// `lowered` with its constants as its last parameters. For a GPU they are on the device.
Function with_constants_as_params(Function lowered, bool on_device);

/// C that defines the elements of each constant, and `lw_constants`, the array of their addresses
/// and lengths.
std::string constant_arrays(const std::vector<Constant>& constants);

}  // namespace loopwright
