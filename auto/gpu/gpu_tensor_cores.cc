// A thread block is up to four warps, on threadIdx.z and .y. Each warp keeps up to 4 x 4 tiles of
// sums in registers. The operands pass through swizzled shared memory, fetched some steps ahead and
// converted on the way in. They keep the direction that they have in global memory.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "arith/simplifier/exact_types.h"
#include "auto/analysis/contraction.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_matrices.h"
#include "ir/instructions/intrinsic.h"
#include "ir/nodes/loop_marks.h"
#include "ir/text.h"

namespace loopwright::automatic {
namespace {

using Product = IntrinsicInfo::Product;

constexpr int64_t kMaxTilesAlong = 4;
/// The instructions' steps along the reduction, for each fetch.
constexpr int64_t kStepsPerFetch = 2;
constexpr int kMaxPipelineStages = 4;
/// The widest access, which is also a row of `ldmatrix` and the unit of a swizzle.
constexpr int kPieceBytes = GpuMachine::kWidestAccess;
constexpr int kSectorBytes = 32;
/// With less, a tile would be mostly padding.
constexpr int64_t kMinResults = 64;
constexpr int64_t kMinDepth = 8;
/// A part of a split reduction is at least this long, to pay for its trip through memory.
constexpr int64_t kMinStepsPerPart = 32;
constexpr int64_t kMaxSplitParts = 16;
/// An operand that is used this many times over is worth a kernel that lays it out anew.
constexpr int64_t kMinRepackedUses = 256;
constexpr int64_t kMinAlignedFetches = 4;

int log2_of(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

/// How a block's tile is cut along m or n.
struct WarpSide {
  int64_t tile = 0;
  int64_t warps = 2;
  int64_t tiles = kMaxTilesAlong;  ///< Of one warp.

  int64_t extent() const { return warps * tiles * tile; }
};

struct Plan {
  const Product* product = nullptr;
  const IntrinsicInfo* load = nullptr;  ///< What loads its operands; null if there is none.
  WarpSide m, n;
  int64_t steps = kStepsPerFetch;
  int64_t parts = 1;  ///< The thread blocks that share one reduction.
  int stages = kMaxPipelineStages;
  /// Whether a kernel first copies the operand into rows that are aligned.
  std::array<bool, 2> aligns = {};

  int64_t depth() const { return steps * product->a.columns; }
  Extents tile() const { return {m.extent(), n.extent(), depth()}; }
};

void check_fills_tiles(const Pattern& pattern) {
  const Extents size = Roles(pattern).extents(pattern);
  if (std::min({size.m, size.n, size.k}) > 1 && size.m >= pieces(kMinResults, size.n) &&
      pattern.points(pattern.contraction->k) >= kMinDepth) {
    return;
  }
  throw Error(ErrorCode::refused, fmt::format("a product of {} x {} x {} would be mostly padding",
                                              size.m, size.n, size.k));
}

/// The first instruction of the machine that computes the block. Throws a refusal if none does.
const Product& product_for(const Gpu& gpu, const Pattern& pattern) {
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
    if (lhs && rhs && row.runs_on(gpu.machine)) return *row.product;
    if (lhs && rhs && missing == nullptr) missing = &row;
    is_held = {is_held[0] || lhs, is_held[1] || rhs};
  }
  if (missing != nullptr) throw refusal(requirement_text(*missing));
  if (is_held[0] && is_held[1]) throw refusal("no instruction takes the two factors' types");
  throw refusal(fmt::format("no instruction that sums in {} holds the factor {} exactly",
                            to_string(term.dtype()), to_string((*factors)[is_held[0] ? 1 : 0])));
}

Plan make_plan(const Gpu& gpu, const Pattern& pattern, const Product& product,
               int64_t least_columns) {
  const Roles roles(pattern);
  const Extents size = roles.extents(pattern);
  const std::array<Source, 2> sources = roles.sources(pattern);
  Plan plan{.product = &product,
            .load = intrinsic_for(IntrinsicKind::matrix_load, &gpu.machine),
            .m = {product.c.rows},
            .n = {product.c.columns}};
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
  const auto leaves_idle = [&] {
    return static_cast<double>(pattern.points(roles.batch)) *
               static_cast<double>(pieces(size.m, plan.m.extent())) *
               static_cast<double>(pieces(size.n, plan.n.extent()) * plan.parts) <
           gpu.machine.multiprocessors;
  };
  // Smaller tiles come before a split reduction, which costs a second kernel.
  const int64_t full = 2 * kMaxTilesAlong * product.c.rows;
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
      plan.steps = 2 * kStepsPerFetch;
    }
  }
  const int64_t k = pattern.points(pattern.contraction->k);
  const auto is_constant = [&](size_t at) { return pattern.axes[at].is_constant(); };
  const bool can_split = std::ranges::all_of(pattern.contraction->k, is_constant) &&
                         size_of(product.c.dtype) >= size_of(f32);
  while (can_split && leaves_idle() && plan.parts < kMaxSplitParts &&
         k >= 2 * plan.parts * kMinStepsPerPart * product.a.columns) {
    plan.parts *= 2;
  }
  const std::array fetches = {pieces(size.n, plan.n.extent()), pieces(size.m, plan.m.extent())};
  for (const size_t at : {0, 1}) {
    const Operand& operand = at == 0 ? pattern.contraction->lhs : pattern.contraction->rhs;
    const int bytes = size_of(product.a.dtype);
    plan.aligns[at] = fetches[at] >= kMinAlignedFetches && !pattern.slides(operand) &&
                      sources[at].piece * bytes < kPieceBytes / 2 && sources[at].bytes >= bytes;
  }
  // Two thread blocks should fit on one multiprocessor.
  const int64_t stage_bytes =
      (plan.m.extent() + plan.n.extent()) * plan.depth() * size_of(product.a.dtype);
  plan.stages = static_cast<int>(
      std::clamp<int64_t>(gpu.machine.shared_bytes / 2 / stage_bytes, 1, kMaxPipelineStages));
  return plan;
}

std::string describe_cores(const Plan& plan) {
  return fmt::format("tensor cores, {} by {} in tiles of {} x {} x {}{}{}",
                     to_string(plan.product->a.dtype), to_string(plan.product->b.dtype),
                     plan.m.extent(), plan.n.extent(), plan.depth(),
                     plan.parts > 1 ? fmt::format(", the sum in {} parts", plan.parts) : "",
                     plan.aligns[0] || plan.aligns[1] ? ", from rows that are first aligned" : "");
}

/// The axes of a plan. A split reduction cuts its outermost one.
Roles roles_for(const Pattern& pattern, const Plan& plan) {
  const Roles whole(pattern);
  Roles roles = whole;
  roles.join_no_more_than(pattern, plan.tile());
  if (!roles.depths.empty() && pattern.axes[roles.depths.front()].size % plan.parts != 0)
    std::tie(roles.depths, roles.k) = std::pair(whole.depths, whole.k);
  return roles;
}

class TensorCoreRule {
 public:
  TensorCoreRule(const Gpu& gpu, const Pattern& pattern, const Plan& plan)
      : gpu_(gpu),
        s_(gpu.schedule),
        plan_(plan),
        roles_(roles_for(pattern, plan)),
        sources_(roles_.sources(pattern)),
        form_(gpu, pattern, roles_,
              {CacheLayout{plan.product->a.dtype, sources_[0].along_k},
               CacheLayout{plan.product->b.dtype, sources_[1].along_k}},
              {plan.m.extent(), plan.n.extent(),
               plan.depth() * (roles_.depths.empty() ? plan.parts : 1)},
              plan.parts > 1 ? "global" : "warp") {}

  void apply(const Epilogue* epilogue) {
    if (plan_.parts > 1) split_reduction();
    if (epilogue != nullptr) form_.join(gpu_, *epilogue);
    const int64_t piece = prepare_store();
    tile();
    write_back(piece);
    for (const size_t at : {0, 1}) fetch(at);
    for (const size_t at : {0, 1}) load_fragments(at);
    s_.decompose_reduction(form_.product, k_fetch_);
    s_.tensorize(instruction_, std::string(to_string(WarpInstruction::mma_sync)));
    s_.software_pipeline(k_fetch_, plan_.stages);
  }

 private:
  /// The parts become one more batch.
  void split_reduction() {
    const LoopRef& outermost = form_.depths.empty() ? form_.k : form_.depths.front();
    form_.product = s_.rfactor(s_.split(outermost, {plan_.parts, kRest})[0], 0);
    std::vector<LoopRef> loops = s_.get_loops(form_.product);
    const auto part = loops.begin() + std::ssize(form_.batch) + (form_.depths.empty() ? 2 : 0);
    const LoopRef parts = *part;
    loops.erase(part);
    form_.batch.assign(loops.begin(), loops.begin() + std::ssize(form_.batch));
    form_.depths.assign(loops.begin() + std::ssize(form_.batch), loops.end() - 3);
    form_.batch.push_back(parts);
    std::tie(form_.m, form_.n, form_.k) =
        std::tuple(loops.end()[-3], loops.end()[-2], loops.back());
    form_.store = s_.cache_write(form_.product, 0, "warp");
  }

  /// A lane holds pairs of results. Pairs of narrow ones would fill only part of each sector of
  /// global memory, so they are gathered into rows in shared memory first. Returns how many
  /// elements of those rows one access moves.
  int64_t prepare_store() {
    const Pattern result = gpu_.classify(form_.last.value_or(form_.store));
    if (result.kind == Kind::unknown) return 1;
    if (form_.last) return widest_lanes(result);
    const Operand& output = result.output();
    const int size = size_of(output.buffer.dtype());
    if (size >= size_of(f32) || output.paces.back() != 1 ||
        !try_steps(s_, [&] { form_.store_through_shared(s_); })) {
      return 1;
    }
    const int64_t widest = kPieceBytes / size;
    return std::gcd(widest, result.axes.back().extent.as_int().value_or(widest));
  }

  /// The padding suits any number of tiles that divides the best.
  Sample choose_tiles(int64_t best) { return choose(s_, best, {best % 2 == 0 ? best / 2 : 1}); }

  void tile() {
    const auto i =
        s_.split(form_.m, {kRest, plan_.m.warps, choose_tiles(plan_.m.tiles), plan_.m.tile});
    const auto j =
        s_.split(form_.n, {kRest, plan_.n.warps, choose_tiles(plan_.n.tiles), plan_.n.tile});
    const auto k = s_.split(form_.k, {kRest, plan_.steps, plan_.product->a.columns});
    std::vector<LoopRef> depths = form_.depths;
    depths.push_back(k[0]);
    std::vector<LoopRef> order = form_.batch;
    order.insert(order.end(), {j[0], i[0], i[1], j[1]});
    order.insert(order.end(), depths.begin(), depths.end());
    order.insert(order.end(), {k[1], i[2], j[2], i[3], j[3], k[2]});
    s_.reorder(order);
    if (!form_.batch.empty()) s_.bind(fused(s_, form_.batch), Thread::block_z);
    s_.bind(j[0], Thread::block_y);
    s_.bind(i[0], Thread::block_x);
    s_.bind(i[1], Thread::thread_z);
    s_.bind(j[1], Thread::thread_y);
    s_.unroll(k[1]);
    thread_block_ = i[0];
    warp_ = j[1];
    k_fetch_ = fused(s_, depths);
    k_step_ = k[1];
    instruction_ = i[3];
  }

  void write_back(int64_t piece) {
    s_.reverse_compute_at(form_.store, warp_);
    if (!form_.last) return;
    copy_together(follow_in_block(s_, *form_.last, thread_block_), piece);
    swizzle(form_.store, plan_.n.extent());
  }

  BlockRef cache_operand(size_t operand, const Scope& scope) {
    return s_.cache_read(form_.product, read_position(s_, form_.fetches[operand], form_.product),
                         scope);
  }

  void fetch(size_t operand) {
    BlockRef& copy = form_.fetches[operand];
    Source source = sources_[operand];
    if (plan_.aligns[operand]) {
      s_.set_scope(copy, 0, "global");
      copy = cache_operand(operand, "shared");
      source = {source.along_k, kPieceBytes};
    }
    s_.compute_at(copy, k_fetch_, true);
    const std::vector<LoopRef> loops = s_.get_loops(copy);
    const double bytes = std::max<double>(source.bytes, size_of(plan_.product->a.dtype));
    copy_together(s_.fuse(loops.end()[-2], loops.back()),
                  std::min(source.piece, static_cast<int64_t>(kPieceBytes / bytes)));
    swizzle(copy, source.along_k ? plan_.depth() : (operand == 0 ? plan_.m : plan_.n).extent());
  }

  void load_fragments(size_t operand) {
    const Buffer cache = output_of(s_, form_.fetches[operand]);
    const BlockRef load = cache_operand(operand, "warp");
    s_.compute_at(load, k_step_);
    // What ldmatrix cannot take, each lane loads for itself.
    if (plan_.load == nullptr) return;
    const TileLayout loaded = plan_.load->transfer->tile_of(cache.dtype());
    const bool can_transpose = size_of(loaded.dtype) == plan_.load->transfer->transposed_bytes;
    if (loaded.columns != plan_.product->a.columns ||
        (!can_transpose && !sources_[operand].along_k))
      return;
    const std::vector<LoopRef> loops = s_.get_loops(load);
    const auto [row_tile, row] = s_.split(loops.end()[-2], loaded.rows);
    const auto [column_tile, column] = s_.split(loops.back(), loaded.columns);
    s_.reorder(row_tile, column_tile, row, column);
    s_.tensorize(row, std::string(to_string(WarpInstruction::ldmatrix)));
  }

  /// Has all the threads of the block share a loop.
  void copy_together(const LoopRef& elements, int64_t lanes) {
    const auto [round, z, y, x, piece] =
        s_.split(elements, {kRest, plan_.m.warps, plan_.n.warps, kWarpThreads, lanes});
    s_.unroll(round);
    s_.bind(z, Thread::thread_z);
    s_.bind(y, Thread::thread_y);
    s_.bind(x, Thread::thread_x);
    if (lanes > 1) s_.vectorize(piece);
  }

  /// Puts the pieces in one column of 8 consecutive rows into 8 different groups of banks.
  void swizzle(const BlockRef& writer, int64_t row_elements) {
    constexpr int kBankGroupBits = 3;
    const int bytes = size_of(output_of(s_, writer).dtype());
    const int row_bits = log2_of(std::max<int64_t>(row_elements * bytes / kPieceBytes, 1));
    s_.swizzle(writer, 0, std::min(row_bits, kBankGroupBits), log2_of(kPieceBytes / bytes),
               std::max(row_bits, kBankGroupBits));
  }

  const Gpu& gpu_;
  Schedule& s_;
  const Plan& plan_;
  Roles roles_;
  std::array<Source, 2> sources_;
  Matrices form_;
  LoopRef thread_block_;
  LoopRef warp_;
  LoopRef k_fetch_;
  LoopRef k_step_;
  LoopRef instruction_;
};

/// The dimension that the axis indexes by itself, if any.
std::optional<size_t> dimension_along(const Operand& operand, const Axis& axis) {
  const auto found = std::ranges::find_if(
      operand.indices, [&](const Expr& index) { return index.same_as(axis.var); });
  if (found == operand.indices.end()) return std::nullopt;
  return found - operand.indices.begin();
}

/// Has the block read a copy of `buffer` in which that dimension is the last.
void move_dimension_last(Schedule& s, const BlockRef& block, const Buffer& buffer,
                         size_t dimension) {
  std::vector<Var> inputs;
  for (size_t at = 0; at < buffer.shape().size(); ++at) inputs.emplace_back(fmt::format("i{}", at));
  std::vector<Expr> outputs(inputs.begin(), inputs.end());
  const auto moved = outputs.begin() + static_cast<ptrdiff_t>(dimension);
  std::rotate(moved, moved + 1, outputs.end());
  const BlockRef copy = s.cache_read(block, buffer.name(), "global", {block});
  s.transform_layout(copy, BufferRef::write(0), {inputs, outputs});
}

/// Where an operand could only be fetched or loaded an element at a time, as the images of an NCHW
/// convolution would, makes the longest reduced axis contiguous in copies of the operands.
Pattern with_wide_operands(const Gpu& gpu, const Pattern& pattern, const Product& product) {
  const Contraction& given = *pattern.contraction;
  const std::array<Source, 2> sources = Roles(pattern).sources(pattern);
  const std::array<const Operand*, 2> operands = {&given.lhs, &given.rhs};
  const Axis& axis = pattern.axes[*std::ranges::max_element(
      given.k, {}, [&](size_t at) { return pattern.axes[at].size; })];
  const int bytes = size_of(product.a.dtype);
  const auto is_wide = [&](size_t at) {
    return sources[at].piece * bytes >= kPieceBytes / 2 && (sources[at].along_k || bytes > 1);
  };
  const auto can_move = [&](size_t at) {
    const std::optional<size_t> dimension = dimension_along(*operands[at], axis);
    return dimension && *dimension + 1 < operands[at]->indices.size() &&
           !is_packed(operands[at]->buffer.dtype());
  };
  const auto gains = [&](size_t at) {
    return !is_wide(at) && can_move(at) &&
           pattern.reads_per_element(operands[at]->buffer) >= kMinRepackedUses;
  };
  if (given.lhs.buffer == given.rhs.buffer || axis.size * bytes % kPieceBytes != 0 ||
      (!gains(0) && !gains(1))) {
    return pattern;
  }
  for (const size_t at : {0, 1}) {
    if (!gains(at) && !(can_move(at) && sources[at].along_k)) continue;
    const Buffer& buffer = operands[at]->buffer;
    gpu.attempt(
        pattern,
        fmt::format("a copy of {} that is contiguous along {}", buffer.name(), axis.var.name()),
        [&] {
          move_dimension_last(gpu.schedule, pattern.block, buffer,
                              *dimension_along(*operands[at], axis));
        });
  }
  return gpu.classify(pattern.block);
}

}  // namespace

bool multiply_on_tensor_cores(const Gpu& gpu, const Pattern& given) {
  const Product* product = nullptr;
  const std::optional<Error> refusal = refusal_of([&] {
    check_fills_tiles(given);
    product = &product_for(gpu, given);
  });
  if (refusal) {
    const auto is_narrow = [](const Operand& one) { return size_of(one.buffer.dtype()) < 4; };
    if (std::ranges::any_of(given.inputs, is_narrow))
      gpu.note(given, "tensor cores", refusal->message());
    return false;
  }
  const auto multiply = [&](const Pattern& pattern, bool may_join) {
    std::optional<Epilogue> epilogue = may_join ? epilogue_for(gpu, pattern) : std::nullopt;
    const Plan plan = make_plan(gpu, pattern, *product, epilogue ? epilogue->columns : 1);
    if (plan.parts > 1) epilogue.reset();
    return attempt_with_epilogue(
        gpu, pattern, describe_cores(plan), epilogue,
        [&](const Epilogue* joined) { TensorCoreRule(gpu, pattern, plan).apply(joined); });
  };
  const Pattern pattern = with_wide_operands(gpu, given, *product);
  // A sum that starts from what its output holds cannot be padded, but its only part can.
  return (pattern.has_init && multiply(pattern, true)) ||
         gpu.attempt(pattern, "a kernel that adds the product to its first values", [&] {
           if (!multiply(split_sum(gpu, pattern, 1), false))
             throw Error(ErrorCode::refused, gpu.explanation.back().obstacle);
         });
}

}  // namespace loopwright::automatic
