#include "runtime/call/call_context.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>
#include <utility>

#include "runtime/cpu/thread_pool.h"
#include "runtime/error.h"

namespace loopwright {

CallContext::CallContext(const CallResources& resources) : resources_(resources) {
  workers = resources.workers;
  alloc = [](const RuntimeAbi* rt, int64_t bytes, const char* name) {
    return self(rt).allocate_on_host(bytes, name);
  };
  free = [](const RuntimeAbi* rt, void* pointer) { self(rt).free_on_host(pointer); };
  parallel_for = [](const RuntimeAbi* rt, int64_t count, Task task, void* closure) {
    return self(rt).run_in_parallel(count, task, closure);
  };
  device_alloc = [](const RuntimeAbi* rt, int64_t bytes, const char* name) -> void* {
    CallContext& context = self(rt);
    CuDevicePtr pointer = 0;
    context.guarded([&] { pointer = context.allocate_on_device(bytes, name); });
    return reinterpret_cast<void*>(pointer);
  };
  device_free = [](const RuntimeAbi* rt, void* pointer) {
    CallContext& context = self(rt);
    if (context.replay_) return;
    std::erase(context.device_blocks_, device_address(pointer));
    context.resources_.device->free(device_address(pointer), context.resources_.stream);
  };
  copy = [](const RuntimeAbi* rt, void* to, const void* from, int64_t bytes, int direction) {
    return self(rt).guarded([&] { self(rt).transfer(to, from, bytes, direction); });
  };
  launch = [](const RuntimeAbi* rt, int kernel, const int64_t* dims, int64_t shared, void** args) {
    return self(rt).guarded([&] { self(rt).start_kernel(kernel, dims, shared, args); });
  };
  call = [](const RuntimeAbi* rt, int function, void** args, void* result) {
    CallContext& context = self(rt);
    if (context.callback_threw_) return;
    if (context.guarded([&] { context.resources_.call(function, args, result); }) != 0)
      context.callback_threw_ = true;
  };
  fail = [](const RuntimeAbi* rt, int site, int64_t index, int64_t extent) {
    CallContext& context = self(rt);
    const std::lock_guard lock(context.mutex_);
    if (context.error_) return;
    context.error_ =
        std::make_exception_ptr((*context.resources_.sites)[site].error(index, extent));
  };
  device_faults = [](const RuntimeAbi* rt) -> void* {
    CallContext& context = self(rt);
    const CallResources& given = context.resources_;
    const auto take = [&] {
      context.faults_ = given.device->take_record(given.sites, given.stream);
    };
    if (!context.faults_ && context.guarded(take) != 0) return nullptr;
    return reinterpret_cast<void*>(context.faults_->address);
  };
  tensor_map = [](const RuntimeAbi* rt, void* map, const void* first, const int64_t* shape) {
    return self(rt).guarded([&] {
      const CuTensorMap made = self(rt).resources_.device->tensor_map(first, shape);
      std::memcpy(map, &made, sizeof made);
    });
  };
}

CallContext::~CallContext() {
  if (arena_) resources_.heap.give_back(std::move(arena_));
  if (resources_.device == nullptr) return;
  if (faults_) resources_.device->leave_record(*std::move(faults_));
  for (const CuDevicePtr pointer : device_blocks_)
    resources_.device->free(pointer, resources_.stream);
  resources_.device->follow(resources_.stream);
}

CallContext& CallContext::self(const RuntimeAbi* rt) {
  return *static_cast<CallContext*>(const_cast<RuntimeAbi*>(rt));
}

void CallContext::run(EntryPoint entry, void* const* args, void** results) {
  if (resources_.graphs != nullptr) consider_replay(entry, args, results);
  const bool is_whole =
      run_abandonable(interruptible_, resources_.abandonable, [&] { entry(this, args, results); });
  if (replay_ && is_whole && !error_) {
    timed(&DeviceTimes::kernels,
          [&] { resources_.graphs->launch(std::move(replay_->launches), resources_.stream); });
  }
  if (reads_host_memory_ || !intervals_.empty()) guarded([&] { synchronize(); });
  if (interruptible_ != nullptr) check_interrupt();
  if (error_) std::rethrow_exception(error_);
  for (const Interval& interval : intervals_)
    *interval.total += resources_.device->seconds_between(interval.start.get(), interval.end.get());
}

std::shared_ptr<const void> CallContext::release(void* pointer, bool on_device) {
  if (on_device) {
    std::erase(device_blocks_, device_address(pointer));
    return resources_.device->adopt(device_address(pointer), resources_.stream);
  }
  return arena_->release(pointer);
}

int CallContext::guarded(Callback<void()> action) noexcept {
  try {
    action();
    return 0;
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
    return 1;
  }
}

void CallContext::consider_replay(EntryPoint entry, void* const* args, void** results) {
  std::optional<Rehearsal> plan =
      Rehearsal::of(entry, args, results, resources_.kernels, LaunchGraphs::kMostLaunches);
  if (!plan || plan->launches.size() < LaunchGraphs::kLeastLaunches ||
      resources_.device->is_capturing(resources_.stream) ||
      !resources_.graphs->repeats(plan->launches, resources_.stream)) {
    return;
  }
  const CuDevicePtr workspace =
      plan->workspace_bytes == 0 ? 0 : allocate_on_device(plan->workspace_bytes, "the temporaries");
  replay_ = {*std::move(plan), workspace};
}

CuDevicePtr CallContext::allocate_on_device(int64_t bytes, const char* name) {
  if (replay_) {
    const int64_t offset = replay_->plan.offsets.at(replay_->allocations++);
    if (offset != Rehearsal::kOutlives) return replay_->workspace + offset;
  }
  return device_blocks_.emplace_back(resources_.device->allocate(bytes, name, resources_.stream));
}

void* CallContext::allocate_on_host(int64_t bytes, const char* name) {
  void* pointer = nullptr;
  guarded([&] {
    const std::lock_guard lock(mutex_);
    if (!arena_) arena_ = resources_.heap.borrow();
    pointer = arena_->allocate(bytes, name);
    if (pointer == nullptr) {
      const bool overflowed = bytes == std::numeric_limits<int64_t>::max();
      throw Error(ErrorCode::limit, fmt::format("cannot allocate {}{} bytes for \"{}\"",
                                                overflowed ? "over " : "", bytes, name));
    }
  });
  return pointer;
}

void CallContext::free_on_host(void* pointer) {
  if (reads_host_memory_) guarded([&] { synchronize(); });
  const std::lock_guard lock(mutex_);
  arena_->free(pointer);
}

int CallContext::run_in_parallel(int64_t count, Task task, void* closure) {
  std::atomic<bool> failed = false;
  ThreadPool::shared().parallel_for(count, workers, [&](int64_t begin, int64_t end, int worker) {
    const auto work = [&] {
      if (task(this, closure, begin, end, worker) != 0) failed = true;
    };
    if (!run_abandonable(interruptible_, resources_.abandonable, work)) failed = true;
  });
  return failed ? 1 : 0;
}

void CallContext::timed(double DeviceTimes::*total, Callback<void()> enqueue) {
  if (resources_.times == nullptr) return enqueue();
  std::shared_ptr<CuEventTag> start = resources_.device->record(resources_.stream);
  enqueue();
  intervals_.push_back({std::move(start), resources_.device->record(resources_.stream),
                        &(resources_.times->*total)});
}

void CallContext::synchronize() {
  std::string work;
  for (const int kernel : running_)
    work +=
        fmt::format("{} \"{}\"", work.empty() ? "kernel" : " or", resources_.kernels[kernel].name);
  running_.clear();
  reads_host_memory_ = false;
  resources_.device->synchronize(resources_.stream, work.empty() ? "a copy" : work);
  if (faults_) resources_.device->report(*std::exchange(faults_, std::nullopt));
}

void CallContext::transfer(void* to, const void* from, size_t bytes, int direction) {
  const CudaContext& device = *resources_.device;
  CudaStream stream = resources_.stream;
  // Waiting first lets a kernel's fault be reported under its name, and not as the copy's.
  if (direction == kToHost && !running_.empty()) synchronize();
  timed(direction == kOnDevice ? &DeviceTimes::kernels : &DeviceTimes::transfers, [&] {
    if (direction == kToDevice)
      return device.copy_to_device(device_address(to), from, bytes, stream);
    if (direction == kToHost) return device.copy_to_host(to, device_address(from), bytes, stream);
    device.copy_on_device(device_address(to), device_address(from), bytes, stream);
  });
  if (direction == kToDevice) reads_host_memory_ = true;
  if (direction == kToHost) synchronize();
}

void CallContext::start_kernel(int kernel, const int64_t* dims, int64_t shared_bytes, void** args) {
  const LaunchConfig config = {
      {dims[0], dims[1], dims[2]}, {dims[3], dims[4], dims[5]}, shared_bytes};
  if (!replay_) {
    timed(&DeviceTimes::kernels, [&] {
      resources_.device->launch(resources_.kernels[kernel], config, args, resources_.stream);
    });
  } else if (*std::min_element(dims, dims + 6) > 0) {
    replay_->launches.emplace_back(resources_.kernels[kernel], config, args);
  }
  if (std::find(running_.begin(), running_.end(), kernel) == running_.end())
    running_.push_back(kernel);
}

}  // namespace loopwright
