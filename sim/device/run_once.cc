#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/device/device.h"

namespace loopwright::sim {
namespace {

Dim3 to_dim3(const std::array<int64_t, 3>& extents) {
  Dim3 result;
  for (size_t axis = 0; axis < 3; ++axis) {
    result.extents[axis] = static_cast<uint32_t>(std::clamp<int64_t>(extents[axis], 0, UINT32_MAX));
  }
  return result;
}

/// Whether PTX's type of a parameter rules out `scalar`. Compilers also use untyped bits.
bool conflicts(Type declared, const Scalar& scalar) {
  if (declared == Type::f32 || declared == Type::f64) return !is_float(scalar.dtype());
  return declared >= Type::u32 && is_integer(declared) && is_float(scalar.dtype());
}

/// The values of a launch's parameters, and the device memory behind them.
class Arguments {
 public:
  explicit Arguments(DeviceMemory& memory) : memory_(memory) {}
  ~Arguments() {
    for (const auto& [tensor, region] : buffers_) memory_.free(*region);
  }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  void add(const SimArgument& argument, const Variable& parameter) {
    const std::string place = fmt::format("argument {}", values_.size() + 1);
    Scalar scalar = Scalar::from_uint(u64, 0);
    std::string given = "a pointer";
    if (const Tensor* tensor = std::get_if<Tensor>(&argument.value)) {
      if (!tensor->defined() || !tensor->device().is_cpu()) {
        throw Error(ErrorCode::invalid_argument, place + " is not a tensor on the host");
      }
      if (parameter.type == Type::b8 && parameter.size != 8 && parameter.size == tensor->bytes()) {
        return values_.push_back(tensor->contiguous());
      }
      scalar = Scalar::from_uint(u64, upload(*tensor, argument.name.empty() ? place : argument.name,
                                             argument.uninitialized));
    } else if (const Scalar* value = std::get_if<Scalar>(&argument.value)) {
      scalar = *value;
      given = to_string(scalar.dtype());
    }
    if (parameter.size != static_cast<uint64_t>(loopwright::size_of(scalar.dtype())) ||
        conflicts(parameter.type, scalar)) {
      const char* kind = is_integer(parameter.type) ? "an integer or a pointer" : "a float";
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} is {}, but the kernel takes {} of {} bytes there", place, given,
                              parameter.type <= Type::b64 ? "a value" : kind, parameter.size));
    }
    scalar.store(values_.emplace_back(Tensor::empty(u64, {1})).raw_data());
  }

  std::vector<const void*> pointers() const {
    std::vector<const void*> result;
    for (const Tensor& value : values_) result.push_back(value.raw_data());
    return result;
  }

  /// Leaves alone the tensors that did not change, whose memory may be read-only.
  void download() const {
    for (const auto& [tensor, region] : buffers_) {
      if (region->size == 0) continue;
      if (std::memcmp(tensor.contiguous().raw_data(), region->bytes(), region->size) == 0) continue;
      tensor.copy_from(Tensor::wrap(region->bytes(), tensor.dtype(), tensor.shape()));
    }
  }

  uint64_t upload(const Tensor& tensor, const std::string& name, bool uninitialized) {
    Region& region = memory_.allocate(name, tensor.bytes());
    buffers_.emplace_back(tensor, &region);
    if (region.size > 0) std::memcpy(region.bytes(), tensor.contiguous().raw_data(), region.size);
    if (!uninitialized) region.set_all(kWritten);
    return region.base;
  }

 private:
  DeviceMemory& memory_;
  std::vector<Tensor> values_;
  std::vector<std::pair<Tensor, Region*>> buffers_;
};

}  // namespace

KernelProfile run_once(Device& device, std::string_view ptx, const SimLaunch& launch) {
  const Module module(read_ptx(ptx, launch.file), device.memory);
  const Routine& routine = find_kernel(module.ptx(), launch.kernel);
  Kernel kernel = link_kernel(module, routine);
  LaunchShape shape = {to_dim3(launch.config.grid), to_dim3(launch.config.block),
                       static_cast<uint64_t>(launch.config.shared_bytes)};
  device.allow_dynamic_shared(kernel, shape.dynamic_shared_bytes);
  if (launch.arguments.size() != routine.parameters.size()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("kernel {} takes {} argument(s), and is given {}", kernel.program.name,
                            routine.parameters.size(), launch.arguments.size()));
  }
  Arguments arguments(device.memory);
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    arguments.add(launch.arguments[i], routine.scopes[0].variables.at(routine.parameters[i]));
  }
  shape.grid_barrier = arguments.upload(Tensor::zeros(u64, {1}), "the grid's barrier", false);
  KernelProfile profile =
      device.launch(kernel, shape, StreamOrder::kDefault, arguments.pointers().data());
  arguments.download();
  return profile;
}

}  // namespace loopwright::sim
