// A producer whose points can be computed on their own, from inputs that stay as they are, may be
// computed anywhere and any number of times. So it is enough that each iteration of the loop
// computes, before its reads, the points that write what it reads.

#include <algorithm>

#include "arith/access/coverage.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/motion.h"
#include "schedule/legality/place.h"
#include "schedule/primitives/placement.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

bool is_among(const Stmt& stmt, std::span<const Stmt> statements) {
  return std::any_of(statements.begin(), statements.end(),
                     [&](const Stmt& other) { return other.same_as(stmt); });
}

void check_readers_are_inside(const Motion& motion, const Buffer& buffer) {
  const std::string& name = motion.block().name;
  if (escapes(motion.function(), motion.views(), buffer)) {
    throw refusal("cannot compute only a part of {}, which the caller sees", buffer.name())
        .with_help(fmt::format("use cache_write on block \"{}\", or reverse_compute_at", name));
  }
  const Aliases storage(motion.function().root, motion.views(), buffer);
  const std::vector<Stmt> inside = storage.users_in(motion.to().back());
  for (const Stmt& scope : motion.to()) {
    if (scope.kind() != StmtKind::block) continue;
    for (const Stmt& user : storage.users_in(scope)) {
      const Block* block = user.as<Block>();
      if (user.same_as(motion.from().back()) || is_among(user, inside) ||
          (block != nullptr && is_among(user, motion.to())) || !storage.read_by(user)) {
        continue;
      }
      throw refusal("needs every reader of {} inside the loop, and {} is not", buffer.name(),
                    block != nullptr ? "block \"" + block->name + "\"" : "a statement")
          .with_help("move that reader into the loop first");
    }
  }
  check_inits_are_served(motion.function(), motion.to(), motion.depth(), storage);
}

/// If the buffer outlives the body that the block moves in, a read there could take its value from
/// an earlier run of that body, which will no longer compute it.
void check_values_are_not_carried(Motion& motion, const Buffer& buffer) {
  const std::span<const Stmt> outer = std::span(motion.from()).first(motion.depth());
  const auto is_loop = [](const Stmt& stmt) { return stmt.kind() == StmtKind::loop; };
  if (std::none_of(outer.begin(), outer.end(), is_loop)) return;
  const std::vector<Access> writes = only(motion.accesses(), true);
  for (const Access& read :
       only(collect_accesses({motion.to()[motion.depth()]}, motion.views(), buffer), false)) {
    if (covers(motion.analyzer(), writes, read)) continue;
    throw refusal("could not prove that block \"{}\" writes all of {} that the loop reads",
                  motion.block().name, buffer.name());
  }
}

bool is_shared_by(const Scope& scope, Thread thread) {
  if (scope.kind() == Scope::Kind::warp && scope.role() != Scope::Role::wmma)
    return thread == Thread::thread_x;
  const bool per_block = scope.kind() == Scope::Kind::shared || scope.kind() == Scope::Kind::custom;
  return per_block && (is_thread_axis(thread) || is_virtual_axis(thread));
}

/// `read` as all the threads that share its buffer make it.
Access for_all_threads(Access read, const Path& path) {
  for (auto stmt = path.rbegin(); stmt != path.rend(); ++stmt) {
    const For* loop = stmt->as<For>();
    if (loop == nullptr || !is_shared_by(read.buffer.scope(), loop->thread)) continue;
    if (!loop->range.min.is_pure() || !loop->range.extent.is_pure()) continue;
    const Var thread = loop->var.fresh(loop->var.name());
    read = substitute(read, {{loop->var, thread}});
    read.loops.insert(read.loops.begin(), {thread, loop->range, loop->thread});
  }
  return read;
}

/// The loops that run the points which write an element that one iteration of the loop reads.
Nest needed_points(Motion& motion, Analyzer& analyzer, const std::vector<Access>& reads,
                   bool keep_unit_loops) {
  const BlockSpace& space = motion.space();
  AxisDemands demands(space);
  for (const Access& write : only(space.accesses(), true)) {
    for (const Access& read : reads) {
      if (read.buffer != write.buffer) continue;
      demands.add(read, space.invert(motion.analyzer(), write, read.indices));
    }
  }
  Nest nest(keep_unit_loops);
  for (size_t axis = 0; axis < space.axes().size(); ++axis) {
    const Range& domain = space.axes()[axis].range;
    if (motion.block().iters[axis].kind == IterKind::reduce || demands.is_ever_open(axis)) {
      nest.add_whole(domain);
    } else {
      nest.add_part(analyzer, domain, demands.hull(analyzer, axis));
    }
  }
  nest.guard(motion.condition(nest.values()));
  return nest;
}

}  // namespace

Function place_producer(const Function& function, const Path& block, const Path& loop,
                        const PlacementOptions& options) {
  const Views views(function.root);
  Motion motion(function, views, block, loop);
  std::vector<Access> reads;
  for (const Buffer& buffer : effects_of(block.back(), views).writes) {
    const auto touches = [&](const Access& access) { return access.buffer == buffer; };
    if (std::none_of(motion.accesses().begin(), motion.accesses().end(), touches)) continue;
    check_readers_are_inside(motion, buffer);
    check_values_are_not_carried(motion, buffer);
    for (Access& read : only(collect_accesses(loop_at(loop).body, views, buffer), false)) {
      reads.push_back(for_all_threads(std::move(read), loop));
    }
  }
  if (reads.empty() || !motion.is_forward()) {
    throw refusal("needs a later loop that reads what block \"{}\" writes", motion.block().name)
        .with_help("reverse_compute_at moves a block into a loop of its producer");
  }
  if (motion.obstacle_to_recomputing()) throw Error(*motion.obstacle_to_recomputing());
  motion.check_departure();

  const size_t position = insertion_point(motion, loop_at(loop), options.index);
  Analyzer analyzer = analyzer_inside(function, loop);
  const Nest nest = needed_points(motion, analyzer, reads, options.keep_unit_loops);
  Function result =
      motion.moved({with_inserted(motion, position, nest.around(analyzer, block.back()))});
  motion.check_later_arrival(result);
  return result;
}

namespace primitives {
namespace {

void compute_at(Call& call) {
  const Path block = call.block("block");
  const LoopRef* mark = call.value("loop").as<LoopRef>();
  if (mark != nullptr && mark->kind() == LoopRef::Kind::root) return;
  if (mark != nullptr && mark->kind() == LoopRef::Kind::inlined) return inline_producer(call);
  call.function = place_producer(call.function, block, call.loop("loop"),
                                 {call.flag("preserve_unit_loops"), call.integer("index")});
}

}  // namespace

std::vector<Primitive> declared_in_compute_at() {
  using enum ValueKind;
  return {
      {.name = "compute_at",
       .summary = "Moves a producer into a loop of its consumers.",
       .parameters = {{"block", block},
                      {"loop", loop},
                      {"preserve_unit_loops", flag, false},
                      {"index", integer, -1}},
       .run = compute_at},
  };
}

}  // namespace primitives
}  // namespace loopwright
