#include "call.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "codegen/arguments.h"
#include "codegen/check/argument_use.h"
#include "runtime/npy.h"

namespace loopwright::cli {
namespace {

constexpr std::string_view kRandomInput = "random";
constexpr std::string_view kZerosInput = "zeros";

/// The call converts it to the parameter's type, or refuses if that cannot hold it.
Scalar scalar_of(const std::string& name, const std::string& text) {
  if (int64_t value = 0; text != "-0" && absl::SimpleAtoi(text, &value))
    return Scalar::from_int(i64, value);
  if (uint64_t value = 0; absl::SimpleAtoi(text, &value)) return Scalar::from_uint(u64, value);
  if (double value = 0; absl::SimpleAtod(text, &value)) return Scalar::from_float(f64, value);
  if (bool value = false; absl::SimpleAtob(text, &value)) return Scalar::from_bool(value);
  throw UsageError{fmt::format("--scalar {}={} needs a number, true or false", name, text)};
}

/// Null if there is none.
const std::string* input_of(const CallOptions& call, const std::string& name) {
  const auto found = std::ranges::find(call.inputs, name, &Assignments::value_type::first);
  return found == call.inputs.end() ? nullptr : &found->second;
}

void clear(const Tensor& tensor) {
  tensor.copy_from(Tensor::zeros(tensor.dtype(), tensor.shape()));
}

/// Random data must not pass for a user's: neither in a result that is computed from it, nor in the
/// part of an output that is left as it was.
void settle_missing_data(const Function& function, ParamValues arguments, const CallOptions& call) {
  const Function fixed = specialize(function, infer_sizes(function, arguments));
  std::vector<std::string> missing;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const auto* tensor = std::get_if<Tensor>(&arguments[at]);
    if (tensor == nullptr || tensor->size() == 0) continue;
    const std::string& name = function.params[at].name();
    if (const std::string* input = input_of(call, name)) {
      if (*input == kZerosInput) clear(*tensor);
      continue;
    }
    const ArgumentUse use = argument_use(fixed, fixed.buffer(name));
    if (use == ArgumentUse::partly_written || use == ArgumentUse::ignored) clear(*tensor);
    if (use == ArgumentUse::read) missing.push_back(name);
  }
  if (missing.empty() || call.inputs.empty()) return;
  const bool one = missing.size() == 1;
  std::string flags;
  for (const std::string& name : missing) flags += fmt::format(" --in {}=random", name);
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} {} read and {} no data", absl::StrJoin(missing, ", "),
                          one ? "is" : "are", one ? "has" : "have"))
      .with_help(
          fmt::format("give --in {0}=FILE or --in {0}=zeros, or else{1}", missing[0], flags));
}

}  // namespace

bool is_data_file(const std::string& input) {
  return input != kRandomInput && input != kZerosInput;
}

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
    if (!is_data_file(path)) {
      function.buffer(name);  // It throws if there is no such tensor.
      continue;
    }
    const auto param = std::ranges::find(function.params, name, &Param::name);
    const bool is_param = param != function.params.end();
    const Tensor tensor =
        load_npy(path, is_param && param->buffer.defined() ? param->buffer.dtype() : DType::none);
    const bool as_scalar = tensor.size() == 1 && is_param && param->scalar.defined();
    if (!known.values.emplace(name, as_scalar ? ParamValue(tensor.get(0)) : tensor).second) {
      throw UsageError{fmt::format("--in and --scalar both name {}", name)};
    }
  }
  std::vector<ParamValue> arguments = make_arguments(function, known);
  settle_missing_data(function, arguments, call);
  return arguments;
}

Reference reference_of(const Function& function, ParamValues arguments,
                       const ProgramOptions& program, const CallOptions& call) {
  ThoroughOptions options = {.seed = program.seed, .externs = externs_of(call.links)};
  for (const Param& param : function.params) {
    const std::string* input = input_of(call, param.name());
    if (input == nullptr || *input == kRandomInput) options.random.insert(param.name());
  }
  return Reference::thorough(function, arguments, options);
}

PreparedCall prepare_call(const ProgramOptions& program, const CallOptions& call, bool check) {
  const Target target = call_target(program);
  const Schedule schedule = load_program(program, target);
  const Externs externs = externs_of(call.links);
  PreparedCall prepared = {
      compile(schedule.function(), target, {.externs = externs, .threads = call.threads}),
      arguments_of(schedule.reference(), program, call)};
  report(prepared.kernel.remarks());
  if (check)
    prepared.reference = reference_of(schedule.reference(), prepared.arguments, program, call);
  return prepared;
}

}  // namespace loopwright::cli
