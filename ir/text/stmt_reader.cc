// Bodies, loops, stores and the other plain statements.

#include <fmt/core.h>

#include "ir/nodes/untyped.h"
#include "ir/operators.h"
#include "ir/text/constant_text.h"
#include "ir/text/function_reader.h"
#include "ir/text/spelling.h"

namespace loopwright {
namespace {

using python::error_at;
using python::match_arguments;
using python::Node;
using python::Statement;
using Kind = Node::Kind;

/// An untyped float of more nodes is computed once, in the type that serves any use.
constexpr int kMaxRepeatedNodes = 256;

std::string callee(const Node& node) { return node.is(Kind::call) ? builtin_name(node) : ""; }

/// `T.launch_thread(...)` on a line of its own binds the rest of its body.
bool opens_thread(const Statement& statement) {
  const bool simple =
      statement.kind == Statement::Kind::assign || statement.kind == Statement::Kind::expression;
  return simple && callee(statement.value) == "launch_thread";
}

}  // namespace

const std::string& FunctionReader::target_name(const Node& target) {
  if (!target.is(Kind::name)) throw error_at(target, "expected one name");
  return target.text;
}

void FunctionReader::add_annotations(const Node& dict, Annotations& annotations) {
  if (!dict.is(Kind::dict)) throw error_at(dict, "expected a dict of annotations");
  const Attribute entries = python::to_attribute(dict);
  for (size_t at = 0; at < entries.keys().size(); ++at) {
    annotations.set(entries.keys()[at], entries.items()[at]);
  }
}

Thread FunctionReader::thread(const Node& node) {
  const std::string name = exprs_.string(node);
  if (const std::optional<Thread> axis = parse_thread(name)) return *axis;
  throw unsupported(node, fmt::format("the thread axis \"{}\"", name));
}

Body FunctionReader::body(Statements list) {
  Body result;
  statements(list, {result});
  return result;
}

void FunctionReader::statements(Statements list, const Context& context) {
  if (++depth_ > kMaxStmtDepth + 1) {
    throw Error(ErrorCode::limit,
                fmt::format("statements are nested more than {} deep", kMaxStmtDepth));
  }
  const size_t mark = symbols_.open_scope();
  for (size_t at = 0; at < list.size(); ++at) {
    try {
      if (opens_thread(list[at])) {
        context.body.push_back(thread_loop(list[at], list.subspan(at + 1)));
        break;
      }
      statement(list[at], at + 1 == list.size(), context);
    } catch (Error& error) {
      if (!error.location().known()) error.at(place(list[at]));
      throw;
    }
  }
  symbols_.close_scope(mark);
  --depth_;
}

void FunctionReader::statement(const Statement& statement, bool last, const Context& context) {
  if (module_statement(statement, context)) return;
  switch (statement.kind) {
    case Statement::Kind::expression:
      return expression(statement, context);
    case Statement::Kind::assign:
      return assignment(statement, context);
    case Statement::Kind::for_loop:
      return context.body.push_back(loop(statement));
    case Statement::Kind::with:
      return with(statement, last, context);
    case Statement::Kind::branch:
      return context.body.push_back(Stmt(
          If{exprs_.condition(statement.value), body(statement.body), body(statement.else_body)},
          place(statement)));
    case Statement::Kind::return_value:
      return results(statement, last, context);
    case Statement::Kind::assertion:
      return assume(statement.value, context, true);
    case Statement::Kind::unsupported:
      throw Error(ErrorCode::unsupported, statement.name + " is not supported");
    default:
      throw Error(ErrorCode::unsupported, "a definition inside a function is not supported");
  }
}

void FunctionReader::expression(const Statement& statement, const Context& context) {
  const bool wrapped = callee(statement.value) == "evaluate";
  const Node& call = wrapped ? *match_arguments(statement.value, {"value"}, 1)[0] : statement.value;
  const std::string name = callee(call);
  if (name == "where" && context.top) throw error_at(call, "T.where belongs directly in a block");
  if (block_call(call, name, context.block) || function_call(call, name, context)) return;
  if (name == "free") {
    const Node& freed = *match_arguments(call, {"buffer"}, 1)[0];
    context.body.emplace_back(Free{exprs_.buffer(freed).buffer}, place(statement));
  } else if (name == "copy") {
    const auto given = match_arguments(call, {"dst", "src"}, 2);
    context.body.emplace_back(
        Copy{exprs_.buffer(*given[0]).buffer, exprs_.buffer(*given[1]).buffer}, place(statement));
  } else {
    const Expr value = exprs_.value(call);
    if (!wrapped && value.op() != Op::call_extern && value.op() != Op::intrinsic) {
      throw error_at(call, "the value of this line is not used");
    }
    context.body.emplace_back(Evaluate{value}, place(statement));
  }
}

void FunctionReader::assignment(const Statement& statement, const Context& context) {
  const Node& target = statement.target;
  if (target.is(Kind::subscript)) {
    const Buffer& buffer = exprs_.buffer(target.children[0]).buffer;
    std::vector<Expr> indices = exprs_.indices(target);
    const Stmt stored =
        store(buffer, std::move(indices), exprs_.value(statement.value, buffer.dtype()));
    context.body.emplace_back(*stored.as<Store>(), place(statement));
    return;
  }
  const std::string name = callee(statement.value);
  if (name.starts_with("axis.")) {
    if (context.block == nullptr || context.top) {
      throw error_at(statement.value, fmt::format("T.{} belongs directly in a block", name));
    }
    return axes(statement, std::string_view(name).substr(5), *context.block);
  }
  if (declare_sizes(statement) || (name == "match_buffer" && match_parameter(statement))) return;
  if (BufferReader::declares(name)) {
    context.body.push_back(buffers_.local(target_name(target), statement.value, place(statement)));
  } else if (is_constant_call(statement.value)) {
    declare_constant(target, statement.value);
  } else if (name == "env_thread") {
    env_threads_[target_name(target)] =
        thread(*match_arguments(statement.value, {"thread_tag", "dtype"}, 1)[0]);
  } else {
    let(statement, context);
  }
}

void FunctionReader::stores_of_mode(const Statement& statement, StoreMode mode,
                                    const Context& context) {
  if (!statement.target.is(Kind::omitted)) throw unsupported(statement.target, "with ... as");
  std::vector<Expr> round;
  for (const Node& argument : std::span(statement.value.children).subspan(1)) {
    if (mode == StoreMode::atomic) throw error_at(argument, "T.atomic takes no arguments");
    round.push_back(exprs_.index(argument));
  }
  for (const Stmt& stmt : body(statement.body)) {
    const Store* write = stmt.as<Store>();
    if (write == nullptr || write->mode != StoreMode::plain) {
      throw Error(ErrorCode::syntax, fmt::format("T.{} holds only plain stores", to_string(mode)))
          .at(stmt.location());
    }
    context.body.push_back(
        stmt.with(Store{write->buffer, write->indices, write->value, mode, round}));
  }
}

void FunctionReader::let(const Statement& statement, const Context& context) {
  const std::string& name = target_name(statement.target);
  const Symbol symbol = exprs_.symbol(statement.value);
  Expr value = symbol.value;
  // Python would change the variable, and a second let would only hide it.
  if (const Symbol* known = symbols_.find(name); known != nullptr &&
                                                 !symbols_.is_unused_declaration(*known) &&
                                                 !module_.constants.contains(known->buffer)) {
    throw unsupported(statement.target, fmt::format("assigning to {} a second time", name))
        .with_help("use another name, or keep the value in a buffer of one element");
  }
  const Node& annotation = statement.annotation;
  const bool untyped_constant = annotation.is(Kind::omitted) && value.op() == Op::constant;
  // No variable holds a pointer, so that every access names its buffer.
  if (untyped_constant || value.dtype() == DType::handle) {
    if (value.op() != Op::var && !value.has_effect()) return symbols_.bind(name, symbol);
  }
  if (annotation.is(Kind::omitted) && is_untyped_float(value)) {
    if (value.tree_size() <= kMaxRepeatedNodes)
      return symbols_.bind(name, {.value = read_now(value, statement, context)});
    value = convert(f64, value);
  }
  DType spelled = to_data(value).dtype() == i64 ? i64 : i32;
  if (!annotation.is(Kind::omitted)) {
    const DType dtype =
        exprs_.type(annotation.is(Kind::subscript) ? annotation.children[1] : annotation).dtype;
    const bool index = value.dtype() == DType::index && (dtype == i32 || dtype == i64);
    spelled = index ? dtype : i32;
    if (!index) value = exprs_.value(statement.value, dtype);
  }
  const Var var(name, value.type(), spelled);
  symbols_.bind(name, {.value = var});
  context.body.emplace_back(Let{var, value}, place(statement));
}

/// Each use gives an untyped float its type, so its name stands for the expression. What that reads
/// from memory is read here, by lets.
Expr FunctionReader::read_now(const Expr& untyped, const Statement& statement,
                              const Context& context) {
  return map_typed_parts(untyped, [&](const Expr& part, const Expr& evaluated) -> Expr {
    if (part.is_pure()) return part;
    const Var var(statement.target.text, part.type());
    const Expr zero = broadcast(constant(part.dtype(), 0), part.type().lanes);
    context.body.emplace_back(Let{var, if_then_else(evaluated, part, zero)}, place(statement));
    return var;
  });
}

/// Reads `target in call` for one loop, and binds the name.
For FunctionReader::loop_header(const Node& target, const Node& call) {
  const std::string name = callee(call);
  const auto kind = name == "range" ? LoopKind::serial : parse_enum(name, LoopKind::thread_bound);
  if (!kind)
    throw unsupported(call, name.empty() ? "a loop over anything but a range" : "T." + name);
  const bool bound = kind == LoopKind::thread_bound;
  auto given =
      match_arguments(call, {"start", "stop", bound ? "thread" : "step", "annotations"}, 1);
  if (bound && given[2] == nullptr) std::swap(given[1], given[2]);
  if (bound && given[2] == nullptr) throw error_at(call, "T.thread_binding needs a thread axis");

  DType spelled = i32;
  const Expr start = given[1] != nullptr ? exprs_.index(*given[0], spelled) : 0;
  For loop{
      .range = range_between(start, exprs_.index(*given[given[1] != nullptr ? 1 : 0], spelled)),
      .kind = *kind};
  loop.var = Var(target_name(target), DType::index, spelled);
  if (bound) loop.thread = thread(*given[2]);
  if (given[3] != nullptr) add_annotations(*given[3], loop.annotations);
  const int64_t step = bound || given[2] == nullptr ? 1 : exprs_.integer(*given[2], 1, INT32_MAX);
  if (step != 1) loop.range = {0, ceildiv(loop.range.extent, step)};
  symbols_.bind(loop.var.name(), {.value = step == 1 ? loop.var : start + loop.var * step});
  return loop;
}

Stmt FunctionReader::loop(const Statement& statement) {
  const size_t mark = symbols_.open_scope();
  const std::span<const Node> targets = elements(statement.target);
  std::vector<For> loops;
  if (callee(statement.value) == "grid") {
    const std::span<const Node> extents = std::span(statement.value.children).subspan(1);
    if (extents.size() != targets.size() || extents.empty()) {
      throw error_at(statement.value, fmt::format("T.grid has {} extents for {} variables",
                                                  extents.size(), targets.size()));
    }
    for (size_t at = 0; at < extents.size(); ++at) {
      DType spelled = i32;
      const Expr extent = exprs_.index(extents[at], spelled);
      loops.push_back({Var(target_name(targets[at]), DType::index, spelled), {0, extent}});
    }
    for (const For& each : loops) symbols_.bind(each.var.name(), {.value = each.var});
  } else {
    loops.push_back(loop_header(statement.target, statement.value));
  }
  Stmt result = nest(std::move(loops), statement.body, place(statement));
  symbols_.close_scope(mark);
  return result;
}

Stmt FunctionReader::nest(std::vector<For> loops, Statements inner, const Location& place) {
  for (const For& each : loops) domains_[each.var] = each.range;
  Body nested = body(inner);
  for (; !loops.empty(); loops.pop_back()) {
    loops.back().body = std::move(nested);
    nested = {Stmt(std::move(loops.back()), place)};
  }
  return nested.front();
}

Stmt FunctionReader::thread_loop(const Statement& statement, Statements inner) {
  const size_t mark = symbols_.open_scope();
  const LaunchAxis axis = launch_axis(statement.value, statement.target);
  Stmt result = nest({For{axis.var, {0, axis.extent}, {}, LoopKind::thread_bound, axis.thread}},
                     inner, place(statement));
  symbols_.close_scope(mark);
  return result;
}

}  // namespace loopwright
