// How long compiling takes: beside TVM on programs and traces that TVM made, and as programs grow.

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <loopwright/loopwright.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <filesystem>

#include "loopwright/runtime/internal/file.h"
#include "loopwright/runtime/internal/process.h"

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

/// The least processor time of three runs.
double cpu_seconds(Callback<void()> work) {
  const auto once = [&] {
    const std::clock_t start = std::clock();
    work();
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  return std::min({once(), once(), once()});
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

void time_to_source(const std::vector<Case>& all) {
  std::vector<std::string> arguments = {"source"};
  for (const Case& one : all)
    arguments.insert(arguments.end(), {one.program, one.trace, one.target});
  const std::vector<std::string> answers = absl::StrSplit(run(kPeer, arguments), "seconds ");

  fmt::print("{:<28}{:>10}{:>10}{:>8}\n", "program and trace to source", "ours", "TVM", "ratio");
  std::vector<double> logs;
  for (size_t at = 0; at < all.size(); ++at) {
    const Case& one = all[at];
    const std::string program = read_file(one.program), trace = read_file(one.trace);
    const double ours = cpu_seconds([&] {
      Schedule schedule(parse_function(program));
      schedule.apply_text(trace);
      emit(schedule.function(), Target::parse(one.target));
    });
    const double peer = std::stod(answers.at(at + 1));
    fmt::print("{:<28}{:>10}{:>10}{:>8.1f}\n", one.name + ", " + one.target, format_seconds(ours),
               std::isnan(peer) ? "fails" : format_seconds(peer), peer / ours);
    if (!std::isnan(peer)) logs.push_back(std::log(peer / ours));
  }
  double sum = 0;
  for (const double log : logs) sum += log;
  fmt::print("{:<48}{:>8.1f}\n\n", "geometric mean",
             std::exp(sum / static_cast<double>(logs.size())));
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
  fmt::print("process start to first result, {}: {} against {}, ratio {:.1f}\n\n", one.name,
             format_seconds(ours), format_seconds(peer), peer / ours);
}

/// Schedules and lowers a chain of stages, and returns the bytes that the results hold.
size_t compile_chain(int blocks) {
  const size_t before = mallinfo2().uordblks;
  FunctionBuilder f("chain");
  const Var n = f.size("n");
  Buffer last = f.input("X", f32, {n});
  for (int at = 0; at < blocks; ++at) {
    last = f.compute(fmt::format("s{}", at), {n}, [&](Expr i) { return last(i) + 1; });
  }
  f.output(last);
  Schedule s(f.build());
  for (int at = 1; at < blocks; at += 2) {
    const auto [tile, lane] = s.split(s.get_loops(fmt::format("s{}", at))[0], 16);
    s.compute_at(fmt::format("s{}", at - 1), tile);
    s.parallel(tile);
    s.vectorize(lane);
  }
  const Function lowered = lower(s.function(), Target::cpu());
  return mallinfo2().uordblks - before;
}

void time_growth() {
  size_t small_bytes = 0, large_bytes = 0;
  const double small = cpu_seconds([&] { small_bytes = compile_chain(100); });
  const double large = cpu_seconds([&] { large_bytes = compile_chain(1000); });
  fmt::print(
      "100 to 1,000 blocks, scheduled and lowered: {} to {} ({:.1f}x), {} to {} KiB held "
      "({:.1f}x)\n",
      format_seconds(small), format_seconds(large), large / small, small_bytes >> 10,
      large_bytes >> 10, static_cast<double>(large_bytes) / static_cast<double>(small_bytes));
}

}  // namespace
}  // namespace loopwright

int main() {
  const std::vector<loopwright::Case> all = loopwright::cases();
  loopwright::time_to_source(all);
  loopwright::time_to_first_result(all[0]);
  loopwright::time_growth();
}
