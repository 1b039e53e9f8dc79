#include "arith/access/facts.h"

#include <algorithm>

#include "ir/operators.h"

namespace loopwright {
namespace {

void bind_pure(Analyzer& analyzer, const Var& var, const Range& range) {
  if (!range.min.is_pure()) return;
  if (range.extent.is_pure()) {
    analyzer.bind(var, range);
  } else {
    analyzer.assume(range.min <= var);
  }
}

void enter_block(Analyzer& analyzer, const Block& block, bool init) {
  assume_pure(analyzer, block.predicate);
  for (const BlockIter& iter : block.iters) {
    if (init && iter.kind == IterKind::reduce) {
      // The domain may be empty here.
      if (iter.domain.min.is_pure()) analyzer.define(iter.var, iter.domain.min);
      continue;
    }
    if (iter.binding.is_pure()) analyzer.define(iter.var, iter.binding);
    assume_pure(analyzer, in_range(iter.var, iter.domain));
  }
}

}  // namespace

void assume_pure(Analyzer& analyzer, const Expr& condition) {
  for (const Expr& conjunct : conjuncts(condition)) {
    if (conjunct.is_pure()) analyzer.assume(conjunct);
  }
}

void enter_body(Analyzer& analyzer, const Stmt& stmt, const Body& body) {
  if (const For* loop = stmt.as<For>()) {
    bind_pure(analyzer, loop->var, loop->range);
  } else if (const Block* block = stmt.as<Block>()) {
    enter_block(analyzer, *block, &body == &block->init);
  } else if (const If* branch = stmt.as<If>()) {
    assume_pure(analyzer, &body == &branch->else_body ? !branch->condition : branch->condition);
  } else if (const Launch* launch = stmt.as<Launch>()) {
    for (const LaunchAxis& axis : launch->axes) bind_pure(analyzer, axis.var, {0, axis.extent});
  }
}

void pass_over(Analyzer& analyzer, const Stmt& stmt) {
  const Let* let = stmt.as<Let>();
  if (let == nullptr || !let->value.is_pure() || let->value.type().lanes != 1) return;
  if (is_integer(let->var.dtype()) || let->var.dtype() == boolean) {
    analyzer.define(let->var, let->value);
  }
}

void enter_path(Analyzer& analyzer, std::span<const Stmt> path) {
  for (size_t at = 0; at + 1 < path.size(); ++at) {
    for_each_child(
        path[at], [](const Expr&) {},
        [&](const Body& body) {
          const auto next = std::find_if(body.begin(), body.end(), [&](const Stmt& stmt) {
            return stmt.same_as(path[at + 1]);
          });
          if (next == body.end()) return;
          enter_body(analyzer, path[at], body);
          if (!path[at].contains(StmtKind::let)) return;
          std::for_each(body.begin(), next, [&](const Stmt& stmt) { pass_over(analyzer, stmt); });
        });
  }
}

Stmt map_with_facts(Analyzer& analyzer, const Stmt& stmt, Callback<Body(const Stmt&)> replace) {
  return map_bodies(stmt, [&](const Body& body) {
    Body result;
    if (body.empty()) return result;
    const Analyzer::Frame frame(analyzer);
    enter_body(analyzer, stmt, body);
    for (const Stmt& child : body) {
      for (Stmt& made : replace(child)) {
        pass_over(analyzer, made);
        result.push_back(std::move(made));
      }
    }
    return result;
  });
}

}  // namespace loopwright
