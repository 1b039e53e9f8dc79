#include "schedule/schedule.h"

#include <set>

#include "ir/calls/callee.h"
#include "ir/json/json_format.h"
#include "ir/text.h"
#include "runtime/os/file.h"
#include "schedule/interactive.h"
#include "schedule/script/diff.h"
#include "schedule/script/reference.h"
#include "schedule/script/script.h"
#include "schedule/script/state.h"

namespace loopwright {

Schedule::Schedule(Function function, uint64_t seed)
    : Schedule(Module{{std::move(function)}}, seed) {}

Schedule::Schedule(Module module, uint64_t seed)
    : state_(std::make_unique<ScheduleState>(std::move(module), seed)) {}

Schedule::Schedule(const Schedule& other) : state_(std::make_unique<ScheduleState>(*other.state_)) {
  state_->check_each_step(true);  // It may outlive a call of together().
}

Schedule::Schedule(Schedule&& other) noexcept = default;

Schedule& Schedule::operator=(Schedule other) noexcept {
  state_.swap(other.state_);
  return *this;
}

Schedule::~Schedule() = default;

ScheduleState& state_of(const Schedule& schedule) { return *schedule.state_; }

const Function& Schedule::function() const& { return state_->function(); }

const Module& Schedule::module() const& { return state_->module(); }

Function Schedule::reference() const {
  Function result = state_->original_function();
  for (const LayoutChange& change : state_->layout_changes()) {
    result = with_parameter_layout(result, change);
  }
  result.facts = function().facts;
  // The sizes that the new shapes no longer show.
  for (const Param& param : std::span(function().params).subspan(result.params.size())) {
    result.params.push_back(param);
  }
  return result;
}

const Trace& Schedule::trace() const& { return state_->trace(); }

void Schedule::together(Callback<void()> steps) {
  StepGroup group(*this);
  steps();
  group.commit();
}

void Schedule::check_finished() const { state_->check_loops_since(state_->restarted(), true); }

void Schedule::apply(const Trace& trace) {
  // The trace may be this schedule's own, which grows.
  together([&] { state_->replay(Trace(trace), [](const Step&) {}); });
}

void Schedule::apply_text(std::string_view text, const std::string& file) {
  if (json_format::is_json(text)) return apply(trace_from_json(text, file));
  together([&] { run_script(*state_, text, file); });
}

void Schedule::apply_file(const std::string& path) {
  apply_text(read_file(path, kMaxProgramBytes), path == "-" ? "<stdin>" : path);
}

// Replaying, and not keeping every version, is what lets a schedule's memory stay linear.
std::string Schedule::describe_steps(bool colour) const {
  ScheduleState state = state_->restarted();
  Module before = state.module();
  std::string report;
  state.replay(trace(), [&](const Step& step) {
    const Module& now = state.module();
    std::vector<size_t> changed;
    std::set<std::string> names;
    for (size_t at = 0; at < before.functions.size(); ++at) {
      if (now.functions[at].root.same_as(before.functions[at].root)) continue;
      changed.push_back(at);
      names.insert(before.functions[at].name);
    }
    for (const size_t at : changed) {
      const Function& after = now.functions[at];
      const Function old = std::exchange(before.functions[at], after);
      bool only_relinked = false;
      for_each_call(after.root, [&](const Stmt&, const FunctionCall& call) {
        only_relinked = only_relinked || names.contains(call.function().name);
      });
      if (only_relinked) continue;
      const std::string place = step.location.known() ? "  # " + to_string(step.location) : "";
      report += fmt::format("{}{}{}{}{}\n", report.empty() ? "" : "\n", colour ? "\x1b[1m" : "",
                            to_text(step), place, colour ? "\x1b[0m" : "");
      report += diff_lines(to_text(old), to_text(after), colour);
    }
  });
  return report;
}

void Schedule::add_tensor_intrinsic(const std::string& name, TensorIntrinsic intrinsic) {
  add_tensor_intrinsics({{name, std::move(intrinsic)}});
}

void Schedule::add_tensor_intrinsics(const TensorIntrinsics& intrinsics) {
  state_->add_tensor_intrinsics(intrinsics);
}

void Schedule::seed(uint64_t seed) { state_->seed(seed); }

For Schedule::get(const LoopRef& loop) const { return *state_->find(loop).as<For>(); }

Block Schedule::get(const BlockRef& block) const { return *state_->find(block).as<Block>(); }

}  // namespace loopwright
