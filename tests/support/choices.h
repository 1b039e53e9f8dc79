#pragma once

#include <absl/strings/str_replace.h>

#include <limits>
#include <random>

#include "support/run.h"

// Reductions over floats in many spellings, and rows that hold NaN and infinities.

namespace loopwright::choices {

struct Spelling {
  const char* name;
  const char* start;   ///< Of `top`.
  const char* update;  ///< Of `top` and `at`, from `x` and its position `k`. A ";" ends a line.
  bool is_lawful;      ///< With NaN too.
};

inline constexpr const char* kLowest = "T.min_value('$type')";
inline constexpr const char* kMinusInfinity = "T.$type('-inf')";
inline constexpr const char* kKeepsUnlessLess =
    "c = $top >= $x; $at = T.Select(c, $at, k); $top = T.Select(c, $top, $x)";
inline constexpr const char* kTakesGreater =
    "c = $x > $top; $at = T.if_then_else(c, k, $at); $top = T.if_then_else(c, $x, $top)";
inline constexpr const char* kGreaterAndMax =
    "$at = T.Select($x > $top, k, $at); $top = T.max($top, $x)";

inline constexpr Spelling kSpellings[] = {
    {"keeps_unless_less", kLowest, kKeepsUnlessLess, false},
    {"keeps_unless_less_from_infinity", kMinusInfinity, kKeepsUnlessLess, false},
    {"keeps_unless_less_from_data", "X[i, 0]", kKeepsUnlessLess, false},
    {"takes_greater", kLowest, kTakesGreater, true},
    {"takes_greater_from_infinity", kMinusInfinity, kTakesGreater, true},
    {"takes_greater_from_data", "X[i, 0]", kTakesGreater, true},
    {"greater_and_max", kMinusInfinity, kGreaterAndMax, true},
    {"greater_and_max_from_data", "X[i, 0]", kGreaterAndMax, false},
    {"at_least_and_max", kLowest, "$at = T.Select($top >= $x, $at, k); $top = T.max($top, $x)",
     false},
    {"less_and_min", "T.max_value('$type')",
     "$at = T.Select($x < $top, k, $at); $top = T.min($x, $top)", true},
    {"lowest_position_wins", kLowest,
     "$at = T.Select($top > $x or $top == $x and $at < k, $at, k); "
     "$top = T.Select($top > $x, $top, $x)",
     false},
    {"first_nan_wins", kMinusInfinity,
     "c = $top >= $x or $top != $top; $at = T.Select(c, $at, k); $top = T.Select(c, $top, $x)",
     true},
    {"last_nan_wins", kMinusInfinity,
     "c = T.isnan($x) or $x > $top; $at = T.Select(c, k, $at); $top = T.Select(c, $x, $top)", true},
    {"nested_selects", kLowest,
     "$at = T.Select(T.isnan($top), $at, T.Select($x <= $top, $at, k)); "
     "$top = T.Select(T.isnan($top), $top, T.Select($x <= $top, $top, $x))",
     true},
    {"choice_and_count", kLowest, "$top = T.Select($top > $x, $top, $x); $at = $at + 1", false},
    {"max_and_count", kLowest, "$top = T.max($top, $x); $at = $at + 1", true},
};

/// Reduces each row of X to `top` and, if the update mentions it, `at`.
inline Function reduce_rows(const Spelling& spelling, int rows, int columns,
                            const std::string& type = "float32") {
  const bool has_at = std::string_view(spelling.update).find("$at") != std::string_view::npos;
  const std::string outline = absl::StrReplaceAll(
      R"(@T.prim_func
def pick(X: T.Buffer(($rows, $columns), "$type"), top: T.Buffer(($rows,), "$type"), at: T.Buffer(($rows,), "int32")):
    for row, column in T.grid($rows, $columns):
        with T.block("pick"):
            i, k = T.axis.remap("SR", [row, column])
            with T.init():
                $top = $start
                $first
            $update
)",
      {{"$start", spelling.start},
       {"$first", has_at ? "$at = -1" : ""},
       {"$update", absl::StrReplaceAll(spelling.update, {{"; ", "\n            "}})}});
  return parse_function(absl::StrReplaceAll(outline, {{"$rows", std::to_string(rows)},
                                                      {"$columns", std::to_string(columns)},
                                                      {"$type", type},
                                                      {"$top", "top[i]"},
                                                      {"$at", "at[i]"},
                                                      {"$x", "X[i, k]"}}));
}

/// Arguments whose rows have many ties. In turn they have no NaN, a few, many, or nothing but NaN
/// and minus infinity.
inline std::vector<ParamValue> awkward_rows(const Function& function, unsigned seed = 0) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kValues[] = {-kInfinity, -2, -1, 1, 2, kInfinity};
  std::vector<ParamValue> arguments = seeded_arguments(function);
  Tensor& x = std::get<Tensor>(arguments[0]);
  const int64_t columns = x.shape()[1];
  std::mt19937 random(seed);
  for (int64_t at = 0; at < x.size(); ++at) {
    const int64_t row = at / columns + seed;
    const int64_t nan_period[] = {0, columns, 3, 2};
    const bool is_nan = row % 4 != 0 && random() % nan_period[row % 4] == 0;
    const double number = kValues[row % 4 == 3 ? 0 : random() % (1 + row / 4 % 6)];
    x.set(at, Scalar::from_float(x.dtype(), is_nan ? kNan : number));
  }
  return arguments;
}

inline Outputs interpret_awkward_rows(const Function& function, unsigned seed = 0) {
  const std::vector<ParamValue> arguments = awkward_rows(function, seed);
  return outputs_of(function, arguments, interpret(function, arguments));
}

}  // namespace loopwright::choices
