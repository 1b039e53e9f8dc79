#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "sim/device/device.h"
#include "sim/execute/tensor_map.h"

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

/// The map of a row-major `tensor` that lies at `address`.
TensorMap map_of(const Tensor& tensor, uint64_t address, const SimArgument& argument,
                 const std::string& place) {
  const auto require = [&](bool holds, std::string_view why) {
    if (holds) return;
    throw Error(ErrorCode::invalid_argument, fmt::format("{} has no tensor map: {}", place, why));
  };
  const size_t rank = tensor.shape().size();
  require(argument.box.size() == rank, "its box has another rank");
  require(rank <= TensorMap::kMaxRank, "it has over 5 dimensions");
  const int swizzle = argument.swizzle_bytes;
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
          "the swizzle is not 0, 32, 64 or 128");
  using Element = CuTensorMapDataType;
  const std::map<DType, Element> types = {{i16, Element::uint16},  {u16, Element::uint16},
                                          {i32, Element::int32},   {u32, Element::uint32},
                                          {i64, Element::int64},   {u64, Element::uint64},
                                          {f16, Element::float16}, {bf16, Element::bfloat16},
                                          {f32, Element::float32}, {f64, Element::float64}};
  TensorMap map = {
      .address = address,
      .rank = static_cast<uint8_t>(rank),
      .swizzle = static_cast<uint8_t>(std::bit_width(static_cast<unsigned>(swizzle) / 32)),
      .type = types.contains(tensor.dtype()) ? types.at(tensor.dtype()) : Element::uint8};
  uint64_t bytes = map.element_bytes();
  for (size_t axis = 0; axis < rank; ++axis) {
    if (axis > 0) map.strides[axis - 1] = bytes;
    map.extents[axis] = static_cast<uint64_t>(tensor.shape()[rank - 1 - axis]);
    map.box[axis] =
        static_cast<uint32_t>(std::clamp<int64_t>(argument.box[rank - 1 - axis], 0, UINT32_MAX));
    map.steps[axis] = 1;
    bytes *= map.extents[axis];
  }
  require(bytes == tensor.bytes(), "its elements are not whole bytes");
  const std::string problem = map.problem();
  require(problem.empty(), problem + ", where dimension 0 is the last");
  return map;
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
      if (argument.box.empty() && parameter.type == Type::b8 && parameter.size != 8 &&
          parameter.size == tensor->bytes()) {
        return values_.push_back(tensor->contiguous());
      }
      scalar = Scalar::from_uint(u64, upload(*tensor, argument.name.empty() ? place : argument.name,
                                             argument.uninitialized));
      if (!argument.box.empty()) {
        return add_map(map_of(*tensor, scalar.as_uint(), argument, place), parameter, place);
      }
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
  void add_map(const TensorMap& map, const Variable& parameter, const std::string& place) {
    if (parameter.size != sizeof map) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} is a tensor map, but the kernel takes {} bytes there", place,
                              parameter.size));
    }
    std::memcpy(values_.emplace_back(Tensor::empty(u8, {sizeof map})).raw_data(), &map, sizeof map);
  }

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
  if (launch.cluster) shape.cluster = to_dim3(*launch.cluster);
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
