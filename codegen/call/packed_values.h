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
  explicit PackedValues(std::span<const Scalar> values)
      : words(values.size()), addresses(values.size()) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_float(values[i].dtype())) {
        values[i].store(&words[i]);
      } else {
        words[i] = values[i].as_uint();
      }
      addresses[i] = &words[i];
    }
  }
  Small<uint64_t> words;
  Small<void*> addresses;
};

/// What a callable returned, as the type that the program expects.
inline Scalar as_result(const Scalar& value, DType type) {
  return type == DType::handle ? Scalar::from_pointer(value.as_pointer()) : value.cast(type);
}

}  // namespace loopwright
