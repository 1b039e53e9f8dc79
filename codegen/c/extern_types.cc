#include "codegen/c/extern_types.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "ir/traverse.h"
#include "runtime/cpu/c_declarations.h"

namespace loopwright {
namespace {

constexpr std::string_view kLibraryHeaders[] = {
    "arpa/inet.h", "complex.h", "ctype.h",  "dlfcn.h",   "fcntl.h",    "fenv.h",
    "inttypes.h",  "malloc.h",  "math.h",   "pthread.h", "sched.h",    "signal.h",
    "stdio.h",     "stdlib.h",  "string.h", "strings.h", "sys/mman.h", "sys/time.h",
    "time.h",      "unistd.h",  "wchar.h",  "wctype.h"};

CSource library_declarations() {
  std::string text = "#define _GNU_SOURCE\n";
  for (const std::string_view header : kLibraryHeaders)
    text += fmt::format("#if __has_include(<{0}>)\n#include <{0}>\n#endif\n", header);
  return {text, ""};
}

struct HostCall {
  Expr call;
  bool result_used;
  Location location;
};

std::vector<HostCall> host_calls(const Function& function, const Externs& externs) {
  std::vector<HostCall> calls;
  walk_pruned(function.root, [&](const Stmt& stmt) {
    if ((stmt.summary().flags & detail::Summary::kExtern) == 0 || stmt.kind() == StmtKind::launch)
      return false;
    const auto* evaluate = stmt.as<Evaluate>();
    const auto note = [&](const Expr& node) {
      if (node.op() != Op::call_extern || externs.callables().contains(node.name())) return;
      calls.push_back(
          {node, evaluate == nullptr || !evaluate->value.same_as(node), stmt.location()});
    };
    for_each_child(
        stmt, [&](const Expr& expr) { walk(expr, note); }, [](const Body&) {});
    return true;
  });
  return calls;
}

bool is_c_integer(const CType& type) {
  using enum CType::Kind;
  return type.kind == character || type.kind == signed_int || type.kind == unsigned_int;
}

/// Whether memory holds the two alike. The short floats are their bits.
bool same_storage(DType own, const CType& declared) {
  if (declared.bytes != size_of(own)) return false;
  if (own == f32 || own == f64) return declared.kind == CType::Kind::real;
  return is_c_integer(declared) || (own == boolean && declared.kind == CType::Kind::flag);
}

bool same_value(DType own, const CType& declared) {
  if (own == DType::handle || declared.pointer) return own == DType::handle && declared.pointer;
  if (!same_storage(own, declared)) return false;
  // A short integer is extended as its caller sees it.
  if (size_of(own) >= 4 || own == boolean) return true;
  const bool is_signed_char = declared.kind == CType::Kind::character && std::is_signed_v<char>;
  return is_signed(own) == (declared.kind == CType::Kind::signed_int || is_signed_char);
}

bool points_into_buffer(const Expr& argument) {
  return argument.op() == Op::address || argument.op() == Op::pointer;
}

bool accepts(const CType& declared, const Expr& argument) {
  if (!same_value(argument.dtype(), declared)) return false;
  // Any memory may be seen as bytes, and what a structure or a vector holds is not known.
  return !points_into_buffer(argument) || declared.bytes == 0 ||
         (declared.bytes == 1 && is_c_integer(declared)) ||
         same_storage(argument.buffer().dtype(), declared);
}

/// Empty if they agree.
std::string disagreement(const HostCall& host, const CDeclaration& declared) {
  const std::span<const Expr> arguments = host.call.operands();
  if (!declared.has_prototype) return "it is no function with a prototype";
  if (declared.variadic ? arguments.size() < declared.params.size()
                        : arguments.size() != declared.params.size()) {
    return "the number of arguments differs";
  }
  for (size_t at = 0; at < arguments.size(); ++at) {
    const DType type = arguments[at].dtype();
    if (at < declared.params.size() && !accepts(declared.params[at], arguments[at]))
      return fmt::format("the type of argument {} differs", at + 1);
    if (at >= declared.params.size() && is_float(type))
      return fmt::format("argument {} is a float, which cannot be passed to \"...\"", at + 1);
  }
  // A structure is returned through an argument that the call would lack.
  const bool fits = host.result_used && host.call.dtype() != DType::none
                        ? same_value(host.call.dtype(), declared.result)
                        : declared.result.pointer || declared.result.kind != CType::Kind::other;
  return fits ? "" : "the type of the result differs";
}

std::string signature_of(const Expr& call) {
  std::vector<std::string> types;
  for (const Expr& argument : call.operands()) {
    types.push_back(points_into_buffer(argument)
                        ? fmt::format("{}*", to_string(argument.buffer().dtype()))
                        : to_string(argument.type()));
  }
  return fmt::format("{} {}({})", to_string(call.type()), call.name(), absl::StrJoin(types, ", "));
}

/// Checks the calls of those of `names` that `source` declares, and returns their declarations.
std::map<std::string, CDeclaration> check_against(const CSource& source,
                                                  const std::set<std::string>& names,
                                                  std::span<const HostCall> calls) {
  const std::map<std::string, CDeclaration> declarations = find_c_declarations(source, names);
  for (const HostCall& host : calls) {
    const auto found = declarations.find(host.call.name());
    const std::string cause = found == declarations.end() ? "" : disagreement(host, found->second);
    if (cause.empty()) continue;
    throw Error(
        ErrorCode::invalid_program,
        fmt::format("the call of \"{}\" disagrees with its declaration: {}", found->first, cause))
        .at(host.location)
        .with_witness(fmt::format("the program calls {}\n{} declares {}", signature_of(host.call),
                                  source.path.empty() ? "the C library" : source.path,
                                  found->second.text))
        .with_help(
            "give the call the declared types, as with T.Cast(\"float64\", x) or T.int64(4), or "
            "--link a function that has the call's");
  }
  return declarations;
}

}  // namespace

void check_extern_types(const Function& function, const Externs& externs) {
  const std::vector<HostCall> calls = host_calls(function, externs);
  if (calls.empty() || !has_c_compiler()) return;
  std::set<std::string> names;
  for (const HostCall& host : calls) names.insert(host.call.name());
  std::set<std::string> undeclared = names;
  for (const Externs::Source& linked : externs.sources()) {
    if (linked.is_cuda()) continue;
    for (const auto& [name, declaration] : check_against({linked.text, linked.name}, names, calls))
      undeclared.erase(name);
  }
  if (!undeclared.empty()) check_against(library_declarations(), undeclared, calls);
}

}  // namespace loopwright
