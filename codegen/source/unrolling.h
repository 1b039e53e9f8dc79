#pragma once

#include <cstdint>

#include "ir/stmt.h"

namespace loopwright {

/// How far a C or CUDA compiler is asked to unroll. They obey until they run out of time or memory,
/// and the requests of nested loops multiply.
struct Unrolling {
  int64_t max_copies;      ///< A longer loop is unrolled in part.
  int64_t max_statements;  ///< A loop that would grow past this stays rolled.

  /// The copies of its body to ask for, or 1 to ask for nothing. Inner loops have precedence.
  int64_t copies(const For& loop) const;
};

}  // namespace loopwright
