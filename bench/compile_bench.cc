// How long compiling takes, beside TVM on programs and traces that TVM made.

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <loopwright/loopwright.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <filesystem>

#include "exit_status.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

const fs::path kRoot = LOOPWRIGHT_ROOT;
const fs::path kCorpus = kRoot / "build/tvm-timed";
const std::vector<std::string> kOperators = {"matmul",  "dense_relu", "conv2d",
                                             "softmax", "sum",        "max_pool"};
const std::vector<std::string> kPeer = {LOOPWRIGHT_PEERS_PYTHON, "-B",
                                        kRoot / "bench/compile_peer_tvm.py"};

std::string run(std::vector<std::string> command, const std::vector<std::string>& arguments) {
  command.insert(command.end(), arguments.begin(), arguments.end());
  const ProcessResult result = run_process(command);
  if (!result.succeeded)
    throw Error(ErrorCode::check_failed, command[0] + " failed:\n" + result.output);
  return result.output;
}

/// The least processor time of three samples. Each is the mean of ten runs, and so lasts about as
/// long as one of the peer's: a shorter sample would more often catch the machine at its best.
double cpu_seconds(Callback<void()> work) {
  constexpr int kRuns = 10;
  const auto sample = [&] {
    const std::clock_t start = std::clock();
    for (int run = 0; run < kRuns; ++run) work();
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kRuns;
  };
  return std::min({sample(), sample(), sample()});
}

struct Case {
  std::string name, program, trace, target;
};

std::vector<Case> cases() {
  if (!fs::exists(kCorpus / kOperators.back())) {
    run({LOOPWRIGHT_PEERS_PYTHON, "-B", kRoot / "tools/tvm_corpus.py", kCorpus}, kOperators);
  }
  std::vector<Case> all;
  for (const std::string& name : kOperators) {
    const fs::path folder = kCorpus / name;
    all.push_back({name, folder / "program.py", folder / "cpu-space0.trace.py", "cpu"});
    all.push_back({name, folder / "program.py", folder / "sim-space0.trace.py", "cuda"});
  }
  return all;
}

double our_seconds(const Case& one) {
  const std::string program = read_file(one.program), trace = read_file(one.trace);
  return cpu_seconds([&] {
    Schedule schedule(parse_function(program));
    schedule.apply_text(trace);
    emit(schedule.function(), Target::parse(one.target));
  });
}

void time_to_source(const std::vector<Case>& all) {
  constexpr int kRounds = 3;
  std::vector<std::string> arguments = {"source"};
  for (const Case& one : all)
    arguments.insert(arguments.end(), {one.program, one.trace, one.target});
  std::vector<double> ours(all.size(), INFINITY), peer = ours;
  for (int round = 0; round < kRounds; ++round) {
    const std::vector<std::string> answers = absl::StrSplit(run(kPeer, arguments), "seconds ");
    for (size_t at = 0; at < all.size(); ++at) {
      peer[at] = std::min(peer[at], std::stod(answers.at(at + 1)));
      ours[at] = std::min(ours[at], our_seconds(all[at]));
    }
  }

  fmt::print("{:<28}{:>10}{:>10}{:>8}\n", "program and trace to source", "ours", "TVM", "ratio");
  double logs = 0;
  for (size_t at = 0; at < all.size(); ++at) {
    fmt::print("{:<28}{:>10}{:>10}{:>8.1f}\n", all[at].name + ", " + all[at].target,
               format_seconds(ours[at]), format_seconds(peer[at]), peer[at] / ours[at]);
    logs += std::log(peer[at] / ours[at]);
  }
  fmt::print("{:<48}{:>8.1f}\n\n", "geometric mean",
             std::exp(logs / static_cast<double>(all.size())));
}

void time_to_first_result(const Case& one) {
  const TimingOptions timing = {.seconds = 0, .min_samples = 3};
  const auto cold_run = [&] {
    const TemporaryFolder cache;
    setenv("LOOPWRIGHT_CACHE_DIR", cache.path().c_str(), 1);
    run({LOOPWRIGHT_COMMAND}, {"run", one.program, "--schedule", one.trace, "--target", "cpu"});
  };
  const double ours = measure(cold_run, timing).min;
  const double peer = measure([&] { run(kPeer, {"run", one.program, one.trace}); }, timing).min;
  fmt::print("process start to first result, {}: {} against {}, ratio {:.1f}\n", one.name,
             format_seconds(ours), format_seconds(peer), peer / ours);
}

}  // namespace
}  // namespace loopwright

int main() {
  return loopwright::bench::exit_status([] {
    const std::vector<loopwright::Case> all = loopwright::cases();
    loopwright::time_to_source(all);
    loopwright::time_to_first_result(all[0]);
  });
}
