#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/instructions/intrinsic.h"
#include "ir/stmt.h"

// The arguments of the calls of `wgmma` and TMA. Each `of` gives nothing for another expression,
// and throws if the arguments have the wrong form.

namespace loopwright {

/// The most blocks in a cluster that every GPU with clusters runs.
inline constexpr int64_t kMaxClusterBlocks = 8;

/// Whether some statement of `root` calls an intrinsic of that kind for its effect.
bool calls(const Stmt& root, IntrinsicKind kind);
/// A statement that calls an intrinsic for its effect.
Stmt call_statement(const Stmt& place, std::string_view name,
                    const std::vector<Expr>& arguments = {});
/// Whether `stmt` is one, of that name.
bool is_call_statement(const Stmt& stmt, std::string_view name);

/// Starts one `wgmma`.
struct GroupProductCall {
  struct Factor {
    Expr address;  ///< Of a tile in shared memory, or of this lane's registers.
    /// The matrix descriptor, to which the address in units of 16 bytes is added.
    uint64_t descriptor = 0;
    bool is_transposed = false;

    bool is_in_registers() const { return address.buffer().scope().kind() == Scope::Kind::local; }
  };

  const IntrinsicInfo* instruction = nullptr;
  int64_t columns = 0;
  bool adds = true;  ///< Otherwise it overwrites the sums.
  Expr sums;
  Factor a;
  Factor b;

  Expr call() const;
  static std::optional<GroupProductCall> of(const Expr& expr);
};

/// One dimension of a tensor in global memory, in elements.
struct TensorAxis {
  Expr extent;
  Expr stride;
  /// Where a tile starts; or, in a TensorDescription, how long it is.
  Expr tile;
};

/// `fetch_tile`: the block fills a shared buffer with a tile of a tensor, and with zeros outside
/// it. `build_rings` turns it into the calls below.
struct TileFetch {
  Buffer to;
  Buffer from;
  std::vector<TensorAxis> axes;  ///< The last runs along the buffer's columns,
  size_t rows = 0;               ///< and this one along its rows.

  Expr call() const;
  static std::optional<TileFetch> of(const Expr& expr);
};

/// `describe_tensor`: the host passes the kernel this tensor map, and the thread prefetches it.
struct TensorDescription {
  int64_t number = 0;
  Expr address;
  int64_t swizzle_bytes = 0;
  std::vector<TensorAxis> axes;

  Expr call() const;
  static std::optional<TensorDescription> of(const Expr& expr);
};

/// `tma_load`: starts to copy a box to the same place in each of the first `blocks` of the cluster,
/// or only in this block. Its bytes count at the mbarrier there.
struct TensorLoad {
  int64_t blocks = 1;
  int64_t map = 0;
  Expr to;
  Expr mbarrier;
  std::vector<Expr> corner;

  Expr call() const;
  static std::optional<TensorLoad> of(const Expr& expr);
};

/// The slots and the mbarriers of the rings in `code`. They are in use for the whole kernel, and
/// no barrier orders their accesses.
std::vector<Buffer> ring_buffers(const Stmt& code);

}  // namespace loopwright
