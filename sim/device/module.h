#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "sim/decode/program.h"
#include "sim/execute/memory.h"
#include "sim/ptx/ptx.h"

namespace loopwright::sim {

/// PTX whose global and constant variables are in device memory, for as long as it lives.
class Module {
 public:
  Module(Ptx ptx, DeviceMemory& memory);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const Ptx& ptx() const { return ptx_; }
  /// The global address of a variable or a function.
  std::optional<uint64_t> address_of(const std::string& name) const;
  /// The address of a global or constant variable that is declared inside a function.
  uint64_t address_of(const Variable& variable) const { return variables_.at(&variable)->base; }

 private:
  void place_variables();
  void initialize(const Variable& variable, const Region& region) const;
  void free_variables();

  Ptx ptx_;
  DeviceMemory& memory_;
  std::map<const Variable*, Region*> variables_;
  NameMap<uint64_t> addresses_;
};

/// The kernel whose symbol, or else whose C++ name, is `name`. Throws Error(invalid_argument),
/// listing the kernels, if there is not exactly one.
const Routine& find_kernel(const Ptx& ptx, const std::string& name);

/// Decodes `kernel` and what it calls. Throws Error(syntax) or Error(unsupported).
Program link(const Module& module, const Routine& kernel);

}  // namespace loopwright::sim
