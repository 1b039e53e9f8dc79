#pragma once

// Decides conditions, and minimizes under them, by giving the solver one partition at a time.
//
// Every atom is a column, tied to its operands by its definition. What is a conjunction of linear
// constraints goes to the solver; each disjunction waits as a clause. Only when the solver's point
// breaks a clause is the problem split over that clause's alternatives, so a min or a guard that
// does not matter costs nothing. Products are refined in the same way, by the lemmas of products.h,
// and bitwise operations by those of bits.h.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "arith/terms/knowledge.h"

namespace loopwright::arith {

/// How hard a search tries.
struct Effort {
  int64_t steps;
  /// How often it may fix a factor's value to find a true point. With 0, which suits a caller that
  /// only wants to hear "none", it stops at the first point that it cannot rule out.
  int guesses;
  /// How many clauses it may split along one branch.
  int depth = 200;
  /// Whether a guessed point may answer, in place of the solver's, which is near zero.
  bool probes = true;
};

/// The facts that a search takes in.
enum class Reach : uint8_t {
  connected,  ///< Those that share leaves with the question, directly or through others.
  others,     ///< All but those, and not the question itself.
};

struct Outcome {
  /// No point has a smaller objective. It is kInfinity if there is no point.
  int64_t bound = kInfinity;
  /// The values of the leaves at the best point found, if any was.
  std::optional<std::vector<std::pair<AtomId, int64_t>>> point;
  /// The objective there; -kInfinity if it has no least value.
  int64_t value = kInfinity;
  int64_t steps = 0;  ///< That the search took.

  bool is_empty() const { return bound == kInfinity; }
  bool is_exact() const { return bound == value; }
};

/// Minimizes `objective` over the points that satisfy `condition` and the facts. It never throws.
Outcome search(Knowledge& knowledge, Condition condition, const Linear& objective, Effort effort,
               Reach reach = Reach::connected);

/// Whether guesses show that the facts let `value // divisor` take two values.
bool plainly_varies(Knowledge& knowledge, const Linear& value, int64_t divisor);

}  // namespace loopwright::arith
