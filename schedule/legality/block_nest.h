#pragma once

#include <optional>
#include <span>
#include <vector>

#include "arith/access/dependence.h"

namespace loopwright {

/// A block, and loops that are perfectly nested around it.
class BlockNest {
 public:
  /// `path` leads from the root to the block, and the outermost of the loops is path[top].
  BlockNest(const Function& function, Path path, size_t top);

  const Stmt& stmt() const { return path_.back(); }
  const Block& block() const { return *stmt().as<Block>(); }
  std::span<const Stmt> path_to_top() const { return std::span(path_).first(top_ + 1); }
  /// Outermost first.
  std::span<const Stmt> loops() const {
    return std::span(path_).subspan(top_, path_.size() - top_ - 1);
  }
  /// Whether `expr` uses one of the loops.
  bool varies(const Expr& expr) const;

  /// `inner` in those of the loops for which `keep` holds. They keep their variables.
  Stmt wrap(Stmt inner, Callback<bool(const For&)> keep) const;

  /// Looks for two runs of the block that are in `relation` and conflict. The first loops of the
  /// accesses are loops().
  std::optional<Conflict> conflict(Relation relation, bool allow_reductions = false) const;

  // For a reduction.

  bool reduces(const For& loop) const;
  /// The conjuncts of the predicate that use no reduction loop, and those that use one.
  Expr spatial_guard() const;
  Expr step_guard() const;
  /// Refuses unless the runs that differ in a loop that is no reduction loop are independent, and
  /// no such loop's range follows a reduction loop.
  void require_independent_points() const;
  /// Refuses unless the init runs exactly when `outer` holds and the nest's reduction loops are all
  /// at their start. `outer` is over the variables from outside the nest, as is the fact `given`.
  void require_init_at_start(const Expr& outer, const Expr& given) const;

 private:
  bool uses_reduction_loop(const Expr& expr) const;

  const Function& function_;
  Path path_;
  size_t top_;
};

/// The path to the block that the loop at the end of `path` holds, through perfectly nested loops;
/// empty if it holds anything else.
Path path_to_sole_block(Path path);

/// The iterators of `block`, with their bindings.
Substitution iterator_values(const Block& block);

}  // namespace loopwright
