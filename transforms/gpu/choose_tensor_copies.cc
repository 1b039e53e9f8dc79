// A nest that is marked for TMA becomes a `fetch_tile` if that can be started at any time, by any
// one thread: its source does not change while the kernel runs, and all the threads agree on where
// and whether it copies. Its buffer must be written by nothing else, and live no longer than the
// body that holds the nest. Otherwise the threads share the copy.
//
// Where tensor maps need something of the sizes, the host chooses between two kernels.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <map>
#include <numeric>

#include "arith/access/facts.h"
#include "arith/access/tile_copy.h"
#include "arith/simplify.h"
#include "ir/instructions/bounds_check.h"
#include "ir/operators.h"
#include "transforms/gpu/independence.h"
#include "transforms/gpu/kernel_fragments.h"
#include "transforms/gpu/panels.h"
#include "transforms/gpu/passes.h"
#include "transforms/memory/uses.h"

namespace loopwright::gpu {
namespace {

bool is_tensor_copy(const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  return loop != nullptr && loop->marks.instruction == WarpInstruction::tma_load;
}

bool holds_tensor_copy(const Stmt& root) {
  bool found = false;
  walk_pruned(root, [&](const Stmt& stmt) {
    found = found || is_tensor_copy(stmt);
    return !found && stmt.contains(StmtKind::loop);
  });
  return found;
}

/// With no producer and no clusters.
Stmt with_plain_blocks(const Stmt& kernel, bool may_persist) {
  return rewrite({kernel}, [&](const Stmt& stmt) -> Body {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->marks.blocks == BlockRoles()) return {stmt};
    For plain = *loop;
    plain.marks.blocks = {.resident = may_persist ? loop->marks.blocks.resident : 0};
    return {stmt.with(std::move(plain))};
  })[0];
}

/// Rewrites the marked nests of one kernel.
class CopyChooser {
 public:
  CopyChooser(Site& site, const Stmt& kernel, bool may_use_tma)
      : site_(site),
        kernel_(kernel),
        views_(site.views({kernel})),
        written_(effects_of(kernel, views_).writes),
        may_use_tma_(may_use_tma) {
    walk(kernel, [&](const Stmt& stmt) {
      const For* loop = stmt.as<For>();
      has_stop_ = has_stop_ || is_stop(stmt);
      if (const Let* let = stmt.as<Let>(); let != nullptr && !is_known_ahead(let->value))
        unknown_.push_back(let->var);
      if (loop == nullptr) return;
      if (is_thread_axis(loop->thread) || !is_known_ahead(loop->range.min + loop->range.extent))
        unknown_.push_back(loop->var);
      if (!is_thread_axis(loop->thread)) return;
      int64_t& threads = threads_[loop->thread];
      threads = std::max(threads, loop->range.extent.as_int().value_or(kMaxThreads + 1));
    });
  }

  Stmt run() {
    Stmt result = visit(kernel_);
    for (const Buffer& buffer : fetched_)
      result = replace_buffer(result, buffer, in_panels(buffer));
    // Without a ring that runs on, to persist would only cost registers.
    return may_use_tma_ && runs_ahead_ ? result : with_plain_blocks(result, may_use_tma_);
  }

  /// What the fetches need of the sizes.
  std::vector<Expr> conditions;

 private:
  /// Whether all threads get the same value whenever they ask, or if `in_step` at one place.
  bool is_known_ahead(const Expr& expr, bool in_step = false) const {
    bool known = !uses_any(expr, unknown_);
    walk(expr, [&](const Expr& node) {
      const Op op = node.op();
      known = known && op != Op::call_extern && op != Op::intrinsic &&
              (op != Op::load || is_unchanging(node.buffer()) ||
               (in_step && node.buffer().scope().kind() == Scope::Kind::shared));
    });
    return known;
  }

  bool is_unchanging(const Buffer& buffer) const {
    const Buffer& owner = views_.owner(buffer);
    return owner.scope().kind() == Scope::Kind::global && !is_among(owner, written_) &&
           !allocates(kernel_, owner);
  }

  Stmt visit(const Stmt& stmt) {
    if (!holds_tensor_copy(stmt)) return stmt;
    if (is_tensor_copy(stmt)) return choose(stmt);
    path_.push_back(stmt);
    Stmt result =
        map_with_facts(site_.analyzer, stmt, [&](const Stmt& child) { return Body{visit(child)}; });
    path_.pop_back();
    return result;
  }

  Stmt choose(const Stmt& nest) {
    try {
      if (may_use_tma_) return fetch(nest);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::refused) throw;
      site_.context.remark("a tile is copied without TMA: " + error.message(), nest.location());
    }
    return by_threads(nest);
  }

  void check_kernel() const {
    const IntrinsicInfo& row = *find_intrinsic("tma_load");
    const GpuMachine* machine = site_.context.target.gpu_machine();
    if (machine == nullptr || !row.runs_on(*machine)) throw obstacle("{}", requirement_text(row));
    if (!is_block_axis(kernel_.as<For>()->thread))
      throw obstacle("its kernel does not start with a loop over thread blocks");
    const auto across = threads_.find(Thread::thread_x);
    if (across == threads_.end() || across->second % kWarpSize != 0 || thread_count() > kMaxThreads)
      throw obstacle("its kernel has no constant number of whole warps along threadIdx.x");
    if (has_stop_) throw obstacle("a thread may leave its kernel early");
  }

  /// The nearest loop of path_ that no threads share, which may be pipelined.
  Path::const_iterator nearest_loop() const {
    return std::find_if(path_.rbegin(), path_.rend(),
                        [](const Stmt& stmt) {
                          return stmt.kind() == StmtKind::loop &&
                                 !is_thread_axis(stmt.as<For>()->thread);
                        })
               .base() -
           1;
  }

  /// Returns whether a producer could follow the loops and branches around the fetch. Outside the
  /// nearest loop it is enough for the consumers to agree, through shared memory.
  bool check_control(const TileFetch& fetch) const {
    bool is_ahead = true;
    const auto check = [&](const Expr& expr, bool may_wait) {
      if (is_known_ahead(expr)) return;
      is_ahead = false;
      if (may_wait && is_known_ahead(expr, true)) return;
      throw obstacle(
          "where or whether it copies depends on the thread, or on what the kernel computes");
    };
    for (const TensorAxis& axis : fetch.axes) check(axis.tile, false);
    for (auto around = path_.begin(); around != path_.end(); ++around) {
      for_each_child(
          *around, [&](const Expr& expr) { check(expr, around < nearest_loop()); },
          [](const Body&) {});
    }
    return is_ahead;
  }

  void check_buffers(const TileFetch& fetch, const Stmt& nest) const {
    const Buffer& from = fetch.from;
    if (views_.find(from) != nullptr) throw obstacle("{} is a view", from.name());
    if (!is_unchanging(from)) throw obstacle("its kernel writes {}", from.name());
    // Only a tensor that is on the device already may start anywhere.
    if (from.scope() != Scope() && from.info().alignment < GpuMachine::kWidestAccess)
      throw obstacle("{} may not start at a multiple of 16 bytes", from.name());
    const std::optional<Panels> panels = Panels::of(fetch.to);
    if (!panels || panels->rows > kMaxBoxSide || !can_choose_layout(kernel_, fetch.to) ||
        !fold(fetch.to.element_count()).is_constant(panels->rows * panels->columns)) {
      throw obstacle("{} is not one tile of up to {} rows", fetch.to.name(), kMaxBoxSide);
    }
    const std::vector<Access> all = collect_accesses({kernel_}, views_, fetch.to);
    const auto is_in_all_of = [&](const Body& body) {
      const auto is_nest = [&](const Stmt& stmt) { return stmt.same_as(nest); };
      return absl::c_any_of(body, is_nest) &&
             collect_accesses(body, views_, fetch.to).size() == all.size();
    };
    bool is_own = false;
    for_each_child(
        path_.back(), [](const Expr&) {}, [&](const Body& body) { is_own |= is_in_all_of(body); });
    if (!is_own || !allocates(*nearest_loop(), fetch.to) ||
        absl::c_count_if(all, [](const Access& access) { return access.write; }) != 1) {
      throw obstacle("{} has other writers, or outlives the body of its copy", fetch.to.name());
    }
  }

  Stmt fetch(const Stmt& nest) {
    check_kernel();
    const auto [tile, condition] = match_tile_copy(site_.analyzer, nest);
    const bool is_ahead = check_control(tile);
    check_buffers(tile, nest);
    runs_ahead_ = runs_ahead_ && is_ahead;
    fetched_.push_back(tile.to);
    for (const Expr& part : conjuncts(condition)) {
      if (absl::c_none_of(conditions, [&](const Expr& known) { return identical(known, part); }))
        conditions.push_back(part);
    }
    return nest.with(Block{.name = "fetch_tile",
                           .body = {nest.with(Evaluate{tile.call()})},
                           .reads = {{Region::whole(tile.from)}},
                           .writes = {{Region::whole(tile.to)}}});
  }

  int64_t thread_count() const {
    int64_t count = 1;
    for (const auto& [axis, threads] : threads_)
      count *= std::min<int64_t>(threads, kMaxThreads + 1);
    return count;
  }

  /// Neighbouring threads take neighbouring pieces of up to 16 bytes.
  Stmt by_threads(const Stmt& nest) {
    For plain = *nest.as<For>();
    plain.marks.instruction = WarpInstruction::none;
    if (!has_pure_header(nest) || thread_count() > kMaxThreads) return nest.with(plain);
    const LoopChain chain(site_, nest);
    const std::vector<Buffer> targets = effects_of(nest, views_).writes;
    if (chain.size() != 2 || targets.size() != 1 || !chain.is_independent(0) ||
        !chain.is_independent(1)) {
      return nest.with(plain);
    }
    const For& outer = chain.loop(0);
    const For& inner = chain.loop(1);
    if (!outer.range.extent.as_int() || !inner.range.extent.as_int()) return nest.with(plain);
    const int64_t columns = *inner.range.extent.as_int();
    const int64_t lanes =
        std::gcd(columns, site_.context.target.vector_bytes() / size_of(targets[0].dtype()));
    const int64_t pieces = *outer.range.extent.as_int() * columns / lanes;

    std::vector<For> loops = {{Var("round"), {0, ceildiv(pieces, thread_count())}}};
    Expr piece = loops[0].var;
    for (auto axis = threads_.rbegin(); axis != threads_.rend(); ++axis) {
      loops.push_back({Var("thread"), {0, axis->second}, {}, LoopKind::thread_bound, axis->first});
      piece = piece * axis->second + loops.back().var;
    }
    const Var lane("lane");
    const Expr row = outer.range.min + piece / (columns / lanes);
    const Expr first = substitute(inner.range.min, {{outer.var, row}});
    const Body copy = substitute(
        inner.body,
        {{outer.var, row}, {inner.var, first + piece % (columns / lanes) * lanes + lane}});
    Body body = {nest.with(For{lane, {0, lanes}, copy, LoopKind::vectorized})};
    if (pieces % thread_count() != 0) body = guarded(piece < pieces, body, nest.location());
    for (size_t at = loops.size(); at-- > 0;) {
      loops[at].body = std::move(body);
      body = {nest.with(std::move(loops[at]))};
    }
    return simplify(site_.analyzer, body).at(0);
  }

  Site& site_;
  const Stmt& kernel_;
  const Views views_;
  const std::vector<Buffer> written_;
  const bool may_use_tma_;
  bool has_stop_ = false;
  bool runs_ahead_ = true;             ///< Whether no fetch waits for what the block computes.
  std::vector<Var> unknown_;           ///< What is_known_ahead() does not hold of.
  std::map<Thread, int64_t> threads_;  ///< Over the limit of a block if it is no constant.
  std::vector<Buffer> fetched_;
  Path path_;
};

Stmt choose_copies(Site& site, const Stmt& stmt) {
  if (!holds_tensor_copy(stmt)) return stmt;
  const For* loop = stmt.as<For>();
  if (is_tensor_copy(stmt)) {
    site.context.remark("a tile is copied without TMA: no loop around it is bound to blocks",
                        stmt.location());
    return stmt;
  }
  if (loop == nullptr || !is_grid_axis(loop->thread)) {
    return site.descend(stmt, [&](const Body& body) {
      return flat_map(body, [&](const Stmt& child) {
        Body result = {choose_copies(site, child)};
        site.pass(child);
        return result;
      });
    });
  }
  CopyChooser chooser(site, stmt, true);
  Stmt fast = chooser.run();
  if (chooser.conditions.empty()) return fast;
  return stmt.with(If{all_of(chooser.conditions),
                      {std::move(fast)},
                      duplicate({CopyChooser(site, stmt, false).run()})});
}

}  // namespace

Function choose_tensor_copies(const Function& function, PassContext& context) {
  if (!holds_tensor_copy(function.root)) return function;
  Function plain = without_blocks(function, context);
  Site site(plain, context);
  plain.root = choose_copies(site, plain.root);
  return plain;
}

}  // namespace loopwright::gpu
