#pragma once

#include <vector>

#include "arith/access/access.h"
#include "ir/function.h"

// How much a function copies from one scope to another.

namespace loopwright {

/// The load that `value` is, or chooses instead of a constant, as padding does. Else undefined.
Expr copied_load(const Expr& value);

/// How many elements an access touches in all its runs, counting repeats. A guard that depends on
/// data or on a symbolic size is taken to hold.
Expr count_touches(Analyzer& analyzer, const Access& access);

/// One place that copies between scopes, and its bytes in one call.
struct ScopeCopy {
  Buffer from;
  Buffer to;
  Expr bytes;
};

/// Each store of a copied_load(), and each block that hands one declared region to an extern
/// function to fill another. The function has no Copy statement.
std::vector<ScopeCopy> scope_copies(const Function& function);

}  // namespace loopwright
