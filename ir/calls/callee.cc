#include "ir/calls/callee.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "ir/analysis/reshape.h"
#include "ir/analysis/written.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "ir/verify.h"

namespace loopwright {
namespace {

/// The owners whose strides the function depends on.
std::unordered_set<Buffer> laid_out_owners(const Stmt& root, const Views& views) {
  std::unordered_set<Buffer> owners;
  walk_exprs(root, [&](const Expr& node) {
    if (node.op() != Op::load && node.buffer().defined()) owners.insert(views.owner(node.buffer()));
  });
  walk(root, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    if (view != nullptr && view->offset.defined()) owners.insert(views.owner(view->source));
  });
  for_each_call(root, [&](const Stmt&, const FunctionCall& call) {
    for (size_t at = 0; at < call.arguments.size(); ++at) {
      if (call.callee->uses[at].needs_strides)
        owners.insert(views.owner(call.arguments[at].buffer));
    }
  });
  return owners;
}

std::string kind_of_value(const Buffer& buffer, const Expr& scalar) {
  if (buffer.defined())
    return fmt::format("a buffer {}{}", to_string(buffer.dtype()), shape_text(buffer.shape()));
  return scalar.dtype() == DType::index ? "an index" : "a scalar " + to_string(scalar.type());
}

/// `value` in the type of `param`, unless that would drop a fraction or change a constant.
Expr fitted_scalar(const Var& param, const Expr& value) {
  const DType type = param.dtype();
  if (value.type().lanes != 1 || type == DType::handle || !is_value(value.dtype()) ||
      (is_float(value.dtype()) && !is_float(type))) {
    return value;
  }
  const Expr fitted = type == DType::index ? to_index(value) : convert(type, value);
  return !is_float(type) && value.as_int() && fitted.as_int() != value.as_int() ? value : fitted;
}

}  // namespace

std::vector<Callee::Use> uses_of_params(const Function& function) {
  const Views views(function.root);
  const std::unordered_set<Buffer> written = written_owners(function.root, views);
  const std::unordered_set<Buffer> laid_out = laid_out_owners(function.root, views);
  std::vector<Callee::Use> uses;
  uses.reserve(function.params.size());
  for (const Param& param : function.params)
    uses.push_back({written.contains(param.buffer), laid_out.contains(param.buffer)});
  return uses;
}

Callee::Callee(Function called, const std::shared_ptr<const Callee>& earlier)
    : function(std::move(called)),
      unscheduled(earlier && earlier->unscheduled ? earlier->unscheduled : earlier) {
  if (!earlier) verify(function);
  if (!function.results.empty()) {
    throw Error(ErrorCode::unsupported, fmt::format("{} returns {}, so no function can call it",
                                                    function.name, function.results[0].name()))
        .with_help("make the result a parameter");
  }
  sources = size_sources(function);
  uses = uses_of_params(function);
  walk(function.root, [&](const Stmt& stmt) {
    const FunctionCall* call = stmt.as<FunctionCall>();
    statements += call == nullptr ? 1 : call->callee->statements;
    if (call != nullptr) depth = std::max(depth, call->callee->depth + 1);
  });
  if (depth > kMaxCallDepth)
    throw Error(ErrorCode::limit, fmt::format("calls are nested more than {} deep", kMaxCallDepth));
  if (statements > kMaxInlinedStatements) {
    throw Error(ErrorCode::limit,
                fmt::format("{} has more than {} statements, with those of its calls",
                            function.name, kMaxInlinedStatements));
  }
}

const Function& FunctionCall::function() const { return callee->function; }

FunctionCall call_of(const Function& callee, std::vector<CallArgument> arguments) {
  check_argument_count(callee, arguments.size());
  FunctionCall call{std::make_shared<const Callee>(callee), std::move(arguments)};
  for (size_t at = 0; at < callee.params.size(); ++at) {
    Expr& value = call.arguments[at].scalar;
    if (value.defined() && callee.params[at].scalar.defined())
      value = fitted_scalar(callee.params[at].scalar, value);
  }
  return call;
}

bool is_same_function(const Function& a, const Function& b) {
  const auto same_param = [](const Param& x, const Param& y) {
    return x.buffer == y.buffer && x.scalar.same_as(y.scalar);
  };
  // A builder makes a new root each time, around the same statements.
  const Block& x = *a.root.as<Block>();
  const Block& y = *b.root.as<Block>();
  const bool same_root =
      a.root.same_as(b.root) ||
      (x.id == y.id && !x.reads && !x.writes && !y.reads && !y.writes &&
       x.annotations == y.annotations && std::ranges::equal(x.body, y.body, &Stmt::same_as));
  return same_root && a.name == b.name && a.annotations == b.annotations &&
         a.results == b.results && std::ranges::equal(a.params, b.params, same_param) &&
         std::ranges::equal(a.facts, b.facts, identical);
}

void for_each_call(const Stmt& stmt, Callback<void(const Stmt&, const FunctionCall&)> visit) {
  walk_pruned(stmt, [&](const Stmt& inner) {
    if (const FunctionCall* call = inner.as<FunctionCall>()) visit(inner, *call);
    return inner.contains(StmtKind::call);
  });
}

void check_argument_count(const Function& callee, size_t count) {
  if (count == callee.params.size()) return;
  const auto name = [](std::string* text, const Param& param) { *text += param.name(); };
  throw Error(ErrorCode::invalid_program,
              fmt::format("{} takes {} argument{} ({}), not {}", callee.name, callee.params.size(),
                          callee.params.size() == 1 ? "" : "s",
                          absl::StrJoin(callee.params, ", ", name), count));
}

void check_argument_types(const FunctionCall& call) {
  const Function& callee = call.function();
  check_argument_count(callee, call.arguments.size());
  for (size_t at = 0; at < callee.params.size(); ++at) {
    const Param& param = callee.params[at];
    const auto& [buffer, scalar] = call.arguments[at];
    const bool fits = buffer.defined()
                          ? param.buffer.defined() && buffer.dtype() == param.buffer.dtype() &&
                                buffer.rank() == param.buffer.rank()
                          : param.scalar.defined() && scalar.type() == param.scalar.type() &&
                                (scalar.dtype() != DType::handle || scalar.is_pure());
    if (fits) continue;
    throw Error(ErrorCode::invalid_program,
                fmt::format("argument {} of {} must be {}, and {} is {}", param.name(), callee.name,
                            kind_of_value(param.buffer, param.scalar),
                            buffer.defined() ? buffer.name() : to_string(scalar),
                            buffer.defined() || scalar.dtype() != DType::handle
                                ? kind_of_value(buffer, scalar)
                                : "a pointer"));
  }
}

}  // namespace loopwright
