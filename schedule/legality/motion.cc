#include "schedule/legality/motion.h"

#include <algorithm>

#include "arith/access/coverage.h"
#include "ir/analysis/init.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

size_t parting_depth(const Path& from, const Path& to) {
  const size_t depth = shared_depth(from, to);
  const std::string& name = block_at(from).name;
  if (!from[scope_depth(from)].same_as(to[scope_depth(to)])) {
    throw refusal("cannot move block \"{}\" into or out of another block", name);
  }
  if (depth == to.size()) throw refusal("needs a loop that block \"{}\" is not in already", name);
  const Stmt& parent = from[depth - 1];
  if (&position_in(parent, from[depth]).body != &position_in(parent, to[depth]).body) {
    throw refusal("cannot move block \"{}\" to the other side of a branch", name);
  }
  return depth;
}

std::vector<Buffer> touched_by(const Stmt& block, const Views& views) {
  Effects effects = effects_of(block, views);
  effects.reads.insert(effects.reads.end(), effects.writes.begin(), effects.writes.end());
  return effects.reads;
}

bool covers_all(Analyzer& analyzer, std::span<const Access> given, std::span<const Access> wanted) {
  return std::all_of(wanted.begin(), wanted.end(),
                     [&](const Access& access) { return covers(analyzer, given, access); });
}

/// Whether an init that stands in for an empty loop may meet a point that has runs, or another such
/// init. `runs` and `inits` are those of one place of `block`.
bool may_restart(Analyzer& analyzer, const Block& block, Access runs, std::vector<Access> inits) {
  std::erase_if(inits, [&](const Access& init) { return starts_with_loops(init, runs.loops); });
  for (size_t at = 0; at < block.iters.size(); ++at) {
    if (block.iters[at].kind == IterKind::reduce) runs.indices[at] = 0;
  }
  if (conflict_between(analyzer, inits, {&runs, 1})) return true;
  const auto in_turn = [](const Access& a, const Access& b, size_t shared) {
    return earlier_iteration(a, b, shared);
  };
  for (size_t at = 0; at < inits.size(); ++at) {
    const std::span<const Access> one(&inits[at], 1);
    if (conflict_between(analyzer, one, one, in_turn) ||
        conflict_between(analyzer, one, std::span(inits).subspan(at + 1))) {
      return true;
    }
  }
  return false;
}

/// Whether a declaration depends on data, so that it means something else at another place.
bool reads_memory(const Stmt& declaration) {
  bool reads = false;
  for_each_child(
      declaration, [&](const Expr& expr) { reads = reads || !expr.is_pure(); }, [](const Body&) {});
  return reads;
}

Error passing_error(const Conflict& conflict) {
  return conflict_error(conflict, "after the move " + second_comes_first(conflict));
}

Error arrival_error(const Conflict& conflict) {
  return conflict_error(conflict, "that is their order after the move, and now it is the reverse");
}

}  // namespace

Motion::Motion(const Function& function, const Views& views, Path from, Path to)
    : function_(function),
      views_(views),
      from_(std::move(from)),
      to_(std::move(to)),
      depth_(parting_depth(from_, to_)),
      source_(position_in(from_[depth_ - 1], from_[depth_]).index),
      destination_(position_in(to_[depth_ - 1], to_[depth_]).index),
      analyzer_(analyzer_before(function, std::span(from_).first(depth_ + 1))),
      space_(from_.back(), views),
      runs_(space_),
      storage_(function.root, views, touched_by(from_.back(), views)),
      old_site_(own_part(from_), views, storage_) {
  check_stands_outside(own_part(from_), space_.nest());
  for (size_t at = scope_depth(from_) + 1; at < depth_ && !block().init.empty(); ++at) {
    const For* loop = from_[at].as<For>();
    if (loop == nullptr || !reduces_over(block(), loop->var)) continue;
    throw refusal("cannot move block \"{}\" within its own reduction loop {}", block().name,
                  loop->var.name());
  }
  conditions_ = runs_.conditions(analyzer_, own_part(from_));
  obstacle_ = space_.obstacle_to_recomputing(analyzer_);
  if (!is_order_free()) runs_.check_axis_order(analyzer_, own_part(from_), old_site_.own);
  if (!block().init.empty()) check_same_inits(plain_nest());
}

/// The path to the block in the loops of its axes, guarded so that it has the runs it has now.
Path Motion::plain_nest() {
  Nest whole;
  for (const AccessLoop& axis : space_.axes()) whole.add_whole(axis.range);
  whole.guard(condition(whole.values()));
  return path_to(whole.around(analyzer_, from_.back()), block().id);
}

const Block& Motion::block() const { return block_at(from_); }

Expr Motion::condition(std::span<const Expr> values) const {
  return space_.at(all_of(conditions_), values);
}

/// Whether its runs may come in any order, and any number of times.
bool Motion::is_order_free() const {
  const auto reduces = [](const BlockIter& iter) { return iter.kind == IterKind::reduce; };
  return !obstacle_ && !only(old_site_.own, true).empty() &&
         std::none_of(block().iters.begin(), block().iters.end(), reduces);
}

/// Equal runs have equal inits, except for those that stand in for an empty loop.
void Motion::check_same_inits(std::span<const Stmt> path) {
  const std::vector<Access> before = runs_.inits(own_part(from_));
  const std::vector<Access> after = runs_.inits(path);
  if (before.size() == 1 && after.size() == 1) return;
  if (covers_all(analyzer_, before, after) && covers_all(analyzer_, after, before)) {
    // The same points are initialized, but coverage does not say how often.
    if (!may_restart(analyzer_, block(), runs_.runs(own_part(from_)), before) &&
        !may_restart(analyzer_, block(), runs_.runs(path), after)) {
      return;
    }
    throw refusal("could repeat the init of block \"{}\" where a reduction loop is empty",
                  block().name);
  }
  throw refusal("could change whether the init of block \"{}\" runs when a loop is empty",
                block().name)
      .with_help("state with T.assume that its reduction is not empty");
}

std::span<const Stmt> Motion::between() const {
  const Body& body = position_in(from_[depth_ - 1], from_[depth_]).body;
  const auto [first, last] = std::minmax(source_, destination_);
  return std::span(body).subspan(first + 1, last - first - 1);
}

/// The temporaries and views that the block would pass on its way up, and that go with it.
Body Motion::declarations_needed() const {
  if (is_forward()) return {};
  Body needed;
  const std::span<const Stmt> passed = between();
  for (auto stmt = passed.rbegin(); stmt != passed.rend(); ++stmt) {
    const Buffer buffer = declared_buffer(*stmt);
    const auto uses_it = [&](const Stmt& user) { return uses(user, buffer); };
    if (buffer.defined() &&
        (uses_it(from_.back()) || std::any_of(needed.begin(), needed.end(), uses_it))) {
      needed.insert(needed.begin(), *stmt);
    }
  }
  return needed;
}

Function Motion::moved(const Body& arrival) const {
  const Body& old = position_in(from_[depth_ - 1], from_[depth_]).body;
  const auto [first, last] = std::minmax(source_, destination_);
  Body body;
  body.reserve(old.size() + arrival.size());
  const auto append = [&](std::span<const Stmt> more) {
    body.insert(body.end(), more.begin(), more.end());
  };
  const Body needed = declarations_needed();
  append(std::span(old).first(first));
  append(needed);
  Body passed(between().begin(), between().end());
  std::erase_if(passed, [&](const Stmt& stmt) {
    return std::any_of(needed.begin(), needed.end(),
                       [&](const Stmt& other) { return other.same_as(stmt); });
  });
  const Body source = removed(own_part(from_));
  const Body destination = replaced(own_part(to_), arrival);
  append(is_forward() ? source : destination);
  append(passed);
  append(is_forward() ? destination : source);
  append(std::span(old).subspan(last + 1));

  Function result = function_;
  const std::span<const Stmt> outer = std::span(from_).first(depth_);
  const Stmt parent = map_bodies(outer.back(), [&](const Body& other) {
    return &other == &old ? std::move(body) : Body(other);
  });
  result.root = replaced(outer, {parent})[0];
  return result;
}

void Motion::check_departure() {
  const std::optional<Conflict> within = is_forward() ? conflict_with_later(analyzer_, old_site_)
                                                      : conflict_with_earlier(analyzer_, old_site_);
  if (within) throw passing_error(*within);
  const auto too_early = [&](const std::string& name) {
    return refusal("would put block \"{}\" before the declaration of {}", block().name, name);
  };
  Body rising = declarations_needed();
  for (const Stmt& stmt : rising) {
    if (reads_memory(stmt)) throw too_early(declared_buffer(stmt).name());
  }
  if (!is_forward()) rising.push_back(from_[depth_]);
  Body passed;
  for (const Stmt& stmt : between()) {
    const Let* let = stmt.as<Let>();
    const auto uses_it = [&](const Stmt& user) { return uses(user, let->var); };
    if (let != nullptr && std::any_of(rising.begin(), rising.end(), uses_it)) {
      throw too_early(let->var.name());
    }
    if (let != nullptr || storage_.used_by(stmt)) passed.push_back(stmt);
  }
  const std::vector<Access> others = collect_accesses(passed, views_);
  const std::optional<Conflict> conflict = is_forward()
                                               ? conflict_between(analyzer_, old_site_.own, others)
                                               : conflict_between(analyzer_, others, old_site_.own);
  if (conflict) throw passing_error(*conflict);
}

void Motion::check_later_arrival(const Function& result) {
  const Path path = path_to(result.root, block().id);
  Site site(own_part(path), views_, storage_);
  site.before = only(site.before, true);
  site.after = only(site.after, true);
  if (const auto conflict = conflict_with_earlier(analyzer_, site)) throw arrival_error(*conflict);
}

void Motion::check_earlier_arrival(const Function& result) {
  const Path path = path_to(result.root, block().id);
  const Site site(own_part(path), views_, storage_);
  if (const auto conflict = conflict_with_later(analyzer_, site)) throw arrival_error(*conflict);

  const Access wanted = runs_.runs(plain_nest());
  const Access given = runs_.runs(own_part(path));
  if (!covers(analyzer_, {&given, 1}, wanted)) {
    throw refusal("could not be proved to keep every run of block \"{}\"", block().name)
        .with_help("its producer must write all that it reads, in the loop that it moves to");
  }
  if (!is_order_free()) runs_.check_axis_order(analyzer_, own_part(path), site.own);
  if (!block().init.empty()) check_same_inits(own_part(path));
}

size_t insertion_point(const Motion& motion, const For& loop, int64_t index) {
  const Effects effects = effects_of(motion.from().back(), motion.views());
  const Aliases inputs(motion.function().root, motion.views(), effects.reads);
  const Aliases outputs(motion.function().root, motion.views(), effects.writes);
  size_t first = 0;
  size_t last = loop.body.size();
  for (size_t at = 0; at < loop.body.size(); ++at) {
    const Stmt& stmt = loop.body[at];
    if (motion.is_forward()) {
      if (outputs.used_by(stmt)) last = std::min(last, at);
      if (at < last && inputs.written_by(stmt)) first = at + 1;
    } else if (inputs.written_by(stmt) || outputs.used_by(stmt)) {
      first = at + 1;
    }
  }
  if (index == -1) return last;
  if (index == -2) return first;
  if (index < static_cast<int64_t>(first) || index > static_cast<int64_t>(last)) {
    throw bad_argument("`index` must be -1, -2, or from {} to {}", first, last);
  }
  return static_cast<size_t>(index);
}

Stmt with_inserted(const Motion& motion, size_t position, const Stmt& nest) {
  For loop = loop_at(motion.to());
  loop.body.insert(loop.body.begin() + static_cast<ptrdiff_t>(position), nest);
  return motion.to().back().with(std::move(loop));
}

}  // namespace loopwright
