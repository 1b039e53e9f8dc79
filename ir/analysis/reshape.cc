#include "ir/analysis/reshape.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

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

std::string shape_text(const std::vector<Expr>& shape) {
  const auto write = [](std::string* out, const Expr& extent) { *out += to_string(extent); };
  return "[" + absl::StrJoin(shape, ", ", write) + "]";
}

std::vector<Expr> reshaped_strides(const Buffer& source, const std::vector<Expr>& source_strides,
                                   const std::vector<Expr>& shape) {
  const auto failure = [&](std::string_view cause) {
    return Error(ErrorCode::invalid_argument,
                 fmt::format("cannot reshape {} from {} to {}: {}", source.name(),
                             shape_text(source.shape()), shape_text(shape), cause));
  };
  if (!Product(source.shape()).equals(Product(shape))) {
    throw failure("they are not known to have as many elements");
  }
  if (Product(shape).is_zero()) return {};
  const auto strides = fit_strides(runs_of(source.shape(), source_strides), shape);
  if (!strides) {
    throw failure("strides cannot express that")
        .with_help("reshape a dense copy of it, which copy() makes");
  }
  return *strides;
}

}  // namespace loopwright
