#include "sim/device/module.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>
#include <vector>

namespace loopwright::sim {

Module::Module(Ptx ptx, DeviceMemory& memory) : ptx_(std::move(ptx)), memory_(memory) {
  for (const auto& [name, routine] : ptx_.routines) {
    addresses_.emplace(name, kCodeWindow + 16 * addresses_.size());
  }
  try {
    place_variables();
  } catch (...) {
    free_variables();
    throw;
  }
}

Module::~Module() { free_variables(); }

void Module::free_variables() {
  for (const auto& [variable, region] : variables_) memory_.free(*region);
}

void Module::place_variables() {
  std::vector<const Variable*> placed;
  const auto place = [&](const NameMap<Variable>& variables) {
    for (const auto& [name, variable] : variables) {
      if (variable.space != Space::global && variable.space != Space::constant) continue;
      Region& region = memory_.allocate(source_name(name), variable.size);
      variables_[&variable] = &region;
      region.read_only = variable.space == Space::constant;
      region.set_all(kWritten);
      addresses_.emplace(name, region.base);
      placed.push_back(&variable);
    }
  };
  place(ptx_.variables);
  for (const auto& [name, routine] : ptx_.routines) {
    for (const Scope& scope : routine.scopes) place(scope.variables);
  }
  for (const Variable* variable : placed) initialize(*variable, *variables_[variable]);
}

void Module::initialize(const Variable& variable, const Region& region) const {
  std::byte* next = region.bytes();
  for (const Operand& element : variable.initializer) {
    uint64_t bits = literal_bits(element, variable.type);
    if (element.kind == Operand::Kind::name) {
      const std::optional<uint64_t> address = address_of(element.name);
      if (!address) {
        throw Error(ErrorCode::syntax, fmt::format("{} has no global address", element.name))
            .at({ptx_.file, variable.ptx_line});
      }
      bits += *address;
    }
    std::memcpy(next, &bits, size_of(variable.type));
    next += size_of(variable.type);
  }
}

std::optional<uint64_t> Module::address_of(const std::string& name) const {
  const auto found = addresses_.find(name);
  return found == addresses_.end() ? std::nullopt : std::optional(found->second);
}

const Routine& find_kernel(const Ptx& ptx, const std::string& name) {
  std::vector<const Routine*> matches;
  std::string kernels;
  for (const auto& [symbol, routine] : ptx.routines) {
    if (!routine.is_kernel || !routine.defined) continue;
    if (symbol == name) return routine;
    if (source_name(symbol) == name) matches.push_back(&routine);
    kernels += (kernels.empty() ? "" : ", ") + symbol;
  }
  if (matches.size() == 1) return *matches[0];
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} kernel is named {}", matches.empty() ? "no" : "more than one", name))
      .with_help(kernels.empty() ? "there are no kernels" : "the kernels are " + kernels);
}

}  // namespace loopwright::sim
