#include "ir/text/function_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/text/dim_align.h"
#include "ir/text/spelling.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

using python::error_at;
using python::match_arguments;
using python::Node;
using python::Statement;
using Kind = Node::Kind;

bool is_buffer_annotation(const Node& annotation) {
  return builtin_name(annotation.is(Kind::subscript) ? annotation.children[0] : annotation) ==
             "Buffer" &&
         !annotation.is(Kind::attribute);
}

void add_shape_names(std::span<const Statement> body, std::unordered_set<std::string>& names) {
  for (const Statement& statement : body) {
    if (statement.target.is(Kind::name) && statement.value.is(Kind::call) &&
        BufferReader::declares(builtin_name(statement.value))) {
      BufferReader::add_shape_names(statement.value, names);
    }
    add_shape_names(statement.body, names);
    add_shape_names(statement.else_body, names);
  }
}

/// Where `T.sizes` lists the sizes, no other name in a shape is one.
void keep_listed_sizes(std::span<const Statement> body, std::unordered_set<std::string>& names) {
  for (const Statement& statement : body) {
    if (!statement.value.is(Kind::call) || builtin_name(statement.value) != "sizes") continue;
    const auto listed = std::span(statement.value.children).subspan(1);
    std::erase_if(names, [&](const std::string& name) {
      return std::ranges::find(listed, name, &Node::text) == listed.end();
    });
  }
}

/// The type that `T.int32()` or `T.var("int32")` declares.
std::optional<Type> declared_type(const Node& value) {
  if (!value.is(Kind::call)) return std::nullopt;
  const std::string name = builtin_name(value);
  const Node* first = value.children.size() > 1 ? &value.children[1] : nullptr;
  if (name != "var")
    return first == nullptr || first->is(Kind::keyword) ? parse_type(name) : std::nullopt;
  if (first == nullptr) return std::nullopt;
  return parse_type(first->is(Kind::keyword) ? first->children[0].text : first->text);
}

}  // namespace

Function FunctionReader::read(const Statement& definition) {
  try {
    function_.name = definition.name;
    signature(definition);
    Block root{.name = "root"};
    statements(definition.body, {root.body, &root, true});
    function_.root = Stmt(std::move(root), place(definition));
    function_.sizes = std::move(scalar_sizes_);
    for (const Var& size : symbols_.sizes()) function_.sizes.push_back(size);
    if (listed_sizes_) function_.sizes = std::move(*listed_sizes_);
    list_shared_constants();
    return annotations_to_alignments(function_);
  } catch (const Error& error) {
    python::rethrow_in(error, place(definition));
  }
}

void FunctionReader::signature(const Statement& definition) {
  std::unordered_set<std::string> in_shapes;
  add_shape_names(definition.body, in_shapes);
  std::unordered_set<std::string> seen;
  for (const python::Parameter& parameter : definition.parameters) {
    if (!seen.insert(target_name(parameter.name)).second) {
      throw error_at(parameter.name, "two parameters are named " + parameter.name.text);
    }
    if (is_buffer_annotation(parameter.annotation)) {
      BufferReader::add_shape_names(parameter.annotation, in_shapes);
    }
  }
  keep_listed_sizes(definition.body, in_shapes);
  // A shape may use a scalar that comes after it, or a size that the body declares.
  for (const python::Parameter& size : definition.type_parameters) {
    symbols_.declare_size(Var(target_name(size.name), DType::index, i64));
  }
  for (const python::Parameter& parameter : definition.parameters) {
    const bool buffer = is_buffer_annotation(parameter.annotation);
    function_.params.emplace_back(
        buffer ? Var() : scalar(parameter, in_shapes.contains(parameter.name.text)));
  }
  for (const Statement& statement : definition.body) declare_sizes(statement);
  for (size_t at = 0; at < function_.params.size(); ++at) {
    const auto& [name, annotation] = definition.parameters[at];
    if (function_.params[at].scalar.defined()) continue;
    try {
      function_.params[at] = buffers_.parameter(name.text, annotation);
    } catch (const Error& error) {
      python::rethrow_in(error, python::locate(origin_, name));
    }
  }
}

Var FunctionReader::scalar(const python::Parameter& parameter, bool in_shape) {
  const std::string& name = parameter.name.text;
  const std::optional<Type> type = parse_type(builtin_name(parameter.annotation));
  if (!type) {
    throw error_at(parameter.name, fmt::format("the parameter {} has no type that is known", name))
        .with_help(
            R"(write T.Buffer((4, 4), "float32"), T.handle, or a scalar type such as T.int32)");
  }
  const bool size = in_shape && is_integer(type->dtype);
  Var var(name, size ? DType::index : *type, size && size_of(type->dtype) == 8 ? i64 : i32);
  if (size) scalar_sizes_.push_back(var);
  if (type->dtype == DType::handle) handles_[name] = function_.params.size();
  symbols_.bind(name, {.value = var});
  return var;
}

/// Reads `n = T.int32()` or `m, n = T.int64(), T.int64()`, if that is what the statement is.
bool FunctionReader::declare_sizes(const Statement& statement) {
  const std::span<const Node> targets = elements(statement.target);
  const std::span<const Node> values = elements(statement.value);
  if (statement.kind != Statement::Kind::assign || targets.size() != values.size() ||
      values.empty() || !std::all_of(values.begin(), values.end(), declared_type)) {
    return false;
  }
  for (size_t at = 0; at < targets.size(); ++at) {
    const DType dtype = declared_type(values[at])->dtype;
    const std::string& name = target_name(targets[at]);
    // Those of the function's own body were declared before its signature was read.
    if (depth_ == 1) continue;
    if (!is_integer(dtype)) continue;
    symbols_.declare_size(Var(name, DType::index, size_of(dtype) == 8 ? i64 : i32));
  }
  return true;
}

/// Reads `A = T.match_buffer(a, ...)`, if `a` is a handle among the parameters.
bool FunctionReader::match_parameter(const Statement& statement) {
  const std::vector<Node>& call = statement.value.children;
  if (call.size() < 2 || !call[1].is(Kind::name)) return false;
  const auto handle = handles_.find(call[1].text);
  if (handle == handles_.end()) return false;
  function_.params[handle->second] =
      buffers_.parameter(target_name(statement.target), statement.value);
  handles_.erase(handle);
  return true;
}

bool FunctionReader::function_call(const Node& call, const std::string& name,
                                   const Context& context) {
  if (name == "assume") {
    assume(*match_arguments(call, {"cond", "dtype"}, 1)[0], context, false);
  } else if (name == "func_attr") {
    add_annotations(*match_arguments(call, {"attrs"}, 1)[0], function_.annotations);
  } else if (name == "sizes") {
    listed_sizes_.emplace();
    for (const Node& size : std::span(call.children).subspan(1)) {
      listed_sizes_->push_back(Var::from(exprs_.value(size)));
    }
  } else {
    // This one repeats a parameter's shape, in text from 2022.
    return name == "preflattened_buffer";
  }
  return true;
}

/// What a call can check becomes a fact. Any other assumption is dropped, which is always safe.
void FunctionReader::assume(const Node& condition, const Context& context, bool asserted) {
  const Expr fact = exprs_.condition(condition);
  const auto is_local = [&](const Stmt& stmt) {
    return stmt.kind() == StmtKind::let && uses(fact, stmt.as<Let>()->var);
  };
  if (context.top && fact.is_pure() &&
      std::none_of(context.body.begin(), context.body.end(), is_local)) {
    function_.facts.push_back(fact);
  } else if (asserted) {
    throw unsupported(condition, "an assertion on anything but the sizes and scalar parameters");
  }
}

void FunctionReader::results(const Statement& statement, bool last, const Context& context) {
  if (!context.top || !last)
    throw unsupported(statement.value, "a return before the function's end");
  if (statement.value.is(Kind::omitted) || statement.value.is(Kind::none)) return;
  for (const Node& result : elements(statement.value)) {
    function_.results.push_back(exprs_.buffer(result).buffer);
  }
}

}  // namespace loopwright
