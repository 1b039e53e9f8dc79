#pragma once

#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// `launch` with every thread of a block reaching each statement for which `is_collective` holds.
/// Conditions that may differ between threads are moved off such a statement, onto those beside it,
/// and a loop whose range may differ runs over a constant range under a condition. Throws
/// Error(refused) if no constant bounds that loop. The analyzer has the facts before the launch.
Stmt converge(Analyzer& analyzer, const Views& views, const Stmt& launch,
              Callback<bool(const Stmt&)> is_collective);

}  // namespace loopwright::gpu
