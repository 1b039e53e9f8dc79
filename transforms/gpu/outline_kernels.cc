// A kernel starts at the outermost bound loop of a nest, or further out where that saves launches
// or keeps an on-chip temporary in one kernel.

#include <fmt/core.h>

#include <algorithm>

#include "transforms/gpu/independence.h"
#include "transforms/gpu/kernel.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/temporaries.h"
#include "transforms/memory/uses.h"

namespace loopwright::gpu {
namespace {

bool is_bound(const Stmt& stmt) { return binds(stmt, is_grid_axis); }

/// Whether all the work of `stmt` is inside bound loops.
bool is_all_bound(const Stmt& stmt) {
  bool all = true;
  walk_pruned(stmt, [&](const Stmt& part) {
    all = all && !is_leaf(part);
    return part.kind() != StmtKind::loop || !is_grid_axis(part.as<For>()->thread);
  });
  return all;
}

/// `stmt` with its independent outer loops bound to blocks, if it has any.
std::optional<Stmt> bind_outer_loops(Site& site, const Stmt& stmt) {
  const LoopChain chain(site, stmt);
  constexpr Thread kAxes[] = {Thread::block_x, Thread::block_y, Thread::block_z};
  size_t count = 0;
  while (count < std::min(chain.size(), std::size(kAxes)) &&
         chain.loop(count).thread == Thread::none && chain.is_independent(count)) {
    ++count;
  }
  if (count == 0) return std::nullopt;
  Body body = chain.loop(count - 1).body;
  while (count-- > 0) {
    For loop = chain.loop(count);
    loop.kind = LoopKind::thread_bound;
    loop.thread = kAxes[count];
    loop.body = std::move(body);
    body = {chain.stmt(count).with(std::move(loop))};
  }
  return body[0];
}

/// The nest that is one kernel, if one starts at `stmt`.
std::optional<Stmt> kernel_at(Site& site, const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  if (loop == nullptr) return std::nullopt;
  if (is_grid_axis(loop->thread)) return stmt;
  if (binds(stmt, is_block_axis)) return std::nullopt;
  if (std::optional<Stmt> bound = bind_outer_loops(site, stmt)) return bound;
  return is_all_bound(stmt) ? std::optional(stmt) : std::nullopt;
}

/// Statements of one body, from `first` to `last`, that have to be one kernel.
struct Tied {
  size_t first = 0;
  size_t last = 0;
  Body allocs;  ///< The on-chip temporaries that tie them.
};

[[noreturn]] void refuse_temporary(const Stmt& alloc) {
  const Buffer& buffer = alloc.as<Alloc>()->buffer;
  throw Error(ErrorCode::refused,
              fmt::format("\"{}\" ({}) has scope \"{}\", but is used by more than one launch, and "
                          "on-chip memory does not outlive one",
                          buffer.name(), size_text(buffer), buffer.scope().name()))
      .at(alloc.location())
      .with_help("compute it at a loop of the kernel that reads it, or make it global");
}

/// Whether one kernel can hold those statements. Several only fit in one of a single block.
bool can_be_one_kernel(std::span<const Stmt> stmts) {
  const For* loop = stmts[0].as<For>();
  if (stmts.size() == 1 && loop != nullptr && is_grid_axis(loop->thread)) return true;
  return std::none_of(stmts.begin(), stmts.end(), [](const Stmt& stmt) {
    return binds(stmt, is_block_axis) || stmt.kind() == StmtKind::let ||
           stmt.kind() == StmtKind::view;
  });
}

/// The regions that the on-chip temporaries of `body` tie together, in order. One that unbound code
/// uses too ties nothing: it becomes global.
std::vector<Tied> tied_regions(Site& site, const Body& body) {
  const Users users(body, site.views(body));
  std::vector<Tied> regions;
  for (const Stmt& stmt : body) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || alloc->buffer.scope().kind() == Scope::Kind::global) continue;
    const std::span<const size_t> used = users.of(alloc->buffer);
    const auto is_scheduled = [&](size_t at) {
      return is_bound(body[at]) && is_all_bound(body[at]);
    };
    if (used.empty() || !std::all_of(used.begin(), used.end(), is_scheduled)) continue;
    Tied region{used.front(), used.back(), {stmt}};
    std::erase_if(regions, [&](const Tied& other) {
      if (other.last < used.front() || other.first > used.back()) return false;
      region.first = std::min(region.first, other.first);
      region.last = std::max(region.last, other.last);
      append(region.allocs, other.allocs);
      return true;
    });
    if (!can_be_one_kernel(std::span(body).subspan(region.first, region.last - region.first + 1))) {
      refuse_temporary(stmt);
    }
    regions.push_back(std::move(region));
  }
  return regions;
}

/// `body` with each tied region, and its temporaries, in a Block.
Body tie_regions(Site& site, const Body& body) {
  std::vector<Tied> regions = tied_regions(site, body);
  Body result;
  for (size_t at = 0; at < body.size(); ++at) {
    const Stmt& stmt = body[at];
    const auto region = std::find_if(regions.begin(), regions.end(), [&](const Tied& candidate) {
      return stmt.kind() == StmtKind::alloc
                 ? std::any_of(candidate.allocs.begin(), candidate.allocs.end(),
                               [&](const Stmt& alloc) { return alloc.same_as(stmt); })
                 : candidate.first <= at && at <= candidate.last;
    });
    if (region == regions.end()) result.push_back(stmt);
    if (region == regions.end() || stmt.kind() == StmtKind::alloc) continue;
    region->allocs.push_back(stmt);
    if (at != region->last) continue;
    result.push_back(stmt.with(Block{.name = "kernel", .body = region->allocs}));
  }
  return result;
}

/// The loops over blocks are gone, so their marks move to a loop of one iteration around the body.
void keep_roles(const Stmt& nest, Kernel& kernel) {
  BlockRoles roles;
  walk_pruned(nest, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop != nullptr && is_block_axis(loop->thread)) {
      const BlockRoles& own = loop->marks.blocks;
      roles.resident = std::max(roles.resident, own.resident);
      roles.has_producer = roles.has_producer || own.has_producer;
      if (loop->thread == Thread::block_x) roles.cluster = std::max(roles.cluster, own.cluster);
    }
    return stmt.contains(StmtKind::loop);
  });
  if (roles == BlockRoles()) return;
  For whole = {Var("whole"), {0, 1}, std::move(kernel.body)};
  whole.marks.blocks = roles;
  kernel.body = {nest.with(std::move(whole))};
}

Body outline(Site& site, const Body& body);

Body outline(Site& site, Stmt stmt) {
  if (!is_bound(stmt)) return {stmt};
  Body result;
  save_loaded_range(stmt, result);
  std::optional<Stmt> nest = kernel_at(site, stmt);
  if (!nest && stmt.kind() != StmtKind::block) {
    result.push_back(site.descend(stmt, [&](const Body& inner) { return outline(site, inner); }));
    return result;
  }
  const Body region = {nest.value_or(stmt)};
  try {
    Kernel kernel = spread_over_threads(site, region, false);
    keep_roles(region[0], kernel);
    append(result, launch_kernel(site, std::move(kernel), stmt.location()));
  } catch (Error& error) {
    error.at(stmt.location());
    throw;
  }
  return result;
}

Body outline(Site& site, const Body& body) {
  if (std::none_of(body.begin(), body.end(), is_bound)) return body;
  return flat_map(demote_host_temporaries(site, tie_regions(site, body)), [&](const Stmt& stmt) {
    Body outlined = outline(site, stmt);
    site.pass(stmt);
    return outlined;
  });
}

}  // namespace

Function outline_kernels(const Function& function, PassContext& context) {
  const Function plain = demote_results(without_blocks(function, context), context);
  Site site(plain, context);
  return plain.with_body(outline(site, plain.body()));
}

}  // namespace loopwright::gpu
