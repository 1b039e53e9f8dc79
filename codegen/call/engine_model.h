#pragma once

#include "codegen/compile.h"

namespace loopwright {

/// `options`, with a stand-in for each copy engine of the target whose functions they do not
/// define. It spoils a destination when its copy starts, and copies only when that is waited for.
CompileOptions with_engine_models(CompileOptions options, const Target& target);

}  // namespace loopwright
