#include "transforms/gpu/uniform.h"

#include "transforms/loops/bodies.h"

namespace loopwright::gpu {

Uniformity::Uniformity(const Stmt& launch) {
  for (const LaunchAxis& axis : launch.as<Launch>()->axes) {
    if (is_thread_axis(axis.thread)) divergent_.push_back(axis.var);
  }
  walk(launch, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    const Let* let = stmt.as<Let>();
    if (let != nullptr && !holds(let->value)) divergent_.push_back(let->var);
    if (loop != nullptr && !(holds(loop->range.min) && holds(loop->range.extent)))
      divergent_.push_back(loop->var);
  });
}

bool Uniformity::holds(const Expr& expr) const {
  bool agrees = !uses_any(expr, divergent_);
  walk(expr, [&](const Expr& node) {
    const Op op = node.op();
    agrees = agrees && op != Op::call_extern && op != Op::intrinsic &&
             (op != Op::load || node.buffer().scope().kind() == Scope::Kind::global);
  });
  return agrees;
}

Expr with_saved_loads(const Expr& expr, const Stmt& place, Body& before) {
  if (expr.is_pure()) return expr;
  const OpClass group = op_info(expr.op()).group;
  if (expr.op() == Op::cast || (group != OpClass::special && group != OpClass::logical)) {
    return map_operands(
        expr, [&](const Expr& operand) { return with_saved_loads(operand, place, before); });
  }
  for (const Stmt& stmt : before) {
    const Let* let = stmt.as<Let>();
    if (let != nullptr && identical(let->value, expr)) return let->var;
  }
  const Var saved(expr.op() == Op::load ? expr.buffer().name() + "_value" : "saved", expr.type());
  before.push_back(place.with(Let{saved, expr}));
  return saved;
}

}  // namespace loopwright::gpu
