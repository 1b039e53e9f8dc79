#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace loopwright {

/// What schedules and the C compiler need to know about this machine's CPU.
struct HostFeatures {
  std::string name;  ///< The model, for reports.
  std::string isa;   ///< "avx512", "avx2", "sse2", "neon" or "generic".
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = 32 << 10;  ///< The data cache of one core.
  int64_t l2_bytes = 1 << 20;
  int64_t l3_bytes = 8 << 20;
  int cores = 1;  ///< Those that the process may use, given its affinity and its quota.
  std::vector<std::string> c_flags;  ///< What makes `cc` use `isa`.
  std::string fingerprint;           ///< Equal on machines that can run each other's native code.
};

/// This machine's features, detected once. The environment variable LOOPWRIGHT_ISA may name a
/// lesser instruction set, such as "avx2"; one that the CPU lacks throws Error(invalid_argument).
const HostFeatures& host_features();

}  // namespace loopwright
