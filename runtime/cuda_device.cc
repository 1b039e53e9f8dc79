#include "loopwright/runtime/cuda_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "loopwright/runtime/error.h"
#include "loopwright/runtime/nvrtc.h"

namespace loopwright {
namespace {

constexpr std::array<int64_t, 3> kMaxGrid = {std::numeric_limits<int32_t>::max(), 65535, 65535};
constexpr std::array<int64_t, 3> kMaxBlock = {1024, 1024, 64};

bool is_fault(CuResult result) {
  return result >= CuResult::illegal_address && result <= CuResult::launch_failed &&
         result != CuResult::launch_out_of_resources;
}

CuDevicePtr address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

/// The retained primary context, and what is known about its device.
class CudaDevice::Context {
 public:
  Context(std::shared_ptr<CudaDriver> given, int number)
      : driver(std::move(given)), ordinal(number) {
    check(driver->init(0), "starting the CUDA driver");
    check(driver->device_get(&device, ordinal), "opening GPU {}", ordinal);
    std::array<char, 256> text{};
    check(driver->device_get_name(text.data(), text.size() - 1, device), "asking the GPU's name");
    name = text.data();
    arch = 10 * attribute(CuDeviceAttribute::compute_capability_major) +
           attribute(CuDeviceAttribute::compute_capability_minor);
    max_threads = attribute(CuDeviceAttribute::max_threads_per_block);
    max_shared = attribute(CuDeviceAttribute::max_shared_memory_per_block_optin);
    has_pool = attribute(CuDeviceAttribute::memory_pools_supported) != 0;
    check(driver->device_primary_ctx_retain(&context, device), "opening GPU {}", ordinal);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { driver->device_primary_ctx_release(device); }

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
      at_most(config.grid[axis], kMaxGrid[axis], "blocks", "xyz"[axis]);
      at_most(config.block[axis], kMaxBlock[axis], "threads", "xyz"[axis]);
    }
    at_most(config.block[0] * config.block[1] * config.block[2], max_threads, "threads a block", 0);
    at_most(config.shared_bytes, max_shared, "bytes of shared memory", 0);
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

  const std::shared_ptr<CudaDriver> driver;
  const int ordinal;
  CuDevice device = 0;
  CuContext context = nullptr;
  std::string name;
  int arch = 0;
  int max_threads = 0;
  int max_shared = 0;
  bool has_pool = false;

 private:
  int attribute(CuDeviceAttribute which) const {
    int value = 0;
    check(driver->device_get_attribute(&value, which, device), "asking the GPU's limits");
    return value;
  }

  std::mutex mutex_;
  std::unordered_map<CuModule, std::unordered_map<CuFunction, int64_t>> allowances_;
};

/// Makes the context current while it lives. If that fails, the call made under it fails too.
class CudaDevice::Scope {
 public:
  explicit Scope(const Context& context)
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

CudaDevice::CudaDevice(std::shared_ptr<CudaDriver> driver, int ordinal)
    : context_(std::make_shared<Context>(std::move(driver), ordinal)) {
  // The pool would otherwise give its memory back at every synchronization.
  const Scope cuda(*context_);
  CuMemPool pool = nullptr;
  uint64_t keep_all = std::numeric_limits<uint64_t>::max();
  if (context_->has_pool &&
      cuda->device_get_default_mem_pool(&pool, context_->device) == CuResult::success) {
    cuda->mem_pool_set_attribute(pool, CuMemPoolAttribute::release_threshold, &keep_all);
  }
}

CudaDevice CudaDevice::open(int ordinal) {
  try {
    return CudaDevice(load_cuda_driver(), ordinal);
  } catch (const Error& error) {
    throw Error(ErrorCode::device, "no GPU is available: " + error.message())
        .with_help(nvrtc_available()
                       ? "the targets cpu, interp and sim (a simulated GPU) work without one"
                       : "the targets cpu and interp work without one");
  }
}

bool CudaDevice::available() {
  try {
    const std::shared_ptr<CudaDriver> driver = load_cuda_driver();
    int count = 0;
    return driver->init(0) == CuResult::success &&
           driver->device_get_count(&count) == CuResult::success && count > 0;
  } catch (const Error&) {
    return false;
  }
}

CudaDriver& CudaDevice::driver() const { return *context_->driver; }
Device CudaDevice::device() const { return Device::cuda(context_->ordinal); }
const std::string& CudaDevice::name() const { return context_->name; }
int CudaDevice::arch() const { return context_->arch; }

Tensor CudaDevice::empty(DType dtype, Tensor::Shape shape, std::string_view name) const {
  const size_t bytes = Tensor::wrap(context_.get(), dtype, shape).bytes();
  const CuDevicePtr pointer = allocate(bytes, name, nullptr);
  std::shared_ptr<const void> owner = adopt(pointer);
  // From here on the memory may be used on any stream.
  synchronize();
  return Tensor::wrap(reinterpret_cast<void*>(pointer), dtype, std::move(shape), {}, device(),
                      std::move(owner));
}

Tensor CudaDevice::upload(const Tensor& tensor, CuStream stream) const {
  const Tensor dense = tensor.is_contiguous() && tensor.device().is_cpu() ? tensor : tensor.clone();
  Tensor result = empty(dense.dtype(), dense.shape());
  copy_to_device(address_of(result.raw_data()), dense.raw_data(), dense.bytes(), stream);
  synchronize(stream);
  return result;
}

Tensor CudaDevice::download(const Tensor& tensor, CuStream stream) const {
  if (tensor.device() != device()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cannot download a tensor on {} from {}", tensor.device().to_string(),
                            device().to_string()));
  }
  if (tensor.size() == 0) return Tensor::empty(tensor.dtype(), tensor.shape());
  const auto [begin, end] = tensor.extent();
  const int width = size_of(tensor.dtype());
  const Tensor span = Tensor::empty(tensor.dtype(), {static_cast<int64_t>(end - begin) / width});
  copy_to_host(span.raw_data(), begin, end - begin, stream);
  synchronize(stream);
  const auto first = static_cast<int64_t>(address_of(tensor.raw_data()) - begin) / width;
  return span.view(tensor.shape(), tensor.strides(), first).contiguous();
}

CuDevicePtr CudaDevice::allocate(size_t bytes, std::string_view name, CuStream stream) const {
  const Scope cuda(*context_);
  const size_t size = std::max<size_t>(bytes, 1);
  CuDevicePtr pointer = 0;
  context_->check(context_->has_pool ? cuda->mem_alloc_async(&pointer, size, stream)
                                     : cuda->mem_alloc(&pointer, size),
                  "allocating {} bytes on the GPU for {}", bytes, name.empty() ? "a tensor" : name);
  if (!name.empty()) cuda->name_allocation(pointer, name);
  return pointer;
}

void CudaDevice::free(CuDevicePtr pointer, CuStream stream) const noexcept {
  // A free fails only after a fault, which the next synchronization reports.
  const Scope cuda(*context_);
  context_->has_pool ? cuda->mem_free_async(pointer, stream) : cuda->mem_free(pointer);
}

std::shared_ptr<const void> CudaDevice::adopt(CuDevicePtr pointer) const {
  return {reinterpret_cast<const void*>(pointer),
          [self = *this](const void* owned) { self.free(address_of(owned), nullptr); }};
}

void CudaDevice::copy_to_device(CuDevicePtr to, const void* from, size_t bytes,
                                CuStream stream) const {
  if (bytes == 0) return;
  const Scope cuda(*context_);
  context_->check(cuda->memcpy_htod_async(to, from, bytes, stream), "copying to the GPU");
}

void CudaDevice::copy_to_host(void* to, CuDevicePtr from, size_t bytes, CuStream stream) const {
  if (bytes == 0) return;
  const Scope cuda(*context_);
  context_->check(cuda->memcpy_dtoh_async(to, from, bytes, stream), "copying from the GPU");
}

void CudaDevice::copy_on_device(CuDevicePtr to, CuDevicePtr from, size_t bytes,
                                CuStream stream) const {
  if (bytes == 0) return;
  const Scope cuda(*context_);
  context_->check(cuda->memcpy_dtod_async(to, from, bytes, stream), "copying on the GPU");
}

std::shared_ptr<CuModuleTag> CudaDevice::load_module(const std::string& image) const {
  const Scope cuda(*context_);
  CuModule module = nullptr;
  context_->check(cuda->module_load_data(&module, image.c_str()), "loading a module");
  return {module, [context = context_](CuModule loaded) {
            context->forget(loaded);
            Scope { *context } -> module_unload(loaded);
          }};
}

std::string CudaDevice::compile(std::string_view source, const std::string& name) const {
  return compile_cuda_cached(source,
                             {.arch = arch(), .cubin = !driver().is_simulator(), .name = name});
}

CudaKernel CudaDevice::find_kernel(std::shared_ptr<CuModuleTag> module,
                                   const std::string& name) const {
  const Scope cuda(*context_);
  CuFunction function = nullptr;
  context_->check(cuda->module_get_function(&function, module.get(), name.c_str()),
                  "finding kernel \"{}\"", name);
  return {name, function, std::move(module)};
}

void CudaDevice::launch(const CudaKernel& kernel, const LaunchConfig& config, void** args,
                        CuStream stream) const {
  const auto& [grid, block, shared] = config;
  if (std::min({grid[0], grid[1], grid[2], block[0], block[1], block[2]}) <= 0) return;
  context_->check_limits(kernel, config);
  const Scope cuda(*context_);
  if (shared > 0) context_->allow_shared(kernel, shared);
  const auto narrow = [](int64_t value) { return static_cast<unsigned>(value); };
  context_->check(cuda->launch_kernel(kernel.function, narrow(grid[0]), narrow(grid[1]),
                                      narrow(grid[2]), narrow(block[0]), narrow(block[1]),
                                      narrow(block[2]), narrow(shared), stream, args, nullptr),
                  "kernel \"{}\"", kernel.name);
}

void CudaDevice::synchronize(CuStream stream, std::string_view work) const {
  const Scope cuda(*context_);
  context_->check(cuda->stream_synchronize(stream), "{}", work);
}

std::shared_ptr<CuEventTag> CudaDevice::record(CuStream stream) const {
  const Scope cuda(*context_);
  CuEvent created = nullptr;
  context_->check(cuda->event_create(&created, 0), "creating an event");
  std::shared_ptr<CuEventTag> event(created, [context = context_](CuEvent done) {
    Scope { *context } -> event_destroy(done);
  });
  context_->check(cuda->event_record(created, stream), "recording an event");
  return event;
}

double CudaDevice::seconds_between(CuEvent start, CuEvent end) const {
  const Scope cuda(*context_);
  float milliseconds = 0;
  context_->check(cuda->event_synchronize(end), "waiting for an event");
  context_->check(cuda->event_elapsed_time(&milliseconds, start, end), "reading the GPU's clock");
  return 1e-3 * milliseconds;
}

}  // namespace loopwright
