#pragma once

#include <optional>
#include <unordered_map>

#include "ir/traverse.h"

namespace loopwright {

/// The integers from `least` to `greatest`.
struct IntegerSpan {
  int64_t least;
  int64_t greatest;
  bool operator==(const IntegerSpan&) const = default;
};

/// What random elements of an integer input should be.
struct IntegerUse {
  /// Those that keep every access in bounds. None if all do.
  std::optional<IntegerSpan> safe;
  /// The safe ones that mean something, as an index or beside one. None if it is plain data.
  std::optional<IntegerSpan> usual;
  /// It counts iterations or goes to an extern function, so other values may hang or crash.
  bool delicate = false;
  /// It says where a unique store goes, so its elements should differ.
  bool distinct = false;
};

/// For the parameters of `function` that are not plain data. `values` gives its sizes and scalars.
/// Where no span is proved safe, it is the dimension that the input's elements end up indexing.
std::unordered_map<Buffer, IntegerUse> find_integer_uses(const Function& function,
                                                         const Substitution& values);

}  // namespace loopwright
