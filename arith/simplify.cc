#include "arith/simplify.h"

#include <algorithm>

#include "arith/access/facts.h"
#include "arith/reducer/reducer.h"
#include "ir/analysis/init.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// As `x = x + y * 0` becomes. It is no reduction any more, so threads would seem to race on it.
bool rewrites_itself(const Store& store) {
  const auto is_pure = [](const Expr& index) { return index.is_pure(); };
  return store.value.op() == Op::load && store.value.buffer() == store.buffer &&
         std::ranges::all_of(store.indices, is_pure) &&
         std::ranges::equal(store.value.operands(), store.indices,
                            [](const Expr& a, const Expr& b) { return identical(a, b); });
}

class StmtSimplifier {
 public:
  explicit StmtSimplifier(Analyzer& analyzer) : analyzer_(analyzer) {}

  Body simplify(const Body& body) {
    Body result;
    for (const Stmt& stmt : body) {
      for (Stmt& made : simplify(stmt)) {
        pass_over(analyzer_, made);
        result.push_back(std::move(made));
      }
    }
    return result;
  }

 private:
  Body simplify(const Stmt& stmt) {
    if (const Block* block = stmt.as<Block>()) return {simplify_block(stmt, *block)};
    const Stmt head = map_children(
        stmt, [&](const Expr& expr) { return analyzer_.simplify(expr); },
        [](const Body& body) { return body; });
    if (const If* branch = head.as<If>(); branch != nullptr && branch->condition.as_int()) {
      const Analyzer::Frame frame(analyzer_);
      return simplify(branch->condition.is_constant(1) ? branch->then_body : branch->else_body);
    }
    if (const For* loop = head.as<For>(); loop != nullptr && may_run_only_inits(head, *loop)) {
      return {simplify_reduction_loop(head, *loop)};
    }
    if (const Store* store = head.as<Store>(); store != nullptr && rewrites_itself(*store))
      return {};
    if (const Store* store = stmt.as<Store>(); store && store->mode == StoreMode::atomic) {
      // Threads rely on its being an update of its kind, which `x = x * 0` does not stay.
      const Views none;
      return {reduction_of(*head.as<Store>(), none) == reduction_of(*store, none) ? head : stmt};
    }
    const Stmt whole = simplify_bodies(head);
    const If* branch = whole.as<If>();
    if (branch != nullptr && branch->then_body.empty() && branch->else_body.empty() &&
        !branch->condition.has_effect()) {
      return {};
    }
    return {whole};
  }

  Stmt simplify_bodies(const Stmt& stmt) {
    return map_with_facts(analyzer_, stmt, [&](const Stmt& child) { return simplify(child); });
  }

  bool may_run_only_inits(const Stmt& stmt, const For& loop) {
    bool reduction = false;
    walk_pruned(stmt, [&](const Stmt& inner) {
      const Block* block = inner.as<Block>();
      reduction |= block != nullptr && !block->init.empty() && reduces_over(*block, loop.var);
      return !reduction && block == nullptr &&
             (inner.summary().flags & detail::Summary::kInit) != 0;
    });
    return reduction && !analyzer_.proves(loop.range.extent > 0);
  }

  /// Inits below the loop also run when it is empty, so its body may not assume that it is not.
  Stmt simplify_reduction_loop(const Stmt& stmt, const For& loop) {
    const Analyzer::Frame frame(analyzer_);
    assume_pure(analyzer_, in_range(loop.var, {loop.range.min, max(loop.range.extent, 1)}));
    reduction_loops_.push_back(loop.var);
    Stmt result = map_bodies(stmt, [&](const Body& body) { return simplify(body); });
    reduction_loops_.pop_back();
    return result;
  }

  /// A binding must go on showing which loops an init depends on.
  Expr simplify_binding(const Expr& binding) {
    Expr simple = analyzer_.simplify(binding);
    const auto lost = [&](const Var& var) { return uses(binding, var) && !uses(simple, var); };
    return std::any_of(reduction_loops_.begin(), reduction_loops_.end(), lost) ? binding : simple;
  }

  Stmt simplify_block(const Stmt& stmt, Block block) {
    block.predicate = analyzer_.simplify(block.predicate);
    for (BlockIter& iter : block.iters) iter.binding = simplify_binding(iter.binding);
    return simplify_bodies(stmt.with(std::move(block)));
  }

  Analyzer& analyzer_;
  std::vector<Var> reduction_loops_;  ///< Those around the place that may be empty.
};

}  // namespace

Body simplify(Analyzer& analyzer, const Body& body) {
  const Analyzer::Frame frame(analyzer);
  return StmtSimplifier(analyzer).simplify(body);
}

Function simplify(const Function& function) {
  Analyzer analyzer(function);
  return function.with_body(simplify(analyzer, function.body()));
}

}  // namespace loopwright
