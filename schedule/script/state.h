#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "schedule/legality/broken_loop.h"
#include "schedule/script/binding.h"
#include "schedule/script/call.h"
#include "schedule/script/shared_log.h"
#include "schedule/trace.h"

namespace loopwright {

/// What a Schedule holds, and the one path by which a step is applied and recorded.
class ScheduleState {
 public:
  ScheduleState(Module module, uint64_t seed);

  /// Runs a primitive. If that throws, nothing has changed, and the error names the call.
  Value apply(std::string_view primitive, Arguments arguments, const Location& location = {});
  /// Replays the steps in turn. `after_step` sees the state after each one.
  void replay(const Trace& trace, Callback<void(const Step&)> after_step);

  /// Sets whether a step that breaks a parallel, vectorized or bound loop is refused at once, and
  /// returns whether it was.
  bool check_each_step(bool checks) { return std::exchange(checks_each_step_, checks); }
  /// If such a loop has broken since `earlier`, throws the refusal of the step that did it.
  void check_loops_since(const ScheduleState& earlier, bool finished = false) const;

  /// The state that this one started from, with the intrinsics that it has now, for replaying its
  /// own trace: it checks no loop again.
  ScheduleState restarted() const;

  const Module& module() const { return module_; }
  const Function& function() const { return module_.functions[working_]; }
  const Function& original_function() const { return original_->functions[working_]; }
  const std::vector<LayoutChange>& layout_changes() const { return layout_changes_[working_]; }
  const Trace& trace() const { return steps_.trace(); }
  /// The loop or block that `handle` stands for, in whichever function has it.
  Stmt find(const Value& handle) const;

  void seed(uint64_t seed) { random_ = Random(seed); }
  void add_tensor_intrinsics(const TensorIntrinsics& intrinsics);

 private:
  Value run(const Primitive& primitive, const Value::List& arguments, const Location& location);
  size_t function_named(const std::string& name) const;
  /// The function that a call is about: the one it names, or that of its first handle.
  size_t function_for(const Primitive& primitive, const Value::List& arguments) const;
  std::optional<size_t> function_holding(const Value& value) const;

  /// An argument as the trace holds it. A handle that no step returned gets queries that do.
  Attribute encode(const Value& value, const Function& function);
  std::optional<size_t> result_number(const Value& value) const;
  size_t query_for(const Path& path, const Function& function);
  /// Numbers the handles in `value`, and appends their names.
  Value adopt(const Value& value, std::vector<std::string>& names);

  Module module_;
  std::shared_ptr<const Module> original_;
  size_t working_ = 0;
  std::vector<std::vector<LayoutChange>> layout_changes_;  ///< For each function.
  std::shared_ptr<const TensorIntrinsics> intrinsics_;
  Random random_;
  StepLog steps_;
  SharedLog<Value> results_;
  bool checks_each_step_ = true;
  LoopCheck loop_check_;  ///< What holds of all the steps so far.
  /// If set, a step that breaks a loop is taken, and its refusal is added here.
  std::vector<BrokenLoop>* breaks_ = nullptr;
};

}  // namespace loopwright
