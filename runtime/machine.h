#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

// What is known of a machine. A Target carries one, and the automatic schedules, lowering, the
// compilers' flags, the launcher and the simulator all read it here.

namespace loopwright {

/// A processor with vector registers and caches.
struct CpuMachine {
  /// This machine, detected once. The environment variable LOOPWRIGHT_ISA may name a lesser
  /// instruction set, such as "avx2"; one that the CPU lacks throws Error(invalid_argument).
  static CpuMachine host();

  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = 32 << 10;  ///< The data caches of one core.
  int64_t l2_bytes = 1 << 20;
  /// How many the work is cut up for. Any number may then run it. The host has one for each core
  /// that the process may use, given its affinity and its quota.
  int threads = 1;
  int64_t l3_bytes = 8 << 20;  ///< The cache that the cores share.
  /// These two are for reports, and refer to text that outlives the description.
  std::string_view name = "CPU";
  std::string_view isa = "generic";  ///< Or "avx512", "avx2", "sse2" or "neon".

  /// Whether its vectors are so wide that it has masked loads and stores.
  constexpr bool has_masks() const { return vector_bytes >= 32; }
  /// Throws Error(invalid_argument) unless each number is positive.
  void check() const;
  bool operator==(const CpuMachine&) const = default;
};

/// An NVIDIA GPU. What is not given follows from the compute capability, so the defaults are those
/// of an A100.
struct GpuMachine {
  // What all of them have in common.
  static constexpr int kWarpSize = 32;
  static constexpr int kWidestAccess = 16;  ///< In bytes.
  static constexpr int kMaxThreads = 1024;  ///< Of one block.
  static constexpr std::array<int64_t, 3> kMaxBlock = {kMaxThreads, kMaxThreads, 64};
  static constexpr std::array<int64_t, 3> kMaxGrid = {INT32_MAX, 65535, 65535};
  /// A kernel that needs more shared memory has to ask for it at its launch.
  static constexpr int64_t kStaticSharedBytes = 48 << 10;

  struct Architecture {
    int compute_capability;
    int64_t shared_kibibytes;
  };
  static constexpr Architecture kArchitectures[] = {
      {70, 96}, {72, 96},  {75, 64},   {80, 163},  {86, 99},   {87, 163}, {88, 99},
      {89, 99}, {90, 227}, {100, 227}, {103, 227}, {110, 227}, {120, 99}, {121, 99}};

  /// An architecture that is not listed gets what every one has.
  static constexpr int64_t shared_bytes_of(int capability) {
    for (const Architecture& known : kArchitectures) {
      if (known.compute_capability == capability) return known.shared_kibibytes << 10;
    }
    return kStaticSharedBytes;
  }
  /// Throws Error(invalid_argument) unless `name` is like "sm_80" or "sm_90a".
  static GpuMachine of(std::string_view name);

  int compute_capability = 80;                                 ///< As 80 for sm_80.
  int64_t shared_bytes = shared_bytes_of(compute_capability);  ///< The most that a block may have.
  /// Tiles shrink, and sums are split, until all have work. The default is an A100's or an H100's;
  /// Target::cuda() asks the driver.
  int multiprocessors = compute_capability < 90 ? 108 : 132;
  int vector_bytes = kWidestAccess;  ///< The widest access that lowering makes.
  char suffix = 0;  ///< The `a` of sm_90a or the `f` of sm_100f, if its name has one.

  /// Whether code may use wgmma, TMA and the rest of what only sm_90a has.
  constexpr bool has_wgmma() const { return compute_capability == 90 && suffix == 'a'; }
  /// Whether a device like this one has every instruction that code for `target` may use.
  constexpr bool runs_code_for(const GpuMachine& target) const {
    if (target.suffix == 'a') return compute_capability == target.compute_capability;
    return compute_capability >= target.compute_capability &&
           (target.suffix != 'f' || compute_capability / 10 == target.compute_capability / 10);
  }

  /// What of() reads.
  std::string arch() const;
  /// Throws Error(invalid_argument) unless each number is positive.
  void check() const;
  bool operator==(const GpuMachine&) const = default;
};

using Machine = std::variant<CpuMachine, GpuMachine>;

}  // namespace loopwright
