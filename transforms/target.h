#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "../runtime/machine.h"

namespace loopwright {

/// The user's functions that copy between an on-chip scope and the others while the processor goes
/// on. docs/guides/scratchpad.md has their parameters.
struct CopyEngine {
  std::string start;
  std::string wait;
  bool operator==(const CopyEngine&) const = default;
};

/// What a function is scheduled and compiled for: a back end, and the machine that it aims at.
class Target {
 public:
  /// The back end.
  enum class Kind : uint8_t { interp, cpu, cuda, sim };

  /// The reference interpreter.
  static Target interp();
  /// This machine's processor.
  static Target cpu();
  /// This machine's first NVIDIA GPU, as its driver describes it, with all that it can do: an H100
  /// is sm_90a. Where none answers, it is sm_80.
  static Target cuda();
  /// A GPU of that architecture: this machine's, if it is one. Throws unless `arch` is like "sm_80"
  /// or "sm_90a".
  static Target cuda(std::string_view arch);
  /// The same code as cuda(arch), run on the simulator.
  static Target sim(std::string_view arch = "sm_80");
  /// Reads "interp", "cpu", "cuda", "sim:sm_80" and so on; throws on anything else.
  static Target parse(std::string_view text);

  Kind kind() const { return kind_; }
  const Machine& machine() const { return machine_; }
  /// The machine if it is of that sort, and otherwise null.
  const CpuMachine* cpu_machine() const { return std::get_if<CpuMachine>(&machine_); }
  const GpuMachine* gpu_machine() const { return std::get_if<GpuMachine>(&machine_); }
  /// Throws unless it is of the sort that the target has, and its numbers are valid. Code for a CPU
  /// is shaped for that machine, and still built for this one.
  [[nodiscard]] Target with_machine(const Machine& machine) const;

  /// True for cuda and sim.
  bool is_gpu() const { return gpu_machine() != nullptr; }
  /// As "sm_80"; empty unless is_gpu().
  std::string arch() const { return is_gpu() ? gpu_machine()->arch() : ""; }
  /// As 80; 0 unless is_gpu().
  int compute_capability() const { return is_gpu() ? gpu_machine()->compute_capability : 0; }

  /// The size of a vector register, or on a GPU of the widest access.
  int vector_bytes() const;
  /// Throws unless `bytes` is a power of two from 8 to 256.
  [[nodiscard]] Target with_vector_bytes(int bytes) const;

  /// How many bytes an on-chip scope holds, if it has a limit. "shared" covers "shared.dyn" too. A
  /// GPU knows that of "shared"; other targets have none unless it is given.
  std::optional<int64_t> capacity(std::string_view scope) const;
  /// Throws if `bytes` is negative or `scope` is not on chip.
  [[nodiscard]] Target with_capacity(std::string scope, int64_t bytes) const;

  /// Those that with_capacity() gave, but for a GPU's "shared".
  const std::map<std::string, int64_t, std::less<>>& capacities() const { return capacities_; }

  /// By their scopes.
  const std::map<std::string, CopyEngine>& copy_engines() const { return engines_; }
  /// Has `engine` make the copies to and from `scope`. Throws on a GPU, if `scope` is not on chip,
  /// or unless its functions have two names that C allows.
  [[nodiscard]] Target with_copy_engine(std::string scope, CopyEngine engine) const;

  bool operator==(const Target&) const = default;

 private:
  Target(Kind kind, const Machine& machine) : kind_(kind), machine_(machine) {}

  Kind kind_;
  Machine machine_;
  /// Of the scopes that the machine does not describe.
  std::map<std::string, int64_t, std::less<>> capacities_;
  std::map<std::string, CopyEngine> engines_;
};

/// What Target::parse() reads: the back end and the architecture, and no other number.
std::string to_string(const Target& target);

}  // namespace loopwright
