#pragma once

#include "ir/stmt.h"

namespace loopwright {

/// A block that stores data where a condition on its indices holds, and padding elsewhere.
struct PaddedStore {
  Store whole;     ///< Does what the block does.
  Store interior;  ///< Does so wherever `inside` holds.
  Store fill;      ///< Does so everywhere else, and reads no buffer.
  Expr inside;     ///< Reads no buffer, and has its negations pushed down to the tests.
};

/// Takes the block apart, however its choices are nested and ordered: what reads a buffer is the
/// interior. Refuses any other block.
PaddedStore padded_store(const Block& block);

}  // namespace loopwright
