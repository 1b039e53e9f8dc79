#include "schedule/interactive.h"

#include "schedule/script/script.h"
#include "schedule/script/state.h"

namespace loopwright {

Value take_step(Schedule& schedule, WrittenStep step) {
  return state_of(schedule).apply(
      step.primitive, {std::move(step.positional), std::move(step.named)}, step.location);
}

std::optional<size_t> starred_count(const Schedule& schedule, const WrittenStep& step,
                                    std::string_view parameter) {
  const Primitive& primitive = find_primitive(step.primitive);
  const Value::List values = bind_arguments(primitive, {step.positional, step.named});
  for (const Parameter& declared : primitive.parameters) {
    if (declared.name == parameter)
      return index_count(state_of(schedule), primitive, values, declared.indices_from);
  }
  return std::nullopt;
}

StepGroup::StepGroup(Schedule& schedule)
    : schedule_(schedule),
      before_(std::make_unique<ScheduleState>(state_of(schedule))),
      is_outermost_(state_of(schedule).check_each_step(false)) {}

StepGroup::~StepGroup() {
  if (before_) state_of(schedule_) = std::move(*before_);
}

void StepGroup::commit() {
  if (is_outermost_) state_of(schedule_).check_loops_since(*before_);
  state_of(schedule_).check_each_step(is_outermost_);
  before_.reset();
}

}  // namespace loopwright
