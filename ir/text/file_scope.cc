#include "ir/text/file_scope.h"

#include <fmt/core.h>

#include <utility>

#include "ir/operators.h"
#include "ir/text/expr_reader.h"

namespace loopwright {
namespace {

bool precedes(const python::Binding& binding, const python::Statement& statement) {
  return std::pair(binding.line, binding.column) < std::pair(statement.line, statement.column);
}

/// Why a name that `value` uses is unknown, if one is.
std::shared_ptr<const Error> cause_in(const python::Node& value, Symbols& symbols) {
  const Symbol* symbol = value.is(python::Node::Kind::name) ? symbols.find(value.text) : nullptr;
  if (symbol != nullptr) return symbol->unknown;
  for (const python::Node& child : value.children) {
    if (std::shared_ptr<const Error> cause = cause_in(child, symbols)) return cause;
  }
  return nullptr;
}

}  // namespace

void FileScope::capture(const std::string& name, Symbol symbol) {
  if (symbol.value.defined() && symbol.value.op() == Op::var) {
    const bool is_wide = size_of(to_data(symbol.value).dtype()) == 8;
    symbols_.declare_size(Var(name, DType::index, is_wide ? i64 : i32));
  } else {
    symbols_.bind(name, std::move(symbol));
  }
}

void FileScope::reach(const Statement& statement) {
  pass(statement);
  compound_ = python::locate({}, statement);
  compound_end_ = 0;
  for (const Statement* inner = &statement; !inner->body.empty();) {
    inner = inner->else_body.empty() ? &inner->body.back() : &inner->else_body.back();
    compound_end_ = inner->line;
  }
}

void FileScope::pass(const Statement& until) {
  for (; passed_ < bindings_.size() && precedes(bindings_[passed_], until); ++passed_) {
    const python::Binding& binding = bindings_[passed_];
    if (binding.deferred) deferred_.emplace(binding.name, binding);
    if (!binding.name.empty()) {
      lose(binding.name, binding);
    } else {
      for (const std::string& name : assigned_) lose(name, binding);
    }
  }
}

void FileScope::lose(const std::string& name, const python::Binding& binding) {
  const Symbol* known = symbols_.find(name);
  if (known == nullptr || known->unknown) return;
  const bool nested = binding.line >= compound_.line && binding.line <= compound_end_;
  Error error(ErrorCode::invalid_program,
              fmt::format("line {} may rebind {}, and is not evaluated, since a program is never "
                          "run as Python",
                          binding.line, name));
  error.at(nested ? compound_ : python::locate({}, binding))
      .with_help(fmt::format("bind {0} only in lines such as \"{0} = 2\", outside any other "
                             "statement, or use another name here",
                             name));
  symbols_.bind(name, {.unknown = std::make_shared<const Error>(std::move(error))});
}

void FileScope::assign(const Statement& assignment, const Buffer& constant) {
  if (assignment.value.is(python::Node::Kind::omitted)) return;
  const std::string& name = assignment.target.text;
  const python::Node& value = assignment.value;
  if (passed_ < bindings_.size() && bindings_[passed_].name == name) ++passed_;
  if (constant.defined()) {
    symbols_.bind(name, {.buffer = constant, .is_constant = true});
  } else if (value.is(python::Node::Kind::call) &&
             python::dotted_name(value.children[0]).ends_with("TypeVar")) {
    symbols_.declare_size(Var(name, DType::index, i64));
  } else {
    symbols_.bind(name, evaluate(value));
  }
  assigned_.insert(name);
  lose_if_unstable(name);
}

void FileScope::lose_if_unstable(const std::string& name) {
  for (const Bindings* bindings : {&deferred_, &ambiguous_}) {
    for (const std::string& key : {name, std::string()}) {
      if (const auto found = bindings->find(key); found != bindings->end())
        lose(name, found->second);
    }
  }
}

Symbol FileScope::evaluate(const python::Node& value) {
  try {
    Symbols scratch(&symbols_);
    Symbol symbol = ExprReader(scratch).symbol(value);
    const bool known = symbol.value.op() == Op::constant || symbol.value.op() == Op::string;
    return known ? symbol : Symbol();
  } catch (const Error&) {
    // It is Python of some other kind, which matters only if a function uses the name.
    return {.unknown = cause_in(value, symbols_)};
  }
}

/// Which value a function of a class sees, of a name that the file has too or that the class binds
/// twice, depends on where the function uses it and on when it is parsed.
void FileScope::within_class(const Statement& definition, Callback<void()> read_body) {
  // The class's own name is the file's.
  if (passed_ < bindings_.size() && bindings_[passed_].name == definition.name)
    lose(definition.name, bindings_[passed_++]);
  const Bindings outside = ambiguous_;
  const size_t mark = symbols_.open_scope();
  std::unordered_set<std::string> seen;
  for (size_t at = passed_; at < bindings_.size() && bindings_[at].line <= compound_end_; ++at) {
    const python::Binding& binding = bindings_[at];
    if (binding.name.empty() || binding.deferred) continue;
    if (seen.insert(binding.name).second && symbols_.find(binding.name) == nullptr) continue;
    ambiguous_.emplace(binding.name, binding);
    lose(binding.name, binding);
  }
  read_body();
  symbols_.close_scope(mark);
  ambiguous_ = outside;
  for (const std::string& name : assigned_) lose_if_unstable(name);
}

}  // namespace loopwright
