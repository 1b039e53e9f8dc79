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

/// The same with the elements in a file: a header of 64 bytes, and then each array, aligned.
struct ConstantsFile {
  std::string bytes;
  std::string table;  ///< The C that declares `lw_constants`, which loading the file fills in.
};
ConstantsFile constants_file(const std::vector<Constant>& constants);

}  // namespace loopwright
