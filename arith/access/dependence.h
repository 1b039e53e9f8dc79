#pragma once

#include <optional>
#include <string>

#include "arith/access/access.h"
#include "arith/analyzer.h"

namespace loopwright {

/// Two runs of accesses that touch one element, at least one of them writing; or two accesses for
/// which that could not be ruled out.
struct Conflict {
  Access first;
  Access second;
  bool proved = false;
  /// As "iteration (i=0, j=1) writes B[1, 1], and iteration (i=1, j=0) reads it", or what could
  /// not be analysed.
  std::string description;
};

/// A condition on one run of each access. The arguments are instances with variables of their own,
/// whose loops line up with those of the accesses.
using Relation = Callback<Expr(const Access& first, const Access& second)>;

/// Looks for a run of `first` and a run of `second` that are in `relation` and conflict.
std::optional<Conflict> find_conflict(Analyzer& analyzer, const Access& first, const Access& second,
                                      Relation relation);

/// Whether two accesses commute wherever they meet: both read, or both are one kind of reduction.
bool always_commute(const Access& a, const Access& b);

/// Whether the first `count` loops of one instance are at a lexicographically earlier iteration
/// than those of the other; and whether they are at the same one.
Expr earlier_iteration(const Access& first, const Access& second, size_t count);
Expr same_iteration(const Access& first, const Access& second, size_t count);

/// The temporaries that are private to the loop at the end of `path`, a path from the function's
/// root: they are declared inside it, or are used only inside it, are not returned, and take no
/// value from another iteration. Lowering gives each iteration its own.
std::vector<Buffer> private_buffers(const Function& function, const Views& views,
                                    std::span<const Stmt> path);

struct DependenceOptions {
  bool allow_reductions = false;  ///< Updates of one kind of reduction do not conflict.
  /// Asked only about buffers that have a conflict; true ignores those of that buffer.
  std::optional<Callback<bool(const Buffer&)>> ignore;
};

/// Looks for a conflict between two iterations of the loop at the end of `path`, for one iteration
/// of the loops around it. Buffers that are private to the loop do not count.
std::optional<Conflict> carried_conflict(const Function& function, std::span<const Stmt> path,
                                         const DependenceOptions& options = {});

}  // namespace loopwright
