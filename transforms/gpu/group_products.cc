// Each warp of a warpgroup gets 16 rows of the sums, in the registers that `mma.sync` would use. So
// a marked nest is one warp's share, and all else about fragments stays as it is. What is new is
// that four neighbours along threadIdx.y must agree: on B, and on A but for their own rows.

#include "transforms/gpu/group_products.h"

#include <absl/algorithm/container.h>

#include "arith/access/coverage.h"
#include "ir/analysis/pointers.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/gpu/deal_out.h"
#include "transforms/gpu/panels.h"
#include "transforms/gpu/rings.h"
#include "transforms/gpu/uniform.h"

namespace loopwright::gpu {
namespace {

constexpr int kGroupWarps = IntrinsicInfo::GroupProduct::kWarps;

Expr first_of(const Region& region) {
  std::vector<Expr> indices;
  for (const Range& range : region.ranges) indices.push_back(range.min);
  return address_of(region.buffer, std::move(indices));
}

class GroupProductMaker {
 public:
  GroupProductMaker(Site& site, KernelFragments& fragments, const Stmt& kernel, const Stmt& nest)
      : analyzer_(site.analyzer),
        fragments_(fragments),
        kernel_(kernel),
        nest_(nest),
        tiles_(match_group_product(site.analyzer, nest)),
        row_(*tiles_.instruction->group_product) {
    const For* warps = fragments.loop_on(Thread::thread_y);
    if (warps == nullptr || !warps->range.min.is_constant(0) ||
        !analyzer_.proves(warps->range.extent % kGroupWarps == 0)) {
      throw obstacle("wgmma needs a loop on threadIdx.y around it, over a multiple of {} warps",
                     kGroupWarps);
    }
    warp_ = warps->var;
    if (!analyzer_.proves(tiles_.guard == in_first_warp(tiles_.guard)))
      throw obstacle("only some warps of a group multiply, where {}", to_string(tiles_.guard));
  }

  Stmt make(bool adds) {
    const Region sums = registers(tiles_.c, tiles_.columns);
    Body body = row_.is_coarse && adds ? through_partial_sums(sums) : Body{block(sums, adds)};
    const Expr guard = analyzer_.simplify(in_first_warp(tiles_.guard));
    return over_lanes(nest_, lane_, guarded(guard, std::move(body), nest_.location()));
  }

 private:
  Expr in_first_warp(const Expr& expr) const {
    return substitute(expr, {{warp_, warp_ / kGroupWarps * kGroupWarps}});
  }

  /// This lane's registers of a row of tiles, which lie together.
  Region registers(const Tile& tile, int columns) {
    Region region = fragments_.registers_of(tile, lane_);
    const size_t across = tile.plane.columns + 1;
    region.ranges[across].extent = columns / tile.layout.columns;
    for (size_t at = across + 1; at + 1 < region.ranges.size(); ++at) {
      if (!region.buffer.shape()[at].is_constant(1))
        throw obstacle("the columns are not the last dimension of {}", tile.buffer.name());
    }
    return region;
  }

  /// The indices of the register at that place in what registers() gave.
  static std::vector<Expr> register_at(const Region& region, const Tile& tile, const Expr& place) {
    std::vector<Expr> indices;
    for (const Range& range : region.ranges) indices.push_back(range.min);
    Expr& across = indices[tile.plane.columns + 1];
    across = across + place / tile.layout.lane_elements();
    indices.back() = place % tile.layout.lane_elements();
    return indices;
  }

  /// The instruction sums this nest's terms alone, and the lanes add that in full precision.
  Body through_partial_sums(const Region& sums) {
    const Var at("at");
    const Buffer part(tiles_.c.buffer.name() + "_part", row_.c.dtype, {held_sums()}, "local");
    const std::vector<Expr> indices = register_at(sums, tiles_.c, at);
    const Stmt add = nest_.with(Store{sums.buffer, indices, sums.buffer.load(indices) + part(at)});
    return {nest_.with(Alloc{part}), block(Region::whole(part), false),
            nest_.with(For{at, {0, held_sums()}, {add}, LoopKind::unrolled})};
  }

  int held_sums() const { return tiles_.columns / row_.c.columns * row_.c.lane_elements(); }

  /// The regions tell the analyses of the kernel what the instructions touch.
  Stmt block(const Region& sums, bool adds) {
    std::vector<Region> reads = {in_shared(tiles_.b, tiles_.columns)};
    if (adds) reads.push_back(sums);
    const Stmt hold_sums = call_statement(nest_, "hold_registers", {held_sums(), first_of(sums)});
    Body body = adds ? Body{hold_sums} : Body();
    const bool holds_a = tiles_.a.buffer.scope().kind() == Scope::Kind::warp;
    const Region a = holds_a ? registers(tiles_.a, tiles_.depth) : in_shared(tiles_.a, row_.a.rows);
    reads.push_back(a);
    const int steps = tiles_.depth / row_.a.columns;
    if (holds_a) {
      body.push_back(
          call_statement(nest_, "hold_registers", {steps * row_.a.lane_registers(), first_of(a)}));
    }
    body.push_back(call_statement(nest_, "fence_products"));
    for (int step = 0; step < steps; ++step) {
      GroupProductCall call = {tiles_.instruction, tiles_.columns, adds || step > 0,
                               first_of(sums)};
      call.b = factor(tiles_.b, 0, step);
      if (holds_a) {
        call.a = {address_of(a.buffer, register_at(a, tiles_.a, step * row_.a.lane_elements()))};
      } else {
        call.a = factor(tiles_.a, row_.a.rows, step);
      }
      body.push_back(nest_.with(Evaluate{call.call()}));
    }
    const IntrinsicInfo::Completion& completion = *tiles_.instruction->completion;
    append(body, {call_statement(nest_, completion.commit),
                  call_statement(nest_, completion.wait, {0}), hold_sums});
    return nest_.with(Block{.name = std::string(tiles_.instruction->name),
                            .body = std::move(body),
                            .reads = std::move(reads),
                            .writes = {{sums}}});
  }

  /// With the rows of all the group, so that the address of the first is among them.
  Region in_shared(const Tile& tile, int rows) const {
    const bool is_a = &tile == &tiles_.a;
    Region region = Region::point(tile.buffer, group_corner(tile, is_a ? rows : 0));
    region.ranges[tile.plane.rows].extent = is_a ? kGroupWarps * rows : rows;
    region.ranges[tile.plane.columns].extent = tiles_.depth;
    return region;
  }

  /// That of the group's first warp. Each next one's must be `rows_apart` further down.
  std::vector<Expr> group_corner(const Tile& tile, int rows_apart) const {
    std::vector<Expr> corner;
    for (const Expr& index : tile.corner) {
      const int apart = corner.size() == tile.plane.rows ? rows_apart : 0;
      corner.push_back(analyzer_.simplify(in_first_warp(index)));
      if (analyzer_.proves(index == corner.back() + warp_ % kGroupWarps * apart)) continue;
      throw obstacle("the {} warps of a group do not take {} of {}", kGroupWarps,
                     rows_apart == 0 ? "the same tile" : "consecutive rows", tile.buffer.name());
    }
    return corner;
  }

  GroupProductCall::Factor factor(const Tile& tile, int rows_apart, int step) const {
    const std::optional<Panels> panels = Panels::of(tile.buffer);
    if (!panels || !can_choose_layout(kernel_, tile.buffer)) {
      throw obstacle("{} is not a plain temporary of 8 rows by 32 bytes, or a multiple of that",
                     tile.buffer.name());
    }
    const bool is_transposed = tile.plane.rows > tile.plane.columns;
    const std::vector<Expr> corner = group_corner(tile, rows_apart);
    if (!analyzer_.proves(corner.end()[-2] % TileLayout::kCoreRows == 0 &&
                          corner.back() % (is_transposed ? panels->width : row_.a.columns) == 0)) {
      throw obstacle("a tile starts at {}, where no descriptor can",
                     to_string(tile.buffer.load(corner)));
    }
    std::vector<Expr> moved = corner;
    moved[tile.plane.columns] = moved[tile.plane.columns] + step * row_.a.columns;
    // All the steps share one address where they can.
    const Expr distance = analyzer_.simplify(panels->offset(moved.end()[-2], moved.back()) -
                                             panels->offset(corner.end()[-2], corner.back()));
    return {address_of(tile.buffer, distance.as_int() ? corner : moved),
            panels->descriptor(is_transposed, distance.as_int().value_or(0)), is_transposed};
  }

  Analyzer& analyzer_;
  KernelFragments& fragments_;
  const Stmt& kernel_;
  const Stmt& nest_;
  const GroupMatrixProduct tiles_;
  const IntrinsicInfo::GroupProduct& row_;
  Var warp_;
  const Var lane_{"lane"};
};

class GroupChecker {
 public:
  explicit GroupChecker(const Stmt& launch) : axes_(launch.as<Launch>()->axes), uniform_(launch) {
    analyzer_.bind(warp_, {0, kGroupWarps});
    for (const LaunchAxis& axis : axes_) {
      if (axis.thread == Thread::thread_y)
        by_groups_.emplace_back(axis.var, Var("group") * kGroupWarps + warp_);
      if (axis.thread == Thread::thread_z) by_groups_.emplace_back(axis.var, Var("plane"));
    }
  }

  void visit(const Stmt& stmt) {
    if (!has_pointer(stmt)) return;
    const Evaluate* call = stmt.as<Evaluate>();
    if (const auto product = call != nullptr ? GroupProductCall::of(call->value) : std::nullopt)
      return check(stmt, *product);
    const size_t outer = control_.size();
    for_each_child(
        stmt,
        [&](const Expr& expr) {
          if (stmt.kind() != StmtKind::block) control_.push_back(expr);
        },
        [&](const Body& body) {
          for (const Stmt& child : body) visit(child);
        });
    control_.resize(outer);
  }

 private:
  /// Threads that read one element of shared memory agree, since the kernel has no race.
  bool agrees(const Expr& expr) {
    const Expr plain = rewrite(expr, [&](const Expr& node) {
      const bool is_shared =
          node.op() == Op::load && node.buffer().scope().kind() == Scope::Kind::shared &&
          absl::c_all_of(node.operands(), [&](const Expr& index) { return agrees(index); });
      return is_shared ? Expr(Var("shared", node.type())) : node;
    });
    const Expr simple = analyzer_.simplify(substitute(plain, by_groups_));
    return !uses(simple, warp_) && uniform_.holds(simple);
  }

  void check(const Stmt& stmt, const GroupProductCall& product) {
    const auto refuse = [&](const std::string& why) {
      throw Error(ErrorCode::refused, "wgmma needs " + why).at(stmt.location());
    };
    if (!extent_of(axes_, Thread::thread_x).is_constant(kWarpSize) ||
        !analyzer_.proves(extent_of(axes_, Thread::thread_y) % kGroupWarps == 0)) {
      refuse("32 threads along threadIdx.x, and a multiple of 4 warps along threadIdx.y");
    }
    std::vector<Expr> shared = control_;
    for (const GroupProductCall::Factor* factor : {&product.a, &product.b}) {
      const Buffer& buffer = factor->address.buffer();
      if (factor->descriptor == 0) continue;
      if (buffer.scope().kind() != Scope::Kind::shared)
        refuse(fmt::format("\"{}\" in shared memory, where it cannot stay", buffer.name()));
      shared.insert(shared.end(), factor->address.operands().begin(),
                    factor->address.operands().end());
    }
    for (const Expr& expr : shared) {
      if (!agrees(expr))
        refuse(fmt::format("the four warps of a group to agree on {}", to_string(expr)));
    }
  }

  const std::vector<LaunchAxis>& axes_;
  Uniformity uniform_;
  Analyzer analyzer_;
  const Var warp_{"warp"};
  Substitution by_groups_;
  std::vector<Expr> control_;
};

}  // namespace

Stmt group_product(Site& site, KernelFragments& fragments, const Stmt& kernel, const Stmt& nest,
                   bool adds) {
  return GroupProductMaker(site, fragments, kernel, nest).make(adds);
}

bool only_clears_sums(Site& site, const Stmt& fill, const Stmt& nest) {
  const Views views = site.views({fill, nest});
  const std::vector<Access> cleared = collect_accesses({fill}, views);
  const Store* store = cleared.size() == 1 ? cleared[0].stmt.as<Store>() : nullptr;
  if (store == nullptr || !identical(store->value, constant(store->value.dtype(), 0)) ||
      (fill.summary().flags & detail::Summary::kEffect) != 0) {
    return false;
  }
  std::vector<Access> summed = collect_accesses({nest}, views, store->buffer);
  std::erase_if(summed, [](const Access& access) { return !access.write; });
  return summed.size() == 1 && covers(site.analyzer, cleared, summed[0]) &&
         covers(site.analyzer, summed, cleared[0]);
}

void check_warpgroups(const Stmt& launch) {
  if (!calls(launch, IntrinsicKind::group_product) || has_finished_rings(launch)) return;
  GroupChecker checker(launch);
  for (const Stmt& stmt : launch.as<Launch>()->body) checker.visit(stmt);
}

std::optional<OverlappedProduct> overlapped(const Stmt& stmt) {
  const Block* made = stmt.as<Block>();
  if (made == nullptr || made->body.size() < 2 ||
      !is_call_statement(made->body[0], "hold_registers") ||
      !is_call_statement(made->body[1], "fence_products") || !free_vars(made->body[0]).empty()) {
    return std::nullopt;
  }
  const Evaluate* first = made->body[2].as<Evaluate>();
  const auto product = first != nullptr ? GroupProductCall::of(first->value) : std::nullopt;
  if (!product || product->a.is_in_registers()) return std::nullopt;
  Block start = *made;
  start.body.assign(made->body.begin() + 1, made->body.end() - 2);
  start.body.push_back(call_statement(stmt, product->instruction->completion->wait, {1}));
  return OverlappedProduct{
      {made->body[0]}, stmt.with(std::move(start)), {made->body.end() - 2, made->body.end()}};
}

}  // namespace loopwright::gpu
