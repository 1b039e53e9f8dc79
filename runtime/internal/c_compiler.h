#pragma once

#include <string>
#include <vector>

#include "loopwright/runtime/internal/shared_library.h"

namespace loopwright {

/// One translation unit of C.
struct CSource {
  std::string text;
  /// The user's file that `text` came from, for diagnostics and for its #includes. May be empty.
  std::string path;
};

/// The flags that generated C is written for, the instruction set aside.
std::vector<std::string> generated_c_flags();

/// Builds `sources` for this machine with $LOOPWRIGHT_CC, or else `cc`, and loads the result. The
/// kernel cache spares the compiler where the sources, the compiler and the CPU are the same.
/// Throws Error(compile) with the compiler's output, or with the name of an undefined function.
SharedLibrary build_library(const std::vector<CSource>& sources);

}  // namespace loopwright
