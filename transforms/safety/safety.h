#pragma once

#include <vector>

#include "ir/function.h"
#include "runtime/call/check_site.h"
#include "transforms/target.h"

// What makes a function safe to run. It comes before the passes and not among them, so it holds for
// any pipeline, and any well-formed program can still be lowered and shown.

namespace loopwright {

/// A fact without which an access would leave its buffer.
struct Need {
  Expr fact;
  CheckSite site;
};

struct SafeFunction {
  /// Its facts end with those of `needs`. Its root is the given one, unless code had to be added or
  /// calls inlined.
  Function function;
  std::vector<Need> needs;
};

/// `function` in a form that touches nothing outside its buffers, and in which an element of a
/// temporary that nothing wrote reads as zero. What the analyzer proves costs no code. Throws
/// `refused` if an access is proved to leave its buffer, or to read what nothing wrote, or if a
/// call may not suit its callee.
SafeFunction make_safe(const Function& function, const Target& target);

}  // namespace loopwright
