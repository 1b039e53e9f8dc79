#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/cuda/cuda_context.h"

namespace loopwright {

/// A launch that has not been queued.
struct RecordedLaunch {
  /// `args` points at each argument.
  RecordedLaunch(const CudaKernel& launched, const LaunchConfig& shape, void** args);
  std::vector<void*> addresses() const;
  bool operator==(const RecordedLaunch& other) const;

  const CudaKernel* kernel;
  LaunchConfig config;
  std::vector<char> arguments;  ///< One after the other.
};

/// The CUDA graphs of one function: a chain of kernels for each stream and each order of kernels
/// that its recent calls have had. Addresses, sizes and grids may change from call to call, and
/// only the nodes that they change are set anew. Any threads may use it at once.
class LaunchGraphs {
 public:
  /// With fewer launches than these a graph saves nothing, and with more it is too large to keep.
  static constexpr size_t kLeastLaunches = 4;
  static constexpr size_t kMostLaunches = 4096;

  explicit LaunchGraphs(const CudaContext& device);
  LaunchGraphs(const LaunchGraphs&) = delete;
  LaunchGraphs& operator=(const LaunchGraphs&) = delete;
  ~LaunchGraphs();

  /// Notes a call, and tells whether one like it came before. Making a graph costs more than its
  /// launches, so only then is it worth one.
  bool repeats(const std::vector<const CudaKernel*>& kernels, CudaStream stream);
  /// Queues them as one graph, or one by one if the driver has no graphs.
  void launch(std::vector<RecordedLaunch> launches, CudaStream stream);

 private:
  class Chain;
  static constexpr size_t kMostChains = 16;

  /// Moves its chain to the front, and tells whether it had one.
  bool find(const std::vector<const CudaKernel*>& kernels, CudaStream stream);

  const CudaContext& device_;
  std::mutex mutex_;
  std::list<Chain> chains_;  ///< The latest used is the first.
};

}  // namespace loopwright
