#include "fuzz/schedules/trial.h"

#include "codegen/compile.h"
#include "fuzz/schedules/steps.h"
#include "ir/equal.h"
#include "schedule/script/state.h"
#include "support/run.h"

namespace loopwright::fuzz {
namespace {

std::string fault_of(const testing::AssertionResult& result) {
  return result ? "" : result.message();
}

std::string difference(const Function& a, const Function& b) {
  const std::optional<Difference> found = find_difference(a, b);
  return found ? to_string(*found) : "";
}

/// The step `sch.parallel(loop)`, with no check.
Function force_parallel(Schedule schedule, const std::string& step) {
  schedule.apply_text("sch.annotate" + step.substr(12, step.size() - 13) + ", \"forced\", 1)");
  return schedule.function().with_body(rewrite(schedule.function().body(), [](const Stmt& stmt) {
    if (stmt.kind() != StmtKind::loop) return Body{stmt};
    For loop = *stmt.as<For>();
    if (loop.annotations.erase("forced") && loop.thread == Thread::none)
      loop.kind = LoopKind::parallel;
    return Body{stmt.with(std::move(loop))};
  }));
}

/// Lowering may refuse, when a later step has undone what made a loop parallel or when the threads
/// of a GPU cannot run the schedule. That is no wrong result.
template <class Make>
auto unless_refused(Make make) -> std::optional<decltype(make())> {
  try {
    return make();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::refused && error.code() != ErrorCode::limit) throw;
    return std::nullopt;
  }
}

std::string compare_kernel(const Kernel& kernel, const Function& reference, const Sizes& sizes) {
  const std::vector<ParamValue> arguments = seeded_arguments(reference, sizes);
  return fault_of(same_outputs(run_seeded(reference, sizes),
                               outputs_of(reference, arguments, kernel.call(arguments))));
}

}  // namespace

bool is_valid(const Program& program) {
  try {
    const Function function = parse_function(program.text());
    for (const Sizes& sizes : program.sizes) run_seeded(function, sizes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Experiment::Experiment(const Program& program, const Checks& checks)
    : program_(program),
      checks_(checks),
      original_(parse_function(program.text())),
      schedule_(original_),
      in_excerpts_(original_) {
  state_of(in_excerpts_) = ScheduleState(Module{{original_}}, 0, 0);
  add_fuzzed_intrinsic(schedule_);
  add_fuzzed_intrinsic(in_excerpts_);
}

bool Experiment::apply(const std::string& step) {
  const Function before = function();
  const size_t recorded = schedule_.trace().steps.size();
  try {
    if (checks_.unchecked_parallel && step.starts_with("sch.parallel(")) {
      schedule_ = Schedule(force_parallel(schedule_, step));
      original_ = function();
    } else {
      schedule_.apply_text(step);
    }
    check_excerpts(step, "");
    return true;
  } catch (const Error& error) {
    check_excerpts(step, error.message());
    check("refusal", [&]() -> std::string {
      if (error.code() == ErrorCode::internal || error.code() == ErrorCode::invalid_program) {
        return error.what();
      }
      const bool unchanged =
          function().root.same_as(before.root) && schedule_.trace().steps.size() == recorded;
      return unchanged ? "" : "a refused step changed the schedule: " + step;
    });
    return false;
  }
}

void Experiment::check_excerpts(const std::string& step, const std::string& refusal) {
  if (checks_.unchecked_parallel) return;
  check("excerpts", [&]() -> std::string {
    std::string own;
    try {
      in_excerpts_.apply_text(step);
    } catch (const Error& error) {
      own = error.message();
    }
    if (own != refusal) return step + " gives \"" + own + "\", and not \"" + refusal + "\"";
    return difference(function(), in_excerpts_.function());
  });
}

void Experiment::check(const std::string& kind, Callback<std::string()> find_fault) {
  if (failure_) return;
  try {
    std::string fault = find_fault();
    if (!fault.empty()) failure_ = {kind, std::move(fault)};
  } catch (const Error& error) {
    failure_ = {kind, error.what()};
  }
}

std::optional<Failure> Experiment::finish() {
  const Function reference = schedule_.reference();
  const auto compare = [&](const Function& other, bool backwards) -> std::string {
    for (const Sizes& sizes : program_.sizes) {
      std::string fault =
          fault_of(same_outputs(run_seeded(reference, sizes),
                                run_seeded(other, sizes, {.reverse_parallel_loops = backwards})));
      if (!fault.empty()) return fault;
    }
    return "";
  };
  check("interp", [&] { return compare(function(), false); });
  check("text", [&] { return difference(function(), parse_function(to_text(function()))); });
  check("replay", [&] {
    Schedule replay(original_);
    add_fuzzed_intrinsic(replay);
    replay.apply_text(to_text(schedule_.trace()));
    return difference(function(), replay.function());
  });
  // Running parallel loops backwards shows one that is wrongly parallel.
  check("parallel", [&] {
    if (checks_.unchecked_parallel) return compare(function(), true);
    const auto checked = unless_refused(
        [&] { return Pipeline({builtin_pass("check_loops")}).run(function(), Target::cpu()); });
    return checked ? compare(*checked, true) : "";
  });
  if (checks_.lowered) {
    check("lowered", [&] {
      const auto lowered = unless_refused([&] { return lower(function(), Target::cpu()); });
      return lowered ? compare(*lowered, true) : "";
    });
  }
  check_compiled(reference);
  return failure_;
}

void Experiment::check_compiled(const Function& reference) {
  const auto run_on = [&](const Target& target, bool& ran) -> std::string {
    const auto kernel = unless_refused([&] { return compile(function(), target); });
    ran = kernel.has_value();
    for (size_t at = 0; ran && at < program_.sizes.size(); ++at) {
      std::string fault = compare_kernel(*kernel, reference, program_.sizes[at]);
      if (!fault.empty()) return fault;
    }
    return "";
  };
  bool ran_on_cpu = false;
  if (checks_.cpu) check("cpu", [&] { return run_on(Target::cpu(), ran_on_cpu); });
  if (checks_.sim) check("sim", [&] { return run_on(Target::sim(), ran_on_sim_); });
}

Trial shrink(Trial trial, const Checks& checks, Failure& failure) {
  const auto still_fails = [&](const Trial& smaller) {
    if (smaller.program.stages.empty() || !is_valid(smaller.program)) return false;
    Experiment experiment(smaller.program, checks);
    for (const std::string& step : smaller.steps) experiment.apply(step);
    std::optional<Failure> found = experiment.finish();
    if (!found || found->kind != failure.kind) return false;
    failure = std::move(*found);
    return true;
  };
  const auto drop_any = [&](auto list_of) {
    bool dropped = false;
    for (size_t at = list_of(trial).size(); at > 0; --at) {
      Trial smaller = trial;
      list_of(smaller).erase(list_of(smaller).begin() + static_cast<ptrdiff_t>(at - 1));
      if (!still_fails(smaller)) continue;
      trial = std::move(smaller);
      dropped = true;
    }
    return dropped;
  };
  while (drop_any([](Trial & of) -> auto& { return of.steps; }) ||
         drop_any([](Trial & of) -> auto& { return of.program.stages; })) {
  }
  return trial;
}

}  // namespace loopwright::fuzz
