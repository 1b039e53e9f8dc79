#include "transforms/memory/rebase.h"

#include <fmt/core.h>

#include "arith/access/facts.h"
#include "ir/operators.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/holds.h"
#include "transforms/memory/uses.h"

namespace loopwright {
namespace {

class PointerRebaser {
 public:
  explicit PointerRebaser(const Function& function)
      : function_(function), views_(function.root), analyzer_(function) {}

  Stmt visit(const Stmt& stmt) {
    if (const View* view = stmt.as<View>(); view != nullptr && view->offset.defined()) {
      demand(view->buffer, 0, fmt::format("the view {} fixes its layout", view->buffer.name()),
             stmt);
    }
    if (is_hold(stmt) || (!has_pointer(stmt) && !stmt.contains(StmtKind::view))) return stmt;
    const size_t outer_regions = regions_.size();
    if (const Block* block = stmt.as<Block>(); block && block->reads && block->writes) {
      regions_.insert(regions_.end(), block->reads->begin(), block->reads->end());
      regions_.insert(regions_.end(), block->writes->begin(), block->writes->end());
    }
    const Stmt inner =
        map_with_facts(analyzer_, stmt, [&](const Stmt& child) { return Body{visit(child)}; });
    regions_.resize(outer_regions);
    return map_children(
        inner,
        [&](const Expr& root) {
          return rewrite(root, [&](const Expr& expr) { return visit(expr, root, stmt); });
        },
        [](const Body& body) { return body; });
  }

  std::unordered_map<Buffer, LayoutDemand> take_demands() { return std::move(demands_); }

 private:
  Expr visit(const Expr& expr, const Expr& root, const Stmt& stmt) {
    if (expr.op() != Op::pointer && expr.op() != Op::address) return expr;
    const Buffer& buffer = expr.buffer();
    if (function_.is_given(views_.owner(buffer))) return expr;
    if (const View* view = views_.find(buffer)) {
      // A window moves with its source, and the pointer with the window.
      if (view->offset.defined()) return expr;
      if (expr.op() == Op::pointer && !expr.operand(0).is_constant(0)) {
        demand(buffer, 0, "a raw pointer is offset from the start of a view", stmt);
      }
      demand_strides(outermost_window(*view), buffer, root, stmt);
      return expr;
    }
    bool declared = false;
    for (auto region = regions_.rbegin(); region != regions_.rend(); ++region) {
      if (region->buffer != buffer) continue;
      declared = true;
      if (const std::optional<std::vector<Expr>> element = element_in(*region, expr)) {
        for (const Region& any : regions_) {
          if (any.buffer == buffer) demand_strides(any, buffer, root, stmt);
        }
        return address_of(buffer, *element);
      }
    }
    demand(buffer, 0,
           declared ? "a raw pointer is not proved to address the region that its block declares"
                    : "a raw pointer has no declared region",
           stmt);
    return expr;
  }

  Region outermost_window(const View& view) const {
    const View* outer = views_.find(view.source);
    return outer != nullptr && !outer->offset.defined() ? outermost_window(*outer)
                                                        : Region{view.source, view.window};
  }

  /// The indices of the element that `pointer` addresses, if that is provably in `region`.
  std::optional<std::vector<Expr>> element_in(const Region& region, const Expr& pointer) {
    std::vector<Expr> element(pointer.operands().begin(), pointer.operands().end());
    if (pointer.op() == Op::pointer) {
      element.clear();
      for (const Range& range : region.ranges) element.push_back(range.min);
      const Expr offset = with_declared_strides(pointer.operand(0));
      const Expr past = analyzer_.simplify(offset - flat_offset(element, region.buffer.strides()));
      if (past.is_constant(0)) return element;
      element = unflatten(offset, region.buffer.shape());
    }
    for (size_t axis = 0; axis < element.size(); ++axis) {
      element[axis] = analyzer_.simplify(element[axis]);
      const Range& range = region.ranges[axis];
      if (!analyzer_.proves(element[axis] == range.min || in_range(element[axis], range))) {
        return std::nullopt;
      }
    }
    return element;
  }

  static Expr with_declared_strides(const Expr& offset) {
    return rewrite(offset, [](const Expr& expr) {
      return expr.op() == Op::stride ? expr.buffer().strides()[expr.value().as_int()] : expr;
    });
  }

  /// Code that steps from one row of `region` to the next knows the declared stride, unless it is
  /// given the real one.
  void demand_strides(const Region& region, const Buffer& addressed, const Expr& root,
                      const Stmt& stmt) {
    bool given = false;
    walk(root, [&](const Expr& expr) {
      // An intrinsic takes an address for each row that it touches.
      given = given || expr.op() == Op::intrinsic;
      if (expr.op() != Op::call_extern) return;
      for (const Expr& argument : expr.operands()) {
        given = given || (!has_address(argument) && mentions_stride(argument, addressed));
      }
    });
    if (given) return;
    size_t axis = 0;
    while (axis + 1 < region.ranges.size() && analyzer_.proves(region.ranges[axis].extent <= 1)) {
      ++axis;
    }
    demand(addressed, axis + 1, "a call that is not given its strides spans several of its rows",
           stmt);
  }

  static bool has_address(const Expr& expr) { return expr.dtype() == DType::handle; }

  static bool mentions_stride(const Expr& root, const Buffer& buffer) {
    bool found = false;
    walk(root, [&](const Expr& expr) {
      found = found || (expr.op() == Op::stride && expr.buffer() == buffer);
    });
    return found;
  }

  void demand(const Buffer& buffer, size_t whole_from, std::string reason, const Stmt& stmt) {
    const auto [entry, added] = demands_.try_emplace(views_.owner(buffer));
    if (added || whole_from < entry->second.whole_from) {
      entry->second = {whole_from, std::move(reason), stmt.location()};
    }
  }

  const Function& function_;
  Views views_;
  Analyzer analyzer_;
  std::vector<Region> regions_;  ///< Those of the blocks around, the innermost last.
  std::unordered_map<Buffer, LayoutDemand> demands_;
};

}  // namespace

RebasedPointers rebase_pointers(const Function& function) {
  PointerRebaser rebaser(function);
  Function result = function;
  result.root = rebaser.visit(function.root);
  return {std::move(result), rebaser.take_demands()};
}

}  // namespace loopwright
