#pragma once

#include <map>
#include <memory>
#include <set>

#include "auto/scratchpad/tiling_search.h"

// Cuts the stages into groups, and chooses the values that stay in the scope between those: a
// shortest path over the places to cut, with the set of such values as its state.

namespace loopwright::automatic::scratchpad {

using Residents = std::set<size_t>;

/// A group, or an irregular stage by itself.
struct Part {
  size_t first = 0;
  size_t last = 0;
  const Group* group = nullptr;
  Room room;
  int64_t left =
      0;  ///< The bytes beside the residents. The room is less if it has proved too tight.
  Residents before =
      {};  ///< Before the first part these are inputs, which are copied at the start.
};

class Partitioner {
 public:
  Partitioner(const StageGraph& graph, Scope scope) : graph_(graph), scope_(std::move(scope)) {}

  /// The parts from stage `first` on, where `held` is resident; at the start it is chosen too.
  /// Missing if some stage fits in no way.
  std::optional<std::vector<Part>> plan(int64_t capacity, size_t first = 0,
                                        const Residents& held = {});

  struct LeastCapacity {
    std::optional<int64_t> bytes;  ///< The least at which there is a plan.
    size_t obstacle = 0;           ///< If there is none, the first stage that no plan gets past.
  };
  LeastCapacity least_capacity();

  /// Later plans leave that much more room beside this group, or take more care with it.
  void note_excess(const Part& part, int64_t bytes);
  void note_refusal(const Part& part);

 private:
  struct Known {
    std::unique_ptr<Group> group;
    std::map<Room, double> costs = {};
    int64_t slack = 0;
    int refusals = 0;
  };
  struct Way {
    double cost = 0;
    Part part = {};
  };
  using Ways = std::map<Residents, Way>;

  Known& known(size_t first, size_t last);
  bool may_stay(size_t value) const;
  bool may_join(size_t stage, size_t last) const;
  bool is_cut_worth_trying(size_t stage) const;
  int64_t bytes_of(const Residents& values) const;
  Ways starts(int64_t capacity) const;
  Room room_for(const Known& entry, const Residents& held, int64_t capacity) const;
  void reach(size_t start, size_t last, bool stays, int64_t capacity, std::vector<Ways>& ways);
  void thin_out(Ways& ways) const;

  const StageGraph& graph_;
  Scope scope_;

  std::map<std::pair<size_t, size_t>, Known> known_;
};

}  // namespace loopwright::automatic::scratchpad
