#pragma once

#include "codegen/externs.h"
#include "ir/function.h"

namespace loopwright {

/// Throws Error(invalid_program), with both signatures, if an extern call that the host makes
/// disagrees with a declaration in the linked C or, where that has none, in the C library. With no
/// C compiler, no declaration can be seen.
void check_extern_types(const Function& function, const Externs& externs);

}  // namespace loopwright
