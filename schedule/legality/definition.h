#pragma once

#include "schedule/legality/motion.h"

// Blocks that are one assignment, and the temporaries between them, for the primitives that inline.

namespace loopwright {

/// The one store of `body`, with the Lets before it substituted. Refuses any other body, and a
/// store that calls for an effect or takes a pointer. `block` names it in the refusal.
Store only_store(const Body& body, const std::string& block);
/// The same of a block, which must have no init.
Store single_store(const Stmt& block);

/// The path to the Alloc of `buffer`. Refuses if it is no temporary, or if the caller sees it.
Path removable_temporary(const Function& function, const Views& views, const Buffer& buffer);
/// `function` without that Alloc. Refuses if the buffer is still used.
Function without_temporary(const Function& function, const Buffer& buffer);

/// Refuses unless `buffer` is a temporary that only those two blocks use, and the second only
/// reads.
void check_handed_over(const Function& function, const Views& views, const Buffer& buffer,
                       const Stmt& producer, const Stmt& consumer);

/// The run of a consumer that reads the element which a run of its producer writes.
struct Companion {
  Stmt block;              ///< The consumer, bound so that it can stand beside the producer.
  Substitution iterators;  ///< The consumer's, in terms of the producer's.

  /// The consumer's `store` in those terms, with `value` for its loads of `buffer`.
  Store store_with(const Store& store, const Buffer& buffer, const Expr& value) const;
};
/// For a motion from the consumer to the producer, whose store is `produced`. Refuses unless each
/// run of the consumer reads one element of its own.
Companion companion_of(Motion& motion, const Store& produced);

}  // namespace loopwright
