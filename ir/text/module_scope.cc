// The calls and the constants in the text of a function.

#include "ir/text/module_scope.h"

#include <fmt/core.h>

#include "ir/calls/callee.h"
#include "ir/text/constant_text.h"
#include "ir/text/function_reader.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

using python::Node;

/// The call that a line makes, which may be inside T.evaluate.
const Node& call_in(const python::Statement& statement) {
  const Node& value = statement.value;
  const bool wrapped =
      value.is(Node::Kind::call) && value.children.size() == 2 && builtin_name(value) == "evaluate";
  return wrapped ? value.children[1] : value;
}

/// A window onto `region`, less as many dimensions of extent 1 as bring it down to `rank`.
View window_of_rank(const Region& region, size_t rank) {
  const Buffer& source = region.buffer;
  BufferInfo info{source.name() + "_window", source.dtype(), {}, source.scope()};
  size_t left = region.ranges.size();
  for (const Range& range : region.ranges) {
    if (left > rank && range.extent.is_constant(1)) {
      --left;
    } else {
      info.shape.push_back(range.extent);
    }
  }
  return {Buffer(std::move(info)), source, region.ranges};
}

}  // namespace

const Node* called_function(const python::Statement& statement) {
  const Node& call = call_in(statement);
  if (statement.kind != python::Statement::Kind::expression || !call.is(Node::Kind::call))
    return nullptr;
  const std::string builtin = builtin_name(call);
  const bool indirect = builtin == "call_tir" && call.children.size() > 1;
  const Node& function = call.children[indirect ? 1 : 0];
  const bool named = function.is(Node::Kind::name) || (function.is(Node::Kind::attribute) &&
                                                       function.children[0].is(Node::Kind::name));
  return named && (indirect || builtin.empty()) ? &function : nullptr;
}

/// Reads `cls = Module`, or a call of a function of the file, if that is what the statement is.
bool FunctionReader::module_statement(const Statement& statement, const Context& context) {
  const auto is_class = [&](const Node& node) {
    return node.is(Node::Kind::name) &&
           (node.text == "cls" || module_.classes.contains(node.text) ||
            class_aliases_.contains(node.text));
  };
  if (statement.kind == Statement::Kind::assign) {
    if (!statement.target.is(Node::Kind::name) || !is_class(statement.value) ||
        symbols_.find(statement.value.text) != nullptr)
      return false;
    class_aliases_.insert(statement.target.text);
    return true;
  }
  const Node* function = called_function(statement);
  if (function == nullptr) return false;
  const bool qualified = function->is(Node::Kind::attribute);
  if (qualified && !is_class(function->children[0])) return false;
  const auto callee = module_.callees.find(function->text);
  if (callee == module_.callees.end()) {
    if (!qualified) return false;
    throw python::error_at(*function, "there is no function named " + function->text,
                           ErrorCode::invalid_program);
  }
  const std::vector<Node>& parts = call_in(statement).children;
  const auto given = std::span(parts).subspan(function == &parts[0] ? 1 : 2);
  FunctionCall call{callee->second};
  check_argument_count(call.function(), given.size());
  for (size_t at = 0; at < given.size(); ++at)
    call.arguments.push_back(argument(given[at], call.function().params[at], statement, context));
  context.body.emplace_back(std::move(call), place(statement));
  return true;
}

/// One that does not suit `param` is read as it stands, for the statement to refuse.
CallArgument FunctionReader::argument(const Node& node, const Param& param,
                                      const Statement& statement, const Context& context) {
  if (node.is(Node::Kind::keyword) || node.is(Node::Kind::starred))
    throw unsupported(node, "an argument that is not given by its position");
  if (node.is(Node::Kind::name)) {
    const Symbol* symbol = symbols_.find(node.text);
    if (symbol != nullptr && symbol->buffer.defined()) return symbol->buffer;
  }
  if (param.buffer.defined()) {
    if (node.is(Node::Kind::attribute) && node.text == "data") return exprs_.data_of(node).buffer;
    if (!node.is(Node::Kind::subscript)) return exprs_.value(node);
    const View view = window_of_rank(exprs_.region(node), param.buffer.rank());
    context.body.emplace_back(view, place(statement));
    return view.buffer;
  }
  const DType type = param.scalar.dtype();
  const Symbol given = exprs_.symbol(node);
  const DType own = given.value.dtype();
  if (type == DType::handle || !is_value(own) || (is_float(own) && !is_float(type) && !given.wide))
    return given.value;
  return type == DType::index ? exprs_.index(node) : exprs_.value(node, type);
}

void FunctionReader::declare_constant(const Node& target, const Node& call) {
  const Constant& constant =
      function_.constants.emplace_back(read_constant(target_name(target), call, exprs_, origin_));
  symbols_.bind(constant.name(), {.buffer = constant.buffer(), .is_constant = true});
}

void FunctionReader::list_shared_constants() {
  if (module_.constants.empty()) return;
  for (const Buffer& buffer : used_buffers(function_.root)) {
    const auto shared = module_.constants.find(buffer);
    if (shared != module_.constants.end()) function_.constants.push_back(shared->second);
  }
}

}  // namespace loopwright
