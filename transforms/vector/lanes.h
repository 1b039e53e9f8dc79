#pragma once

#include <optional>
#include <string>
#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/analysis/view.h"
#include "transforms/target.h"

namespace loopwright {

/// What turning one piece of a loop into vector code needs to know of its surroundings.
struct LaneContext {
  Analyzer& analyzer;
  const Views& views;
  bool gpu = false;
  int vector_bytes = 0;
  /// Small buffers that only this thread sees. A guarded store to one may write every lane, those
  /// that are off with the value that they had.
  const std::unordered_set<Buffer>& private_buffers;
};

struct VectorCode {
  Body body;
  /// Where it may run: on a GPU, where its accesses are aligned.
  Expr condition;
  /// The private buffers of which it reads lanes that may be unwritten.
  std::vector<Buffer> masked;
  /// Whether it stores only the first lanes of a vector to some other buffer.
  bool stores_in_part = false;
};

struct VectorAttempt {
  std::optional<VectorCode> code;
  std::string obstacle;  ///< Why there is no code.
};

/// One run of `body`, over flat buffers, for all the `lanes` values of `lane` at once. The analyzer
/// knows the range of `lane`. The lanes must be independent, except for reductions.
VectorAttempt vectorize_lanes(const LaneContext& context, const Body& body, const Var& lane,
                              int lanes);

/// Whether the target is a processor with masked loads and stores.
inline bool has_masks(const Target& target) {
  return target.cpu_machine() != nullptr && target.cpu_machine()->has_masks();
}

/// Whether a processor with vectors of that size loads and stores any lanes of `type` with one
/// instruction. AVX2 does so for lanes of 32 and 64 bits, and AVX-512 for all.
bool is_maskable(Type type, int vector_bytes);

/// Whether that processor can mask each vector that the lazy operands of `body` load.
bool masks_natively(const Body& body, int vector_bytes);

}  // namespace loopwright
