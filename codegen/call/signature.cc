#include "codegen/call/signature.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "codegen/c/c_emitter.h"
#include "ir/analysis/written.h"
#include "ir/interpreter/evaluate.h"
#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

std::string describe(const Buffer& buffer) {
  return fmt::format("{}[{}]", to_string(buffer.dtype()),
                     absl::StrJoin(buffer.shape(), ", ", [](std::string* text, const Expr& extent) {
                       *text += to_string(extent);
                     }));
}

std::string listed(const Tensor::Shape& numbers) {
  return fmt::format("[{}]", absl::StrJoin(numbers, ", "));
}

/// False only if the elements are surely distinct: by size of stride, each dimension steps over all
/// that the smaller ones span.
bool may_repeat_elements(const Tensor& tensor) {
  for (size_t d = 0; d < tensor.rank(); ++d) {
    const int64_t stride = std::abs(tensor.strides()[d]);
    int64_t spanned = 0;
    for (size_t inner = 0; inner < tensor.rank(); ++inner) {
      const int64_t other = std::abs(tensor.strides()[inner]);
      if (inner != d && other <= stride) spanned += (tensor.shape()[inner] - 1) * other;
    }
    if (tensor.shape()[d] > 1 && stride <= spanned) return true;
  }
  return false;
}

/// The bytes from the start of a row to the end of its last element, where rows are `pitch` bytes
/// apart. Dimensions that step by whole rows do not count.
int64_t row_bytes(const Tensor& tensor, int64_t pitch) {
  const int64_t width = size_of(tensor.dtype());
  int64_t bytes = width;
  for (size_t d = 0; d < tensor.rank(); ++d) {
    const int64_t step = std::abs(tensor.strides()[d]) * width;
    if (step % pitch != 0) bytes += (tensor.shape()[d] - 1) * step;
  }
  return bytes;
}

/// Tensors whose spans meet are still apart if they take different columns of the same rows, in
/// whole bytes.
bool may_share_columns(const Tensor& a, const Tensor& b) {
  if (is_packed(a.dtype()) || is_packed(b.dtype())) return true;
  const auto distance = static_cast<int64_t>(b.addresses().begin - a.addresses().begin);
  return std::none_of(a.strides().begin(), a.strides().end(), [&](int64_t stride) {
    const int64_t pitch = std::abs(stride) * size_of(a.dtype());
    if (pitch == 0) return false;
    const int64_t column = (distance % pitch + pitch) % pitch;
    return column >= row_bytes(a, pitch) && column + row_bytes(b, pitch) <= pitch;
  });
}

inline bool may_overlap(const Tensor& a, const Tensor& b) {
  return a.addresses().begin < b.addresses().end && b.addresses().begin < a.addresses().end &&
         a.device() == b.device() && may_share_columns(a, b);
}

uintptr_t alignment_of(const Buffer& param) {
  return static_cast<uintptr_t>(std::max(param.info().alignment, size_of(param.dtype())));
}

}  // namespace

Signature::Signature(const Function& function, std::optional<Device> gpu, std::vector<Need> needs)
    : function_(function),
      gpu_(gpu),
      needs_(std::move(needs)),
      slots_(entry_params(function)),
      sources_(size_sources(function)) {
  const std::unordered_set<Buffer> written = written_owners(function.root, Views(function.root));
  for (const Param& param : function.params)
    written_.push_back(param.buffer.defined() && written.contains(param.buffer));
  for (const Constant& constant : function.constants) constants_.push_back(constant.data());
  for (const Param& param : function.params) expected_.push_back(expected_of(param));
  for (const SizeSource& source : sources_) source_slots_.push_back(slot_of(source.size));
}

Signature::Expected Signature::expected_of(const Param& param) const {
  const Buffer& buffer = param.buffer;
  if (!buffer.defined()) return {};
  Expected expected = {buffer.dtype(), buffer.info().strides.empty(), alignment_of(buffer) - 1};
  for (const Expr& extent : buffer.shape()) {
    if (const std::optional<int64_t> constant = extent.as_int()) {
      expected.shape.push_back({Extent::kConstant, *constant});
    } else {
      expected.shape.push_back({extent.op() == Op::var ? slot_of(extent) : Extent::kComputed});
    }
  }
  return expected;
}

bool Signature::plainly_fits(const Expected& expected, const Tensor& tensor,
                             std::span<const Scalar> values) {
  const int64_t* actual = tensor.shape().data();
  for (const auto& [slot, constant] : expected.shape) {
    if (slot != Extent::kConstant && slot >= values.size()) return false;
    if (*actual++ != (slot == Extent::kConstant ? constant : values[slot].as_int())) return false;
  }
  return expected.is_dense && tensor.is_contiguous() && tensor.device().is_cpu() &&
         (reinterpret_cast<uintptr_t>(tensor.raw_data()) & expected.misalignment) == 0;
}

void Signature::solve(ParamValues arguments, std::span<Scalar> values) const {
  const std::vector<Param>& params = function_.params;
  if (arguments.size() != params.size()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} takes {} arguments ({}), not {}", function_.name, params.size(),
                            absl::StrJoin(params, ", ",
                                          [](std::string* text, const Param& param) {
                                            *text += param.name();
                                          }),
                            arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&arguments[i]);
    if (tensor != nullptr && tensor->defined() && tensor->dtype() == expected_[i].dtype &&
        tensor->rank() == expected_[i].shape.size())
      continue;
    if (params[i].buffer.defined()) {
      check_type(params[i].buffer, arguments[i]);
    } else {
      values[i] = scalar_argument(params[i].scalar, arguments[i]);
    }
  }
  const size_t* slot = source_slots_.data();
  for (const SizeSource& source : sources_) {
    Scalar& size = values[*slot++];
    if (source.kind != SizeSource::Kind::scalar) {
      const auto& tensor = std::get<Tensor>(arguments[source.param]);
      const int64_t seen =
          (source.kind == SizeSource::Kind::extent ? tensor.shape()
                                                   : tensor.strides())[source.dimension];
      size = Scalar::from_int(DType::index, seen);
      if (!source.value.same_as(source.observed)) size = evaluate(source.value, values, size);
    }
    if (size.as_int() < 0) {
      refuse(params[source.param].name(),
             fmt::format("makes the size {} negative ({})", source.size.name(), size.as_int()));
    }
  }
}

void Signature::bind(ParamValues arguments, std::span<Scalar> values) const {
  solve(arguments, values);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&arguments[i]);
    if (tensor == nullptr) continue;
    if (!plainly_fits(expected_[i], *tensor, values))
      check_layout(slots_[i].buffer, *tensor, values);
    if (written_[i]) check_writable(i, arguments);
    values[i] = Scalar::from_pointer(tensor->raw_data());
  }
  for (const Expr& fact : function_.facts) {
    if (evaluate(fact, values).as_bool()) continue;
    for (const Need& need : needs_) {
      if (!need.fact.same_as(fact)) continue;
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("this call of {} needs {}, or {}", function_.name, to_string(fact),
                              need.site.what))
          .at(need.site.location)
          .with_witness(describe_values(fact, values));
    }
    throw Error(ErrorCode::invalid_argument,
                fmt::format("this call of {} breaks its fact {}", function_.name, to_string(fact)))
        .with_witness(describe_values(fact, values));
  }
}

Scalar Signature::scalar_argument(const Var& param, const ParamValue& argument) const {
  const auto* given = std::get_if<Scalar>(&argument);
  const DType type = param.dtype();
  if (given == nullptr)
    refuse(param.name(), fmt::format("must be a number ({}), not a tensor", to_string(type)));
  if (given->dtype() == type) return *given;
  const Scalar converted = given->cast(type);
  // A float that saturates to the greatest 64-bit integer rounds back to itself.
  const bool saturates = is_float(given->dtype()) && is_integer(type) && bits_of(type) == 64 &&
                         converted == Scalar::highest(type);
  const bool is_exact = !saturates && converted.cast(given->dtype()) == *given &&
                        (converted.as_float() < 0) == (given->as_float() < 0);
  if (type == DType::handle || given->dtype() == DType::handle || (!is_float(type) && !is_exact)) {
    refuse(param.name(), fmt::format("has the type {}, which cannot hold {}", to_string(type),
                                     to_string(*given)));
  }
  return converted;
}

void Signature::check_type(const Buffer& param, const ParamValue& argument) const {
  const auto* tensor = std::get_if<Tensor>(&argument);
  if (tensor == nullptr || !tensor->defined()) {
    refuse(param.name(), fmt::format("must be a tensor {}, not {}", describe(param),
                                     tensor == nullptr ? "a number" : "an undefined one"));
  }
  if (tensor->dtype() != param.dtype() || tensor->rank() != param.rank()) {
    refuse(param.name(), fmt::format("has the wrong {}: it must be {}, and is {}",
                                     tensor->dtype() != param.dtype() ? "dtype" : "rank",
                                     describe(param), tensor->type_string()));
  }
}

void Signature::check_layout(const Buffer& param, const Tensor& tensor,
                             std::span<const Scalar> values) const {
  if (!tensor.device().is_cpu() && tensor.device() != gpu_) {
    refuse(param.name(),
           fmt::format("is on the wrong device: it is on {}, and the kernel runs on {}",
                       to_string(tensor.device()), to_string(gpu_.value_or(Device::cpu()))));
  }
  for (size_t d = 0; d < param.rank(); ++d) {
    if (evaluate(param.shape()[d], values).as_int() == tensor.shape()[d]) continue;
    refuse(param.name(),
           fmt::format("has the wrong shape: it must be {}, and is {}", describe(param),
                       tensor.type_string()),
           describe_values(param.shape()[d], values));
  }
  if (tensor.size() == 0) return;
  const std::vector<Expr>& strides = param.info().strides;
  bool fits = !strides.empty() || tensor.is_contiguous();
  for (size_t d = 0; d < strides.size(); ++d) {
    fits = fits &&
           (tensor.shape()[d] == 1 || evaluate(strides[d], values).as_int() == tensor.strides()[d]);
  }
  if (!fits) {
    refuse(param.name(),
           fmt::format("has the wrong strides: they must be {}, and are {}",
                       listed(evaluate(param.strides(), values)), listed(tensor.strides())),
           "",
           strides.empty() ? "pass tensor.contiguous(), or declare the buffer with strides" : "");
  }
  const uintptr_t alignment = alignment_of(param);
  if ((reinterpret_cast<uintptr_t>(tensor.raw_data()) & (alignment - 1)) != 0) {
    refuse(param.name(),
           fmt::format("is misaligned: its address must be a multiple of {}", alignment));
  }
}

void Signature::check_writable(size_t written, ParamValues arguments) const {
  const auto& tensor = std::get<Tensor>(arguments[written]);
  const std::string& name = slots_[written].name();
  if (tensor.is_read_only()) refuse(name, "is written, and the tensor is read-only");
  if (!tensor.is_contiguous() && may_repeat_elements(tensor)) {
    refuse(name, fmt::format("is written, and its strides {} may make its elements overlap",
                             listed(tensor.strides())));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* other = std::get_if<Tensor>(&arguments[i]);
    if (i == written || other == nullptr || !may_overlap(tensor, *other)) continue;
    refuse(name, fmt::format("is written, and overlaps argument \"{}\"", slots_[i].name()), "",
           "pass a clone() of one of them");
  }
  for (size_t i = 0; i < constants_.size(); ++i) {
    if (!may_overlap(tensor, constants_[i])) continue;
    refuse(
        name,
        fmt::format("is written, and overlaps the constant \"{}\"", function_.constants[i].name()),
        "", "pass a clone() of it");
  }
}

size_t Signature::slot_of(const Expr& var) const {
  size_t slot = slots_.size();
  while (slot-- > 0 && !slots_[slot].scalar.same_as(var)) continue;
  return slot;
}

Scalar Signature::evaluate(const Expr& expr, std::span<const Scalar> values,
                           const Scalar& observed) const {
  if (expr.op() == Op::constant) return expr.value();
  if (expr.op() == Op::var) {
    const size_t slot = slot_of(expr);
    return slot < slots_.size() ? values[slot] : observed;
  }
  std::array<Scalar, 3> operands;
  const size_t count = std::min(operands.size(), expr.operands().size());
  for (size_t i = 0; i < count; ++i) operands[i] = evaluate(expr.operand(i), values, observed);
  if (expr.op() == Op::cast) return operands[0].cast(expr.dtype());
  if (expr.op() == Op::select || expr.op() == Op::if_then_else)
    return operands[operands[0].as_bool() ? 1 : 2];
  if (op_info(expr.op()).group != OpClass::special)
    return evaluate_op(expr.op(), {operands.data(), count});
  throw Error(ErrorCode::unsupported, fmt::format("a call cannot evaluate {}", to_string(expr)));
}

Tensor::Shape Signature::evaluate(std::span<const Expr> extents,
                                  std::span<const Scalar> values) const {
  Tensor::Shape numbers;
  for (const Expr& extent : extents) numbers.push_back(evaluate(extent, values).as_int());
  return numbers;
}

std::string Signature::describe_values(const Expr& expr, std::span<const Scalar> values) const {
  return absl::StrJoin(free_vars(expr), ", ", [&](std::string* text, const Var& var) {
    *text += fmt::format("{} = {}", var.name(), to_string(evaluate(var, values)));
    for (const SizeSource& source : sources_) {
      if (source.size.same_as(var) && source.kind != SizeSource::Kind::scalar)
        *text += fmt::format(" (from \"{}\")", slots_[source.param].name());
    }
  });
}

void Signature::refuse(const std::string& param, const std::string& problem,
                       const std::string& witness, const std::string& help) const {
  throw Error(ErrorCode::invalid_argument,
              fmt::format("argument \"{}\" of {} {}", param, function_.name, problem))
      .with_witness(witness)
      .with_help(help);
}

}  // namespace loopwright
