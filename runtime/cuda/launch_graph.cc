#include "runtime/cuda/launch_graph.h"

#include <algorithm>
#include <utility>

#include "runtime/cuda/primary_context.h"

namespace loopwright {

RecordedLaunch::RecordedLaunch(const CudaKernel& launched, const LaunchConfig& shape, void** args)
    : kernel(&launched), config(shape) {
  for (const int bytes : launched.argument_bytes) {
    const auto* value = static_cast<const char*>(*args++);
    arguments.insert(arguments.end(), value, value + bytes);
  }
}

std::vector<void*> RecordedLaunch::addresses() const {
  std::vector<void*> found;
  char* next = const_cast<char*>(arguments.data());
  for (const int bytes : kernel->argument_bytes) found.push_back(std::exchange(next, next + bytes));
  return found;
}

bool RecordedLaunch::operator==(const RecordedLaunch& other) const {
  return kernel == other.kernel && config.grid == other.config.grid &&
         config.block == other.config.block && config.shared_bytes == other.config.shared_bytes &&
         arguments == other.arguments;
}

class LaunchGraphs::Chain {
 public:
  Chain(PrimaryContext& primary, std::vector<const CudaKernel*> order, CudaStream on)
      : kernels(std::move(order)), stream(on), primary_(primary) {}
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain() { clear(); }

  /// Returns false, with nothing queued, if the driver has no graphs.
  bool launch(std::vector<RecordedLaunch>& launches) {
    const PrimaryContext::Current cuda(primary_);
    if (exec_ == nullptr && !instantiate(launches)) return false;
    for (size_t at = 0; at < launches.size(); ++at) {
      if (launches[at] == held_[at]) continue;
      std::vector<void*> args = launches[at].addresses();
      const CuKernelNodeParams node = node_for(launches[at], args);
      primary_.check(cuda->graph_exec_kernel_node_set_params(exec_, nodes_[at], &node),
                     "kernel \"{}\"", launches[at].kernel->name);
      held_[at] = std::move(launches[at]);
    }
    primary_.check(cuda->graph_launch(exec_, stream), "the graph of {} kernels from \"{}\" on",
                   kernels.size(), kernels[0]->name);
    return true;
  }

  const std::vector<const CudaKernel*> kernels;
  CUstream_st* const stream;

 private:
  CuKernelNodeParams node_for(const RecordedLaunch& launch, std::vector<void*>& args) {
    return primary_.prepare(*launch.kernel, launch.config, args.data());
  }

  bool instantiate(const std::vector<RecordedLaunch>& launches) {
    clear();
    CudaDriver& driver = *primary_.driver;
    const auto is_supported = [&](CuResult result) {
      if (result == CuResult::not_supported) return false;
      primary_.check(result, "making a graph");
      return true;
    };
    if (!is_supported(driver.graph_create(&graph_, 0))) return false;
    for (const RecordedLaunch& launch : launches) {
      std::vector<void*> args = launch.addresses();
      const CuKernelNodeParams node = node_for(launch, args);
      CuGraphNode added = nullptr;
      const CuGraphNode* before = nodes_.empty() ? nullptr : &nodes_.back();
      if (!is_supported(
              driver.graph_add_kernel_node(&added, graph_, before, nodes_.empty() ? 0 : 1, &node)))
        return false;
      nodes_.push_back(added);
    }
    held_ = launches;
    return is_supported(driver.graph_instantiate(&exec_, graph_, 0));
  }

  /// The driver keeps a graph that is still running until it ends.
  void clear() {
    if (graph_ == nullptr) return;
    const PrimaryContext::Current cuda(primary_);
    if (exec_ != nullptr) cuda->graph_exec_destroy(std::exchange(exec_, nullptr));
    cuda->graph_destroy(std::exchange(graph_, nullptr));
    nodes_.clear();
  }

  PrimaryContext& primary_;
  CuGraph graph_ = nullptr;  ///< Its nodes name those of `exec_`.
  CuGraphExec exec_ = nullptr;
  std::vector<CuGraphNode> nodes_;
  std::vector<RecordedLaunch> held_;  ///< What the nodes are set to.
};

LaunchGraphs::LaunchGraphs(const CudaContext& device) : device_(device) {}
LaunchGraphs::~LaunchGraphs() = default;

bool LaunchGraphs::repeats(const std::vector<const CudaKernel*>& kernels, CudaStream stream) {
  const std::lock_guard lock(mutex_);
  return find(kernels, stream);
}

void LaunchGraphs::launch(std::vector<RecordedLaunch> launches, CudaStream stream) {
  std::vector<const CudaKernel*> kernels;
  kernels.reserve(launches.size());
  for (const RecordedLaunch& launch : launches) kernels.push_back(launch.kernel);
  const std::lock_guard lock(mutex_);
  find(kernels, stream);
  if (chains_.front().launch(launches)) return;
  for (const RecordedLaunch& launch : launches)
    device_.launch(*launch.kernel, launch.config, launch.addresses().data(), stream);
}

bool LaunchGraphs::find(const std::vector<const CudaKernel*>& kernels, CudaStream stream) {
  const auto found = std::ranges::find_if(
      chains_, [&](const Chain& one) { return one.stream == stream && one.kernels == kernels; });
  if (found != chains_.end()) {
    chains_.splice(chains_.begin(), chains_, found);
    return true;
  }
  if (chains_.size() == kMostChains) chains_.pop_back();
  chains_.emplace_front(device_.primary(), kernels, stream);
  return false;
}

}  // namespace loopwright
