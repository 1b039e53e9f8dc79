// The buffers of a kernel's marked matrix products move to the registers of the lanes, and so do
// the warp buffers that are computed row by row with them. Each nest that uses one goes into a loop
// over the lanes. A marked nest becomes an instruction, and any other is dealt out. If some use
// fits neither way, the kernel stays as it is.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/gpu/deal_out.h"
#include "transforms/gpu/group_products.h"
#include "transforms/gpu/panels.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/quick_exp.h"
#include "transforms/gpu/row_sums.h"
#include "transforms/gpu/temporaries.h"
#include "transforms/gpu/unproved.h"
#include "transforms/memory/layout.h"

namespace loopwright::gpu {
namespace {

constexpr int kCoreRows = TileLayout::kCoreRows;

bool is_marked(const Stmt& stmt, WarpInstruction instruction) {
  const For* loop = stmt.as<For>();
  return loop != nullptr && loop->marks.instruction == instruction;
}

bool is_product(const Stmt& stmt) {
  return is_marked(stmt, WarpInstruction::mma_sync) || is_marked(stmt, WarpInstruction::wgmma);
}

bool holds_product(const Stmt& root) {
  bool found = false;
  walk_pruned(root, [&](const Stmt& stmt) {
    found = found || is_product(stmt);
    return !found && stmt.contains(StmtKind::loop);
  });
  return found;
}

Expr start_of(const Region& region) {
  std::vector<Expr> indices;
  for (const Range& range : region.ranges) indices.push_back(range.min);
  return address_of(region.buffer, std::move(indices));
}

/// Lowers one kernel. Its functions throw Error(refused) at an obstacle.
class Distributor {
 public:
  Distributor(Site& site, const Stmt& kernel, KernelFragments::Reach reach)
      : site_(site), kernel_(kernel), fragments_(site, kernel, reach) {}

  Stmt run() {
    visit_with_facts(site_.analyzer, {kernel_}, [&](std::span<const Stmt> rest) {
      check_warp_width(rest[0]);
      if (!is_product(rest[0])) return;
      const MatrixProduct product =
          is_marked(rest[0], WarpInstruction::wgmma)
              ? static_cast<const MatrixProduct&>(match_group_product(site_.analyzer, rest[0]))
              : match_product(site_.analyzer, rest[0]);
      if (!has(*product.instruction)) throw obstacle("{}", requirement_text(*product.instruction));
      for (const Tile& tile : {product.c, product.a, product.b}) {
        if (tile.buffer.scope().kind() == Scope::Kind::warp) {
          fragments_.add(tile);
        } else if (!absl::c_linear_search(in_shared_, tile.buffer)) {
          in_shared_.push_back(tile.buffer);
        }
      }
    });
    fragments_.add_companions();
    Stmt result = visit(with_quick_exps(site_, kernel_, fragments_));
    for (const Buffer& buffer : in_shared_)
      result = replace_buffer(result, buffer, in_panels(buffer));
    for (const auto& [text, location] : remarks_) site_.context.remark(text, location);
    return result;
  }

 private:
  bool has(const IntrinsicInfo& instruction) const {
    const GpuMachine* machine = site_.context.target.gpu_machine();
    return machine != nullptr && instruction.runs_on(*machine);
  }

  /// A warp is then the threads that share their y and z.
  void check_warp_width(const Stmt& stmt) const {
    const For* loop = stmt.as<For>();
    if (loop != nullptr && loop->thread == Thread::thread_x &&
        !site_.analyzer.proves(loop->range.extent <= kWarpSize)) {
      throw obstacle("loop {} on threadIdx.x is longer than a warp", loop->var.name());
    }
  }

  Stmt visit(const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>(); alloc && fragments_.find(alloc->buffer)) {
      return stmt.with(Alloc{fragments_.at(alloc->buffer).registers()});
    }
    const Expr element = fragments_.first_element(stmt);
    if (!element.defined()) return stmt;
    if (is_marked(stmt, WarpInstruction::mma_sync)) return product(stmt);
    if (is_marked(stmt, WarpInstruction::wgmma))
      return group_product(site_, fragments_, kernel_, stmt, true);
    if (is_marked(stmt, WarpInstruction::ldmatrix)) {
      if (std::optional<Stmt> load = matrix_load(stmt)) return *load;
    }
    if (!holds_product(stmt)) {
      if (std::optional<Stmt> dealt = deal_out(site_, fragments_, stmt)) return *dealt;
    }
    const For* loop = stmt.as<For>();
    if (fragments_.first_element(map_bodies(stmt, [](const Body&) { return Body(); })).defined() ||
        (loop != nullptr && loop->thread == Thread::thread_x)) {
      throw obstacle("{} is used outside unbound loops over its rows and columns",
                     to_string(element));
    }
    const KernelFragments::Inside inside(fragments_, stmt);
    return fragments_.unrolled_if_needed(
        site_.descend(stmt, [&](const Body& body) { return visit(body); }));
  }

  /// `wgmma` can start from zero by itself.
  Body visit(const Body& body) {
    size_t next = 0;
    bool is_cleared = false;
    return flat_map(site_.analyzer, body, [&](const Stmt& child) -> Body {
      ++next;
      if (std::exchange(is_cleared, false))
        return {group_product(site_, fragments_, kernel_, child, false)};
      is_cleared = next < body.size() && is_marked(body[next], WarpInstruction::wgmma) &&
                   only_clears_sums(site_, child, body[next]);
      return is_cleared ? Body() : with_late_meetings(child);
    });
  }

  /// Has the lanes add up the sums of their rows after a loop of products, and not in it.
  Body with_late_meetings(const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    std::vector<Buffer> sums;
    if (loop != nullptr && loop->kind == LoopKind::serial && fragments_.waiting.empty() &&
        holds_product(stmt)) {
      sums = sums_that_can_wait(site_, fragments_, kernel_, stmt);
    }
    std::erase_if(sums, [&](const Buffer& sum) {
      return fragments_.is_in_one_warp() && !fragments_.at(sum).shares().empty();
    });
    if (sums.empty()) return {visit(stmt)};
    Body body;
    for (const Buffer& sum : sums)
      body.push_back(for_each_sum(stmt, fragments_.at(sum), before_folding));
    fragments_.waiting = sums;
    body.push_back(visit(stmt));
    fragments_.waiting.clear();
    for (const Buffer& sum : sums)
      body.push_back(for_each_sum(stmt, fragments_.at(sum), after_folding));
    return body;
  }

  /// The regions tell the analyses of the kernel what the instruction touches.
  static Stmt instruction(const Stmt& place, const Var& lane, const Expr& guard, const Expr& call,
                          std::vector<Region> reads, const Region& written) {
    const Stmt block = place.with(Block{.name = call.name(),
                                        .body = {place.with(Evaluate{call})},
                                        .reads = std::move(reads),
                                        .writes = {{written}}});
    return over_lanes(place, lane, guarded(guard, {block}, place.location()));
  }

  Stmt product(const Stmt& nest) {
    const MatrixProduct tiles = match_product(site_.analyzer, nest);
    const Var lane("lane");
    const Region c = fragments_.registers_of(tiles.c, lane);
    const Region a = fragments_.registers_of(tiles.a, lane);
    const Region b = fragments_.registers_of(tiles.b, lane);
    const Expr call = call_intrinsic(DType::none, std::string(tiles.instruction->name),
                                     {start_of(c), start_of(a), start_of(b)});
    return instruction(nest, lane, tiles.guard, call, {c, a, b}, c);
  }

  /// Whether the tile's rows are made of aligned, contiguous pieces of `bytes`.
  bool has_whole_rows(const Tile& tile, int bytes) const {
    const Buffer& buffer = tile.buffer;
    const int piece = bytes / size_of(buffer.dtype());
    const Swizzle& swizzle = buffer.info().swizzle;
    const std::vector<Expr> strides = padded_strides(buffer);
    Expr aligned = strides.back() == 1 && tile.corner.back() % piece == 0;
    for (size_t at = 0; at + 1 < strides.size(); ++at)
      aligned = aligned && strides[at] % piece == 0;
    return allocates(kernel_, buffer) && (swizzle.bits == 0 || (1 << swizzle.base) >= piece) &&
           site_.analyzer.proves(aligned);
  }

  /// Why the instruction cannot fill the fragment; empty if it can.
  std::string load_problem(const MatrixLoad& load, const Fragment& fragment,
                           bool transposed) const {
    if (!has(*load.instruction)) return requirement_text(*load.instruction);
    const std::string_view name = load.instruction->name;
    const IntrinsicInfo::Transfer& moved = *load.instruction->transfer;
    const TileLayout& held = fragment.layout();
    if (!has_whole_rows(load.from, moved.most_bytes))
      return fmt::format("{} needs aligned rows of {} bytes", name, moved.most_bytes);
    if (transposed && size_of(held.dtype) != moved.transposed_bytes)
      return fmt::format("{} cannot transpose {}", name, to_string(held.dtype));
    const TileLayout& loaded = load.to.layout;
    const bool fits = (transposed || load.to.plane == fragment.plane()) &&
                      loaded.rows == held.rows && loaded.columns == held.columns;
    return fits ? "" : fmt::format("{} loads other tiles than the product takes", name);
  }

  std::optional<Stmt> matrix_load(const Stmt& nest) {
    const MatrixLoad load = match_load(site_.analyzer, nest);
    const auto& [loader, to, from, guard] = load;
    const Fragment& fragment = fragments_.at(to.buffer);
    if (!fragment.is_matrix()) return std::nullopt;
    const bool transposed = to.plane == Plane{fragment.plane().columns, fragment.plane().rows};
    if (const std::string problem = load_problem(load, fragment, transposed); !problem.empty()) {
      remarks_.emplace_back(
          fmt::format("{} is read with plain loads: {}", from.buffer.name(), problem),
          nest.location());
      return std::nullopt;
    }
    // Eight lanes name the rows of each core.
    const Var lane("lane");
    auto [lower, right] = fragment.place_of(lane / kCoreRows);
    if (transposed) std::swap(lower, right);
    std::vector<Expr> row = from.corner;
    row[from.plane.rows] = row[from.plane.rows] + lower * kCoreRows + lane % kCoreRows;
    row.back() = row.back() + right * fragment.layout().core_columns();

    Region read = Region::point(from.buffer, from.corner);
    read.ranges[from.plane.rows].extent = from.layout.rows;
    read.ranges.back().extent = from.layout.columns;
    const Region written = fragments_.registers_of(to, lane);
    const Expr call =
        call_intrinsic(DType::none, std::string(loader->name),
                       {transposed ? 1 : 0, start_of(written), address_of(from.buffer, row)});
    return instruction(nest, lane, guard, call, {read}, written);
  }

  Site& site_;
  const Stmt& kernel_;
  KernelFragments fragments_;
  std::vector<Buffer> in_shared_;  ///< The operands that `wgmma` reads there.
  std::vector<std::pair<std::string, Location>> remarks_;  ///< They stand if nothing is refused.
};

Stmt distribute(Site& site, const Stmt& stmt) {
  if (!holds_product(stmt)) return stmt;
  const For* loop = stmt.as<For>();
  std::string reason = "no loop around it is bound to blocks or threads";
  if (loop != nullptr && is_grid_axis(loop->thread)) {
    // The companions can do without registers, in shared memory.
    for (const auto reach :
         {KernelFragments::Reach::companions, KernelFragments::Reach::operands}) {
      try {
        return Distributor(site, stmt, reach).run();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::refused) throw;
        if (reach == KernelFragments::Reach::companions) reason = error.message();
      }
    }
  } else if (!is_product(stmt)) {
    return site.descend(stmt, [&](const Body& body) {
      return flat_map(body, [&](const Stmt& child) {
        Body result = {distribute(site, child)};
        site.pass(child);
        return result;
      });
    });
  }
  site.context.remark("a matrix product runs without tensor cores: " + reason, stmt.location());
  return stmt;
}

}  // namespace

Function distribute_fragments(const Function& function, PassContext& context) {
  refuse_private_intrinsics(function);
  Function plain = without_role(function, Scope::Role::fragment);
  if (!holds_product(plain.root)) return plain;
  plain = without_blocks(plain, context);
  Site site(plain, context);
  plain.root = distribute(site, plain.root);
  return plain;
}

}  // namespace loopwright::gpu
