#include "auto/tune.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include <chrono>
#include <cmath>
#include <random>

#include "auto/auto_schedule.h"
#include "auto/search/isolate.h"
#include "codegen/arguments.h"
#include "codegen/call/backend.h"
#include "codegen/reference.h"

namespace loopwright {
namespace {

constexpr TimingOptions kTiming = {.seconds = 0.05, .min_samples = 3};
/// This many draws in a row that give nothing new mean that the space is used up.
constexpr int kMaxFruitlessDraws = 200;
/// The least of many noisy times flatters its candidate, so the winner meets the automatic schedule
/// again, for this many rounds, and must win by this margin.
constexpr int kFinalRounds = 7;
constexpr double kMargin = 0.98;

struct Candidate {
  Schedule schedule;
  double seconds = INFINITY;
};

/// A hill climb: each candidate draws a few of the best one's decisions anew.
class Search {
 public:
  Search(const Function& function, const Target& target, ParamValues arguments,
         const TuneOptions& options)
      : target_(target),
        arguments_(arguments),
        options_(options),
        blank_(function),
        reference_(options.reference ? *options.reference
                                     : Reference::thorough(function, arguments,
                                                           {.seed = options.seed,
                                                            .externs = options.compile.externs})),
        random_(options.seed),
        automatic_{auto_schedule(function, target, infer_sizes(function, arguments))},
        best_(automatic_) {
    blank_.add_tensor_intrinsics(options.intrinsics);
  }

  TuneResult run() {
    time_automatic();
    if (options_.space) {
      best_ = {replay(*options_.space)};
      consider(best_.schedule);
    }
    for (int fruitless = 0; fruitless < kMaxFruitlessDraws && !finished();) {
      std::optional<Schedule> next = neighbour();
      fruitless = next && consider(*next) ? 0 : fruitless + 1;
    }
    if (best_.seconds < automatic_.seconds) confirm();
    return result();
  }

 private:
  bool stopped() const { return options_.stop != nullptr && options_.stop->load(); }

  bool finished() const {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    return stopped() || elapsed.count() >= options_.budget_seconds;
  }

  TuneResult result() const {
    const Candidate& winner = best_.seconds < automatic_.seconds ? best_ : automatic_;
    return {winner.schedule.trace(), winner.seconds, automatic_.seconds, tried_, failed_};
  }

  Schedule replay(const Trace& trace) {
    Schedule schedule = blank_;
    schedule.seed(random_());
    schedule.apply(trace);
    return schedule;
  }

  /// Nothing if the trace has no decisions, or a step refuses the new ones.
  std::optional<Schedule> neighbour() {
    Trace trace = best_.schedule.trace();
    std::vector<Attribute*> decisions;
    for (Step& step : trace.steps) {
      if (step.decision.kind() != Attribute::Kind::none) decisions.push_back(&step.decision);
    }
    if (decisions.empty()) return std::nullopt;
    do {
      *decisions[random_() % decisions.size()] = Attribute();
    } while (random_() % 2 == 0);
    try {
      return replay(trace);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::internal) throw;
      return std::nullopt;
    }
  }

  Kernel build(const Schedule& schedule) const {
    return compile(schedule.function(), target_, options_.compile);
  }

  double time(const Kernel& kernel) const {
    return kernel.time(clone_arguments(arguments_), kTiming).compute.median;
  }

  Isolated evaluate(const Schedule& schedule, const std::atomic<bool>* stop) {
    tried_ += 1;
    const auto work = [&] {
      const Kernel kernel = build(schedule);
      reference_.check(kernel);
      return fmt::format("{}", time(kernel));
    };
    return run_isolated(work, options_.candidate_seconds, stop);
  }

  void time_automatic() {
    seen_.insert(to_text(automatic_.schedule.trace()));
    const Isolated outcome = evaluate(automatic_.schedule, nullptr);
    if (!outcome.succeeded) {
      throw Error(ErrorCode::check_failed,
                  "cannot tune, as the automatic schedule failed: " + outcome.text);
    }
    best_.seconds = automatic_.seconds = std::stod(outcome.text);
    if (options_.progress) options_.progress(result(), "");
  }

  /// Returns false if the schedule has been tried before.
  bool consider(const Schedule& schedule) {
    if (!seen_.insert(to_text(schedule.trace())).second) return false;
    const Isolated outcome = evaluate(schedule, options_.stop);
    if (outcome.succeeded && std::stod(outcome.text) < best_.seconds) {
      best_ = {schedule, std::stod(outcome.text)};
    }
    if (!outcome.succeeded && stopped()) return true;
    failed_ += outcome.succeeded ? 0 : 1;
    if (options_.progress) options_.progress(result(), outcome.succeeded ? "" : outcome.text);
    return true;
  }

  void confirm() {
    const auto duel = [&] {
      const Kernel ours = build(best_.schedule);
      const Kernel theirs = build(automatic_.schedule);
      std::vector<double> ratios;
      for (int round = 0; round < kFinalRounds; ++round)
        ratios.push_back(time(ours) / time(theirs));
      return fmt::format("{}", Statistics::of(ratios).median);
    };
    const Isolated outcome = run_isolated(duel, options_.candidate_seconds * 2 * kFinalRounds);
    const double ratio = outcome.succeeded ? std::stod(outcome.text) : INFINITY;
    best_.seconds = ratio < kMargin ? automatic_.seconds * ratio : INFINITY;
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const Target& target_;
  ParamValues arguments_;
  const TuneOptions& options_;
  Schedule blank_;
  Reference reference_;
  std::mt19937_64 random_;
  Candidate automatic_;
  Candidate best_;  ///< The best of the space, which may be slower than the automatic schedule.
  absl::flat_hash_set<std::string> seen_;
  int tried_ = 0;
  int failed_ = 0;
};

}  // namespace

TuneResult tune(const Function& function, const Target& target, ParamValues arguments,
                const TuneOptions& options) {
  if (!Backend::of(target).tells_time()) {
    throw Error(
        ErrorCode::unsupported,
        fmt::format("cannot tune for {}, which cannot tell its machine's time", to_string(target)))
        .with_help("tune for cpu or cuda");
  }
  if (!(options.budget_seconds >= 0 && options.candidate_seconds > 0)) {
    throw Error(ErrorCode::invalid_argument, "a tuning budget cannot be negative");
  }
  return Search(function, target, arguments, options).run();
}

}  // namespace loopwright
