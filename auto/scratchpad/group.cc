#include "auto/scratchpad/group.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/traverse.h"

namespace loopwright::automatic::scratchpad {
namespace {

/// In Member::follows: the dimension spans a symbolic extent that no axis cuts.
constexpr uint64_t kOpen = uint64_t{1} << 63;
constexpr uint64_t kEveryDimension = ~uint64_t{0};
constexpr int64_t kMaxPeriod = 64;
/// Clamps and roundings change the width of a window by less than this.
constexpr int64_t kMaxWavering = 16;

uint64_t bit(size_t axis) { return uint64_t{1} << axis; }

/// The values of an index. One with a remainder is not monotone, so the ends are taken apart.
Span index_span(const Expr& index, const Stage& stage, std::span<const Span> runs) {
  const std::vector<Axis>& axes = stage.pattern.axes;
  std::optional<size_t> repeated;
  uint64_t seen = 0;
  Span part;
  const auto evaluate = [&](std::optional<size_t> narrowed) {
    return span_of(index, [&](const Expr& var) {
      for (size_t at = 0; at < axes.size(); ++at) {
        if (!axes[at].var.same_as(var)) continue;
        if ((std::exchange(seen, seen | bit(at)) & bit(at)) != 0 && !narrowed) repeated = at;
        return at == narrowed ? part : runs[at];
      }
      return Span::anything();
    });
  };
  const Span rough = evaluate(std::nullopt);
  if (!repeated || runs[*repeated].size() == 1) return rough;
  const auto [first, last] = runs[*repeated];
  Span all;
  for (const Span& piece :
       {Span{first, first}, Span{first + 1, first + 1}, Span{first + 2, last - 2},
        Span{last - 1, last - 1}, Span{last, last}}) {
    part = piece;
    if (!part.empty()) all = all | evaluate(repeated);
  }
  return all;
}

/// How far apart the indices of one run are, at least and at most, over some runs along the
/// diagonal.
Span widths_of(std::span<const Expr> indices, const Stage& stage) {
  constexpr int64_t kParts = 4;
  Span widths;
  for (int64_t sample = 0; sample <= kParts * kParts; ++sample) {
    std::vector<Span> point;
    for (const Span& domain : stage.domain) {
      const int64_t place = std::min(
          domain.first + (domain.size() - 1) * (sample / kParts) / kParts + sample % kParts,
          domain.last);
      point.push_back({place, place});
    }
    Span read;
    for (const Expr& index : indices) read = read | index_span(index, stage, point);
    widths = widths | Span{read.size(), read.size()};
  }
  return widths;
}

/// Whether the indices are pure, and all use the same axes.
bool move_together(std::span<const Expr> indices, const Stage& stage) {
  return std::ranges::all_of(indices, [&](const Expr& index) {
    return index.is_pure() && std::ranges::all_of(stage.pattern.axes, [&](const Axis& axis) {
             return uses(index, axis.var) == uses(indices[0], axis.var);
           });
  });
}

/// The constant that the index divides by, or else 1.
int64_t divisor_in(const Expr& index) {
  int64_t divisor = 1;
  walk(index, [&](const Expr& node) {
    if (node.op() != Op::floordiv) return;
    const int64_t own = node.operand(1).as_int().value_or(1);
    if (own <= kMaxPeriod) divisor = std::max(divisor, own);
  });
  return divisor;
}

struct SampledTile {
  Span span;
  double weight;
};

/// The tiles at both ends, and some in the middle that stand for the rest.
std::vector<SampledTile> sample_tiles(const Span& domain, int64_t step, int64_t each) {
  const int64_t count = (domain.size() + step - 1) / step;
  std::vector<SampledTile> tiles;
  const auto add = [&](int64_t from, int64_t number, double weight) {
    for (int64_t at = from; at < from + number; ++at) {
      const int64_t first = domain.first + at * step;
      tiles.push_back({Span{first, first + step - 1} & domain, weight});
    }
  };
  if (count <= 4 * each) {
    add(0, count, 1);
  } else {
    add(0, each, 1);
    add(count / 2 - each, 2 * each,
        static_cast<double>(count - 2 * each) / static_cast<double>(2 * each));
    add(count - each, each, 1);
  }
  return tiles;
}

}  // namespace

Group::Group(const StageGraph& graph, size_t first, size_t last) : graph_(graph) {
  add_members(first, last);
  choose_axes();
  follow_axes();
  find_periods();
  std::vector<Span> everything;
  for (const GroupAxis& axis : axes_) everything.push_back(axis.domain);
  Boxes boxes;
  for (const Member& member : members_) boxes.emplace_back(member.follows.size());
  propagate(everything, kEveryDimension, boxes);
  for (size_t at = 0; at < members_.size(); ++at) {
    Member& member = members_[at];
    member.whole = boxes[at];
    double fixed = 1;
    bool is_open = false;
    for (size_t d = 0; d < member.whole.size(); ++d) {
      member.elements *= static_cast<double>(member.whole[d].size());
      if ((member.follows[d] & ~kOpen) == 0) fixed *= static_cast<double>(member.whole[d].size());
      is_open |= (member.follows[d] & kOpen) != 0 && graph.values[member.value].is_symbolic(d);
    }
    fixed_.total.push_back(fixed);
    fixed_.largest.push_back(is_open ? INFINITY : fixed);
  }
  measure_single_runs();

  for (size_t axis = 0; anchor_ && axis < axes_.size(); ++axis) {
    const Member& anchor = members_[*anchor_];
    const auto found = std::ranges::find(anchor.follows, bit(axis));
    if (axes_[axis].reduces || found == anchor.follows.end()) continue;
    std::vector<int64_t> steps(axes_.size());
    steps[axis] = 1;
    Footprints cut;
    measure(steps, cut);
    const size_t d = found - anchor.follows.begin();
    if (cut.total[*anchor_] == anchor.elements &&
        anchor.whole[d].size() == axes_[axis].domain.size())
      axes_[axis].in_anchor = anchor.stage->axes[d];
  }
}

void Group::add_members(size_t first, size_t last) {
  const auto add = [&](size_t value, const Stage* stage) {
    members_.push_back({.value = value, .stage = stage});
    members_.back().element_bytes = graph_.values[value].element_bytes();
    members_.back().steps = stage != nullptr ? stage->steps() : 1;
  };
  const auto is_inside = [&](const Value& value) {
    return value.writer && *value.writer >= first && *value.writer < last;
  };
  for (size_t at = last + 1; at-- > first;) {
    add(graph_.stages[at].output, &graph_.stages[at]);
    for (const Reading& reading : graph_.stages[at].readings) {
      const Value& value = graph_.values[reading.value];
      if (!is_inside(value) && *std::ranges::lower_bound(value.readers, first) == at)
        add(reading.value, nullptr);
    }
  }
  for (size_t at = 0; at < members_.size(); ++at) {
    if (members_[at].stage == nullptr) continue;
    for (const Reading& reading : members_[at].stage->readings) {
      std::ranges::find(members_.rbegin(), members_.rend(), reading.value, &Member::value)
          ->uses.push_back({at, &reading});
    }
  }
}

void Group::choose_axes() {
  const Stage& sink = *members_[0].stage;
  const auto add = [&](const Stage& stage, size_t axis, size_t position, bool reduces) {
    if (stage.pattern.axes[axis].extent.is_constant(1)) return;
    axes_.push_back(
        {stage.domain[axis], !stage.pattern.axes[axis].is_constant(), position, reduces});
  };
  for (size_t d = 0; d < sink.axes.size(); ++d) {
    if (sink.axes[d]) add(sink, *sink.axes[d], d, false);
  }
  // The nearest contraction, or else the longest reduction.
  for (size_t at = 0; at < members_.size(); ++at) {
    if (members_[at].stage == nullptr || !members_[at].stage->pattern.has_init) continue;
    const bool contracts = members_[at].stage->pattern.kind == Kind::contraction;
    if (contracts || members_[at].steps > (anchor_ ? members_[*anchor_].steps : 1)) anchor_ = at;
    if (contracts) break;
  }
  if (!anchor_) return;
  const Stage& anchor = *members_[*anchor_].stage;
  for (const size_t axis : anchor.pattern.reduced_axes()) add(anchor, axis, axis, true);
}

void Group::follow_axes() {
  std::vector<std::vector<uint64_t>> of_axes(members_.size());
  for (size_t at = 0; at < members_.size(); ++at) {
    Member& member = members_[at];
    member.follows.resize(graph_.values[member.value].shape.size());
    for (size_t axis = 0; at == 0 && axis < axes_.size(); ++axis) {
      if (!axes_[axis].reduces) member.follows[axes_[axis].position] = bit(axis);
    }
    for (const Member::Use& use : member.uses) {
      const std::vector<Axis>& axes = members_[use.member].stage->pattern.axes;
      for (size_t d = 0; d < member.follows.size(); ++d) {
        for (const Expr& index : use.reading->indices[d]) {
          if (!index.is_pure()) member.follows[d] |= kOpen;
          for (size_t axis = 0; axis < axes.size(); ++axis) {
            if (uses(index, axes[axis].var)) member.follows[d] |= of_axes[use.member][axis];
          }
        }
      }
    }
    for (uint64_t joined : member.follows) {
      joined &= ~kOpen;
      for (const uint64_t bundle : bundles_) joined |= (bundle & joined) != 0 ? bundle : 0;
      std::erase_if(bundles_, [&](uint64_t bundle) { return (bundle & joined) != 0; });
      if (joined != 0) bundles_.push_back(joined);
    }
    if (member.stage == nullptr) continue;
    for (const Axis& axis : member.stage->pattern.axes)
      of_axes[at].push_back(axis.is_constant() ? 0 : kOpen);
    for (size_t d = 0; d < member.follows.size(); ++d) {
      if (member.stage->axes[d]) of_axes[at][*member.stage->axes[d]] = member.follows[d];
    }
    for (size_t axis = 0; at == anchor_ && axis < axes_.size(); ++axis) {
      if (axes_[axis].reduces) of_axes[at][axes_[axis].position] = bit(axis);
    }
  }
  // An axis that no index uses still repeats whatever is inside its loop.
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (std::ranges::none_of(bundles_, [&](uint64_t bundle) { return (bundle & bit(axis)) != 0; }))
      bundles_.push_back(bit(axis));
  }
}

void Group::find_periods() {
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    std::vector<int64_t> periods(members_.size(), 1);
    for (size_t at = 0; at < members_.size(); ++at) {
      for (const Member::Use& use : members_[at].uses) {
        for (size_t d = 0; d < members_[at].follows.size(); ++d) {
          if ((members_[at].follows[d] & bit(axis)) == 0) continue;
          for (const Expr& index : use.reading->indices[d]) {
            const int64_t period = std::lcm(periods[at], periods[use.member] * divisor_in(index));
            if (period <= kMaxPeriod) periods[at] = period;
          }
        }
      }
      axes_[axis].period = std::max(axes_[axis].period, periods[at]);
    }
  }
}

void Group::measure_single_runs() {
  for (Member& member : members_) {
    if (member.uses.size() != 1) continue;
    const Value& value = graph_.values[member.value];
    const Stage& reader = *members_[member.uses[0].member].stage;
    for (size_t d = 0; d < value.shape.size(); ++d) {
      const std::vector<Expr>& indices = member.uses[0].reading->indices[d];
      const Span widths = widths_of(indices, reader);
      const auto widest = static_cast<double>(std::min(widths.last, value.shape[d]));
      member.for_one_run *= widest;
      const bool is_open =
          value.is_symbolic(d) && (widths.size() > kMaxWavering || !move_together(indices, reader));
      member.most_for_one_run *= is_open ? INFINITY : widest;
    }
  }
}

std::vector<Span> Group::runs_of(size_t member, std::span<const Span> box,
                                 std::span<const Span> tile) const {
  const Stage& stage = *members_[member].stage;
  std::vector<Span> runs = stage.domain;
  for (size_t d = 0; d < box.size(); ++d) {
    if (box[d].empty()) return {};
    if (stage.axes[d]) runs[*stage.axes[d]] = box[d];
  }
  for (size_t axis = 0; member == anchor_ && axis < axes_.size(); ++axis) {
    if (axes_[axis].reduces) runs[axes_[axis].position] = tile[axis];
  }
  return runs;
}

void Group::propagate(std::span<const Span> tile, uint64_t bundle, Boxes& boxes) const {
  std::ranges::fill(boxes[0], Span{0, 0});
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (!axes_[axis].reduces) boxes[0][axes_[axis].position] = tile[axis];
  }
  std::vector<std::vector<Span>> runs(members_.size());
  for (size_t at = 0; at < members_.size(); ++at) {
    const Member& member = members_[at];
    for (size_t d = 0; at > 0 && d < member.follows.size(); ++d) {
      if (bundle != kEveryDimension && (member.follows[d] & bundle) == 0) continue;
      const Span inside = {0, graph_.values[member.value].shape[d] - 1};
      Span& read = boxes[at][d] = Span();
      for (const Member::Use& use : member.uses) {
        const Stage& reader = *members_[use.member].stage;
        if (runs[use.member].size() != reader.domain.size()) continue;
        for (const Expr& index : use.reading->indices[d])
          read = read | (index_span(index, reader, runs[use.member]) & inside);
      }
    }
    if (member.stage != nullptr) runs[at] = runs_of(at, boxes[at], tile);
  }
}

Footprints Group::factors(uint64_t bundle, std::span<const int64_t> steps) const {
  std::vector<Span> tile;
  std::vector<size_t> cut;
  uint64_t open = 0;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    tile.push_back(axes_[axis].domain);
    if ((bundle & bit(axis)) == 0) continue;
    if (steps[axis] != 0) cut.push_back(axis);
    if (steps[axis] == 0 && axes_[axis].is_symbolic) open |= bit(axis);
  }
  std::vector<std::vector<SampledTile>> samples;
  for (const size_t axis : cut)
    samples.push_back(sample_tiles(axes_[axis].domain, steps[axis], cut.size() > 2 ? 1 : 4));

  Boxes boxes;
  for (const Member& member : members_) boxes.push_back(member.whole);
  Boxes widest = boxes;
  for (std::vector<Span>& box : widest) std::ranges::fill(box, Span{0, 0});
  Footprints found = {std::vector<double>(members_.size(), 1),
                      std::vector<double>(members_.size())};
  for (std::vector<size_t> place(cut.size());;) {
    double weight = 1;
    for (size_t at = 0; at < cut.size(); ++at) {
      tile[cut[at]] = samples[at][place[at]].span;
      weight *= samples[at][place[at]].weight;
    }
    propagate(tile, bundle, boxes);
    for (size_t at = 0; at < members_.size(); ++at) {
      double elements = weight;
      for (size_t d = 0; d < boxes[at].size(); ++d) {
        if ((members_[at].follows[d] & bundle) == 0) continue;
        elements *= static_cast<double>(boxes[at][d].size());
        if (boxes[at][d].size() > widest[at][d].size()) widest[at][d] = boxes[at][d];
      }
      found.total[at] += elements;
    }
    size_t digit = 0;
    while (digit < cut.size() && ++place[digit] == samples[digit].size()) place[digit++] = 0;
    if (digit == cut.size()) break;
  }
  for (size_t at = 0; at < members_.size(); ++at) {
    for (size_t d = 0; d < widest[at].size(); ++d) {
      const bool is_open =
          (members_[at].follows[d] & open) != 0 && graph_.values[members_[at].value].is_symbolic(d);
      found.largest[at] *= is_open ? INFINITY : static_cast<double>(widest[at][d].size());
    }
  }
  return found;
}

void Group::measure(std::span<const int64_t> steps, Footprints& footprints) const {
  footprints = fixed_;
  for (const uint64_t bundle : bundles_) {
    uint64_t key = bundle;
    for (uint64_t rest = bundle; rest != 0; rest &= rest - 1)
      key = (key ^ key >> 29) * 0x9e3779b97f4a7c15U +
            static_cast<uint64_t>(steps[std::countr_zero(rest)]);
    auto found = known_.find(key);
    if (found == known_.end()) found = known_.emplace(key, factors(bundle, steps)).first;
    for (size_t at = 0; at < members_.size(); ++at) {
      footprints.largest[at] *= found->second.largest[at];
      footprints.total[at] *= found->second.total[at];
    }
  }
}

}  // namespace loopwright::automatic::scratchpad
