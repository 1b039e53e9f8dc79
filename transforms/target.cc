#include "transforms/target.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ir/buffer.h"
#include "runtime/cpu/host.h"
#include "runtime/error.h"

namespace loopwright {
namespace {

constexpr std::string_view kKindNames[] = {"interp", "cpu", "cuda", "sim"};
constexpr int kGpuVectorBytes = 16;

int parse_compute_capability(std::string_view arch) {
  std::string_view digits = arch.starts_with("sm_") ? arch.substr(3) : "";
  if (digits.ends_with('a') || digits.ends_with('f')) digits.remove_suffix(1);
  int number = 0;
  if (digits.size() < 2 || digits.size() > 3 ||
      !std::all_of(digits.begin(), digits.end(), absl::ascii_isdigit) ||
      !absl::SimpleAtoi(std::string(digits), &number)) {
    throw Error(ErrorCode::invalid_argument, fmt::format("\"{}\" is no GPU architecture", arch))
        .with_help("write it like sm_80 or sm_90a");
  }
  return number;
}

/// The most shared memory that one thread block may ask for.
int64_t shared_capacity(int compute_capability) {
  struct Capacity {
    int compute_capability;
    int64_t kibibytes;
  };
  constexpr Capacity kRows[] = {{70, 96},   {72, 96},  {75, 64},  {80, 163},  {86, 99},
                                {87, 163},  {89, 99},  {90, 227}, {100, 227}, {103, 227},
                                {110, 227}, {120, 99}, {121, 99}};
  for (const Capacity& row : kRows) {
    if (row.compute_capability == compute_capability) return row.kibibytes << 10;
  }
  return 48 << 10;
}

}  // namespace

Target Target::interp() { return {Kind::interp, host_features().vector_bytes}; }
Target Target::cpu() { return {Kind::cpu, host_features().vector_bytes}; }
Target Target::cuda(std::string_view arch) { return gpu(Kind::cuda, arch); }
Target Target::sim(std::string_view arch) { return gpu(Kind::sim, arch); }

Target Target::gpu(Kind kind, std::string_view arch) {
  Target target(kind, kGpuVectorBytes);
  target.compute_capability_ = parse_compute_capability(arch);
  target.arch_ = arch;
  target.capacities_["shared"] = shared_capacity(target.compute_capability_);
  return target;
}

Target Target::parse(std::string_view text) {
  if (text == "interp") return interp();
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (text == "sim") return sim();
  if (text.starts_with("cuda:")) return cuda(text.substr(5));
  if (text.starts_with("sim:")) return sim(text.substr(4));
  throw Error(ErrorCode::invalid_argument, fmt::format("unknown target \"{}\"", text))
      .with_help("the targets are interp, cpu, cuda[:sm_80] and sim[:sm_80]");
}

std::string to_string(const Target& target) {
  const std::string_view name = kKindNames[static_cast<size_t>(target.kind())];
  return target.is_gpu() ? fmt::format("{}:{}", name, target.arch()) : std::string(name);
}

Target Target::with_vector_bytes(int bytes) const {
  if (bytes < 8 || bytes > 256 || !std::has_single_bit(static_cast<unsigned>(bytes))) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a vector has a power of two from 8 to 256 bytes, not {}", bytes));
  }
  Target target = *this;
  target.vector_bytes_ = bytes;
  return target;
}

std::optional<int64_t> Target::capacity(std::string_view scope) const {
  for (const std::string_view name : {scope, scope.substr(0, scope.find('.'))}) {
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
  target.capacities_[std::move(scope)] = bytes;
  return target;
}

}  // namespace loopwright
