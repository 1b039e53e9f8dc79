#pragma once

#include <absl/container/inlined_vector.h>

#include <span>

#include "runtime/scalar.h"

// How values pass between the library and C.

namespace loopwright {

/// Calls with more values than this take them from the heap.
inline constexpr size_t kInlineValues = 32;
template <class T>
using Small = absl::InlinedVector<T, kInlineValues>;

/// Values as C lays them out, and the array of their addresses that generated code takes.
struct PackedValues {
  explicit PackedValues(std::span<const Scalar> values) {
    for (const Scalar& value : values)
      words.push_back(is_float(value.dtype()) ? float_word(value) : value.as_uint());
    for (uint64_t& word : words) addresses.push_back(&word);
  }
  static uint64_t float_word(const Scalar& value) {
    uint64_t word = 0;
    value.store(&word);
    return word;
  }

  Small<uint64_t> words;
  Small<void*> addresses;
};

/// What a callable returned, as the type that the program expects.
inline Scalar as_result(const Scalar& value, DType type) {
  return type == DType::handle ? Scalar::from_pointer(value.as_pointer()) : value.cast(type);
}

}  // namespace loopwright
