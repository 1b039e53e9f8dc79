#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "ir/equal.h"
#include "ir/text.h"
#include "schedule/schedule.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {

/// Reads a function that is written without its decorator.
inline Function program(std::string_view text) {
  return parse_function("@T.prim_func\n" + std::string(text.substr(text.find("def "))));
}

inline Schedule scheduled(const Function& function, std::string_view steps) {
  Schedule schedule(function);
  schedule.apply_text(steps, "steps.py");
  return schedule;
}

/// Checks that `schedule` keeps the results of `function` at each of `sizes`, that its function
/// reads back from text, and that its trace replays from both formats.
inline void expect_sound(const Function& function, const Schedule& schedule,
                         const std::vector<Sizes>& sizes = {{}},
                         const InterpreterOptions& options = {}) {
  for (const Sizes& size : sizes) {
    EXPECT_TRUE(same_results(schedule.reference(), schedule.function(), size, options))
        << testing::PrintToString(size);
  }
  EXPECT_TRUE(structural_equal(parse_function(to_text(schedule.function())), schedule.function()));
  for (const std::string& trace : {to_text(schedule.trace()), to_json(schedule.trace())}) {
    EXPECT_TRUE(structural_equal(scheduled(function, trace).function(), schedule.function()))
        << trace;
  }
}

/// Applies `steps`, checks them with expect_sound(), and returns the text of the result.
inline std::string accepted(const Function& function, std::string_view steps,
                            const std::vector<Sizes>& sizes = {{}},
                            const InterpreterOptions& options = {}) {
  SCOPED_TRACE(steps);
  try {
    const Schedule schedule = scheduled(function, steps);
    expect_sound(function, schedule, sizes, options);
    return to_text(schedule.function());
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
    return {};
  }
}

/// Succeeds if `steps` are refused with a report that contains `parts`, and change nothing.
inline testing::AssertionResult refused(const Function& function, std::string_view steps,
                                        std::initializer_list<std::string_view> parts,
                                        ErrorCode code = ErrorCode::refused) {
  Schedule schedule(function);
  testing::AssertionResult result =
      throws([&] { schedule.apply_text(steps, "steps.py"); }, code, parts);
  if (!result) return result << "\n" << to_text(schedule.function());
  if (schedule.function().root.same_as(function.root) && schedule.trace().steps.empty())
    return result;
  return testing::AssertionFailure() << "the schedule changed";
}

}  // namespace loopwright
