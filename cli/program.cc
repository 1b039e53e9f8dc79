#include "program.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <charconv>
#include <set>

#include "arith/region.h"
#include "auto/auto_schedule.h"
#include "import/read.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "runtime/os/file.h"

namespace loopwright::cli {
namespace {

int64_t count_of(std::string_view flag, const std::string& name, const std::string& text) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec == std::errc() && parsed.ptr == end && value >= 0) return value;
  throw UsageError{fmt::format("{} {}={} needs a whole number of at least 0", flag, name, text)};
}

/// A file that a failed command left empty should not pass for a schedule.
void apply_schedule_file(Schedule& schedule, const std::string& path) {
  const std::string text = read_file(path, kMaxProgramBytes);
  const std::string name = path == "-" ? "<stdin>" : path;
  const size_t start = text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  for (absl::string_view line : absl::StrSplit(text.substr(start), absl::ByAnyChar("\r\n"))) {
    line = absl::StripLeadingAsciiWhitespace(line);
    if (!line.empty() && line[0] != '#') return schedule.apply_text(text, name);
  }
  throw Error(ErrorCode::invalid_argument, "the schedule is empty")
      .at(Location::in(name))
      .with_help("leave out --schedule, or write \"pass\" for a schedule of no steps");
}

void check_scopes(const Module& module, const ProgramOptions& options) {
  if (options.capacities.empty() && options.copy_engines.empty()) return;
  // Lowering may put buffers of its own there.
  std::set<std::string> scopes = {"shared"};
  const auto add = [&](const Buffer& buffer) {
    const Scope& scope = buffer.scope();
    if (scope.kind() == Scope::Kind::shared || scope.kind() == Scope::Kind::custom)
      scopes.insert({scope.name(), scope.name().substr(0, scope.name().find('.'))});
  };
  for (const Function& function : module.functions) {
    for (const Buffer& buffer : used_buffers(function.root)) add(buffer);
    walk(function.root, [&](const Stmt& stmt) {
      if (const auto* alloc = stmt.as<Alloc>()) add(alloc->buffer);
    });
  }
  const auto check = [&](std::string_view flag, const Assignments& values) {
    for (const auto& [scope, value] : values) {
      if (scopes.contains(scope)) continue;
      throw Error(
          ErrorCode::invalid_argument,
          fmt::format("{} {}={}: no buffer has the scope \"{}\"", flag, scope, value, scope))
          .with_help("the on-chip scopes are: " + absl::StrJoin(scopes, ", "));
    }
  };
  check("--capacity", options.capacities);
  check("--copy-engine", options.copy_engines);
}

}  // namespace

Sizes sizes_of(const ProgramOptions& options) {
  Sizes sizes;
  for (const auto& [name, text] : options.sizes) sizes[name] = count_of("--size", name, text);
  return sizes;
}

Target target_of(const ProgramOptions& options, const Target& fallback) {
  try {
    Target target = options.target.empty() ? fallback : Target::parse(options.target);
    for (const auto& [scope, text] : options.capacities) {
      target = target.with_capacity(scope, count_of("--capacity", scope, text));
    }
    for (const auto& [scope, text] : options.copy_engines) {
      const std::vector<std::string> names = absl::StrSplit(text, ',');
      if (names.size() != 2)
        throw UsageError{
            fmt::format("--copy-engine {}={} needs two names: START,WAIT", scope, text)};
      target = target.with_copy_engine(scope, {names[0], names[1]});
    }
    return target;
  } catch (const Error& error) {
    throw UsageError{error.help().empty() ? error.message()
                                          : error.message() + "; " + error.help()};
  }
}

TensorIntrinsics load_intrinsics(const ProgramOptions& options) {
  TensorIntrinsics all;
  for (const std::string& path : options.intrinsics) {
    for (auto& [name, intrinsic] : tensor_intrinsics_of(load_module(path)))
      all[name] = std::move(intrinsic);
  }
  return all;
}

Explanation apply_schedule(Schedule& schedule, const ProgramOptions& options,
                           const Target& target) {
  Explanation explanation;
  if (options.schedule == "auto") {
    explanation = auto_schedule(schedule, target, sizes_of(options));
  } else if (!options.schedule.empty()) {
    apply_schedule_file(schedule, options.schedule);
    if (target.is_gpu()) schedule.check_finished();
  }
  check_scopes(schedule.module(), options);
  return explanation;
}

Schedule load_unscheduled(const ProgramOptions& options) {
  if (options.path == "-" && options.schedule == "-") {
    throw UsageError{"the program and the schedule cannot both be standard input"};
  }
  Module module = read_module_file(options.path);
  for (const Function& function : module.functions) check_blocks(function);
  Schedule schedule(std::move(module), options.seed);
  if (!options.function.empty()) schedule.work_on(options.function);
  schedule.add_tensor_intrinsics(load_intrinsics(options));
  return schedule;
}

Schedule load_program(const ProgramOptions& options, const Target& target) {
  Schedule schedule = load_unscheduled(options);
  apply_schedule(schedule, options, target);
  return schedule;
}

std::string schedule_file(const Trace& trace, bool json) {
  return json ? to_json(trace) : trace.steps.empty() ? "pass\n" : to_text(trace);
}

void report(std::span<const Remark> remarks) {
  for (const Remark& remark : remarks) {
    fmt::print(stderr, "remark: {}\n", remark.message);
    if (remark.location.known()) fmt::print(stderr, "  --> {}\n", to_string(remark.location));
  }
}

}  // namespace loopwright::cli
