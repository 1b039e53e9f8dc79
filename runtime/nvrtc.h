#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace loopwright {

struct NvrtcOptions {
  int compute_capability = 80;  ///< As 80 for sm_80.
  char suffix = 0;              ///< The `a` of sm_90a.
  bool cubin = false;           ///< Machine code for a real GPU, instead of PTX with line numbers.
  std::string name = "kernel.cu";  ///< The source's name in diagnostics and in PTX's `.file`.
  /// Further flags, such as "-I/some/folder". The toolkit's own headers are always found.
  std::vector<std::string> flags = {};
  /// Uses the kernel cache, from which an image comes without its log. Source that has flags or
  /// includes headers of its own is never cached, as the cache could not tell when they change.
  bool cache = false;
  int release = 0;  ///< The version of the NVRTC to use; by default the first that is found.
};

struct NvrtcRelease {
  int version = 0;                 ///< As 12040 for 12.4.
  std::vector<int> architectures;  ///< Those that it compiles for, as 80 for sm_80.
};

struct NvrtcOutput {
  std::string image;  ///< The PTX or the cubin.
  std::string log;    ///< The warnings; empty if there are none.
};

/// True if NVRTC, which is loaded at run time, is installed.
bool nvrtc_available();
/// Those that are installed, in the order in which they are looked for.
std::vector<NvrtcRelease> nvrtc_releases();

/// Compiles CUDA source. Throws Error(compile) with the log if that fails or NVRTC is missing.
NvrtcOutput compile_cuda(std::string_view source, const NvrtcOptions& options = {});

}  // namespace loopwright
