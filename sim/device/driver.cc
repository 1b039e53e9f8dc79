#include "sim/device/driver.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <new>
#include <utility>

namespace loopwright::sim {
namespace {

constexpr uintptr_t kLegacyStream = 1;
/// It reads the PTX of every release.
constexpr int kSimulatedDriverVersion = 99000;

CuResult result_of(const Error& error) {
  if (error.code() == ErrorCode::invalid_argument) return CuResult::invalid_value;
  if (error.code() != ErrorCode::fault) {
    return error.location().known() ? CuResult::invalid_ptx : CuResult::out_of_memory;
  }
  constexpr std::pair<std::string_view, CuResult> kFaults[] = {
      {"out of bounds", CuResult::illegal_address},
      {"misaligned", CuResult::misaligned_address},
      {"step budget", CuResult::launch_timeout},
      {"assertion", CuResult::assert_failed}};
  for (const auto& [kind, result] : kFaults) {
    if (error.message().starts_with(kind)) return result;
  }
  return CuResult::launch_failed;
}

}  // namespace

CuResult Driver::call(Needs needs, Callback<void()> body) {
  const std::lock_guard lock(mutex_);
  ThreadState& thread = threads_[std::this_thread::get_id()];
  refusal_.reset();
  try {
    if (needs != Needs::nothing && !initialized_) {
      refuse(CuResult::not_initialized, "the driver has not been initialized");
    }
    if (needs == Needs::context &&
        (thread.contexts.empty() || thread.contexts.back() != context_)) {
      refuse(CuResult::invalid_context, "no context is current on this thread");
    }
    body();
    return CuResult::success;
  } catch (const Error& error) {
    thread.error = error;
  } catch (const std::bad_alloc&) {
    thread.error = Error(ErrorCode::limit, "the simulator is out of host memory");
  }
  last_error_ = thread.error;
  return refusal_.value_or(result_of(*thread.error));
}

void Driver::refuse(CuResult result, std::string message) {
  refusal_ = result;
  throw Error(ErrorCode::device, std::move(message));
}

void Driver::check_device(CuDevice device) {
  if (device != 0) refuse(CuResult::invalid_device, fmt::format("there is no device {}", device));
}

uint64_t Driver::stream_id(CudaStream stream) {
  return id_of(stream) <= kLegacyStream ? StreamOrder::kDefault
                                        : look_up(streams_, stream, "stream");
}

CuResult Driver::init(unsigned flags) {
  return call(Needs::nothing, [&] {
    if (flags != 0) refuse(CuResult::invalid_value, "the flags must be 0");
    initialized_ = true;
  });
}

CuResult Driver::driver_get_version(int* version) {
  return call(Needs::nothing, [&] { output(version) = kSimulatedDriverVersion; });
}

CuResult Driver::device_get_count(int* count) {
  return call(Needs::init, [&] { output(count) = 1; });
}

CuResult Driver::device_get(CuDevice* device, int ordinal) {
  return call(Needs::init, [&] {
    check_device(ordinal);
    output(device) = 0;
  });
}

CuResult Driver::device_get_name(char* name, int length, CuDevice device) {
  return call(Needs::init, [&] {
    check_device(device);
    std::snprintf(&output(name), static_cast<size_t>(std::max(length, 0)), "PTX simulator (sm_%d)",
                  device_.options.compute_capability);
  });
}

CuResult Driver::device_get_attribute(int* value, CuDeviceAttribute attribute, CuDevice device) {
  return call(Needs::init, [&] {
    using enum CuDeviceAttribute;
    check_device(device);
    const std::map<CuDeviceAttribute, int> values = {
        {max_threads_per_block, GpuMachine::kMaxThreads},
        {max_shared_memory_per_block, static_cast<int>(GpuMachine::kStaticSharedBytes)},
        {multiprocessor_count, device_.machine.multiprocessors},
        {compute_capability_major, device_.options.compute_capability / 10},
        {compute_capability_minor, device_.options.compute_capability % 10},
        {max_shared_memory_per_block_optin, static_cast<int>(device_.machine.shared_bytes)},
        {memory_pools_supported, 1}};
    if (!values.contains(attribute)) refuse(CuResult::invalid_value, "an unknown attribute");
    output(value) = values.at(attribute);
  });
}

CuResult Driver::mem_pool_create(CuMemPool* pool, const CuMemPoolProps* properties) {
  return call(Needs::init, [&] {
    check_device(output(properties).ordinal);
    output(pool) = new_handle<CuMemPool>();
    pools_[id_of(*pool)] = 0;
  });
}

CuResult Driver::mem_pool_destroy(CuMemPool pool) {
  return call(Needs::init, [&] {
    look_up(pools_, pool, "pool");
    pools_.erase(id_of(pool));
  });
}

CuResult Driver::mem_pool_set_attribute(CuMemPool pool, CuMemPoolAttribute attribute, void* value) {
  return call(Needs::init, [&] {
    if (attribute != CuMemPoolAttribute::release_threshold)
      refuse(CuResult::invalid_value, "an unknown attribute");
    look_up(pools_, pool, "pool") = output(static_cast<uint64_t*>(value));
  });
}

CuResult Driver::device_primary_ctx_retain(CuContext* context, CuDevice device) {
  return call(Needs::init, [&] {
    check_device(device);
    CuContext& result = output(context);
    if (retains_++ == 0) context_ = new_handle<CuContext>();
    result = context_;
  });
}

CuResult Driver::device_primary_ctx_release(CuDevice device) {
  return call(Needs::init, [&] {
    check_device(device);
    if (retains_ == 0) refuse(CuResult::invalid_context, "the context is not retained");
    if (--retains_ == 0) destroy_context();
  });
}

void Driver::destroy_context() {
  for (std::string& leak : context_resources()) abandoned_.push_back(std::move(leak));
  device_.streams.wait_for_all();
  while (!allocations_.empty()) free(allocation_at(*allocations_.begin()));
  kernels_.clear();
  modules_.clear();
  streams_.clear();
  events_.clear();
  graphs_.clear();
  executable_graphs_.clear();
  context_ = nullptr;
}

CuResult Driver::ctx_push_current(CuContext context) {
  return call(Needs::init, [&] {
    if (context == nullptr || context != context_) {
      refuse(CuResult::invalid_context, "the context does not exist, or no longer");
    }
    threads_[std::this_thread::get_id()].contexts.push_back(context);
  });
}

CuResult Driver::ctx_pop_current(CuContext* context) {
  return call(Needs::init, [&] {
    std::vector<CuContext>& stack = threads_[std::this_thread::get_id()].contexts;
    if (stack.empty()) refuse(CuResult::invalid_context, "no context is current on this thread");
    if (context != nullptr) *context = stack.back();
    stack.pop_back();
  });
}

CuResult Driver::ctx_synchronize() {
  return call(Needs::context, [&] { device_.streams.wait_for_all(); });
}

CuResult Driver::module_load_data(CuModule* module, const void* image) {
  return call(Needs::context, [&] {
    CuModule& result = output(module);
    const std::string_view text = &output(static_cast<const char*>(image));
    if (text.starts_with("\177ELF")) {
      refuse(CuResult::invalid_image, "the simulator runs PTX, and is given machine code");
    }
    Ptx ptx = read_ptx(text, "PTX");
    if (!ptx.runs_on(device_.options.compute_capability)) {
      refuse(CuResult::no_binary_for_gpu,
             fmt::format("the PTX is for sm_{}{}, and the device is sm_{}", ptx.architecture,
                         ptx.specific ? "a" : "", device_.options.compute_capability));
    }
    auto loaded = std::make_unique<Module>(std::move(ptx), device_.memory);
    result = new_handle<CuModule>();
    modules_[id_of(result)] = std::move(loaded);
  });
}

CuResult Driver::module_unload(CuModule module) {
  return call(Needs::context, [&] {
    look_up(modules_, module, "module");
    std::erase_if(kernels_,
                  [&](const auto& entry) { return entry.second.module == id_of(module); });
    modules_.erase(id_of(module));
  });
}

CuResult Driver::module_get_function(CuFunction* function, CuModule module, const char* name) {
  return call(Needs::context, [&] {
    CuFunction& result = output(function);
    const Module& loaded = *look_up(modules_, module, "module");
    const auto found = loaded.ptx().routines.find(&output(name));
    if (found == loaded.ptx().routines.end() || !found->second.is_kernel ||
        !found->second.defined) {
      refuse(CuResult::not_found, fmt::format("no kernel is named {}", name));
    }
    for (const auto& [handle, known] : kernels_) {
      if (known.kernel.routine != &found->second) continue;
      result = reinterpret_cast<CuFunction>(handle);
      return;
    }
    Kernel kernel = link_kernel(loaded, found->second);
    result = new_handle<CuFunction>();
    kernels_[id_of(result)] = {id_of(module), std::move(kernel)};
  });
}

CuResult Driver::func_set_attribute(CuFunction function, CuFunctionAttribute attribute, int value) {
  return call(Needs::context, [&] {
    Kernel& kernel = look_up(kernels_, function, "kernel").kernel;
    if (attribute != CuFunctionAttribute::max_dynamic_shared_size_bytes || value < 0) {
      refuse(CuResult::invalid_value, "a wrong attribute or value");
    }
    device_.allow_dynamic_shared(kernel, static_cast<uint64_t>(value));
  });
}

CuResult Driver::launch_kernel(CuFunction function, unsigned grid_x, unsigned grid_y,
                               unsigned grid_z, unsigned block_x, unsigned block_y,
                               unsigned block_z, unsigned shared_bytes, CudaStream stream,
                               void** params, void** extra) {
  return launch(function, {{{grid_x, grid_y, grid_z}}, {{block_x, block_y, block_z}}, shared_bytes},
                stream, params, extra);
}

CuResult Driver::launch(CuFunction function, const LaunchShape& shape, CudaStream stream,
                        void** params, void** extra) {
  return call(Needs::context, [&] {
    if (extra != nullptr) refuse(CuResult::not_supported, "`extra` is not supported");
    device_.launch(look_up(kernels_, function, "kernel").kernel, shape, stream_id(stream), params);
  });
}

Region& Driver::allocate(size_t bytes) {
  Region& region = device_.memory.allocate("an unnamed buffer", bytes);
  allocations_.insert(region.base);
  return region;
}

Region& Driver::allocation_at(CuDevicePtr pointer) {
  Region* region = device_.memory.find(pointer);
  if (allocations_.contains(pointer)) return *region;
  if (region != nullptr && region->freed()) {
    refuse(CuResult::invalid_value, region->name + " is already freed");
  }
  refuse(CuResult::invalid_value, fmt::format("{:#x} is not the start of an allocation", pointer));
}

void Driver::free(Region& region) {
  allocations_.erase(region.base);
  device_.memory.free(region);
}

CuResult Driver::mem_alloc(CuDevicePtr* pointer, size_t bytes) {
  return call(Needs::context, [&] {
    CuDevicePtr& result = output(pointer);
    if (bytes == 0) refuse(CuResult::invalid_value, "cannot allocate 0 bytes");
    result = allocate(bytes).base;
  });
}

CuResult Driver::mem_free(CuDevicePtr pointer) {
  return call(Needs::context, [&] {
    if (pointer == 0) return;
    device_.streams.wait_for_all();
    free(allocation_at(pointer));
  });
}

void Driver::allocate_in_order(CuDevicePtr* pointer, size_t bytes, CudaStream stream) {
  const uint64_t id = stream_id(stream);
  output(pointer) = 0;
  if (bytes == 0) return;
  Region& region = allocate(bytes);
  device_.streams.enqueue(id);
  device_.streams.use(id, region, {0, bytes}, true, "an allocation");
  *pointer = region.base;
}

CuResult Driver::mem_alloc_async(CuDevicePtr* pointer, size_t bytes, CudaStream stream) {
  return call(Needs::context, [&] { allocate_in_order(pointer, bytes, stream); });
}

CuResult Driver::mem_alloc_from_pool_async(CuDevicePtr* pointer, size_t bytes, CuMemPool pool,
                                           CudaStream stream) {
  return call(Needs::context, [&] {
    look_up(pools_, pool, "pool");
    allocate_in_order(pointer, bytes, stream);
  });
}

CuResult Driver::mem_free_async(CuDevicePtr pointer, CudaStream stream) {
  return call(Needs::context, [&] {
    const uint64_t id = stream_id(stream);
    if (pointer == 0) return;
    Region& region = allocation_at(pointer);
    device_.streams.enqueue(id);
    device_.streams.use(id, region, {0, region.size}, true, "a free");
    free(region);
  });
}

CuResult Driver::memcpy_htod_async(CuDevicePtr to, const void* from, size_t bytes,
                                   CudaStream stream) {
  return call(Needs::context, [&] { device_.copy_to_device(to, from, bytes, stream_id(stream)); });
}

CuResult Driver::memcpy_dtoh_async(void* to, CuDevicePtr from, size_t bytes, CudaStream stream) {
  return call(Needs::context, [&] { device_.copy_to_host(to, from, bytes, stream_id(stream)); });
}

CuResult Driver::memcpy_dtod_async(CuDevicePtr to, CuDevicePtr from, size_t bytes,
                                   CudaStream stream) {
  return call(Needs::context, [&] { device_.copy_within(to, from, bytes, stream_id(stream)); });
}

CuResult Driver::stream_create(CudaStream* stream, unsigned flags) {
  return call(Needs::context, [&] {
    output(stream) = new_handle<CudaStream>();
    streams_[id_of(*stream)] = device_.streams.create((flags & kCuStreamNonBlocking) == 0);
  });
}

CuResult Driver::stream_destroy(CudaStream stream) {
  return call(Needs::context, [&] {
    look_up(streams_, stream, "stream");
    streams_.erase(id_of(stream));
  });
}

CuResult Driver::stream_synchronize(CudaStream stream) {
  return call(Needs::context,
              [&] { device_.streams.wait(device_.streams.enqueue(stream_id(stream))); });
}

CuResult Driver::stream_wait_event(CudaStream stream, CuEvent event, unsigned flags) {
  return call(Needs::context, [&] {
    if (flags != 0) refuse(CuResult::invalid_value, "the flags must be 0");
    const uint64_t id = stream_id(stream);
    if (const auto& point = look_up(events_, event, "event").point)
      device_.streams.hold(id, *point);
  });
}

CuResult Driver::stream_is_capturing(CudaStream stream, CuCaptureStatus* status) {
  return call(Needs::context, [&] {
    stream_id(stream);
    output(status) = CuCaptureStatus::none;
  });
}

CuResult Driver::event_create(CuEvent* event, unsigned flags) {
  return call(Needs::context, [&] {
    output(event) = new_handle<CuEvent>();
    events_[id_of(*event)].timed = (flags & kCuEventDisableTiming) == 0;
  });
}

CuResult Driver::event_destroy(CuEvent event) {
  return call(Needs::context, [&] {
    look_up(events_, event, "event");
    events_.erase(id_of(event));
  });
}

CuResult Driver::event_record(CuEvent event, CudaStream stream) {
  return call(Needs::context, [&] {
    Event& state = look_up(events_, event, "event");
    state.point = device_.streams.enqueue(stream_id(stream));
    state.time = std::chrono::steady_clock::now();
  });
}

CuResult Driver::event_synchronize(CuEvent event) {
  return call(Needs::context, [&] {
    if (const auto& point = look_up(events_, event, "event").point) device_.streams.wait(*point);
  });
}

CuResult Driver::event_elapsed_time(float* milliseconds, CuEvent start, CuEvent end) {
  return call(Needs::context, [&] {
    const auto time_of = [&](CuEvent event) {
      const Event& state = look_up(events_, event, "event");
      if (!state.point || !state.timed) {
        refuse(CuResult::invalid_handle, "the event has recorded no time");
      }
      if (!device_.streams.is_complete(*state.point)) {
        refuse(CuResult::not_ready, "the event has not been waited for");
      }
      return state.time;
    };
    const auto elapsed = time_of(end) - time_of(start);
    output(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

std::string Driver::error_text(CuResult result) {
  const std::lock_guard lock(mutex_);
  const std::optional<Error>& error = threads_[std::this_thread::get_id()].error;
  if (result == CuResult::success || !error)
    return fmt::format("result {}", static_cast<int>(result));
  // The caller's own report begins with the same word.
  constexpr std::string_view kPrefix = "error: ";
  return error->what() + kPrefix.size();
}

void Driver::name_allocation(CuDevicePtr pointer, std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (allocations_.contains(pointer)) device_.memory.find(pointer)->name = name;
}

void Driver::with_device(Callback<void(Device&)> action) {
  const std::lock_guard lock(mutex_);
  action(device_);
}

std::optional<Error> Driver::last_error() {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

std::vector<std::string> Driver::context_resources() const {
  std::vector<std::string> found;
  for (const CuDevicePtr pointer : allocations_) {
    const Region& region = *device_.memory.find(pointer);
    found.push_back(fmt::format("{} ({} bytes)", region.name, region.size));
  }
  found.insert(found.end(), modules_.size(), "a module");
  found.insert(found.end(), streams_.size(), "a stream");
  found.insert(found.end(), events_.size(), "an event");
  found.insert(found.end(), graphs_.size() + executable_graphs_.size(), "a graph");
  return found;
}

std::vector<std::string> Driver::leaks() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> found = abandoned_;
  for (std::string& leak : context_resources()) found.push_back(std::move(leak));
  found.insert(found.end(), pools_.size(), "a memory pool");
  if (retains_ > 0) found.emplace_back("the primary context");
  for (const auto& [id, thread] : threads_) {
    found.insert(found.end(), thread.contexts.size(), "a context that is still current");
  }
  return found;
}

}  // namespace loopwright::sim
