#pragma once

#include <string>
#include <unordered_map>

#include "ir/function.h"

namespace loopwright {

/// What code that the library cannot see assumes about the layout of a temporary.
struct LayoutDemand {
  /// The dimensions from this one on must keep their origin and their extent.
  size_t whole_from = 0;
  std::string reason;
  Location location;
};

struct RebasedPointers {
  Function function;
  std::unordered_map<Buffer, LayoutDemand> demands;
};

/// Turns each raw pointer into a temporary into the address of an element, where that element is
/// provably in the region that its block declares. Such an address can follow the element when the
/// buffer is compacted. Every other pointer or view leaves a demand on its owner.
RebasedPointers rebase_pointers(const Function& function);

}  // namespace loopwright
