#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/decode/program.h"
#include "sim/device/module.h"

namespace loopwright::sim {

/// Where a name points: `offset` past the value of `base`.
struct Address {
  Slot base = ~0;
  uint64_t offset = 0;
  std::optional<Space> space;  ///< Known if the name is that of a variable.
};

/// Builds a Program, and gives the names of the function being decoded their places. Failures
/// carry no location, which the caller adds.
class Linker {
 public:
  /// Given `first`, an earlier result, it puts the shared variables together as hardware does.
  Linker(const Module& module, const Routine& kernel, const Program* first = nullptr);
  Program link() &&;

  const Ptx& ptx() const { return module_.ptx(); }
  bool in_kernel() const { return routine_->is_kernel; }

  Slot constant(uint64_t bits);
  /// A register of no name. Those of different `index` are different.
  Slot scratch(int index) { return register_slot(kNoScope, std::to_string(index)); }
  Slot carry() { return register_slot(kNoScope, "carry"); }
  /// A name that starts with kHidden, as none in PTX can, needs no declaration.
  static constexpr char kHidden = '#';
  std::optional<Slot> find_register(int scope, const std::string& name);
  bool is_predicate(int scope, const std::string& name) const;
  /// Resolves a register, a special register, a variable or a function.
  Address resolve(int scope, const std::string& name);
  FrameBytes call_parameter(int scope, const std::string& name) const;
  uint32_t label(int scope, const std::string& name) const;
  const std::vector<Operand>& branch_targets(int scope, const std::string& name) const;
  /// Links every device function, as any may be called through a pointer.
  void require_all_functions();
  void need(Reach reach) { program_.needs.reach = std::max(program_.needs.reach, reach); }
  void need_hopper();
  /// Notes registers that a wgmma holds.
  void watch(const std::vector<Slot>& slots) {
    matrix_operands_.insert(matrix_operands_.end(), slots.begin(), slots.end());
  }

 private:
  static constexpr int kNoScope = -1;

  /// The innermost declaration of `name` among the `names` of `scope` and those around it.
  template <class Value>
  const Value* find(NameMap<Value> Scope::*names, int scope, const std::string& name) const {
    for (; scope != kNoScope; scope = routine_->scopes.at(scope).parent) {
      const NameMap<Value>& declared = routine_->scopes.at(scope).*names;
      if (const auto found = declared.find(name); found != declared.end()) return &found->second;
    }
    return nullptr;
  }

  void require(const Routine& routine);
  void link_function(const Routine& routine);
  void lay_out_frame();
  Slot register_slot(int scope, const std::string& name);
  Slot special(Special which);
  std::optional<Slot> find_special(const std::string& name);
  Address address_of(const Variable& variable);
  uint64_t shared_address(const Variable& variable);
  uint64_t add_shared(SharedVariable variable, uint64_t packed_offset);

  const Module& module_;
  const Program* first_;
  Program program_;
  std::vector<const Routine*> required_;
  std::map<uint64_t, Slot> constants_;
  std::map<const Variable*, uint64_t> shared_;  ///< The dynamic memory is under null.
  std::optional<uint64_t> reserved_shared_;
  std::map<const Variable*, uint64_t> kernel_parameters_;

  // These describe the function being decoded.
  const Routine* routine_ = nullptr;
  Function function_;
  std::map<std::pair<int, std::string>, Slot> registers_;
  std::map<const Variable*, FrameBytes> frame_;
  std::vector<Slot> matrix_operands_;
};

/// Rounds once where ptxas would. `code` is that of `routine`, which `linker` has just decoded.
void fuse_multiply_adds(Linker& linker, const Routine& routine, std::span<Instruction> code);

/// Ranks the instructions of the function that starts at `entry` and ends `code`.
void rank_instructions(std::vector<Instruction>& code, uint32_t entry);

}  // namespace loopwright::sim
