#pragma once

#include "arith/terms/knowledge.h"

// The simplifier's steps on whole linear forms. They may throw GiveUp.

namespace loopwright::arith {

/// The same value under the facts, and no larger. Terms that the facts fix become constants, the
/// digits of one number are put together again, and terms move into a min or max where they cancel.
Linear tidy_sum(Knowledge& knowledge, const Linear& sum);

/// min(a, b) or max(a, b), without the operands that the facts rule out.
Linear simplify_extremum(Knowledge& knowledge, AtomKind kind, const Linear& a, const Linear& b);

}  // namespace loopwright::arith
