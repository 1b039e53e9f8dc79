// Applies random primitives to random programs, and checks that no accepted schedule changes a
// result and that no refused step changes the schedule.
//
//   schedule_fuzz [count=100000] [seed=0] [lowered=4] [cpu=200] [sim=200] [failures=5] [sabotage=0]
//
// Trial i uses seed + i. One trial in `lowered`, `cpu` and `sim` also runs that way; 0 is none.
// With sabotage=1, `parallel` skips its legality check, and the run succeeds if that is noticed.

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <cstdio>
#include <map>

#include "fuzz/schedules/steps.h"
#include "fuzz/schedules/trial.h"
#include "runtime/nvrtc.h"

namespace loopwright::fuzz {
namespace {

using Options = std::map<std::string, int64_t>;

struct Tally {
  struct Count {
    int64_t tried = 0;
    int64_t accepted = 0;
  };
  std::map<std::string, Count> primitives;
  int64_t schedules = 0, lowered = 0, on_cpu = 0, on_sim = 0, failures = 0;
};

void report(int64_t seed, const Trial& trial, const Failure& failure) {
  std::vector<std::string> sizes;
  for (const Sizes& run : trial.program.sizes)
    sizes.push_back(absl::StrJoin(run, ", ", absl::PairFormatter("=")));
  fmt::print("== seed {} fails the {} check; sizes: {}\n{}\n{}\n\n{}\n\n", seed, failure.kind,
             absl::StrJoin(sizes, "; "), trial.program.text(), absl::StrJoin(trial.steps, "\n"),
             failure.detail);
  std::fflush(stdout);
}

void run_trial(int64_t seed, const Options& options, Tally& tally) {
  const auto due = [&](const char* name) {
    return options.at(name) > 0 && seed % options.at(name) == 0;
  };
  const Checks checks = {due("lowered"), due("cpu"), due("sim"), options.at("sabotage") != 0};
  Dice dice(seed);
  Trial trial = {random_program(dice)};
  while (!is_valid(trial.program)) trial.program = random_program(dice);
  Experiment experiment(trial.program, checks);
  int wanted = dice.roll(1, 8);
  for (int tries = 0; tries < 30 && wanted > 0; ++tries) {
    const RandomStep step = random_step(dice, experiment.function());
    trial.steps.push_back(step.line);
    const int accepted = experiment.apply(step.line) ? 1 : 0;
    tally.primitives[step.primitive].tried += 1;
    tally.primitives[step.primitive].accepted += accepted;
    wanted -= accepted;
  }
  std::optional<Failure> failure = experiment.finish();
  tally.schedules += 1;
  tally.lowered += checks.lowered ? 1 : 0;
  tally.on_cpu += checks.cpu ? 1 : 0;
  tally.on_sim += experiment.ran_on_sim() ? 1 : 0;
  if (!failure) return;
  tally.failures += 1;
  const Trial small = shrink(trial, checks, *failure);
  report(seed, small, *failure);
}

/// Returns false if a primitive was always refused.
bool print_acceptance(Tally& tally) {
  bool all_used = true;
  fmt::print("{:<26}{:>10}{:>10}\n", "primitive", "tried", "accepted");
  for (const std::string& name : fuzzed_primitives()) {
    const Tally::Count& count = tally.primitives[name];
    fmt::print("{:<26}{:>10}{:>10}\n", name, count.tried, count.accepted);
    all_used = all_used && count.accepted > 0;
  }
  return all_used;
}

int run(Options options) {
  if (options["sim"] > 0 && !nvrtc_available()) {
    fmt::print("skipping the simulator: no CUDA Toolkit\n");
    options["sim"] = 0;
  }
  Tally tally;
  while (tally.schedules < options["count"] && tally.failures < options["failures"]) {
    run_trial(options["seed"] + tally.schedules, options, tally);
  }
  if (options["sabotage"] != 0) return tally.failures > 0 ? 0 : 1;
  const bool all_used = print_acceptance(tally);
  fmt::print("{} schedules ({} also lowered, {} on cpu, {} on sim): {} failed\n", tally.schedules,
             tally.lowered, tally.on_cpu, tally.on_sim, tally.failures);
  if (!all_used) fmt::print("a primitive was never accepted\n");
  return tally.failures == 0 && all_used ? 0 : 1;
}

}  // namespace
}  // namespace loopwright::fuzz

int main(int argc, char** argv) {
  loopwright::fuzz::Options options = {{"count", 100000}, {"seed", 0},  {"lowered", 4},
                                       {"cpu", 200},      {"sim", 200}, {"failures", 5},
                                       {"sabotage", 0}};
  for (int at = 1; at < argc; ++at) {
    const std::pair<std::string, std::string> option = absl::StrSplit(argv[at], '=');
    if (!options.contains(option.first) ||
        !absl::SimpleAtoi(option.second, &options[option.first])) {
      fmt::print(stderr, "error: unknown option {}; see the top of schedule_fuzz.cc\n", argv[at]);
      return 2;
    }
  }
  return loopwright::fuzz::run(options);
}
