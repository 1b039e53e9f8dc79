#include "auto/gpu/gpu_core_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "arith/simplifier/exact_types.h"
#include "auto/analysis/contraction.h"
#include "auto/analysis/steps.h"
#include "ir/text.h"

namespace loopwright::automatic {
namespace {

using Product = IntrinsicInfo::Product;
using GroupProduct = IntrinsicInfo::GroupProduct;

constexpr int kSectorBytes = 32;
/// With less, a tile would be mostly padding.
constexpr int64_t kMinResults = 64;
constexpr int64_t kMinDepth = 8;
/// A part of a split reduction is at least this long, to pay for its trip through memory.
constexpr int64_t kMinStepsPerPart = 32;
constexpr int64_t kMaxSplitParts = 16;
constexpr int64_t kMinAlignedFetches = 4;

void check_fills_tiles(const Pattern& pattern) {
  const Extents size = Roles(pattern).extents(pattern);
  if (std::min({size.m, size.n, size.k}) > 1 && size.m >= pieces(kMinResults, size.n) &&
      pattern.points(pattern.contraction->k) >= kMinDepth) {
    return;
  }
  throw Error(ErrorCode::refused, fmt::format("a product of {} x {} x {} would be mostly padding",
                                              size.m, size.n, size.k));
}

/// The row of `wgmma` for the factors, if the product has rows enough for a warpgroup. That of
/// float8 serves only what is stored as such.
const IntrinsicInfo* group_instruction(const Gpu& gpu, const Pattern& pattern, Analyzer& analyzer,
                                       DType sum, const std::array<Expr, 2>& factors) {
  const IntrinsicInfo* found = nullptr;
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (!row.group_product || row.group_product->c.dtype != sum || !row.runs_on(gpu.machine))
      continue;
    const GroupProduct& group = *row.group_product;
    if (2 * Roles(pattern).extents(pattern).m <= GroupProduct::kWarps * group.c.rows) continue;
    const auto holds = [&](DType type, const Expr& factor) {
      return group.is_coarse ? without_exact_casts(analyzer, factor).dtype() == type
                             : exactly_as(analyzer, type, factor).has_value();
    };
    if (holds(group.a.dtype, factors[0]) && holds(group.b, factors[1]) &&
        (found == nullptr || group.is_coarse)) {
      found = &row;
    }
  }
  return found;
}

double block_count(const Pattern& pattern, const CorePlan& plan) {
  const Roles roles(pattern);
  const Extents size = roles.extents(pattern);
  return static_cast<double>(pattern.points(roles.batch)) *
         static_cast<double>(pieces(size.m, plan.m.extent())) *
         static_cast<double>(pieces(size.n, plan.n.extent()) * plan.parts);
}

CorePlan tiles_of_warps(const Gpu& gpu, const Pattern& pattern, const Product& product,
                        int64_t least_columns) {
  const Roles roles(pattern);
  const Extents size = roles.extents(pattern);
  const std::array<Source, 2> sources = roles.sources(pattern);
  CorePlan plan{.product = product,
                .load = intrinsic_for(IntrinsicKind::matrix_load, &gpu.machine),
                .m = {product.c.rows},
                .n = {product.c.columns}};
  const int64_t full = plan.m.extent();
  const auto shrink = [](WarpSide& side, int64_t points) {
    while (side.warps * side.tiles > 1 && side.extent() >= 2 * points)
      (side.tiles > 1 ? side.tiles : side.warps) /= 2;
  };
  shrink(plan.m, size.m);
  shrink(plan.n, size.n);
  // The warps that a thin side has no use for go to the other.
  for (const auto& [thin, wide] : {std::pair(&plan.m, &plan.n), std::pair(&plan.n, &plan.m)}) {
    if (thin->warps == 1 && wide->tiles > 1) *wide = {wide->tile, 4, wide->tiles / 2};
  }
  const auto leaves_idle = [&] { return block_count(pattern, plan) < gpu.machine.multiprocessors; };
  // Smaller tiles come before a split reduction, which costs a second kernel.
  if (leaves_idle() && plan.m.extent() == full) plan.m.tiles /= 2;
  if (leaves_idle() && plan.n.extent() == full && least_columns < full) plan.n.tiles /= 2;
  // Three tiles may leave less padding than two or four. Only rows along k can then be swizzled.
  const WarpSide three = {plan.m.tile, plan.m.warps, 3};
  const auto padded = [&](const WarpSide& side) {
    return pieces(size.m, side.extent()) * side.extent();
  };
  if (sources[0].along_k && plan.m.tiles > 1 && 10 * padded(three) <= 9 * padded(plan.m))
    plan.m = three;
  // Each row of a fetch should fill a sector.
  for (const Source& source : sources) {
    if (source.along_k && source.bytes * static_cast<double>(plan.depth()) < kSectorBytes &&
        size.k > plan.depth()) {
      plan.steps = 2 * CorePlan().steps;
    }
  }
  // Two thread blocks should fit on one multiprocessor.
  plan.stages = static_cast<int>(
      std::clamp<int64_t>(gpu.machine.shared_bytes / 2 / plan.stage_bytes(), 1, plan.stages));
  return plan;
}

/// The tile whose waves of blocks take the least time. A block's grows with its sums, and with the
/// rows and columns that it fetches.
CorePlan tiles_of_groups(const Gpu& gpu, const Pattern& pattern, const GroupProduct& group,
                         int64_t least_columns) {
  constexpr int64_t kSumsPerFetchedRow = 32;
  constexpr int64_t kPanelSteps = 4;
  const int64_t steps = pieces(Roles(pattern).extents(pattern).k, group.a.columns);
  CorePlan plan{
      .product = {group.c, group.a, TileLayout::packed(group.b, group.a.rows, group.a.columns)},
      .group = &group,
      .steps = std::min<int64_t>(std::bit_ceil(static_cast<uint64_t>(steps)), kPanelSteps)};
  // Coarse sums take twice the registers, and columns that meet take shared memory.
  const int64_t widest = GroupProduct::kMaxColumns / (group.is_coarse || least_columns > 1 ? 2 : 1);
  std::optional<std::pair<double, CorePlan>> best;
  for (const int64_t groups : {2, 1}) {
    for (int64_t columns = widest; columns >= std::max<int64_t>(group.c.columns, least_columns);
         columns /= 2) {
      plan.m = {group.c.rows, groups * GroupProduct::kWarps, 1};
      plan.n = {group.c.columns, 1, columns / group.c.columns};
      const int64_t rows = plan.m.extent();
      const double time =
          std::ceil(block_count(pattern, plan) / gpu.machine.multiprocessors) *
          static_cast<double>(rows * columns + kSumsPerFetchedRow * (rows + columns));
      // A sum that is split keeps the multiprocessors busy with less fetching.
      const bool is_narrow = columns < GroupProduct::kWarps * group.c.rows &&
                             columns < Roles(pattern).extents(pattern).n;
      if (!best || (time < best->first && !is_narrow)) best = {time, plan};
    }
  }
  return best->second;
}

}  // namespace

std::vector<const IntrinsicInfo*> instructions_for(const Gpu& gpu, const Pattern& pattern) {
  check_fills_tiles(pattern);
  const auto refusal = [](const std::string& why) { return Error(ErrorCode::refused, why); };
  if (pattern.kind != Kind::contraction)
    throw refusal(
        "it does not sum a product of just two factors that are each reused; apply any scale to "
        "the sum");
  Analyzer analyzer(*around(gpu.schedule, pattern.block));
  for (const Axis& axis : pattern.axes) analyzer.bind(axis.var, {0, axis.extent});
  const Expr term = summed_product(pattern)->term;
  std::optional<std::array<Expr, 2>> factors = exact_factors(analyzer, term);
  if (!factors) {
    throw refusal(
        fmt::format("{} rounds or wraps each product in a narrow type, which they do "
                    "not; convert each factor instead",
                    to_string(term)));
  }
  if (!axes_of(pattern, (*factors)[0])[pattern.contraction->m.front()])
    std::swap((*factors)[0], (*factors)[1]);
  const IntrinsicInfo* missing = nullptr;
  std::array<bool, 2> is_held = {};
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (!row.product || row.product->c.dtype != term.dtype()) continue;
    const bool lhs = exactly_as(analyzer, row.product->a.dtype, (*factors)[0]).has_value();
    const bool rhs = exactly_as(analyzer, row.product->b.dtype, (*factors)[1]).has_value();
    if (lhs && rhs && row.runs_on(gpu.machine)) {
      const IntrinsicInfo* group =
          group_instruction(gpu, pattern, analyzer, term.dtype(), *factors);
      return group != nullptr ? std::vector{group, &row} : std::vector{&row};
    }
    if (lhs && rhs && missing == nullptr) missing = &row;
    is_held = {is_held[0] || lhs, is_held[1] || rhs};
  }
  if (missing != nullptr) throw refusal(requirement_text(*missing));
  if (is_held[0] && is_held[1]) throw refusal("no instruction takes the two factors' types");
  throw refusal(fmt::format("no instruction that sums in {} holds the factor {} exactly",
                            to_string(term.dtype()), to_string((*factors)[is_held[0] ? 1 : 0])));
}

DType operand_type(const IntrinsicInfo& instruction) {
  return instruction.product ? instruction.product->a.dtype : instruction.group_product->a.dtype;
}

CorePlan plan_cores(const Gpu& gpu, const Pattern& pattern, const IntrinsicInfo& instruction,
                    int64_t least_columns) {
  CorePlan plan = instruction.product
                      ? tiles_of_warps(gpu, pattern, *instruction.product, least_columns)
                      : tiles_of_groups(gpu, pattern, *instruction.group_product, least_columns);
  const Roles roles(pattern);
  const Extents size = roles.extents(pattern);
  const std::array<Source, 2> sources = roles.sources(pattern);
  // A multiprocessor has room for only one block of warpgroups, so a second wave gains nothing.
  const auto leaves_idle = [&] {
    const double blocks = block_count(pattern, plan);
    return plan.group != nullptr ? 2 * blocks <= gpu.machine.multiprocessors
                                 : blocks < gpu.machine.multiprocessors;
  };
  const int64_t k = pattern.points(pattern.contraction->k);
  const auto is_constant = [&](size_t at) { return pattern.axes[at].is_constant(); };
  const bool can_split = std::ranges::all_of(pattern.contraction->k, is_constant) &&
                         size_of(plan.product.c.dtype) >= size_of(f32);
  while (can_split && leaves_idle() && plan.parts < kMaxSplitParts &&
         k >= 2 * plan.parts * kMinStepsPerPart * plan.product.a.columns) {
    plan.parts *= 2;
  }
  const std::array fetches = {pieces(size.n, plan.n.extent()), pieces(size.m, plan.m.extent())};
  for (const size_t at : {0, 1}) {
    const Operand& operand = at == 0 ? pattern.contraction->lhs : pattern.contraction->rhs;
    const int bytes = size_of(plan.product.a.dtype);
    // TMA needs whole pieces.
    const int enough = plan.group != nullptr ? kPieceBytes : kPieceBytes / 2;
    plan.aligns[at] = fetches[at] >= kMinAlignedFetches && !pattern.slides(operand) &&
                      sources[at].piece * bytes < enough && sources[at].bytes >= bytes;
  }
  return plan;
}

std::string CorePlan::describe() const {
  return fmt::format("tensor cores{}, {} by {} in tiles of {} x {} x {}{}{}",
                     group != nullptr ? " of warpgroups" : "", to_string(product.a.dtype),
                     to_string(product.b.dtype), m.extent(), n.extent(), depth(),
                     parts > 1 ? fmt::format(", the sum in {} parts", parts) : "",
                     aligns[0] || aligns[1] ? ", from rows that are first aligned" : "");
}

}  // namespace loopwright::automatic
