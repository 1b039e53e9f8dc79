#include "ir/interpreter.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "ir/analysis/init.h"
#include "ir/analysis/written.h"
#include "ir/calls/inline.h"
#include "ir/interpreter/machine.h"
#include "ir/sizes.h"
#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

using interpreter::Array;
using interpreter::Machine;

[[noreturn]] void reject_call(std::string message) {
  throw Error(ErrorCode::invalid_argument, std::move(message));
}

void bind_scalar(Machine& machine, const Var& param, const ParamValue& argument) {
  const Scalar* value = std::get_if<Scalar>(&argument);
  if (value == nullptr) reject_call(fmt::format("argument {} must be a scalar", param.name()));
  *machine.bind(param) = interpreter::to_word(value->cast(param.dtype()));
}

void check_kind(const Function& function, const Buffer& param, const ParamValue& argument) {
  const Tensor* tensor = std::get_if<Tensor>(&argument);
  if (tensor == nullptr || !tensor->defined() || !tensor->device().is_cpu()) {
    reject_call(fmt::format("argument {} must be a tensor on the CPU", param.name()));
  }
  if (tensor->dtype() != param.dtype() || tensor->rank() != param.rank()) {
    reject_call(fmt::format("argument {} must be {} of rank {}, not {}", param.name(),
                            to_string(param.dtype()), param.rank(), tensor->type_string()));
  }
  if (tensor->is_read_only() && written_owners(function.root, Views(function.root)).contains(param))
    reject_call(fmt::format("argument {} is written, and the tensor is read-only", param.name()));
}

void bind_sizes(Machine& machine, const Function& function, ParamValues arguments,
                const Sizes& given) {
  for (const Var& size : function.sizes) {
    if (given.contains(size.name())) *machine.bind(size) = given.at(size.name());
  }
  for (const SizeSource& source : size_sources(function)) {
    if (source.kind == SizeSource::Kind::scalar || given.contains(source.size.name())) continue;
    const auto& tensor = std::get<Tensor>(arguments[source.param]);
    const bool extent = source.kind == SizeSource::Kind::extent;
    *machine.bind(source.observed) = (extent ? tensor.shape() : tensor.strides())[source.dimension];
    *machine.bind(source.size) = machine.translate(source.value)();
  }
  for (const Var& size : function.sizes) {
    const int64_t value = machine.translate(size)();
    if (value < 0)
      reject_call(fmt::format("size {} would be {}, which is negative", size.name(), value));
  }
}

void check_facts(Machine& machine, const Function& function) {
  for (const Expr& fact : function.facts) {
    if (machine.translate(fact)() != 0) continue;
    std::vector<std::string> values;
    for (const Var& var : free_vars(fact)) {
      values.push_back(var.name() + " = " +
                       to_string(interpreter::to_scalar(var.dtype(), *machine.bind(var))));
    }
    reject_call(fmt::format("{} assumes {}, but {}", function.name, to_string(fact),
                            absl::StrJoin(values, ", ")));
  }
}

void bind_tensor(Machine& machine, const Buffer& param, const Tensor& tensor) {
  Tensor::Shape shape;
  Tensor::Shape strides;
  for (const Expr& extent : param.shape()) shape.push_back(machine.translate(extent)());
  for (const Expr& stride : param.strides()) strides.push_back(machine.translate(stride)());
  if (shape != tensor.shape()) {
    reject_call(fmt::format("argument {} must have the shape [{}], not [{}]", param.name(),
                            absl::StrJoin(shape, ", "), absl::StrJoin(tensor.shape(), ", ")));
  }
  Array& array = machine.declare(param);
  array.memory->adopt(tensor);
  array.start = array.memory->origin;
  for (size_t at = 0; at < shape.size(); ++at) {
    if (tensor.size() > 0 && shape[at] > 1 && strides[at] != tensor.strides()[at]) {
      reject_call(fmt::format("argument {} must have the strides [{}], not [{}]", param.name(),
                              absl::StrJoin(strides, ", "), absl::StrJoin(tensor.strides(), ", ")));
    }
    array.set_dimension(at, shape[at], strides[at]);
  }
}

}  // namespace

std::vector<Tensor> interpret(const Function& function, ParamValues arguments,
                              const InterpreterOptions& options) {
  if (function.root.contains(StmtKind::call))
    return interpret(inline_with_requirements(function), arguments, options);
  const std::vector<Param>& params = function.params;
  if (arguments.size() != params.size()) {
    reject_call(fmt::format("{} takes {} arguments, not {}", function.name, params.size(),
                            arguments.size()));
  }
  Machine machine(options);
  for (size_t at = 0; at < params.size(); ++at) {
    if (params[at].buffer.defined()) {
      check_kind(function, params[at].buffer, arguments[at]);
    } else {
      bind_scalar(machine, params[at].scalar, arguments[at]);
    }
  }
  bind_sizes(machine, function, arguments, options.sizes);
  check_facts(machine, function);
  for (size_t at = 0; at < params.size(); ++at) {
    if (const Tensor* tensor = std::get_if<Tensor>(&arguments[at])) {
      bind_tensor(machine, params[at].buffer, *tensor);
    }
  }
  for (const Constant& constant : function.constants)
    bind_tensor(machine, constant.buffer(), constant.data());

  machine.translate(expand_inits(function.body()))();

  std::vector<Tensor> results;
  for (const Buffer& result : function.results) {
    results.push_back(machine.array_of(result).to_tensor());
  }
  return results;
}

}  // namespace loopwright
