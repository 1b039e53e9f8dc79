#pragma once

#include <span>
#include <vector>

#include "runtime/error.h"
#include "runtime/nvrtc.h"

// Which of the installed NVRTCs compiles for a device, and to what. A cubin is for one
// architecture, and loads in any driver of its major release or a later one. PTX runs on every
// later architecture, and needs a driver that is no older than its compiler.

namespace loopwright {

/// What has to run the code.
struct CodeConsumer {
  int compute_capability = 0;
  char suffix = 0;         ///< That which the code asks for.
  int driver_version = 0;  ///< As 12040 for a driver of CUDA 12.4.
  bool takes_cubin = true;
};

/// The ways to compile for it, the best first. One names an earlier architecture, or no suffix, if
/// its NVRTC does not know the consumer's.
std::vector<NvrtcOptions> code_choices(const CodeConsumer& consumer,
                                       std::span<const NvrtcRelease> releases);

/// Says why there is none.
Error no_code_choice(const CodeConsumer& consumer, std::span<const NvrtcRelease> releases);

}  // namespace loopwright
