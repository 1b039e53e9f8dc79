#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arith/access/access.h"
#include "arith/analyzer.h"

// For which sizes and scalars something goes wrong in a program.

namespace loopwright::safety {

/// The iterations in which something goes wrong.
struct Mishap {
  std::vector<AccessLoop> loops;
  /// Pure, over the loops and the function's sizes and scalars. It includes the loops' ranges.
  Expr condition;
};

struct Judgement {
  /// It happens in no call where this holds, and in each one where it does not. Undefined if that
  /// condition was not found.
  Expr avoided;
  /// Set if it happens in every call but those that make a size 0: the values of the variables for
  /// the least sizes, in the first such iteration.
  std::optional<Substitution> witness;
};

/// `facts` knows no more than the facts of `function`.
Judgement judge(Analyzer& facts, const Function& function, const Mishap& mishap);

/// For products of sizes, which cannot be eliminated: the condition that `index` is within `extent`
/// in all the iterations `runs`. Undefined unless those are a box, along each side of which the
/// index only rises or only falls.
Expr holds_at_corners(Analyzer& facts, const Expr& index, const Expr& extent, const Mishap& runs);

bool uses_loops(const Expr& expr, const Mishap& mishap);

/// As "at i = 4, j = 0, with n = 4", or nothing if there are no variables.
std::string describe_witness(const Mishap& mishap, const Substitution& witness);

}  // namespace loopwright::safety
