#pragma once

#include <span>
#include <vector>

#include "arith/access/access.h"

namespace loopwright {

/// The loop, or the launch, at whose start a version for full tiles may be chosen.
struct VersionPoint {
  /// The variables that the choice may depend on, besides those from further out.
  std::vector<Var> vars;
  /// The threads that must all choose alike, for the sake of their barriers.
  std::vector<AccessLoop> threads;
  /// No loop is around it, so a choice that uses none of `vars` is made here too.
  bool outermost = false;
};

/// Conditions, to be tested at `point`, each of which rids `stmt` of a guard, a clamp or a varying
/// extent in a hot place. `declared` are the variables that Lets bind between the two.
std::vector<Expr> full_tile_conditions(const Stmt& stmt, const VersionPoint& point,
                                       std::span<const Var> declared);

}  // namespace loopwright
