#include "transforms/target.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "ir/buffer.h"
#include "runtime/cuda_device.h"
#include "runtime/error.h"

namespace loopwright {
namespace {

constexpr std::string_view kUsualArch = "sm_80";

Machine this_processor(std::optional<std::string_view> /*arch*/) { return CpuMachine::host(); }
Machine gpu_named(std::optional<std::string_view> arch) {
  return GpuMachine::of(arch.value_or(kUsualArch));
}

Machine gpu_of_this_machine(std::optional<std::string_view> arch) {
  const GpuMachine named = GpuMachine::of(arch.value_or(kUsualArch));
  static const std::optional<GpuMachine> here = CudaDevice::describe();
  if (!here || (arch && named.compute_capability != here->compute_capability)) return named;
  GpuMachine machine = *here;
  machine.suffix = arch ? named.suffix : machine.compute_capability == 90 ? 'a' : '\0';
  return machine;
}

struct TargetRow {
  std::string_view name;
  Machine (*machine)(std::optional<std::string_view> arch);
  bool takes_arch = false;
};

/// In the order of Target::Kind.
constexpr TargetRow kTargets[] = {
    {"interp", this_processor},
    {"cpu", this_processor},
    {"cuda", gpu_of_this_machine, true},
    {"sim", gpu_named, true},
};

constexpr std::string_view kGpuScope = "shared";

void check_vector_bytes(int bytes) {
  if (bytes >= 8 && bytes <= 256 && std::has_single_bit(static_cast<unsigned>(bytes))) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("a vector has a power of two from 8 to 256 bytes, not {}", bytes));
}

}  // namespace

Target Target::interp() { return {Kind::interp, CpuMachine::host()}; }
Target Target::cpu() { return {Kind::cpu, CpuMachine::host()}; }
Target Target::cuda() { return {Kind::cuda, gpu_of_this_machine(std::nullopt)}; }
Target Target::cuda(std::string_view arch) { return {Kind::cuda, gpu_of_this_machine(arch)}; }
Target Target::sim(std::string_view arch) { return {Kind::sim, GpuMachine::of(arch)}; }

Target Target::parse(std::string_view text) {
  const size_t colon = text.find(':');
  std::vector<std::string> known;
  for (const TargetRow& row : kTargets) {
    const auto kind = static_cast<Kind>(&row - kTargets);
    if (text == row.name) return {kind, row.machine(std::nullopt)};
    if (row.takes_arch && text.substr(0, colon) == row.name)
      return {kind, row.machine(text.substr(colon + 1))};
    known.push_back(row.takes_arch ? fmt::format("{}[:{}]", row.name, kUsualArch)
                                   : std::string(row.name));
  }
  throw Error(ErrorCode::invalid_argument, fmt::format("unknown target \"{}\"", text))
      .with_help(fmt::format("the targets are {} and {}",
                             absl::StrJoin(known.begin(), known.end() - 1, ", "), known.back()));
}

std::string to_string(const Target& target) {
  const std::string_view name = kTargets[static_cast<size_t>(target.kind())].name;
  const std::string arch = target.arch();
  return arch.empty() ? std::string(name) : fmt::format("{}:{}", name, arch);
}

Target Target::with_machine(const Machine& machine) const {
  if (machine.index() != machine_.index()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the target {} is for another sort of machine", to_string(*this)));
  }
  std::visit([](const auto& described) { described.check(); }, machine);
  Target target = *this;
  target.machine_ = machine;
  check_vector_bytes(target.vector_bytes());
  // A saved kernel names its target, and must open again.
  if (target.is_gpu()) GpuMachine::of(target.arch());
  return target;
}

int Target::vector_bytes() const {
  return std::visit([](const auto& described) { return described.vector_bytes; }, machine_);
}

Target Target::with_vector_bytes(int bytes) const {
  check_vector_bytes(bytes);
  Target target = *this;
  std::visit([&](auto& described) { described.vector_bytes = bytes; }, target.machine_);
  return target;
}

std::optional<int64_t> Target::capacity(std::string_view scope) const {
  for (const std::string_view name : {scope, scope.substr(0, scope.find('.'))}) {
    if (is_gpu() && name == kGpuScope) return gpu_machine()->shared_bytes;
    if (const auto found = capacities_.find(name); found != capacities_.end()) return found->second;
  }
  return std::nullopt;
}

Target Target::with_capacity(std::string scope, int64_t bytes) const {
  const Scope::Kind kind = Scope(scope).kind();
  if (kind != Scope::Kind::shared && kind != Scope::Kind::custom) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("scope \"{}\" is not on chip, so it takes no capacity", scope));
  }
  if (bytes < 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the capacity of \"{}\" is negative: {}", scope, bytes));
  }
  Target target = *this;
  if (is_gpu() && scope == kGpuScope) {
    std::get<GpuMachine>(target.machine_).shared_bytes = bytes;
  } else {
    target.capacities_[std::move(scope)] = bytes;
  }
  return target;
}

Target Target::with_copy_engine(std::string scope, CopyEngine engine) const {
  const auto refuse = [&](const std::string& cause) {
    return Error(ErrorCode::invalid_argument,
                 fmt::format("scope \"{}\" cannot have that copy engine: {}", scope, cause));
  };
  const Scope::Kind kind = Scope(scope).kind();
  if (is_gpu()) throw refuse("a GPU has its own");
  if (kind != Scope::Kind::shared && kind != Scope::Kind::custom) throw refuse("it is not on chip");
  for (const std::string& name : {engine.start, engine.wait}) {
    const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    if (name.empty() || absl::ascii_isdigit(name[0]) || !std::ranges::all_of(name, fits))
      throw refuse(fmt::format("\"{}\" is no name of a C function", name));
  }
  if (engine.start == engine.wait) throw refuse("one function cannot both start and wait");
  Target target = *this;
  target.engines_[std::move(scope)] = std::move(engine);
  return target;
}

}  // namespace loopwright
