#include "transforms/gpu/invariance.h"

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/facts.h"

namespace loopwright::gpu {

bool writes_before_reading(Analyzer& analyzer, const Views& views, const Stmt& loop,
                           const Buffer& owner) {
  if (allocates(loop, owner)) return true;
  const Body& body = loop.as<For>()->body;
  const Analyzer::Frame frame(analyzer);
  enter_body(analyzer, loop, body);
  return self_contained(analyzer, collect_accesses(body, views, owner));
}

Invariance::Invariance(Analyzer& analyzer, const Views& views, const Stmt& loop) {
  const For& fields = *loop.as<For>();
  const std::vector<Access> accesses = collect_accesses(fields.body, views);
  varying_vars_.insert(fields.var);
  propagate(fields, accesses, views);
  std::unordered_set<Buffer> asked;
  for (const Access& access : accesses) {
    if (!access.write || !is_uniform(access.buffer) || !asked.insert(access.buffer).second)
      continue;
    if (writes_before_reading(analyzer, views, loop, access.buffer)) continue;
    varying_buffers_.insert(access.buffer);
    propagate(fields, accesses, views);
  }
}

bool Invariance::varies(const Expr& expr, const Views& views) const {
  const Op op = expr.op();
  if (op == Op::var) return varying_vars_.contains(Var::from(expr));
  const bool accesses = op == Op::load || op == Op::address || op == Op::pointer;
  return op == Op::call_extern || (accesses && !is_uniform(views.owner(expr.buffer()))) ||
         std::any_of(expr.operands().begin(), expr.operands().end(),
                     [&](const Expr& operand) { return varies(operand, views); });
}

void Invariance::mark(const Body& body, bool under_varying_control, const Views& views) {
  for (const Stmt& stmt : body) {
    const auto* write = stmt.as<Store>();
    bool varying =
        under_varying_control || (write != nullptr && !is_uniform(views.owner(write->buffer)));
    for_each_child(
        stmt, [&](const Expr& expr) { varying = varying || varies(expr, views); },
        [](const Body&) {});
    // A block's declared regions stand for its statements, so they vary or not together.
    if (const auto* block = stmt.as<Block>(); block != nullptr && block->reads) {
      walk(stmt, [&](const Stmt& part) { varying = varying || !holds(part); });
    }
    if (varying) {
      varying_statements_.insert(identity(stmt));
      if (const auto* let = stmt.as<Let>()) varying_vars_.insert(let->var);
      if (const auto* view = stmt.as<View>()) varying_buffers_.insert(views.owner(view->buffer));
    }
    for_each_child(
        stmt, [](const Expr&) {}, [&](const Body& inner) { mark(inner, varying, views); });
  }
}

void Invariance::propagate(const For& loop, std::span<const Access> accesses, const Views& views) {
  size_t known = 0;
  do {
    known = varying_buffers_.size() + varying_statements_.size();
    mark(loop.body, false, views);
    for (const Access& access : accesses) {
      if (access.write && !holds(access.stmt)) varying_buffers_.insert(access.buffer);
    }
  } while (varying_buffers_.size() + varying_statements_.size() != known);
}

}  // namespace loopwright::gpu
