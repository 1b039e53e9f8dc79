#pragma once

#include <optional>
#include <string>

#include "arith/accesses.h"
#include "ir/function.h"
#include "runtime/error.h"

namespace loopwright {

/// A parallel, vectorized or bound loop whose iterations cannot run at the same time, or an on-chip
/// buffer whose values the bound loops keep from their readers.
struct BrokenLoop {
  std::string name;
  Error refusal;  ///< Of the step that broke it.
};

struct LoopCheck {
  /// No step follows, so a reader that is not bound yet never will be.
  bool finished = false;
  /// The step that gave a loop its kind has proved it, as the library's own do.
  bool kinds_proved = true;
};

/// Looks among the nests that differ between the functions for something that `before` did not have
/// broken.
std::optional<BrokenLoop> find_broken_loop(const Function& before, const Function& after,
                                           LoopCheck check = {});

/// A race between the threads of a block, if the loop at the end of `path` is bound to them. They
/// may hand values over, where a barrier keeps them in order, and reduce into one element.
std::optional<Conflict> conflict_between_threads(const Function& function, const Path& path);

}  // namespace loopwright
