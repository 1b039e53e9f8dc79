#include "program.h"

#include <fmt/core.h>

#include <charconv>

#include "arith/region.h"
#include "auto/auto_schedule.h"
#include "ir/text.h"

namespace loopwright::cli {
namespace {

int64_t count_of(std::string_view flag, const std::string& name, const std::string& text) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec == std::errc() && parsed.ptr == end && value >= 0) return value;
  throw UsageError{fmt::format("{} {}={} needs a whole number of at least 0", flag, name, text)};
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

void apply_schedule(Schedule& schedule, const ProgramOptions& options, const Target& target) {
  if (options.schedule == "auto") {
    auto_schedule(schedule, target, sizes_of(options));
  } else if (!options.schedule.empty()) {
    schedule.apply_file(options.schedule);
  }
}

Schedule load_program(const ProgramOptions& options, const Target& target) {
  if (options.path == "-" && options.schedule == "-") {
    throw UsageError{"the program and the schedule cannot both be standard input"};
  }
  Module module = load_module(options.path);
  for (const Function& function : module.functions) check_blocks(function);
  Schedule schedule(std::move(module), options.seed);
  if (!options.function.empty()) schedule.work_on(options.function);
  schedule.add_tensor_intrinsics(load_intrinsics(options));
  apply_schedule(schedule, options, target);
  return schedule;
}

void report(std::span<const Remark> remarks) {
  for (const Remark& remark : remarks) {
    fmt::print(stderr, "remark: {}\n", remark.message);
    if (remark.location.known()) fmt::print(stderr, "  --> {}\n", to_string(remark.location));
  }
}

}  // namespace loopwright::cli
