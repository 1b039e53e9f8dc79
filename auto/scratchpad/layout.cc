#include "auto/scratchpad/layout.h"

#include <algorithm>
#include <utility>

#include "transforms/memory/arena.h"

namespace loopwright::automatic::scratchpad {
namespace {

// Doing all the work twice is worth 1.2% of the bytes, and doing it ten times 3.6%.
constexpr double kFirstRepeats = 0.02;
constexpr double kEachRepeat = 0.002;
/// Only breaks ties, in favour of large transfers.
constexpr double kTransfer = 1e-6;
/// Totals are sums of samples, so equal ones may differ by this much.
constexpr double kRounding = 1e-9;

constexpr double kLeastAlignment = 16;

Place with_bytes(Place place, double bytes) {
  place.bytes = bytes = std::ceil(bytes);
  if (bytes > 1e18) return place;
  const auto unit = static_cast<double>(arena_alignment(static_cast<int64_t>(bytes)));
  place.bytes = std::ceil(bytes / unit) * unit;
  place.padding = place.bytes - bytes;
  return place;
}

double work_of(const Member& member) { return member.steps * (member.stage->pattern.cost + 1); }

}  // namespace

double least_moved(const Group& group, const Room& room) {
  double bytes = 0;
  for (size_t at = 0; at < group.members().size(); ++at) {
    const Member& member = group.members()[at];
    if ((at == 0 || member.stage == nullptr) && !room.resident[at])
      bytes += member.elements * member.element_bytes;
    if (member.stage != nullptr && member.stage->gathers)
      bytes += member.elements * member.element_bytes;
  }
  return bytes;
}

bool is_read_once(const Group& group, size_t member) {
  const Member& own = group.members()[member];
  if (own.uses.size() != 1) return member == 0;
  const Member& reader = group.members()[own.uses[0].member];
  return reader.elements * reader.steps * own.for_one_run <= own.elements;
}

void LayoutBuilder::measure_levels(const Tiling& tiling) {
  layout_.loops.clear();
  outer_ = 0;
  steps_.assign(group_.axes().size(), 0);
  levels_.resize(std::max(levels_.size(), tiling.loops.size() + 1));
  group_.measure(steps_, levels_[0]);
  iterations_.assign(1, 1);
  for (const TileLoop& loop : tiling.loops) {
    const GroupAxis& axis = group_.axes()[loop.axis];
    int64_t& step = steps_[loop.axis];
    const int64_t extent = step != 0 ? step : axis.domain.size();
    if (loop.step >= extent && (step != 0 || !axis.is_symbolic)) continue;
    step = loop.step;
    layout_.loops.push_back(loop);
    outer_ += loop.is_inner ? 0 : 1;
    group_.measure(steps_, levels_[layout_.loops.size()]);
    const int64_t count = (extent + step - 1) / step;
    iterations_.push_back(iterations_.back() * static_cast<double>(count));
  }
}

/// The loop around the anchor's own is not pipelined, which would double the sums.
bool LayoutBuilder::is_doubled(size_t level) const {
  return room_.is_doubled && level > 0 && (level != outer_ || outer_ == layout_.loops.size());
}

size_t LayoutBuilder::depth_of(size_t member) const {
  const size_t host = layout_.places[member].host;
  const bool has_inner = host == group_.anchor() && outer_ < layout_.loops.size();
  return has_inner ? layout_.loops.size() : layout_.places[member].level;
}

size_t LayoutBuilder::deepest_level(size_t member) const {
  size_t level = member == 0 ? outer_ : layout_.loops.size();
  for (const Member::Use& use : group_.members()[member].uses)
    level = std::min(level, depth_of(use.member));
  return level;
}

Place LayoutBuilder::in_tile(size_t member, size_t level) const {
  return with_bytes({.level = level,
                     .host = member,
                     .elements = levels_[level].total[member],
                     .runs = iterations_[level]},
                    levels_[level].largest[member] * group_.members()[member].element_bytes);
}

std::optional<Place> LayoutBuilder::sliding(size_t member, size_t level) const {
  if (level == 0 || level > outer_ || room_.caution >= Room::Caution::no_sliding)
    return std::nullopt;
  const double once = levels_[level - 1].total[member];
  if (levels_[level].total[member] <= once * (1 + kRounding)) return std::nullopt;
  const size_t axis = layout_.loops[level - 1].axis;
  const auto moves = [&](uint64_t follows) { return (follows >> axis & 1) != 0; };
  if (std::ranges::count_if(group_.members()[member].follows, moves) != 1) return std::nullopt;
  Place place = in_tile(member, level);
  place.slides = true;
  place.elements = once;
  return place;
}

std::optional<Place> LayoutBuilder::at_point(size_t member) const {
  const std::vector<Member>& members = group_.members();
  const Member& own = members[member];
  if (own.uses.size() != 1) return std::nullopt;
  const size_t reader = own.uses[0].member;
  for (size_t at = reader; layout_.places[at].kind == Place::Kind::inlined;) {
    if (members[at].uses.size() != 1 || members[at].uses[0].reading->loads != 1)
      return std::nullopt;
    at = members[at].uses[0].member;
  }
  const Place& around = layout_.places[reader];
  const double runs = around.elements * members[reader].steps;
  return with_bytes({.kind = Place::Kind::point,
                     .level = around.level,
                     .host = around.host,

                     .elements = runs * own.for_one_run,
                     .runs = runs},
                    own.most_for_one_run * own.element_bytes);
}

Place LayoutBuilder::inlined(size_t member) const {
  Place place = {.kind = Place::Kind::inlined, .level = deepest_level(member)};
  const std::vector<Member::Use>& uses = group_.members()[member].uses;
  for (const Member::Use& use : uses) {
    place.elements += layout_.places[use.member].elements * group_.members()[use.member].steps *
                      use.reading->loads;
  }
  // With several hosts, what it reads must last until the last has run.
  place.host = layout_.places[uses[0].member].host;
  if (uses.size() > 1 && place.level < depth_of(uses[0].member)) place.host = member;
  return place;
}

void LayoutBuilder::set_life(size_t member, Place& place) const {
  const size_t last = group_.members().size() - 1;
  place.from = place.to = place.host;
  if (place.kind != Place::Kind::tile) return;
  const bool is_copy = group_.members()[member].stage == nullptr;
  if (is_copy) place.to = 0;
  bool is_outside = place.slides;
  bool spans_anchor = member == group_.anchor() && outer_ < layout_.loops.size();
  for (const Member::Use& use : group_.members()[member].uses) {
    const Place& reader = layout_.places[use.member];
    place.from =
        std::min(place.from, reader.kind == Place::Kind::inlined ? reader.from : reader.host);
    if (is_copy)
      place.to =
          std::max({place.to, reader.host, reader.kind == Place::Kind::inlined ? reader.to : 0});
    if (depth_of(use.member) == place.level) continue;
    is_outside |= place.level < outer_;
    spans_anchor = true;
    place.from = std::min(place.from, group_.anchor().value_or(0));
  }
  if (is_doubled(place.level) && (is_copy || member == 0)) {
    const double step = place.elements / place.runs * group_.members()[member].element_bytes;
    const double own = place.bytes - place.padding;
    place = with_bytes(place, own + (place.slides ? step : own));
    is_outside = true;
  }
  if (is_outside) place.from = 0;
  if (is_outside || spans_anchor) place.to = last;
}

bool LayoutBuilder::place_stage(size_t member, Habit habit) {
  const Member& own = group_.members()[member];
  Place& place = layout_.places[member];
  size_t level = deepest_level(member);
  const bool has_inner = member == group_.anchor() && outer_ < layout_.loops.size();
  if (has_inner && level < outer_) return false;
  if (room_.caution == Room::Caution::plain_tiles) habit = Habit::plain;
  if (room_.caution != Room::Caution::none && habit == Habit::lean && !is_read_once(group_, member))
    habit = Habit::slide;
  if (member == 0 || has_inner) {
    place = in_tile(member, outer_);
    if (member == 0 && room_.resident[0]) {
      place.kind = Place::Kind::resident;
      place.bytes = place.padding = 0;
    } else if (habit == Habit::lean && !has_inner) {
      place.kind = Place::Kind::point;
      place = with_bytes(place, own.element_bytes);
      place.runs = place.elements;
    }
  } else if (habit == Habit::lean && !own.stage->pattern.reduces() && !own.stage->gathers) {
    place = inlined(member);
    place.from = SIZE_MAX;
    for (const Member::Use& use : own.uses) {
      const Place& reader = layout_.places[use.member];
      const bool is_inlined = reader.kind == Place::Kind::inlined;
      place.from = std::min(place.from, is_inlined ? reader.from : reader.host);
      place.to = std::max(place.to, is_inlined ? reader.to : reader.host);
    }
    return true;
  } else if (const std::optional<Place> point =
                 habit == Habit::lean ? at_point(member) : std::nullopt) {
    place = *point;
  } else {
    const auto rise = [&] {
      while (level > 0 && levels_[level - 1].largest[member] <= levels_[level].largest[member] &&
             std::isfinite(levels_[level].largest[member])) {
        --level;
      }
    };
    rise();
    if (habit == Habit::kept && level > 0) {
      --level;
      rise();
    }
    place = (habit != Habit::plain ? sliding(member, level) : std::nullopt)
                .value_or(in_tile(member, level));
  }
  set_life(member, place);
  return true;
}

double LayoutBuilder::copy_cost(size_t member, const Place& place) const {
  return place.elements * group_.members()[member].element_bytes + place.runs * kTransfer;
}

/// Gives a value from outside its smallest place, and lists the places that move less.
void LayoutBuilder::offer_copies(size_t member) {
  options_.clear();
  for (size_t level = deepest_level(member) + 1; level-- > 0;) {
    options_.push_back(in_tile(member, level));
    if (const std::optional<Place> ring = sliding(member, level)) options_.push_back(*ring);
  }
  if (const std::optional<Place> point = at_point(member)) options_.push_back(*point);
  for (Place& option : options_) set_life(member, option);
  const auto rank = [&](const Place& place) {
    return std::tuple(place.bytes - place.padding, place.to - place.from, copy_cost(member, place));
  };
  const Place& least = layout_.places[member] = *std::ranges::min_element(options_, {}, rank);
  for (const Place& option : options_) {
    const double gain = copy_cost(member, least) - copy_cost(member, option);
    if (gain > 0 && option.bytes - option.padding <= static_cast<double>(room_.bytes))
      upgrades_.push_back({member, option, gain, std::max(option.bytes - least.bytes, 0.0) + 1});
  }
}

/// The last buffer needs no padding, and the last of the large ones only that of the small. It may
/// be too high by that, if it is at most `enough` anyway.
double LayoutBuilder::peak(double enough) const {
  const double padded = *std::ranges::max_element(alive_);
  if (padded <= enough) return padded;
  double most = 0;
  for (size_t at = 0; at < alive_.size(); ++at) {
    if (alive_[at] + 2 * kLeastAlignment < padded) continue;
    double small = 0;
    double large = 0;
    for (const Place& place : layout_.places) {
      if (place.from > at || at > place.to) continue;
      double& spare = place.padding < kLeastAlignment ? small : large;
      spare = std::max(spare, place.padding);
    }
    most = std::max(most, alive_[at] - std::max(large, small + (large > 0 ? kLeastAlignment : 0)));
  }
  return most;
}

bool LayoutBuilder::try_move(size_t member, const Place& place) {
  Place& old = layout_.places[member];
  const auto held = [](const Place& one, size_t at) {
    return one.from <= at && at <= one.to ? one.bytes : 0;
  };
  const auto room = static_cast<double>(room_.bytes);
  for (size_t at = place.from; at <= place.to; ++at) {
    if (alive_[at] - held(old, at) + place.bytes > room + 2 * kLeastAlignment) return false;
  }
  const auto become = [&](const Place& next) {
    for (size_t at = 0; at < alive_.size(); ++at) alive_[at] += held(next, at) - held(old, at);
    return std::exchange(old, next);
  };
  const Place before = become(place);
  const bool fits = peak(room) <= room;
  if (!fits) become(before);
  return fits;
}

void LayoutBuilder::add_up() {
  double work = 0;
  double again = 0;
  double transfers = 0;
  layout_.moved = 0;
  for (size_t at = 0; at < layout_.places.size(); ++at) {
    const Member& member = group_.members()[at];
    const Place& place = layout_.places[at];
    if (member.stage != nullptr) {
      if (member.stage->gathers) {
        layout_.moved += place.elements * member.element_bytes;
        transfers += place.runs;
      }
      work += member.elements * work_of(member);
      again += std::max(place.elements - member.elements, 0.0) * work_of(member);
    }
    if ((at > 0 && member.stage != nullptr) || place.kind == Place::Kind::resident) continue;
    layout_.moved += place.elements * member.element_bytes;
    transfers += place.runs;
  }
  const double repeats = layout_.repeats = work > 0 ? again / work : 0;
  layout_.peak = peak(0);
  layout_.cost =
      layout_.moved + transfers * kTransfer +
      (layout_.moved + 1) * (kFirstRepeats * repeats / (1 + repeats) + kEachRepeat * repeats);
}

const Layout& LayoutBuilder::build(const Tiling& tiling) {
  const std::vector<Member>& members = group_.members();
  measure_levels(tiling);
  layout_.places.assign(members.size(), {.kind = Place::Kind::resident});
  layout_.peak = layout_.cost = INFINITY;
  upgrades_.clear();
  alive_.assign(members.size(), 0);
  for (size_t at = 0; at < members.size(); ++at) {
    if (members[at].stage != nullptr) {
      if (!place_stage(at, tiling.habits[at])) return layout_;
    } else if (!room_.resident[at]) {
      offer_copies(at);
    }
    const Place& place = layout_.places[at];
    for (size_t time = place.from; time <= place.to; ++time) alive_[time] += place.bytes;
  }
  layout_.peak = peak(static_cast<double>(room_.bytes));
  if (!(layout_.peak <= static_cast<double>(room_.bytes))) return layout_;

  std::ranges::sort(upgrades_, [](const Upgrade& a, const Upgrade& b) {
    return std::tuple(a.gain * b.growth, b.member, b.place.level) >
           std::tuple(b.gain * a.growth, a.member, a.place.level);
  });
  for (const Upgrade& upgrade : upgrades_) {
    const Place& old = layout_.places[upgrade.member];
    if (copy_cost(upgrade.member, upgrade.place) < copy_cost(upgrade.member, old))
      try_move(upgrade.member, upgrade.place);
  }
  add_up();
  return layout_;
}

}  // namespace loopwright::automatic::scratchpad
