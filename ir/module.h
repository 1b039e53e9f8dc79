#pragma once

#include <map>
#include <string>
#include <vector>

#include "../runtime/callback.h"
#include "function.h"

// Functions that call each other and share constants. A call holds its callee, so a function is
// complete without its module.

namespace loopwright {

/// `module`, and after its functions those that they call, each once and under a name of its own.
/// Among several functions a call goes by name, so that one can be replaced; unless the calls hold
/// different functions of that name. Throws if a function then calls itself.
[[nodiscard]] Module link(Module module);

/// `function` with the body of its callee in place of each call, and with the callees' constants.
/// It takes for granted what compile() and interpret() check of a call's shapes, facts and
/// overlaps.
[[nodiscard]] Function inline_calls(const Function& function);

/// Those of the functions and of their callees, each once, in order.
std::vector<Constant> constants_of(const Module& module);

/// Replaces each constant, in callees too, by one of the same dtype and shape.
[[nodiscard]] Module map_constants(const Module& module,
                                   Callback<Constant(const Constant&)> replace);

/// Makes the constants of these names share the elements of these tensors. Throws if a name is
/// unknown, or a tensor has another dtype or shape.
[[nodiscard]] Module with_constants(const Module& module,
                                    const std::map<std::string, Tensor>& tensors);

/// Writes JSON if `path` ends in ".json", and otherwise text. Each constant in memory goes to a
/// .npy file beside it, as "net.W.npy" for "net.py". Files are named relative to the program's
/// folder.
void save_module(const std::string& path, const Module& module);

}  // namespace loopwright
