#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fuzz/schedules/program.h"
#include "ir/traverse.h"
#include "schedule/schedule.h"

namespace loopwright::fuzz {

/// A program and the lines of a schedule file, some of which may be refused.
struct Trial {
  Program program;
  std::vector<std::string> steps;
};

/// How far to take a schedule, beyond running it on the interpreter.
struct Checks {
  bool lowered = false;  ///< Also interpret it after lowering for the CPU.
  bool cpu = false;
  bool sim = false;
  /// Makes `parallel` skip its legality check, to show that the fuzzer would notice.
  bool unchecked_parallel = false;
};

struct Failure {
  std::string kind;  ///< What shrinking keeps the same.
  std::string detail;
};

/// False if it does not run, as when a false label keeps an init from running.
bool is_valid(const Program& program);

/// A schedule that grows one step at a time and is checked at the end.
class Experiment {
 public:
  Experiment(const Program& program, const Checks& checks);

  const Function& function() const { return schedule_.function(); }
  /// Returns whether the step was accepted.
  bool apply(const std::string& step);
  /// The first thing that went wrong, if any did.
  std::optional<Failure> finish();
  /// Whether finish() ran it on the simulator; lowering may refuse a schedule for a GPU.
  bool ran_on_sim() const { return ran_on_sim_; }

 private:
  void check(const std::string& kind, Callback<std::string()> find_fault);
  /// `refusal` is what the whole function gave, if anything.
  void check_excerpts(const std::string& step, const std::string& refusal);
  void check_compiled(const Function& reference);

  const Program& program_;
  Checks checks_;
  Function original_;
  Schedule schedule_;
  /// It takes the same steps, each on as small an excerpt as a long function would give it.
  Schedule in_excerpts_;
  std::optional<Failure> failure_;
  bool ran_on_sim_ = false;
};

/// Drops steps and stages for as long as the trial fails in the same way.
Trial shrink(Trial trial, const Checks& checks, Failure& failure);

}  // namespace loopwright::fuzz
