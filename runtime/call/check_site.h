#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/error.h"

namespace loopwright {

/// A place where an index is held against an extent.
struct CheckSite {
  /// As `the read of A[I[i]] in block "B" is out of bounds in dimension 0`.
  std::string what;
  Location location;

  Error error(int64_t index, int64_t extent, ErrorCode code = ErrorCode::fault) const {
    return Error(code, what + ": the index is " + std::to_string(index) + ", and the extent is " +
                           std::to_string(extent))
        .at(location);
  }
};

/// Generated code reports a failed check by its position in such a list.
using CheckSites = std::vector<CheckSite>;

}  // namespace loopwright
