#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace loopwright {

/// What a function is compiled for.
class Target {
 public:
  enum class Kind : uint8_t { interp, cpu, cuda, sim };

  /// The reference interpreter.
  static Target interp();
  /// This machine's processor.
  static Target cpu();
  /// An NVIDIA GPU. Throws unless `arch` is like "sm_80" or "sm_90a".
  static Target cuda(std::string_view arch = "sm_80");
  /// The same code as cuda(arch), run on the simulator.
  static Target sim(std::string_view arch = "sm_80");
  /// Reads "interp", "cpu", "cuda", "sim:sm_80" and so on; throws on anything else.
  static Target parse(std::string_view text);

  Kind kind() const { return kind_; }
  /// True for cuda and sim.
  bool is_gpu() const { return kind_ == Kind::cuda || kind_ == Kind::sim; }
  /// As "sm_80"; empty unless is_gpu().
  const std::string& arch() const { return arch_; }
  /// As 80; 0 unless is_gpu().
  int compute_capability() const { return compute_capability_; }

  /// The size of a vector register, or on a GPU of the widest access.
  int vector_bytes() const { return vector_bytes_; }
  /// Throws unless `bytes` is a power of two from 8 to 256.
  [[nodiscard]] Target with_vector_bytes(int bytes) const;

  /// How many bytes an on-chip scope holds, if it has a limit. "shared" covers "shared.dyn" too. A
  /// GPU knows that of "shared"; other targets have none unless it is given.
  std::optional<int64_t> capacity(std::string_view scope) const;
  /// Throws if `bytes` is negative or `scope` is not on chip.
  [[nodiscard]] Target with_capacity(std::string scope, int64_t bytes) const;

  bool operator==(const Target&) const = default;

 private:
  Target(Kind kind, int vector_bytes) : kind_(kind), vector_bytes_(vector_bytes) {}
  static Target gpu(Kind kind, std::string_view arch);

  Kind kind_;
  int vector_bytes_;
  int compute_capability_ = 0;
  std::string arch_;
  std::map<std::string, int64_t, std::less<>> capacities_;
};

/// What Target::parse() reads.
std::string to_string(const Target& target);

}  // namespace loopwright
