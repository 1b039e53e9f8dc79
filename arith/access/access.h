#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arith/accesses.h"
#include "ir/analysis/view.h"
#include "ir/traverse.h"

// More of accesses.h, for code that keeps the views of its function at hand.

namespace loopwright {

/// Every access of `body`, in order; only those of the owner `only` if that is defined. An init is
/// there once for its usual run and, if a reduction loop may be empty, again for that case. A
/// pointer stands for the regions that the nearest block with declared regions gives its buffer,
/// or else for all of the buffer, read and written. A call stands for its whole arguments.
std::vector<Access> collect_accesses(const Body& body, const Views& views, const Buffer& only = {});

/// An access with new variables for its loops, elements and unknowns: one run of it, which a query
/// can set against another run.
Access fresh_instance(const Access& access);

/// `access` with values in place of variables. Those of its own loops are dropped from its lists,
/// and their ranges become conditions.
Access substitute(const Access& access, const Substitution& values);

/// Whether its indices, conditions or ranges use `var`.
bool uses(const Access& access, const Var& var);

/// Whether two accesses from one collect_accesses() touch the same elements in the same iterations.
bool same_elements(const Access& a, const Access& b);

/// The owners that a statement reads and writes, in order of first access. It is much cheaper than
/// collecting the accesses.
struct Effects {
  std::vector<Buffer> reads;
  std::vector<Buffer> writes;
  /// It calls an extern function, which may also have effects that no buffer shows.
  bool calls_extern = false;
};
Effects effects_of(const Stmt& stmt, const Views& views);

}  // namespace loopwright
