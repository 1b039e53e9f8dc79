#pragma once

#include <optional>

#include "runtime/call/check_site.h"
#include "transforms/safety/limits.h"

namespace loopwright::safety {

/// Statements that test a limit for all the iterations of a loop before it starts.
struct EarlyCheck {
  Stmt before;  ///< That loop.
  Body code;
  Expr failure;        ///< Checks of one loop with identical failures are the same.
  Buffer buffer = {};  ///< That of the limit.
  /// Unless the code stops the program, the variables in which it leaves the outcome and the index.
  Var passed = {};
  Var index = {};
};

/// The check of `limit`, at the end of `trail`, moved out of the loops that it does not vary with
/// and out of vectorized ones, as far as no write to what it reads forbids. There is none if it can
/// leave no such loop. `facts` knows no more than the facts of the function. `earlier` are the
/// checks that wait for the loops of the trail.
std::optional<EarlyCheck> check_early(Trail& trail, Analyzer& facts, const Limit& limit,
                                      const CheckSite& site, std::span<const EarlyCheck> earlier);

/// The same for a thread of a GPU, which cannot stop the others and so has to skip its access. The
/// check leaves only loops that it does not vary with, and stays inside those bound to threads.
std::optional<EarlyCheck> check_early_in_thread(Trail& trail, Analyzer& facts, const Limit& limit,
                                                const CheckSite& site,
                                                std::span<const EarlyCheck> earlier);

}  // namespace loopwright::safety
