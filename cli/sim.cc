#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <cstring>
#include <filesystem>

#include "counts.h"
#include "options.h"
#include "outputs.h"
#include "runtime/npy.h"
#include "runtime/nvrtc.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "sim/simulator.h"

namespace loopwright::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxSourceBytes = size_t{256} << 20;

std::array<int64_t, 3> parse_extents(const char* flag, const std::vector<std::string>& texts) {
  std::array<int64_t, 3> extents = {1, 1, 1};
  bool valid = !texts.empty() && texts.size() <= extents.size();
  for (size_t i = 0; valid && i < texts.size(); ++i) {
    valid = absl::SimpleAtoi(texts[i], &extents[i]) && extents[i] >= 0;
  }
  if (!valid) throw UsageError{fmt::format("{} takes one to three numbers, as in 16,16", flag)};
  return extents;
}

GpuMachine parse_architecture(const std::string& text) {
  try {
    return GpuMachine::of(text);
  } catch (const Error&) {
    throw UsageError{fmt::format("--arch takes a name such as sm_80 or sm_90a, not \"{}\"", text)};
  }
}

/// Reads "f32" as well as "float32".
std::optional<DType> parse_scalar_type(const std::string& name) {
  for (const DTypeInfo& info : kDTypes) {
    if (is_data(info.type) && (info.name == name || info.brief == name)) return info.type;
  }
  return std::nullopt;
}

std::optional<Scalar> parse_scalar(DType type, const std::string& text) {
  if (double real = 0; is_float(type) && absl::SimpleAtod(text, &real)) {
    return Scalar::from_float(type, real);
  }
  if (bool truth = false; type == boolean && absl::SimpleAtob(text, &truth)) {
    return Scalar::from_bool(truth);
  }
  if (int64_t whole = 0; is_signed(type) && absl::SimpleAtoi(text, &whole)) {
    if (const Scalar value = Scalar::from_int(type, whole); value.as_int() == whole) return value;
  }
  if (uint64_t whole = 0; is_unsigned(type) && absl::SimpleAtoi(text, &whole)) {
    if (const Scalar value = Scalar::from_uint(type, whole); value.as_uint() == whole) return value;
  }
  return std::nullopt;
}

/// An --arg: a value, or the file of a tensor and perhaps another to save it in.
struct Argument {
  SimArgument value;
  std::string output;
};

/// Reads the box and the swizzle of a tensor map, as in "64x32/128".
void parse_box(const std::string& whole, std::string_view text, SimArgument& argument) {
  const size_t slash = text.find('/');
  bool valid = slash == text.npos ||
               absl::SimpleAtoi(std::string(text.substr(slash + 1)), &argument.swizzle_bytes);
  for (const auto& extent : absl::StrSplit(std::string(text.substr(0, slash)), 'x')) {
    valid &= absl::SimpleAtoi(extent, &argument.box.emplace_back());
  }
  if (!valid)
    throw UsageError{fmt::format("--arg {} is not a tensor map such as a.npy@64x32/128", whole)};
}

Argument parse_argument(const std::string& text) {
  if (text == "null") return {};
  if (const size_t at = text.rfind(".npy@"); at != text.npos && !text.ends_with(".npy")) {
    const size_t end = at + std::strlen(".npy");
    Argument argument = parse_argument(text.substr(0, end));
    parse_box(text, std::string_view(text).substr(end + 1), argument.value);
    return argument;
  }
  const size_t equals = text.find('=');
  if (equals != std::string::npos && !text.ends_with(".npy")) {
    const std::optional<DType> type = parse_scalar_type(text.substr(0, equals));
    const auto scalar = type ? parse_scalar(*type, text.substr(equals + 1)) : std::nullopt;
    if (!scalar) throw UsageError{fmt::format("--arg {} is not a scalar such as i32=5", text)};
    return {{*scalar}};
  }
  // Only a colon after ".npy" is sure to part two names.
  size_t colon = text.find(".npy:");
  if (colon != std::string::npos) {
    colon += std::strlen(".npy");
  } else if (std::error_code error; !fs::exists(text, error)) {
    colon = text.find(':');
  }
  const std::string input = text.substr(0, colon);
  const std::string output = colon == std::string::npos ? "" : text.substr(colon + 1);
  if (input.empty() || (colon != std::string::npos && output.empty())) {
    throw UsageError{fmt::format("--arg \"{}\" lacks a file name", text)};
  }
  return {{.name = input}, output};
}

/// nvcc gives its arguments to a shell, so it sees only names of ours.
std::string compile_with_nvcc(const std::string& nvcc, const std::string& source,
                              const std::string& name, const GpuMachine& machine,
                              const fs::path& includes) {
  const TemporaryFolder work;
  fs::create_directory_symlink(includes, work / "includes");
  write_file(work / "source.cu",
             fmt::format("#line 1 \"{}\"\n{}", absl::Utf8SafeCEscape(name), source));
  const ProcessResult result = run_process(
      {nvcc, "-ptx", "-lineinfo", "-arch=compute_" + machine.arch().substr(std::size("sm")),
       "-I" + work / "includes", work / "source.cu", "-o", work / "source.ptx"});
  if (!result.succeeded) {
    throw Error(ErrorCode::compile, "nvcc cannot compile " + name).with_witness(result.output);
  }
  return read_file(work / "source.ptx");
}

/// NVRTC is quicker, but only nvcc takes host code and the host's headers.
std::string compile_source(const std::string& path, std::string source, const GpuMachine& machine) {
  if (source.starts_with("\xEF\xBB\xBF")) source.erase(0, 3);
  const fs::path folder = fs::absolute(path).parent_path();
  const NvrtcOptions options = {.compute_capability = machine.compute_capability,
                                .suffix = machine.suffix,
                                .name = path,
                                .flags = {"-I" + folder.string()}};
  try {
    return compile_cuda(source, options).image;
  } catch (const Error&) {
    for (const char* name : {"nvcc", "/usr/local/cuda/bin/nvcc"}) {
      if (const auto nvcc = find_program(name))
        return compile_with_nvcc(*nvcc, source, path, machine, folder);
    }
    throw;
  }
}

void print_counts(const KernelProfile& profile, const SimOptions& options) {
  if (options.json) {
    fmt::print("{}\n",
               json_of(profile).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  } else if (options.counts) {
    fmt::print("{}", to_text(profile));
  } else {
    const SimCounters& total = profile.total;
    fmt::print("{}: no fault; {} instructions, {} sectors loaded, {} stored, {} bank conflicts\n",
               profile.kernel, total.instructions, total.global_loads.sectors,
               total.global_stores.sectors, total.bank_conflicts);
  }
}

}  // namespace

void sim_command(const SimOptions& options) {
  const GpuMachine machine = parse_architecture(options.arch);
  SimulatorOptions device = {.compute_capability = machine.compute_capability};
  if (options.max_steps != 0) device.step_budget = options.max_steps;
  if (options.json) device.print = [](std::string_view text) { fmt::print(stderr, "{}", text); };
  SimLaunch launch = {
      .kernel = options.kernel,
      .config = {parse_extents("--grid", options.grid), parse_extents("--block", options.block),
                 static_cast<int64_t>(options.shared_bytes)},
      .file = options.path};
  if (!options.cluster.empty()) launch.cluster = parse_extents("--cluster", options.cluster);
  std::vector<std::string> outputs;
  NamedFiles saved;
  for (const std::string& text : options.arguments) {
    const Argument argument = parse_argument(text);
    launch.arguments.push_back(argument.value);
    outputs.push_back(argument.output);
    if (!argument.output.empty()) saved.push_back({"the output", argument.output});
  }
  check_outputs(saved, {{"the source", options.path, options.path.ends_with(".cu")}});
  const Simulator simulator(device);

  std::string ptx = read_file(options.path, kMaxSourceBytes);
  if (options.path.ends_with(".cu")) {
    ptx = compile_source(options.path, std::move(ptx), machine);
    launch.file = "the PTX of " + options.path;
  }
  for (SimArgument& argument : launch.arguments) {
    if (!argument.name.empty()) argument.value = load_npy(argument.name);
  }
  const KernelProfile profile = simulator.run(ptx, launch);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].empty()) save_npy(outputs[i], std::get<Tensor>(launch.arguments[i].value));
  }
  print_counts(profile, options);
}

}  // namespace loopwright::cli
