#include "runtime/cuda/cuda_driver.h"

#include <fmt/core.h>

#include <utility>

#include "runtime/cuda/driver_functions.h"
#include "runtime/error.h"
#include "runtime/os/shared_library.h"

namespace loopwright {
namespace {

/// cuGetProcAddress as of CUDA 11.3, which is what the name without a suffix stands for.
using GetProcAddress = CuResult (*)(const char* name, void** function, int version, uint64_t flags);
using GetErrorText = CuResult (*)(CuResult result, const char** text);

/// Asks the driver for each function by name and version. With dlsym, cuMemAlloc would be the
/// 32-bit function, and the newest suffix might take other arguments.
class RealDriver final : public CudaDriver {
 public:
  explicit RealDriver(GetProcAddress get) : get_(get) {}

#define LOOPWRIGHT_FORWARD(method, name, version, parameters, arguments)     \
  CuResult method parameters override {                                      \
    return name##_ == nullptr ? CuResult::not_supported : name##_ arguments; \
  }
  LOOPWRIGHT_DRIVER_FUNCTIONS(LOOPWRIGHT_FORWARD)
#undef LOOPWRIGHT_FORWARD

  bool is_simulator() const override { return false; }

  std::string error_text(CuResult result) override {
    const auto ask = [&](const char* function) {
      const char* text = nullptr;
      if (const auto get = resolve<GetErrorText>(function, 6000)) get(result, &text);
      return text != nullptr ? std::string(text)
                             : fmt::format("error {}", static_cast<int>(result));
    };
    return fmt::format("{} ({})", ask("cuGetErrorString"), ask("cuGetErrorName"));
  }

 private:
  template <class Pointer>
  Pointer resolve(const char* name, int version) const {
    constexpr uint64_t kLegacyStream = 1;
    void* function = nullptr;
    get_(name, &function, version, kLegacyStream);
    return reinterpret_cast<Pointer>(function);
  }

  GetProcAddress get_;
#define LOOPWRIGHT_POINTER(method, name, version, parameters, arguments) \
  CuResult(*name##_) parameters = resolve<decltype(name##_)>(#name, version);
  LOOPWRIGHT_DRIVER_FUNCTIONS(LOOPWRIGHT_POINTER)
#undef LOOPWRIGHT_POINTER
};

}  // namespace

std::shared_ptr<CudaDriver> load_cuda_driver() {
  // The driver has threads of its own, and is not made to be unloaded.
  static const auto* const library = new SharedLibrary("libcuda.so.1");
  if (!library->loaded())
    throw Error(ErrorCode::device, "the NVIDIA driver (libcuda.so.1) is not installed");
  const auto get = library->find<GetProcAddress>("cuGetProcAddress");
  if (get == nullptr) throw Error(ErrorCode::device, "the NVIDIA driver is older than CUDA 11.3");
  // One for the process, so that the handles of a device share its context and its heap.
  static const auto* const driver = new std::shared_ptr<CudaDriver>(new RealDriver(get));
  return *driver;
}

}  // namespace loopwright
