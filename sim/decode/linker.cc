#include "sim/decode/linker.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "runtime/machine.h"
#include "sim/decode/decoder.h"

namespace loopwright::sim {
namespace {

constexpr uint64_t kMaxParameterBytes = 32764;
constexpr uint64_t kMaxStaticSharedBytes = GpuMachine::kStaticSharedBytes;
constexpr uint64_t kReservedSharedBytes = 1 << 10;
constexpr uint64_t kBankCycleBytes = 128;
constexpr uint64_t kRegisterFile = 1 << 16;
/// Variables that lie together still get gaps, of a whole swizzle pattern, while 18 bits have room.
constexpr uint64_t kGapBytes = 1 << 10;
constexpr uint64_t kMaxGaps = 24;

[[noreturn]] void fail_undeclared(std::string_view what, const std::string& name) {
  throw Error(ErrorCode::syntax, fmt::format("{} {} is not declared", what, name));
}

/// The declaration in `scope` of the register `name`, alone or in a range such as `%r<8>`; or null.
const std::string* declaration(const Scope& scope, std::string_view name) {
  if (const auto single = scope.registers.find(name); single != scope.registers.end()) {
    return single->second == 0 ? &single->first : nullptr;
  }
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  uint64_t index = UINT64_MAX;
  std::from_chars(name.data() + digits, name.data() + name.size(), index);
  const auto range = scope.registers.find(name.substr(0, digits));
  return range != scope.registers.end() && index < range->second ? &range->first : nullptr;
}

/// The registers that ptxas gives each thread of a kernel with setmaxnreg; 0 if it ignores that.
uint32_t registers_at_start(const Routine& kernel) {
  const std::vector<uint64_t>& required = kernel.required_threads;
  const uint64_t threads =
      required.empty() ? kernel.max_threads : required[0] * required[1] * required[2];
  if (threads == 0 || kernel.max_registers != 0) return static_cast<uint32_t>(kernel.max_registers);
  const uint64_t share = kRegisterFile / align_up(threads, uint64_t{kGroupWarps} * kLanes) /
                         std::max<uint64_t>(kernel.min_blocks, 1);
  return static_cast<uint32_t>(std::min<uint64_t>(share, 256) / 8 * 8);
}

}  // namespace

Linker::Linker(const Module& module, const Routine& kernel, const Program* first)
    : module_(module), first_(first), required_{&kernel} {
  program_.name = source_name(kernel.name);
  program_.registers = registers_at_start(kernel);
  constant(0);
  uint64_t end = 0;
  for (const std::string& name : kernel.parameters) {
    const Variable& parameter = kernel.scopes[0].variables.at(name);
    const uint64_t offset = align_up(end, parameter.alignment);
    program_.parameters.push_back({offset, parameter.size});
    kernel_parameters_[&parameter] = offset;
    end = offset + parameter.size;
  }
  if (end > kMaxParameterBytes) {
    throw Error(ErrorCode::limit, fmt::format("the parameters take {} bytes, and the limit is {}",
                                              end, kMaxParameterBytes))
        .at({ptx().file, kernel.ptx_line});
  }
}

Program Linker::link() && {
  // Decoding a function adds those that it names.
  while (program_.functions.size() < required_.size()) {
    const Routine& routine = *required_[program_.functions.size()];
    try {
      link_function(routine);
    } catch (Error& error) {
      error.at({ptx().file, routine.ptx_line});
      throw;
    }
  }
  return std::move(program_);
}

void Linker::link_function(const Routine& routine) {
  if (program_.code.size() + routine.body.size() >= Stamp::kMaxSites) {
    throw Error(ErrorCode::limit, "the kernel has too many instructions");
  }
  routine_ = &routine;
  function_ = {.address = *module_.address_of(routine.name),
               .entry = static_cast<uint32_t>(program_.code.size())};
  registers_.clear();
  matrix_operands_.clear();
  lay_out_frame();
  for (const Statement& statement : routine.body) {
    program_.code.push_back(decode(*this, statement));
  }
  fuse_multiply_adds(*this, routine, std::span(program_.code).subspan(function_.entry));
  program_.code.push_back({.flow = Flow::leave, .location = {ptx().file, routine.ptx_line}});
  rank_instructions(program_.code, function_.entry);
  if (!matrix_operands_.empty()) {
    watch_matrix_registers(std::span(program_.code).subspan(function_.entry), function_.registers,
                           matrix_operands_);
  }
  program_.functions.push_back(std::move(function_));
}

/// Local arrays go last, so that running off their end leaves the frame and is caught.
void Linker::lay_out_frame() {
  frame_.clear();
  for (const Space space : {Space::param, Space::local}) {
    for (const Scope& scope : routine_->scopes) {
      for (const auto& [name, variable] : scope.variables) {
        if (variable.space != space || kernel_parameters_.contains(&variable)) continue;
        const uint64_t offset = align_up(function_.frame_bytes, variable.alignment);
        frame_[&variable] = {offset, variable.size};
        function_.frame_bytes = offset + variable.size;
      }
    }
  }
  if (function_.frame_bytes > kMaxStackBytes) {
    throw Error(ErrorCode::limit, fmt::format("{} bytes of local memory exceed the limit of {}",
                                              function_.frame_bytes, kMaxStackBytes));
  }
  if (in_kernel()) return;
  for (const auto& name : routine_->parameters) {
    function_.parameters.push_back(call_parameter(0, name));
  }
  for (const auto& name : routine_->results) function_.results.push_back(call_parameter(0, name));
}

void Linker::require(const Routine& routine) {
  if (!routine.defined || routine.is_kernel) {
    throw Error(ErrorCode::unsupported,
                fmt::format("{} is not a device function with a body", routine.name));
  }
  if (std::find(required_.begin(), required_.end(), &routine) == required_.end()) {
    required_.push_back(&routine);
  }
}

void Linker::require_all_functions() {
  for (const auto& [name, routine] : ptx().routines) {
    if (routine.defined && !routine.is_kernel) require(routine);
  }
}

Slot Linker::constant(uint64_t bits) {
  const auto [entry, added] = constants_.emplace(bits, ~static_cast<Slot>(constants_.size()));
  if (added) program_.constants.emplace_back().fill(bits);
  return entry->second;
}

Slot Linker::register_slot(int scope, const std::string& name) {
  const auto [entry, added] = registers_.try_emplace({scope, name}, function_.registers);
  if (added) ++function_.registers;
  return entry->second;
}

std::optional<Slot> Linker::find_register(int scope, const std::string& name) {
  if (name.starts_with(kHidden)) return register_slot(kNoScope, name);
  for (; scope != kNoScope; scope = routine_->scopes.at(scope).parent) {
    if (declaration(routine_->scopes.at(scope), name) != nullptr) return register_slot(scope, name);
  }
  return std::nullopt;
}

bool Linker::is_predicate(int scope, const std::string& name) const {
  for (; scope != kNoScope; scope = routine_->scopes.at(scope).parent) {
    const Scope& names = routine_->scopes.at(scope);
    if (const std::string* found = declaration(names, name))
      return names.predicates.contains(*found);
  }
  return false;
}

void Linker::need_hopper() {
  if (ptx().architecture < 90) {
    throw Error(ErrorCode::syntax, "this instruction needs .target sm_90 or later");
  }
  program_.needs.hopper = true;
  need(Reach::cluster);
}

Slot Linker::special(Special which) {
  for (const auto& [slot, known] : function_.specials) {
    if (known == which) return slot;
  }
  function_.specials.emplace_back(function_.registers, which);
  return function_.registers++;
}

std::optional<Slot> Linker::find_special(const std::string& name) {
  constexpr std::string_view kNames[] = {"%tid.x",
                                         "%tid.y",
                                         "%tid.z",
                                         "%ntid.x",
                                         "%ntid.y",
                                         "%ntid.z",
                                         "%ctaid.x",
                                         "%ctaid.y",
                                         "%ctaid.z",
                                         "%nctaid.x",
                                         "%nctaid.y",
                                         "%nctaid.z",
                                         "%cluster_ctaid.x",
                                         "%cluster_ctaid.y",
                                         "%cluster_ctaid.z",
                                         "%cluster_nctaid.x",
                                         "%cluster_nctaid.y",
                                         "%cluster_nctaid.z",
                                         "%clusterid.x",
                                         "%clusterid.y",
                                         "%clusterid.z",
                                         "%nclusterid.x",
                                         "%nclusterid.y",
                                         "%nclusterid.z",
                                         "%cluster_ctarank",
                                         "%cluster_nctarank",
                                         "%is_explicit_cluster",
                                         "%laneid",
                                         "%warpid",
                                         "%lanemask_eq",
                                         "%lanemask_lt",
                                         "%lanemask_le",
                                         "%lanemask_gt",
                                         "%lanemask_ge",
                                         "%dynamic_smem_size",
                                         "%envreg1",
                                         "%envreg2"};
  const auto* found = std::find(std::begin(kNames), std::end(kNames), name);
  if (found != std::end(kNames)) return special(static_cast<Special>(found - kNames));
  // Cooperative groups keep the state of tiles wider than a warp there.
  if (name == "%reserved_smem_offset_1") {
    if (!reserved_shared_) {
      reserved_shared_ = add_shared({"reserved shared memory", 0, kReservedSharedBytes, true}, 0);
    }
    return constant(*reserved_shared_);
  }
  if (name == "WARP_SZ") return constant(kLanes);
  if (name == "%nsmid") return constant(1);
  if (name == "%nwarpid") return constant(64);
  if (name == "%smid" || name == "%gridid" || name.starts_with("%envreg")) return constant(0);
  return std::nullopt;
}

Address Linker::resolve(int scope, const std::string& name) {
  if (const auto slot = find_register(scope, name)) return {*slot};
  if (const Variable* variable = find(&Scope::variables, scope, name)) return address_of(*variable);
  if (const auto found = ptx().variables.find(name); found != ptx().variables.end()) {
    return address_of(found->second);
  }
  if (const auto found = ptx().routines.find(name); found != ptx().routines.end()) {
    require(found->second);
    return {.offset = *module_.address_of(name)};
  }
  if (const auto slot = find_special(name)) return {*slot};
  throw Error(ErrorCode::syntax,
              fmt::format("{} is neither declared nor a supported special register", name));
}

Address Linker::address_of(const Variable& variable) {
  if (const auto found = frame_.find(&variable); found != frame_.end()) {
    return {special(Special::frame), found->second.offset, Space::local};
  }
  if (const auto found = kernel_parameters_.find(&variable); found != kernel_parameters_.end()) {
    return {.offset = DeviceMemory::kParameters + found->second, .space = Space::param};
  }
  if (variable.space == Space::shared) {
    return {.offset = shared_address(variable), .space = Space::shared};
  }
  if (variable.space == Space::local || variable.space == Space::param) {
    throw Error(ErrorCode::unsupported,
                fmt::format("{} must be declared inside a function", variable.name));
  }
  return {.offset = module_.address_of(variable), .space = variable.space};
}

/// A variable keeps the bank, and so the alignment, that it would have if all were packed.
uint64_t Linker::shared_address(const Variable& variable) {
  const bool is_dynamic = variable.external;
  const auto [entry, added] = shared_.try_emplace(is_dynamic ? nullptr : &variable);
  if (!added) return entry->second;
  uint64_t packed = 0;
  if (!is_dynamic) {
    packed = align_up(program_.static_shared_bytes, variable.alignment);
    program_.static_shared_bytes = packed + variable.size;
  } else if (first_ != nullptr) {
    // Each declaration names the same memory.
    uint32_t alignment = 16;
    for (const auto& [name, other] : ptx().variables) {
      if (other.external && other.space == Space::shared)
        alignment = std::max(alignment, other.alignment);
    }
    packed = align_up(first_->static_shared_bytes, alignment);
  }
  if (program_.static_shared_bytes > kMaxStaticSharedBytes) {
    throw Error(ErrorCode::limit,
                fmt::format("{} bytes of static shared memory exceed the limit of {}",
                            program_.static_shared_bytes, kMaxStaticSharedBytes))
        .with_help("make it dynamic");
  }
  const auto size = is_dynamic ? std::nullopt : std::optional(variable.size);
  entry->second =
      add_shared({.name = "shared " + source_name(variable.name), .size = size}, packed);
  return entry->second;
}

uint64_t Linker::add_shared(SharedVariable variable, uint64_t packed_offset) {
  const uint64_t slot = program_.shared.size() + 1;
  if (slot >> (31 - kSharedSlotBits) != 0) {
    throw Error(ErrorCode::limit, "the kernel has too many shared variables");
  }
  variable.address = ((2 * slot + 1) << (kSharedSlotBits - 1)) + packed_offset % kBankCycleBytes;
  if (first_ != nullptr) {
    const uint64_t gaps = variable.size ? slot : first_->shared.size() + 1;
    variable.address = variable.reserved ? 0
                                         : kReservedSharedBytes + packed_offset +
                                               std::min(gaps, kMaxGaps) * kGapBytes;
  }
  return program_.shared.emplace_back(std::move(variable)).address;
}

FrameBytes Linker::call_parameter(int scope, const std::string& name) const {
  const auto found = frame_.find(find(&Scope::variables, scope, name));
  if (found == frame_.end()) fail_undeclared("the call parameter", name);
  return found->second;
}

uint32_t Linker::label(int scope, const std::string& name) const {
  const size_t* index = find(&Scope::labels, scope, name);
  if (index == nullptr) fail_undeclared("the label", name);
  return function_.entry + static_cast<uint32_t>(*index);
}

const std::vector<Operand>& Linker::branch_targets(int scope, const std::string& name) const {
  const std::vector<Operand>* targets = find(&Scope::branch_targets, scope, name);
  if (targets == nullptr) fail_undeclared("the list of targets", name);
  return *targets;
}

Program link(const Module& module, const Routine& kernel) {
  Program program = Linker(module, kernel).link();
  return program.needs.hopper ? Linker(module, kernel, &program).link() : std::move(program);
}

}  // namespace loopwright::sim
