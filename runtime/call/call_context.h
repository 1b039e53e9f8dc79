#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/call/abi.h"
#include "runtime/call/rehearsal.h"
#include "runtime/callback.h"
#include "runtime/cpu/host_heap.h"
#include "runtime/cuda/launch_graph.h"
#include "runtime/os/interruption.h"

namespace loopwright {

/// What the device's clock says of one call, in seconds.
struct DeviceTimes {
  double kernels = 0;
  double transfers = 0;
};

/// What one call of generated code may use.
struct CallResources {
  HostHeap& heap;
  int workers = 1;
  /// Does what RuntimeAbi::call does. It may throw.
  Callback<void(int function, void** args, void* result)> call;
  const std::shared_ptr<const CheckSites>& sites;
  const CudaContext* device = nullptr;
  std::span<const CudaKernel> kernels;
  CudaStream stream = nullptr;
  DeviceTimes* times = nullptr;  ///< If set, each launch and transfer is timed with events.
  CodeRange abandonable = {};    ///< The generated code, if an interruption may cut it short.
  /// If set, the host program only queues work, and a call that repeats is queued as one graph.
  LaunchGraphs* graphs = nullptr;
};

/// The runtime's side of one call of generated code. It frees what is still allocated when it is
/// destroyed, and allocates nothing on its own account unless there is a device.
class CallContext : private RuntimeAbi {
 public:
  explicit CallContext(const CallResources& resources);
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;
  ~CallContext();

  /// Calls `entry`, and throws what made it fail. Kernels may still be running afterwards, unless
  /// the call copied between the host and the device or is timed.
  void run(EntryPoint entry, void* const* args, void** results);
  /// Takes an allocation of this call out of its care, and returns the new owner.
  std::shared_ptr<const void> release(void* pointer, bool on_device);

 private:
  struct Interval {
    std::shared_ptr<CuEventTag> start;
    std::shared_ptr<CuEventTag> end;
    double* total;
  };

  /// A call that becomes a graph. Its temporaries are all in one allocation.
  struct Replay {
    Rehearsal plan;
    CuDevicePtr workspace = 0;
    size_t allocations = 0;
    std::vector<RecordedLaunch> launches = {};
  };

  static CallContext& self(const RuntimeAbi* rt);
  /// Runs `action`, and keeps its exception from unwinding through C. Returns 1 if there was one.
  int guarded(Callback<void()> action) noexcept;
  void timed(double DeviceTimes::*total, Callback<void()> enqueue);
  void synchronize();

  void consider_replay(EntryPoint entry, void* const* args, void** results);
  CuDevicePtr allocate_on_device(int64_t bytes, const char* name);
  void* allocate_on_host(int64_t bytes, const char* name);
  void free_on_host(void* pointer);
  int run_in_parallel(int64_t count, Task task, void* closure);
  void transfer(void* to, const void* from, size_t bytes, int direction);
  void start_kernel(int kernel, const int64_t* dims, int64_t shared_bytes, void** args);

  const CallResources& resources_;
  Interruptible::State* const interruptible_ = current_interruptible();
  std::atomic<bool> callback_threw_ = false;
  std::mutex mutex_;  ///< Guards the next two, which tasks reach too.
  std::unique_ptr<HostArena> arena_;
  std::exception_ptr error_;
  std::vector<CuDevicePtr> device_blocks_;
  std::optional<FaultRecord> faults_;  ///< Of the kernels launched since the last synchronization.
  std::optional<Replay> replay_;
  std::vector<Interval> intervals_;
  std::vector<int> running_;        ///< The kernels launched since the last synchronization.
  bool reads_host_memory_ = false;  ///< A queued copy may.
};

}  // namespace loopwright
