#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"

namespace loopwright {

/// A function of a module, before its body is read or linked.
struct CallNode {
  std::string name;
  struct Edge {
    size_t callee;
    Location location;
  };
  std::vector<Edge> calls = {};
};

/// The positions of the functions by level: those that call none, then those that call only these,
/// and so on. Throws if a function calls itself, or calls nest too deep.
std::vector<std::vector<size_t>> call_levels(const std::vector<CallNode>& functions);

/// The position of "main", or else of the only function that no other calls.
std::optional<size_t> entry_of(const Module& module);

/// The functions of a linked module that change, by position, once calls hold the present form of
/// each function for which `is_newer` holds: its callers, and theirs. Throws if a call no longer
/// suits its callee.
std::map<size_t, Function> relinked_callers(const Module& module,
                                            const std::vector<bool>& is_newer);

}  // namespace loopwright
