#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "../runtime/cuda_device.h"
#include "../runtime/error.h"

namespace loopwright {

namespace sim {
class Driver;
}

struct SimulatorOptions {
  /// As 80 for sm_80. It sets the limit of shared memory and which PTX loads.
  int compute_capability = 80;
  /// A launch is a fault once this many warp instructions pass without a thread block finishing.
  uint64_t step_budget = 50'000'000;
  /// The bytes of device memory.
  uint64_t memory_bytes = uint64_t{4} << 30;
  /// Receives what kernels print. If empty, that goes to stdout.
  std::function<void(std::string_view)> print = {};
};

/// Global memory traffic in one direction. Each warp instruction counts alone: there is no cache.
struct GlobalTraffic {
  static constexpr uint64_t kSectorBytes = 32;

  uint64_t sectors = 0;     ///< The sectors that were touched, and so moved whole.
  uint64_t bytes_used = 0;  ///< The bytes of them that some thread asked for.

  /// The share of the moved bytes that was used; 1 if none were moved.
  double efficiency() const {
    return sectors == 0
               ? 1
               : static_cast<double>(bytes_used) / static_cast<double>(sectors * kSectorBytes);
  }
};

/// Counts of events. None of them is a time.
struct SimCounters {
  uint64_t instructions = 0;     ///< PTX instructions, each counted once per warp that issues it.
  GlobalTraffic global_loads;    ///< Includes asynchronous copies.
  GlobalTraffic global_stores;   ///< Includes atomics.
  uint64_t shared_accesses = 0;  ///< Warp instructions that touch shared memory.
  uint64_t bank_conflicts = 0;   ///< The extra passes that those need.

  SimCounters& operator+=(const SimCounters& other);
};

struct LineCounters {
  /// A line of the source if the PTX has line information, else of the PTX.
  Location location;
  SimCounters counters;
};

/// The sums over the completed launches of one kernel.
struct KernelProfile {
  std::string kernel;
  uint64_t launches = 0;
  SimCounters total;
  std::vector<LineCounters> lines;  ///< Those that ran, by file and line.
};

/// A table for people, with a row for each line.
std::string to_text(const KernelProfile& profile);

/// An argument of Simulator::run.
struct SimArgument {
  /// A host tensor is passed as a pointer to a copy, and gets what the kernel wrote. For a
  /// parameter that is a structure of the tensor's size (and not of 8 bytes) it is the value.
  std::variant<std::nullptr_t, Scalar, Tensor> value;
  /// What reports call the tensor; by default "argument N", counting from 1.
  std::string name = {};
  /// Whether reading an element before the kernel has written it is a fault.
  bool uninitialized = false;
  /// If not empty, the tensor is passed as a CUtensorMap, whose copies move a box of this shape.
  std::vector<int64_t> box = {};
  /// The swizzle of that map: 0, 32, 64 or 128.
  int swizzle_bytes = 0;
};

struct SimLaunch {
  /// The kernel's symbol, or its C++ name if no other kernel has that.
  std::string kernel;
  LaunchConfig config = {};
  std::vector<SimArgument> arguments = {};
  /// What reports call the PTX.
  std::string file = "PTX";
  /// The blocks of a cluster. By default those that the kernel declares, or one.
  std::optional<std::array<int64_t, 3>> cluster = {};
};

/// A GPU in software, which executes PTX and checks it as it runs.
/// Copies of a Simulator are the same device. Any thread may use it; calls take turns.
class Simulator {
 public:
  /// Throws Error(invalid_argument) for a compute capability that is not known.
  explicit Simulator(SimulatorOptions options = {});

  /// The simulator as a GPU, for making tensors on it. That keeps it alive. A launch runs before it
  /// returns, and the device stays usable after a fault.
  CudaDevice device() const;

  /// Launches one kernel of `ptx`, cooperatively and opted into its shared memory. Gives its
  /// counts. Throws the errors that `last_error` describes, and Error(invalid_argument) for a
  /// launch that does not fit the kernel. After a throw, the tensors are as they were.
  KernelProfile run(std::string_view ptx, const SimLaunch& launch) const;

  /// The report of the latest driver call that failed. A fault has ErrorCode::fault, and its
  /// message says "race", "out of bounds", "uninitialized", "misaligned", "barrier", "deadlock",
  /// "byte count", "parity", "proxy fence", "invalid", "step budget" or "assertion". PTX that
  /// cannot be run has ErrorCode::syntax or ErrorCode::unsupported.
  std::optional<Error> last_error() const;

  /// A profile for each kernel name, in the order of their first launches.
  std::vector<KernelProfile> profiles() const;
  /// The most bytes that were allocated at one time.
  uint64_t peak_bytes() const;
  /// Forgets the profiles, and starts the peak again from what is allocated now.
  void reset_counters();

  /// Describes each allocation, module, stream, event and context that has not been released.
  std::vector<std::string> leaks() const;

 private:
  friend class sim::Driver;
  std::shared_ptr<sim::Driver> driver_;
};

}  // namespace loopwright
