#pragma once

#include <string>
#include <unordered_set>

#include "auto/analysis/pattern.h"
#include "auto/explanation.h"

namespace loopwright::automatic {

/// What is at work on one function, and keeps account of its choices.
struct Planner {
  Schedule& schedule;
  const Sizes& hints;
  Explanation& explanation;
  std::string function;
  /// The temporaries that follow from constants alone. Patterns count them as constants.
  std::unordered_set<Buffer> precomputed = {};

  Pattern classify(const BlockRef& block) const;

  /// Takes all of `steps`, or none if one is refused, and notes which for the pattern's block. What
  /// the steps note of their own choices stands only if they are taken.
  bool attempt(const Pattern& pattern, const std::string& plan, Callback<void()> steps) const;
  /// Notes a plan that was taken, or with an `obstacle` one that was given up.
  void note(const Pattern& pattern, std::string plan, std::string obstacle = "") const;
};

}  // namespace loopwright::automatic
