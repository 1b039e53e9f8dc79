#include "auto/gpu/gpu_matrices.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "arith/access/facts.h"
#include "auto/analysis/contraction.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// Half the columns of the widest tile.
constexpr int64_t kMaxSpread = 64;

/// The axes of more than one point, those with the longest steps through `operand` first.
std::vector<size_t> in_memory_order(const Pattern& pattern, std::vector<size_t> axes,
                                    const Operand& operand) {
  std::erase_if(axes, [&](size_t at) { return pattern.axes[at].extent.is_constant(1); });
  std::ranges::stable_sort(axes, std::greater(), [&](size_t at) {
    return operand.uses(at) ? std::abs(operand.paces[at]) : INFINITY;
  });
  return axes;
}

/// Moves all but the last `kept` of `role` to the end of `outer`.
void keep_last(std::vector<size_t>& role, size_t kept, std::vector<size_t>& outer) {
  const auto first = role.end() - static_cast<ptrdiff_t>(std::min(kept, role.size()));
  outer.insert(outer.end(), role.begin(), first);
  role.erase(role.begin(), first);
}

/// An iterator can be taken apart again only by constants.
void keep_joinable(const Pattern& pattern, std::vector<size_t>& role, std::vector<size_t>& outer) {
  const auto symbolic = std::find_if(role.rbegin(), role.rend(),
                                     [&](size_t at) { return !pattern.axes[at].is_constant(); });
  keep_last(role, symbolic - role.rbegin() + 1, outer);
}

Source source_along(const Pattern& pattern, const Operand& operand, std::span<const size_t> side,
                    std::span<const size_t> k) {
  const auto pace = [&](std::span<const size_t> role) {
    return operand.uses(role.back()) ? std::abs(operand.paces[role.back()]) : INFINITY;
  };
  // A window moves by one along both.
  const bool along_k = pace(k) != pace(side)
                           ? pace(k) < pace(side)
                           : pattern.axes[k.back()].size >= pattern.axes[side.back()].size;
  const std::span<const size_t> role = along_k ? k : side;
  return {along_k, piece_along(pattern, operand, role),
          std::min(pace(role), 1.0) * bits_of(operand.buffer.dtype()) / 8};
}

/// Leaves the block with the iterators (batch..., depths..., m, n, k), in loops of that order.
void join_roles(Schedule& schedule, const Pattern& pattern, const Roles& roles) {
  std::vector<Expr> layout;
  for (const std::vector<size_t>* outer : {&roles.batch, &roles.depths}) {
    for (const size_t at : *outer) layout.emplace_back(pattern.axes[at].var);
  }
  for (const std::vector<size_t>* role : {&roles.m, &roles.n, &roles.k}) {
    Expr position;
    for (const size_t at : *role) {
      const Axis& axis = pattern.axes[at];
      position = position.defined() ? position * axis.extent + axis.var : Expr(axis.var);
    }
    layout.push_back(position);
  }
  const std::vector<BlockIter> iters = schedule.get(pattern.block).iters;
  const auto is_same = [](const Expr& a, const Var& b) { return a.same_as(b); };
  if (!std::ranges::equal(layout, iters, is_same, {}, &BlockIter::var) ||
      !std::ranges::equal(layout, pattern.axes, is_same, {}, &Axis::var)) {
    remap_iterators(schedule, pattern.block, layout);
  }
}

/// Has a block compute the operand that uses `side`.
BlockRef cache_factor(const Gpu& gpu, const BlockRef& block, const Var& side, DType dtype) {
  const Pattern pattern = gpu.classify(block);
  const std::vector<Part> operands = reused_operands(pattern);
  const auto is_it = [&](const Part& part) { return uses(part.value, side); };
  if (std::ranges::count_if(operands, is_it) != 1)
    throw Error(ErrorCode::refused, "it has other operands once it is simplified");
  Part factor = *std::ranges::find_if(operands, is_it);
  const auto widens = [](const Expr& value) {
    return value.op() == Op::cast && is_data(value.operand(0).dtype()) &&
           !is_storage(value.operand(0).dtype()) && value.operand(0).dtype() != boolean &&
           size_of(value.operand(0).dtype()) <= size_of(value.dtype());
  };
  for (; dtype == DType::none && widens(factor.value); factor.position.push_back(0))
    factor.value = Expr(factor.value.operand(0));
  return gpu.schedule.cache_value(block, factor.position, "shared",
                                  dtype == DType::none ? std::nullopt : std::optional(dtype));
}

/// How far apart, in the last index, a point's reads of `buffer` are; nothing if that is unknown.
std::optional<int64_t> spread_of(const Pattern& reader, const Buffer& buffer) {
  Analyzer analyzer;
  for (const Axis& axis : reader.axes) analyzer.bind(axis.var, {0, axis.extent});
  const Operand* first = nullptr;
  int64_t spread = 0;
  for (const Operand& input : reader.inputs) {
    if (input.buffer != buffer) continue;
    if (first == nullptr) first = &input;
    if (input.indices.empty() || !std::equal(input.indices.begin(), input.indices.end() - 1,
                                             first->indices.begin(), identical)) {
      return std::nullopt;
    }
    const Bounds apart = analyzer.bounds(input.indices.back() - first->indices.back());
    if (!apart.min || !apart.max) return std::nullopt;
    spread = std::max({spread, -*apart.min, *apart.max});
  }
  return spread;
}

}  // namespace

Roles::Roles(const Pattern& pattern) {
  const Contraction& given = *pattern.contraction;
  const auto side = [&](const std::vector<size_t>& axes, const Operand& operand) {
    const std::optional<size_t> own = pattern.contiguous_axis(operand);
    return in_memory_order(pattern, axes, own && contains(axes, *own) ? operand : pattern.output());
  };
  batch = in_memory_order(pattern, given.batch, pattern.output());
  m = side(given.m, given.lhs);
  n = side(given.n, given.rhs);
  k = in_memory_order(pattern, given.k, given.lhs);
  const std::vector<size_t> other = in_memory_order(pattern, given.k, given.rhs);
  if (pattern.points(contiguous_tail(pattern, given.rhs, other)) >
      pattern.points(contiguous_tail(pattern, given.lhs, k))) {
    k = other;
  }
  keep_joinable(pattern, m, batch);
  keep_joinable(pattern, n, batch);
  keep_joinable(pattern, k, depths);
}

void Roles::join_no_more_than(const Pattern& pattern, const Extents& tile) {
  const auto trim = [&](std::vector<size_t>& role, int64_t extent, std::vector<size_t>& outer) {
    size_t kept = 1;
    while (kept < role.size() && pattern.points(std::span(role).last(kept)) % extent != 0) ++kept;
    keep_last(role, kept, outer);
  };
  trim(m, tile.m, batch);
  trim(n, tile.n, batch);
  trim(k, tile.k, depths);
}

Extents Roles::extents(const Pattern& pattern) const {
  return {pattern.points(m), pattern.points(n), pattern.points(k)};
}

std::array<Source, 2> Roles::sources(const Pattern& pattern) const {
  return {source_along(pattern, pattern.contraction->lhs, m, k),
          source_along(pattern, pattern.contraction->rhs, n, k)};
}

Pattern with_roles(Pattern pattern) {
  if (pattern.kind != Kind::reduction || pattern.updates.size() != 1) return pattern;
  const std::vector<Part> operands = reused_operands(pattern);
  if (operands.size() == 2) pattern.contraction = roles_between(pattern, operands[0], operands[1]);
  return pattern;
}

std::optional<Epilogue> epilogue_for(const Gpu& gpu, const Pattern& pattern) {
  const Schedule& s = gpu.schedule;
  const std::vector<BlockRef> readers = consumers(s, pattern.block);
  if (readers.size() != 1 || !writes_temporaries(s, pattern)) return std::nullopt;
  const Pattern reader = gpu.classify(by_name(s, readers.front()));
  if (!is_unscheduled(reader) || reader.reduces() ||
      producers(s, reader.block).back().id() != s.get(pattern.block).id ||
      reader.points() > pattern.points(pattern.spatial_axes())) {
    return std::nullopt;
  }
  const std::optional<int64_t> spread = spread_of(reader, pattern.output().buffer);
  if (!spread || *spread > kMaxSpread) return std::nullopt;
  const bool is_one_assignment = *spread == 0 && reader.updates.size() == 1;
  const auto half = std::bit_ceil(static_cast<uint64_t>(*spread));
  return Epilogue{reader, is_one_assignment ? 1 : 2 * static_cast<int64_t>(half)};
}

Matrices::Matrices(const Gpu& gpu, const Pattern& pattern, const Roles& roles,
                   const std::array<CacheLayout, 2>& caches, const Extents& padding,
                   const Scope& scope)
    : product(pattern.block) {
  Schedule& s = gpu.schedule;
  join_roles(s, pattern, roles);
  const size_t outer = roles.batch.size() + roles.depths.size();
  std::vector<Var> iterators;
  for (const BlockIter& iter : s.get(product).iters) iterators.push_back(iter.var);
  std::vector<Expr> spatial(iterators.begin(), iterators.begin() + std::ssize(roles.batch));
  spatial.insert(spatial.end(), {iterators[outer], iterators[outer + 1]});
  store = s.reindex_cache_write(product, 0, "global", {iterators, spatial});

  // A cache has its dimensions in the order of the iterators.
  std::vector<int> order(outer + 3);
  std::iota(order.begin(), order.end(), 0);
  const auto rank = [&](int at) {
    const size_t role = static_cast<size_t>(at) - outer;
    return role == 2 ? 1 : caches[role].k_last ? 0 : 2;
  };
  std::ranges::stable_sort(std::span(order).last(3), {}, rank);
  if (!std::ranges::is_sorted(order)) s.reorder_block_iter_var(product, order);
  for (const size_t at : {0, 1})
    fetches[at] = cache_factor(gpu, product, iterators[outer + at], caches[at].dtype);

  std::vector<int64_t> multiples(outer, 1);
  for (const int at : std::span(order).last(3))
    multiples.push_back(std::array{padding.m, padding.n, padding.k}[at - outer]);
  const std::vector<BlockRef> before = producers(s, product);
  s.pad_einsum(product, multiples);
  for (BlockRef& fetch : fetches) {
    if (consumers(s, fetch).front().id() == s.get(product).id) continue;
    const BlockRef padded = s.get_consumers(fetch).front();
    s.compute_inline(std::exchange(fetch, padded));
  }
  // What else the block reads has been padded too.
  for (const BlockRef& block : producers(s, product)) {
    const auto is_it = [&](const BlockRef& other) { return other.id() == block.id(); };
    if (std::ranges::none_of(before, is_it) && std::ranges::none_of(fetches, is_it))
      s.compute_inline(by_name(s, block));
  }
  if (consumers(s, product).front().id() != store.id()) {
    const BlockRef unpadding = s.get_consumers(product).front();
    s.reverse_compute_inline(std::exchange(store, unpadding));
  }
  s.set_scope(product, 0, scope);

  const std::vector<LoopRef> loops = s.get_loops(product);
  batch.assign(loops.begin(), loops.begin() + std::ssize(roles.batch));
  depths.assign(loops.begin() + std::ssize(roles.batch), loops.end() - 3);
  std::tie(m, n, k) = std::tuple(loops[outer], loops[outer + 1], loops[outer + 2]);
}

void Matrices::join(const Gpu& gpu, const Epilogue& epilogue) {
  Schedule& s = gpu.schedule;
  if (epilogue.columns == 1) return s.reverse_compute_inline(epilogue.pattern.block);
  store_through_shared(s);
  s.compute_inline(std::exchange(*last, epilogue.pattern.block));
}

void Matrices::store_through_shared(Schedule& schedule) {
  const BlockRef staging = schedule.cache_value(store, {0}, "shared");
  last = std::exchange(store, staging);
}

Buffer output_of(const Schedule& schedule, const BlockRef& block) {
  return written_buffers(require_path(*around(schedule, block), block).back()).front();
}

int read_position(const Schedule& schedule, const BlockRef& writer, const BlockRef& reader) {
  const std::vector<Buffer> reads =
      read_buffers(require_path(*around(schedule, reader), reader).back());
  return static_cast<int>(std::ranges::find(reads, output_of(schedule, writer)) - reads.begin());
}

LoopRef follow_in_block(Schedule& schedule, const BlockRef& block, const LoopRef& thread_block) {
  schedule.reverse_compute_at(block, thread_block);
  const std::vector<LoopRef> loops = schedule.get_loops(block);
  const std::vector<LoopRef> own(std::ranges::find(loops, thread_block) + 1, loops.end());
  return own.empty() ? schedule.add_unit_loop(block) : fused(schedule, own);
}

bool attempt_with_epilogue(const Gpu& gpu, const Pattern& pattern, const std::string& plan,
                           const std::optional<Epilogue>& epilogue,
                           Callback<void(const Epilogue*)> tile) {
  const auto joined = [&] {
    tile(&*epilogue);
    gpu.note(epilogue->pattern, "joining the kernel of block " + pattern.block.name());
  };
  return (epilogue &&
          gpu.attempt(pattern, plan + ", with block " + epilogue->pattern.block.name(), joined)) ||
         gpu.attempt(pattern, plan, [&] { tile(nullptr); });
}

Pattern split_sum(const Gpu& gpu, const Pattern& pattern, int64_t parts) {
  Schedule& s = gpu.schedule;
  const Roles roles(pattern);
  const LoopRef k = loops_of(s, pattern)[(roles.depths.empty() ? roles.k : roles.depths).front()];
  Pattern partial = with_roles(gpu.classify(s.rfactor(s.split(k, {parts, kRest})[0], 0)));
  if (is_unscheduled(partial) && partial.contraction) return partial;
  throw Error(ErrorCode::refused, "the parts are no contraction");
}

}  // namespace loopwright::automatic
