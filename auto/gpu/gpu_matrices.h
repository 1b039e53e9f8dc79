#pragma once

#include <array>
#include <optional>
#include <vector>

#include "auto/gpu/gpu_rules.h"

// However a contraction is spelled, it becomes
//
//     sums[batch..., m, n] += lhs[batch..., depths..., m, k] * rhs[batch..., depths..., n, k]
//
// over caches that are padded with zeros, so that the main loop has no guard. The blocks that fill
// and empty the caches hold all that is particular to it: layouts, windows, tables, conversions and
// the epilogue.

namespace loopwright::automatic {

/// How an operand lies in global memory.
struct Source {
  bool along_k = false;
  int64_t piece = 1;  ///< Aligned runs of this many elements, up to 16, lie together.
  double bytes = 0;   ///< That it reads for each element of such a run.
};

/// The extents of a tile, or the points of each role.
struct Extents {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
};

/// The axes of a contraction, by position and in the order of memory. Those of `m`, of `n` and of
/// `k` are each joined into one iterator.
struct Roles {
  explicit Roles(const Pattern& pattern);

  /// Joins only as many axes as make whole tiles, which keeps divisions out of the indices.
  void join_no_more_than(const Pattern& pattern, const Extents& tile);
  Extents extents(const Pattern& pattern) const;
  /// Of the left operand and of the right.
  std::array<Source, 2> sources(const Pattern& pattern) const;

  std::vector<size_t> batch, depths, m, n, k;
};

/// The pattern, with roles also if it combines two reused operands in some other way than a sum of
/// their products, as a matrix of distances does.
Pattern with_roles(Pattern pattern);

/// The only reader of a contraction's results, if it reduces nothing and reads nothing later.
struct Epilogue {
  Pattern pattern;
  /// How many neighbouring columns a tile must hold. Above 1, they meet in shared memory.
  int64_t columns = 1;
};

std::optional<Epilogue> epilogue_for(const Gpu& gpu, const Pattern& pattern);

struct CacheLayout {
  DType dtype = DType::none;  ///< Or none, for the narrowest that the operand is converted from.
  bool k_last = false;
};

/// The blocks of a contraction in that form. The caches of the operands are shared.
struct Matrices {
  /// Takes the steps. The sums get `scope`.
  Matrices(const Gpu& gpu, const Pattern& pattern, const Roles& roles,
           const std::array<CacheLayout, 2>& caches, const Extents& padding, const Scope& scope);

  /// Has `store` compute the epilogue, or fill shared memory for it as the `last` block.
  void join(const Gpu& gpu, const Epilogue& epilogue);
  /// Has `store` fill shared memory, which the `last` block copies out.
  void store_through_shared(Schedule& schedule);

  BlockRef product;
  std::array<BlockRef, 2> fetches;
  BlockRef store;  ///< It reads the sums.
  std::optional<BlockRef> last;
  std::vector<LoopRef> batch, depths;
  LoopRef m, n, k;
};

/// The buffer that a block writes.
Buffer output_of(const Schedule& schedule, const BlockRef& block);
/// The position, among the reads of `reader`, of what `writer` writes.
int read_position(const Schedule& schedule, const BlockRef& writer, const BlockRef& reader);
/// Moves `block` into the loop of a thread block, and returns one loop for all of its own.
LoopRef follow_in_block(Schedule& schedule, const BlockRef& block, const LoopRef& thread_block);

/// Tries `tile` with the epilogue, if there is one and the sum is not split, and then without.
bool attempt_with_epilogue(const Gpu& gpu, const Pattern& pattern, const std::string& plan,
                           const std::optional<Epilogue>& epilogue,
                           Callback<void(const Epilogue*)> tile);

/// Has another block compute `parts` partial sums, as a batch, and returns that one.
Pattern split_sum(const Gpu& gpu, const Pattern& pattern, int64_t parts);

}  // namespace loopwright::automatic
