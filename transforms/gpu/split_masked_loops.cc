// A loop of matrix products whose results are masked, as `key <= query` masks the scores of
// attention, becomes up to three loops over consecutive ranges. The middle one has the iterations
// in which no thread masks anything, and is simplified under that fact. The barriers are in place
// and the fetches run ahead already, so a pipeline goes on from one loop to the next.

#include <absl/algorithm/container.h>

#include <cmath>

#include "arith/access/facts.h"
#include "arith/simplify.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/uniform.h"
#include "transforms/loops/monotone.h"
#include "transforms/memory/layout.h"

namespace loopwright::gpu {
namespace {

bool calls_product(const Stmt& root) {
  return calls(root, IntrinsicKind::matrix_product) || calls(root, IntrinsicKind::group_product);
}

bool writes_registers(const Stmt& root) {
  bool found = false;
  walk(root, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    found = found || (store != nullptr && store->buffer.scope().kind() == Scope::Kind::local);
  });
  return found;
}

/// The condition under which a choice does not take its mask: a constant, or the larger of two.
Expr is_unmasked(const Expr& choice) {
  const auto weight = [&](size_t at) {
    const Expr& value = choice.operand(at);
    return value.op() != Op::constant ? -1.0
           : is_float(value.dtype())  ? std::fabs(value.value().as_float())
                                      : 0.0;
  };
  return weight(1) > weight(2) ? !choice.operand(0) : choice.operand(0);
}

/// Finds the iterations of one loop in which its guards and masks are decided.
class Interior {
 public:
  Interior(Analyzer& analyzer, const Uniformity& uniform, const Launch& launch, const For& loop)
      : analyzer_(analyzer), uniform_(uniform), loop_(loop) {
    for (const LaunchAxis& axis : launch.axes) {
      if (is_thread_axis(axis.thread)) inner_.push_back({axis.var, {0, axis.extent}});
    }
    for (const Stmt& stmt : loop.body) visit(stmt);
  }

  bool has_mask = false;
  std::vector<Expr> facts;  ///< What holds there.
  std::vector<Expr> starts;
  std::vector<Expr> ends;

 private:
  void visit(const Stmt& stmt) {
    const auto note = [&](const Expr& condition) {
      if (uses(condition, loop_.var) && decide(analyzer_.simplify(condition)))
        has_mask = has_mask || writes_registers(stmt);
    };
    if (const If* branch = stmt.as<If>()) note(branch->condition);
    if (const Let* let = stmt.as<Let>()) hidden_.push_back(let->var);
    const For* loop = stmt.as<For>();
    if (loop != nullptr) inner_.push_back({loop->var, loop->range});
    for_each_child(
        stmt,
        [&](const Expr& root) {
          walk(root, [&](const Expr& expr) {
            if (expr.op() == Op::let) hidden_.push_back(Var::from(expr.operand(0)));
            if (expr.op() == Op::if_then_else || expr.op() == Op::select) note(is_unmasked(expr));
          });
        },
        [&](const Body& body) {
          for (const Stmt& child : body) visit(child);
        });
    if (loop != nullptr) inner_.pop_back();
  }

  /// Narrows the range so that `condition` holds, as far as its form shows how.
  bool decide(const Expr& condition) {
    if (condition.op() == Op::logical_or) {
      // A window that follows the rows has more iterations than a few fixed keys.
      const size_t first =
          free_vars(condition.operand(0)).size() < free_vars(condition.operand(1)).size() ? 1 : 0;
      return decide(condition.operand(first)) || decide(condition.operand(1 - first));
    }
    if (condition.op() == Op::logical_and) {
      const bool first = decide(condition.operand(0));
      return decide(condition.operand(1)) || first;
    }
    if (!condition.is_pure() || condition.type().lanes != 1) return false;
    const std::optional<Expr> always = throughout(condition, inner_);
    const std::optional<Expr> over = always ? excess(*always) : std::nullopt;
    if (!over || uses_any(*over, hidden_) || !uniform_.holds(*over)) return false;
    const std::optional<Expr> step = slope(analyzer_.simplify(*over), loop_.var);
    const int64_t factor = step ? step->as_int().value_or(0) : 0;
    if (factor == 0) return false;
    // It is factor * var + rest <= 0.
    const Expr rest = substitute(*over, {{loop_.var, 0}});
    facts.push_back(*always);
    if (factor > 0) ends.push_back(analyzer_.simplify(-rest / factor + 1));
    if (factor < 0) starts.push_back(analyzer_.simplify(ceildiv(rest, -factor)));
    return true;
  }

  Analyzer& analyzer_;
  const Uniformity& uniform_;
  const For& loop_;
  std::vector<AccessLoop> inner_;  ///< The threads, and the loops around the current statement.
  std::vector<Var> hidden_;        ///< Unknown outside the loop.
};

class MaskSplitter {
 public:
  MaskSplitter(Analyzer& analyzer, const Views& views, const Stmt& launch)
      : analyzer_(analyzer),
        views_(views),
        launch_(launch),
        uniform_(launch),
        written_(effects_of(launch, views).writes) {}

  Body visit(const Stmt& stmt) {
    if (!calls_product(stmt)) return {stmt};
    const For* loop = stmt.as<For>();
    const auto is_arena = [](const Buffer& buffer) { return is_on_chip(buffer.scope()); };
    if (loop != nullptr && loop->kind == LoopKind::serial && has_pure_header(stmt) &&
        absl::c_none_of(allocated_in(stmt), is_arena)) {
      if (Body parts = split(stmt); !parts.empty()) return parts;
    }
    return {map_with_facts(analyzer_, stmt, [&](const Stmt& child) { return visit(child); })};
  }

 private:
  /// Whether a load gives one integer throughout `loop`, and can be made before it.
  bool can_be_saved(const Expr& load, std::span<const Var> outer) {
    const auto is_outer = [&](const Var& var) { return uses_any(var, outer); };
    if (!is_integer(load.dtype()) || !uniform_.holds(load) ||
        !absl::c_all_of(free_vars(load), is_outer) ||
        absl::c_linear_search(written_, views_.owner(load.buffer())) ||
        views_.find(load.buffer()) != nullptr) {
      return false;
    }
    for (size_t at = 0; at < load.operands().size(); ++at) {
      const Expr& index = load.operand(at);
      if (!index.is_pure() || !analyzer_.proves(in_range(index, {0, load.buffer().shape()[at]})))
        return false;
    }
    return true;
  }

  /// Empty if the loop has no mask that a range decides.
  Body split(const Stmt& stmt) {
    Body parts;
    const std::vector<Var> outer = free_vars(stmt);
    const Stmt saved = rewrite_exprs(stmt, [&](const Expr& expr) {
      const bool is_length = expr.op() == Op::load && can_be_saved(expr, outer);
      return is_length ? with_saved_loads(expr, stmt, parts) : expr;
    });
    const For& loop = *saved.as<For>();
    const Interior interior(analyzer_, uniform_, *launch_.as<Launch>(), loop);
    if (!interior.has_mask) return {};

    const Expr last = loop.range.min + loop.range.extent;
    Expr start = loop.range.min;
    Expr end = last;
    for (const Expr& bound : interior.starts) start = analyzer_.simplify(max(start, bound));
    for (const Expr& bound : interior.ends) end = analyzer_.simplify(min(end, bound));
    if (analyzer_.proves(end <= start)) return {};
    const auto add = [&](const Expr& from, const Expr& to, std::span<const Expr> facts) {
      if (analyzer_.proves(to <= from)) return;
      For part = *duplicate({saved})[0].as<For>();
      part.range = {analyzer_.simplify(from), analyzer_.simplify(to - from)};
      const Analyzer::Frame frame(analyzer_);
      analyzer_.bind(part.var, loop.range);
      for (const Expr& fact : facts) analyzer_.assume(substitute(fact, {{loop.var, part.var}}));
      if (!facts.empty()) part.body = simplify(analyzer_, part.body);
      parts.push_back(stmt.with(std::move(part)));
    };
    if (!interior.starts.empty()) add(loop.range.min, min(start, last), {});
    add(start, end, interior.facts);
    if (!interior.ends.empty()) add(max(start, end), last, {});
    return parts;
  }

  Analyzer& analyzer_;
  const Views& views_;
  const Stmt& launch_;
  Uniformity uniform_;
  std::vector<Buffer> written_;
};

Body split_in_kernels(Analyzer& analyzer, const Views& views, const Stmt& stmt) {
  if (stmt.kind() == StmtKind::launch) return MaskSplitter(analyzer, views, stmt).visit(stmt);
  if (!stmt.contains(StmtKind::launch)) return {stmt};
  return {map_with_facts(
      analyzer, stmt, [&](const Stmt& child) { return split_in_kernels(analyzer, views, child); })};
}

}  // namespace

Function split_masked_loops(const Function& function, PassContext& /*context*/) {
  if (!calls_product(function.root)) return function;
  Analyzer analyzer(function);
  Function result = function;
  result.root = split_in_kernels(analyzer, Views(function.root), function.root)[0];
  return result;
}

}  // namespace loopwright::gpu
