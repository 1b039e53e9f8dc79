#include "codegen/arguments.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "codegen/call/signature.h"
#include "codegen/check/random_fill.h"
#include "ir/module.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

template <class Named>
void expect_name(const std::vector<Named>& items, const std::string& name, const Function& function,
                 std::string_view kind) {
  std::vector<std::string> names;
  for (const Named& item : items) names.push_back(item.name());
  if (std::find(names.begin(), names.end(), name) != names.end()) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} has no {} \"{}\"", function.name, kind, name))
      .with_help(names.empty() ? fmt::format("it has no {}s", kind)
                               : fmt::format("its {}s are {}", kind, absl::StrJoin(names, ", ")));
}

/// `tensor`'s elements in new memory with the given strides, which are not negative.
Tensor with_strides(const Tensor& tensor, const Tensor::Shape& strides) {
  const Tensor::Addresses extent =
      Tensor::wrap(tensor.raw_data(), tensor.dtype(), tensor.shape(), strides).addresses();
  const auto span = static_cast<int64_t>(extent.end - extent.begin) / size_of(tensor.dtype()) *
                    packing_of(tensor.dtype());
  Tensor result = Tensor::zeros(tensor.dtype(), {span}).view(tensor.shape(), strides);
  result.copy_from(tensor);
  return result;
}

/// The scalars and sizes that `known` determines, as the solution of a function that takes only
/// what is known. The strides of known tensors count only where no size gives them.
Substitution known_values(const Function& function, const KnownArguments& known) {
  Function partial = {.name = function.name, .sizes = function.sizes};
  std::vector<ParamValue> arguments;
  for (const Var& size : function.sizes) {
    if (!known.sizes.contains(size.name())) continue;
    partial.params.emplace_back(size);
    arguments.emplace_back(Scalar::from_int(DType::index, known.sizes.at(size.name())));
  }
  for (const Param& param : function.params) {
    if (!known.values.contains(param.name()) ||
        (param.scalar.defined() && known.sizes.contains(param.name())))
      continue;
    partial.params.push_back(param);
    arguments.push_back(known.values.at(param.name()));
  }
  const Signature signature(partial);
  std::vector<Scalar> values(signature.slots().size(), Scalar::from_int(DType::none, 0));
  signature.solve(arguments, values);
  Substitution found;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].dtype() != DType::none)
      found.emplace_back(signature.slots()[i].scalar, Expr(values[i]));
  }
  return found;
}

Scalar value_of(const Expr& expr, const Substitution& values, const Function& function) {
  const Expr value = fold(substitute(expr, values));
  if (value.op() == Op::constant) return value.value();
  const Var missing = free_vars(value).at(0);
  const bool is_size = missing.dtype() == DType::index;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("the {} \"{}\" of {} has no value", is_size ? "size" : "scalar",
                          missing.name(), function.name))
      .with_help(is_size ? fmt::format("give it, as in --size {}=64, or give an input that has it",
                                       missing.name())
                         : fmt::format("give it, as in --scalar {}=1", missing.name()));
}

/// The shape and the strides of `buffer`. A stride that is a size with no value becomes dense.
std::pair<Tensor::Shape, Tensor::Shape> layout_of(const Buffer& buffer, Substitution& values,
                                                  const Function& function) {
  Tensor::Shape shape;
  for (const Expr& extent : buffer.shape())
    shape.push_back(value_of(extent, values, function).as_int());
  Tensor::Shape strides;
  int64_t dense = 1;
  for (size_t d = buffer.info().strides.size(); d-- > 0;) {
    const Expr stride = substitute(buffer.info().strides[d], values);
    if (stride.op() == Op::var) values.emplace_back(Var::from(stride), dense);
    strides.insert(strides.begin(), value_of(stride, values, function).as_int());
    dense = strides.front() * std::max<int64_t>(shape[d], 1);
  }
  return {shape, strides};
}

}  // namespace

std::vector<ParamValue> make_arguments(const Function& function, const KnownArguments& known) {
  for (const auto& [name, size] : known.sizes) expect_name(function.sizes, name, function, "size");
  for (const auto& [name, value] : known.values)
    expect_name(function.params, name, function, "parameter");
  Substitution values = known_values(function, known);
  const auto seed_of = [&](size_t param) { return known.seed * 1000 + param; };
  std::vector<size_t> integers;
  std::vector<ParamValue> arguments;
  for (const Param& param : function.params) {
    if (param.scalar.defined()) {
      arguments.emplace_back(value_of(param.scalar, values, function));
      continue;
    }
    const auto [shape, strides] = layout_of(param.buffer, values, function);
    const DType dtype = param.buffer.dtype();
    Tensor tensor;
    if (known.values.contains(param.name())) {
      tensor = std::get<Tensor>(known.values.at(param.name()));
      if (tensor.shape() != shape) {
        throw Error(ErrorCode::invalid_argument,
                    fmt::format("argument \"{}\" of {} has the wrong shape: with these sizes it "
                                "must be [{}], and is [{}]",
                                param.name(), function.name, absl::StrJoin(shape, ", "),
                                absl::StrJoin(tensor.shape(), ", ")));
      }
    } else {
      tensor = Tensor::random(dtype, shape, seed_of(arguments.size()));
      if (is_integer(dtype)) integers.push_back(arguments.size());
    }
    arguments.emplace_back(
        strides.empty() || strides == tensor.strides() ? tensor : with_strides(tensor, strides));
  }
  if (integers.empty()) return arguments;
  std::unordered_map<Buffer, IntegerUse> uses = find_integer_uses(inline_calls(function), values);
  for (const size_t at : integers) {
    const IntegerUse& use = uses[function.params[at].buffer];
    const auto fill = use.distinct ? fill_distinct : fill_integers;
    if (use.usual) fill(std::get<Tensor>(arguments[at]), *use.usual, seed_of(at));
  }
  return arguments;
}

Sizes infer_sizes(const Function& function, ParamValues arguments) {
  const Signature signature(function);
  std::vector<Scalar> values(signature.slots().size());
  signature.solve(arguments, values);
  Sizes sizes;
  for (const Var& size : function.sizes)
    sizes[size.name()] = signature.evaluate(size, values).as_int();
  return sizes;
}

std::vector<ParamValue> clone_arguments(ParamValues arguments) {
  std::vector<ParamValue> copies(arguments.begin(), arguments.end());
  for (ParamValue& copy : copies) {
    auto* tensor = std::get_if<Tensor>(&copy);
    if (tensor != nullptr)
      *tensor = tensor->strides() == row_major_strides(tensor->shape())
                    ? tensor->clone()
                    : with_strides(*tensor, tensor->strides());
  }
  return copies;
}

}  // namespace loopwright
