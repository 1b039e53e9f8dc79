// The back end of `interp`, which runs a function as it is.

#include <fmt/core.h>

#include <map>

#include "codegen/c/extern_types.h"
#include "codegen/call/backend.h"
#include "codegen/call/packed_values.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "runtime/cpu/c_compiler.h"

namespace loopwright {
namespace {

/// C is built only if the function calls others that are not callables.
class Interpreted final : public Executable {
 public:
  Interpreted(const Function& function, const Externs& externs)
      : function_(function), externs_(externs) {
    std::vector<Expr> calls;
    walk_exprs(function.root, [&](const Expr& expr) {
      if (expr.op() != Op::call_extern || externs.callables().contains(expr.name())) return;
      if (thunks_.emplace(key_of(expr.name(), expr.dtype(), expr.operands()), calls.size()).second)
        calls.push_back(expr);
    });
    if (!calls.empty()) library_ = load_library(compile_with_externs(emit_thunks(calls), externs));
  }

  std::vector<Tensor> run(const Invocation& invocation) const override {
    std::vector<ParamValue> arguments(invocation.arguments.begin(), invocation.arguments.end());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (std::holds_alternative<Scalar>(arguments[i])) arguments[i] = invocation.values[i];
    }
    return interpret(function_, arguments,
                     {.call_extern = [this](const ExternCall& call) { return call_extern(call); }});
  }

 private:
  /// Tells apart the calls of one function with different types.
  template <class Typed>
  static std::string key_of(std::string_view name, DType result, std::span<const Typed> arguments) {
    std::string key = fmt::format("{} {}", name, to_string(result));
    for (const Typed& argument : arguments) key += fmt::format(" {}", to_string(argument.dtype()));
    return key;
  }

  Scalar call_extern(const ExternCall& call) const {
    if (const auto found = externs_.callables().find(call.name);
        found != externs_.callables().end()) {
      return as_result(found->second(call.arguments), call.result);
    }
    const std::string thunk =
        fmt::format("lw_thunk_{}", thunks_.at(key_of(call.name, call.result, call.arguments)));
    PackedValues packed(call.arguments);
    uint64_t result = 0;
    library_.find<void (*)(void**, void*)>(thunk.c_str())(packed.addresses.data(), &result);
    return Scalar::load(call.result, &result);
  }

  Function function_;
  Externs externs_;
  std::map<std::string, size_t> thunks_;
  SharedLibrary library_;
};

class InterpBackend final : public Backend {
 public:
  Function lower(const Function& safe, const Target& /*target*/, const CompileOptions& /*options*/,
                 std::vector<Remark>* /*remarks*/) const override {
    return safe;
  }

  GeneratedCode generate(Function lowered, const Target& /*target*/, const Externs& /*externs*/,
                         bool /*standalone*/) const override {
    return {std::move(lowered)};
  }

  std::string source(GeneratedCode code) const override { return to_text(code.lowered); }

  Processor open(const Target& /*target*/, const CompileOptions& /*options*/) const override {
    return {"interpreter"};
  }

  Binaries build(const GeneratedCode& /*code*/, const Externs& /*externs*/,
                 const Processor& /*processor*/) const override {
    return {};
  }

  std::unique_ptr<Executable> load(const GeneratedCode& code, const Binaries& /*binaries*/,
                                   const Externs& externs, const Processor& /*processor*/,
                                   Callback<void*(const Constant&)> /*place*/) const override {
    check_extern_types(code.lowered, externs);
    return std::make_unique<Interpreted>(code.lowered, externs);
  }

  bool is_compiled() const override { return false; }
};

}  // namespace

const Backend& interp_backend() {
  static const auto* const backend = new InterpBackend();
  return *backend;
}

}  // namespace loopwright
