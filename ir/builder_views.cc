// The views of FunctionBuilder.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "loopwright/ir/builder.h"
#include "loopwright/ir/text.h"
#include "loopwright/ir/view.h"

namespace loopwright {
namespace {

[[noreturn]] void reject(std::string message) {
  throw Error(ErrorCode::invalid_argument, std::move(message));
}

std::string shape_text(const std::vector<Expr>& shape) {
  const auto write = [](std::string* out, const Expr& extent) { *out += to_string(extent); };
  return "[" + absl::StrJoin(shape, ", ", write) + "]";
}

/// Tells whether products of extents are equal, whatever the order and grouping of their factors.
class Product {
 public:
  explicit Product(std::span<const Expr> factors = {}) {
    for (const Expr& factor : factors) multiply(factor);
  }
  void multiply(const Expr& factor) {
    if (factor.op() == Op::mul) {
      for (const Expr& operand : factor.operands()) multiply(operand);
    } else if (const std::optional<int64_t> number = factor.as_int()) {
      constant_ *= static_cast<uint64_t>(*number);
    } else {
      symbols_.push_back(factor);
    }
  }
  bool is_zero() const { return constant_ == 0; }
  bool equals(const Product& other) const {
    return constant_ == other.constant_ &&
           (is_zero() ||
            std::is_permutation(symbols_.begin(), symbols_.end(), other.symbols_.begin(),
                                other.symbols_.end(), identical));
  }

 private:
  uint64_t constant_ = 1;
  std::vector<Expr> symbols_;
};

/// Dimensions that follow each other in memory, and so act as one.
struct Run {
  Product count;
  Expr stride;  ///< Of the innermost.
};

/// Innermost first.
std::vector<Run> runs_of(const std::vector<Expr>& shape, const std::vector<Expr>& strides) {
  std::vector<Run> runs;
  Product next;
  for (size_t at = shape.size(); at-- > 0;) {
    if (shape[at].is_constant(1)) continue;
    const Product stride({&strides[at], 1});
    if (runs.empty() || !stride.equals(next)) runs.push_back({Product(), strides[at]});
    runs.back().count.multiply(shape[at]);
    next = stride;
    next.multiply(shape[at]);
  }
  return runs;
}

/// Strides for `shape`, if each of its dimensions falls within one run.
std::optional<std::vector<Expr>> fit_strides(const std::vector<Run>& runs,
                                             const std::vector<Expr>& shape) {
  std::vector<Expr> strides(shape.size(), 1);
  size_t at = shape.size();
  for (const Run& run : runs) {
    Expr stride = run.stride;
    for (Product taken; !taken.equals(run.count);) {
      if (at == 0) return std::nullopt;
      strides[--at] = stride;
      stride = shape[at] * stride;
      taken.multiply(shape[at]);
    }
  }
  return strides;
}

}  // namespace

std::vector<Expr> FunctionBuilder::strides_of(const Buffer& buffer) const {
  return Views(Block{.body = views_}).storage_strides(buffer);
}

Buffer FunctionBuilder::strided_view(BufferInfo info, const Buffer& source,
                                     const std::vector<Expr>& first) {
  info.dtype = source.dtype();
  info.scope = source.scope();
  Buffer view(std::move(info));
  emit(View{view, source, {}, Views(Block{.body = views_}).storage_offset(source, first)});
  return view;
}

Buffer FunctionBuilder::reshape(std::string name, const Buffer& source, std::vector<Expr> shape) {
  for (Expr& extent : shape) extent = to_index(extent);
  const std::string attempt = fmt::format("cannot reshape {} from {} to {}", source.name(),
                                          shape_text(source.shape()), shape_text(shape));
  if (!Product(source.shape()).equals(Product(shape))) {
    reject(attempt + ": they are not known to have as many elements");
  }
  std::optional<std::vector<Expr>> strides = std::vector<Expr>();
  if (!Product(shape).is_zero()) {
    strides = fit_strides(runs_of(source.shape(), strides_of(source)), shape);
  }
  if (!strides) {
    throw Error(ErrorCode::invalid_argument, attempt + ": strides cannot express that")
        .with_help("reshape a dense copy of it, which copy() makes");
  }
  return strided_view({.name = std::move(name), .shape = std::move(shape), .strides = *strides},
                      source, std::vector<Expr>(source.rank(), 0));
}

Buffer FunctionBuilder::collapse(std::string name, const Buffer& source, size_t first,
                                 size_t last) {
  if (first > last || last >= source.rank()) {
    reject(fmt::format("{} has no dimensions {} to {}", source.name(), first, last));
  }
  std::vector<Expr> shape;
  for (size_t at = 0; at < source.rank(); ++at) {
    if (at <= first || at > last) shape.emplace_back(1);
    shape.back() = shape.back() * source.shape()[at];
  }
  return reshape(std::move(name), source, std::move(shape));
}

Buffer FunctionBuilder::expand(std::string name, const Buffer& source, size_t axis,
                               const std::vector<Expr>& extents) {
  if (axis >= source.rank()) reject(fmt::format("{} has no dimension {}", source.name(), axis));
  std::vector<Expr> shape = source.shape();
  shape.insert(shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis)), extents.begin(),
               extents.end());
  return reshape(std::move(name), source, std::move(shape));
}

Buffer FunctionBuilder::slice(std::string name, const Buffer& source,
                              const std::vector<Slice>& slices) {
  if (slices.size() != source.rank()) {
    reject(fmt::format("{} has rank {}, but is given {} slices", source.name(), source.rank(),
                       slices.size()));
  }
  BufferInfo info{std::move(name), source.dtype(), {}, source.scope()};
  const std::vector<Expr> strides = strides_of(source);
  std::vector<Range> window;
  std::vector<Expr> first;
  // A window takes no steps, and drops the first dimensions of extent 1.
  bool is_window = true;
  bool kept_unit = false;
  for (const auto& [start, extent, step] : slices) {
    window.push_back({to_index(start), extent.defined() ? to_index(extent) : 1});
    first.push_back(window.back().min);
    is_window = is_window && (extent.defined() ? step.is_constant(1) : !kept_unit);
    if (!extent.defined()) continue;
    kept_unit = kept_unit || extent.is_constant(1);
    info.shape.push_back(extent);
    info.strides.push_back(strides[window.size() - 1] * to_index(step));
  }
  if (!is_window) return strided_view(std::move(info), source, first);
  info.strides.clear();
  Buffer view(std::move(info));
  emit(View{view, source, std::move(window)});
  return view;
}

Buffer FunctionBuilder::transpose(std::string name, const Buffer& source,
                                  std::vector<size_t> order) {
  std::vector<size_t> reversed(source.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (order.empty()) order = reversed;
  if (!std::is_permutation(order.begin(), order.end(), reversed.begin(), reversed.end())) {
    reject(fmt::format("[{}] is no order of the {} dimensions of {}", absl::StrJoin(order, ", "),
                       source.rank(), source.name()));
  }
  BufferInfo info{.name = std::move(name)};
  const std::vector<Expr> strides = strides_of(source);
  for (const size_t axis : order) {
    info.shape.push_back(source.shape()[axis]);
    info.strides.push_back(strides[axis]);
  }
  return strided_view(std::move(info), source, std::vector<Expr>(source.rank(), 0));
}

}  // namespace loopwright
