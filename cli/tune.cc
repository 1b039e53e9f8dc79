#include "auto/tune.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "auto/search/isolate.h"
#include "call.h"
#include "outputs.h"
#include "runtime/os/file.h"

namespace loopwright::cli {
namespace {

std::atomic<bool> interrupted = false;

/// The first signal ends the search and saves the best so far; a second one ends the process.
void stop_on_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

/// Asking for a GPU would start CUDA in this process, after which its children cannot use it.
Target tuning_target(ProgramOptions options) {
  constexpr double kPatienceSeconds = 60;
  if (options.target.empty()) {
    const Isolated found =
        run_isolated([] { return to_string(default_target()); }, kPatienceSeconds);
    options.target = found.succeeded ? found.text : "cpu";
    fmt::print(stderr, "target: {}\n", options.target);
  }
  return target_of(options);
}

/// A mistyped path should not cost a whole search.
void check_writable(const std::string& path) {
  if (path == "-") return;
  std::error_code error;
  const std::filesystem::path file = std::filesystem::absolute(path, error);
  const std::filesystem::path tested =
      std::filesystem::exists(file, error) ? file : file.parent_path();
  const bool is_folder = std::filesystem::is_directory(file, error);
  if (!is_folder && ::access(tested.c_str(), W_OK) == 0) return;
  throw Error(ErrorCode::io,
              fmt::format("cannot write {}: {}", path,
                          std::generic_category().message(is_folder ? EISDIR : errno)));
}

void print_progress(const TuneResult& best, const std::string& failure) {
  fmt::print(stderr, "candidate {:>3}: best {}, {:.2f}x auto{}{}\n", best.tried,
             format_seconds(best.seconds), best.auto_seconds / best.seconds,
             failure.empty() ? "" : "; this one failed: ", failure);
}

}  // namespace

void tune_command(const TuneOptions& options) {
  NamedFiles sources = sources_of(options.program, options.call.links);
  for (const auto& [name, path] : options.call.inputs) {
    if (is_data_file(path)) sources.push_back({"the data", path});
  }
  check_outputs({{"the output", options.output}}, sources);
  check_writable(options.output);
  const Target target = tuning_target(options.program);
  Schedule schedule = load_unscheduled(options.program);
  const Function function = schedule.function();
  apply_schedule(schedule, options.program, target);

  loopwright::TuneOptions search = {
      .budget_seconds = options.budget_seconds,
      .intrinsics = load_intrinsics(options.program),
      .compile = {.externs = externs_of(options.call.links), .threads = options.call.threads},
      .seed = options.program.seed,
      .progress = print_progress,
      .stop = &interrupted};
  search.intrinsics.merge(tensor_intrinsics_of(schedule.module()));
  if (!options.program.schedule.empty()) search.space = schedule.trace();

  const std::vector<ParamValue> arguments = arguments_of(function, options.program, options.call);
  search.reference = reference_of(function, arguments, options.program, options.call);

  stop_on_signals();
  const TuneResult best = tune(function, target, arguments, search);
  fmt::print(stderr, "{} candidates, {} failed: {}, against {} for auto\n", best.tried, best.failed,
             format_seconds(best.seconds), format_seconds(best.auto_seconds));
  const std::string text = schedule_file(best.trace, options.json);
  if (options.output == "-") return fmt::print("{}", text);
  write_file(options.output, text);
}

}  // namespace loopwright::cli
