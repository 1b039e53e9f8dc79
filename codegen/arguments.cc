#include "codegen/arguments.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "codegen/call/signature.h"
#include "ir/analysis/view.h"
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
  const auto span = static_cast<int64_t>(extent.end - extent.begin) / size_of(tensor.dtype());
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

/// For each buffer whose elements end up in an index, the dimensions that they index.
class IndexUses {
 public:
  explicit IndexUses(const Function& function) : views_(function.root) {
    walk(function.root, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) bind(let->var, let->value);
      if (const auto* loop = stmt.as<For>()) bind(loop->var, loop->range.min + loop->range.extent);
      if (const auto* block = stmt.as<Block>()) {
        for (const BlockIter& iter : block->iters) bind(iter.var, iter.binding);
      }
      if (const auto* write = stmt.as<Store>()) note(write->buffer, write->indices);
    });
    walk_exprs(function.root, [&](const Expr& expr) {
      if (expr.op() == Op::load) note(expr.buffer(), expr.operands());
    });
  }

  std::span<const Expr> extents(const Buffer& buffer) { return extents_[buffer]; }

 private:
  /// Resolving each variable where it is declared keeps a long chain of lets from recursing.
  void bind(const Var& var, const Expr& value) { sources_.emplace(var, sources_of(value)); }

  void note(const Buffer& buffer, std::span<const Expr> indices) {
    for (size_t d = 0; d < indices.size(); ++d) {
      for (const Buffer& source : sources_of(indices[d]))
        extents_[source].push_back(buffer.shape()[d]);
    }
  }

  std::vector<Buffer> sources_of(const Expr& index) const {
    std::vector<Buffer> found;
    const auto add = [&](const Buffer& buffer) {
      if (std::find(found.begin(), found.end(), buffer) == found.end()) found.push_back(buffer);
    };
    walk(index, [&](const Expr& node) {
      if (node.op() == Op::load) add(views_.owner(node.buffer()));
      const auto known = node.op() == Op::var ? sources_.find(node) : sources_.end();
      if (known != sources_.end()) std::for_each(known->second.begin(), known->second.end(), add);
    });
    return found;
  }

  Views views_;
  std::unordered_map<Expr, std::vector<Buffer>> sources_;
  std::unordered_map<Buffer, std::vector<Expr>> extents_;
};

Tensor random_indices(DType dtype, const Tensor::Shape& shape, int64_t limit, uint64_t seed) {
  const Tensor fractions = Tensor::random(f64, shape, seed);
  Tensor result = Tensor::empty(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    result.set(i, Scalar::from_float(
                      f64, (fractions.get(i).as_float() + 1) / 2 * static_cast<double>(limit)));
  }
  return result;
}

}  // namespace

std::vector<ParamValue> make_arguments(const Function& function, const KnownArguments& known) {
  for (const auto& [name, size] : known.sizes) expect_name(function.sizes, name, function, "size");
  for (const auto& [name, value] : known.values)
    expect_name(function.params, name, function, "parameter");
  Substitution values = known_values(function, known);
  std::optional<IndexUses> uses;
  std::vector<ParamValue> arguments;
  for (const Param& param : function.params) {
    if (param.scalar.defined()) {
      arguments.emplace_back(value_of(param.scalar, values, function));
      continue;
    }
    const auto [shape, strides] = layout_of(param.buffer, values, function);
    const DType dtype = param.buffer.dtype();
    const uint64_t seed = known.seed * 1000 + arguments.size();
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
      if (is_integer(dtype) && !uses) uses.emplace(function);
      std::vector<int64_t> limits;
      for (const Expr& extent :
           is_integer(dtype) ? uses->extents(param.buffer) : std::span<const Expr>())
        limits.push_back(value_of(extent, values, function).as_int());
      tensor =
          limits.empty()
              ? Tensor::random(dtype, shape, seed)
              : random_indices(dtype, shape, *std::min_element(limits.begin(), limits.end()), seed);
    }
    arguments.emplace_back(
        strides.empty() || strides == tensor.strides() ? tensor : with_strides(tensor, strides));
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
