#pragma once

#include <unordered_map>

#include "transforms/pass.h"

// The passes that every target shares, in the order they run. docs/guides/passes.md describes each.

namespace loopwright {

Function check_loops(const Function& function, PassContext& context);
Function remove_dead_copies(const Function& function, PassContext& context);
Function expand_copies(const Function& function, PassContext& context);
Function resolve_views(const Function& function, PassContext& context);
Function clear_results(const Function& function, PassContext& context);
Function place_allocations(const Function& function, PassContext& context);
Function compact_buffers(const Function& function, PassContext& context);
Function pipeline_copies(const Function& function, PassContext& context);
Function remove_blocks(const Function& function, PassContext& context);
Function plan_on_chip(const Function& function, PassContext& context);
Function lower_atomics(const Function& function, PassContext& context);
Function hoist_guards(const Function& function, PassContext& context);
Function split_reductions(const Function& function, PassContext& context);
Function fuse_multiply_adds(const Function& function, PassContext& context);
Function peel_guards(const Function& function, PassContext& context);
Function flatten_buffers(const Function& function, PassContext& context);
Function vectorize_loops(const Function& function, PassContext& context);
Function unroll_loops(const Function& function, PassContext& context);
Function plan_storage(const Function& function, PassContext& context);
Function hoist_indices(const Function& function, PassContext& context);
Function lower_storage_types(const Function& function, PassContext& context);

/// Whether the function has no block but its root and no copy, and accesses only buffers of rank 1.
bool is_flat(const Function& function);

/// compact_buffers(), which also says what each new buffer was declared as.
Function compact(const Function& function, PassContext& context,
                 std::unordered_map<Buffer, Buffer>& declared_as);

}  // namespace loopwright
