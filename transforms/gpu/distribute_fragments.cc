// The buffers of a kernel's marked matrix products move to the registers of the lanes, and each
// nest that uses one goes into a loop over the lanes. A marked nest becomes an instruction. Any
// other has its rows and columns dealt out so that a lane visits the elements that it holds, which
// is how fills and epilogues stay in registers. If some use fits neither way, the kernel stays as
// it is.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <unordered_map>
#include <unordered_set>

#include "arith/simplify.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/gpu/fragment.h"
#include "transforms/gpu/independence.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/temporaries.h"
#include "transforms/gpu/unproved.h"
#include "transforms/memory/layout.h"

namespace loopwright::gpu {
namespace {

constexpr int kCoreRows = TileLayout::kCoreRows;
constexpr int kRunsInCore = TileLayout::kRunsInCore;

bool is_marked(const Stmt& stmt, WarpInstruction instruction) {
  const For* loop = stmt.as<For>();
  return loop != nullptr && loop->marks.instruction == instruction;
}

bool holds_product(const Stmt& root) {
  bool found = false;
  walk_pruned(root, [&](const Stmt& stmt) {
    found = found || is_marked(stmt, WarpInstruction::mma_sync);
    return !found && stmt.contains(StmtKind::loop);
  });
  return found;
}

template <class... Args>
Error obstacle(fmt::format_string<Args...> text, Args&&... args) {
  return Error(ErrorCode::refused, fmt::format(text, std::forward<Args>(args)...));
}

Expr start_of(const Region& region) {
  std::vector<Expr> indices;
  for (const Range& range : region.ranges) indices.push_back(range.min);
  return address_of(region.buffer, std::move(indices));
}

bool touches_memory(const Body& body) {
  return absl::c_any_of(used_buffers(grouped(body)), [](const Buffer& buffer) {
    return buffer.scope().kind() != Scope::Kind::local;
  });
}

Stmt over_lanes(const Stmt& place, const Var& lane, Body body) {
  return place.with(
      For{lane, {0, kWarpSize}, std::move(body), LoopKind::thread_bound, Thread::thread_x});
}

/// Lowers one kernel. Its functions throw Error(refused) at an obstacle.
class Distributor {
 public:
  Distributor(Site& site, const Stmt& kernel) : site_(site), kernel_(kernel) {}

  Stmt run() {
    visit_with_facts(site_.analyzer, {kernel_}, [&](std::span<const Stmt> rest) {
      check_warp_width(rest[0]);
      if (!is_marked(rest[0], WarpInstruction::mma_sync)) return;
      const MatrixProduct product = match_product(site_.analyzer, rest[0]);
      if (!has(*product.instruction)) throw obstacle("{}", requirement_text(*product.instruction));
      for (const Tile& tile : {product.c, product.a, product.b}) add_fragment(tile);
    });
    return visit(kernel_);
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

  void add_fragment(const Tile& tile) {
    const Buffer& buffer = tile.buffer;
    if (!allocates(kernel_, buffer) || !can_add_dimensions(kernel_, buffer)) {
      throw obstacle("{} is not a plain temporary of the kernel", buffer.name());
    }
    const Fragment& fragment = fragments_.try_emplace(buffer, tile).first->second;
    if (fragment.plane() != tile.plane || fragment.layout() != tile.layout) {
      throw obstacle("{} is an operand in two ways", buffer.name());
    }
    if (!fits_on_stack(fragment.registers())) {
      throw obstacle("{} ({}) is too large for the registers of a warp", buffer.name(),
                     size_text(buffer));
    }
  }

  /// The first element of a fragment that `stmt` uses, if there is one.
  Expr first_element(const Stmt& stmt) const {
    Expr found;
    const auto note = [&](const Expr& element) {
      if (!found.defined() && fragments_.contains(element.buffer())) found = element;
    };
    walk(stmt, [&](const Stmt& part) {
      if (const Store* write = part.as<Store>()) note(write->buffer.load(write->indices));
    });
    walk_exprs(stmt, [&](const Expr& expr) {
      if (expr.op() == Op::load || expr.op() == Op::address) note(expr);
    });
    return found;
  }

  Stmt visit(const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>(); alloc && fragments_.contains(alloc->buffer)) {
      return stmt.with(Alloc{fragments_.at(alloc->buffer).registers()});
    }
    const Expr element = first_element(stmt);
    if (!element.defined()) return stmt;
    const For* loop = stmt.as<For>();
    if (first_element(map_bodies(stmt, [](const Body&) { return Body(); })).defined() ||
        (loop != nullptr && loop->thread == Thread::thread_x)) {
      throw obstacle("{} is used outside unbound loops over its rows and columns",
                     to_string(element));
    }
    if (is_marked(stmt, WarpInstruction::mma_sync)) return product(stmt);
    if (is_marked(stmt, WarpInstruction::ldmatrix)) {
      if (std::optional<Stmt> load = matrix_load(stmt)) return *load;
    }
    if (loop != nullptr && !holds_product(stmt)) {
      if (std::optional<Stmt> dealt = deal_out(stmt, element)) return *dealt;
    }
    return unrolled_if_needed(site_.descend(stmt, [&](const Body& body) {
      return flat_map(site_.analyzer, body, [&](const Stmt& child) { return Body{visit(child)}; });
    }));
  }

  /// Registers have no addresses, so their indices must become constants.
  Stmt unrolled_if_needed(const Stmt& stmt) const {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::serial || !selectors_.contains(loop->var)) {
      return stmt;
    }
    For unrolled = *loop;
    unrolled.kind = LoopKind::unrolled;
    return stmt.with(std::move(unrolled));
  }

  Expr selector(const Expr& index) {
    Expr simple = site_.analyzer.simplify(index);
    for (const Var& var : free_vars(simple)) selectors_.insert(var);
    return simple;
  }

  Region registers_of(const Tile& tile, const Var& lane) {
    const Fragment& fragment = fragments_.at(tile.buffer);
    if (!site_.analyzer.proves(fragment.starts_tile(tile.corner))) {
      throw obstacle("a tile starts at {}, which is no multiple of its size",
                     to_string(tile.buffer.load(tile.corner)));
    }
    Region region = fragment.tile_at(tile.corner, lane);
    for (Range& range : region.ranges) range.min = selector(range.min);
    return region;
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
    const Region c = registers_of(tiles.c, lane);
    const Region a = registers_of(tiles.a, lane);
    const Region b = registers_of(tiles.b, lane);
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
    const bool transposed = to.plane == Plane{fragment.plane().columns, fragment.plane().rows};
    if (const std::string problem = load_problem(load, fragment, transposed); !problem.empty()) {
      site_.context.remark(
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
    const Region written = registers_of(to, lane);
    const Expr call =
        call_intrinsic(DType::none, std::string(loader->name),
                       {transposed ? 1 : 0, start_of(written), address_of(from.buffer, row)});
    return instruction(nest, lane, guard, call, {read}, written);
  }

  /// Nothing unless `nest` starts with a loop over the rows or the columns of `element`, and holds
  /// nothing but one over the others.
  std::optional<Stmt> deal_out(const Stmt& nest, const Expr& element) {
    if (binds(nest, is_grid_axis) || !has_pure_header(nest)) return std::nullopt;
    const Fragment& fragment = fragments_.at(element.buffer());
    const LoopChain chain(site_, nest);
    const auto loop_along = [&](size_t dimension) {
      size_t at = 0;
      while (at < chain.size() &&
             !moves_by_one(site_.analyzer, element.operand(dimension), chain.loop(at).var)) {
        ++at;
      }
      return at;
    };
    const size_t rows = loop_along(fragment.plane().rows);
    const size_t columns = loop_along(fragment.plane().columns);
    if (std::min(rows, columns) > 0 || std::max(rows, columns) == chain.size() || rows == columns) {
      return std::nullopt;
    }
    if (!chain.is_independent(rows) || !chain.is_independent(columns)) {
      throw obstacle("the iterations over the elements of {} depend on each other",
                     element.buffer().name());
    }
    return by_lanes(chain, rows, columns, fragment);
  }

  Stmt by_lanes(const LoopChain& chain, size_t rows, size_t columns, const Fragment& fragment) {
    const Analyzer::Frame frame(site_.analyzer);
    const Var lane("lane");
    const For run{Var("run"), {0, fragment.layout().run}};
    site_.analyzer.bind(lane, {0, kWarpSize});
    site_.analyzer.bind(run.var, run.range);
    std::vector<For> loops;
    Substitution values;
    Expr inside = bool_constant(true);
    for (size_t at = 0; at < chain.size(); ++at) {
      For& loop = loops.emplace_back(chain.loop(at));
      loop.range = {substitute(loop.range.min, values), substitute(loop.range.extent, values)};
      if (at == rows || at == columns) {
        const int step = at == rows ? kCoreRows : fragment.layout().core_columns();
        const Var core = loop.var.fresh(loop.var.name());
        const Expr position =
            core * step + (at == rows ? lane / kRunsInCore
                                      : lane % kRunsInCore * fragment.layout().run + run.var);
        values.emplace_back(loop.var, loop.range.min + position);
        inside = inside && position < loop.range.extent;
        loop = For{core, {0, ceildiv(most_iterations(loop), step)}, {}, LoopKind::unrolled};
      }
      site_.analyzer.bind(loop.var, loop.range);
      if (at == columns) loops.push_back(run);
    }
    const Stmt& place = chain.stmt(0);
    Body body = guarded(inside, substitute(chain.loop(chain.size() - 1).body, values));
    body = simplify(site_.analyzer, to_registers(std::move(body), lane));
    if (columns + 1 == chain.size() && touches_memory(body))
      loops.back().kind = LoopKind::vectorized;
    for (size_t at = loops.size(); at-- > 0;) {
      loops[at].body = std::move(body);
      body = {unrolled_if_needed(place.with(std::move(loops[at])))};
    }
    return over_lanes(place, lane, std::move(body));
  }

  int64_t most_iterations(const For& loop) const {
    const std::optional<int64_t> most = site_.analyzer.bounds(loop.range.extent).max;
    if (!most) throw obstacle("nothing bounds the extent of loop {}", loop.var.name());
    return *most;
  }

  Body to_registers(Body body, const Var& lane) {
    Stmt all = grouped(std::move(body));
    for (const Buffer& buffer : used_buffers(all)) {
      const auto found = fragments_.find(buffer);
      if (found == fragments_.end()) continue;
      const Fragment& fragment = found->second;
      if (has_pointer(all)) throw obstacle("a nest over {} takes a pointer", buffer.name());
      all = redirect_accesses(all, buffer, fragment.registers(), [&](std::span<const Expr> own) {
        if (!site_.analyzer.proves(fragment.lane_of(own) == lane)) {
          throw obstacle("{} is held by another lane than the one that would use it",
                         buffer.name());
        }
        std::vector<Expr> indices = fragment.register_of(own, lane);
        for (Expr& index : indices) index = selector(index);
        return indices;
      });
    }
    return all.as<Block>()->body;
  }

  Site& site_;
  const Stmt& kernel_;
  std::unordered_map<Buffer, Fragment> fragments_;
  std::unordered_set<Var> selectors_;  ///< What the indices of registers use.
};

Stmt distribute(Site& site, const Stmt& stmt) {
  if (!holds_product(stmt)) return stmt;
  const For* loop = stmt.as<For>();
  std::string reason = "no loop around it is bound to blocks or threads";
  if (loop != nullptr && is_grid_axis(loop->thread)) {
    try {
      return Distributor(site, stmt).run();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::refused) throw;
      reason = error.message();
    }
  } else if (!is_marked(stmt, WarpInstruction::mma_sync)) {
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
