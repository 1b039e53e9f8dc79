#include "transforms/gpu/kernel_fragments.h"

#include <absl/algorithm/container.h>

#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/gpu/temporaries.h"
#include "transforms/loops/monotone.h"
#include "transforms/memory/layout.h"

namespace loopwright::gpu {

std::vector<Expr> elements_in(const Stmt& stmt) {
  std::vector<Expr> elements;
  walk(stmt, [&](const Stmt& part) {
    if (const Store* write = part.as<Store>())
      elements.push_back(write->buffer.load(write->indices));
  });
  walk_exprs(stmt, [&](const Expr& expr) {
    if (expr.op() == Op::load || expr.op() == Op::address) elements.push_back(expr);
  });
  return elements;
}

const Fragment* KernelFragments::find(const Buffer& buffer) const {
  const auto found = fragments_.find(buffer);
  return found != fragments_.end() ? &found->second : nullptr;
}

Expr KernelFragments::first_element(const Stmt& stmt) const {
  Expr of_row;
  for (const Expr& element : elements_in(stmt)) {
    const Fragment* fragment = find(element.buffer());
    if (fragment != nullptr && fragment->is_matrix()) return element;
    if (fragment != nullptr && !of_row.defined()) of_row = element;
  }
  return of_row;
}

void KernelFragments::add(const Tile& tile) {
  const Fragment* known = find(tile.buffer);
  if (known == nullptr)
    return insert(tile.buffer, {tile.buffer, tile.plane, tile.layout, shares_of(tile.buffer)});
  if (known->plane() != tile.plane || known->layout() != tile.layout)
    throw obstacle("{} is an operand in two ways", tile.buffer.name());
}

void KernelFragments::insert(const Buffer& buffer, Fragment fragment) {
  if (!allocates(kernel_, buffer) || !can_add_dimensions(kernel_, buffer))
    throw obstacle("{} is not a plain temporary of the kernel", buffer.name());
  if (fragment.warp_bytes() > kMaxStackBufferBytes) {
    throw obstacle("{} ({}) is too large for the registers of a warp", buffer.name(),
                   size_text(buffer));
  }
  for (const WarpShare& share : fragment.shares()) {
    const bool is_across = fragment.is_matrix() && share.dimension == fragment.plane().columns;
    const int tile = share.dimension == fragment.rows() ? fragment.layout().rows
                     : is_across                        ? fragment.layout().columns
                                                        : 1;
    if (share.length % tile != 0) throw obstacle("warps share the tiles of {}", buffer.name());
  }
  fragments_.emplace(buffer, std::move(fragment));
}

/// As its first access has them. The others are checked when they move to registers.
std::vector<WarpShare> KernelFragments::shares_of(const Buffer& buffer) const {
  std::vector<WarpShare> shares;
  if (reach_ == Reach::operands) return shares;
  const std::vector<Access> accesses = collect_accesses({kernel_}, site_.views({kernel_}), buffer);
  if (accesses.empty()) return shares;
  const Access& first = accesses.front();
  for (const AccessLoop& loop : first.loops) {
    if (!is_thread_axis(loop.thread) || loop.thread == Thread::thread_x) continue;
    for (size_t dimension = 0; dimension < first.indices.size(); ++dimension) {
      const std::optional<Expr> step = slope(first.indices[dimension], loop.var);
      const int64_t length = step ? step->as_int().value_or(0) : 0;
      if (length <= 0) continue;
      shares.push_back({loop.thread, dimension, length});
      break;
    }
  }
  absl::c_stable_sort(shares,
                      [](const WarpShare& a, const WarpShare& b) { return a.length > b.length; });
  return shares;
}

void KernelFragments::add_companions() {
  if (reach_ == Reach::operands) return;
  std::vector<Var> loops;
  Body stores;
  walk(kernel_, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop != nullptr && loop->thread == Thread::none) loops.push_back(loop->var);
    if (stmt.kind() == StmtKind::store) stores.push_back(stmt);
  });
  for (size_t known = 0; known != fragments_.size();) {
    known = fragments_.size();
    for (const Stmt& store : stores) add_companions(store, loops);
  }
}

void KernelFragments::add_companions(const Stmt& store, std::span<const Var> loops) {
  const Expr model = first_element(store);
  if (!model.defined()) return;
  const Fragment& known = at(model.buffer());
  // The dimension of `element` that moves with that of the model.
  const auto along = [&](const Expr& element, size_t dimension) -> std::optional<size_t> {
    for (const Var& var : loops) {
      if (!moves_by_one(site_.analyzer, model.operand(dimension), var)) continue;
      for (size_t own = 0; own < element.operands().size(); ++own) {
        if (moves_by_one(site_.analyzer, element.operand(own), var)) return own;
      }
    }
    return std::nullopt;
  };
  for (const Expr& element : elements_in(store)) {
    const Buffer& buffer = element.buffer();
    if (buffer.scope().kind() != Scope::Kind::warp || find(buffer) != nullptr) continue;
    const std::optional<size_t> rows = along(element, known.rows());
    if (!rows) continue;
    if (!known.is_matrix()) {
      // It may yet turn out to be a matrix, unless it has no other loop.
      const auto moves = [&](const Var& var) { return uses(element, var) && !uses(model, var); };
      if (absl::c_none_of(loops, moves)) insert(buffer, {buffer, *rows, shares_of(buffer)});
    } else if (const std::optional<size_t> columns = along(element, known.plane().columns)) {
      TileLayout layout = known.layout();
      layout.dtype = buffer.dtype();
      if (*columns != *rows) insert(buffer, {buffer, {*rows, *columns}, layout, shares_of(buffer)});
    } else {
      insert(buffer, {buffer, *rows, shares_of(buffer)});
    }
  }
}

void KernelFragments::check_warp(const Buffer& buffer, std::span<const Expr> element) const {
  std::vector<Expr> rest(element.begin(), element.end());
  for (const WarpShare& share : at(buffer).shares()) {
    const For* loop = loop_on(share.axis);
    Expr& index = rest[share.dimension];
    if (loop == nullptr ||
        !site_.analyzer.proves(index / share.length == loop->var - loop->range.min)) {
      throw obstacle("{} is held by another warp than the one that would use it", buffer.name());
    }
    index = index % share.length;
  }
}

const For* KernelFragments::loop_on(Thread axis) const {
  const auto found = std::find_if(around_.rbegin(), around_.rend(), [&](const Stmt& stmt) {
    return stmt.kind() == StmtKind::loop && stmt.as<For>()->thread == axis;
  });
  return found != around_.rend() ? found->as<For>() : nullptr;
}

bool KernelFragments::is_in_one_warp() const {
  return absl::c_any_of(around_, [](const Stmt& stmt) {
    return stmt.kind() == StmtKind::loop && is_thread_axis(stmt.as<For>()->thread);
  });
}

Expr KernelFragments::selector(const Expr& index) {
  Expr simple = site_.analyzer.simplify(index);
  for (const Var& var : free_vars(simple)) selectors_.insert(var);
  return simple;
}

Region KernelFragments::registers_of(const Tile& tile, const Var& lane) {
  const Fragment& fragment = at(tile.buffer);
  if (!site_.analyzer.proves(fragment.starts_tile(tile.corner))) {
    throw obstacle("a tile starts at {}, which is no multiple of its size",
                   to_string(tile.buffer.load(tile.corner)));
  }
  check_warp(tile.buffer, tile.corner);
  Region region = fragment.tile_at(tile.corner, lane);
  for (Range& range : region.ranges) range.min = selector(range.min);
  return region;
}

std::vector<Expr> KernelFragments::register_of(const Buffer& buffer, std::span<const Expr> element,
                                               const Var& lane) {
  const Fragment& fragment = at(buffer);
  if (!site_.analyzer.proves(fragment.is_held_by(element, lane)))
    throw obstacle("{} is held by another lane than the one that would use it", buffer.name());
  check_warp(buffer, element);
  std::vector<Expr> indices = fragment.register_of(element, lane);
  for (Expr& index : indices) index = selector(index);
  return indices;
}

Stmt KernelFragments::unrolled_if_needed(const Stmt& stmt) const {
  const For* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::serial || !selectors_.contains(loop->var))
    return stmt;
  For unrolled = *loop;
  unrolled.kind = LoopKind::unrolled;
  return stmt.with(std::move(unrolled));
}

}  // namespace loopwright::gpu
