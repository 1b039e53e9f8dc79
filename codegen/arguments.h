#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "../ir/interpreter.h"

namespace loopwright {

/// What is known of a call's arguments.
struct KnownArguments {
  Sizes sizes = {};
  /// Tensors and scalars, by the parameter's name. They give the sizes that `sizes` leaves out.
  std::map<std::string, ParamValue> values = {};
  uint64_t seed = 0;
};

/// A value for each parameter of `function`, for trying or timing it. A known tensor is used
/// itself, or copied if the parameter has strides of its own. The other tensors hold seeded random
/// data; integers that the function uses as indices are drawn so that they stay in bounds.
///
/// Throws Error(invalid_argument) on an unknown name, or a size or scalar that has no value.
std::vector<ParamValue> make_arguments(const Function& function, const KnownArguments& known = {});

/// The values that the sizes of `function` have in a call with `arguments`.
Sizes infer_sizes(const Function& function, ParamValues arguments);

/// Copies of the tensors, with the same strides.
std::vector<ParamValue> clone_arguments(ParamValues arguments);

}  // namespace loopwright
