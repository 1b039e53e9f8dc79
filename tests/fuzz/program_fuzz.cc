// Runs whole random programs under their automatic schedules on the CPU and on the simulator, and
// compares every element with the interpreter's. None may be refused, or fail to compile.
//
//   program_fuzz [count=20000] [seed=0] [together=6] [cpu=1] [sim=1] [wide=20] [failures=5]
//                [respell=0] [export=0] [spm=0] [print=0]
//
// Program i comes from seed + i. Starting a compiler costs more than most programs do, so after
// they are scheduled, `together` of them become one function. Those share a machine, and one of the
// C compilers that are installed, unless LOOPWRIGHT_CC is set. One machine in `wide` has
// vectors of 64 bytes. With respell=1 stages may lack blocks, and operands be packed or gathered.
// With export=1 they also run as exported C, hosted and freestanding, which must give no warning.
// With spm=1 each is also fitted into a scratchpad, and half of them get a copy engine.
// With print=1 the programs are only printed.

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/compile.h"
#include "fuzz/programs/sample.h"
#include "runtime/nvrtc.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/c_compilers.h"
#include "support/exported.h"

namespace loopwright::fuzz {
namespace {

using Options = std::map<std::string, int64_t>;

constexpr unsigned kSecondsForOne = 300;
std::string last_words;

/// Names the seed if the process crashes or hangs.
void watch(int64_t seed) {
  last_words = fmt::format("== seed {} or one that goes with it crashed or hung\n", seed);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM}) {
    std::signal(number, [](int) {
      ::_exit(::write(STDOUT_FILENO, last_words.data(), last_words.size()) < 0 ? 2 : 1);
    });
  }
  ::alarm(kSecondsForOne);
}

std::vector<std::string> installed_compilers() {
  if (const char* chosen = std::getenv("LOOPWRIGHT_CC")) return {chosen};
  std::vector<std::string> names;
  for (const char* name : kCCompilers) {
    if (find_program(name)) {
      names.emplace_back(name);
    } else {
      fmt::print("skipping {}: it is not installed\n", name);
    }
  }
  return names.empty() ? std::vector<std::string>{"cc"} : names;
}

/// What some programs are scheduled for and built with.
struct Setting {
  Target target = Target::cpu();
  CpuMachine cpu = {};
  GpuMachine gpu = {};
  std::string compiler;
  bool exports = false;
};

/// Small caches and few processors bring the rules for large work within reach of small programs.
Setting random_setting(Dice& dice, bool on_sim, int wide,
                       const std::vector<std::string>& compilers) {
  Setting setting = {.compiler = dice.pick(compilers)};
  if (on_sim) {
    setting.target = Target::sim(dice.one_in(4) ? "sm_90" : "sm_80");
    setting.gpu = {.compute_capability = setting.target.compute_capability(),
                   .multiprocessors = dice.one_in(3) ? 1 : 108};
    return setting;
  }
  // Vectors that the machine lacks are slow to compile.
  const int bytes = dice.one_in(wide) ? 64 : dice.one_in(5) ? 16 : Target::cpu().vector_bytes();
  setting.target = Target::cpu().with_vector_bytes(bytes);
  setting.cpu = {.vector_bytes = bytes,
                 .vector_registers = bytes == 64 ? 32 : 16,
                 .threads = dice.pick(std::vector{1, 2, 16})};
  if (dice.one_in(3)) {
    setting.cpu.l1_bytes = 512;
    setting.cpu.l2_bytes = 4096;
  }
  return setting;
}

Schedule scheduled(const Sample& sample, const Setting& setting) {
  Schedule schedule(sample.function);
  if (setting.target.is_gpu()) {
    auto_schedule(schedule, setting.gpu, sample.hints);
  } else {
    auto_schedule(schedule, setting.cpu, sample.hints);
  }
  return schedule;
}

template <class Items>
void extend(Items& items, const Items& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// A machine without AVX-512 would otherwise never compile the source's branches for it.
void compile_for_avx512([[maybe_unused]] const Function& function,
                        [[maybe_unused]] const Setting& setting) {
#ifdef __x86_64__
  const TemporaryFolder folder;
  write_file(folder / "wide.c", emit(function, setting.target));
  const ProcessResult result =
      run_process({find_program(setting.compiler).value_or(setting.compiler), "-O2", "-c",
                   "-march=skylake-avx512", folder / "wide.c", "-o", folder / "wide.o"});
  if (!result.succeeded)
    throw Error(ErrorCode::compile, "it does not compile for AVX-512").with_witness(result.output);
#endif
}

void compare_all(std::span<const Sample> samples, size_t run, std::span<const ParamValue> actual) {
  for (const Sample& sample : samples) {
    sample.compare(sample.runs[run], actual.first(sample.params.size()));
    actual = actual.subspan(sample.params.size());
  }
}

std::vector<ParamValue> arguments_of(std::span<const Sample> samples, size_t run) {
  std::vector<ParamValue> arguments;
  for (const Sample& sample : samples)
    extend(arguments, clone_arguments(sample.runs[run].arguments));
  return arguments;
}

void check_exports(std::span<const Sample> samples, const Function& whole, const Setting& setting) {
  Sizes sizes;
  for (const Sample& sample : samples)
    sizes.insert(sample.runs[0].sizes.begin(), sample.runs[0].sizes.end());
  ExportedCall hosted(whole, arguments_of(samples, 0), sizes);
  compare_all(samples, 0, hosted.run(export_source(whole, setting.target, "f"), setting.compiler));
  const Function fixed = specialize(whole, sizes);
  ExportedCall bare(fixed, arguments_of(samples, 0));
  compare_all(samples, 0,
              bare.run(export_freestanding(fixed, setting.target, "f"), setting.compiler));
}

/// Throws unless the programs, run one after another in one function, give the right results.
void check(std::span<const Sample> samples, const Setting& setting) {
  Function whole = {.name = "main"};
  Body body;
  for (const Sample& sample : samples) {
    const Function part = scheduled(sample, setting).function();
    extend(whole.params, part.params);
    extend(whole.sizes, part.sizes);
    extend(whole.facts, part.facts);
    extend(body, part.body());
  }
  const UsingCompiler chosen(setting.compiler);
  whole = whole.with_body(std::move(body));
  if (setting.exports) return check_exports(samples, whole, setting);
  const Kernel kernel = compile(whole, setting.target);
  if (setting.target.vector_bytes() == 64 && Target::cpu().vector_bytes() < 64)
    compile_for_avx512(whole, setting);
  for (size_t run = 0; run < Sample::kRuns; ++run) {
    const std::vector<ParamValue> arguments = arguments_of(samples, run);
    kernel.call(arguments);
    compare_all(samples, run, arguments);
  }
}

/// Prints the failures, each of one program if it fails alone, and returns how many they are.
int count_failures(std::span<const Sample> samples, const Setting& setting) {
  try {
    check(samples, setting);
    return 0;
  } catch (const Error& error) {
    int failures = 0;
    for (size_t at = 0; samples.size() > 1 && at < samples.size(); ++at)
      failures += count_failures(samples.subspan(at, 1), setting);
    if (failures > 0) return failures;
    fmt::print("== seed {}{} fails on {} with {} and vectors of {} bytes: {}\n", samples[0].seed,
               samples.size() > 1 ? ", only together with those after it," : "",
               to_string(setting.target), setting.compiler, setting.target.vector_bytes(),
               error.what());
    for (const Sample& sample : samples)
      fmt::print("{}\n{}\n", sample.text, to_text(scheduled(sample, setting).trace()));
    return 1;
  }
}

/// Returns 1, after printing why, unless the program gives the right results in a scratchpad, or in
/// the least that it is said to need. `auto` may refuse to move a block there.
int count_scratchpad_failures(const Sample& sample) {
  Dice dice(sample.seed);
  Target target = Target::cpu().with_capacity("spm", dice.pick(std::vector{150, 1000, 6000}));
  if (dice.one_in(2)) target = target.with_copy_engine("spm", {"dma_start", "dma_wait"});
  Schedule schedule(sample.function);
  try {
    try {
      auto_schedule(schedule, target, sample.hints);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::unsupported) {
        fmt::print("seed {} has no schedule: {}\n", sample.seed, error.message());
        return 0;
      }
      if (error.code() != ErrorCode::limit) throw;
      target =
          target.with_capacity("spm", std::stoll(error.help().substr(error.help().find('=') + 1)));
      auto_schedule(schedule, target, sample.hints);
    }
    const Kernel kernel = compile(schedule.function(), target);
    for (size_t run = 0; run < Sample::kRuns; ++run) {
      const std::vector<ParamValue> arguments = arguments_of({&sample, 1}, run);
      kernel.call(arguments);
      compare_all({&sample, 1}, run, arguments);
    }
    return 0;
  } catch (const Error& error) {
    fmt::print("== seed {} fails in a scratchpad of {} bytes: {}\n{}\n{}\n", sample.seed,
               *target.capacity("spm"), error.what(), sample.text, to_text(schedule.trace()));
    return 1;
  }
}

int run_together(int64_t first, int64_t count, const Options& options,
                 const std::vector<std::string>& compilers) {
  watch(first);
  std::vector<Sample> samples;
  for (int64_t seed = first; seed < first + count; ++seed) {
    Sample& sample = samples.emplace_back(seed, options.at("respell") != 0);
    if (options.at("print") != 0) {
      fmt::print("{}", sample.text);
      continue;
    }
    try {
      sample.prepare();
    } catch (const Error& error) {
      fmt::print("== seed {} fails on interp: {}\n{}\n", seed, error.what(), sample.text);
      return 1;
    }
  }
  int failures = 0;
  Dice dice(~static_cast<uint64_t>(first / options.at("together")));
  for (const bool on_sim : {false, true}) {
    Setting setting = random_setting(dice, on_sim, std::max<int>(options.at("wide"), 1), compilers);
    if (options.at("print") == 0 && options.at(on_sim ? "sim" : "cpu") != 0)
      failures += count_failures(samples, setting);
    setting.exports = true;
    if (options.at("print") == 0 && options.at("export") != 0 && !on_sim)
      failures += count_failures(samples, setting);
  }
  for (const Sample& sample : samples) {
    if (options.at("print") == 0 && options.at("spm") != 0)
      failures += count_scratchpad_failures(sample);
  }
  std::fflush(stdout);
  return failures;
}

int run(Options options) {
  const int64_t together = options["together"];
  if (together < 1 || together > Sample::kMaxTogether) {
    fmt::print(stderr, "error: together must be from 1 to {}\n", Sample::kMaxTogether);
    return 2;
  }
  if (options["sim"] != 0 && !nvrtc_available()) {
    fmt::print("skipping the simulator: no CUDA Toolkit\n");
    options["sim"] = 0;
  }
  const std::vector<std::string> compilers = installed_compilers();
  // No kernel is built twice, so the user's cache would only lose what it holds.
  const TemporaryFolder cache;
  ::setenv("LOOPWRIGHT_CACHE_DIR", cache.path().c_str(), 1);
  int64_t done = 0;
  int64_t failures = 0;
  while (done < options["count"] && failures < options["failures"]) {
    // A seed has the same company and setting whatever seed the run starts from.
    const int64_t first = options["seed"] + done;
    const int64_t count = std::min(together - first % together, options["count"] - done);
    failures += run_together(first, count, options, compilers);
    done += count;
  }
  if (options["print"] == 0) fmt::print("{} programs: {} failed\n", done, failures);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace loopwright::fuzz

int main(int argc, char** argv) {
  loopwright::fuzz::Options options = {
      {"count", 20000}, {"seed", 0},    {"together", 6}, {"cpu", 1},    {"sim", 1}, {"wide", 20},
      {"failures", 5},  {"respell", 0}, {"print", 0},    {"export", 0}, {"spm", 0}};
  for (int at = 1; at < argc; ++at) {
    const std::pair<std::string, std::string> option = absl::StrSplit(argv[at], '=');
    if (!options.contains(option.first) ||
        !absl::SimpleAtoi(option.second, &options[option.first])) {
      fmt::print(stderr, "error: unknown option {}; see the top of program_fuzz.cc\n", argv[at]);
      return 2;
    }
  }
  return loopwright::fuzz::run(options);
}
