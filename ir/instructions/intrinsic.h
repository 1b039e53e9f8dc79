#pragma once

#include <string_view>

namespace loopwright {

/// An operation that the back ends implement, and what analyses need to know of it.
struct IntrinsicInfo {
  std::string_view name;
  /// One letter for each argument: `v` a value; `r`, `w` or `x` a pointer through which it reads,
  /// writes or does both. A final `*` allows any number of further values.
  std::string_view arguments;
  int threads = 1;      ///< How many threads run it together; 0 is the whole thread block.
  bool effect = false;  ///< It writes memory or synchronizes.
  bool async = false;   ///< Its writes complete at a later wait.
  /// It may report a fault. So it may be repeated, but must not run where the program would not.
  bool check = false;
};

/// Null if there is none of that name.
const IntrinsicInfo* find_intrinsic(std::string_view name);

}  // namespace loopwright
