// Calls of users' functions.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "codegen/c/c_function_emitter.h"

namespace loopwright {
namespace {

bool is_floating(const Expr& value) { return is_float(value.dtype()); }

/// The length becomes a `size_t`, which may be narrower than it.
std::string memory_call_definition(const Expr& call, const std::string& name,
                                   const std::vector<std::string>& types, bool is_freestanding) {
  const std::string prototype =
      fmt::format("#include <stddef.h>\nvoid* {}(void*, {}, size_t);\n", call.name(),
                  call.name() == "memset" ? "int" : "const void*");
  return fmt::format("{}static inline void* {}({} a, {} b, {} c) {{ return {}{}(a, b, c); }}\n",
                     is_freestanding ? prototype : "", name, types[0], types[1], types[2],
                     is_freestanding ? "" : "__builtin_", call.name());
}

}  // namespace

Code CEmitter::extern_call(const Expr& call) {
  std::vector<Code> arguments;
  if (is_callback(call)) arguments.push_back({"rt"});
  for (const Expr& operand : call.operands()) {
    arguments.push_back(operand.dtype() == DType::handle ? c_cast("void*", expression(operand))
                                                         : expression(operand));
  }
  return c_call(declare_extern(call), arguments);
}

bool CEmitter::is_callback(const Expr& call) const {
  return std::find(options_.callbacks.begin(), options_.callbacks.end(), call.name()) !=
         options_.callbacks.end();
}

std::string CEmitter::declare_extern(const Expr& call) {
  // An index has 64 bits here, however narrow the caller's are.
  const auto declared_type = [&](const Expr& value) {
    return value.type().lanes == 1 ? c_type(value.dtype()) : type_name(value.type());
  };
  std::vector<std::string> types;
  for (const Expr& operand : call.operands()) types.push_back(declared_type(operand));
  const std::string result = declared_type(call);
  const std::string list = types.empty() ? "void" : absl::StrJoin(types, ", ");
  std::string& name = externs_[fmt::format("{} {}({})", result, call.name(), list)];
  if (!name.empty()) return name;
  // The compiler or a header knows other types for it, as `const void*` and `size_t`.
  const bool is_known =
      options_.standalone && is_in_c_library(call.name()) &&
      !(is_float(call.dtype()) && std::ranges::all_of(call.operands(), is_floating));
  const bool is_plain =
      !is_callback(call) && !is_known && plain_externs_.insert(call.name()).second;
  name = is_plain ? call.name() : fmt::format("lw_{}_call{}", call.name(), externs_.size());
  require("extern " + name, [&] {
    if (is_callback(call)) return callback_definition(call, name, types);
    if (is_known && types.size() == 3 && (call.name() == "memcpy" || call.name() == "memset"))
      return memory_call_definition(call, name, types, is_freestanding());
    return fmt::format("extern {} {}({}){};\n", result, name, list,
                       is_plain ? "" : fmt::format(" __asm__(\"{}\")", call.name()));
  });
  return name;
}

std::string CEmitter::callback_definition(const Expr& call, const std::string& name,
                                          const std::vector<std::string>& types) {
  std::string params;
  std::string addresses;
  for (size_t i = 0; i < types.size(); ++i) {
    params += fmt::format(", {} a{}", types[i], i);
    addresses += fmt::format("&a{}, ", i);
  }
  const bool is_void = call.dtype() == DType::none;
  callbacks_.push_back(call);
  return fmt::format(
      "static {0} {1}(const lw_runtime* rt{2}) {{\n  void* args[] = {{{3}0}};\n  {4} result = "
      "0;\n  rt->call(rt, {5}, args, &result);\n{6}}}\n",
      type_name(call.type()), name, params, addresses, is_void ? "int" : type_name(call.type()),
      callbacks_.size() - 1, is_void ? "" : "  return result;\n");
}

}  // namespace loopwright
