#pragma once

#include <span>

#include "import/mlir/syntax.h"
#include "ir/expr.h"
#include "runtime/tensor.h"

// The types and the attributes that the importer understands. Each function throws on another.

namespace loopwright::mlir {

/// An extent, a stride or an offset that an operand gives.
inline constexpr int64_t kDynamic = INT64_MIN;

struct ValueType {
  enum class Kind : uint8_t { scalar, tensor, memref };

  Kind kind = Kind::scalar;
  DType element = f32;  ///< An integer with no sign is signed.
  std::vector<int64_t> shape = {};
  std::vector<int64_t> strides = {};  ///< Empty if it is dense.

  /// What a buffer holds its elements as.
  DType stored() const { return element == DType::index ? i64 : element; }
};

ValueType parse_type(const Source& source, std::string_view text);
/// Of `3`, `3 : i64` or `?`.
int64_t parse_integer(std::string_view text);
/// Of `array<i64: 1, 2>` or `[1, 2]`.
std::vector<int64_t> parse_integers(std::string_view text);
/// Of `1.5 : f32`, `true` or the bits of a float.
Scalar parse_number(std::string_view text, DType type);
/// Of `dense<...>` or `dense_resource<...>`. It has rank 0 if one value stands for all.
Tensor parse_elements(const Source& source, std::string_view text, const ValueType& type);
/// The results of `affine_map<...>`, for `arguments` as its dimensions and then its symbols.
std::vector<Expr> apply_map(std::string_view text, std::span<const Expr> arguments);

}  // namespace loopwright::mlir
