// The CPU's automatic schedules beside OpenBLAS, TVM and Halide. docs/performance.md has the
// method.
//
// usage: cpu_bench [WORD...]   runs the rows whose labels hold all the words, as in "matmul 1t"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>
#include <sstream>
#include <thread>

#include "exit_status.h"
#include "openblas.h"
#include "runtime/machine.h"
#include "runtime/os/process.h"
#include "side_by_side.h"
#include "support/workloads.h"

namespace loopwright::bench {
namespace {

constexpr int kRounds = 3;
constexpr double kRoundSeconds = 0.1;

struct Case {
  std::string name;
  Function function;
  Sizes sizes;
  bool symbolic = false;  ///< Neither the schedule nor the kernel knows the sizes.
};

/// One thread is timed by its own clock, which other processes do not advance.
double now(int threads) {
  timespec time{};
  clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double least_seconds(Callback<void()> run, int threads) {
  // The last library's threads spin for a while.
  if (threads > 1) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const auto sample = [&] {
    const double start = now(threads);
    run();
    return now(threads) - start;
  };
  return summarize(sample, {.seconds = kRoundSeconds, .min_samples = 2, .warmup = 0}).min;
}

/// A case, compiled and run once.
class Ours {
 public:
  Ours(const Case& work, int threads)
      : kernel_(build(work, threads)),
        arguments_(make_arguments(work.function, {.sizes = work.sizes})) {
    (*this)();
  }

  void operator()() const { kernel_.call(arguments_); }
  size_t input_count() const { return arguments_.size() - 1; }
  const Tensor& tensor(size_t at) const { return std::get<Tensor>(arguments_[at]); }
  const Tensor& output() const { return tensor(input_count()); }

 private:
  static Kernel build(const Case& work, int threads) {
    const Function function = work.symbolic ? work.function : specialize(work.function, work.sizes);
    Schedule schedule = auto_schedule(function, Target::cpu());
    return compile(schedule.function(), Target::cpu(), {.threads = threads});
  }

  Kernel kernel_;
  std::vector<ParamValue> arguments_;
};

class Table {
 public:
  explicit Table(std::vector<std::string> words) : words_(std::move(words)) {}

  /// Prints a row for each case and each number of threads, and a summary of them.
  void section(const std::vector<Case>& cases,
               Callback<Comparison(const Case&, int threads, std::string& note)> compare) const {
    std::vector<double> ratios;
    for (int threads = 1; threads <= std::min(2, CpuMachine::host().threads); ++threads) {
      for (const Case& work : cases) {
        const std::string label = label_of(work, threads);
        const auto is_in_label = [&](const std::string& word) {
          return label.find(word) != std::string::npos;
        };
        if (!std::all_of(words_.begin(), words_.end(), is_in_label)) continue;
        std::string note;
        const Comparison times = compare(work, threads, note);
        ratios.push_back(times.ratio());
        fmt::print("{:<44}{:>10.3f}{:>10.3f}{:>7.2f}  {}\n", label, 1e3 * times.ours,
                   1e3 * times.peer, times.ratio(), note);
        std::fflush(stdout);
      }
    }
    if (ratios.empty()) return;
    double logarithms = 0;
    for (const double ratio : ratios) logarithms += std::log(ratio);
    fmt::print("geometric mean {:.2f}, least {:.2f}\n\n",
               std::exp(logarithms / static_cast<double>(ratios.size())),
               *std::min_element(ratios.begin(), ratios.end()));
  }

 private:
  static std::string label_of(const Case& work, int threads) {
    std::string label = work.name;
    for (const Var& size : work.function.sizes) {
      label += fmt::format(" {}={}", size.name(), work.sizes.at(size.name()));
    }
    return fmt::format("{}{} {}t", label, work.symbolic ? " symbolic" : "", threads);
  }

  std::vector<std::string> words_;
};

/// The pass that follows OpenBLAS is a kernel of ours, so that it has the same vectors and threads.
Kernel bias_and_relu(const Tensor& output, int threads) {
  FunctionBuilder f("bias_and_relu");
  const std::vector<Expr> shape = {output.shape()[0], output.shape()[1]};
  const Buffer y = f.output("Y", f32, shape);
  const Buffer bias = f.input("bias", f32, {shape[1]});
  f.grid(shape, [&](Expr i, Expr j) {
    f.block("Y", [&](BlockBuilder& block) {
      const Var row = block.spatial("row", shape[0], i);
      const Var column = block.spatial("column", shape[1], j);
      f.store(y, {row, column}, max(y(row, column) + bias(column), 0.0));
    });
  });
  const Target cpu = Target::cpu();
  return compile(auto_schedule(f.build(), cpu).function(), cpu, {.threads = threads});
}

Comparison beside_openblas(const OpenBlas& blas, const Case& work, int threads, std::string& note) {
  const Ours ours(work, threads);
  const Tensor theirs = Tensor::zeros(f32, {work.sizes.at("m"), work.sizes.at("n")});
  std::optional<Kernel> epilogue;
  if (ours.input_count() == 3) epilogue = bias_and_relu(theirs, threads);
  const auto peer = [&] {
    blas.matmul(ours.tensor(0), ours.tensor(1), theirs, epilogue.has_value());
    if (epilogue) (*epilogue)(theirs, ours.tensor(2));
  };
  blas.set_threads(threads);
  peer();
  check_close(ours.output(), theirs);
  Comparison times = {INFINITY, INFINITY};
  for (int round = 0; round < kRounds; ++round) {
    times.ours = std::min(times.ours, least_seconds(ours, threads));
    times.peer = std::min(times.peer, least_seconds(peer, threads));
  }
  const auto flop = static_cast<double>(2 * theirs.size() * work.sizes.at("k"));
  note = fmt::format("OpenBLAS; we reach {:.0f} GFLOP/s", 1e-9 * flop / times.ours);
  return times;
}

/// The script checks each peer's result against ours, and prints its name and its least time.
Comparison beside_compilers(const Case& work, int threads, std::string& note) {
  const Ours ours(work, threads);
  const TemporaryFolder folder;
  std::vector<std::string> command = {LOOPWRIGHT_PEERS_PYTHON, "-B",
                                      LOOPWRIGHT_CPU_PEERS,    work.name,
                                      std::to_string(threads), std::string(CpuMachine::host().isa)};
  for (size_t at = 0; at <= ours.input_count(); ++at) {
    command.push_back(folder / fmt::format("{}.npy", at));
    save_npy(command.back(), ours.tensor(at));
  }
  Comparison times = {least_seconds(ours, threads), INFINITY};
  const ProcessResult result = run_process(command);
  if (!result.succeeded) throw Error(ErrorCode::check_failed, "a peer failed:\n" + result.output);
  for (int round = 1; round < kRounds; ++round) {
    times.ours = std::min(times.ours, least_seconds(ours, threads));
  }
  std::istringstream words(result.output);
  for (std::string word, peer; words >> word;) {
    double seconds = 0;
    if (word != "time:" || !(words >> peer >> seconds)) continue;
    times.peer = std::min(times.peer, seconds);
    note += fmt::format("{} {:.3f}  ", peer, 1e3 * seconds);
  }
  if (note.empty()) throw Error(ErrorCode::check_failed, "no peer ran:\n" + result.output);
  return times;
}

Case product(const Function& function, int64_t m, int64_t n, int64_t k, bool symbolic = false) {
  return {function.name, function, {{"m", m}, {"n", n}, {"k", k}}, symbolic};
}

Case fixed(const Function& function, Sizes sizes) {
  return {function.name, function, std::move(sizes)};
}

void run(const Table& table) {
  const OpenBlas blas;
  fmt::print("{} ({}), {}\n\n{:<44}{:>10}{:>10}{:>7}\n", CpuMachine::host().name,
             CpuMachine::host().isa, blas.description(), "work", "our ms", "peer ms", "ratio");
  const auto with_blas = [&](const Case& work, int threads, std::string& note) {
    return beside_openblas(blas, work, threads, note);
  };
  const Function matmul = workloads::matmul();
  table.section({product(matmul, 256, 256, 256), product(matmul, 512, 512, 512),
                 product(matmul, 1024, 1024, 1024), product(matmul, 2048, 2048, 2048),
                 product(matmul, 997, 1009, 1013), product(matmul, 1031, 1031, 1031),
                 product(matmul, 64, 1024, 1024), product(matmul, 64, 4096, 4096),
                 product(matmul, 1024, 1024, 1024, true), product(matmul, 997, 1009, 1013, true)},
                with_blas);
  const Function dense = workloads::dense_relu();
  table.section({product(dense, 128, 1024, 1024), product(dense, 512, 3072, 768),
                 product(dense, 1024, 1024, 1024)},
                with_blas);
  table.section(
      {fixed(workloads::softmax(), {{"m", 1024}, {"n", 1024}}),
       fixed(workloads::softmax(), {{"m", 4096}, {"n", 128}}),
       fixed(workloads::layer_norm(), {{"m", 1024}, {"n", 1024}}),
       fixed(workloads::blur(), {{"m", 2048}, {"n", 2048}}),
       fixed(workloads::convolution(), {{"m", 56}, {"n", 56}, {"k", 64}, {"c", 64}}),
       fixed(workloads::convolution(), {{"m", 14}, {"n", 14}, {"k", 256}, {"c", 256}}),
       fixed(workloads::int8_convolution(), {{"m", 82}, {"n", 64}, {"k", 66}, {"c", 256}}),
       fixed(workloads::transpose(), {{"m", 2048}, {"n", 2048}})},
      beside_compilers);
}

}  // namespace
}  // namespace loopwright::bench

int main(int argc, char** argv) {
  using namespace loopwright::bench;
  return exit_status([&] { run(Table({argv + 1, argv + argc})); });
}
