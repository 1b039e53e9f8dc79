#pragma once

#include "function.h"

namespace loopwright {

/// How far a function has come, which limits what it may hold.
enum class Stage : uint8_t {
  any,
  scheduled,  ///< What a schedule takes and gives: no launch, no heap allocation and no Free.
  lowered,    ///< What an emitter takes: no block but the root, and no loop bound to a thread.
};

/// Throws `invalid_program`, with the place, unless:
/// - every variable and buffer is used in its scope, and each of them and each block occurs once;
/// - shapes, strides and facts use only sizes and scalar parameters, whose names are distinct;
/// - a call can take every size from its arguments;
/// - views, copies, launches and results are well formed;
/// - nothing writes a constant, and no call plainly breaks its callee's shapes or facts, or passes
/// it
///   a buffer to write that overlaps another argument;
/// - each heap allocation is freed once on every path, after its last use, or else returned.
/// Types and ranks are checked when a node is built.
void verify(const Function& function, Stage stage = Stage::any);

}  // namespace loopwright
