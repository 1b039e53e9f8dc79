#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/function.h"
#include "ir/python/python_ast.h"

namespace loopwright {

/// What the functions of a file know of each other.
struct ModuleScope {
  std::unordered_set<std::string> classes;
  /// The functions that are called. Each is read before its callers.
  std::unordered_map<std::string, std::shared_ptr<const Callee>> callees;
  std::unordered_map<Buffer, Constant> constants;  ///< Those that are declared outside them.
};

/// If the line is `f(...)`, `X.f(...)` or `T.call_tir(X.f, ...)`, and f is none of T's, the node of
/// `f` or `X.f`. Otherwise null.
const python::Node* called_function(const python::Statement& statement);

}  // namespace loopwright
