#include "transforms/gpu/passes.h"
#include "transforms/pattern.h"

namespace loopwright::gpu {

Function allocate_on_device(const Function& function, PassContext& /*context*/) {
  // A size is part of its buffer, and a Free follows its Alloc, so one pattern does it all.
  const Pattern to_device = Pattern::on<Alloc>("to_device", [](const Alloc& alloc) -> Replacement {
    if (alloc.storage != Storage::host) return std::nullopt;
    return Alloc{alloc.buffer, Storage::device};
  });
  return apply_patterns(function, {&to_device, 1});
}

}  // namespace loopwright::gpu
