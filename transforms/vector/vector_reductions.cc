#include "transforms/vector/vector_reductions.h"

#include <bit>
#include <cmath>
#include <unordered_set>

#include "arith/reducer/reducer.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/truncation.h"
#include "transforms/vector/lanes.h"

// Gives each vectorized loop that reduces into one element an accumulator for each lane, so that
// its iterations become independent. The accumulators are combined after the outermost serial loop
// in which nothing else touches that buffer.

namespace loopwright {
namespace {

/// More accumulators than this would not stay in registers.
constexpr int kMaxAccumulatorVectors = 8;

/// Whether `store` is `x = op(x, ...)`.
bool updates_with(const Store& store, Op op) {
  return store.value.op() == op &&
         identical(store.value.operand(0), store.buffer.load(store.indices));
}

/// The temporaries that never hold a NaN: each store is of a number, or takes a minimum or a
/// maximum with what the element holds. Those of a function with views or calls may have other
/// writers.
std::unordered_set<Buffer> temporaries_without_nan(const Stmt& root) {
  std::unordered_set<Buffer> found;
  if (root.contains(StmtKind::view) || root.contains(StmtKind::copy) ||
      (root.summary().flags & detail::Summary::kEffect) != 0) {
    return found;
  }
  std::vector<Buffer> spoiled;
  walk(root, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) found.insert(alloc->buffer);
    const Store* store = stmt.as<Store>();
    if (store == nullptr || updates_with(*store, Op::min) || updates_with(*store, Op::max)) return;
    if (store->value.op() != Op::constant || !is_float(store->value.dtype()) ||
        std::isnan(store->value.value().as_float())) {
      spoiled.push_back(store->buffer);
    }
  });
  for (const Buffer& buffer : spoiled) found.erase(buffer);
  return found;
}

struct Reduction {
  Stmt update;
  Op op;
  Stmt lanes_loop;
  bool always_runs;  ///< No guard or empty loop can keep the update from running.
};

/// Finds the updates of one element, fixed throughout a loop, that a vectorized loop in it makes.
class ReductionFinder {
 public:
  explicit ReductionFinder(const Views& views) : views_(views) {}

  void visit(const Stmt& stmt, Stmt lanes_loop, bool always_runs) {
    if (const Let* let = stmt.as<Let>()) bound_.push_back(let->var);
    if (const Alloc* alloc = stmt.as<Alloc>()) declared_.push_back(alloc->buffer);
    if (const View* view = stmt.as<View>()) declared_.push_back(view->buffer);
    if (const For* loop = stmt.as<For>()) {
      if (loop->kind == LoopKind::parallel || loop->kind == LoopKind::thread_bound) return;
      if (loop->kind == LoopKind::vectorized && loop->range.min.is_pure()) lanes_loop = stmt;
      bound_.push_back(loop->var);
      always_runs = always_runs && loop->range.extent.as_int().value_or(0) > 0;
    }
    const Store* store = stmt.as<Store>();
    if (store != nullptr && lanes_loop.defined() && is_fixed(store->indices) &&
        std::find(declared_.begin(), declared_.end(), store->buffer) == declared_.end()) {
      if (const auto op = reduction_of(*store, views_))
        found.push_back({stmt, *op, lanes_loop, always_runs});
    }
    if (stmt.kind() == StmtKind::launch || stmt.kind() == StmtKind::block) return;
    for_each_child(
        stmt, [](const Expr&) {},
        [&](const Body& body) {
          for (const Stmt& child : body) {
            visit(child, lanes_loop, always_runs && stmt.kind() != StmtKind::branch);
          }
        });
  }

  std::vector<Reduction> found;

 private:
  bool is_fixed(const std::vector<Expr>& indices) const {
    return std::all_of(indices.begin(), indices.end(), [&](const Expr& index) {
      return index.is_pure() && index.type().lanes == 1 && !uses_any(index, bound_);
    });
  }

  const Views& views_;
  std::vector<Var> bound_;
  std::vector<Buffer> declared_;
};

class ReductionSplitter {
 public:
  ReductionSplitter(const Stmt& root, const Views& views, const Target& target)
      : views_(views), target_(target) {
    if (!target.is_gpu()) without_nan_ = temporaries_without_nan(root);
  }

  Body visit(Stmt stmt) {
    if (!stmt.contains(StmtKind::loop)) return {stmt};
    Body before;
    Body after;
    if (stmt.kind() == StmtKind::loop) {
      ReductionFinder finder(views_);
      finder.visit(stmt, {}, true);
      for (const Reduction& reduction : finder.found) {
        if (is_alone(stmt, reduction)) stmt = split(stmt, reduction, before, after);
      }
    }
    before.push_back(map_nested(stmt, [&](const Stmt& child) { return visit(child); }));
    append(before, std::move(after));
    return before;
  }

 private:
  static Stmt replace(const Stmt& loop, const Stmt& update, const Body& replacement) {
    return rewrite({loop},
                   [&](const Stmt& s) { return s.same_as(update) ? replacement : Body{s}; })[0];
  }

  /// A barrier counts as touching everything: other threads may look at the element after it.
  bool is_alone(const Stmt& loop, const Reduction& reduction) const {
    if ((loop.summary().flags & detail::Summary::kEffect) != 0) return false;
    const Buffer& owner = views_.owner(reduction.update.as<Store>()->buffer);
    const std::vector<Buffer> others = used_buffers(replace(loop, reduction.update, {}));
    return std::none_of(others.begin(), others.end(),
                        [&](const Buffer& other) { return views_.owner(other) == owner; });
  }

  Stmt split(const Stmt& loop, const Reduction& reduction, Body& before, Body& after) const {
    const Store& store = *reduction.update.as<Store>();
    const For& lanes_loop = *reduction.lanes_loop.as<For>();
    const int64_t lanes = native_lanes(lanes_loop, target_);
    const int64_t extent = lanes_loop.range.extent.as_int().value_or(0);
    const bool masks_tail = has_masks(target_) && is_float(store.buffer.dtype()) && extent > 0 &&
                            extent % lanes != 0 && lanes % extent != 0;
    const int64_t width =
        extent > 0 && extent <= lanes * kMaxAccumulatorVectors && !masks_tail ? extent : lanes;
    const Buffer partial(store.buffer.name() + "_lanes", store.buffer.dtype(), {width}, "local");
    const auto each_lane = [&](LoopKind kind, Callback<Stmt(const Var&)> body) {
      const Var lane("lane");
      return loop.with(For{lane, {0, width}, {body(lane)}, kind});
    };

    before.push_back(loop.with(Alloc{partial}));
    const bool has_no_nan = partial.dtype() == f32 && without_nan_.contains(store.buffer);
    const Reducer reducer = has_no_nan ? Reducer::extreme_of_numbers(reduction.op, f32)
                                       : Reducer::fold(reduction.op, partial.dtype());
    before.push_back(each_lane(LoopKind::vectorized, [&](const Var& lane) {
      return loop.with(Store{partial, {lane}, reducer.start()});
    }));
    const Expr slot = (lanes_loop.var - lanes_loop.range.min) % width;
    Body update = {redirect_accesses(reduction.update, store.buffer, partial,
                                     [&](std::span<const Expr>) { return std::vector{slot}; })};
    if (has_no_nan) {
      const Expr value = reducer.combine(partial(slot), store.value.operand(1));
      update = {reduction.update.with(Store{partial, {slot}, value})};
    }
    Body combine = fold_lanes(partial, reduction, loop, reducer);
    if (!reduction.always_runs) {
      // Where the update never runs, its element may be another's, or none at all.
      const Buffer ran(store.buffer.name() + "_updated", boolean, {1}, "local");
      before.push_back(loop.with(Alloc{ran}));
      before.push_back(loop.with(Store{ran, {0}, bool_constant(false)}));
      update.push_back(loop.with(Store{ran, {0}, bool_constant(true)}));
      combine = guarded(ran(0), std::move(combine));
    }
    append(after, std::move(combine));
    return replace(loop, reduction.update, update);
  }

  /// Halves the accumulators until one is left, and adds that to the element.
  static Body fold_lanes(const Buffer& partial, const Reduction& reduction, const Stmt& place,
                         const Reducer& reducer) {
    Body body;
    for (int64_t width = *partial.shape()[0].as_int(); width > 1;) {
      const auto half = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(width)) / 2);
      const Var lane("lane");
      const Expr pair = reducer.combine(partial(lane), partial(lane + half));
      body.push_back(place.with(For{lane,
                                    {0, width - half},
                                    {place.with(Store{partial, {lane}, pair})},
                                    LoopKind::vectorized}));
      width = half;
    }
    const Store& store = *reduction.update.as<Store>();
    const Expr total = reducer.combine(store.buffer.load(store.indices), partial(0));
    body.push_back(reduction.update.with(Store{store.buffer, store.indices, total}));
    return body;
  }

  const Views& views_;
  const Target& target_;
  std::unordered_set<Buffer> without_nan_;
};

}  // namespace

int native_lanes(const For& loop, const Target& target) {
  int widest = 1;
  for (const Stmt& stmt : loop.body) {
    const auto note = [&](const Expr& expr) {
      const DType type = expr.dtype();
      if (!is_data(type) || (expr.op() != Op::load && !uses(expr, loop.var))) return;
      // A processor computes on halves and on storage types in 32 bits.
      const bool widened = (is_float(type) || is_storage(type)) && !target.is_gpu();
      widest = std::max({widest, size_of(type), widened ? size_of(f32) : 1});
    };
    if (target.is_gpu()) {
      walk_exprs(stmt, note);
    } else {
      walk_untruncated(stmt, note);
    }
    walk(stmt, [&](const Stmt& inner) {
      if (const Store* store = inner.as<Store>())
        widest = std::max(widest, size_of(store->buffer.dtype()));
    });
  }
  return target.vector_bytes() / widest;
}

Function split_reductions(const Function& function, PassContext& context) {
  if (!holds_vectorized_loop(function.body())) return function;
  const Views views(function.root);
  ReductionSplitter splitter(function.root, views, context.target);
  return function.with_body(
      flat_map(function.body(), [&](const Stmt& stmt) { return splitter.visit(stmt); }));
}

}  // namespace loopwright
