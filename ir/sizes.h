#pragma once

#include <vector>

#include "function.h"

namespace loopwright {

/// How a call finds a size from one number of one argument.
struct SizeSource {
  enum class Kind : uint8_t { scalar, extent, stride };

  Var size;
  Kind kind;
  size_t param;
  size_t dimension;
  /// The size, in terms of `observed`, which stands for that number, of scalar parameters and of
  /// the sizes that come earlier in the list. A call must still check every extent afterwards.
  Expr value;
  Var observed;
};

/// One entry for each size that is a scalar parameter, or that occurs once in an extent or a stride
/// under nothing but `+`, `-` and `*`. The other sizes are left out.
std::vector<SizeSource> size_sources(const Function& function);

}  // namespace loopwright
