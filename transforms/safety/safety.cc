#include "transforms/safety/safety.h"

#include "transforms/safety/bounds.h"
#include "transforms/safety/calls.h"
#include "transforms/safety/unwritten.h"

namespace loopwright {

SafeFunction make_safe(const Function& function, const Target& target) {
  const SafeFunction inlined = safety::inline_checked_calls(function);
  SafeFunction safe = safety::check_bounds(inlined.function, target);
  safe.needs.insert(safe.needs.begin(), inlined.needs.begin(), inlined.needs.end());
  // The checks would hide from the analysis that a write is sure to happen.
  Function unchecked = safe.function;
  unchecked.root = inlined.function.root;
  safe.function.root = safety::with_clearings(safe.function.root, safety::clearings_of(unchecked));
  return safe;
}

}  // namespace loopwright
