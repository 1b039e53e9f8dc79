#include "runtime/machine.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>

#include "runtime/error.h"

namespace loopwright {
namespace {

void check_positive(std::string_view machine, std::initializer_list<int64_t> numbers) {
  if (std::min(numbers) > 0) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("each number of a {} must be positive", machine));
}

}  // namespace

void CpuMachine::check() const {
  check_positive("CpuMachine",
                 {vector_bytes, vector_registers, l1_bytes, l2_bytes, threads, l3_bytes});
}

void GpuMachine::check() const {
  check_positive("GpuMachine", {compute_capability, shared_bytes, multiprocessors, vector_bytes});
}

GpuMachine GpuMachine::of(std::string_view name) {
  std::string_view digits = name.starts_with("sm_") ? name.substr(3) : "";
  const bool has_suffix = digits.ends_with('a') || digits.ends_with('f');
  if (has_suffix) digits.remove_suffix(1);
  int number = 0;
  if (digits.size() < 2 || digits.size() > 3 || digits[0] == '0' ||
      !std::all_of(digits.begin(), digits.end(), absl::ascii_isdigit) ||
      !absl::SimpleAtoi(std::string(digits), &number)) {
    throw Error(ErrorCode::invalid_argument, fmt::format("\"{}\" is no GPU architecture", name))
        .with_help("write it like sm_80 or sm_90a");
  }
  return {.compute_capability = number, .suffix = has_suffix ? name.back() : '\0'};
}

std::string GpuMachine::arch() const {
  return fmt::format("sm_{}{}", compute_capability, std::string_view(&suffix, suffix == 0 ? 0 : 1));
}

}  // namespace loopwright
