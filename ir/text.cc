#include "ir/text.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "ir/calls/callee.h"
#include "ir/calls/link.h"
#include "ir/closure.h"
#include "ir/json.h"
#include "ir/json/json_format.h"
#include "ir/text/constant_text.h"
#include "ir/text/file_scope.h"
#include "ir/text/function_reader.h"
#include "ir/verify.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

using python::Statement;

std::string callee_of(const python::Node& node) {
  return python::dotted_name(node.is(python::Node::Kind::call) ? node.children[0] : node);
}

bool is_prim_func(const Statement& statement) {
  return std::any_of(
      statement.decorators.begin(), statement.decorators.end(),
      [](const python::Node& node) { return callee_of(node).ends_with("prim_func"); });
}

/// Whether the statement can only be part of a function, so that skipping it would lose code.
bool is_program_code(const Statement& statement) {
  if (statement.kind == Statement::Kind::function || statement.kind == Statement::Kind::class_def) {
    return false;
  }
  const python::Node& target = statement.target;
  const bool stores = target.is(python::Node::Kind::subscript) &&
                      !target.children[1].is(python::Node::Kind::string);
  const bool nests = !statement.body.empty() && callee_of(statement.value).starts_with("T.");
  return stores || nests ||
         std::any_of(statement.body.begin(), statement.body.end(), is_program_code);
}

Symbol symbol_of(const Captured& captured) {
  if (const auto* value = std::get_if<Expr>(&captured)) return {.value = *value};
  if (const auto* buffer = std::get_if<Buffer>(&captured)) return {.buffer = *buffer};
  if (const auto* constant = std::get_if<Constant>(&captured))
    return {.buffer = constant->buffer(), .is_constant = true};
  return {};
}

/// Finds the functions of a file, and the constants and sizes that they may share.
class ModuleReader {
 public:
  ModuleReader(std::string_view text, Location origin)
      : origin_(std::move(origin)), statements_(python::parse(text, origin_)), start_(text) {}

  /// Makes every function one to read, in which the names of `closure` are known.
  ModuleReader& within(const Closure& closure) {
    reads_every_function_ = true;
    for (const auto& [name, captured] : closure) {
      if (const auto* function = std::get_if<Function>(&captured)) {
        shared_.callees[name] = std::make_shared<const Callee>(*function);
        continue;
      }
      if (const auto* constant = std::get_if<Constant>(&captured))
        shared_.constants.emplace(constant->buffer(), *constant);
      captured_.emplace_back(name, symbol_of(captured));
    }
    return *this;
  }

  /// A callee is read before its callers, so the file is gone through once for each level of calls.
  Module read() {
    find_definitions(statements_);
    module_.functions.resize(definitions_.size());
    std::vector<std::vector<size_t>> levels = call_levels(call_graph());
    if (levels.empty()) levels.emplace_back();
    for (const std::vector<size_t>& level : levels) {
      due_.clear();
      for (const size_t at : level) due_[definitions_[at]] = at;
      names_.clear();
      scope_.emplace(start_);
      for (const auto& [name, symbol] : captured_) scope_->capture(name, symbol);
      scan(statements_);
    }
    if (!module_.functions.empty()) return std::move(module_);
    throw Error(ErrorCode::syntax, "there is no function decorated with @T.prim_func").at(origin_);
  }

 private:
  bool is_definition(const Statement& statement) const {
    return statement.kind == Statement::Kind::function &&
           (reads_every_function_ || is_prim_func(statement));
  }

  void find_definitions(std::span<const Statement> statements) {
    for (const Statement& statement : statements) {
      if (statement.kind == Statement::Kind::class_def) {
        shared_.classes.insert(statement.name);
        find_definitions(statement.body);
      } else if (is_definition(statement)) {
        positions_.emplace(statement.name, definitions_.size());
        definitions_.push_back(&statement);
      }
    }
  }

  std::vector<CallNode> call_graph() {
    std::vector<CallNode> graph;
    for (const Statement* definition : definitions_)
      find_calls(definition->body, graph.emplace_back(CallNode{definition->name}));
    return graph;
  }

  void find_calls(std::span<const Statement> statements, CallNode& caller) {
    for (const Statement& statement : statements) {
      const python::Node* function = called_function(statement);
      const auto callee = function != nullptr ? positions_.find(function->text) : positions_.end();
      if (callee != positions_.end()) {
        caller.calls.push_back({callee->second, python::locate(origin_, statement)});
        first_calls_.emplace(callee->first, caller.calls.back().location);
      }
      find_calls(statement.body, caller);
      find_calls(statement.else_body, caller);
    }
  }

  /// The buffer of the constant that an assignment declares, if it does.
  Buffer constant_of(const Statement& assignment) try {
    if (!is_constant_call(assignment.value)) return {};
    Buffer& buffer = constants_[&assignment];
    if (buffer.defined()) return buffer;
    Symbols symbols(&scope_->symbols());
    ExprReader exprs(symbols);
    const Constant constant =
        read_constant(assignment.target.text, assignment.value, exprs, origin_);
    shared_.constants.emplace(constant.buffer(), constant);
    return buffer = constant.buffer();
  } catch (const Error& error) {
    python::rethrow_in(error, python::locate(origin_, assignment));
  }

  void scan(std::span<const Statement> statements) {
    for (const Statement& statement : statements) {
      scope_->reach(statement);
      if (statement.kind == Statement::Kind::class_def) {
        scope_->within_class(statement, [&] { scan(statement.body); });
      } else if (is_definition(statement)) {
        add(statement);
      } else if (is_program_code(statement)) {
        throw Error(ErrorCode::syntax, "this statement is outside any function")
            .with_help("indent it as far as the body of the function above")
            .at(python::locate(origin_, statement));
      } else if (statement.kind == Statement::Kind::assign &&
                 statement.target.is(python::Node::Kind::name)) {
        scope_->assign(statement, constant_of(statement));
      } else if (statement.kind != Statement::Kind::function) {
        refuse_redefinitions(statement);
      }
    }
  }

  /// A function within an `if` or a loop is skipped, which must not leave an older one in its
  /// place.
  void refuse_redefinitions(const Statement& statement) const {
    if (is_prim_func(statement) && names_.contains(statement.name)) {
      throw Error(ErrorCode::invalid_program,
                  fmt::format("{} is defined again, under a statement that is not evaluated",
                              statement.name))
          .with_help("give the two functions different names, outside any other statement")
          .at(python::locate(origin_, statement));
    }
    for (const Statement& inner : statement.body) refuse_redefinitions(inner);
    for (const Statement& inner : statement.else_body) refuse_redefinitions(inner);
  }

  void add(const Statement& definition) {
    const Location place = python::locate(origin_, definition);
    if (!names_.insert(definition.name).second) {
      throw Error(ErrorCode::invalid_program, "two functions are named " + definition.name)
          .at(place);
    }
    const auto due = due_.find(&definition);
    if (due == due_.end()) return;
    Function& function = module_.functions[due->second];
    function = FunctionReader(scope_->symbols(), shared_, origin_).read(definition);
    try {
      verify(function);
    } catch (const Error& error) {
      python::rethrow_in(error, place);
    }
    const auto call = first_calls_.find(function.name);
    try {
      if (call != first_calls_.end())
        shared_.callees[function.name] = std::make_shared<const Callee>(function);
    } catch (Error& error) {
      throw error.at(call->second);
    }
  }

  Location origin_;
  std::vector<Statement> statements_;
  const FileScope start_;
  bool reads_every_function_ = false;
  std::vector<std::pair<std::string, Symbol>> captured_;
  std::optional<FileScope> scope_;
  std::vector<const Statement*> definitions_;
  std::unordered_map<std::string, size_t> positions_;
  std::unordered_map<std::string, Location> first_calls_;
  std::unordered_map<const Statement*, size_t> due_;  ///< The definitions that this pass reads.
  std::unordered_map<const Statement*, Buffer> constants_;
  ModuleScope shared_;
  Module module_;
  std::unordered_set<std::string> names_;
};

Function only_function(const Module& module, std::string file) {
  try {
    return find_function(module);
  } catch (Error& error) {
    error.at(Location::in(std::move(file)));
    throw;
  }
}

}  // namespace

Module parse_module(std::string_view text, std::string file) {
  return ModuleReader(text, Location::in(std::move(file))).read();
}

Function parse_function(std::string_view text, std::string file) {
  return only_function(parse_module(text, file), file);
}

Expr parse_expr(std::string_view text, std::span<const Var> vars, std::span<const Buffer> buffers) {
  Symbols symbols;
  for (const Var& var : vars) symbols.bind(var.name(), {.value = var});
  for (const Buffer& buffer : buffers) symbols.bind(buffer.name(), {.buffer = buffer});
  return ExprReader(symbols).value(python::parse_expression(text, {}));
}

Module parse_definitions(std::string_view text, const Closure& closure, std::string file) {
  return ModuleReader(text, Location::in(std::move(file))).within(closure).read();
}

Expr parse_expr_in(std::string_view text, const Closure& closure) {
  Symbols symbols;
  for (const auto& [name, captured] : closure) symbols.bind(name, symbol_of(captured));
  return ExprReader(symbols).value(python::parse_expression(text, {}));
}

Module load_module(const std::string& path) {
  const std::string text = read_file(path, kMaxProgramBytes);
  const std::string file = path == "-" ? "<stdin>" : path;
  return json_format::is_json(text) ? module_from_json(text, file) : parse_module(text, file);
}

Function load_function(const std::string& path) { return only_function(load_module(path), path); }

Function find_function(Module&& module, std::string_view name) {
  return find_function(module, name);
}

const Function& find_function(const Module& module, std::string_view name) {
  if (const auto entry = name.empty() ? entry_of(module) : std::nullopt)
    return module.functions[*entry];
  std::vector<std::string> names;
  for (const Function& function : module.functions) {
    if (!name.empty() && function.name == name) return function;
    names.push_back(function.name);
  }
  throw Error(ErrorCode::invalid_argument,
              name.empty() ? "there are several functions, and none is named main"
                           : fmt::format("there is no function named {}", name))
      .with_help("the functions are: " + absl::StrJoin(names, ", "));
}

}  // namespace loopwright
