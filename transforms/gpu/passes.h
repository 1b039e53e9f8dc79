#pragma once

#include "transforms/pass.h"

// The passes of the GPU path, in the order they run. docs/guides/gpu.md says what each does.

namespace loopwright::gpu {

/// Notes in Function::transfers which parameters must be uploaded and downloaded. It runs
/// early, while the accesses are easy to analyse.
Function plan_transfers(const Function& function, PassContext& context);

/// Moves each virtual thread loop in, to the statements that depend on it.
Function expand_virtual_threads(const Function& function, PassContext& context);

/// Moves the warp buffers of tensorized products to the registers of the lanes. Until
/// drop_lane_indices, those are indexed by the lane too, so that the kernel's checks hold as they
/// are.
Function distribute_fragments(const Function& function, PassContext& context);

/// Gives each nest that is marked for TMA to it, or else to the threads of its block. Where only
/// some sizes allow TMA, the host chooses between two kernels.
Function choose_tensor_copies(const Function& function, PassContext& context);

/// Turns each nest that has bound loops into a Launch, or refuses it.
Function outline_kernels(const Function& function, PassContext& context);

/// Turns all other computation into Launches. It refuses nothing.
Function map_threads(const Function& function, PassContext& context);

/// Leaves each thread only its own lane's part of a fragment.
Function drop_lane_indices(const Function& function, PassContext& context);

/// Puts the tiles that TMA copies in rings on mbarriers, and makes blocks persistent, clustered or
/// the owners of a producer, as their marks ask.
Function assign_roles(const Function& function, PassContext& context);

/// Has the fetches of each loop that `software_pipeline` marked run ahead of their uses.
Function pipeline_loops(const Function& function, PassContext& context);

/// Gives each kernel with wide accesses a copy for aligned rows and 32-bit indices.
Function version_kernels(const Function& function, PassContext& context);

/// Separates the accesses to shared memory that threads of one block hand to each other.
Function insert_barriers(const Function& function, PassContext& context);

/// Gives the iterations of a loop of matrix products in which nothing is masked a loop of their
/// own.
Function split_masked_loops(const Function& function, PassContext& context);

/// Adds the warps of a producer to its block, and the fences between stores and `wgmma`.
Function separate_warps(const Function& function, PassContext& context);

/// Stores the tiles of `wgmma` and TMA panel by panel.
Function cut_panels(const Function& function, PassContext& context);

/// Turns the stores of pipelined fetches into asynchronous copies, where they only move bytes.
Function start_async_copies(const Function& function, PassContext& context);

/// Moves the heap allocations from the host to the device.
Function allocate_on_device(const Function& function, PassContext& context);

/// Copies parameters, results and the values that host code needs between the host and the device.
Function insert_transfers(const Function& function, PassContext& context);

}  // namespace loopwright::gpu
