#pragma once

#include "ir/function.h"
#include "runtime/callback.h"
#include "runtime/tensor.h"

namespace loopwright {

/// `function` without the nests that depend on constants alone, such as the packing of weights. The
/// temporaries that they leave for the rest become constants. `run` calls a function that fills its
/// tensors; it is not called if there is no such nest.
Function with_constant_work_done(const Function& function,
                                 Callback<void(const Function&, const std::vector<Tensor>&)> run);

}  // namespace loopwright
