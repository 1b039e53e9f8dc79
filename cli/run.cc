#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "call.h"
#include "outputs.h"
#include "runtime/npy.h"

namespace loopwright::cli {
namespace {

constexpr int64_t kShownElements = 8;

/// The parameters' names, and then the results'.
std::vector<std::string> value_names(const Function& function) {
  std::vector<std::string> names;
  for (const Param& param : function.params) names.push_back(param.name());
  for (const Buffer& result : function.results) names.push_back(result.name());
  return names;
}

size_t position_of(const Function& function, const std::string& name) {
  const std::vector<std::string> names = value_names(function);
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return found - names.begin();
  throw Error(ErrorCode::invalid_argument,
              fmt::format("--out {}: {} has no such parameter or result", name, function.name))
      .with_help("it has " + absl::StrJoin(names, ", "));
}

Tensor as_tensor(const ParamValue& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  const Scalar scalar = std::get<Scalar>(value);
  Tensor tensor = Tensor::empty(scalar.dtype() == DType::index ? i64 : scalar.dtype(), {});
  tensor.set(0, scalar);
  return tensor;
}

std::string preview(const Tensor& tensor) {
  std::vector<std::string> items;
  for (int64_t i = 0; i < std::min(tensor.size(), kShownElements); ++i)
    items.push_back(to_string(tensor.get(i)));
  if (tensor.size() > kShownElements) items.emplace_back("...");
  return fmt::format("{} = [{}]", tensor.type_string(), absl::StrJoin(items, ", "));
}

}  // namespace

void run_command(const RunOptions& options) {
  NamedFiles outputs;
  for (const auto& [name, path] : options.outputs)
    outputs.push_back({fmt::format("{}'s output", name), path});
  check_outputs(outputs, sources_of(options.program, options.call.links));
  const auto [kernel, arguments, reference] =
      prepare_call(options.program, options.call, options.check);
  const Function& function = kernel.function();
  check_outputs(outputs, constant_files(function));
  std::vector<size_t> saved;
  for (const auto& [name, path] : options.outputs) saved.push_back(position_of(function, name));

  const std::vector<Tensor> results = kernel.call(arguments);
  std::vector<ParamValue> values = arguments;
  values.insert(values.end(), results.begin(), results.end());

  std::string summary = fmt::format("ran {} on {} ({})\n", function.name,
                                    to_string(kernel.target()), kernel.device_name());
  const std::vector<std::string> names = value_names(function);
  for (size_t i = 0; i < values.size(); ++i) {
    if (i >= arguments.size() || kernel.writes(i))
      summary += fmt::format("{}: {}\n", names[i], preview(as_tensor(values[i])));
  }
  if (reference) {
    const double difference = reference->compare(arguments, results);
    reference->check_further(kernel);
    summary += fmt::format(
        "check passed: the greatest difference from the unscheduled program on {} is {:.3g}",
        to_string(reference->target()), difference);
    const size_t further = reference->input_sets() - 1;
    summary += further == 0 ? "\n"
                            : fmt::format("; they agree on {} more set{} of inputs too\n", further,
                                          further == 1 ? "" : "s");
  }
  bool stdout_has_data = false;
  for (size_t i = 0; i < saved.size(); ++i) {
    save_npy(options.outputs[i].second, as_tensor(values[saved[i]]));
    stdout_has_data = stdout_has_data || options.outputs[i].second == "-";
  }
  fmt::print(stdout_has_data ? stderr : stdout, "{}", summary);
}

}  // namespace loopwright::cli
