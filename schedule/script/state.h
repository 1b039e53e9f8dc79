#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "schedule/draft/module_draft.h"
#include "schedule/legality/broken_loop.h"
#include "schedule/script/binding.h"
#include "schedule/script/call.h"
#include "schedule/script/shared_log.h"
#include "schedule/trace.h"

namespace loopwright {

/// What a Schedule holds, and the one path by which a step is applied and recorded.
class ScheduleState {
 public:
  /// A step on a function whose root has more than `small` statements sees an excerpt of it.
  ScheduleState(Module module, uint64_t seed, size_t small = 64);

  /// Runs a primitive. If that throws, nothing has changed, and the error names the call.
  Value apply(std::string_view primitive, Arguments arguments, const Location& location = {});
  /// Replays the steps in turn. `after_step` sees the state after each one.
  void replay(const Trace& trace, Callback<void(const Step&)> after_step) {
    replay(trace, 0, after_step);
  }

  /// Sets whether a step that breaks a parallel, vectorized or bound loop is refused at once, and
  /// returns whether it was.
  bool check_each_step(bool checks) { return std::exchange(checks_each_step_, checks); }
  /// If such a loop has broken since `earlier`, throws the refusal of the step that did it.
  void check_loops_since(const ScheduleState& earlier, bool finished = false) const;

  /// The state that this one started from, with the intrinsics that it has now, for replaying its
  /// own trace: it checks no loop again.
  ScheduleState restarted() const;

  /// These two cost as much as the functions are long, once after each change.
  const Module& module() const;
  const Function& function() const { return function(working_); }
  const Function& function_named(const std::string& name) const {
    return function(position_of(name));
  }
  /// An excerpt of function(), in which a question about the loop or block and the storage that it
  /// uses has the same answer. For None, it has at least the sizes, the scalars and the facts.
  std::shared_ptr<const Function> around(const Value& handle) const;
  /// Whether the name of a block stands for it alone.
  bool is_named_alone(const BlockRef& block) const;
  const Function& original_function() const { return original_->functions[working_]; }
  std::vector<LayoutChange> layout_changes() const { return drafts_.layout_changes(working_); }
  const Trace& trace() const { return steps_.trace(); }
  /// The loop or block that `handle` stands for, in whichever function has it. The path starts at
  /// the root of an excerpt.
  Path path_to(const Value& handle) const;
  Stmt find(const Value& handle) const { return path_to(handle).back(); }

  void seed(uint64_t seed) { random_ = Random(seed); }
  void add_tensor_intrinsics(const TensorIntrinsics& intrinsics);

 private:
  /// The functions that have been asked for. A copy starts with none.
  struct Assembled {
    Assembled() = default;
    Assembled(const Assembled& /*other*/) {}
    Assembled& operator=(const Assembled& /*other*/) { return *this; }  // NOLINT
    ~Assembled() = default;

    Module module;
    std::vector<uint64_t> versions;
  };

  const Function& function(size_t at) const;
  /// If this state has `known` results, the steps are its own next ones, and may use those.
  void replay(const Trace& trace, size_t known, Callback<void(const Step&)> after_step);
  /// Runs the primitive on as much of the function at `target` as it concerns.
  Call call_on_excerpt(const Primitive& primitive, const Value::List& arguments, size_t target);
  Value run(const Primitive& primitive, const Value::List& arguments, const Location& location);
  size_t position_of(const std::string& name) const;
  /// The function that a call is about: the one it names, or that of its first handle.
  size_t function_for(const Primitive& primitive, const Value::List& arguments) const;
  std::optional<size_t> function_holding(const Value& value) const;

  /// An argument as the trace holds it. A handle that no step returned gets queries that do.
  Attribute encode(const Value& value, const Function& function);
  std::optional<size_t> result_number(const Value& value) const;
  size_t query_for(const Path& path, const std::string& function);
  /// Numbers the handles in `value`, and appends their names.
  Value adopt(const Value& value, std::vector<std::string>& names);

  std::shared_ptr<const Module> original_;
  size_t small_;
  mutable ModuleDraft drafts_;  ///< A question may change what they show.
  mutable Assembled assembled_;
  size_t working_ = 0;
  std::shared_ptr<const TensorIntrinsics> intrinsics_;
  Random random_;
  StepLog steps_;
  SharedLog<Value> results_;
  /// Numbers of results, by the identity of the loop or block.
  using Listing = std::unordered_map<const void*, size_t>;
  /// What query_for() last got of a root's blocks, and of its loops.
  std::shared_ptr<const Listing> listed_blocks_;
  std::shared_ptr<const Listing> listed_loops_;
  bool checks_each_step_ = true;
  LoopCheck loop_check_;  ///< What holds of all the steps so far.
  /// If set, a step that breaks a loop is taken, and its refusal is added here.
  std::vector<BrokenLoop>* breaks_ = nullptr;
};

class Schedule;
/// For the library's own use.
ScheduleState& state_of(const Schedule& schedule);

}  // namespace loopwright
