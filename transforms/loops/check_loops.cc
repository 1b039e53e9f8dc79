#include <fmt/core.h>

#include "arith/access/dependence.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"

namespace loopwright {
namespace {

class LoopChecker {
 public:
  LoopChecker(const Function& function, PassContext& context)
      : function_(function), context_(context) {}

  Stmt visit(const Stmt& stmt) {
    if (!stmt.contains(StmtKind::loop)) return stmt;
    path_.push_back(stmt);
    const bool keep_kind = stmt.kind() != StmtKind::loop || is_proved(stmt);
    const Stmt result = map_nested(stmt, [&](const Stmt& child) { return Body{visit(child)}; });
    path_.pop_back();
    if (keep_kind) return result;
    For loop = *result.as<For>();
    loop.kind = LoopKind::serial;
    return result.with(std::move(loop));
  }

 private:
  /// Throws if the loop's kind provably changes the result.
  bool is_proved(const Stmt& stmt) {
    const For& loop = *stmt.as<For>();
    const bool vectorized = loop.kind == LoopKind::vectorized;
    if (!vectorized && loop.kind != LoopKind::parallel) return true;
    const std::optional<Conflict> conflict =
        carried_conflict(function_, path_, {.allow_reductions = vectorized});
    if (!conflict) return true;
    const std::string_view kind = vectorized ? "vectorized" : "parallel";
    if (conflict->proved) {
      throw Error(
          ErrorCode::refused,
          fmt::format("the iterations of {} loop {} depend on each other", kind, loop.var.name()))
          .at(stmt.location())
          .with_witness(conflict->description)
          .with_help("make the loop serial");
    }
    context_.remark(
        fmt::format("{} loop {} runs serially: {}", kind, loop.var.name(), conflict->description),
        stmt.location());
    return false;
  }

  const Function& function_;
  PassContext& context_;
  Path path_;
};

}  // namespace

Function check_loops(const Function& function, PassContext& context) {
  Function result = function;
  result.root = LoopChecker(function, context).visit(function.root);
  return result;
}

}  // namespace loopwright
