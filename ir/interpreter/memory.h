#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "ir/buffer.h"
#include "runtime/tensor.h"

namespace loopwright::interpreter {

/// A value as Scalar holds it: an integer extended to 64 bits, or a float widened to a double.
using Word = int64_t;

inline Word to_word(const Scalar& value) {
  return is_float(value.dtype()) ? std::bit_cast<Word>(value.as_float()) : value.as_int();
}
inline Scalar to_scalar(DType type, Word word) {
  return is_float(type) ? Scalar::from_float(type, std::bit_cast<double>(word))
                        : Scalar::from_int(type, word);
}
inline float to_float(Word word) { return static_cast<float>(std::bit_cast<double>(word)); }
inline Word from_float(float value) { return std::bit_cast<Word>(static_cast<double>(value)); }

inline uint64_t all_bits(int width) { return ~uint64_t{0} >> (64 - width); }

/// The `width` bits from bit `position`, which are whole bytes or lie in one byte.
inline uint64_t read_bits(const char* bytes, int64_t position, int width) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes + (position >> 3), (width + 7) / 8);
  return width >= 8 ? bits : bits >> (position & 7) & all_bits(width);
}
inline void write_bits(char* bytes, int64_t position, int width, uint64_t bits) {
  char* first = bytes + (position >> 3);
  if (width < 8)
    bits = bits << (position & 7) | (read_bits(first, 0, 8) & ~(all_bits(width) << (position & 7)));
  std::memcpy(first, &bits, (width + 7) / 8);
}

/// The bytes that a parameter or a temporary owns. Sizes and positions count bits.
struct Memory {
  Tensor holder;  ///< Keeps them alive.
  char* bytes = nullptr;
  int64_t size = 0;    ///< Zero once freed, so that the test for bounds also finds a late use.
  int64_t origin = 0;  ///< Where the element with all indices 0 is.
  bool freed = false;
  int64_t lifetime = 0;  ///< Counts the allocations.
  /// One flag for each bit of a temporary, since views may change the dtype. Null for a parameter.
  char* written = nullptr;
  std::vector<char> flags;

  void adopt(const Tensor& tensor);
  /// Makes `count` unwritten bits, reusing those of the last allocation if they are as many.
  void allocate(int64_t count);
  void release();

  bool is_written(int64_t position, int width) const {
    return written == nullptr || read_bits(written, position, width) == all_bits(width);
  }
  void set_written(int64_t position, int width, bool is_set = true) const {
    if (written != nullptr) write_bits(written, position, width, is_set ? all_bits(width) : 0);
  }
};

struct Dimension {
  int64_t extent = 0;
  int64_t stride = 0;  ///< In bits.
  /// The valid indices. A window that hangs over the edge of its source has fewer than `extent`.
  int64_t first = 0;
  int64_t count = 0;
};

/// Where the elements of a buffer are, as of the last time that its declaration ran.
struct Array {
  Buffer buffer;
  Memory* memory = nullptr;
  int64_t start = 0;     ///< The position in `memory` of the element with all indices 0.
  bool outside = false;  ///< A window that misses its source in a dimension that it drops.
  std::vector<Dimension> dimensions;

  void set_dimension(size_t at, int64_t extent, int64_t stride_in_elements);
  /// Allocates `memory` to fit the dimensions.
  void allocate();
  /// Whether an element at `position` lies in the memory.
  bool holds(int64_t position, int64_t width) const {
    return !outside && position >= 0 && position <= memory->size - width;
  }
  /// Counts as written the valid elements in the box from `low` up to, and without, `high`.
  void mark_written(const int64_t* low, const int64_t* high) const;
  Tensor::Shape shape() const;
  /// A tensor that shares the elements. Throws if some are outside the memory.
  Tensor to_tensor() const;
};

/// Whether `index` is one of the `count` integers from `first`; `count` is not negative.
inline bool within(int64_t index, int64_t first, int64_t count) {
  return static_cast<uint64_t>(index) - static_cast<uint64_t>(first) < static_cast<uint64_t>(count);
}

/// `base + a * b`, wrapping where a faulty program makes it overflow.
inline int64_t multiply_add(int64_t base, int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(base) +
                              static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

}  // namespace loopwright::interpreter
