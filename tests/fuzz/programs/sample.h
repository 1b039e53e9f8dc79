#pragma once

#include <string>
#include <vector>

#include "fuzz/programs/draft.h"
#include "ir/interpreter.h"

namespace loopwright::fuzz {

/// A random program, with data and what the interpreter makes of them.
struct Sample {
  struct Run {
    Sizes sizes;
    std::vector<ParamValue> arguments;
    std::vector<ParamValue> expected;
  };

  /// The samples of this many seeds in a row share no names.
  static constexpr int kMaxTogether = 26;

  /// Writes the program. Nothing of the library has run yet.
  Sample(uint64_t own_seed, bool respells);

  /// Parses the program and interprets it.
  void prepare();
  /// Throws Error(check_failed) unless `actual` is what the run should leave. Only what comes of
  /// math functions may differ at all, but for the signs of zeros and NaNs.
  void compare(const Run& run, std::span<const ParamValue> actual) const;

  uint64_t seed;
  std::string text;
  std::vector<Array> params;
  Sizes hints;
  /// Every sample has this many: its greatest sizes, smaller ones, and ones from 0 to 2.
  static constexpr size_t kRuns = 3;
  std::vector<Run> runs;
  Function function;
};

}  // namespace loopwright::fuzz
