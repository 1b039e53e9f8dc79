#include "ir/constant.h"

#include <fmt/core.h>

#include <filesystem>

#include "runtime/npy.h"

namespace loopwright {
namespace {

void expect_host_tensor(const std::string& name, const Tensor& data) {
  if (data.defined() && data.device().is_cpu()) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("the constant {} needs a tensor on the CPU", name));
}

Buffer buffer_for(std::string name, DType dtype, const Tensor::Shape& shape) {
  return {std::move(name), dtype, std::vector<Expr>(shape.begin(), shape.end())};
}

}  // namespace

Constant Constant::copy_of(std::string name, const Tensor& data) {
  expect_host_tensor(name, data);
  return Constant({Kind::held, buffer_for(std::move(name), data.dtype(), data.shape()),
                   data.clone().as_read_only()});
}

Constant Constant::over(std::string name, const Tensor& data) {
  expect_host_tensor(name, data);
  if (!data.is_contiguous() ||
      reinterpret_cast<uintptr_t>(data.raw_data()) % size_of(data.dtype()) != 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the constant {} needs a contiguous and aligned tensor", name))
        .with_help("pass its clone()");
  }
  return Constant(
      {Kind::memory, buffer_for(std::move(name), data.dtype(), data.shape()), data.as_read_only()});
}

Constant Constant::from_file(std::string name, const std::string& path, DType expected) {
  const Tensor data = map_npy(path, expected);
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  // A link may stand for one version of the weights after another, so only the folder is resolved.
  const std::filesystem::path folder = std::filesystem::canonical(absolute.parent_path(), error);
  return Constant({Kind::file, buffer_for(std::move(name), data.dtype(), data.shape()), data,
                   error ? absolute : folder / absolute.filename()});
}

Constant Constant::unbound(std::string name, DType dtype, const Tensor::Shape& shape) {
  return Constant({Kind::memory, buffer_for(std::move(name), dtype, shape)});
}

Tensor::Shape Constant::shape() const {
  Tensor::Shape extents;
  for (const Expr& extent : buffer().shape()) extents.push_back(*extent.as_int());
  return extents;
}

const Tensor& Constant::data() const {
  if (is_bound()) return state_->data;
  throw Error(ErrorCode::invalid_argument, fmt::format("the constant {} has no elements", name()))
      .with_help("give it a file= in the program, or a tensor through with_constants()");
}

}  // namespace loopwright
