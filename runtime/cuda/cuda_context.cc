#include "runtime/cuda/cuda_context.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "runtime/error.h"
#include "runtime/nvrtc.h"

namespace loopwright {
namespace {

/// What a FaultRecord holds on the device.
struct Fault {
  int64_t site;
  int64_t index;
  int64_t extent;
};
constexpr Fault kNoFault = {};

bool is_fault(CuResult result) {
  return result >= CuResult::illegal_address && result <= CuResult::launch_failed &&
         result != CuResult::launch_out_of_resources;
}

}  // namespace

/// The retained primary context, and what is known about its device.
class CudaContext::Primary {
 public:
  Primary(std::shared_ptr<CudaDriver> given, int number)
      : driver(std::move(given)), ordinal(number) {
    check(driver->init(0), "starting the CUDA driver");
    check(driver->device_get(&device, ordinal), "opening GPU {}", ordinal);
    std::array<char, 256> text{};
    check(driver->device_get_name(text.data(), text.size() - 1, device), "asking the GPU's name");
    name = text.data();
    machine = {.compute_capability = 10 * attribute(CuDeviceAttribute::compute_capability_major) +
                                     attribute(CuDeviceAttribute::compute_capability_minor),
               .shared_bytes = attribute(CuDeviceAttribute::max_shared_memory_per_block_optin),
               .multiprocessors = attribute(CuDeviceAttribute::multiprocessor_count)};
    has_pool = attribute(CuDeviceAttribute::memory_pools_supported) != 0;
    check(driver->device_primary_ctx_retain(&context, device), "opening GPU {}", ordinal);
  }
  Primary(const Primary&) = delete;
  Primary& operator=(const Primary&) = delete;
  ~Primary();

  /// All handles of a device share one, so that any of them can report what another's kernel did.
  static std::shared_ptr<Primary> of(const std::shared_ptr<CudaDriver>& driver, int ordinal) {
    static std::mutex mutex;
    static std::map<std::pair<const CudaDriver*, int>, std::weak_ptr<Primary>> opened;
    const std::lock_guard lock(mutex);
    std::erase_if(opened, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Primary>& known = opened[{driver.get(), ordinal}];
    std::shared_ptr<Primary> primary = known.lock();
    if (!primary) known = primary = std::make_shared<Primary>(driver, ordinal);
    return primary;
  }

  template <class... Args>
  void check(CuResult result, fmt::format_string<const Args&...> action,
             const Args&... args) const {
    if (result == CuResult::success) return;
    throw Error(
        is_fault(result) ? ErrorCode::fault : ErrorCode::device,
        fmt::format("{} failed: {}", fmt::format(action, args...), driver->error_text(result)));
  }

  void check_limits(const CudaKernel& kernel, const LaunchConfig& config) const {
    const auto at_most = [&](int64_t value, int64_t limit, std::string_view what, char axis) {
      if (value <= limit) return;
      throw Error(ErrorCode::limit,
                  fmt::format("kernel \"{}\" needs {} {}{}, and {} allows {}", kernel.name, value,
                              what, axis == 0 ? "" : fmt::format(" in {}", axis), name, limit));
    };
    for (int axis = 0; axis < 3; ++axis) {
      at_most(config.grid[axis], GpuMachine::kMaxGrid[axis], "blocks", "xyz"[axis]);
      at_most(config.block[axis], GpuMachine::kMaxBlock[axis], "threads", "xyz"[axis]);
    }
    at_most(config.block[0] * config.block[1] * config.block[2], GpuMachine::kMaxThreads,
            "threads a block", 0);
    at_most(config.shared_bytes, machine.shared_bytes, "bytes of shared memory", 0);
  }

  /// Static and dynamic shared memory may pass 48 KB together only by request. The allowance is
  /// never lowered, because another thread may be about to launch with more.
  void allow_shared(const CudaKernel& kernel, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    int64_t& allowed = allowances_[kernel.module.get()][kernel.function];
    if (bytes <= allowed) return;
    check(driver->func_set_attribute(kernel.function,
                                     CuFunctionAttribute::max_dynamic_shared_size_bytes,
                                     static_cast<int>(bytes)),
          "giving kernel \"{}\" {} bytes of shared memory", kernel.name, bytes);
    allowed = bytes;
  }

  void forget(CuModule module) {
    const std::lock_guard lock(mutex_);
    allowances_.erase(module);
  }

  void leave(FaultRecord record) {
    const std::lock_guard lock(mutex_);
    records_.push_back(std::move(record));
  }

  /// Removes the records of `stream`, or one of them that is for `sites` if that is not null.
  std::vector<FaultRecord> take(CudaStream stream, const CheckSites* sites) {
    const std::lock_guard lock(mutex_);
    std::vector<FaultRecord> taken;
    std::erase_if(records_, [&](const FaultRecord& record) {
      const bool fits = record.stream == stream &&
                        (sites == nullptr || (record.sites.get() == sites && taken.empty()));
      if (fits) taken.push_back(record);
      return fits;
    });
    return taken;
  }

  const std::shared_ptr<CudaDriver> driver;
  const int ordinal;
  CuDevice device = 0;
  CuContext context = nullptr;
  std::string name;
  GpuMachine machine;
  bool has_pool = false;

 private:
  int attribute(CuDeviceAttribute which) const {
    int value = 0;
    check(driver->device_get_attribute(&value, which, device), "asking the GPU's limits");
    return value;
  }

  std::mutex mutex_;
  std::unordered_map<CuModule, std::unordered_map<CuFunction, int64_t>> allowances_;
  std::vector<FaultRecord> records_;
};

/// Makes the context current while it lives. If that fails, the call made under it fails too.
class CudaContext::Scope {
 public:
  explicit Scope(const Primary& context)
      : driver_(*context.driver),
        pushed_(driver_.ctx_push_current(context.context) == CuResult::success) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    CuContext popped = nullptr;
    if (pushed_) driver_.ctx_pop_current(&popped);
  }
  CudaDriver* operator->() const { return &driver_; }

 private:
  CudaDriver& driver_;
  bool pushed_;
};

CudaContext::Primary::~Primary() {
  for (const FaultRecord& record : records_) {
    // Its stream may be gone, so this waits for all.
    Scope { *this } -> mem_free(record.address);
  }
  driver->device_primary_ctx_release(device);
}

CudaContext::CudaContext(const std::shared_ptr<CudaDriver>& driver, int ordinal)
    : primary_(Primary::of(driver, ordinal)) {
  // The pool would otherwise give its memory back at every synchronization.
  const Scope cuda(*primary_);
  CuMemPool pool = nullptr;
  uint64_t keep_all = std::numeric_limits<uint64_t>::max();
  if (primary_->has_pool &&
      cuda->device_get_default_mem_pool(&pool, primary_->device) == CuResult::success) {
    cuda->mem_pool_set_attribute(pool, CuMemPoolAttribute::release_threshold, &keep_all);
  }
}

CudaDevice CudaContext::open(const std::shared_ptr<CudaDriver>& driver, int ordinal) {
  return CudaDevice(std::make_shared<const CudaContext>(CudaContext(driver, ordinal)));
}

Device CudaContext::device() const { return Device::cuda(primary_->ordinal); }
const std::string& CudaContext::name() const { return primary_->name; }
const GpuMachine& CudaContext::machine() const { return primary_->machine; }

CuDevicePtr CudaContext::allocate(size_t bytes, std::string_view name, CudaStream stream) const {
  const Scope cuda(*primary_);
  const size_t size = std::max<size_t>(bytes, 1);
  CuDevicePtr pointer = 0;
  primary_->check(primary_->has_pool ? cuda->mem_alloc_async(&pointer, size, stream)
                                     : cuda->mem_alloc(&pointer, size),
                  "allocating {} bytes on the GPU for {}", bytes, name.empty() ? "a tensor" : name);
  if (!name.empty()) cuda->name_allocation(pointer, name);
  return pointer;
}

void CudaContext::free(CuDevicePtr pointer, CudaStream stream) const noexcept {
  // A free fails only after a fault, which the next synchronization reports.
  const Scope cuda(*primary_);
  primary_->has_pool ? cuda->mem_free_async(pointer, stream) : cuda->mem_free(pointer);
}

std::shared_ptr<const void> CudaContext::adopt(CuDevicePtr pointer) const {
  return {reinterpret_cast<const void*>(pointer),
          [self = *this](const void* owned) { self.free(device_address(owned), nullptr); }};
}

void CudaContext::copy_to_device(CuDevicePtr to, const void* from, size_t bytes,
                                 CudaStream stream) const {
  if (bytes == 0) return;
  const Scope cuda(*primary_);
  primary_->check(cuda->memcpy_htod_async(to, from, bytes, stream), "copying to the GPU");
}

void CudaContext::copy_to_host(void* to, CuDevicePtr from, size_t bytes, CudaStream stream) const {
  if (bytes == 0) return;
  const Scope cuda(*primary_);
  primary_->check(cuda->memcpy_dtoh_async(to, from, bytes, stream), "copying from the GPU");
}

void CudaContext::copy_on_device(CuDevicePtr to, CuDevicePtr from, size_t bytes,
                                 CudaStream stream) const {
  if (bytes == 0) return;
  const Scope cuda(*primary_);
  primary_->check(cuda->memcpy_dtod_async(to, from, bytes, stream), "copying on the GPU");
}

std::shared_ptr<CuModuleTag> CudaContext::load_module(const std::string& image) const {
  const Scope cuda(*primary_);
  CuModule module = nullptr;
  primary_->check(cuda->module_load_data(&module, image.c_str()), "loading a module");
  return {module, [context = primary_](CuModule loaded) {
            context->forget(loaded);
            Scope { *context } -> module_unload(loaded);
          }};
}

std::string CudaContext::compile(std::string_view source, const std::string& name) const {
  return compile_cuda(source, {.compute_capability = machine().compute_capability,
                               .cubin = !primary_->driver->is_simulator(),
                               .name = name,
                               .cache = true})
      .image;
}

CudaKernel CudaContext::find_kernel(std::shared_ptr<CuModuleTag> module,
                                    const std::string& name) const {
  const Scope cuda(*primary_);
  CuFunction function = nullptr;
  primary_->check(cuda->module_get_function(&function, module.get(), name.c_str()),
                  "finding kernel \"{}\"", name);
  return {name, function, std::move(module)};
}

void CudaContext::launch(const CudaKernel& kernel, const LaunchConfig& config, void** args,
                         CudaStream stream) const {
  const auto& [grid, block, shared] = config;
  if (std::min({grid[0], grid[1], grid[2], block[0], block[1], block[2]}) <= 0) return;
  primary_->check_limits(kernel, config);
  const Scope cuda(*primary_);
  if (shared > 0) primary_->allow_shared(kernel, shared);
  const auto narrow = [](int64_t value) { return static_cast<unsigned>(value); };
  primary_->check(cuda->launch_kernel(kernel.function, narrow(grid[0]), narrow(grid[1]),
                                      narrow(grid[2]), narrow(block[0]), narrow(block[1]),
                                      narrow(block[2]), narrow(shared), stream, args, nullptr),
                  "kernel \"{}\"", kernel.name);
}

void CudaContext::synchronize(CudaStream stream, std::string_view work) const {
  const Scope cuda(*primary_);
  primary_->check(cuda->stream_synchronize(stream), "{}", work);
  std::exception_ptr first;
  for (const FaultRecord& record : primary_->take(stream, nullptr)) {
    try {
      report(record);
    } catch (const Error&) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

FaultRecord CudaContext::take_record(const std::shared_ptr<const CheckSites>& sites,
                                     CudaStream stream) const {
  const std::vector<FaultRecord> left = primary_->take(stream, sites.get());
  if (!left.empty()) return left[0];
  const CuDevicePtr address = allocate(sizeof(kNoFault), "faults", stream);
  copy_to_device(address, &kNoFault, sizeof(kNoFault), stream);
  return {address, sites, stream};
}

void CudaContext::leave_record(FaultRecord record) const { primary_->leave(std::move(record)); }

void CudaContext::report(const FaultRecord& record) const {
  Fault fault = kNoFault;
  copy_to_host(&fault, record.address, sizeof(fault), record.stream);
  free(record.address, record.stream);
  primary_->check(Scope(*primary_)->stream_synchronize(record.stream), "reading a kernel's faults");
  if (fault.site != 0) throw record.sites->at(fault.site - 1).error(fault.index, fault.extent);
}

std::shared_ptr<CuEventTag> CudaContext::record(CudaStream stream) const {
  const Scope cuda(*primary_);
  CuEvent created = nullptr;
  primary_->check(cuda->event_create(&created, 0), "creating an event");
  std::shared_ptr<CuEventTag> event(created, [context = primary_](CuEvent done) {
    Scope { *context } -> event_destroy(done);
  });
  primary_->check(cuda->event_record(created, stream), "recording an event");
  return event;
}

double CudaContext::seconds_between(CuEvent start, CuEvent end) const {
  const Scope cuda(*primary_);
  float milliseconds = 0;
  primary_->check(cuda->event_synchronize(end), "waiting for an event");
  primary_->check(cuda->event_elapsed_time(&milliseconds, start, end), "reading the GPU's clock");
  return 1e-3 * milliseconds;
}

}  // namespace loopwright
