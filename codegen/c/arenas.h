#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace loopwright {

/// Where the temporaries of a function go on a machine that has no heap and a small stack.
struct Arenas {
  struct Arena {
    std::string scope;
    int64_t bytes = 0;
    int64_t alignment = 1;
  };
  struct Place {
    size_t arena = 0;
    int64_t offset = 0;
  };

  /// `lowered` has no parallel loop, and its storage is not planned. Each on-chip scope gets an
  /// arena, and the rest share "global". Throws if nothing bounds the size of a temporary.
  static Arenas of(const Function& lowered);

  std::vector<Arena> all;  ///< By the names of their scopes.
  /// A temporary that has none is small, and stays on the stack.
  std::unordered_map<Buffer, Place> places;
};

}  // namespace loopwright
