#include "runtime/cuda/cuda_context.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runtime/cuda/primary_context.h"

namespace loopwright {
namespace {

/// What a FaultRecord holds on the device.
struct Fault {
  int64_t site;
  int64_t index;
  int64_t extent;
};
constexpr Fault kNoFault = {};

using Current = PrimaryContext::Current;

std::string compile_as(NvrtcOptions choice, const CudaSource& source) {
  choice.name = source.name;
  choice.cache = true;
  return compile_cuda(source.text, choice).image;
}

std::shared_ptr<CuModuleTag> own_module(const std::shared_ptr<PrimaryContext>& primary,
                                        CuModule module) {
  return {module, [primary](CuModule loaded) {
            primary->forget(loaded);
            Current(*primary)->module_unload(loaded);
          }};
}

}  // namespace

CudaContext::CudaContext(const std::shared_ptr<CudaDriver>& driver, int ordinal)
    : primary_(PrimaryContext::of(driver, ordinal)) {}

CudaDevice CudaContext::open(const std::shared_ptr<CudaDriver>& driver, int ordinal) {
  return CudaDevice(std::make_shared<const CudaContext>(CudaContext(driver, ordinal)));
}

Device CudaContext::device() const { return Device::cuda(primary_->ordinal); }
const std::string& CudaContext::name() const { return primary_->name; }
const GpuMachine& CudaContext::machine() const { return primary_->machine; }

GpuMachine CudaContext::compiled_machine(char suffix) const {
  GpuMachine compiled = machine();
  compiled.suffix = suffix;
  const std::vector<NvrtcOptions> choices =
      code_choices(primary_->consumer(suffix), nvrtc_releases());
  if (choices.empty()) return compiled;
  compiled.compute_capability = choices[0].compute_capability;
  compiled.suffix = choices[0].suffix;
  return compiled;
}

CuDevicePtr CudaContext::allocate(size_t bytes, std::string_view name, CudaStream stream) const {
  const Current cuda(*primary_);
  CuDevicePtr pointer = 0;
  primary_->check(primary_->heap().allocate(&pointer, std::max<size_t>(bytes, 1), stream),
                  "allocating {} bytes on the GPU for {}", bytes, name.empty() ? "a tensor" : name);
  if (!name.empty()) cuda->name_allocation(pointer, name);
  return pointer;
}

void CudaContext::free(CuDevicePtr pointer, CudaStream stream) const noexcept {
  const Current cuda(*primary_);
  primary_->heap().free(pointer, stream);
}

std::shared_ptr<const void> CudaContext::adopt(CuDevicePtr pointer, CudaStream maker) const {
  return {reinterpret_cast<const void*>(pointer), [primary = primary_, maker](const void* owned) {
            const Current cuda(*primary);
            primary->heap().drop(device_address(owned), maker);
          }};
}

void CudaContext::follow(CudaStream stream) const noexcept {
  // What is captured runs when the user says, who must keep its tensors until then.
  if (stream == nullptr || is_capturing(stream)) return;
  const Current cuda(*primary_);
  primary_->heap().follow(stream);
}

bool CudaContext::is_capturing(CudaStream stream) const noexcept {
  CuCaptureStatus status = CuCaptureStatus::none;
  if (stream != nullptr) Current(*primary_)->stream_is_capturing(stream, &status);
  return status != CuCaptureStatus::none;
}

void CudaContext::copy_to_device(CuDevicePtr to, const void* from, size_t bytes,
                                 CudaStream stream) const {
  if (bytes == 0) return;
  const Current cuda(*primary_);
  primary_->check(cuda->memcpy_htod_async(to, from, bytes, stream), "copying to the GPU");
}

void CudaContext::copy_to_host(void* to, CuDevicePtr from, size_t bytes, CudaStream stream) const {
  if (bytes == 0) return;
  const Current cuda(*primary_);
  primary_->check(cuda->memcpy_dtoh_async(to, from, bytes, stream), "copying from the GPU");
}

void CudaContext::copy_on_device(CuDevicePtr to, CuDevicePtr from, size_t bytes,
                                 CudaStream stream) const {
  if (bytes == 0) return;
  const Current cuda(*primary_);
  primary_->check(cuda->memcpy_dtod_async(to, from, bytes, stream), "copying on the GPU");
}

std::shared_ptr<CuModuleTag> CudaContext::load_module(const std::string& image) const {
  const Current cuda(*primary_);
  CuModule module = nullptr;
  primary_->check(cuda->module_load_data(&module, image.c_str()), "loading a module");
  return own_module(primary_, module);
}

std::string CudaContext::compile(const CudaSource& source) const {
  const CodeConsumer consumer = primary_->consumer(source.suffix);
  const std::vector<NvrtcOptions> choices = code_choices(consumer, nvrtc_releases());
  if (choices.empty()) throw no_code_choice(consumer, nvrtc_releases());
  return compile_as(choices[0], source);
}

std::shared_ptr<CuModuleTag> CudaContext::load_module(const std::string& image,
                                                      const CudaSource& source) const {
  const Current cuda(*primary_);
  CuModule module = nullptr;
  CuResult result = cuda->module_load_data(&module, image.c_str());
  const auto is_refused = [&] {
    return result == CuResult::invalid_image || result == CuResult::no_binary_for_gpu ||
           result == CuResult::unsupported_ptx_version;
  };
  if (is_refused()) {
    for (const NvrtcOptions& choice :
         code_choices(primary_->consumer(source.suffix), nvrtc_releases())) {
      const std::string other = compile_as(choice, source);
      if (other != image) result = cuda->module_load_data(&module, other.c_str());
      if (!is_refused()) break;
    }
  }
  primary_->check(result, "loading a module");
  return own_module(primary_, module);
}

CudaKernel CudaContext::find_kernel(std::shared_ptr<CuModuleTag> module,
                                    const std::string& name) const {
  const Current cuda(*primary_);
  CuFunction function = nullptr;
  primary_->check(cuda->module_get_function(&function, module.get(), name.c_str()),
                  "finding kernel \"{}\"", name);
  return {name, function, std::move(module)};
}

CuTensorMap CudaContext::tensor_map(const void* first, const int64_t* shape) const {
  constexpr size_t kMapRank = 5;
  const auto rank = static_cast<uint32_t>(shape[0]);
  std::array<uint64_t, kMapRank> extents{};
  std::array<uint64_t, kMapRank> strides{};
  std::array<uint32_t, kMapRank> box{};
  constexpr std::array<uint32_t, kMapRank> kEveryElement = {1, 1, 1, 1, 1};
  CuTensorMap map{};
  for (size_t at = 0; at < rank; ++at) {
    const int64_t* dimension = shape + 3 + 3 * at;
    if (dimension[0] <= 0) return {};
    extents.at(at) = dimension[0];
    strides[at] = dimension[1];
    box[at] = static_cast<uint32_t>(dimension[2]);
  }
  using enum CuTensorMapDataType;
  const auto type = shape[1] == 1   ? uint8
                    : shape[1] == 2 ? uint16
                    : shape[1] == 4 ? uint32
                                    : uint64;
  const auto swizzle = static_cast<CuTensorMapSwizzle>(shape[2] == 128 ? 3 : shape[2] / 32);
  primary_->check(Current(*primary_)->tensor_map_encode_tiled(
                      &map, type, rank, const_cast<void*>(first), extents.data(), &strides[1],
                      box.data(), kEveryElement.data(), CuTensorMapInterleave::none, swizzle,
                      CuTensorMapPromotion::bytes128, CuTensorMapFill::zero),
                  "making a tensor map");
  return {
      map};  // A copy: GCC may give the caller's temporary less alignment than the driver needs.
}

void CudaContext::launch(const CudaKernel& kernel, const LaunchConfig& config, void** args,
                         CudaStream stream) const {
  if (std::min(std::ranges::min(config.grid), std::ranges::min(config.block)) <= 0) return;
  const Current cuda(*primary_);
  const CuKernelNodeParams shape = primary_->prepare(kernel, config, args);
  primary_->check(cuda->launch_kernel(kernel.function, shape.grid[0], shape.grid[1], shape.grid[2],
                                      shape.block[0], shape.block[1], shape.block[2],
                                      shape.shared_bytes, stream, args, nullptr),
                  "kernel \"{}\"", kernel.name);
}

void CudaContext::synchronize(CudaStream stream, std::string_view work) const {
  const Current cuda(*primary_);
  primary_->check(cuda->stream_synchronize(stream), "{}", work);
  primary_->heap().note_idle(stream);
  if (const auto failure = primary_->heap().take_failure())
    throw DeviceFacts::failure(failure->first, "freeing memory on the GPU", failure->second);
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
  primary_->check(Current(*primary_)->stream_synchronize(record.stream),
                  "reading a kernel's faults");
  if (fault.site != 0) throw record.sites->at(fault.site - 1).error(fault.index, fault.extent);
}

std::shared_ptr<CuEventTag> CudaContext::record(CudaStream stream) const {
  const Current cuda(*primary_);
  CuEvent created = nullptr;
  primary_->check(cuda->event_create(&created, 0), "creating an event");
  std::shared_ptr<CuEventTag> event(
      created, [context = primary_](CuEvent done) { Current(*context)->event_destroy(done); });
  primary_->check(cuda->event_record(created, stream), "recording an event");
  return event;
}

double CudaContext::seconds_between(CuEvent start, CuEvent end) const {
  const Current cuda(*primary_);
  float milliseconds = 0;
  primary_->check(cuda->event_synchronize(end), "waiting for an event");
  primary_->check(cuda->event_elapsed_time(&milliseconds, start, end), "reading the GPU's clock");
  return 1e-3 * milliseconds;
}

}  // namespace loopwright
