// A callee's body takes the place of its call, with the arguments themselves in place of the
// parameters. It goes from the outside in, so each call is bound in the terms of the outermost
// function, whose views are known by then.

#include "ir/calls/inline.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "ir/analysis/held_values.h"
#include "ir/calls/callee.h"
#include "ir/module.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

constexpr std::string_view kRequire = "require";

class Inliner {
 public:
  Inliner(const Function& function, bool keeps_requirements)
      : result_(function), keeps_requirements_(keeps_requirements) {
    signature_.insert(function.sizes.begin(), function.sizes.end());
    for (const Param& param : function.params) {
      if (param.scalar.defined()) signature_.insert(param.scalar);
    }
    for (const Constant& constant : function.constants) constants_.insert(constant.buffer());
  }

  Function run() {
    const Stmt root = result_.root;
    result_.root = map_bodies(root, [&](const Body& body) { return expand(body); });
    return std::move(result_);
  }

 private:
  Body expand(const Body& body) {
    const size_t known = fixed_.size();
    Body out;
    for (const Stmt& stmt : body) expand(stmt, out);
    fixed_.erase(fixed_.begin() + static_cast<ptrdiff_t>(known), fixed_.end());
    return out;
  }

  void expand(const Stmt& stmt, Body& out) try {
    if (stmt.kind() == StmtKind::call)
      return expand_call(with_held_values(stmt, "argument", out), out);
    if (const View* view = stmt.as<View>()) {
      out.push_back(with_held_values(stmt, view->buffer.name() + "_start", out));
      return views_.add(out.back());
    }
    if (const Let* let = stmt.as<Let>()) {
      const Expr value = substitute(let->value, fixed_);
      if (is_fixed(value)) fixed_.emplace_back(let->var, value);
    }
    if (!stmt.contains(StmtKind::call)) return out.push_back(stmt);
    const For* loop = stmt.as<For>();
    if (loop != nullptr) loops_.push_back(loop->var);
    out.push_back(map_bodies(stmt, [&](const Body& body) { return expand(body); }));
    if (loop != nullptr) loops_.pop_back();
  } catch (Error& error) {
    throw error.at(stmt.location());
  }

  /// Whether the shape of a buffer may use `expr`.
  bool is_fixed(const Expr& expr) const {
    return expr.is_pure() && std::ranges::all_of(free_vars(expr), [&](const Var& var) {
             return signature_.contains(var);
           });
  }

  void state(const std::vector<Requirement>& requirements, const Stmt& place, Body& out) const {
    if (!keeps_requirements_) return;
    for (const auto& [condition, problem] : requirements) {
      const Expr operands[] = {condition, make_string(problem)};
      out.push_back(place.with(
          Evaluate{make_call(Op::intrinsic, DType::none, std::string(kRequire), operands)}));
    }
  }

  void expand_call(const Stmt& given, Body& out) {
    const Stmt stmt = substitute(given, fixed_);
    const FunctionCall& call = *stmt.as<FunctionCall>();
    const Function& callee = call.function();
    if (depth_ == 0) statements_ += call.callee->statements;
    if (statements_ > kMaxInlinedStatements) {
      throw Error(ErrorCode::limit, fmt::format("the calls of {} have more than {} statements",
                                                result_.name, kMaxInlinedStatements));
    }
    const CallBinding binding = bind_call(call, views_);
    state(binding.requirements, stmt, out);
    for (const Constant& constant : callee.constants) {
      if (constants_.insert(constant.buffer()).second) result_.constants.push_back(constant);
    }
    const Stmt root = with_own_rounds(instantiate(call, binding.values));
    ++depth_;
    Block block = *root.as<Block>();
    if (block.reads || block.writes || !block.annotations.empty()) {
      block.name = callee.name;
      expand(root.with(std::move(block)), out);
    } else {
      // What it declares is new, so it can join the caller's body, where passes do the most with
      // it.
      for (const Stmt& inner : block.body) expand(inner, out);
    }
    --depth_;
  }

  /// What a callee declares to be unique is so within each of its calls.
  Stmt with_own_rounds(const Stmt& root) const {
    if (loops_.empty()) return root;
    return rewrite({root}, [&](const Stmt& stmt) -> Body {
      if (stmt.kind() != StmtKind::store || stmt.as<Store>()->mode != StoreMode::unique)
        return {stmt};
      Store write = *stmt.as<Store>();
      write.round.insert(write.round.end(), loops_.begin(), loops_.end());
      return {stmt.with(std::move(write))};
    })[0];
  }

  /// The callee's root, in the caller's terms.
  Stmt instantiate(const FunctionCall& call, const Substitution& values) const {
    const Function& callee = call.function();
    std::unordered_map<Buffer, Buffer> buffers;
    for (size_t at = 0; at < callee.params.size(); ++at)
      buffers[callee.params[at].buffer] = call.arguments[at].buffer;
    Stmt root = duplicate({callee.root})[0];
    const Views own(root);
    if (!own.empty()) {
      root = rewrite({root}, [&](const Stmt& stmt) {
        const View* view = stmt.as<View>();
        const auto param = view == nullptr || !view->offset.defined()
                               ? buffers.end()
                               : buffers.find(own.owner(view->source));
        return param == buffers.end() ? Body{stmt} : rebased(stmt, own, param->second, callee);
      })[0];
    }
    for (const Constant& constant : callee.constants)
      buffers[constant.buffer()] = constant.buffer();
    return map_buffers(substitute(root, values), [&](const Buffer& buffer) {
      if (const auto known = buffers.find(buffer); known != buffers.end()) return known->second;
      const Buffer& owner = own.owner(buffer);
      const Scope scope = callee.is_param(owner) ? buffers.at(owner).scope() : buffer.scope();
      return buffers[buffer] = local_buffer(buffer, scope, values, callee);
    });
  }

  /// A strided view counts from the start of its storage, which is no longer that of the parameter.
  Body rebased(const Stmt& stmt, const Views& own, const Buffer& argument,
               const Function& callee) const {
    if (views_.find(argument) == nullptr) return {stmt};
    View view = *stmt.as<View>();
    const Buffer& param = own.owner(view.source);
    const int from = bits_of(argument.dtype());
    const int to = bits_of(view.buffer.dtype());
    const Expr start = views_.storage_offset(argument, std::vector<Expr>(argument.rank(), 0));
    const BitSpan shown = span_in_storage(view.buffer, own);
    const BitSpan whole = span_in_storage(param, own);
    std::vector<Requirement> requirements;
    add_requirement(requirements, from >= to || start % (to / from) == 0, [&] {
      return fmt::format("argument {} of {} is misaligned for its view {}", param.name(),
                         callee.name, view.buffer.name());
    });
    add_requirement(requirements,
                    shown.empty || (shown.begin >= whole.begin && shown.end <= whole.end), [&] {
                      return fmt::format("the view {} in {} is out of the bounds of {}",
                                         view.buffer.name(), callee.name, param.name());
                    });
    Body body;
    state(requirements, stmt, body);
    view.offset = view.offset + (from >= to ? start * (from / to) : start / (to / from));
    body.push_back(stmt.with(std::move(view)));
    return body;
  }

  Buffer local_buffer(const Buffer& buffer, const Scope& scope, const Substitution& values,
                      const Function& callee) const {
    BufferInfo info = buffer.info();
    info.scope = scope;
    for (std::vector<Expr>* exprs : {&info.shape, &info.strides}) {
      for (Expr& expr : *exprs) {
        const Expr value = substitute(expr, values);
        if (!is_fixed(value)) {
          throw Error(
              ErrorCode::invalid_program,
              fmt::format("the shape or strides of {} in {} use {}, which this call makes {}",
                          info.name, callee.name, to_string(expr), to_string(value)))
              .with_help("pass a value that depends only on sizes and scalar parameters");
        }
        expr = value;
      }
    }
    info.name = callee.name + "." + info.name;
    return Buffer(std::move(info));
  }

  Function result_;
  bool keeps_requirements_;
  Views views_;
  std::unordered_set<Var> signature_;
  std::unordered_set<Buffer> constants_;
  Substitution fixed_;      ///< The lets in scope whose values a shape may use.
  std::vector<Var> loops_;  ///< Those around the statement.
  int depth_ = 0;
  int64_t statements_ = 0;
};

}  // namespace

Function inline_calls(const Function& function) {
  return function.root.contains(StmtKind::call) ? Inliner(function, false).run() : function;
}

Function inline_with_requirements(const Function& function) {
  return function.root.contains(StmtKind::call) ? Inliner(function, true).run() : function;
}

std::optional<Requirement> requirement_of(const Expr& expr) {
  if (expr.op() != Op::intrinsic || expr.name() != kRequire) return std::nullopt;
  if (expr.operand(0).type() != boolean || expr.operand(1).op() != Op::string)
    throw Error(ErrorCode::invalid_program, "the intrinsic require takes a condition and a string");
  return Requirement{expr.operand(0), expr.operand(1).name()};
}

}  // namespace loopwright
