#include "runtime/call/rehearsal.h"

#include <algorithm>

namespace loopwright {
namespace {

/// That of the driver's own allocations.
constexpr int64_t kWorkspaceAlignment = 256;
/// The address of allocation number n is n + 1 times this.
constexpr int64_t kLargestRehearsed = int64_t{1} << 40;

class EmptyStage : public RuntimeAbi {
 public:
  struct Life {
    int64_t bytes;
    size_t end = 0;  ///< The allocations made before it was freed; 0 if it never was.
  };

  EmptyStage(std::span<const CudaKernel> kernels, size_t most)
      : RuntimeAbi(), kernels_(kernels), most_(most) {
    workers = 1;
    alloc = [](const RuntimeAbi*, int64_t, const char*) -> void* { return nullptr; };
    copy = [](const RuntimeAbi*, void*, const void*, int64_t, int) { return 1; };
    fail = [](const RuntimeAbi* rt, int, int64_t, int64_t) { self(rt).failed = true; };
    device_faults = [](const RuntimeAbi* rt) -> void* { return &self(rt); };
    tensor_map = [](const RuntimeAbi*, void*, const void*, const int64_t*) { return 0; };
    device_alloc = [](const RuntimeAbi* rt, int64_t bytes, const char*) -> void* {
      EmptyStage& stage = self(rt);
      if (bytes >= kLargestRehearsed || stage.lives.size() > 4 * stage.most_) return nullptr;
      stage.lives.push_back({(bytes / kWorkspaceAlignment + 1) * kWorkspaceAlignment});
      return reinterpret_cast<void*>(std::ssize(stage.lives) * kLargestRehearsed);
    };
    device_free = [](const RuntimeAbi* rt, void* pointer) {
      std::vector<Life>& all = self(rt).lives;
      all[device_address(pointer) / kLargestRehearsed - 1].end = all.size();
    };
    launch = [](const RuntimeAbi* rt, int kernel, const int64_t* dims, int64_t, void**) {
      EmptyStage& stage = self(rt);
      if (*std::min_element(dims, dims + 6) > 0) stage.launches.push_back(&stage.kernels_[kernel]);
      return stage.launches.size() > stage.most_ ? 1 : 0;
    };
  }

  std::vector<Life> lives;
  std::vector<const CudaKernel*> launches;
  bool failed = false;

 private:
  static EmptyStage& self(const RuntimeAbi* rt) {
    return *static_cast<EmptyStage*>(const_cast<RuntimeAbi*>(rt));
  }

  std::span<const CudaKernel> kernels_;
  size_t most_;
};

}  // namespace

std::optional<Rehearsal> Rehearsal::of(EntryPoint entry, void* const* args, void** results,
                                       std::span<const CudaKernel> kernels, size_t most) {
  EmptyStage stage(kernels, most);
  if (entry(&stage, args, results) != 0 || stage.failed) return std::nullopt;
  Rehearsal plan = {std::move(stage.launches)};
  // Each takes the lowest gap that holds it.
  std::vector<size_t> live;  // In the order of their offsets.
  for (size_t at = 0; at < stage.lives.size(); ++at) {
    const EmptyStage::Life& life = stage.lives[at];
    if (life.end == 0) {
      plan.offsets.push_back(kOutlives);
      continue;
    }
    std::erase_if(live, [&](size_t other) { return stage.lives[other].end <= at; });
    int64_t offset = 0;
    auto next = live.begin();
    for (; next != live.end() && plan.offsets[*next] - offset < life.bytes; ++next)
      offset = plan.offsets[*next] + stage.lives[*next].bytes;
    live.insert(next, at);
    plan.offsets.push_back(offset);
    plan.workspace_bytes = std::max(plan.workspace_bytes, offset + life.bytes);
  }
  return plan;
}

}  // namespace loopwright
