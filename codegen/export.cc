#include "codegen/export.h"

#include <fmt/core.h>

#include "codegen/call/backend.h"
#include "codegen/source/code.h"
#include "codegen/standalone/freestanding.h"
#include "ir/verify.h"
#include "transforms/gpu/unproved.h"

namespace loopwright {
namespace {

/// A function that is exported as `read` or `select` would replace the C library's in the program
/// that links it.
std::string symbol_for(std::string_view hint) {
  const std::string symbol = Names().fresh(hint);
  return is_in_c_library(symbol) ? symbol + "_" : symbol;
}

std::string checked_symbol(const Function& function, const std::string& name) {
  std::string symbol = symbol_for(name.empty() ? function.name : name);
  if (name.empty() || symbol == name) return symbol;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} cannot be the name of a C function", c_string(name).text))
      .with_help("try " + symbol);
}

Function safe_to_export(const Function& function, const Target& target,
                        const CompileOptions& options) {
  if (!options.externs.callables().empty())
    throw Error(ErrorCode::invalid_argument, "an exported function cannot call a C++ callable");
  verify(function);
  return make_safe(gpu::without_role(function, Scope::Role::on_device), target).function;
}

}  // namespace

std::vector<ExportedFile> export_source(const Function& function, const Target& target,
                                        const std::string& name, const CompileOptions& options,
                                        ExportedConstants constants) {
  const std::string symbol = checked_symbol(function, name);
  const Function safe = safe_to_export(function, target, options);
  return Backend::of(target).exported({safe, target, options, symbol, constants});
}

std::vector<ExportedFile> export_freestanding(const Function& function, const Target& target,
                                              const std::string& name,
                                              const CompileOptions& options) {
  if (target.kind() != Target::Kind::cpu) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("freestanding C is for the target cpu, not {}", to_string(target)));
  }
  const std::string symbol = checked_symbol(function, name);
  const Function safe = safe_to_export(function, target, options);
  return export_for_bare_metal({safe, target, options, symbol});
}

}  // namespace loopwright
