#include "runtime/cpu/host.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "runtime/error.h"
#include "runtime/os/cpu_quota.h"

namespace loopwright {
namespace {

struct InstructionSet {
  const char* name;
  int vector_bytes;
  int vector_registers;
  std::vector<std::string> c_flags;
};

/// The instruction sets that this CPU has, best first.
std::vector<InstructionSet> instruction_sets() {
#if defined(__x86_64__)
  std::vector<InstructionSet> sets;
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back({"avx512", 64, 32, {"-march=native", "-mprefer-vector-width=512"}});
  }
  if (__builtin_cpu_supports("avx2"))
    sets.push_back({"avx2", 32, 16, {"-march=native", "-mno-avx512f"}});
  sets.push_back({"sse2", 16, 16, {"-march=x86-64"}});
  return sets;
#elif defined(__aarch64__)
  return {{"neon", 16, 32, {"-mcpu=native"}}};
#else
  return {{"generic", 16, 16, {}}};
#endif
}

InstructionSet choose_instruction_set() {
  const std::vector<InstructionSet> sets = instruction_sets();
  const char* wanted = std::getenv("LOOPWRIGHT_ISA");
  if (wanted == nullptr || *wanted == '\0') return sets.front();
  std::vector<std::string> names;
  for (const InstructionSet& set : sets) {
    if (std::string_view(set.name) == wanted) return set;
    names.emplace_back(set.name);
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("LOOPWRIGHT_ISA is \"{}\", and this CPU has {}", wanted,
                          absl::StrJoin(names, ", ")));
}

/// Takes the model and the feature list from the kernel's description of the first processor.
void identify(HostFeatures& host) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    for (const char* key : {"model", "cpu family", "flags", "Features", "CPU part", "isa"}) {
      if (line.starts_with(key)) host.fingerprint += line + '\n';
    }
    if (line.starts_with("model name"))
      host.name = std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  if (host.name.empty()) host.name = host.isa + " CPU";
}

void measure_caches(HostFeatures& host) {
  for (int index = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    int level = 0;
    int64_t kilobytes = 0;
    std::string type;
    std::ifstream(folder + "level") >> level;
    std::ifstream(folder + "size") >> kilobytes;
    std::ifstream(folder + "type") >> type;
    if (level == 0) return;
    if (type == "Instruction" || level > 3 || kilobytes <= 0) continue;
    (level == 1 ? host.l1_bytes : level == 2 ? host.l2_bytes : host.l3_bytes) = kilobytes << 10;
  }
}

int usable_cores() {
  cpu_set_t allowed;
  const int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cores, cpu_quota("/").value_or(cores)));
}

HostFeatures detect() {
  InstructionSet set = choose_instruction_set();
  HostFeatures host{.isa = set.name,
                    .vector_bytes = set.vector_bytes,
                    .vector_registers = set.vector_registers,
                    .cores = usable_cores(),
                    .c_flags = std::move(set.c_flags)};
  identify(host);
  measure_caches(host);
  return host;
}

}  // namespace

const HostFeatures& host_features() {
  static const HostFeatures host = detect();
  return host;
}

}  // namespace loopwright
