#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/analysis/held_values.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/holds.h"
#include "transforms/memory/uses.h"

namespace loopwright {
namespace {

bool divides_by_variable(const Expr& expr) {
  bool found = false;
  walk(expr, [&](const Expr& node) {
    const bool divides = node.op() == Op::floordiv || node.op() == Op::floormod;
    found = found || (divides && !node.operand(1).as_int());
  });
  return found;
}

class ViewResolver {
 public:
  explicit ViewResolver(const Function& function)
      : function_(function), views_(function.root), analyzer_(function) {}

  Body resolve(const Body& body) {
    return flat_map(body, [&](const Stmt& stmt) { return Body{resolve(stmt)}; });
  }

  /// Goes backwards, so that a view is dropped before its source is judged.
  Body drop_unused(const Body& body) {
    Body kept;
    for (auto stmt = body.rbegin(); stmt != body.rend(); ++stmt) {
      const View* view = stmt->as<View>();
      if (view != nullptr && !used_.contains(view->buffer) &&
          !is_among(view->buffer, function_.results)) {
        continue;
      }
      const bool nested = view == nullptr && stmt->contains(StmtKind::view);
      kept.push_back(nested ? map_bodies(*stmt, [&](const Body& b) { return drop_unused(b); })
                            : *stmt);
      for (const Buffer& buffer : used_buffers(kept.back())) used_.insert(buffer);
    }
    std::reverse(kept.begin(), kept.end());
    return kept;
  }

 private:
  struct Element {
    Buffer buffer;
    std::vector<Expr> indices;
  };

  Stmt resolve(const Stmt& original) {
    const View* view = original.as<View>();
    if (view != nullptr && view->offset.defined() && is_worth_resolving(view->buffer)) {
      resolvable_.insert(view->buffer);
    }
    Stmt stmt = map_children(
        original, [&](const Expr& expr) { return resolve(expr); },
        [&](const Body& body) { return resolve(body); });
    if (const Store* store = stmt.as<Store>(); store != nullptr && views_.find(store->buffer)) {
      Element element = resolve({store->buffer, store->indices});
      return stmt.with(store->redirected(element.buffer, std::move(element.indices)));
    }
    return stmt;
  }

  Expr resolve(const Expr& root) {
    if (root.is_pure()) return root;
    return rewrite(root, [&](const Expr& expr) {
      if (expr.op() != Op::load || views_.find(expr.buffer()) == nullptr) return expr;
      const Element element =
          resolve({expr.buffer(), {expr.operands().begin(), expr.operands().end()}});
      return element.buffer.load(element.indices);
    });
  }

  Element resolve(Element element) {
    const View* view = views_.find(element.buffer);
    if (view == nullptr) return element;
    if (view->offset.defined()) {
      if (!resolvable_.contains(element.buffer)) return element;
      return {views_.owner(element.buffer), *views_.owner_indices(element.buffer, element.indices)};
    }
    Element outer{view->source, {}};
    for (const Range& range : view->window) outer.indices.push_back(range.min);
    const std::vector<size_t> axes = window_axes(*view);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      outer.indices[axes[axis]] = outer.indices[axes[axis]] + element.indices[axis];
    }
    return resolve(std::move(outer));
  }

  /// Going through a strided view costs divisions. That pays only where it lets the owner be
  /// compacted, and where flattening can cancel them again.
  bool is_worth_resolving(const Buffer& view) {
    const Buffer& owner = views_.owner(view);
    if (function_.is_given(owner) || is_among(owner, returned_owners(function_, views_))) {
      return false;
    }
    const Analyzer::Frame frame(analyzer_);
    std::vector<Expr> element;
    for (const Expr& extent : view.shape()) {
      const Var index("i");
      analyzer_.bind(index, {0, extent});
      element.push_back(index);
    }
    const std::optional<std::vector<Expr>> indices = views_.owner_indices(view, element);
    return indices && std::none_of(indices->begin(), indices->end(), [&](const Expr& index) {
             return divides_by_variable(analyzer_.simplify(index));
           });
  }

  const Function& function_;
  Views views_;
  Analyzer analyzer_;
  std::unordered_set<Buffer> resolvable_;
  std::unordered_set<Buffer> used_;
};

}  // namespace

Function resolve_views(const Function& function, PassContext& /*context*/) {
  const Function held = hold_declared_buffers(function);
  // Declared regions matter only to pointers. Elsewhere they would keep views and shapes alive.
  const Function bare = held.with_body(rewrite(held.body(), [](const Stmt& stmt) -> Body {
    const Block* block = stmt.as<Block>();
    if (block == nullptr) return with_held_position(stmt);
    if (has_pointer(stmt) || (!block->reads && !block->writes && !block->trusted)) return {stmt};
    Block inferred = *block;
    inferred.reads = inferred.writes = std::nullopt;
    inferred.trusted = false;
    return {stmt.with(std::move(inferred))};
  }));
  if (!bare.root.contains(StmtKind::view)) return bare;
  ViewResolver resolver(bare);
  return bare.with_body(resolver.drop_unused(resolver.resolve(bare.body())));
}

}  // namespace loopwright
