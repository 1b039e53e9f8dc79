#include "auto/analysis/callees.h"

#include <algorithm>
#include <map>

#include "ir/calls/binding.h"
#include "ir/calls/callee.h"
#include "ir/text.h"
#include "schedule/script/state.h"

namespace loopwright::automatic {
namespace {

/// More calls than this in a loop are better run as the threads of one kernel than one by one.
constexpr int64_t kMaxLaunchingCalls = 256;

struct CalleePlan {
  Sizes hints;
  bool is_spread = false;
};

/// The callees that are still to be scheduled. A caller is deeper than its callees.
using Waiting = std::map<std::pair<int, std::string>, CalleePlan, std::greater<>>;

class CallFinder {
 public:
  CallFinder(const Function& caller, const Sizes& hints, bool on_gpu, Waiting& waiting)
      : views_(caller.root), on_gpu_(on_gpu), waiting_(waiting) {
    for (const Var& size : caller.sizes) {
      if (const auto hint = hints.find(size.name()); hint != hints.end())
        values_.emplace_back(size, hint->second);
    }
  }

  void visit(const Stmt& stmt, int64_t runs, bool is_spread) {
    if (!stmt.contains(StmtKind::call)) return;
    if (const FunctionCall* call = stmt.as<FunctionCall>()) return note(*call, is_spread);
    if (const For* loop = stmt.as<For>()) {
      const int64_t extent = value_of(loop->range.extent).value_or(INT64_MAX);
      runs = std::min(runs * std::clamp<int64_t>(extent, 1, kMaxLaunchingCalls + 1),
                      kMaxLaunchingCalls + 1);
      is_spread = is_spread || loop->kind == LoopKind::vectorized ||
                  loop->kind == LoopKind::thread_bound ||
                  (on_gpu_ && (loop->kind == LoopKind::parallel || runs > kMaxLaunchingCalls));
    }
    for_each_child(
        stmt, [](const Expr&) {},
        [&](const Body& body) {
          for (const Stmt& child : body) visit(child, runs, is_spread);
        });
  }

 private:
  std::optional<int64_t> value_of(const Expr& expr) const {
    return substitute(expr, values_).as_int();
  }

  void note(const FunctionCall& call, bool is_spread) {
    const auto [plan, is_new] = waiting_.try_emplace({call.callee->depth, call.function().name});
    plan->second.is_spread = plan->second.is_spread || is_spread;
    if (!is_new) return;
    const Substitution given = bind_call(call, views_).values;
    for (const Var& size : call.function().sizes) {
      const std::optional<int64_t> value = value_of(substitute(size, given));
      if (value && *value >= 0) plan->second.hints[size.name()] = *value;
    }
  }

  Views views_;
  bool on_gpu_;
  Waiting& waiting_;
  Substitution values_;
};

}  // namespace

Explanation plan_each_function(Schedule& schedule, const Sizes& hints, bool on_gpu,
                               Callback<void(const Planner&)> schedule_one) {
  Explanation explanation;
  const std::string entry = schedule.function().name;
  schedule_one({schedule, hints, explanation, entry});
  if (!schedule.function().root.contains(StmtKind::call)) return explanation;
  Waiting waiting;
  const auto find_calls = [&](const Function& caller, const CalleePlan& plan) {
    CallFinder(caller, plan.hints, on_gpu, waiting).visit(caller.root, 1, plan.is_spread);
  };
  find_calls(schedule.function(), {hints});
  while (!waiting.empty()) {
    const auto next = waiting.extract(waiting.begin());
    const std::string& name = next.key().second;
    if (!next.mapped().is_spread) {
      schedule.work_on(name);
      schedule_one({schedule, next.mapped().hints, explanation, name});
    }
    find_calls(state_of(schedule).function_named(name), next.mapped());
  }
  if (state_of(schedule).around({})->name != entry) schedule.work_on(entry);
  return explanation;
}

}  // namespace loopwright::automatic
