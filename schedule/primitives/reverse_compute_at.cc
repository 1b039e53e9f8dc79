// Each function here proposes the runs of the consumer that one iteration of the producer's loop
// makes possible. None is trusted: Motion proves that the proposal keeps the result.

#include <algorithm>

#include "arith/access/own_terms.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/motion.h"
#include "schedule/legality/place.h"
#include "schedule/primitives/placement.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

struct Problem {
  Motion& motion;
  Analyzer analyzer;           ///< Inside the loop.
  std::vector<Access> writes;  ///< In one iteration, of what the consumer reads.
  std::vector<Access> reads;   ///< Of the consumer's space, of what the loop writes.
  bool keep_unit_loops;

  const BlockSpace& space() const { return motion.space(); }
};

/// The guards that all the writes share and that are decided outside the producer's own loops.
Expr producer_runs(const Problem& problem) {
  Expr runs = bool_constant(true);
  for (const Expr& guard : conjuncts(all_of(problem.writes[0].conditions))) {
    const auto has_it = [&](const Access& write) {
      const std::vector<Expr> guards = conjuncts(all_of(write.conditions));
      return !OwnVars(write).occur_in(guard) &&
             std::any_of(guards.begin(), guards.end(),
                         [&](const Expr& other) { return identical(other, guard); });
    };
    if (std::all_of(problem.writes.begin(), problem.writes.end(), has_it)) runs = runs && guard;
  }
  return runs;
}

Nest nest_for(Problem& problem, const AxisDemands& demands) {
  Nest nest(problem.keep_unit_loops);
  nest.guard(producer_runs(problem));
  for (size_t axis = 0; axis < problem.space().axes().size(); ++axis) {
    const Range& domain = problem.space().axes()[axis].range;
    if (demands.is_always_open(axis)) {
      nest.add_whole(domain);
    } else {
      nest.add_part(problem.analyzer, domain, demands.hull(problem.analyzer, axis));
    }
  }
  return nest;
}

/// If the one read skips elements, as a stride or a diagonal does, the box holds runs that read
/// outside what is written. This keeps them out.
void guard_sparse_read(Problem& problem, const AxisDemands& demands, Nest& nest) {
  if (problem.reads.size() != 1) return;
  const Access& read = problem.reads[0];
  const std::vector<AccessLoop>& axes = problem.space().axes();
  if (read.loops.size() != axes.size() || !read.elements.empty() || !read.unknowns.empty() ||
      !read.conditions.empty()) {
    return;
  }
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const auto mentions = [&](const Expr& index) { return uses(index, axes[axis].var); };
    if (demands.is_ever_open(axis) &&
        std::any_of(read.indices.begin(), read.indices.end(), mentions)) {
      return;
    }
  }
  const Access& write = problem.writes.back();
  const std::vector<Expr> values =
      problem.space().invert(problem.motion.analyzer(), read, write.indices);
  for (size_t at = 0; at < read.indices.size(); ++at) {
    const Expr reached = problem.space().at(read.indices[at], values);
    if (identical(reached, write.indices[at]) || Analyzer().proves(reached == write.indices[at])) {
      continue;
    }
    const Hull written = hull_of(problem.analyzer, problem.writes, at);
    const Expr index = problem.space().at(read.indices[at], nest.values());
    nest.guard(written.lower <= index && index <= written.upper);
  }
}

/// The box of the runs that read what is written.
std::optional<Nest> propose_box(Problem& problem) {
  AxisDemands demands(problem.space());
  for (const Access& read : problem.reads) {
    for (const Access& write : problem.writes) {
      if (write.buffer != read.buffer) continue;
      demands.add(write, problem.space().invert(problem.motion.analyzer(), read, write.indices));
    }
  }
  Nest nest = nest_for(problem, demands);
  guard_sparse_read(problem, demands, nest);
  return nest;
}

/// The producer's own loops again, for a tile that is no box: strided, or cut from a fused loop.
std::optional<Nest> propose_mirror(Problem& problem) {
  const Access& write = problem.writes.back();
  if (!write.unknowns.empty()) return std::nullopt;
  const auto read = std::find_if(problem.reads.begin(), problem.reads.end(),
                                 [&](const Access& other) { return other.buffer == write.buffer; });
  Nest nest(problem.keep_unit_loops);
  const std::vector<Expr> element = nest.mirror(write);
  const std::vector<Expr> values =
      problem.space().invert(problem.motion.analyzer(), *read, element);
  for (size_t axis = 0; axis < values.size(); ++axis) {
    const Range& domain = problem.space().axes()[axis].range;
    if (values[axis].defined()) {
      nest.add_value(domain, values[axis]);
    } else {
      nest.add_whole(domain);
    }
  }
  return nest;
}

/// `index` without the mins and maxes that keep it inside its buffer.
Expr unclamped(const Access& access, const Expr& index) {
  const OwnVars own(access);
  return rewrite(index, [&](const Expr& expr) {
    if (expr.op() != Op::min && expr.op() != Op::max) return expr;
    const bool first = own.occur_in(expr.operand(0));
    return first == own.occur_in(expr.operand(1)) ? expr : expr.operand(first ? 0 : 1);
  });
}

/// An access of the last element of `buffer` that each point reads, away from the edges.
Access last_read(Problem& problem, const Buffer& buffer) {
  const std::vector<AccessLoop>& axes = problem.space().axes();
  std::vector<Access> window;
  for (const Access& read : problem.reads) {
    if (read.buffer != buffer) continue;
    Access& tap = window.emplace_back(read);
    tap.conditions.clear();
    for (Expr& index : tap.indices) index = unclamped(read, index);
    for (size_t axis = axes.size(); axis-- > 0;) {
      if (problem.motion.block().iters[axis].kind == IterKind::reduce) continue;
      tap.loops.erase(tap.loops.begin() + static_cast<ptrdiff_t>(axis));
    }
  }
  Access last{.buffer = buffer, .loops = axes};
  for (const Hull& hull : hulls_of(problem.motion.analyzer(), window))
    last.indices.push_back(hull.upper);
  return last;
}

/// For a consumer with a halo: each point runs as soon as the last element it needs is written.
std::optional<Nest> propose_delay(Problem& problem) {
  const Buffer& buffer = problem.writes.back().buffer;
  std::vector<Access> writes = problem.writes;
  std::erase_if(writes, [&](const Access& write) { return write.buffer != buffer; });
  const std::vector<Hull> written = hulls_of(problem.analyzer, writes);
  Access last = last_read(problem, buffer);

  // The points whose window overhangs the buffer's end wait for its last element.
  Access tile{.buffer = buffer};
  Expr ready = bool_constant(true);
  for (size_t at = 0; at < written.size(); ++at) {
    const Expr end = buffer.shape()[at] - 1;
    const Analyzer::Frame frame(problem.analyzer);
    enter_access(problem.analyzer, last);
    const int64_t overhang = problem.analyzer.bounds(last.indices[at] - end).max.value_or(0);
    const Range& range = written[at].tile;
    tile.loops.push_back({Var("element"), {0, range.extent + std::max<int64_t>(overhang, 0)}});
    tile.indices.push_back(range.min + tile.loops.back().var);
    const Expr needed = min(last.indices[at], end);
    ready = ready && written[at].lower <= needed && needed <= written[at].upper;
  }
  // Where an index divides, several points wait for one element.
  for (size_t at = 0; at < written.size(); ++at) {
    const Expr index = last.indices[at];
    if (index.op() != Op::floordiv || index.operand(1).as_int().value_or(0) < 1) continue;
    tile.loops.push_back({Var("remainder"), {0, index.operand(1)}});
    tile.indices[at] = tile.indices[at] * index.operand(1) + tile.loops.back().var;
    last.indices[at] = index.operand(0);
  }
  AxisDemands demands(problem.space());
  demands.add(tile, problem.space().invert(problem.motion.analyzer(), last, tile.indices));
  Nest nest = nest_for(problem, demands);
  nest.guard(problem.space().at(ready, nest.values()));
  return nest;
}

bool any_of_buffer(const std::vector<Access>& accesses, const Buffer& buffer) {
  return std::any_of(accesses.begin(), accesses.end(),
                     [&](const Access& access) { return access.buffer == buffer; });
}

}  // namespace

Function place_consumer(const Function& function, const Path& block, const Path& loop,
                        const PlacementOptions& options) {
  const Views views(function.root);
  Motion motion(function, views, block, loop);
  Problem problem{motion, analyzer_inside(function, loop),
                  only(outer_accesses(loop_at(loop).body, views), true),
                  only(motion.space().accesses(), false), options.keep_unit_loops};
  std::erase_if(problem.writes,
                [&](const Access& a) { return !any_of_buffer(problem.reads, a.buffer); });
  std::erase_if(problem.reads,
                [&](const Access& a) { return !any_of_buffer(problem.writes, a.buffer); });
  if (problem.writes.empty() || motion.is_forward()) {
    throw refusal("needs an earlier loop that writes what block \"{}\" reads", motion.block().name)
        .with_help("compute_at moves a block into a loop of its consumer");
  }
  motion.check_departure();
  const size_t position = insertion_point(motion, loop_at(loop), options.index);

  std::optional<Error> first_refusal;
  for (const auto propose : {propose_box, propose_mirror, propose_delay}) {
    std::optional<Nest> nest = propose(problem);
    if (!nest) continue;
    nest->guard(motion.condition(nest->values()));
    const Stmt placed = nest->around(problem.analyzer, block.back());
    Function result = motion.moved({with_inserted(motion, position, placed)});
    try {
      motion.check_earlier_arrival(result);
      return result;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::refused) throw;
      if (!first_refusal) first_refusal = error;
    }
  }
  throw Error(first_refusal.value());
}

namespace primitives {
namespace {

void reverse_compute_at(Call& call) {
  call.function = place_consumer(call.function, call.block("block"), call.loop("loop"),
                                 {call.flag("preserve_unit_loops"), call.integer("index")});
}

}  // namespace

std::vector<Primitive> declared_in_reverse_compute_at() {
  using enum ValueKind;
  return {
      {.name = "reverse_compute_at",
       .summary = "Moves a consumer into a loop of its producer.",
       .parameters = {{"block", block},
                      {"loop", loop},
                      {"preserve_unit_loops", flag, false},
                      {"index", integer, -1}},
       .run = reverse_compute_at},
  };
}

}  // namespace primitives
}  // namespace loopwright
