#include "transforms/safety/trail.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/analysis/written.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright::safety {

void Trail::enter(const Stmt& stmt, const Body& body, const Stmt& scope) {
  if (const For* loop = stmt.as<For>()) {
    add_loop(loop->var, loop->range, scope);
  } else if (const If* branch = stmt.as<If>()) {
    add_condition(&body == &branch->then_body ? branch->condition : !branch->condition, scope);
  } else if (const Block* block = stmt.as<Block>()) {
    add_condition(block->predicate, scope);
    for (const BlockIter& iter : block->iters) add_value(iter.var, iter.binding, scope);
  } else if (const Launch* launch = stmt.as<Launch>()) {
    for (const LaunchAxis& axis : launch->axes) add_loop(axis.var, {0, axis.extent}, scope);
  }
}

void Trail::add_loop(const Var& var, const Range& range, const Stmt& scope) {
  steps_.push_back({.kind = Step::Kind::loop, .var = var, .range = range, .loop = scope});
  analyzer_.bind(var, {settled(range.min, scope), settled(range.extent, scope)});
}

void Trail::add_value(const Var& var, const Expr& value, const Stmt& scope) {
  steps_.push_back({.kind = Step::Kind::value, .var = var, .expr = value});
  if (depends_on_data(value)) from_data_.insert(var);
  if (var.type().lanes > 1 && !may_change(value, scope)) vectors_[var] = value;
  if (is_integer(var.dtype()) || var.dtype() == boolean)
    analyzer_.define(var, settled(value, scope));
}

void Trail::add_condition(const Expr& condition, const Stmt& scope) {
  for (const Expr& part : conjuncts(condition)) {
    steps_.push_back({.kind = Step::Kind::condition, .expr = part});
    add_consequence(part, scope);
  }
}

void Trail::add_checked(const Expr& condition, const Stmt& scope) {
  size_t at = size();
  add_condition(condition, scope);
  for (; at < size(); ++at) steps_[at].checked = true;
}

void Trail::add_consequence(const Expr& condition, const Stmt& scope) {
  analyzer_.assume(settled(condition, scope));
}

bool Trail::depends_on_data(const Expr& expr) const {
  if (!expr.is_pure() || from_data_.empty()) return !expr.is_pure();
  const std::vector<Var> vars = free_vars(expr);
  return std::any_of(vars.begin(), vars.end(),
                     [&](const Var& var) { return from_data_.contains(var); });
}

bool Trail::reads(const Expr& expr, const Buffer& buffer) const {
  bool found = false;
  walk(expr, [&](const Expr& node) {
    found |= node.op() == Op::load && views_.owner(node.buffer()) == views_.owner(buffer);
  });
  return found;
}

bool Trail::may_change(const Expr& expr, const Stmt& stmt) {
  return !settled(expr, stmt).same_as(expr);
}

Expr Trail::settled(const Expr& expr, const Stmt& scope) {
  if (expr.is_pure() || (!scope.defined() && !expr.has_effect())) return expr;
  const bool changes =
      expr.op() == Op::load
          ? expr.has_effect() || !scope.defined() ||
                written_by(scope).contains(views_.owner(expr.buffer()))
          : expr.op() == Op::call_extern || (expr.op() == Op::intrinsic && expr.has_effect());
  if (changes) return Var("data", expr.type());
  // Beside a call, even identical loads may differ.
  const Stmt around = scope.defined() ? scope : Stmt(Evaluate{expr});
  return map_operands(expr, [&](const Expr& operand) { return settled(operand, around); });
}

const std::unordered_set<Buffer>& Trail::written_by(const Stmt& stmt) {
  const auto [entry, is_new] = written_.try_emplace(&stmt.summary());
  if (is_new) {
    entry->second = {stmt, written_owners(stmt, views_)};
    for (const Buffer& owner : effects_of(stmt, views_).writes) entry->second.second.insert(owner);
  }
  return entry->second.second;
}

Expr Trail::resolved(Expr expr, size_t from) const {
  for (size_t at = steps_.size(); at-- > from;) {
    const Step& step = steps_[at];
    if (step.kind == Step::Kind::value) expr = substitute(expr, {{step.var, step.expr}});
  }
  return expr;
}

Expr Trail::lane_of(const Expr& expr, const Expr& lane) {
  if (expr.type().lanes == 1) return expr;
  const Op op = expr.op();
  if (op == Op::broadcast) return expr.operand(0);
  if (op == Op::ramp) return expr.operand(0) + expr.operand(1) * cast(expr.dtype(), lane);
  if (op == Op::var && vectors_.contains(Var::from(expr)))
    return lane_of(vectors_.at(Var::from(expr)), lane);
  if (op == Op::let)
    return lane_of(substitute(expr.operand(2), {{Var::from(expr.operand(0)), expr.operand(1)}}),
                   lane);
  if (op == Op::var || op == Op::reinterpret || op == Op::call_extern || op == Op::intrinsic) {
    throw Error(
        ErrorCode::unsupported,
        fmt::format("cannot check an access that depends on the vector {}", to_string(expr)))
        .with_help("write it as a loop, and vectorize that");
  }
  return map_operands(expr, [&](const Expr& operand) { return lane_of(operand, lane); });
}

int Trail::lanes_around(const Expr& index, size_t from) const {
  int lanes = index.type().lanes;
  for (size_t at = from; at < steps_.size(); ++at) {
    const int own = steps_[at].kind == Step::Kind::condition ? steps_[at].expr.type().lanes : 1;
    if (own > 1 && lanes > 1 && own != lanes)
      throw Error(ErrorCode::unsupported, "cannot check an access under a mask of other lanes");
    lanes = std::max(lanes, own);
  }
  return lanes;
}

std::optional<Mishap> Trail::iterations_where(const Expr& condition) {
  if (depends_on_data(condition)) return std::nullopt;
  const Var lane("lane");
  const auto plain = [&](const Expr& expr) { return resolved(lane_of(expr, lane)); };
  Mishap mishap = {{}, true};
  const auto add_loop = [&](const Var& var, const Range& range) {
    mishap.loops.push_back({var, range});
    mishap.condition = mishap.condition && in_range(var, range);
  };
  for (const Step& step : steps_) {
    if (step.kind == Step::Kind::loop) {
      if (depends_on_data(step.range.min) || depends_on_data(step.range.extent))
        return std::nullopt;
      add_loop(step.var, {plain(step.range.min), plain(step.range.extent)});
    } else if (step.kind == Step::Kind::condition && !step.checked) {
      if (depends_on_data(step.expr)) return std::nullopt;
      mishap.condition = mishap.condition && plain(step.expr);
    }
  }
  if (const int lanes = lanes_around(condition); lanes > 1) add_loop(lane, {0, lanes});
  mishap.condition = mishap.condition && plain(condition);
  return mishap;
}

}  // namespace loopwright::safety
