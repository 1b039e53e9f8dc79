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

/// The lines about the first processor, in the kernel's description, that start with a key.
std::string processor_lines(std::initializer_list<const char*> keys) {
  std::string lines;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    for (const char* key : keys) {
      if (line.starts_with(key)) lines += line + '\n';
    }
  }
  return lines;
}

std::string model_name(const InstructionSet& set) {
  const std::string line = processor_lines({"model name"});
  const std::string name(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  return name.empty() ? fmt::format("{} CPU", set.name) : name;
}

void measure_caches(CpuMachine& host) {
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

struct Host {
  Host() { measure_caches(machine); }

  const InstructionSet set = choose_instruction_set();
  const std::string name = model_name(set);
  const std::string fingerprint =
      processor_lines({"model", "cpu family", "flags", "Features", "CPU part", "isa"});
  CpuMachine machine = {.vector_bytes = set.vector_bytes,
                        .vector_registers = set.vector_registers,
                        .threads = usable_cores(),
                        .name = name,
                        .isa = set.name};
};

/// Never destroyed, since every copy of its machine refers to its name.
const Host& detected_host() {
  static const auto* const host = new Host();
  return *host;
}

}  // namespace

CpuMachine CpuMachine::host() { return detected_host().machine; }
const std::vector<std::string>& host_c_flags() { return detected_host().set.c_flags; }
const std::string& host_fingerprint() { return detected_host().fingerprint; }

}  // namespace loopwright
