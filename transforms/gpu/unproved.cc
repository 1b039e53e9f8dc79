#include "transforms/gpu/unproved.h"

#include <fmt/core.h>

#include <unordered_map>

#include "ir/instructions/intrinsic.h"
#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

Function without_role(Function function, Scope::Role role) {
  std::unordered_map<Buffer, Buffer> plain;
  const auto replace = [&](const Buffer& buffer) {
    if (buffer.scope().role() != role) return buffer;
    return plain.try_emplace(buffer, with_scope(buffer, buffer.scope().plain())).first->second;
  };
  for (Param& param : function.params) {
    if (param.buffer.defined()) param.buffer = replace(param.buffer);
  }
  walk_pruned(function.root, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) replace(alloc->buffer);
    if (const View* view = stmt.as<View>()) replace(view->buffer);
    return stmt.contains(StmtKind::alloc) || stmt.contains(StmtKind::view);
  });
  if (plain.empty()) return function;
  function.root = map_buffers(function.root, replace);
  for (Buffer& result : function.results) result = replace(result);
  return function;
}

void refuse_private_intrinsics(const Function& function) {
  walk_pruned(function.root, [](const Stmt& stmt) {
    const bool has_effect = (stmt.summary().flags & detail::Summary::kEffect) != 0;
    if (!has_effect || stmt.kind() == StmtKind::launch) return false;
    const auto check = [&](const Expr& call) {
      if (call.op() != Op::intrinsic || !call.has_effect() ||
          is_call_of(call, IntrinsicKind::barrier) || is_call_of(call, IntrinsicKind::stop))
        return;
      throw Error(ErrorCode::invalid_program,
                  fmt::format("only a lowered kernel may call the intrinsic {}", call.name()))
          .at(stmt.location())
          .with_help("write the loops, and apply bind, software_pipeline or tensorize to them");
    };
    for_each_child(
        stmt, [&](const Expr& expr) { walk(expr, check); }, [](const Body&) {});
    return true;
  });
}

}  // namespace loopwright::gpu
