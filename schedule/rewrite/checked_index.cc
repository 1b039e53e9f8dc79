#include "schedule/rewrite/checked_index.h"

#include <fmt/core.h>

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/instructions/bounds_check.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

class IndexChecker {
 public:
  IndexChecker(const Function& function, const Buffer& buffer,
               Callback<Expr(std::span<const Expr>)> implied)
      : buffer_(buffer), implied_(implied), function_(function) {}

  Stmt visit(const Stmt& stmt) {
    if (const Let* let = stmt.as<Let>()) note(let->var, let->value);
    if (stmt.kind() != StmtKind::let && !uses(stmt, buffer_)) return stmt;
    if (const For* loop = stmt.as<For>()) note(loop->var, loop->range.min + loop->range.extent);
    if (const Block* block = stmt.as<Block>()) {
      for (const BlockIter& iter : block->iters) note(iter.var, iter.binding);
    }
    const auto on_node = [&](const Expr& node) {
      if (node.op() != Op::load || node.buffer() != buffer_) return node;
      return with_operands(node, checked(node.operands(), "read", stmt));
    };
    const Stmt result = map_children(
        stmt,
        [&](const Expr& expr) {
          walk(expr, [&](const Expr& node) {
            if (node.op() == Op::let) note(Var::from(node.operand(0)), node.operand(1));
          });
          return rewrite(expr, on_node);
        },
        [&](Body body) {
          for (Stmt& child : body) child = visit(child);
          return body;
        });
    const Store* store = result.as<Store>();
    if (store == nullptr || store->buffer != buffer_) return result;
    return result.with(store->redirected(buffer_, checked(store->indices, "write", stmt)));
  }

 private:
  void note(const Var& var, const Expr& value) {
    if (is_from_data(value)) from_data_.push_back(var);
  }

  bool is_from_data(const Expr& expr) const {
    return !expr.is_pure() ||
           std::ranges::any_of(from_data_, [&](const Var& var) { return uses(expr, var); });
  }

  std::vector<Expr> checked(std::span<const Expr> given, std::string_view action,
                            const Stmt& stmt) {
    std::vector<Expr> indices(given.begin(), given.end());
    for (size_t at = 0; at < indices.size(); ++at) {
      const Expr& extent = buffer_.shape()[at];
      if (!is_from_data(given[at]) || given[at].type().lanes > 1 ||
          Analyzer(function_).proves(!implied_(given) || in_range(given[at], {0, extent}))) {
        continue;
      }
      const CheckSite site = {fmt::format("the {0} of {1} is out of bounds in dimension {2} of {1}",
                                          action, buffer_.name(), at),
                              stmt.location()};
      indices[at] = if_then_else(BoundsCheck{given[at], extent, site}.call(), given[at], -1);
    }
    return indices;
  }

  const Buffer& buffer_;
  Callback<Expr(std::span<const Expr>)> implied_;
  const Function& function_;
  std::vector<Var> from_data_;
};

}  // namespace

Stmt with_checked_indices(const Function& function, const Buffer& buffer,
                          Callback<Expr(std::span<const Expr> indices)> implied) {
  return IndexChecker(function, buffer, implied).visit(function.root);
}

Expr is_within(std::span<const Expr> indices, std::span<const Expr> shape) {
  Expr inside = true;
  for (size_t at = 0; at < indices.size(); ++at)
    inside = inside && in_range(indices[at], {0, shape[at]});
  return inside;
}

}  // namespace loopwright
