#include "transforms/vector/vector_reductions.h"

#include <bit>
#include <cmath>
#include <unordered_set>

#include "arith/reducer/reducer.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/monotone.h"
#include "transforms/loops/truncation.h"
#include "transforms/vector/lanes.h"
#include "transforms/vector/products.h"

// Gives each vectorized loop that reduces into one element an accumulator for each lane, so that
// its iterations become independent. The accumulators are combined after the outermost serial loop
// in which nothing else touches that buffer. A lane of a dot product of narrow integers takes two
// or four consecutive iterations.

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
    std::vector<DotProduct> dots;
    if (stmt.kind() == StmtKind::loop) {
      ReductionFinder finder(views_);
      finder.visit(stmt, {}, true);
      for (const Reduction& reduction : finder.found) {
        if (is_alone(stmt, reduction)) stmt = split(stmt, reduction, before, after, dots);
      }
    }
    Body body = {map_nested(stmt, [&](const Stmt& child) { return visit(child); })};
    for (const DotProduct& dot : dots) {
      body = rewrite(body, [&](const Stmt& inner) {
        const For* loop = inner.as<For>();
        return loop != nullptr && loop->var.same_as(dot.var) ? grouped(inner, dot) : Body{inner};
      });
    }
    append(before, std::move(body));
    append(before, std::move(after));
    return before;
  }

 private:
  /// A reduction whose lanes each take `group` iterations of the loop of `var`.
  struct DotProduct {
    Var var;
    Body update;  ///< The store to the accumulators, and any that notes that it ran.
    int group;
  };

  /// More than 1 only if the update can leave the other statements of its loop.
  int group_of(const Reduction& reduction) const {
    const For& loop = *reduction.lanes_loop.as<For>();
    const Store& update = *reduction.update.as<Store>();
    const int group = target_.is_gpu() || loop.is_tagged() || !loop.range.extent.is_pure()
                          ? 1
                          : products_per_lane(update, loop.var);
    if (group == 1) return 1;
    for (const Stmt& stmt : loop.body) {
      const Store* other = stmt.as<Store>();
      if (other == nullptr) return 1;
      for (const Buffer& read : used_buffers(reduction.update)) {
        if (other != &update && views_.owner(read) == views_.owner(other->buffer)) return 1;
      }
    }
    // An instruction has at least four lanes.
    const int64_t most = loop.range.extent.as_int().value_or(INT64_MAX) / 4;
    return most >= group ? group : most >= 2 ? 2 : 1;
  }

  /// The loop without the update, after one that makes it in groups and one for what is left.
  static Body grouped(const Stmt& stmt, const DotProduct& dot) {
    For rest = *stmt.as<For>();
    std::erase_if(rest.body, [&](const Stmt& one) {
      return std::any_of(dot.update.begin(), dot.update.end(),
                         [&](const Stmt& own) { return own.same_as(one); });
    });
    const Store& store = *dot.update[0].as<Store>();
    const Expr term = added_terms(store)[0];
    const auto updating = [&](const Expr& slot, const Expr& first, int count) {
      Expr total = store.buffer(slot);
      for (int at = 0; at < count; ++at)
        total = total + substitute(term, {{dot.var, rest.range.min + first + at}});
      Body body = dot.update;
      body[0] = body[0].with(Store{store.buffer, {slot}, total});
      return body;
    };
    const Expr extent = max(rest.range.extent, 0);
    const Var lane = dot.var.fresh(dot.var.name());
    Body body = {
        stmt.with(For{.var = lane,
                      .range = {0, extent / dot.group},
                      .body = updating(lane % store.buffer.shape()[0], lane * dot.group, dot.group),
                      .kind = LoopKind::vectorized})};
    if (const Expr left = extent % dot.group; !left.is_constant(0)) {
      const Var last = dot.var.fresh(dot.var.name());
      body.push_back(stmt.with(For{last, {0, left}, updating(0, extent - left + last, 1)}));
    }
    if (!rest.body.empty()) body.push_back(stmt.with(std::move(rest)));
    return body;
  }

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

  Stmt split(const Stmt& loop, const Reduction& reduction, Body& before, Body& after,
             std::vector<DotProduct>& dots) const {
    const Store& store = *reduction.update.as<Store>();
    const For& lanes_loop = *reduction.lanes_loop.as<For>();
    const int64_t lanes = native_lanes(lanes_loop, target_);
    const int group = group_of(reduction);
    const int64_t extent = lanes_loop.range.extent.as_int().value_or(0) / group;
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
    if (group > 1) dots.push_back({lanes_loop.var, update, group});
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
      const bool widened = is_float(type) || is_storage(type);
      widest = std::max({widest, size_of(type), widened ? size_of(f32) : 1});
    };
    // A GPU computes a lane at a time, so only what it loads for each lane counts.
    const auto note_load = [&](const Expr& expr) {
      if (expr.op() != Op::load || expr.operands().empty()) return;
      const Expr& index = expr.operands().back();
      const std::optional<Expr> step = slope(index, loop.var);
      const bool is_global = expr.buffer().scope().kind() == Scope::Kind::global;
      if (uses(index, loop.var) && (step || !is_global))
        widest = std::max(widest, size_of(expr.dtype()));
    };
    if (target.is_gpu()) {
      walk_exprs(stmt, note_load);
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
