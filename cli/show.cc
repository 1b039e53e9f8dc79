#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "ir/json.h"
#include "ir/text.h"
#include "outputs.h"
#include "program.h"
#include "transforms/safety/safety.h"

namespace loopwright::cli {
namespace {

void check_usage(const ShowOptions& options) {
  const bool passes = options.lowered || !options.passes.empty();
  if (options.program.path.empty()) throw UsageError{"PROGRAM is required"};
  if (options.lowered && !options.passes.empty()) throw UsageError{"--lowered excludes --passes"};
  if (options.steps && (options.trace || options.json || passes)) {
    throw UsageError{"--steps excludes --trace, --json, --passes and --lowered"};
  }
  if (options.explain && (options.steps || options.trace || options.json || passes)) {
    throw UsageError{"--explain excludes --steps, --trace, --json, --passes and --lowered"};
  }
  if (options.explain && !options.program.schedule.empty() && options.program.schedule != "auto") {
    throw UsageError{"--explain is for --schedule auto"};
  }
  if (options.trace && passes) throw UsageError{"--trace excludes --passes and --lowered"};
  if (!passes && (options.time_passes || !options.dump.empty())) {
    throw UsageError{"--dump and --time-passes need --passes or --lowered"};
  }
}

/// With the checks that compiling adds. A program that would be refused can still be shown.
Function as_compiled(const Function& function, PassContext& context) {
  try {
    return make_safe(function, context.target).function;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::refused) throw;
    context.remark("this program cannot be compiled: " + error.message(), error.location());
    return function;
  }
}

Function run_passes(const Function& function, const ShowOptions& options, const Target& target) {
  Pipeline pipeline = options.lowered ? Pipeline::lowering(target) : Pipeline::of(options.passes);
  if (!options.dump.empty()) {
    NamedFiles dumps;
    for (const std::string& name : pipeline.names()) {
      dumps.push_back({"the dump", fmt::format("{}/{:02}-{}.{}", options.dump, dumps.size() + 1,
                                               name, options.json ? "json" : "py")});
    }
    check_outputs(dumps, sources_of(options.program));
    pipeline.observe(dump_to(options.dump, options.json ? DumpFormat::json : DumpFormat::text));
  }
  PassContext context(target);
  Function result =
      pipeline.run(options.lowered ? as_compiled(function, context) : function, context);
  report(context.remarks);
  for (const PassTime& time : options.time_passes ? context.times : std::vector<PassTime>()) {
    fmt::print(stderr, "{:9.3f} ms  {}\n", time.seconds * 1e3, time.pass);
  }
  return result;
}

std::string program_text(const Schedule& schedule, const ShowOptions& options,
                         const Target& target) {
  const Sizes sizes = sizes_of(options.program);
  const bool untouched = sizes.empty() && !options.lowered && options.passes.empty();
  if (untouched && options.program.function.empty() && schedule.module().functions.size() > 1) {
    return options.json ? to_json(schedule.module()) : to_text(schedule.module());
  }
  const Function function = run_passes(specialize(schedule.function(), sizes), options, target);
  return options.json ? to_json(function) : to_text(function);
}

void explain(ProgramOptions program, const Target& target) {
  Schedule schedule = load_unscheduled(program);
  program.schedule = "auto";
  fmt::print("{}", to_text(apply_schedule(schedule, program, target)));
}

}  // namespace

void show_command(const ShowOptions& options) {
  const Target target = target_of(options.program);
  if (options.list_passes) {
    for (const std::string& name : Pipeline::lowering(target).names()) fmt::print("{}\n", name);
    return;
  }
  check_usage(options);
  if (options.explain) return explain(options.program, target);
  const Schedule schedule = load_program(options.program, target);
  if (options.steps) {
    const bool colour = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
    fmt::print("{}", schedule.describe_steps(colour));
  } else if (options.trace) {
    fmt::print("{}", schedule_file(schedule.trace(), options.json));
  } else {
    fmt::print("{}", program_text(schedule, options, target));
  }
}

}  // namespace loopwright::cli
