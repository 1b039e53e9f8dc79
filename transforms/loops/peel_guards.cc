#include "arith/access/facts.h"
#include "arith/simplify.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/full_tiles.h"
#include "transforms/loops/guards.h"
#include "transforms/memory/layout.h"

// A loop's body becomes `if full: interior else: edge`. Both are the same code, simplified under
// what is known in each, so the choice of the condition affects only speed. A statement is under at
// most kMaxVersions such tests, of which it is on the edge side of at most kMaxEdges: at most 11
// copies of it exist, however many loops do not divide.

namespace loopwright {
namespace {

constexpr int kMaxVersions = 4;
constexpr int kMaxEdges = 2;
constexpr int64_t kMaxVersionedStatements = 512;

struct Budget {
  int versions = kMaxVersions;
  int edges = kMaxEdges;
};

/// On a GPU a guard is cheap, and each copy costs registers and compile time.
constexpr Budget kKernelBudget = {.versions = 2, .edges = 1};

/// Whether a second copy of the statement would be a second kernel or a second arena. TMA has
/// no guards to lose, so a copy of its kernel would gain too little.
bool must_be_unique(const Stmt& root) {
  bool found = root.contains(StmtKind::launch);
  walk_pruned(root, [&](const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    const For* loop = stmt.as<For>();
    found = found || (alloc != nullptr && is_on_chip(alloc->buffer.scope())) ||
            (loop != nullptr && loop->kind == LoopKind::thread_bound) ||
            is_call_statement(stmt, "tma_load");
    return !found;
  });
  return found;
}

class Peeler {
 public:
  explicit Peeler(const Function& function) : analyzer_(function) {}

  Body peel(const Body& body) {
    return hoist_guards(analyzer_, visit(body, Budget()), Tighten::all_serial);
  }

 private:
  Body visit(const Body& body, Budget budget) {
    return flat_map(analyzer_, body, [&](const Stmt& stmt) { return Body{visit(stmt, budget)}; });
  }

  Stmt visit(const Stmt& stmt, Budget budget) {
    if (!stmt.contains(StmtKind::loop)) return stmt;
    if (stmt.kind() == StmtKind::launch) budget = kKernelBudget;
    const std::vector<AccessLoop> outer_threads = threads_;
    const std::optional<VersionPoint> point = enter(stmt);
    const bool was_outermost = std::exchange(outermost_, outermost_ && !point);
    const Stmt result = map_bodies(stmt, [&](const Body& body) {
      const Analyzer::Frame frame(analyzer_);
      enter_body(analyzer_, stmt, body);
      return point && budget.versions > 0 && budget.edges > 0 ? version(body, *point, budget)
                                                              : visit(body, budget);
    });
    outermost_ = was_outermost;
    threads_ = outer_threads;
    if (stmt.kind() == StmtKind::launch) per_thread_.clear();
    return result;
  }

  std::optional<VersionPoint> enter(const Stmt& stmt) {
    if (const Launch* launch = stmt.as<Launch>()) {
      VersionPoint point{.outermost = true};
      for (const LaunchAxis& axis : launch->axes) {
        if (is_block_axis(axis.thread)) {
          point.vars.push_back(axis.var);
        } else {
          threads_.push_back({axis.var, {0, axis.extent}});
        }
      }
      point.threads = threads_;
      // What a Let holds may differ between threads.
      walk(stmt, [&](const Stmt& inner) {
        if (const Let* let = inner.as<Let>()) per_thread_.push_back(let->var);
      });
      return point;
    }
    const For* loop = stmt.as<For>();
    if (loop == nullptr || (loop->kind != LoopKind::serial && loop->kind != LoopKind::parallel)) {
      return std::nullopt;
    }
    return VersionPoint{{loop->var}, threads_, outermost_};
  }

  Body version(const Body& body, const VersionPoint& point, Budget budget) {
    const Candidate candidate = find_candidate(body, point);
    if (!candidate.condition.defined()) return visit(body, budget);
    const Body part(body.begin() + candidate.first, body.begin() + candidate.end);
    if (count_statements(part) > kMaxVersionedStatements ||
        std::any_of(part.begin(), part.end(), must_be_unique)) {
      return visit(body, budget);
    }

    Body result = visit(Body(body.begin(), body.begin() + candidate.first), budget);
    for (const Stmt& stmt : result) pass_over(analyzer_, stmt);

    result.push_back(part.back().with(
        If{candidate.condition, specialize(part, candidate.condition, point, budget, false),
           specialize(duplicate(part), candidate.condition, point, budget, true)}));
    append(result, visit(Body(body.begin() + candidate.end, body.end()), budget));
    return result;
  }

  /// The statements [first, end) of a body, and the condition under which they lose guards.
  struct Candidate {
    Expr condition;
    ptrdiff_t first = 0;
    ptrdiff_t end = 0;
  };

  Candidate find_candidate(const Body& body, const VersionPoint& point) {
    const Analyzer::Frame frame(analyzer_);
    Candidate candidate;
    std::vector<Var> declared = per_thread_;
    std::unordered_map<Expr, bool> useful;
    for (ptrdiff_t at = 0; at < std::ssize(body); ++at) {
      for (const Expr& found : full_tile_conditions(body[at], point, declared)) {
        const Expr condition = analyzer_.simplify(found);
        const auto [entry, is_new] = useful.try_emplace(condition);
        if (is_new) entry->second = add_condition(candidate, condition, at);
        if (entry->second) candidate.end = at + 1;
      }
      if (const Let* let = body[at].as<Let>()) declared.push_back(let->var);
    }
    if (!candidate.condition.defined()) return candidate;
    // A register tile of its own in each version keeps the edge's indices from spilling the other.
    while (candidate.first > 0 && is_register_tile(body[candidate.first - 1])) --candidate.first;
    if (std::any_of(body.begin() + candidate.first, body.begin() + candidate.end, is_declaration)) {
      candidate.end = std::ssize(body);
    }
    candidate.condition = analyzer_.simplify(candidate.condition);
    return candidate;
  }

  bool add_condition(Candidate& candidate, const Expr& condition, ptrdiff_t at) {
    if (condition.as_int()) return false;
    const bool first = !candidate.condition.defined();
    const Expr together = first ? condition : candidate.condition && condition;
    if (analyzer_.proves(!together)) return false;
    if (first) candidate.first = at;
    candidate.condition = together;
    return true;
  }

  static bool is_register_tile(const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    return alloc != nullptr && fits_on_stack(alloc->buffer) && !is_on_chip(alloc->buffer.scope());
  }

  Body specialize(Body body, const Expr& condition, const VersionPoint& point, Budget budget,
                  bool is_edge) {
    const Analyzer::Frame frame(analyzer_);
    analyzer_.assume(is_edge ? !condition : condition);
    budget = {budget.versions - 1, budget.edges - (is_edge ? 1 : 0)};
    for (const Var& var : point.vars) {
      const Bounds bounds = analyzer_.bounds(var);
      if (bounds.min && bounds.min == bounds.max) {
        body = substitute(body, {{var, *bounds.min}});
      } else if (is_edge) {
        // Its guards stay, so its code is large, and a further version would gain little.
        budget.edges = 0;
      }
    }
    return visit(hoist_guards(analyzer_, simplify(analyzer_, body), Tighten::long_loops), budget);
  }

  Analyzer analyzer_;
  std::vector<AccessLoop> threads_;
  std::vector<Var> per_thread_;
  bool outermost_ = true;
};

}  // namespace

Function peel_guards(const Function& function, PassContext& /*context*/) {
  return function.with_body(Peeler(function).peel(function.body()));
}

}  // namespace loopwright
