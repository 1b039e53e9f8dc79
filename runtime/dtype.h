#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace loopwright {

/// The most dimensions that a tensor or a buffer may have.
inline constexpr int kMaxRank = 32;

/// The type of one element or scalar. All that is known of it is its row in kDTypes.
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
  f8e4m3fn,
  f8e5m2,
  i4,
  u4,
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
inline constexpr DType f8e4m3fn = DType::f8e4m3fn, f8e5m2 = DType::f8e5m2, i4 = DType::i4,
                       u4 = DType::u4;

/// A binary float: a sign, an exponent and a mantissa, with subnormals. A *code* is its bits.
struct FloatFormat {
  int exponent = 0;
  int mantissa = 0;  ///< The bits that are stored.
  /// As in IEEE 754. Otherwise the greatest exponent holds numbers, but for one NaN of all ones.
  bool has_infinity = true;

  constexpr int bias() const { return (1 << (exponent - 1)) - 1; }
  constexpr uint64_t sign_bit() const { return uint64_t{1} << (exponent + mantissa); }
  /// The code after that of the greatest number, which is what too great a number becomes.
  constexpr uint64_t overflow_code() const {
    return sign_bit() - (has_infinity ? uint64_t{1} << mantissa : 1);
  }
  constexpr uint64_t nan_code() const { return overflow_code() | uint64_t{1} << (mantissa - 1); }
};

enum class DTypeKind : uint8_t { truth, signed_integer, unsigned_integer, real, other };

struct DTypeInfo {
  DType type;
  std::string_view name;   ///< In program text.
  std::string_view brief;  ///< In the names that generated code makes up.
  DTypeKind kind;
  int bits;
  int dlpack = -1;            ///< Its DLDataTypeCode, if a tensor can hold it.
  std::string_view npy = {};  ///< NumPy's code, if it has one that no other type has.
  FloatFormat format = {};
  /// A storage type is only loaded, stored, chosen and converted. It has at most 8 bits.
  bool is_storage = false;
};

/// In the order of DType.
inline constexpr DTypeInfo kDTypes[] = {
    {boolean, "bool", "bool", DTypeKind::truth, 8, 6, "b1"},
    {i8, "int8", "i8", DTypeKind::signed_integer, 8, 0, "i1"},
    {i16, "int16", "i16", DTypeKind::signed_integer, 16, 0, "i2"},
    {i32, "int32", "i32", DTypeKind::signed_integer, 32, 0, "i4"},
    {i64, "int64", "i64", DTypeKind::signed_integer, 64, 0, "i8"},
    {u8, "uint8", "u8", DTypeKind::unsigned_integer, 8, 1, "u1"},
    {u16, "uint16", "u16", DTypeKind::unsigned_integer, 16, 1, "u2"},
    {u32, "uint32", "u32", DTypeKind::unsigned_integer, 32, 1, "u4"},
    {u64, "uint64", "u64", DTypeKind::unsigned_integer, 64, 1, "u8"},
    {f16, "float16", "f16", DTypeKind::real, 16, 2, "f2", {5, 10}},
    {bf16, "bfloat16", "bf16", DTypeKind::real, 16, 4, "V2", {8, 7}},
    {f32, "float32", "f32", DTypeKind::real, 32, 2, "f4", {8, 23}},
    {f64, "float64", "f64", DTypeKind::real, 64, 2, "f8", {11, 52}},
    {f8e4m3fn, "float8_e4m3fn", "f8e4m3fn", DTypeKind::real, 8, 10, "", {4, 3, false}, true},
    {f8e5m2, "float8_e5m2", "f8e5m2", DTypeKind::real, 8, 12, "f1", {5, 2}, true},
    {i4, "int4", "i4", DTypeKind::signed_integer, 4, 0, "", {}, true},
    {u4, "uint4", "u4", DTypeKind::unsigned_integer, 4, 1, "", {}, true},
    {DType::index, "index", "index", DTypeKind::signed_integer, 64},
    {DType::handle, "handle", "pointer", DTypeKind::other, 64},
    {DType::none, "void", "void", DTypeKind::other, 0},
};

constexpr const DTypeInfo& info_of(DType type) { return kDTypes[static_cast<size_t>(type)]; }

constexpr bool is_float(DType type) { return info_of(type).kind == DTypeKind::real; }
constexpr bool is_unsigned(DType type) { return info_of(type).kind == DTypeKind::unsigned_integer; }
/// True for the signed integers, `index` included.
constexpr bool is_signed(DType type) { return info_of(type).kind == DTypeKind::signed_integer; }
/// True for the signed and unsigned integers and `index`, and not for `boolean`.
constexpr bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }
/// True for numbers, `boolean` and `index`.
constexpr bool is_value(DType type) { return info_of(type).kind != DTypeKind::other; }
/// True for what a buffer or a tensor can hold.
constexpr bool is_data(DType type) { return is_value(type) && type != DType::index; }
constexpr bool is_storage(DType type) { return info_of(type).is_storage; }
/// The type that a value takes as an operand of arithmetic.
constexpr DType operand_type_of(DType type) {
  return !is_storage(type) ? type : is_float(type) ? f32 : i32;
}

/// The bits that one element takes in memory.
constexpr int bits_of(DType type) { return info_of(type).bits; }
/// The bytes that one value takes by itself, which is one for a packed type.
constexpr int size_of(DType type) { return (bits_of(type) + 7) / 8; }
/// Elements of a packed type share bytes, and the first has the lowest bits.
constexpr bool is_packed(DType type) { return bits_of(type) % 8 != 0; }
/// How many elements size_of(type) bytes hold.
constexpr int packing_of(DType type) { return is_packed(type) ? 8 / bits_of(type) : 1; }
/// The bytes that `count` consecutive elements take.
constexpr int64_t bytes_for(DType type, int64_t count) {
  return count / packing_of(type) * size_of(type) + (count % packing_of(type) > 0 ? 1 : 0);
}

/// The first type of that kind and width, or `none`.
constexpr DType find_dtype(DTypeKind kind, int bits) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.kind == kind && info.bits == bits) return info.type;
  }
  return DType::none;
}

/// The DType whose elements are stored as the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no DType is stored as this type");
  constexpr DType kType = find_dtype(std::is_same_v<std::remove_cv_t<T>, bool> ? DTypeKind::truth
                                     : std::is_floating_point_v<T>             ? DTypeKind::real
                                     : std::is_signed_v<T> ? DTypeKind::signed_integer
                                                           : DTypeKind::unsigned_integer,
                                     8 * sizeof(T));
  return kType;
}

/// The name in program text: "bool", "int8", "float32", "index", "handle", "void".
std::string_view to_string(DType type);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace loopwright
