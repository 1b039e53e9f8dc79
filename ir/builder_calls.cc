// The constants of FunctionBuilder, and its calls of other functions.

#include "ir/builder.h"

namespace loopwright {

Buffer FunctionBuilder::constant(const Constant& constant) {
  if (function_.find_constant(constant.buffer()) == nullptr)
    function_.constants.push_back(constant);
  return constant.buffer();
}

void FunctionBuilder::call(const Function& callee, std::vector<CallArgument> arguments,
                           CallSite site) {
  try {
    append({call_of(callee, std::move(arguments)), locate(site)});
  } catch (Error& error) {
    throw error.at(locate(site));
  }
}

}  // namespace loopwright
