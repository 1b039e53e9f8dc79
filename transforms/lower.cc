#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "arith/simplify.h"
#include "ir/analysis/init.h"
#include "transforms/detail/passes.h"
#include "transforms/gpu/passes.h"
#include "transforms/pass.h"

namespace loopwright {
namespace {

Function expand_inits_pass(const Function& function, PassContext& /*context*/) {
  return function.with_body(expand_inits(function.body()));
}

Function simplify_pass(const Function& function, PassContext& /*context*/) {
  return simplify(function);
}

bool always(const Target& /*target*/) { return true; }
bool on_gpu(const Target& target) { return target.is_gpu(); }

struct Row {
  std::string_view name;
  Function (*run)(const Function&, PassContext&);
  bool (*is_for)(const Target&) = always;
};

/// Lowering, from top to bottom.
constexpr Row kLowering[] = {
    {"check_loops", check_loops},
    {"remove_dead_copies", remove_dead_copies},
    {"expand_copies", expand_copies},
    {"resolve_views", resolve_views},
    {"clear_results", clear_results},
    {"expand_inits", expand_inits_pass},
    {"place_allocations", place_allocations},
    {"compact_buffers", compact_buffers},
    {"pipeline_copies", pipeline_copies},
    {"remove_blocks", remove_blocks},
    {"simplify", simplify_pass},
    {"plan_transfers", gpu::plan_transfers, on_gpu},
    {"expand_virtual_threads", gpu::expand_virtual_threads, on_gpu},
    {"distribute_fragments", gpu::distribute_fragments, on_gpu},
    {"choose_tensor_copies", gpu::choose_tensor_copies, on_gpu},
    {"outline_kernels", gpu::outline_kernels, on_gpu},
    {"map_threads", gpu::map_threads, on_gpu},
    {"drop_lane_indices", gpu::drop_lane_indices, on_gpu},
    {"assign_roles", gpu::assign_roles, on_gpu},
    {"pipeline_loops", gpu::pipeline_loops, on_gpu},
    {"version_kernels", gpu::version_kernels, on_gpu},
    {"plan_on_chip", plan_on_chip},
    {"insert_barriers", gpu::insert_barriers, on_gpu},
    {"lower_atomics", lower_atomics},
    {"split_masked_loops", gpu::split_masked_loops, on_gpu},
    {"separate_warps", gpu::separate_warps, on_gpu},
    {"hoist_guards", hoist_guards},
    {"split_reductions", split_reductions},
    {"fuse_multiply_adds", fuse_multiply_adds},
    {"peel_guards", peel_guards},
    {"cut_panels", gpu::cut_panels, on_gpu},
    {"flatten_buffers", flatten_buffers},
    {"vectorize_loops", vectorize_loops},
    {"unroll_loops", unroll_loops},
    {"simplify", simplify_pass},
    {"plan_storage", plan_storage},
    {"start_async_copies", gpu::start_async_copies, on_gpu},
    {"hoist_indices", hoist_indices},
    {"allocate_on_device", gpu::allocate_on_device, on_gpu},
    {"insert_transfers", gpu::insert_transfers, on_gpu},
    {"lower_storage_types", lower_storage_types},
};

}  // namespace

Pipeline Pipeline::lowering(const Target& target) {
  Pipeline pipeline;
  for (const Row& row : kLowering) {
    if (row.is_for(target)) pipeline.append({std::string(row.name), row.run});
  }
  return pipeline;
}

Pass builtin_pass(std::string_view name) {
  std::vector<std::string> names;
  for (const Row& row : kLowering) {
    if (row.name == name) return {std::string(name), row.run};
    if (std::find(names.begin(), names.end(), row.name) == names.end())
      names.emplace_back(row.name);
  }
  throw Error(ErrorCode::invalid_argument, fmt::format("unknown pass \"{}\"", name))
      .with_help(fmt::format("the passes are {}", absl::StrJoin(names, ", ")));
}

Function lower(const Function& function, const Target& target) {
  return Pipeline::lowering(target).run(function, target);
}

}  // namespace loopwright
