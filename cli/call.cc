#include "call.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include "codegen/arguments.h"
#include "runtime/npy.h"

namespace loopwright::cli {
namespace {

/// The call converts it to the parameter's type, or refuses if that cannot hold it.
Scalar scalar_of(const std::string& name, const std::string& text) {
  if (int64_t value = 0; text != "-0" && absl::SimpleAtoi(text, &value))
    return Scalar::from_int(i64, value);
  if (uint64_t value = 0; absl::SimpleAtoi(text, &value)) return Scalar::from_uint(u64, value);
  if (double value = 0; absl::SimpleAtod(text, &value)) return Scalar::from_float(f64, value);
  if (bool value = false; absl::SimpleAtob(text, &value)) return Scalar::from_bool(value);
  throw UsageError{fmt::format("--scalar {}={} needs a number, true or false", name, text)};
}

}  // namespace

Externs externs_of(const std::vector<std::string>& links) {
  Externs externs;
  for (const std::string& path : links) externs.link_file(path);
  return externs;
}

Target call_target(const ProgramOptions& options) {
  if (!options.target.empty()) return target_of(options);
  const Target target = target_of(options, default_target());
  fmt::print(stderr, "using the target {}, since {} GPU answers\n", to_string(target),
             target.is_gpu() ? "a" : "no");
  return target;
}

std::vector<ParamValue> arguments_of(const Function& function, const ProgramOptions& program,
                                     const CallOptions& call) {
  KnownArguments known = {.sizes = sizes_of(program), .seed = program.seed};
  for (const auto& [name, text] : call.scalars) known.values[name] = scalar_of(name, text);
  for (const auto& [name, path] : call.inputs) {
    const Tensor tensor = load_npy(path);
    const auto is_scalar = [&, &wanted = name](const Param& param) {
      return param.scalar.defined() && param.name() == wanted;
    };
    const bool as_scalar = tensor.size() == 1 &&
                           std::any_of(function.params.begin(), function.params.end(), is_scalar);
    if (!known.values.emplace(name, as_scalar ? ParamValue(tensor.get(0)) : tensor).second) {
      throw UsageError{fmt::format("--in and --scalar both name {}", name)};
    }
  }
  return make_arguments(function, known);
}

PreparedCall prepare_call(const ProgramOptions& program, const CallOptions& call, bool check) {
  const Target target = call_target(program);
  const Schedule schedule = load_program(program, target);
  const Externs externs = externs_of(call.links);
  PreparedCall prepared = {
      compile(schedule.function(), target, {.externs = externs, .threads = call.threads}),
      arguments_of(schedule.function(), program, call)};
  report(prepared.kernel.remarks());
  // The interpreter reports a program's own faults, which would crash compiled code, so it is
  // first.
  if (check) prepared.reference.emplace(schedule.reference(), prepared.arguments, externs);
  return prepared;
}

}  // namespace loopwright::cli
