#pragma once

#include <string>
#include <vector>

#include "runtime/os/shared_library.h"

namespace loopwright {

/// One translation unit of C.
struct CSource {
  std::string text;
  /// The user's file that `text` came from, for diagnostics and for its #includes. May be empty.
  std::string path;
};

/// The bytes of a shared library for this machine, made by $LOOPWRIGHT_CC or else `cc`. The kernel
/// cache spares the compiler where the sources, the compiler and the CPU are the same. Throws
/// Error(compile) with the compiler's output.
std::string compile_library(const std::vector<CSource>& sources);

/// Loads such bytes. Throws Error(compile), naming the function if one is undefined.
SharedLibrary load_library(std::string_view image);

}  // namespace loopwright
