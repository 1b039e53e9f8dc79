#include "transforms/gpu/reduction.h"

#include <absl/algorithm/container.h>

#include <algorithm>
#include <unordered_set>

#include "arith/access/footprint.h"
#include "arith/reducer/reducer.h"
#include "ir/operators.h"
#include "transforms/gpu/converge.h"
#include "transforms/gpu/lockstep.h"

namespace loopwright::gpu {
namespace {

/// A register in which each thread reduces.
struct Register {
  /// What is added may be a shuffle, which `and` and `or` would let some threads skip.
  Register(const std::string& name, DType type, Op op)
      : buffer(name, type, {1}, "local"),
        reducer(Reducer::fold(op == Op::logical_and  ? Op::bit_and
                              : op == Op::logical_or ? Op::bit_or
                                                     : op,
                              type)) {}

  Expr value() const { return buffer(0); }
  Stmt reset() const { return Store{buffer, {0}, reducer.start()}; }
  Stmt add(const Expr& more) const { return Store{buffer, {0}, reducer.combine(value(), more)}; }

  Buffer buffer;
  Reducer reducer;
};

/// The threads of a block that reduce into one element. The first of them is their leader.
class Group {
 public:
  Group(std::span<const LaunchAxis> axes, std::span<const Thread> reduced)
      : thread_(position_along(axes, is_thread_axis)), threads_(count_along(axes, is_thread_axis)) {
    Expr stride = 1;
    for (const Thread thread : {Thread::thread_x, Thread::thread_y, Thread::thread_z}) {
      for (const LaunchAxis& axis : axes) {
        if (axis.thread != thread || axis.extent.is_constant(1)) continue;
        if (absl::c_linear_search(reduced, thread)) {
          contiguous_ = contiguous_ && identical(stride, size_);
          rank_ = rank_ + axis.var * size_;
          size_ = size_ * axis.extent;
          members_.push_back({axis.extent, stride});
          is_leader_ = is_leader_ && axis.var == 0;
        }
        stride = stride * axis.extent;
      }
    }
  }

  const Expr& is_leader() const { return is_leader_; }

  /// Leaves the group's total in its leader's register.
  Body combine(const Register& total) const {
    if (size_.is_constant(1)) return {};
    if (!contiguous_) return combine_in_shared_memory(total);
    const int64_t size = size_.as_int().value_or(0);
    const bool within_warp = size > 0 && kWarpSize % size == 0;
    Body body = within_warp || (size > 0 && size % kWarpSize == 0)
                    ? shuffle_butterfly(total, std::min<int64_t>(size, kWarpSize))
                    : shuffle_segments(total);
    const bool one_warp = threads_.as_int().value_or(kMaxThreads) <= kWarpSize;
    if (!within_warp && !one_warp) append(body, combine_warps(total));
    return body;
  }

 private:
  struct Member {
    Expr extent;
    Expr stride;  ///< In threads.
  };

  /// The lanes of this thread's warp that exist.
  Expr lanes() const {
    const Expr all = Expr(Scalar::highest(u32));
    const Expr rest = threads_ % kWarpSize;
    if (rest.is_constant(0)) return all;
    const Expr some = (constant(u32, 1) << cast(u32, rest)) - constant(u32, 1);
    return select(thread_ / kWarpSize == threads_ / kWarpSize, some, all);
  }

  Expr shuffle(const char* name, const Register& total, const Expr& distance) const {
    return call_intrinsic(total.buffer.dtype(), name,
                          {lanes(), total.value(), cast(i32, distance)});
  }

  /// For groups that fill aligned runs of `width` lanes.
  Body shuffle_butterfly(const Register& total, int64_t width) const {
    Body body;
    for (int64_t step = width / 2; step > 0; step /= 2) {
      body.push_back(total.add(shuffle("shuffle_xor", total, step)));
    }
    return body;
  }

  /// A group's part of a warp is a run of lanes. After the step of distance d, each lane has the
  /// total of the next 2d lanes of its run, so the first lane ends with that of the run.
  Body shuffle_segments(const Register& total) const {
    Body body;
    const int64_t width = std::min<int64_t>(size_.as_int().value_or(kWarpSize), kWarpSize);
    for (int64_t step = 1; step < width; step *= 2) {
      const Expr in_run = thread_ % kWarpSize + step < kWarpSize && rank_ + step < size_;
      const Var other("other", total.buffer.dtype());
      body.push_back(Let{other, shuffle("shuffle_down", total, select(in_run, step, 0))});
      body.push_back(If{in_run, {total.add(other)}, {}});
    }
    return body;
  }

  Buffer scratch(const Register& total, int64_t threads_per_element) const {
    const int64_t threads = threads_.as_int().value_or(kMaxThreads);
    return Buffer(total.buffer.name() + "_shared", total.buffer.dtype(),
                  {(threads + threads_per_element - 1) / threads_per_element}, "shared");
  }

  /// Every run but the leader's starts at the first lane of a warp.
  Body combine_warps(const Register& total) const {
    const Buffer parts = scratch(total, kWarpSize);
    const Expr warp = thread_ / kWarpSize;
    const Var next("warp");
    const Range later = {1, (thread_ + size_ - 1) / kWarpSize - warp};
    return {Alloc{parts}, If{thread_ % kWarpSize == 0, {Store{parts, {warp}, total.value()}}, {}},
            If{is_leader_, {For{next, later, {total.add(parts(warp + next))}}}, {}}};
  }

  Body combine_in_shared_memory(const Register& total) const {
    const Buffer parts = scratch(total, 1);
    Expr position = thread_;
    std::vector<Var> vars;
    for (const Member& member : members_) {
      position = position + vars.emplace_back("member") * member.stride;
    }
    Body sum = {total.add(parts(position))};
    for (size_t at = 0; at < vars.size(); ++at)
      sum = {For{vars[at], {0, members_[at].extent}, sum}};
    sum.insert(sum.begin(), total.reset());
    return {Alloc{parts}, Store{parts, {thread_}, total.value()}, If{is_leader_, sum, {}}};
  }

  Expr thread_;  ///< Its position in the block.
  Expr threads_;
  Expr rank_ = 0;  ///< Its position in the group.
  Expr size_ = 1;
  Expr is_leader_ = bool_constant(true);
  bool contiguous_ = true;
  std::vector<Member> members_;
};

bool extend_to(Path& path, const Stmt& wanted) {
  bool found = path.back().same_as(wanted);
  for_each_child(
      Stmt(path.back()), [](const Expr&) {},
      [&](const Body& body) {
        for (size_t at = 0; at < body.size() && !found; ++at) {
          path.push_back(body[at]);
          found = extend_to(path, wanted);
          if (!found) path.pop_back();
        }
      });
  return found;
}

/// Rewrites one reduction. The update of x is put off until the end of the outermost statement
/// around it that lets it, so that the threads meet as seldom as they can.
class Lowering {
 public:
  Lowering(Site& site, const Stmt& launch, const Reduction& reduction)
      : analyzer_(site.analyzer),
        reduction_(reduction),
        axes_(launch.as<Launch>()->axes),
        target_(reduction.store.as<Store>()->buffer),
        accesses_(collect_accesses({launch}, site.views({launch}), target_)),
        path_({launch}) {
    extend_to(path_, reduction.store);
    update_ = *std::find_if(accesses_.begin(), accesses_.end(), [&](const Access& access) {
      return access.write && access.stmt.same_as(reduction.store);
    });
    top_ = path_.size() - 1;
    depth_ = update_.loops.size();
    while (top_ > 1 && can_wait_for(path_[top_ - 1])) {
      if (path_[--top_].kind() == StmtKind::loop) --depth_;
    }
  }

  /// The new launch. The statements that all threads must run join `collective`.
  Stmt run(Body& collective) const {
    const Group group(axes_, reduction_.axes);
    std::vector<Register> totals;
    totals.reserve(2);
    totals.emplace_back(target_.name() + "_part", target_.dtype(), *update_.reduction);
    Body updates = {reduction_.store.with(Store{totals[0].buffer, {0}, with_register(totals[0])})};
    Expr any_ran = first_update_runs();
    if (!any_ran.defined()) {
      totals.emplace_back(target_.name() + "_updated", boolean, Op::logical_or);
      updates.push_back(Store{totals[1].buffer, {0}, bool_constant(true)});
      any_ran = totals[1].value();
    }
    Body before;
    Body after;
    for (const Register& total : totals) {
      append(before, {Alloc{total.buffer}, total.reset()});
      append(after, group.combine(total));
    }
    const Expr sum = totals[0].reducer.combine(target_.load(update_.indices), totals[0].value());
    const StoreMode mode = update_.atomic ? StoreMode::atomic : StoreMode::plain;
    const Stmt write = reduction_.store.with(Store{target_, update_.indices, sum, mode});
    append(after, guarded(group.is_leader() && any_ran, {write}));
    append(collective, before);
    append(collective, after);

    const std::span<const Stmt> below = std::span(path_).subspan(top_);
    append(before, below.size() == 1 ? updates : Body{replace_at(below, updates)});
    append(before, after);
    return replace_at(std::span(path_).first(top_ + 1), before);
  }

 private:
  /// The stored value, with the register in place of x.
  Expr with_register(const Register& total) const {
    return rewrite(reduction_.store.as<Store>()->value, [&](const Expr& expr) {
      return expr.op() == Op::load && expr.buffer() == target_ ? total.value() : expr;
    });
  }

  /// Whether x is one element throughout `stmt`, and nothing there touches it after an update.
  bool can_wait_for(const Stmt& stmt) const {
    if (allocates(stmt, target_)) return false;
    const For* loop = stmt.as<For>();
    if (loop != nullptr && !reduces_across(update_, loop->var)) return false;
    const size_t depth = depth_ - (loop != nullptr ? 1 : 0);
    std::unordered_set<const void*> inside;
    walk(stmt, [&](const Stmt& part) { inside.insert(identity(part)); });
    return std::none_of(accesses_.begin(), accesses_.end(), [&](const Access& other) {
      if (!inside.contains(identity(other.stmt)) || always_commute(update_, other)) return false;
      const auto follows = [&](const Access& first, const Access& second) {
        Expr related = lockstep_before(first, second, depth, common_loops(update_, other),
                                       update_.order < other.order);
        for (size_t at = 0; at < depth; ++at) {
          if (is_thread_axis(first.loops[at].thread)) continue;
          related = related && first.loops[at].var == second.loops[at].var;
        }
        return related;
      };
      return find_conflict(analyzer_, update_, other, follows).has_value();
    });
  }

  /// A condition that holds just when any thread of the group updates x, if it is proved that then
  /// the leader does so in its first iteration. Where none does, x may not even exist.
  Expr first_update_runs() const {
    if (!update_.certain || !update_.unknowns.empty()) return {};
    Substitution first;
    std::vector<Expr> conditions;
    for (size_t at = 0; at < update_.loops.size(); ++at) {
      const AccessLoop& loop = update_.loops[at];
      const bool is_reduced = absl::c_linear_search(reduction_.axes, loop.thread);
      if (is_reduced || at >= depth_)
        first.emplace_back(loop.var, substitute(loop.range.min, first));
      if (at >= axes_.size()) {
        conditions.push_back(at >= depth_ ? loop.range.extent > 0 : in_range(loop.var, loop.range));
      }
    }
    conditions.insert(conditions.end(), update_.conditions.begin(), update_.conditions.end());
    const Expr condition = substitute(all_of(conditions), first);
    const Analyzer::Frame frame(analyzer_);
    enter_access(analyzer_, update_);
    return analyzer_.proves(condition) ? condition : Expr();
  }

  Analyzer& analyzer_;
  const Reduction& reduction_;
  const std::vector<LaunchAxis>& axes_;
  Buffer target_;
  std::vector<Access> accesses_;
  Access update_;
  Path path_;         ///< From the launch to the store.
  size_t top_ = 0;    ///< The position in it of the statement that the update waits for.
  size_t depth_ = 0;  ///< The number of loops around that statement, with the launch's axes.
};

}  // namespace

Stmt lower_reductions(Site& site, Stmt launch, std::span<const Reduction> reductions) {
  if (reductions.empty()) return launch;
  Body collective;
  for (const Reduction& reduction : reductions) {
    launch = Lowering(site, launch, reduction).run(collective);
  }
  std::unordered_set<const void*> everyone;
  for (const Stmt& stmt : collective) everyone.insert(identity(stmt));
  return converge(site.analyzer, site.views({launch}), launch,
                  [&](const Stmt& stmt) { return everyone.contains(identity(stmt)); });
}

}  // namespace loopwright::gpu
