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

/// Whether there is a compiler: $LOOPWRIGHT_CC, or else `cc`.
bool has_c_compiler();

// The kernel cache spares the compiler where the sources, their headers, the compiler, what steers
// it and the CPU are the same. These throw Error(compile) with the compiler's output.

/// The source after the preprocessor.
std::string preprocess_c(const CSource& source);
/// The files that the preprocessor reads for it.
std::vector<std::string> headers_read_by(const CSource& source);
/// The bytes of an object file.
std::string compile_object(const CSource& source);
/// The bytes of a shared library for this machine.
std::string compile_library(const std::vector<CSource>& sources);

/// Loads such bytes. Throws Error(compile), naming the function if one is undefined.
SharedLibrary load_library(std::string_view image);

}  // namespace loopwright
