#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "schedule.h"

// What another language needs in order to take steps as a schedule file does.

namespace loopwright {

/// A call of a primitive, with its arguments as they were written.
struct WrittenStep {
  std::string primitive;
  Value::List positional = {};
  std::vector<std::pair<std::string, Value>> named = {};
  Location location = {};  ///< The trace keeps it, and errors give it.
};

Value take_step(Schedule& schedule, WrittenStep step);

/// How many indices a starred lambda takes as that parameter of the step, if the step says. Maps
/// that are not known yet may be given as numbers.
std::optional<size_t> starred_count(const Schedule& schedule, const WrittenStep& step,
                                    std::string_view parameter);

/// Schedule::together() for the steps that are taken while it lives. Unless commit() returns, they
/// are undone.
class StepGroup {
 public:
  explicit StepGroup(Schedule& schedule);
  StepGroup(const StepGroup&) = delete;
  StepGroup& operator=(const StepGroup&) = delete;
  ~StepGroup();

  void commit();

 private:
  Schedule& schedule_;
  std::unique_ptr<ScheduleState> before_;
  bool is_outermost_;
};

}  // namespace loopwright
