#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cuda_device.h"

namespace loopwright::kit {

/// A kernel that shows what one instruction does, with its data. It is named `probe`, and takes the
/// addresses of the input and of the output, which starts as zeros.
struct Probe {
  std::string name;
  std::string arch = "sm_75";  ///< The first that has it.
  std::string ptx = {};
  int threads = 128;
  int blocks = 1;
  std::string input = {};
  int output_bytes = 0;
  /// If not empty, it also takes a tensor map of this shape, as for RuntimeAbi::tensor_map.
  std::vector<int64_t> map = {};
  bool maps_output = false;
  /// For an approximation: the output is float32, and may differ by this much times 1 + its size.
  double tolerance = 0;
};

struct ProbeFamily {
  const char* name;
  std::vector<Probe> (*make)();
};
const std::vector<ProbeFamily>& probe_families();
std::vector<Probe> integer_probes();
std::vector<Probe> float_probes();
std::vector<Probe> matrix_probes();
std::vector<Probe> warpgroup_probes();
std::vector<Probe> copy_probes();

/// The output.
std::string run_probe(const Probe& probe, const CudaDevice& device);

/// What a device gave for a probe. It holds all of the probe, so it outlasts changes to the tables.
struct Recording {
  std::string device;
  int compute_capability = 0;
  Probe probe;
  std::string output;

  std::string to_line() const;
  static Recording of_line(std::string_view line);
  /// How the simulator's output differs from this one, or why it has none. Empty if it agrees.
  std::string disagreement() const;
};

// ---- For writing probes.

/// A kernel around `body`. It has the registers h0-3, w0-3, r0-63, d0-3, `at` and `p`, the
/// addresses `from` and `to`, its thread's number `id`, and `shared_bytes` at the address `room`.
std::string kernel_around(const Probe& probe, std::string_view body, int shared_bytes = 0,
                          std::string_view directives = "");
/// As "{r4, r5}".
std::string registers(int first, int count);
/// Each thread moves its own `count` words, in an array that starts `offset` bytes in.
std::string load_registers(int first, int count, size_t offset);
std::string store_registers(int first, int count);
/// The threads copy the start of the input to `room`, or the start of `room` to the output. The
/// first ends with a barrier.
std::string fill_room(const Probe& probe, int bytes);
std::string dump_room(const Probe& probe, int bytes);

enum class Spread : uint8_t {
  moderate,  ///< Floats from 1/16 to 16 in size, and any integers.
  awkward,   ///< Also zeros, infinities, NaNs, subnormals, ties and the ends of ranges.
};
/// `bytes` of elements of a PTX type, such as "f16" or "s8". The same seed gives the same.
std::string elements(std::string_view type, size_t bytes, Spread spread, uint64_t seed = 1);

/// `body` on the operands 1 to 3, which h, w and d each hold the start of. It sets h0, w0 or d0.
Probe scalar_probe(std::string body, std::string_view type, std::string arch = "sm_75",
                   double tolerance = 0);

}  // namespace loopwright::kit
