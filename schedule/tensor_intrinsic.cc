#include "schedule/tensor_intrinsic.h"

#include <string_view>

namespace loopwright {

TensorIntrinsics tensor_intrinsics_of(const Module& module) {
  constexpr std::string_view kSuffix = "_desc";
  TensorIntrinsics intrinsics;
  for (const Function& description : module.functions) {
    if (!description.name.ends_with(kSuffix)) continue;
    const std::string name = description.name.substr(0, description.name.size() - kSuffix.size());
    for (const Function& other : module.functions) {
      if (other.name == name + "_impl") intrinsics.insert({name, {description, other}});
    }
  }
  return intrinsics;
}

}  // namespace loopwright
