#pragma once

#include <string>
#include <string_view>

#include "../ir/function.h"

// Programs in other languages. docs/guides/mlir.md says what is taken.

namespace loopwright {

/// The functions of an MLIR module that no other calls. Their parameters are arg0, arg1 and so on,
/// and their results result0, result1. Unless the text is in the generic form, with no named
/// operation of linalg, it goes through mlir-opt. Errors give their place in `file`.
Module module_from_mlir(std::string_view text, const std::string& file = "<text>");

/// Reads TVMScript, JSON or MLIR, whichever the text is.
Module read_module(std::string_view text, const std::string& file = "<text>");
/// The same for a file; "-" is standard input.
Module read_module_file(const std::string& path);

}  // namespace loopwright
