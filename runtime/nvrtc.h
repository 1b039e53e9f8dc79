#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace loopwright {

struct NvrtcOptions {
  int arch = 80;       ///< 80 means sm_80.
  bool cubin = false;  ///< Machine code for a real GPU, instead of PTX with line numbers.
  std::string name = "kernel.cu";  ///< The source's name in diagnostics and in PTX's `.file`.
  /// Further flags, such as "-I/some/folder". The toolkit's own headers are always found.
  std::vector<std::string> flags;
};

struct NvrtcOutput {
  std::string image;  ///< The PTX or the cubin.
  std::string log;    ///< The warnings; empty if there are none.
};

/// True if NVRTC, which is loaded at run time, is installed.
bool nvrtc_available();

/// Compiles CUDA source. Throws Error(compile) with the log if that fails or NVRTC is missing.
NvrtcOutput compile_cuda(std::string_view source, const NvrtcOptions& options = {});

/// The image that compile_cuda gives, from the kernel cache if it is there.
std::string compile_cuda_cached(std::string_view source, const NvrtcOptions& options = {});

}  // namespace loopwright
