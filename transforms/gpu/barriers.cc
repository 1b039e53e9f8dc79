// Barriers are placed from the inside out, each as late as it can be. A statement is summed up by
// the accesses that no barrier separates from its start, and those that none separates from its
// end.

#include "transforms/gpu/barriers.h"

#include <algorithm>
#include <unordered_map>

#include "arith/access/dependence.h"
#include "ir/analysis/pointers.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/gpu/converge.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/rings.h"

namespace loopwright::gpu {
namespace {

using Accesses = std::vector<const Access*>;

struct Exposed {
  Accesses head;
  Accesses tail;
  bool barrier = false;  ///< Running it surely passes one.

  void then(const Exposed& next) {
    if (!barrier) head.insert(head.end(), next.head.begin(), next.head.end());
    if (next.barrier) tail.clear();
    tail.insert(tail.end(), next.tail.begin(), next.tail.end());
    barrier = barrier || next.barrier;
  }
};

struct Piece {
  Stmt stmt;
  Exposed exposed;
};

bool is_barrier(const Stmt& stmt) {
  const Evaluate* call = stmt.as<Evaluate>();
  return call != nullptr && is_call_of(call->value, IntrinsicKind::barrier);
}

Piece barrier_before(const Piece& next) {
  const std::string name(intrinsic_for(IntrinsicKind::barrier).name);
  return {next.stmt.with(Evaluate{call_intrinsic(DType::none, name)}), {.barrier = true}};
}

Exposed sum_up(std::span<const Piece> pieces) {
  Exposed all;
  for (const Piece& piece : pieces) all.then(piece.exposed);
  return all;
}

/// The bits of its owner that a view may touch.
Range bits_touched(const Views& views, const Buffer& buffer) {
  std::vector<Expr> last;
  for (const Expr& extent : buffer.shape()) last.push_back(extent - 1);
  const Expr first = views.storage_offset(buffer, std::vector<Expr>(buffer.rank(), 0));
  const int size = bits_of(buffer.dtype());
  return {first * size, (views.storage_offset(buffer, last) - first + 1) * size};
}

/// The compiler may read `flag` in `if a or flag` whatever `a` is, as its address is always valid.
bool is_read_of_flag(const Access& access) {
  const auto is_fixed = [](const Expr& index) { return index.as_int().has_value(); };
  return access.stmt.kind() == StmtKind::branch &&
         access.buffer.scope().kind() == Scope::Kind::shared &&
         std::all_of(access.indices.begin(), access.indices.end(), is_fixed);
}

class Placer {
 public:
  /// The views of an arena are analysed as buffers of their own, in their own indices, and against
  /// each other by the bytes that they cover.
  Placer(Analyzer& analyzer, const Views& views, const Views& analysed, const Stmt& launch,
         Callback<bool(const Buffer&)> wanted)
      : analyzer_(analyzer),
        views_(views),
        axes_(launch.as<Launch>()->axes),
        accesses_(collect_accesses({launch}, analysed)) {
    const std::vector<Buffer> rings = ring_buffers(launch);
    for (Access& access : accesses_) {
      if (is_read_of_flag(access)) access.conditions.clear();
      if (!wanted(views.owner(access.buffer)) || access.stmt.same_as(launch) ||
          is_among(access.buffer, rings)) {
        continue;
      }
      by_statement_[identity(access.stmt)].push_back(&access);
    }
  }

  /// `depth` counts the loops around `body`, with the launch's axes. `pending` came before it.
  std::vector<Piece> place(const Body& body, size_t depth, Accesses pending) {
    std::vector<Piece> pieces;
    Exposed so_far{.tail = std::move(pending)};
    for (const Stmt& stmt : body) {
      Piece piece = place(stmt, depth);
      if (race(so_far.tail, piece.exposed.head, depth, false)) {
        pieces.push_back(barrier_before(piece));
        so_far.then(pieces.back().exposed);
      }
      so_far.then(piece.exposed);
      pieces.push_back(std::move(piece));
    }
    return pieces;
  }

  static Body statements(std::span<const Piece> pieces) {
    Body body;
    for (const Piece& piece : pieces) body.push_back(piece.stmt);
    return body;
  }

 private:
  /// A barrier may come to serve both branches of an If, so they are taken one after the other.
  Piece place(const Stmt& stmt, size_t depth) {
    if (is_barrier(stmt)) return {stmt, {.barrier = true}};
    const Accesses& own = by_statement_[identity(stmt)];
    Exposed all{own, own};
    const For* loop = stmt.as<For>();
    Stmt placed = map_bodies(stmt, [&](const Body& body) {
      std::vector<Piece> pieces = place(body, depth + (loop != nullptr ? 1 : 0), all.tail);
      if (loop != nullptr) separate_iterations(pieces, depth);
      Exposed inner = sum_up(pieces);
      inner.barrier = inner.barrier && stmt.kind() != StmtKind::branch &&
                      (loop == nullptr || loop->range.extent.as_int().value_or(0) > 0);
      all.then(inner);
      return statements(pieces);
    });
    return {std::move(placed), std::move(all)};
  }

  void separate_iterations(std::vector<Piece>& pieces, size_t depth) {
    const Accesses tail = sum_up(pieces).tail;
    for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
      if (race(tail, piece->exposed.head, depth, true)) {
        pieces.insert(piece, barrier_before(*piece));
        return;
      }
      if (piece->exposed.barrier) return;
    }
  }

  /// Whether two threads of a block conflict in one iteration of the first `depth` loops; if
  /// `carried`, in an earlier and a later iteration of the next loop.
  bool race(const Accesses& earlier, const Accesses& later, size_t depth, bool carried) {
    return std::any_of(earlier.begin(), earlier.end(), [&](const Access* a) {
      return std::any_of(later.begin(), later.end(),
                         [&](const Access* b) { return race(*a, *b, depth, carried); });
    });
  }

  bool race(const Access& a, const Access& b, size_t depth, bool carried) {
    if (!a.write && !b.write) return false;
    if (a.buffer != b.buffer) return overlap(a.buffer, b.buffer);
    if (commute_atomically(a, b)) return false;
    const auto relation = [&](const Access& first, const Access& second) {
      // A loop's range is read outside it, in every iteration of the loops around.
      const size_t same = std::min(depth, common_loops(a, b));
      Expr together =
          carried ? first.loops[depth].var < second.loops[depth].var : bool_constant(true);
      Expr apart = bool_constant(false);
      for (size_t at = 0; at < same; ++at) {
        const Expr equal = first.loops[at].var == second.loops[at].var;
        if (at < axes_.size() && is_thread_axis(axes_[at].thread)) {
          apart = apart || !equal;
        } else {
          together = together && equal;
        }
      }
      return together && apart;
    };
    return find_conflict(analyzer_, a, b, relation).has_value();
  }

  bool overlap(const Buffer& a, const Buffer& b) {
    if (views_.owner(a) != views_.owner(b)) return false;
    const Range one = bits_touched(views_, a);
    const Range other = bits_touched(views_, b);
    const Expr disjoint =
        fold(one.min + one.extent <= other.min || other.min + other.extent <= one.min);
    return !disjoint.is_constant(1);
  }

  Analyzer& analyzer_;
  const Views& views_;
  const std::vector<LaunchAxis>& axes_;
  std::vector<Access> accesses_;
  std::unordered_map<const void*, Accesses> by_statement_;
};

/// The views of `launch`, but for those that are carved out of an on-chip buffer at a fixed place.
Views views_outside_arenas(const Site& site, const Stmt& launch) {
  Body kept;
  walk(launch, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    if (view == nullptr) return;
    const bool in_arena = view->offset.defined() && view->offset.as_int() &&
                          view->source.scope().kind() != Scope::Kind::global;
    if (!in_arena) kept.push_back(stmt);
  });
  return site.views(kept);
}

Body with_shared_barriers(Site& site, const Body& body) {
  Body result;
  for (const Stmt& stmt : body) {
    if (stmt.kind() == StmtKind::launch) {
      result.push_back(add_barriers(site, stmt, [](const Buffer& owner) {
        return is_shared_along(owner, Thread::thread_x) && !is_shared_along(owner, Thread::block_x);
      }));
    } else {
      result.push_back(
          site.descend(stmt, [&](const Body& inner) { return with_shared_barriers(site, inner); }));
    }
    site.pass(stmt);
  }
  return result;
}

}  // namespace

Stmt add_barriers(Site& site, const Stmt& launch, Callback<bool(const Buffer&)> wanted) {
  const Launch& fields = *launch.as<Launch>();
  if (count_along(fields.axes, is_thread_axis).is_constant(1) || has_finished_rings(launch))
    return launch;
  const Stmt distinct = map_bodies(launch, [](const Body& body) { return distinct_nodes(body); });
  const Views views = site.views({distinct});
  Placer placer(site.analyzer, views, views_outside_arenas(site, distinct), distinct, wanted);
  const Stmt placed = map_bodies(distinct, [&](const Body& body) {
    return Placer::statements(placer.place(body, fields.axes.size(), {}));
  });
  return converge(site.analyzer, views, placed,
                  [](const Stmt& stmt) { return threads_together(stmt) == 0; });
}

Function insert_barriers(const Function& function, PassContext& context) {
  Site site(function, context);
  return function.with_body(with_shared_barriers(site, function.body()));
}

}  // namespace loopwright::gpu
