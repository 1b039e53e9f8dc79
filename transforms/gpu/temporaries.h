#pragma once

#include <vector>

#include "transforms/gpu/nest.h"

// Where the temporaries that are declared inside a kernel live.

namespace loopwright::gpu {

/// Whether `buffer` is reached in `stmt` by indices alone, and by no view or raw pointer.
bool can_add_dimensions(const Stmt& stmt, const Buffer& buffer);
/// `body` with `buffer`, which it declares, replaced by one that has further leading dimensions.
Body add_dimensions(const Body& body, const Buffer& buffer, const std::vector<Expr>& indices,
                    const std::vector<Expr>& extents);

/// `body` with `buffer`, which it declares, in another scope.
Body rescope(const Body& body, const Buffer& buffer, const Scope& scope);

struct Housed {
  Body region;
  /// The shared temporaries that we chose to put there, and that do not fit.
  std::vector<Buffer> oversized;
  /// Whether a local temporary is declared outside a thread loop that uses it. It was then sized
  /// for all the iterations, although each thread has its own.
  bool has_spread_locals = false;
};

/// Moves the global temporaries of a kernel on chip: to `local` if one thread uses them, and else
/// to `shared`. So it does for warp temporaries, and for local ones that several threads reduce
/// into. If the mapping to threads is `ours`, so are the scopes of all.
Housed house_temporaries(Site& site, const Body& region, bool ours);

/// `launch` with each local temporary compacted to what one thread touches. The buffers of
/// `tracked` follow the change.
Stmt shrink_temporaries(const Site& site, Stmt launch, std::vector<Buffer>& tracked);

/// `launch`, after the Allocs of global memory that take the place of the `oversized` temporaries,
/// with a slice for each block, and of the local ones too large for a stack, with one for each
/// thread.
Body spill_temporaries(Site& site, const Stmt& launch, std::span<const Buffer> oversized);

/// `body` with the on-chip temporaries that it declares itself, in host code, made global.
Body demote_host_temporaries(Site& site, Body body);

/// `function` with the temporaries that it returns made global.
Function demote_results(const Function& function, PassContext& context);

/// As "256 bytes" or "n * 4 bytes".
std::string size_text(const Buffer& buffer);

}  // namespace loopwright::gpu
