#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace loopwright {

struct NvrtcOptions {
  int compute_capability = 80;  ///< As 80 for sm_80.
  bool cubin = false;           ///< Machine code for a real GPU, instead of PTX with line numbers.
  std::string name = "kernel.cu";  ///< The source's name in diagnostics and in PTX's `.file`.
  /// Further flags, such as "-I/some/folder". The toolkit's own headers are always found.
  std::vector<std::string> flags = {};
  /// Uses the kernel cache, from which an image comes without its log. Source that has flags or
  /// includes headers of its own is never cached, as the cache could not tell when they change.
  bool cache = false;
};

struct NvrtcOutput {
  std::string image;  ///< The PTX or the cubin.
  std::string log;    ///< The warnings; empty if there are none.
};

/// True if NVRTC, which is loaded at run time, is installed.
bool nvrtc_available();

/// Compiles CUDA source. Throws Error(compile) with the log if that fails or NVRTC is missing.
NvrtcOutput compile_cuda(std::string_view source, const NvrtcOptions& options = {});

}  // namespace loopwright
