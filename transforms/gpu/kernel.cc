#include "transforms/gpu/kernel.h"

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "arith/access/footprint.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/gpu/barriers.h"
#include "transforms/gpu/lockstep.h"
#include "transforms/gpu/reduction.h"
#include "transforms/gpu/spread.h"
#include "transforms/gpu/temporaries.h"

namespace loopwright::gpu {
namespace {

constexpr int64_t kMaxGridX = GpuMachine::kMaxGrid[0];
constexpr int64_t kMaxGridYZ = std::min(GpuMachine::kMaxGrid[1], GpuMachine::kMaxGrid[2]);
constexpr int64_t kMaxThreadsZ = GpuMachine::kMaxBlock[2];

/// Finds how many threads or blocks each axis needs: the most that any of its loops does.
class AxisFinder {
 public:
  AxisFinder(Site& site, const Body& region) : site_(site) { visit(region, true); }

  std::vector<LaunchAxis> axes() const {
    std::vector<LaunchAxis> axes;
    for (auto [thread, axis] : axes_) {
      axis.extent = site_.analyzer.simplify(axis.extent);
      axes.push_back(std::move(axis));
    }
    return axes;
  }

 private:
  /// `around_all` says that `body` holds all the work of the kernel.
  void visit(const Body& body, bool around_all) {
    const size_t outer = inner_vars_.size();
    const auto does_work = [](const Stmt& stmt) {
      return !is_declaration(stmt) || !has_pure_header(stmt);
    };
    around_all = around_all && std::count_if(body.begin(), body.end(), does_work) == 1;
    for (const Stmt& stmt : body) {
      const For* loop = stmt.as<For>();
      if (loop != nullptr && is_grid_axis(loop->thread)) add(stmt, around_all);
      if (loop != nullptr) loops_.push_back({loop->var, loop->range, loop->thread});
      if (loop != nullptr) inner_vars_.push_back(loop->var);
      if (const Let* let = stmt.as<Let>()) inner_vars_.push_back(let->var);
      for_each_child(
          stmt, [](const Expr&) {},
          [&](const Body& inner) { visit(inner, around_all && loop != nullptr); });
      if (loop != nullptr) loops_.pop_back();
    }
    inner_vars_.resize(outer);
  }

  /// Where a loop is empty, what is outside it still needs a thread.
  void add(const Stmt& stmt, bool around_all) {
    const For& loop = *stmt.as<For>();
    Expr extent = host_bound(stmt);
    const auto [known, is_new] = axes_.try_emplace(
        loop.thread, LaunchAxis{loop.thread, loop.var.fresh(loop.var.name()), extent});
    if (!is_new) extent = max(known->second.extent, extent);
    known->second.extent = around_all ? extent : max(extent, 1);
  }

  bool is_known_to_host(const Expr& expr) const {
    return expr.is_pure() && !uses_any(expr, inner_vars_);
  }

  /// At least the loop's extent, in terms that the host has.
  Expr host_bound(const Stmt& stmt) {
    const For& loop = *stmt.as<For>();
    const Expr& extent = loop.range.extent;
    if (is_known_to_host(extent)) return extent;
    Access probe{.buffer = Buffer("extent", u8, {kMaxGridX}), .indices = {extent}};
    for (const AccessLoop& around : loops_) {
      if (around.range.min.is_pure() && around.range.extent.is_pure())
        probe.loops.push_back(around);
    }
    {
      const Analyzer::Frame frame(site_.analyzer);
      enter_access(site_.analyzer, probe);
      const std::optional<int64_t> most = site_.analyzer.bounds(extent).max;
      if (most && *most <= kMaxGridYZ) return *most;
    }
    if (extent.is_pure()) {
      const Hull hull = hull_of(site_.analyzer, {&probe, 1}, 0);
      if (hull.analysed && is_known_to_host(hull.upper)) return hull.upper;
    }
    throw Error(ErrorCode::unsupported,
                fmt::format("loop \"{}\" is bound to {}, but nothing that is known at the launch "
                            "bounds its extent, {}",
                            loop.var.name(), to_string(loop.thread), to_string(extent)))
        .at(stmt.location())
        .with_help("split the loop by a constant, and bind the inner part");
  }

  Site& site_;
  std::map<Thread, LaunchAxis> axes_;
  std::vector<AccessLoop> loops_;
  std::vector<Var> inner_vars_;
};

/// A count that depends on sizes is checked by the launcher, unless no size makes it fit.
void check_thread_count(Site& site, std::span<const LaunchAxis> axes, const Location& location) {
  const auto least = [&](const Expr& count) { return site.analyzer.bounds(count).min.value_or(0); };
  const int64_t threads = least(count_along(axes, is_thread_axis));
  const int64_t along_z = least(extent_of(axes, Thread::thread_z));
  if (threads <= kMaxThreads && along_z <= kMaxThreadsZ) return;
  std::string loops;
  for (const LaunchAxis& axis : axes) {
    if (!is_thread_axis(axis.thread)) continue;
    loops += fmt::format("{}{} has {} (loop \"{}\")", loops.empty() ? "" : ", ",
                         to_string(axis.thread), to_string(axis.extent), axis.var.name());
  }
  throw Error(
      ErrorCode::limit,
      threads > kMaxThreads
          ? fmt::format("a block of {} threads is over the limit of {}", threads, kMaxThreads)
          : fmt::format("{} threads along threadIdx.z are over the limit of {}", along_z,
                        kMaxThreadsZ))
      .at(location)
      .with_witness(std::move(loops))
      .with_help("split the loop, and bind its outer part to a blockIdx axis or leave it unbound");
}

/// The most blocks that one launch can have along `axis`, if it may need more.
std::optional<int64_t> exceeded_limit(Site& site, const LaunchAxis& axis) {
  if (!is_block_axis(axis.thread)) return std::nullopt;
  const int64_t limit = axis.thread == Thread::block_x ? kMaxGridX : kMaxGridYZ;
  // A symbolic count along x is left to the launcher, which refuses one that is too large.
  const bool fits = axis.thread == Thread::block_x ? axis.extent.as_int().value_or(0) <= limit
                                                   : site.analyzer.proves(axis.extent <= limit);
  return fits ? std::nullopt : std::optional(limit);
}

/// Where the grid may be larger than the hardware's, the host launches it in slabs.
Stmt launch_in_slabs(Site& site, const Stmt& stmt, size_t first_axis = 0) {
  Launch launch = *stmt.as<Launch>();
  for (size_t at = first_axis; at < launch.axes.size(); ++at) {
    LaunchAxis& axis = launch.axes[at];
    const std::optional<int64_t> limit = exceeded_limit(site, axis);
    if (!limit) continue;
    const Var slab(axis.var.name() + "_slab");
    const Var first(axis.var.name() + "_first");
    const Range slabs = {0, ceildiv(axis.extent, *limit)};
    launch.body = substitute(launch.body, {{axis.var, first + axis.var}});
    axis.extent = min(axis.extent - first, *limit);
    const Stmt inner = launch_in_slabs(site, stmt.with(launch), at + 1);
    return stmt.with(For{slab, slabs, {Let{first, slab * *limit}, inner}});
  }
  return stmt;
}

/// After the function and the last buffer that the kernel leaves a result in.
std::string kernel_name(const Site& site, const Body& body) {
  const Stmt all = grouped(body);
  std::string name = site.function.name + "_kernel";
  for (const Buffer& owner : effects_of(all, site.views(body)).writes) {
    if (!allocates(all, owner))
      name = fmt::format("{}_{}_kernel", site.function.name, owner.name());
  }
  return name;
}

}  // namespace

Kernel spread_over_threads(Site& site, const Body& region, bool ours) {
  const Location& location = region.back().location();
  const std::vector<LaunchAxis> axes = AxisFinder(site, region).axes();
  check_thread_count(site, axes, location);
  Housed housed = house_temporaries(site, region, ours);
  while (true) {
    const Body body = distinct_nodes(housed.region);
    const Views views = site.views(body);
    const Lockstep lockstep(site.analyzer, body, views, axes);
    if (const std::optional<Buffer> buffer = lockstep.check()) {
      site.context.remark(fmt::format("\"{}\" is local and not shared: each thread computes its "
                                      "own part, and the parts may overlap",
                                      buffer->name()),
                          location);
      housed.region = rescope(body, *buffer, "local");
      continue;
    }
    std::vector<Reduction> reductions;
    const Stmt launch(Launch{"", axes, spread(lockstep, body, reductions)}, location);
    Stmt reduced = lower_reductions(site, launch, reductions);
    if (housed.has_spread_locals) reduced = shrink_temporaries(site, reduced, housed.oversized);
    return {axes, reduced.as<Launch>()->body, housed.oversized, true};
  }
}

Body launch_kernel(Site& site, Kernel kernel, const Location& location) {
  Stmt launch(Launch{kernel_name(site, kernel.body), kernel.axes, kernel.body}, location);
  if (kernel.cooperative) {
    // Global memory needs no arena, and is analysed best before it is sliced or flattened.
    launch = add_barriers(site, launch, [&](const Buffer& owner) {
      return owner.scope().kind() == Scope::Kind::global ||
             absl::c_linear_search(kernel.oversized, owner);
    });
  }
  Body host = spill_temporaries(site, launch, kernel.oversized);
  host.back() = launch_in_slabs(site, host.back());
  return host;
}

}  // namespace loopwright::gpu
