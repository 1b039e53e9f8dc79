#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "arith/terms/knowledge.h"

namespace loopwright::arith {

/// Guesses points, and tests conditions by evaluating them there. Most questions that the facts do
/// not decide have so many counterexamples that this finds one far sooner than the solver.
class Probe {
 public:
  Probe(Knowledge& knowledge, std::span<const Condition> conditions)
      : knowledge_(knowledge), terms_(knowledge.terms()), conditions_(conditions) {}

  /// The objective at the guess of that number, if all the conditions hold there. Guess 0 is the
  /// corner of the intervals toward which the objective falls, and the others are scattered.
  std::optional<int64_t> guess(int number, const Linear& objective);
  /// The values of the leaves at the last guess.
  std::vector<std::pair<AtomId, int64_t>> point() const;

 private:
  // `lean` is 1 where a low value is wanted, and -1 where a high one is.
  bool holds(Condition condition);
  void solve_for_new_leaf(const Linear& value, int64_t wanted);
  int64_t value_of(const Linear& value, int lean);
  int64_t value_of(AtomId id, int lean);
  int64_t choose(AtomId leaf, int lean);
  int64_t compute(const Atom& atom, int lean);
  const int64_t* find(AtomId id) const;
  int64_t checked(Wide value);

  Knowledge& knowledge_;
  const Terms& terms_;
  std::span<const Condition> conditions_;
  absl::InlinedVector<std::pair<AtomId, int64_t>, 32> values_;
  int number_ = 0;
  int steps_ = 0;
  bool failed_ = false;  ///< Something could not be evaluated, so the guess counts for nothing.
};

}  // namespace loopwright::arith
