#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

#include "dtype.h"

namespace loopwright {

/// One value of any DType. Its conversions are the IR's casts: integers wrap, floats round to
/// nearest even, and a float becomes an integer by truncating and saturating, with NaN giving 0.
class Scalar {
 public:
  /// The index 0.
  Scalar() = default;
  /// A value of the DType that is stored as `T`.
  template <class T>
  requires std::is_arithmetic_v<T> Scalar(T value) : Scalar(load(dtype_of<T>(), &value)) {}

  static Scalar from_int(DType type, int64_t value);
  static Scalar from_uint(DType type, uint64_t value);
  static Scalar from_float(DType type, double value);
  static Scalar from_bool(bool value) { return {boolean, value ? 1U : 0U}; }
  static Scalar from_pointer(void* pointer) {
    return {DType::handle, reinterpret_cast<uintptr_t>(pointer)};
  }
  /// The least and the greatest finite value of `type`.
  static Scalar lowest(DType type);
  static Scalar highest(DType type);

  /// Reads and writes the element that is `offset` elements after `address`, at any alignment. No
  /// bit of another element changes.
  static Scalar load(DType type, const void* address, int64_t offset = 0);
  void store(void* address, int64_t offset = 0) const;
  /// The bits that store() writes.
  uint64_t code() const;

  DType dtype() const { return dtype_; }
  Scalar cast(DType type) const;

  /// The value of any number, cast to 64 bits.
  int64_t as_int() const {
    return static_cast<int64_t>(is_float(dtype_) ? cast(i64).bits_ : bits_);
  }
  uint64_t as_uint() const { return is_float(dtype_) ? cast(u64).bits_ : bits_; }
  /// The value of any number, rounded only if it is an integer of over 53 bits.
  double as_float() const;
  bool as_bool() const { return is_float(dtype_) ? std::bit_cast<double>(bits_) != 0 : bits_ != 0; }
  void* as_pointer() const { return reinterpret_cast<void*>(bits_); }

  /// The same type and the same bits, so -0.0 differs from 0.0 and a NaN equals itself.
  bool operator==(const Scalar&) const = default;
  /// A number would seldom have the same type: compare it with as_int() or as_float().
  template <class T>
  requires std::is_arithmetic_v<T>
  bool operator==(T) const = delete;

 private:
  Scalar(DType type, uint64_t bits) : dtype_(type), bits_(bits) {}

  DType dtype_ = DType::index;
  uint64_t bits_ = 0;  ///< An integer extended to 64 bits, or a float widened to a double.
};

/// The shortest decimal that reads back as the same value; also "inf", "nan", "True".
std::string to_string(const Scalar& scalar);

}  // namespace loopwright
