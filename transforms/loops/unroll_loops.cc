#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"

namespace loopwright {
namespace {

/// A loop that would grow past this many statements is left to the target's compiler.
constexpr int64_t kMaxUnrolledStatements = 2048;
/// CUDA's compilers unroll in full when asked, and index registers by the result.
constexpr int64_t kMaxUnrolledOnGpu = 512;

Body unroll(const Stmt& stmt, int64_t max_statements) {
  const For* loop = stmt.as<For>();
  if (loop == nullptr || !loop->range.min.is_pure()) return {stmt};
  const std::optional<int64_t> extent = loop->range.extent.as_int();
  if (!extent) return {stmt};
  const bool trivial = *extent <= 1 && loop->kind != LoopKind::thread_bound && !loop->is_tagged();
  if (!trivial && (loop->kind != LoopKind::unrolled || stmt.contains(StmtKind::launch) ||
                   *extent > max_statements / (count_statements(loop->body) + 1))) {
    return {stmt};
  }
  Body body;
  for (int64_t step = 0; step < *extent; ++step) {
    const Body copy = substitute(loop->body, {{loop->var, loop->range.min + step}});
    append(body, step == 0 ? copy : duplicate(copy));
  }
  return body;
}

}  // namespace

Function unroll_loops(const Function& function, PassContext& context) {
  const int64_t limit = context.target.is_gpu() ? kMaxUnrolledOnGpu : kMaxUnrolledStatements;
  return function.with_body(
      rewrite(function.body(), [&](const Stmt& stmt) { return unroll(stmt, limit); }));
}

}  // namespace loopwright
