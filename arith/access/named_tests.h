#pragma once

#include "ir/analysis/view.h"
#include "ir/traverse.h"

namespace loopwright {

/// `body` with a free variable for each test of data that gives one answer throughout a run of it.
/// A read under such a test is then seen to follow a write under the same. It is only for analysis.
Body with_named_tests(const Body& body, const Views& views);

}  // namespace loopwright
