#include "arith/access/pipeline.h"

#include <absl/algorithm/container.h>

#include <array>
#include <utility>

#include "arith/access/access.h"
#include "arith/access/footprint.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

bool meet(const std::vector<Buffer>& some, const std::vector<Buffer>& others) {
  return absl::c_any_of(some, [&](const Buffer& buffer) { return is_among(buffer, others); });
}

class FetchFinder {
 public:
  FetchFinder(const Stmt& loop, const Views& views, FetchScopes scopes)
      : views_(views),
        any_scope_(scopes == FetchScopes::any),
        written_(effects_of(loop, views).writes) {}

  Fetches in(const Body& body, std::vector<Buffer> staged) {
    std::erase_if(staged, [&](const Buffer& buffer) {
      const auto writes_it = [&](const Stmt& stmt) {
        return is_among(buffer, effects_of(stmt, views_).writes);
      };
      return (!any_scope_ && buffer.scope().kind() != Scope::Kind::shared) ||
             absl::c_count_if(body, writes_it) != 1;
    });
    Fetches found;
    Body lets;  // Those since the last fetch.
    const auto add = [&](const Stmt& fetch, const std::vector<Buffer>& buffers) {
      absl::c_move(std::exchange(lets, {}), std::back_inserter(found.statements));
      found.statements.push_back(fetch);
      found.buffers.insert(found.buffers.end(), buffers.begin(), buffers.end());
    };
    auto stmt = body.begin();
    for (; stmt != body.end() && stmt->kind() != StmtKind::view; ++stmt) {
      const std::vector<Buffer> writes = effects_of(*stmt, views_).writes;
      const auto is_staged = [&](const Buffer& buffer) { return is_among(buffer, staged); };
      if (!writes.empty() && absl::c_all_of(writes, is_staged) && can_run_ahead(*stmt) &&
          !stays_in_scope(*stmt, writes[0].scope())) {
        add(*stmt, writes);
        continue;
      }
      if (const Let* let = stmt->as<Let>(); let != nullptr && !has_effect(*stmt)) {
        if (can_run_ahead(*stmt)) {
          lets.push_back(*stmt);
        } else {
          late_.push_back(let->var);
        }
      } else if (stmt->kind() != StmtKind::alloc) {
        if (Fetches inner = under_guard(*stmt, staged); !inner.statements.empty()) {
          const Expr& guard = stmt->as<If>()->condition;
          add(stmt->with(If{guard, std::move(inner.statements), {}}), inner.buffers);
          found.rest.push_back(stmt->with(If{guard, std::move(inner.rest), {}}));
          if (any_scope_) continue;
          ++stmt;
          break;
        }
        if ((!found.statements.empty() && !any_scope_) || has_effect(*stmt)) break;
      }
      found.rest.push_back(*stmt);
    }
    found.rest.insert(found.rest.end(), stmt, body.end());
    return found;
  }

 private:
  bool has_effect(const Stmt& stmt) const {
    return (stmt.summary().flags & detail::Summary::kEffect) != 0 ||
           effects_of(stmt, views_).calls_extern;
  }

  bool stays_in_scope(const Stmt& stmt, const Scope& scope) const {
    return scope.kind() == Scope::Kind::custom &&
           absl::c_all_of(effects_of(stmt, views_).reads,
                          [&](const Buffer& buffer) { return buffer.scope() == scope; });
  }

  bool can_run_ahead(const Stmt& stmt) const {
    return !has_effect(stmt) && !meet(effects_of(stmt, views_).reads, written_) &&
           absl::c_none_of(late_, [&](const Var& var) { return uses(stmt, var); });
  }

  Fetches under_guard(const Stmt& stmt, const std::vector<Buffer>& staged) {
    const If* branch = stmt.as<If>();
    const bool is_known_ahead = branch != nullptr && branch->else_body.empty() &&
                                can_run_ahead(Evaluate{branch->condition});
    return is_known_ahead ? in(branch->then_body, staged) : Fetches();
  }

  const Views& views_;
  bool any_scope_;
  std::vector<Buffer> written_;
  std::vector<Var> late_;  ///< The lets that need what the loop writes.
};

/// Whether each index of that dimension is a remainder as it is written.
bool spells_remainders(const Stmt& loop, const Buffer& buffer, size_t dimension) {
  bool does = true;
  walk_exprs(loop, [&](const Expr& expr) {
    if (expr.op() == Op::load && expr.buffer() == buffer)
      does = does && expr.operand(dimension).op() == Op::floormod;
  });
  walk(loop, [&](const Stmt& stmt) {
    if (const Store* store = stmt.as<Store>(); store != nullptr && store->buffer == buffer)
      does = does && store->indices[dimension].op() == Op::floormod;
  });
  return does;
}

// Take a ring's indices without their remainders. If each iteration writes beyond the last, each
// read finds its element written, and no write by then is a width or more beyond it, then the read
// gets that element's value. The same holds of any greater width, and of writes that run ahead.
class RingProver {
 public:
  RingProver(Analyzer& analyzer, const For& loop) : analyzer_(analyzer), loop_(loop) {}

  /// `accesses` are those of the loop's body, and start with the only write.
  std::optional<int64_t> width(std::vector<Access> accesses, size_t dimension, int64_t ahead) {
    // Coverage assumes that indices lie in their buffer.
    constexpr int64_t kMiddle = int64_t{1} << 40;
    BufferInfo info = accesses[0].buffer.info();
    const Expr period = std::exchange(info.shape[dimension], 2 * kMiddle);
    const Buffer unrolled(BufferInfo{.name = info.name, .dtype = boolean, .shape = info.shape});
    for (Access& access : accesses) {
      Expr& index = access.indices[dimension];
      if (index.op() != Op::floormod || !identical(index.operand(1), period) || access.opaque ||
          !access.unknowns.empty()) {
        return std::nullopt;
      }
      index = index.operand(0) + kMiddle;
      access.buffer = unrolled;
    }
    dimension_ = dimension;
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(loop_.var, loop_.range);
    if (!period.as_int() || lead(accesses[0], {accesses.data(), 1}, -1) >= 0 ||
        lead(accesses[0], accesses, 0) >= *period.as_int() || !is_covered(accesses)) {
      return std::nullopt;
    }
    const int64_t most = lead(accesses[0], accesses, ahead);
    return most < kMiddle ? std::optional(std::max(most + 1, *period.as_int())) : std::nullopt;
  }

 private:
  /// How far a write, at most `ahead` iterations later, can be beyond one of `accesses`.
  int64_t lead(const Access& write, std::span<const Access> accesses, int64_t ahead) {
    const Analyzer::Frame frame(analyzer_);
    const Var when = loop_.var.fresh("when");
    analyzer_.bind(when, loop_.range);
    analyzer_.assume(when <= loop_.var + ahead);
    const Access other = fresh_instance(substitute(write, {{loop_.var, when}}));
    enter_access(analyzer_, other);
    int64_t most = -1;
    for (const Access& access : accesses) {
      const Analyzer::Frame inner(analyzer_);
      enter_access(analyzer_, access);
      const Bounds bounds =
          analyzer_.bounds(other.indices[dimension_] - access.indices[dimension_]);
      if (!bounds.empty) most = std::max(most, bounds.max.value_or(INT64_MAX));
    }
    return most;
  }

  /// By induction: the box that an iteration reads is in what it writes, or in the box before.
  bool is_covered(std::span<const Access> accesses) {
    Access box = {.buffer = accesses[0].buffer};
    for (const Hull& hull : hulls_of(analyzer_, accesses.subspan(1))) {
      const Var element("element");
      box.loops.push_back({element, {hull.lower, hull.upper - hull.lower + 1}});
      box.indices.push_back(element);
    }
    Access before = substitute(box, {{loop_.var, loop_.var - 1}});
    before.conditions.push_back(loop_.var > loop_.range.min);
    return covers(analyzer_, std::array{accesses[0], before}, box);
  }

  Analyzer& analyzer_;
  const For& loop_;
  size_t dimension_ = 0;
};

}  // namespace

std::vector<Ring> rings_of(const Function& function, const Views& views, const Path& path,
                           int64_t ahead) {
  const For& loop = *path.back().as<For>();
  std::vector<Ring> rings;
  if (!loop.range.min.is_pure() || !loop.range.extent.is_pure()) return rings;
  const Stmt others = replace_at(path, {});
  Analyzer analyzer(function);
  enter_path(analyzer, path);
  for (const Buffer& buffer : effects_of(path.back(), views).writes) {
    if (function.is_given(buffer) || is_among(buffer, function.results) || uses(others, buffer) ||
        !is_indexed_only(path.back(), buffer)) {
      continue;
    }
    const std::vector<Access> accesses = collect_accesses(loop.body, views, buffer);
    const auto comes_after = [&](const Access& read) {
      return !read.write && common_loops(accesses[0], read) == 0;
    };
    if (accesses.size() < 2 || !accesses[0].write ||
        !std::all_of(accesses.begin() + 1, accesses.end(), comes_after)) {
      continue;
    }
    for (size_t dimension = 0; dimension < buffer.rank(); ++dimension) {
      if (!uses(accesses[0].indices[dimension], loop.var)) continue;
      if (!spells_remainders(path.back(), buffer, dimension)) break;
      const std::optional<int64_t> width =
          RingProver(analyzer, loop).width(accesses, dimension, ahead);
      if (width) rings.push_back({buffer, dimension, *width});
      break;
    }
  }
  return rings;
}

Fetches leading_fetches(const Stmt& loop, const Views& views, const std::vector<Buffer>& own,
                        FetchScopes scopes) {
  return FetchFinder(loop, views, scopes).in(loop.as<For>()->body, own);
}

bool is_indexed_only(const Stmt& loop, const Buffer& buffer) {
  bool indexed = buffer.info().strides.empty();
  walk(loop, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    indexed = indexed && (view == nullptr || view->source != buffer);
  });
  walk_exprs(loop, [&](const Expr& expr) {
    const bool raw = expr.op() == Op::pointer || expr.op() == Op::stride;
    indexed = indexed && !(raw && expr.buffer() == buffer);
  });
  return indexed;
}

}  // namespace loopwright
