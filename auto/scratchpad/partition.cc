#include "auto/scratchpad/partition.h"

#include <algorithm>

#include "transforms/memory/arena.h"

namespace loopwright::automatic::scratchpad {
namespace {

constexpr size_t kMaxGroupStages = 24;
/// Up to this many stages, every group gets the thorough search, and every cut is tried.
constexpr size_t kFewStages = 4;
constexpr size_t kManyStages = 16;
constexpr size_t kMaxWays = 6;

constexpr size_t kMaxResidentInputs = 3;
/// A group that is refused this often is not tried again.
constexpr int kMaxRefusals = 4;

/// What shorter groups with the same last stage moved beyond their least, and in how many bytes. A
/// longer one in no more room will hardly do better.
class Excesses {
 public:
  void add(int64_t bytes, double excess) { pending_.emplace_back(bytes, excess); }
  void lengthen() {
    known_.insert(known_.end(), pending_.begin(), pending_.end());
    pending_.clear();
  }
  double in(int64_t bytes) const {
    double most = 0;
    for (const auto& [room, excess] : known_) most = std::max(most, room >= bytes ? excess : 0);
    return 0.9 * most;
  }

 private:
  std::vector<std::pair<int64_t, double>> known_;
  std::vector<std::pair<int64_t, double>> pending_;
};

}  // namespace

Partitioner::Known& Partitioner::known(size_t first, size_t last) {
  Known& entry = known_[{first, last}];
  if (!entry.group) entry.group = std::make_unique<Group>(graph_, first, last);
  return entry;
}

bool Partitioner::may_stay(size_t value) const {
  const Value& own = graph_.values[value];
  if (own.is_pinned && !own.is_input) return false;
  for (size_t d = 0; d < own.shape.size(); ++d) {
    if (own.is_symbolic(d)) return false;
  }
  return !own.readers.empty() && own.bytes() < 1e18 &&
         std::all_of(graph_.stages.begin() + static_cast<ptrdiff_t>(own.writer.value_or(0)),
                     graph_.stages.begin() + static_cast<ptrdiff_t>(own.last_use),
                     [](const Stage& stage) { return stage.is_regular; });
}

bool Partitioner::may_join(size_t stage, size_t last) const {
  if (!graph_.stages[stage].is_regular || last - stage >= kMaxGroupStages) return false;
  const Value& value = graph_.values[graph_.stages[stage].output];
  return stage == last || (!value.is_pinned && !value.is_patched && value.last_use <= last);
}

/// A long program is not cut between sums and the stage that narrows them.
bool Partitioner::is_cut_worth_trying(size_t stage) const {
  if (graph_.stages.size() <= kManyStages || stage + 1 == graph_.stages.size()) return true;
  const Stage& next = graph_.stages[stage + 1];
  if (!next.is_regular || !may_join(stage, stage + 1)) return true;
  const Value& own = graph_.values[graph_.stages[stage].output];
  const Value& narrowed = graph_.values[next.output];
  return next.pattern.kind != Kind::elementwise || narrowed.shape != own.shape ||
         narrowed.bytes() > own.bytes();
}

int64_t Partitioner::bytes_of(const Residents& values) const {
  int64_t total = 0;
  for (const size_t value : values) {
    const auto bytes = static_cast<int64_t>(std::ceil(graph_.values[value].bytes()));
    const int64_t unit = arena_alignment(bytes);
    total = std::min(total + (bytes + unit - 1) / unit * unit, Span::kFar);
  }
  return total;
}

/// With each choice among the inputs that several stages read.
Partitioner::Ways Partitioner::starts(int64_t capacity) const {
  std::vector<size_t> shared;
  for (size_t at = 0; at < graph_.values.size(); ++at) {
    const Value& value = graph_.values[at];
    if (value.is_input && value.readers.size() > 1 && value.buffer.scope() != scope_ &&
        may_stay(at) && bytes_of({at}) < capacity) {
      shared.push_back(at);
    }
  }
  std::ranges::stable_sort(shared, std::greater(), [&](size_t at) {
    return graph_.values[at].bytes() * static_cast<double>(graph_.values[at].readers.size() - 1);
  });
  Ways ways = {{{}, {}}};
  for (size_t count = 0; count < shared.size(); ++count) {
    // The smaller ones are taken all or none.
    const Ways earlier = count < kMaxResidentInputs
                             ? ways
                             : Ways{*std::ranges::max_element(
                                   ways, {}, [](const auto& way) { return way.first.size(); })};
    for (auto [held, way] : earlier) {
      Residents more = held;
      more.insert(shared[count]);
      // Among equals, a plan that holds less is simpler.
      if (bytes_of(more) < capacity)
        ways[more].cost = way.cost + graph_.values[shared[count]].bytes() + 0.5;
    }
  }
  return ways;
}

Room Partitioner::room_for(const Known& entry, const Residents& held, int64_t capacity) const {
  Room room = {.bytes = capacity - bytes_of(held) - entry.slack,
               .caution = static_cast<Room::Caution>(entry.refusals)};
  for (const Member& member : entry.group->members()) {
    const Value& value = graph_.values[member.value];
    const bool is_given_there = value.is_pinned && value.buffer.scope() == scope_ && !value.writer;
    room.resident.push_back(held.contains(member.value) || is_given_there);
  }
  return room;
}

/// Finds the ways that end with stage `last`, whose value `stays` or goes to main memory.
void Partitioner::reach(size_t start, size_t last, bool stays, int64_t capacity,
                        std::vector<Ways>& ways) {
  const Effort effort = graph_.stages.size() <= kFewStages ? Effort::thorough : Effort::estimate;
  const size_t output = graph_.stages[last].output;
  const bool is_rewritten = graph_.values[output].writer != last;
  Excesses excesses;
  for (size_t first = last + 1; first-- > start && may_join(first, last); excesses.lengthen()) {
    for (const auto& [before, way] : ways[first]) {
      if (is_rewritten && stays != before.contains(output)) continue;
      Residents held = before;
      if (stays) held.insert(output);
      const int64_t left = capacity - bytes_of(held);
      if (left < 0 || !std::isfinite(excesses.in(left))) continue;
      Known& entry = known(first, last);
      if (entry.refusals >= kMaxRefusals) continue;
      const Room room = room_for(entry, held, capacity);
      std::erase_if(held, [&](size_t value) { return graph_.values[value].last_use <= last; });
      const auto rival = ways[last + 1].find(held);
      const double best = rival == ways[last + 1].end() ? INFINITY : rival->second.cost;
      const double least = least_moved(*entry.group, room);
      if (way.cost + least + excesses.in(left) >= best * (1 - 1e-5)) continue;

      const auto [cost, is_new] = entry.costs.try_emplace(room);
      if (is_new) cost->second = best_layout(*entry.group, room, effort).cost;
      // A stage may fit only with its producer inlined.
      if (entry.slack == 0 && entry.refusals == 0 &&
          (std::isfinite(cost->second) || last - first > 2))
        excesses.add(left, cost->second - least);
      if (way.cost + cost->second < best)
        ways[last + 1][held] = {way.cost + cost->second,
                                {first, last, entry.group.get(), room, left, before}};
    }
  }
}

/// Keeps the most promising, and the one that holds least.
void Partitioner::thin_out(Ways& ways) const {
  const auto outlook = [&](const auto& way) {
    return way.second.cost - static_cast<double>(bytes_of(way.first));
  };
  while (ways.size() > kMaxWays) {
    const auto lightest =
        std::ranges::min_element(ways, {}, [&](const auto& way) { return bytes_of(way.first); });
    ways.erase(std::ranges::max_element(
        ways, {}, [&](const auto& way) { return &way == &*lightest ? -INFINITY : outlook(way); }));
  }
}

std::optional<std::vector<Part>> Partitioner::plan(int64_t capacity, size_t first,
                                                   const Residents& held) {
  const size_t count = graph_.stages.size();
  std::vector<Ways> ways;
  for (const bool tries_every_cut : {false, true}) {
    ways.assign(count + 1, {});
    ways[first] = first == 0 ? starts(capacity) : Ways{{held, {}}};
    for (size_t last = first; last < count; ++last) {
      if (!graph_.stages[last].is_regular) {
        if (const auto way = ways[last].find({}); way != ways[last].end())
          ways[last + 1][{}] = {way->second.cost, {last, last, nullptr, {capacity}}};
      } else if (tries_every_cut || is_cut_worth_trying(last)) {
        reach(first, last, false, capacity, ways);
        if (may_stay(graph_.stages[last].output)) reach(first, last, true, capacity, ways);
        thin_out(ways[last + 1]);
      }
    }
    if (ways[count].contains({})) break;
  }
  if (!ways[count].contains({})) return std::nullopt;
  std::vector<Part> parts;
  for (size_t end = count; end > first; end = parts.back().first)
    parts.push_back(ways[end].at(parts.empty() ? Residents() : parts.back().before).part);
  std::ranges::reverse(parts);
  return parts;
}

Partitioner::LeastCapacity Partitioner::least_capacity() {
  constexpr size_t kLongest = 4;
  std::vector<double> least(graph_.stages.size() + 1, INFINITY);
  least[0] = 0;
  for (size_t last = 0; last < graph_.stages.size(); ++last) {
    if (!graph_.stages[last].is_regular) least[last + 1] = least[last];
    for (size_t first = last + 1;
         first-- > 0 && last - first < kLongest && may_join(first, last);) {
      const Known& entry = known(first, last);
      if (entry.refusals >= kMaxRefusals) continue;
      const double own =
          least_room(*entry.group, room_for(entry, {}, 0)) + static_cast<double>(entry.slack);
      least[last + 1] = std::min(least[last + 1], std::max(least[first], own));
    }
  }
  size_t reached = graph_.stages.size();
  while (least[reached] >= 1e18) --reached;
  if (reached < graph_.stages.size()) return {.obstacle = reached};
  return {static_cast<int64_t>(least.back())};
}

void Partitioner::note_excess(const Part& part, int64_t bytes) {
  Known& entry = known(part.first, part.last);
  entry.slack = std::min(entry.slack + bytes, Span::kFar);
}

void Partitioner::note_refusal(const Part& part) { ++known(part.first, part.last).refusals; }

}  // namespace loopwright::automatic::scratchpad
