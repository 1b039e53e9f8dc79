#include "transforms/safety/safety.h"

#include "transforms/safety/bounds.h"
#include "transforms/safety/unwritten.h"

namespace loopwright {

SafeFunction make_safe(const Function& function, const Target& target) {
  SafeFunction safe = safety::check_bounds(function, target);
  // The checks would hide from the analysis that a write is sure to happen.
  Function unchecked = safe.function;
  unchecked.root = function.root;
  safe.function.root = safety::with_clearings(safe.function.root, safety::clearings_of(unchecked));
  return safe;
}

}  // namespace loopwright
