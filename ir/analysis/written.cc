#include "ir/analysis/written.h"

#include "ir/analysis/pointers.h"
#include "ir/calls/callee.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

constexpr int kReadHint = 1;

void collect(const Stmt& stmt, const Views& views, bool declared,
             std::unordered_set<Buffer>& written) {
  if (const auto* write = stmt.as<Store>()) written.insert(views.owner(write->buffer));
  if (const auto* copy = stmt.as<Copy>()) written.insert(views.owner(copy->destination));
  if (const auto* call = stmt.as<FunctionCall>()) {
    for (size_t at = 0; at < call->arguments.size(); ++at) {
      if (call->callee->uses[at].written) written.insert(views.owner(call->arguments[at].buffer));
    }
  }
  if (const auto* block = stmt.as<Block>(); block != nullptr && block->writes) {
    declared = true;
    for (const Region& region : *block->writes) written.insert(views.owner(region.buffer));
  }
  if (const auto* call = stmt.as<Evaluate>();
      call != nullptr && call->value.op() == Op::intrinsic) {
    return for_each_pointer(call->value, [&](const Buffer& buffer, bool /*reads*/, bool writes) {
      if (writes) written.insert(views.owner(buffer));
    });
  }
  const auto on_node = [&](const Expr& node) {
    if (node.op() == Op::address ||
        (node.op() == Op::pointer && node.value().as_int() != kReadHint))
      written.insert(views.owner(node.buffer()));
  };
  for_each_child(
      stmt,
      [&](const Expr& expr) {
        if (!declared && (expr.summary().flags & detail::Summary::kPointer) != 0)
          walk(expr, on_node);
      },
      [&](const Body& body) {
        for (const Stmt& child : body) collect(child, views, declared, written);
      });
}

}  // namespace

std::unordered_set<Buffer> written_owners(const Stmt& stmt, const Views& views) {
  std::unordered_set<Buffer> written;
  collect(stmt, views, false, written);
  return written;
}

}  // namespace loopwright
