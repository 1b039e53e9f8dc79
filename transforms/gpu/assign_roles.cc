// outline_kernels leaves the roles of a kernel's blocks on a loop of one iteration around its body.
// It has proved that the blocks are independent, so any one may do the work of several in turn.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include "arith/access/facts.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/rings.h"

namespace loopwright::gpu {
namespace {

/// The blocks that run at one time cover a band of this many along x, and several along y. They
/// then share more of what they read than one long row would.
constexpr int64_t kBandOfBlocks = 16;
/// A producer may take a whole warpgroup.
constexpr int64_t kMaxConsumerWarps = kMaxThreads / kWarpSize - 4;

/// Has a fixed number of blocks run the grid's. A cluster keeps its neighbours along x.
class Residency {
 public:
  Residency(Analyzer& analyzer, const std::vector<LaunchAxis>& axes, int64_t resident,
            int64_t cluster)
      : axes_(axes), cluster_(cluster), resident_(std::max(resident / cluster, int64_t{1})) {
    const auto along = [&](Thread axis) {
      return analyzer.simplify(max(extent_of(axes, axis), 0));
    };
    across_ = analyzer.simplify(along(Thread::block_x) / cluster);
    down_ = along(Thread::block_y);
    count_ = across_ * down_ * along(Thread::block_z);
    is_needed_ = resident > 0 && !analyzer.proves(count_ <= resident_);
  }

  std::vector<LaunchAxis> axes() const {
    if (!is_needed_) return axes_;
    std::vector<LaunchAxis> result = {{Thread::block_x, block_, min(count_, resident_) * cluster_}};
    absl::c_copy_if(axes_, std::back_inserter(result),
                    [](const LaunchAxis& axis) { return is_thread_axis(axis.thread); });
    return result;
  }

  Body in_turns(const Body& body) const {
    if (!is_needed_ || body.empty()) return body;
    const Var turn("turn");
    const Var tile("tile");
    const Expr first = block_ / cluster_;
    Body inner = {Let{tile, turn * resident_ + first}};
    const std::array<Expr, 3> place = place_of(tile);
    for (const LaunchAxis& axis : axes_) {
      if (!is_block_axis(axis.thread)) continue;
      const Expr& index = place[static_cast<int>(axis.thread) - static_cast<int>(Thread::block_x)];
      inner.push_back(Let{
          axis.var, axis.thread == Thread::block_x ? index * cluster_ + block_ % cluster_ : index});
    }
    append(inner, body);
    return duplicate({body[0].with(For{turn, {0, ceildiv(count_ - first, resident_)}, inner})});
  }

 private:
  /// Along x, y and z.
  std::array<Expr, 3> place_of(const Expr& tile) const {
    const int64_t known = across_.as_int().value_or(0);
    const int64_t band = std::max<int64_t>(kBandOfBlocks / cluster_, 1);
    const Expr in_plane = tile % (across_ * down_);
    const Expr plane = tile / (across_ * down_);
    if (known > 0 && known <= band) return {tile % known, in_plane / known, plane};
    const Expr start = in_plane / (down_ * band) * band;
    const Expr in_band = in_plane % (down_ * band);
    if (known > 0 && known % band == 0) return {start + in_band % band, in_band / band, plane};
    const Expr width = min(across_ - start, band);
    // The analyzer could not find these bounds, which keep the indices in 32 bits.
    const auto below = [](const Expr& index, const Expr& count) {
      return max(min(index, count - 1), 0);
    };
    return {below(start + in_band % width, across_), below(in_band / width, down_),
            below(plane, extent_of(axes_, Thread::block_z))};
  }

  const std::vector<LaunchAxis>& axes_;
  const int64_t cluster_;
  const int64_t resident_;  ///< In clusters, as are the counts below.
  Expr across_;
  Expr down_;
  Expr count_;
  bool is_needed_ = false;
  const Var block_{"block"};
};

Stmt with_roles(Site& site, const Stmt& stmt) {
  Launch launch = *stmt.as<Launch>();
  BlockRoles roles;
  const For* whole = launch.body.size() == 1 ? launch.body[0].as<For>() : nullptr;
  if (whole != nullptr && whole->marks.blocks != BlockRoles() &&
      whole->range.extent.is_constant(1)) {
    roles = whole->marks.blocks;
    launch.body = substitute(whole->body, {{whole->var, whole->range.min}});
  } else if (!calls(stmt, IntrinsicKind::tile_fetch)) {
    return stmt;
  }
  const auto remark = [&](const char* text) {
    if (calls(stmt, IntrinsicKind::tile_fetch)) site.context.remark(text, stmt.location());
  };
  const std::vector<LaunchAxis> axes = launch.axes;
  const bool is_row_of_warps =
      extent_of(axes, Thread::thread_x).is_constant(kWarpSize) &&
      extent_of(axes, Thread::thread_z).is_constant(1) &&
      extent_of(axes, Thread::thread_y).as_int().value_or(INT64_MAX) <= kMaxConsumerWarps;
  if (roles.has_producer && !is_row_of_warps) {
    remark("a kernel has no producer warp: it needs up to 28 warps, all along threadIdx.y");
    roles.has_producer = false;
  }
  const int64_t asked = roles.cluster;
  if (asked > kMaxClusterBlocks ||
      !site.analyzer.proves(extent_of(axes, Thread::block_x) % asked == 0))
    roles.cluster = 1;
  RingKernel kernel = with_rings(axes, launch.body, roles);
  if (kernel.cluster != asked)
    remark(
        "a kernel has no clusters: its blocks along x do not form groups of that size "
        "which share a tile and can divide its fetch");

  const Residency residency(site.analyzer, axes, roles.resident, kernel.cluster);
  launch.axes = residency.axes();
  launch.body = std::move(kernel.start);
  if (!kernel.producer.empty()) {
    launch.body.push_back(
        stmt.with(If{call_intrinsic(boolean, "is_producer"), residency.in_turns(kernel.producer)}));
  }
  append(launch.body, residency.in_turns(kernel.consumer));
  append(launch.body, std::move(kernel.end));
  return stmt.with(std::move(launch));
}

Stmt assign_in(Site& site, const Stmt& stmt) {
  if (stmt.kind() == StmtKind::launch) return with_roles(site, stmt);
  if (!stmt.contains(StmtKind::launch)) return stmt;
  return map_with_facts(site.analyzer, stmt,
                        [&](const Stmt& child) { return Body{assign_in(site, child)}; });
}

}  // namespace

Function assign_roles(const Function& function, PassContext& context) {
  Site site(function, context);
  Function result = function;
  result.root = assign_in(site, function.root);
  return result;
}

}  // namespace loopwright::gpu
