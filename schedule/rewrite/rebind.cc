#include "schedule/rewrite/rebind.h"

#include <algorithm>

#include "arith/access/facts.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

constexpr int64_t kMaxFactorProduct = int64_t{1} << 48;

bool passes_guard_on(const Stmt& stmt) {
  if (const For* loop = stmt.as<For>()) {
    return loop->range.min.is_pure() && loop->range.extent.is_pure();
  }
  return stmt.kind() == StmtKind::block || stmt.kind() == StmtKind::alloc;
}

/// Which loops a binding or a guard of a reduction mentions decides when its init runs (init.h),
/// so for those a simpler form must mention the same.
Expr simplified(Analyzer& analyzer, const Expr& expr, bool keep_variables) {
  if (!expr.is_pure() || !has_division(expr)) return expr;
  Expr simple = analyzer.simplify(expr);
  return keep_variables && free_vars(simple).size() != free_vars(expr).size() ? expr : simple;
}

/// Whether the bindings divide both by a constant and by a variable.
bool mix_divisors(std::span<const BlockIter> iters) {
  bool by_constant = false;
  bool by_variable = false;
  for (const BlockIter& iter : iters) {
    walk(iter.binding, [&](const Expr& expr) {
      if (expr.op() != Op::floordiv && expr.op() != Op::floormod) return;
      (expr.operand(1).as_int() ? by_constant : by_variable) = true;
    });
  }
  return by_constant && by_variable;
}

}  // namespace

bool has_division(const Expr& expr) {
  return expr.op() == Op::floordiv || expr.op() == Op::floormod ||
         std::any_of(expr.operands().begin(), expr.operands().end(), has_division);
}

Body guarded(const Body& body, const Expr& guard) {
  if (guard.is_constant(1) || body.empty()) return body;
  if (!std::all_of(body.begin(), body.end(), passes_guard_on)) {
    return {body.front().with(If{guard, body})};
  }
  Body result;
  for (const Stmt& stmt : body) {
    if (stmt.kind() == StmtKind::block) {
      Block block = *stmt.as<Block>();
      block.predicate =
          block.predicate.is_pure() ? block.predicate && guard : guard && block.predicate;
      result.push_back(stmt.with(std::move(block)));
    } else {
      result.push_back(map_bodies(stmt, [&](const Body& inner) { return guarded(inner, guard); }));
    }
  }
  return result;
}

Stmt simplify_bindings(Analyzer& analyzer, const Stmt& stmt) {
  if (!stmt.contains(StmtKind::block)) return stmt;
  if (stmt.kind() != StmtKind::block) {
    return map_with_facts(analyzer, stmt, [&](const Stmt& child) {
      return Body{simplify_bindings(analyzer, child)};
    });
  }
  Block block = *stmt.as<Block>();
  const bool reduces = !block.init.empty();
  std::vector<Expr> guards = conjuncts(block.predicate);
  for (Expr& guard : guards) guard = simplified(analyzer, guard, reduces);
  block.predicate = all_of(guards);
  for (BlockIter& iter : block.iters) iter.binding = simplified(analyzer, iter.binding, reduces);
  // Such bindings can be inverted only while they are plainly the digits of one fused loop.
  if (mix_divisors(block.iters)) block.iters = stmt.as<Block>()->iters;
  return stmt.with(std::move(block));
}

void check_plain_loop(const For& loop) {
  if (loop.kind == LoopKind::thread_bound) {
    throw refusal("would lose the binding of loop {} to {}", loop.var.name(),
                  to_string(loop.thread))
        .with_help("bind loops after reshaping them");
  }
  if (loop.is_tagged()) {
    throw refusal("would lose the annotations of loop {}", loop.var.name())
        .with_help("annotate loops after reshaping them, or unannotate this one first");
  }
}

std::vector<std::optional<int64_t>> read_factors(const Call& call) {
  std::vector<std::optional<int64_t>> factors;
  int64_t product = 1;
  for (const Value& item : call.list("factors")) {
    if (item.is_none() || item.integer() == -1) {
      if (std::count(factors.begin(), factors.end(), std::nullopt) > 0) {
        throw bad_argument("at most one factor can be None");
      }
      factors.emplace_back();
      continue;
    }
    const int64_t factor = item.integer().value_or(0);
    if (factor < 1) {
      throw bad_argument("a factor must be a positive integer or None, not {}", item.describe());
    }
    if (factor > kMaxFactorProduct / product) {
      throw Error(ErrorCode::limit, "the factors multiply to more than 2^48");
    }
    product *= factor;
    factors.emplace_back(factor);
  }
  if (factors.empty()) throw bad_argument("it needs at least one factor");
  return factors;
}

}  // namespace loopwright
