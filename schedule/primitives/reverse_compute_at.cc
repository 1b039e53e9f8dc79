// Each function here proposes the runs of the consumer that one iteration of the producer's loop
// makes possible. None is trusted: Motion proves that the proposal keeps the result.

#include <algorithm>

#include "loopwright/ir/operators.h"
#include "loopwright/schedule/internal/lookup.h"
#include "loopwright/schedule/internal/motion.h"
#include "loopwright/schedule/internal/place.h"
#include "loopwright/schedule/internal/placement.h"
#include "loopwright/schedule/internal/primitives.h"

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

Nest nest_for(Problem& problem, const AxisDemands& demands) {
  Nest nest(problem.keep_unit_loops);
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

/// The box of the runs that read what is written.
std::optional<Nest> propose_box(Problem& problem) {
  AxisDemands demands(problem.space());
  for (const Access& read : problem.reads) {
    for (const Access& write : problem.writes) {
      if (write.buffer != read.buffer) continue;
      demands.add(write, problem.space().invert(problem.motion.analyzer(), read, write.indices));
    }
  }
  return nest_for(problem, demands);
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

/// The boxes that single points of the consumer read of `buffer`, in terms of the point's axes.
std::vector<Hull> windows(Problem& problem, const Buffer& buffer,
                          const std::vector<AccessLoop>& point) {
  Analyzer& analyzer = problem.motion.analyzer();
  const Analyzer::Frame frame(analyzer);
  for (const AccessLoop& axis : point) analyzer.bind(axis.var, axis.range);
  std::vector<Access> reads;
  for (Access read : problem.reads) {
    if (read.buffer != buffer) continue;
    std::erase_if(read.loops, [&](const AccessLoop& loop) {
      return std::any_of(point.begin(), point.end(),
                         [&](const AccessLoop& axis) { return axis.var.same_as(loop.var); });
    });
    reads.push_back(std::move(read));
  }
  return hulls_of(analyzer, reads);
}

/// The points whose window ends in what is written, for a consumer with a halo: each runs as soon
/// as the last element that it needs is there.
std::optional<Nest> propose_delay(Problem& problem) {
  const Buffer& buffer = problem.writes.back().buffer;
  std::vector<Access> writes = problem.writes;
  std::erase_if(writes, [&](const Access& write) { return write.buffer != buffer; });
  const std::vector<Hull> written = hulls_of(problem.analyzer, writes);

  Access ready;
  std::vector<Expr> values;
  for (size_t axis = 0; axis < problem.space().axes().size(); ++axis) {
    const bool reduces = problem.motion.block().iters[axis].kind == IterKind::reduce;
    if (!reduces) ready.loops.push_back(problem.space().axes()[axis]);
    values.push_back(reduces ? Expr() : Expr(problem.space().axes()[axis].var));
  }
  const std::vector<Hull> window = windows(problem, buffer, ready.loops);
  Expr guard = bool_constant(true);
  for (size_t at = 0; at < window.size(); ++at) {
    // A window that is clamped at the edge ends earlier than its tile, by at most this overhang.
    const Expr end = window[at].tile.min + window[at].tile.extent - 1;
    const Analyzer::Frame frame(problem.analyzer);
    enter_access(problem.analyzer, ready);
    const std::optional<int64_t> overhang = problem.analyzer.bounds(end - window[at].upper).max;
    const Range& tile = written[at].tile;
    ready.conditions.push_back(tile.min <= end);
    if (overhang) ready.conditions.push_back(end < tile.min + tile.extent + *overhang);
    guard = guard && written[at].lower <= window[at].upper && window[at].upper <= written[at].upper;
  }
  AxisDemands demands(problem.space());
  demands.add(ready, values);
  Nest nest = nest_for(problem, demands);
  nest.guard(problem.space().at(guard, nest.values()));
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

void primitives::reverse_compute_at(Call& call) {
  call.function = place_consumer(call.function, call.block("block"), call.loop("loop"),
                                 {call.flag("preserve_unit_loops"), call.integer("index")});
}

}  // namespace loopwright
