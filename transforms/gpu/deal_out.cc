// A lane holds one row in eight of a matrix, and of that row one run in four. So a loop over rows
// keeps an eighth of its iterations, and one over columns a quarter. What stands between the two is
// repeated by the four lanes of the row. In
//
//     for r: top[r] = -inf; for c: top[r] = max(top[r], S[r, c])
//
// each of the four folds its own columns, and two shuffles then give all of them the result.

#include "transforms/gpu/deal_out.h"

#include <absl/algorithm/container.h>

#include "arith/access/facts.h"
#include "arith/access/lockstep_order.h"
#include "arith/simplify.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "transforms/gpu/converge.h"
#include "transforms/gpu/independence.h"
#include "transforms/gpu/row_sums.h"
#include "transforms/gpu/temporaries.h"
#include "transforms/loops/guards.h"

namespace loopwright::gpu {
namespace {

constexpr int kLanesOfRow = TileLayout::kRunsInCore;

bool moves_through_memory(const Body& body, const Var& var) {
  return absl::c_any_of(elements_in(grouped(body)), [&](const Expr& element) {
    return element.buffer().scope().kind() != Scope::Kind::local && uses(element, var);
  });
}

/// A value of a row that a loop over columns folds into.
struct RowFold {
  Expr element;
  Op op;
};

class Dealer {
 public:
  Dealer(Site& site, KernelFragments& fragments, const Stmt& nest)
      : site_(site), fragments_(fragments), nest_(nest), frame_(site.analyzer) {
    site_.analyzer.bind(lane_, {0, kWarpSize});
  }

  std::optional<Stmt> run() {
    const Expr element = fragments_.first_element(nest_);
    const Fragment& fragment = fragments_.at(element.buffer());
    const Expr& row = element.operand(fragment.rows());
    if (row.as_int() && (nest_.kind() == StmtKind::store || runs_across(nest_))) {
      const Expr holds_it = lane_ / kLanesOfRow == row % TileLayout::kCoreRows;
      return in_rows(guarded(holds_it, {nest_}));
    }
    if (nest_.kind() != StmtKind::loop) return std::nullopt;
    const LoopChain chain(site_, nest_);
    const auto loop_along = [&](const Expr& index) {
      size_t at = 0;
      while (at < chain.size() && !moves_by_one(site_.analyzer, index, chain.loop(at).var)) ++at;
      return at;
    };
    const size_t rows = loop_along(row);
    const size_t columns =
        fragment.is_matrix() ? loop_along(element.operand(fragment.plane().columns)) : chain.size();
    if (std::min(rows, columns) > 0 || rows == chain.size() || rows == columns) return std::nullopt;
    const bool is_elementwise = columns < chain.size() && !writes_rows(nest_);
    if (!chain.is_independent(rows) || (is_elementwise && !chain.is_independent(columns)))
      throw dependent(element);
    return is_elementwise ? by_elements(chain, rows, columns, fragment.layout())
                          : by_rows(chain, rows);
  }

 private:
  static Error dependent(const Expr& element) {
    return obstacle("the iterations over the elements of {} depend on each other",
                    element.buffer().name());
  }

  bool is_of_rows(const Buffer& buffer) const {
    const Fragment* fragment = fragments_.find(buffer);
    return fragment != nullptr && !fragment->is_matrix();
  }

  /// A temporary of one iteration, of which each lane then has a copy.
  bool is_own(const Buffer& buffer) const {
    return fragments_.find(buffer) == nullptr && allocates(nest_, buffer);
  }

  bool writes_rows(const Stmt& stmt) const {
    return absl::c_any_of(effects_of(stmt, site_.views({stmt})).writes,
                          [&](const Buffer& buffer) { return is_of_rows(buffer); });
  }

  /// Whether `stmt` is a loop over the columns of a matrix.
  bool runs_across(const Stmt& stmt) const {
    const For* loop = stmt.as<For>();
    const Expr element = loop != nullptr ? fragments_.first_element(stmt) : Expr();
    if (!element.defined() || is_of_rows(element.buffer())) return false;
    const size_t columns = fragments_.at(element.buffer()).plane().columns;
    return moves_by_one(site_.analyzer, element.operand(columns), loop->var);
  }

  /// A loop over cores of `step` rows or columns, in the place of one over those.
  struct Cores {
    For loop;
    Expr value;   ///< Of the old variable.
    Expr inside;  ///< Whether the old loop has that iteration.
  };

  Cores cores_of(const For& loop, int step, const Expr& within_core) const {
    const std::optional<int64_t> most = site_.analyzer.bounds(loop.range.extent).max;
    if (!most) throw obstacle("nothing bounds the extent of loop {}", loop.var.name());
    const Var core = loop.var.fresh(loop.var.name());
    const Expr position = core * step + within_core;
    return {For{core, {0, ceildiv(*most, step)}, {}, LoopKind::unrolled}, loop.range.min + position,
            position < loop.range.extent};
  }
  Cores cores_down(const For& loop) const {
    return cores_of(loop, TileLayout::kCoreRows, lane_ / kLanesOfRow);
  }
  Cores cores_across(const For& loop, const TileLayout& layout, const Var& run) const {
    return cores_of(loop, layout.core_columns(), lane_ % kLanesOfRow * layout.run + run);
  }

  /// For a perfect nest, whose loops keep their order.
  Stmt by_elements(const LoopChain& chain, size_t rows, size_t columns, const TileLayout& layout) {
    const For run{Var("run"), {0, layout.run}};
    site_.analyzer.bind(run.var, run.range);
    std::vector<For> loops;
    Substitution values;
    Expr inside = bool_constant(true);
    for (size_t at = 0; at < chain.size(); ++at) {
      For& loop = loops.emplace_back(chain.loop(at));
      loop.range = {substitute(loop.range.min, values), substitute(loop.range.extent, values)};
      if (at == rows || at == columns) {
        const Cores cores = at == rows ? cores_down(loop) : cores_across(loop, layout, run.var);
        values.emplace_back(loop.var, cores.value);
        inside = inside && cores.inside;
        loop = cores.loop;
      }
      site_.analyzer.bind(loop.var, loop.range);
      if (at == columns) loops.push_back(run);
    }
    Body body =
        to_registers(guarded(inside, substitute(chain.loop(chain.size() - 1).body, values)));
    if (columns + 1 == chain.size() && moves_through_memory(body, run.var))
      loops.back().kind = LoopKind::vectorized;
    for (size_t at = loops.size(); at-- > 0;) {
      loops[at].body = std::move(body);
      body = {nest_.with(std::move(loops[at]))};
    }
    return finish(body);
  }

  Stmt by_rows(const LoopChain& chain, size_t rows) {
    Body body = chain.loop(rows).body;
    for (size_t at = rows; at-- > 0;) {
      For loop = chain.loop(at);
      loop.body = std::move(body);
      body = {chain.stmt(at).with(std::move(loop))};
    }
    Cores cores = cores_down(chain.loop(rows));
    cores.loop.body =
        guarded(cores.inside, substitute(body, {{chain.loop(rows).var, cores.value}}));
    return in_rows({nest_.with(std::move(cores.loop))});
  }

  /// `body` runs the rows of this lane, but still all their columns.
  Stmt in_rows(const Body& body) {
    check_memory_is_not_handed_on();
    // This also takes the init of a reduction out of its loop.
    const Body plain = hoist_guards(site_.analyzer, body, Tighten::long_loops);
    const Stmt warp =
        Launch{"",
               {{Thread::thread_x, lane_, kWarpSize}},
               flat_map(site_.analyzer, plain, [&](const Stmt& stmt) { return in_row(stmt); })};
    const auto is_collective = [&](const Stmt& stmt) {
      return absl::c_any_of(collective_, [&](const Stmt& other) { return other.same_as(stmt); });
    };
    const Stmt met = converge(site_.analyzer, site_.views(body), warp, is_collective);
    Body dealt = to_registers(met.as<Launch>()->body);
    for (const Buffer& buffer : allocated_in(nest_)) {
      if (is_own(buffer)) dealt = rescope(dealt, buffer, "local");
    }
    return finish(dealt);
  }

  /// The lanes of a row do not wait for each other, so no two stores or loads may meet in memory.
  void check_memory_is_not_handed_on() const {
    std::vector<Access> accesses = collect_accesses({nest_}, site_.views({nest_}));
    std::erase_if(accesses, [&](const Access& access) {
      return fragments_.find(access.buffer) != nullptr || is_own(access.buffer);
    });
    const auto meet = [&](const Access& a, const Access& b) {
      return find_conflict(site_.analyzer, a, b, [&](const Access& first, const Access& second) {
        return a.stmt.same_as(b.stmt) ? earlier_iteration(first, second, first.loops.size())
                                      : bool_constant(true);
      });
    };
    if (const std::optional<Conflict> conflict = search_pairs(accesses, meet))
      throw obstacle("the lanes of a row would hand each other {}", conflict->first.buffer.name());
  }

  Body in_row(const Stmt& stmt) {
    if (runs_across(stmt)) return across(stmt);
    const Store* store = stmt.as<Store>();
    if (store == nullptr)
      return {map_with_facts(site_.analyzer, stmt, [&](const Stmt& part) { return in_row(part); })};
    if (is_own(store->buffer) || fragments_.find(store->buffer) != nullptr) return {stmt};
    return guarded(lane_ % kLanesOfRow == 0, {stmt}, stmt.location());
  }

  Body across(const Stmt& stmt) {
    const For& loop = *stmt.as<For>();
    const Expr element = fragments_.first_element(stmt);
    const std::optional<std::vector<RowFold>> folds = folds_of(stmt);
    if (!folds || !has_pure_header(stmt)) throw dependent(element);
    const TileLayout& layout = fragments_.at(element.buffer()).layout();
    For run{Var("run"), {0, layout.run}};
    Cores cores = cores_across(loop, layout, run.var);
    run.body = guarded(cores.inside, substitute(loop.body, {{loop.var, cores.value}}));
    cores.loop.body = {stmt.with(std::move(run))};
    Body body = {stmt.with(std::move(cores.loop))};
    for (const RowFold& fold : *folds) meet_around(body, fold);
    return body;
  }

  /// Nothing if the iterations of the loop depend on each other in any other way.
  std::optional<std::vector<RowFold>> folds_of(const Stmt& loop) const {
    const Views views = site_.views({loop});
    const std::vector<Buffer> written = effects_of(loop, views).writes;
    const std::vector<Buffer> inner = allocated_in(loop);
    const std::vector<Var> outer = free_vars(loop);
    std::vector<RowFold> folds;
    std::vector<Access> others;
    for (const Access& access : collect_accesses({loop}, views)) {
      if (absl::c_linear_search(inner, access.buffer)) continue;
      if (!(is_of_rows(access.buffer) || is_own(access.buffer)) ||
          !absl::c_linear_search(written, access.buffer)) {
        others.push_back(access);
        continue;
      }
      if (!access.reduction) return std::nullopt;
      const Expr element = access.buffer.load(access.stmt.as<Store>()->indices);
      const auto is_outer = [&](const Var& var) { return uses_any(var, outer); };
      if (!absl::c_all_of(free_vars(element), is_outer)) return std::nullopt;
      const auto known = absl::c_find_if(
          folds, [&](const RowFold& fold) { return fold.element.buffer() == access.buffer; });
      if (known == folds.end()) {
        folds.push_back({element, *access.reduction});
      } else if (!identical(known->element, element) || known->op != *access.reduction) {
        return std::nullopt;
      }
    }
    const auto carried = [&](const Access& a, const Access& b) {
      return find_conflict(site_.analyzer, a, b, [](const Access& first, const Access& second) {
        return earlier_iteration(first, second, 1);
      });
    };
    return search_pairs(others, carried) ? std::nullopt : std::optional(folds);
  }

  /// Has the lanes of a row combine what each folds in `body`. All the lanes of the warp do so, and
  /// a row that folds nothing keeps its value.
  void meet_around(Body& body, const RowFold& fold) {
    if (absl::c_linear_search(fragments_.waiting, fold.element.buffer())) return;
    const Body before = before_folding(nest_, fold.element, fold.op, lane_);
    const Body after = after_folding(nest_, fold.element, fold.op, lane_);
    body.insert(body.begin(), before.begin(), before.end());
    for (Body* all : {&body, &collective_}) append(*all, after);
    append(collective_, before);
  }

  Body to_registers(const Body& body) {
    if (has_pointer(nest_)) {
      throw obstacle("a nest over {} takes a pointer",
                     fragments_.first_element(nest_).buffer().name());
    }
    const auto replace = [&](const Stmt& stmt) { return Body{to_registers(stmt)}; };
    return simplify(site_.analyzer, flat_map(site_.analyzer, body, replace));
  }

  Stmt to_registers(const Stmt& stmt) {
    const auto moved = [&](const Expr& element) {
      const Fragment* fragment =
          element.op() == Op::load ? fragments_.find(element.buffer()) : nullptr;
      if (fragment == nullptr) return element;
      return fragment->registers().load(
          fragments_.register_of(element.buffer(), element.operands(), lane_));
    };
    Stmt result = map_children(
        map_with_facts(site_.analyzer, stmt,
                       [&](const Stmt& part) { return Body{to_registers(part)}; }),
        [&](const Expr& expr) { return rewrite(expr, moved); },
        [](const Body& body) { return body; });
    if (result.kind() != StmtKind::store) return result;
    Store store = *result.as<Store>();
    const Expr target = moved(store.buffer.load(store.indices));
    store.buffer = target.buffer();
    store.indices.assign(target.operands().begin(), target.operands().end());
    return result.with(std::move(store));
  }

  Stmt finish(const Body& body) const {
    return over_lanes(nest_, lane_, rewrite(body, [&](const Stmt& stmt) {
                        return Body{fragments_.unrolled_if_needed(stmt)};
                      }));
  }

  Site& site_;
  KernelFragments& fragments_;
  const Stmt& nest_;
  const Analyzer::Frame frame_;
  const Var lane_{"lane"};
  Body collective_;  ///< What every lane must run.
};

}  // namespace

Stmt over_lanes(const Stmt& place, const Var& lane, Body body) {
  return place.with(
      For{lane, {0, kWarpSize}, std::move(body), LoopKind::thread_bound, Thread::thread_x});
}

std::optional<Stmt> deal_out(Site& site, KernelFragments& fragments, const Stmt& nest) {
  const bool is_plain_loop =
      nest.kind() == StmtKind::loop && !binds(nest, is_grid_axis) && has_pure_header(nest);
  if (!is_plain_loop && nest.kind() != StmtKind::store) return std::nullopt;
  return Dealer(site, fragments, nest).run();
}

}  // namespace loopwright::gpu
