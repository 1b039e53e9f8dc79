#pragma once

#include <map>
#include <string>

#include "../ir/function.h"

namespace loopwright {

/// What `tensorize` looks for, and what it puts in its place. The two take the same parameters.
/// That the implementation does what the description says is taken on trust.
struct TensorIntrinsic {
  Function description;
  Function implementation;
};

/// The intrinsics that one schedule knows, by the names that its steps use.
using TensorIntrinsics = std::map<std::string, TensorIntrinsic>;

/// An intrinsic NAME for each pair of functions named NAME_desc and NAME_impl. A schedule knows
/// those of its own module.
TensorIntrinsics tensor_intrinsics_of(const Module& module);

}  // namespace loopwright
