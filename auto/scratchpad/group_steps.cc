#include "auto/scratchpad/group_steps.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "auto/analysis/steps.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic::scratchpad {
namespace {

class GroupScheduler {
 public:
  GroupScheduler(const Planner& planner, const Group& group, const Room& room, const Layout& layout,
                 const Scope& scope)
      : planner_(planner),
        sch_(planner.schedule),
        group_(group),
        members_(group.members()),
        room_(room),
        layout_(layout),
        places_(layout.places),
        scope_(scope),
        blocks_(members_.size()),
        outer_(std::ranges::count(layout.loops, false, &TileLoop::is_inner)) {}

  BlockRef run() {
    make_buffers();
    for (size_t at = members_.size(); at-- > 0;) {
      if (places_[at].kind == Place::Kind::inlined) sch_.compute_inline(blocks_[at]);
    }
    tile_root();
    for (size_t at = 0; at < members_.size(); ++at) place(at);
    for (size_t at = 0; at < members_.size(); ++at) {
      if (!places_[at].slides) continue;
      // A stage that does not slide needs no more room, and no more bytes move.
      const std::optional<Error> refusal =
          refusal_of([&] { sch_.rolling_buffer(blocks_[at], 0, levels_[places_[at].level]); });
      if (refusal && members_[at].stage == nullptr) throw Error(*refusal);
      if (refusal) planner_.note(members_[at].stage->pattern, "sliding", refusal->message());
      places_[at].slides = !refusal;
    }
    if (room_.is_doubled) overlap_copies();
    explain();
    return root_;
  }

 private:
  const Buffer& buffer_of(size_t member) const {
    return group_.graph().values[members_[member].value].buffer;
  }
  bool has_inner_loops(size_t member) const {
    return member == group_.anchor() && outer_ < layout_.loops.size();
  }

  /// A strided result is dense in the scope, and the copy spreads it.
  BlockRef copy_out() {
    const Stage& sink = *members_[0].stage;
    if (!sink.is_strided) return sch_.cache_write(blocks_[0], 0, scope_);
    std::vector<Var> iterators;
    for (const BlockIter& iter : sch_.get(blocks_[0]).iters) iterators.push_back(iter.var);
    std::vector<Expr> dense;
    for (const std::optional<size_t>& axis : sink.axes) {
      if (axis) dense.push_back(sink.pattern.axes[*axis].var - sink.domain[*axis].first);
    }
    return sch_.reindex_cache_write(blocks_[0], 0, scope_, IndexMap(iterators, dense));
  }

  void make_buffers() {
    for (size_t at = 0; at < members_.size(); ++at) {
      const Member& member = members_[at];
      if (member.stage != nullptr) {
        blocks_[at] = member.stage->pattern.block;
      } else if (!room_.resident[at]) {
        std::vector<BlockRef> readers;
        for (const Member::Use& use : member.uses)
          readers.insert(readers.begin(), blocks_[use.member]);
        blocks_[at] = sch_.cache_read(
            readers[0], buffer_ref(sch_, readers[0], buffer_of(at), BufferRef::Side::read), scope_,
            readers);
      }
    }
    root_ = room_.resident[0] ? blocks_[0] : copy_out();
    const Value& result = group_.graph().values[members_[0].value];
    if (!room_.resident[0] && !result.is_pinned && !result.is_patched &&
        result.buffer.scope() == scope_)
      sch_.set_scope(root_, 0, "global");
    for (size_t at = room_.resident[0] ? 0 : 1; at < members_.size(); ++at) {
      if (members_[at].stage != nullptr && places_[at].kind != Place::Kind::inlined)
        sch_.set_scope(blocks_[at], 0, scope_);
    }
  }

  /// Cuts `loop` for `tile`, and returns the loop over the tiles. What is left of it stays in
  /// `own`.
  LoopRef cut(const TileLoop& tile, const LoopRef& loop, std::vector<std::optional<LoopRef>>& own) {
    std::optional<LoopRef>& rest = *std::ranges::find(own, loop);
    if (tile.step == 1) return *std::exchange(rest, std::nullopt);
    const std::array<LoopRef, 2> halves = sch_.split(loop, tile.step);
    rest = halves[1];
    return halves[0];
  }

  void put_in_order(std::vector<LoopRef> order, const std::vector<std::optional<LoopRef>>& own,
                    const BlockRef& block) {
    for (const std::optional<LoopRef>& loop : own) {
      if (loop) order.push_back(*loop);
    }
    Path path = require_path(*around(sch_, block), block);
    std::erase_if(path, [](const Stmt& stmt) { return stmt.kind() != StmtKind::loop; });
    const auto is_there = [](const LoopRef& loop, const Stmt& stmt) {
      return loop.var().same_as(stmt.as<For>()->var);
    };
    if (!std::equal(order.rbegin(), order.rend(), path.rbegin(), is_there)) sch_.reorder(order);
  }

  size_t anchor_axis(const TileLoop& tile) const {
    const GroupAxis& axis = group_.axes()[tile.axis];
    return axis.reduces ? axis.position : *axis.in_anchor;
  }

  /// Which of the root's loops, before any is cut, runs along the tile's axis.
  size_t root_position(const TileLoop& tile, const std::vector<LoopRef>& loops,
                       const Block& root) const {
    const size_t dimension = group_.axes()[tile.axis].position;
    if (room_.resident[0])
      return tile.is_inner ? anchor_axis(tile) : *members_[0].stage->axes[dimension];
    const Expr& index = root.body.back().as<Store>()->indices[dimension];
    const auto moves = [&](const LoopRef& loop) {
      return std::ranges::any_of(root.iters, [&](const BlockIter& iter) {
        return uses(index, iter.var) && uses(iter.binding, loop.var()) &&
               !iter.domain.extent.is_constant(1);
      });
    };
    if (std::ranges::count_if(loops, moves) != 1)
      throw Error(ErrorCode::refused, "the result is not copied as one box");
    return std::ranges::find_if(loops, moves) - loops.begin();
  }

  void tile_root() {
    const std::vector<LoopRef> loops = sch_.get_loops(root_);
    const Block root = sch_.get(root_);
    std::vector<std::optional<LoopRef>> own(loops.begin(), loops.end());
    std::vector<LoopRef> order;
    for (const TileLoop& tile : layout_.loops) {
      if (tile.is_inner && !(room_.resident[0] && has_inner_loops(0))) break;
      const size_t position = root_position(tile, loops, root);
      order.push_back(cut(tile, LoopRef(*own[position]), own));
    }
    put_in_order(order, own, root_);
    levels_ = {LoopRef()};
    levels_.insert(levels_.end(), order.begin(), order.end());
    const auto is_outside = [](const Place& place) {
      return place.kind == Place::Kind::tile && place.level == 0;
    };
    // Otherwise its copies would be made when the function starts, and stay until then.
    if (loops.empty()) {
      levels_[0] = sch_.add_unit_loop(root_);
    } else if (std::ranges::any_of(places_, is_outside)) {
      levels_[0] = sch_.add_unit_loop(sch_.get_loops(root_)[0]);
    }
  }

  void tile_anchor(size_t member) {
    const Pattern& pattern = members_[member].stage->pattern;
    const std::vector<BlockIter> iters = sch_.get(blocks_[member]).iters;
    const std::vector<LoopRef> loops = sch_.get_loops(blocks_[member]);
    std::vector<std::optional<LoopRef>> own(loops.end() - std::ssize(iters), loops.end());
    std::vector<LoopRef> order;
    for (const TileLoop& tile : std::span(layout_.loops).subspan(outer_)) {
      const auto iter = std::ranges::find_if(iters, [&](const BlockIter& one) {
        return one.var.same_as(pattern.axes[anchor_axis(tile)].var);
      });
      order.push_back(cut(tile, LoopRef(*own.at(iter - iters.begin())), own));
    }
    put_in_order(order, own, blocks_[member]);
    levels_.insert(levels_.end(), order.begin(), order.end());
  }

  void place(size_t member) {
    const Place& where = places_[member];
    if (where.kind == Place::Kind::tile) {
      sch_.compute_at(blocks_[member], levels_[where.level], has_inner_loops(member));
      if (has_inner_loops(member)) tile_anchor(member);
    } else if (where.kind == Place::Kind::point) {
      size_t reader = member;
      while (reader > 0 && (reader == member || places_[reader].kind == Place::Kind::inlined))
        reader = members_[reader].uses[0].member;
      sch_.compute_at(blocks_[member],
                      sch_.get_loops(member == 0 ? root_ : blocks_[reader]).back());
    }
  }

  void overlap_copies() {
    for (size_t level = 1; level < levels_.size(); ++level) {
      if (level == outer_ && outer_ < layout_.loops.size()) continue;
      bool fetches = false;
      for (size_t at = 0; at < members_.size(); ++at) {
        fetches |= members_[at].stage == nullptr && places_[at].kind == Place::Kind::tile &&
                   places_[at].level == level;
      }
      if (fetches) try_step([&] { sch_.software_pipeline(levels_[level], 2); });
    }
  }

  std::string text_of(size_t member) const {
    const Place& where = places_[member];
    if (where.kind == Place::Kind::inlined) return "inlining it";
    if (where.kind == Place::Kind::resident) return "all of it stays in " + scope_.name();
    if (where.kind == Place::Kind::point) return "only what its reader needs for one element";
    if (where.level == 0) return "all of it at once";
    return fmt::format("{} bytes in each iteration of {}{}", where.bytes,
                       levels_[where.level].var().name(), where.slides ? ", sliding" : "");
  }

  void explain() const {
    const Pattern& sink = members_[0].stage->pattern;
    std::vector<std::string> tiles;
    for (size_t at = 0; at < layout_.loops.size(); ++at)
      tiles.push_back(
          fmt::format("{} by {}", levels_[at + 1].var().name(), layout_.loops[at].step));
    planner_.note(
        sink,
        fmt::format(
            "the end of a group {}: about {:.0f} bytes moved, and {:.1f}% of the work repeated",
            tiles.empty() ? "in one tile" : "with the loops " + absl::StrJoin(tiles, ", "),
            layout_.moved, 100 * layout_.repeats));
    for (size_t at = 0; at < members_.size(); ++at) {
      if (members_[at].stage != nullptr) {
        planner_.note(members_[at].stage->pattern, text_of(at));
      } else if (!room_.resident[at]) {
        planner_.note(members_[members_[at].uses.back().member].stage->pattern,
                      fmt::format("a copy of {}: {}", buffer_of(at).name(), text_of(at)));
      }
    }
  }

  const Planner& planner_;
  Schedule& sch_;
  const Group& group_;
  const std::vector<Member>& members_;
  const Room& room_;
  const Layout& layout_;
  std::vector<Place> places_;
  const Scope& scope_;
  std::vector<BlockRef> blocks_;
  size_t outer_;
  BlockRef root_;  ///< Its loops are the group's.
  std::vector<LoopRef> levels_;
};

}  // namespace

BufferRef buffer_ref(const Schedule& schedule, const BlockRef& block, const Buffer& buffer,
                     BufferRef::Side side) {
  const Stmt stmt = schedule.get(block);
  const std::vector<Buffer> all = used_buffers(stmt);
  if (std::ranges::count(all, buffer.name(), &Buffer::name) == 1) return buffer.name();
  const std::vector<Buffer> listed =
      side == BufferRef::Side::read ? read_buffers(stmt) : written_buffers(stmt);
  return static_cast<int>(std::ranges::find(listed, buffer) - listed.begin());
}

BlockRef take_steps(const Planner& planner, const Group& group, const Room& room,
                    const Layout& layout, const Scope& scope) {
  return GroupScheduler(planner, group, room, layout, scope).run();
}

}  // namespace loopwright::automatic::scratchpad
