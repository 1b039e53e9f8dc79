#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace loopwright {

/// The most dimensions that a tensor or a buffer may have.
inline constexpr int kMaxRank = 32;

/// The type of one element or scalar.
enum class DType : uint8_t {
  boolean,  ///< Stored as one byte, 0 or 1.
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  /// Loop variables, sizes and indices: held in 64 bits and never expected to overflow, whereas
  /// the integer types above are data and wrap. No buffer has this type.
  index,
  handle,  ///< A pointer.
  none,    ///< The type of a call that returns nothing.
};

inline constexpr DType boolean = DType::boolean, i8 = DType::i8, i16 = DType::i16, i32 = DType::i32,
                       i64 = DType::i64, u8 = DType::u8, u16 = DType::u16, u32 = DType::u32,
                       u64 = DType::u64, f16 = DType::f16, bf16 = DType::bf16, f32 = DType::f32,
                       f64 = DType::f64;

constexpr bool is_float(DType type) { return type >= f16 && type <= f64; }
constexpr bool is_unsigned(DType type) { return type >= u8 && type <= u64; }
/// True for the signed integers, `index` included.
constexpr bool is_signed(DType type) { return (type >= i8 && type <= i64) || type == DType::index; }
/// True for the signed and unsigned integers and `index`, and not for `boolean`.
constexpr bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }

/// The bytes that one value takes in memory.
constexpr int size_of(DType type) {
  constexpr int kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 8, 0};
  return kSizes[static_cast<int>(type)];
}

/// The DType whose elements are stored as the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no DType is stored as this type");
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) return boolean;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  const auto first = static_cast<int>(std::is_signed_v<T> ? i8 : u8);
  return static_cast<DType>(first + std::countr_zero(sizeof(T)));
}

/// The name in program text: "bool", "int8", "float32", "index", "handle", "void".
std::string_view to_string(DType type);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace loopwright
