#include "transforms/gpu/lockstep.h"

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <algorithm>

#include "arith/access/facts.h"
#include "ir/operators.h"

namespace loopwright::gpu {
namespace {

Error refusal(const std::string& message, const Conflict& conflict) {
  Error error(ErrorCode::refused, message);
  error.at(conflict.second.stmt.location()).with_witness(conflict.description);
  return error;
}

const char* surely(const Conflict& conflict) { return conflict.proved ? "would" : "may"; }

}  // namespace

bool reduces_across(const Access& access, const Var& loop) {
  const auto* write = access.stmt.as<Store>();
  if (!access.reduction || write == nullptr || write->buffer != access.buffer) return false;
  return std::none_of(access.indices.begin(), access.indices.end(), [&](const Expr& index) {
    return uses(index, loop) || uses_any(index, access.unknowns);
  });
}

Lockstep::Lockstep(Analyzer& analyzer, const Body& region, const Views& views,
                   std::vector<LaunchAxis> axes)
    : analyzer_(analyzer),
      region_(region),
      views_(views),
      axes_(std::move(axes)),
      accesses_(collect_accesses(region, views)) {
  for (const Access& access : accesses_) {
    if (!access.write) continue;
    writes_[identity(access.stmt)].push_back(&access);
    if (access.stmt.kind() != StmtKind::block) continue;
    walk(access.stmt, [&](const Stmt& part) {
      if (part.kind() == StmtKind::evaluate) writes_[identity(part)].push_back(&access);
    });
  }
  visit_with_facts(analyzer, region, [&](std::span<const Stmt> rest) {
    const For* loop = rest[0].as<For>();
    if (loop == nullptr || !is_grid_axis(loop->thread)) return;
    loops_.try_emplace(loop->var, analyzer, views, rest[0]);
    for (const Buffer& buffer : allocated_in(rest[0])) private_to_[buffer].push_back(loop->var);
  });
}

bool Lockstep::runs_once_along(const Stmt& stmt, Thread axis) const {
  const auto found = writes_.find(identity(stmt));
  const bool is_opaque_block = stmt.kind() == StmtKind::block && found != writes_.end();
  if (!(is_leaf(stmt) || is_opaque_block) || threads_together(stmt) != 1) return false;
  return found == writes_.end() || is_shared_along(found->second.front()->buffer, axis);
}

std::vector<Thread> Lockstep::reduction_axes(const Stmt& stmt) const {
  std::vector<Thread> axes;
  const auto found = writes_.find(identity(stmt));
  if (found == writes_.end()) return axes;
  const Access& write = *found->second.front();
  const auto around = private_to_.find(write.buffer);
  for (const AccessLoop& loop : write.loops) {
    if (!is_thread_axis(loop.thread) || !is_shared_along(write.buffer, loop.thread)) continue;
    const auto is_this = [&](const Var& var) { return var.same_as(loop.var); };
    if (around != private_to_.end() &&
        std::any_of(around->second.begin(), around->second.end(), is_this)) {
      continue;
    }
    if (varies(stmt, loop.var) && reduces_across(write, loop.var)) axes.push_back(loop.thread);
  }
  return axes;
}

std::optional<Buffer> Lockstep::check() const {
  std::optional<Buffer> to_localize;
  check_mixed_writes();
  visit_with_facts(analyzer_, region_, [&](std::span<const Stmt> rest) {
    const For* loop = rest[0].as<For>();
    if (to_localize || loop == nullptr || !is_grid_axis(loop->thread)) return;
    check_nesting(rest[0]);
    if (is_thread_axis(loop->thread)) to_localize = check_thread_loop(rest[0]);
  });
  if (to_localize) return to_localize;
  visit_with_facts(analyzer_, region_, [&](std::span<const Stmt> rest) {
    if (rest[0].kind() == StmtKind::alloc) check_on_chip(rest);
  });
  check_blocks();
  return std::nullopt;
}

/// A thread runs only its own iteration of an inner loop on the same axis. That is the whole loop
/// only if it is the same loop for every thread.
void Lockstep::check_nesting(const Stmt& loop) const {
  const For& outer = *loop.as<For>();
  if (extent_of(axes_, outer.thread).is_constant(1)) return;
  walk(loop, [&](const Stmt& stmt) {
    const For* inner = stmt.as<For>();
    if (inner == nullptr || inner == &outer || inner->thread != outer.thread) return;
    walk(stmt, [&](const Stmt& part) {
      if (!varies(part, outer.var)) return;
      throw Error(ErrorCode::refused,
                  fmt::format("loop \"{}\" is bound to {} inside loop \"{}\", which binds it too, "
                              "but is not proved to do the same in every iteration of \"{}\"",
                              inner->var.name(), to_string(outer.thread), outer.var.name(),
                              outer.var.name()))
          .at(part.location())
          .with_help(
              "the threads share such a loop's work, which suits only a fetch of all that "
              "they read into shared memory");
    });
  });
}

/// Where no loop spreads a statement along an axis, either one thread runs it or all do. That
/// cannot suit buffers of both kinds, nor a write that is part of the control flow.
void Lockstep::check_mixed_writes() const {
  for (const Access& write : accesses_) {
    if (!write.write || threads_together(write.stmt) != 1) continue;
    for (const LaunchAxis& axis : axes_) {
      if (axis.extent.is_constant(1) || spreading_loop(write, axis.thread)) continue;
      if (runs_once_along(write.stmt, axis.thread) == is_shared_along(write.buffer, axis.thread)) {
        continue;
      }
      throw Error(ErrorCode::refused,
                  fmt::format("a call that writes \"{}\" is outside every loop on {}, and can "
                              "neither be repeated by each of them nor left to one",
                              write.buffer.name(), to_string(axis.thread)))
          .at(write.stmt.location());
    }
  }
}

std::optional<Buffer> Lockstep::check_thread_loop(const Stmt& loop) const {
  const For& fields = *loop.as<For>();
  const Invariance& invariance = loops_.at(fields.var);
  const auto is_collective = [&](const Access& access) {
    return absl::c_linear_search(reduction_axes(access.stmt), fields.thread);
  };
  const std::optional<Conflict> conflict = find_reordering(
      analyzer_, collect_accesses({loop}, views_), [&](const Access& a, const Access& b) {
        return !is_shared_along(a.buffer, fields.thread) || invariance.is_uniform(a.buffer) ||
               (always_commute(a, b) && is_collective(a) && is_collective(b));
      });
  if (!conflict) return std::nullopt;
  const Buffer& buffer = conflict->first.buffer;
  if (buffer.scope().kind() != Scope::Kind::global &&
      writes_before_reading(analyzer_, views_, loop, buffer)) {
    return buffer;
  }
  throw refusal(
      fmt::format("loop \"{}\" cannot be bound to {}: its threads {} race on \"{}\"",
                  fields.var.name(), to_string(fields.thread), surely(*conflict), buffer.name()),
      *conflict)
      .with_help("leave the loop unbound, or move the dependent statements into separate loops");
}

/// The position in `access.loops` of the loop that gives each thread along `axis` its own run.
std::optional<size_t> Lockstep::spreading_loop(const Access& access, Thread axis) const {
  for (size_t at = access.loops.size(); at-- > 0;) {
    const AccessLoop& loop = access.loops[at];
    if (loop.thread == axis && varies(access.stmt, loop.var)) return at;
  }
  return std::nullopt;
}

/// Whether the instances `first` of `a` and `second` of `b` are at different places along `axis`.
Expr Lockstep::apart(const Access& a, const Access& first, const Access& b, const Access& second,
                     Thread axis) const {
  if (extent_of(axes_, axis).is_constant(1)) return bool_constant(false);
  const auto place = [&](const Access& access, const Access& instance) {
    if (const std::optional<size_t> at = spreading_loop(access, axis)) {
      return instance.loops[*at].var - instance.loops[*at].range.min;
    }
    return runs_once_along(access.stmt, axis) ? Expr(0) : Expr();
  };
  const Expr here = place(a, first);
  const Expr there = place(b, second);
  return here.defined() && there.defined() ? here != there : bool_constant(true);
}

void Lockstep::check_blocks() const {
  for (const LaunchAxis& axis : axes_) {
    if (!is_block_axis(axis.thread)) continue;
    const std::optional<Conflict> conflict =
        search_pairs(accesses_, [&](const Access& a, const Access& b) -> std::optional<Conflict> {
          if (&b < &a || !is_shared_along(a.buffer, axis.thread)) return std::nullopt;
          return find_conflict(analyzer_, a, b, [&](const Access& first, const Access& second) {
            return apart(a, first, b, second, axis.thread);
          });
        });
    if (!conflict) continue;
    throw refusal(
        fmt::format("the thread blocks along {} {} race on \"{}\": nothing orders the "
                    "blocks of one kernel",
                    to_string(axis.thread), surely(*conflict), conflict->first.buffer.name()),
        *conflict)
        .with_help(fmt::format("leave loop \"{}\" unbound, or compute \"{}\" in a nest of its own",
                               axis.var.name(), conflict->first.buffer.name()));
  }
}

/// Whether the iteration of the bound loop that makes `read` wrote the value itself.
bool Lockstep::is_own_value(const Access& read, std::span<const Stmt> lifetime, Thread axis) const {
  const std::optional<size_t> at = spreading_loop(read, axis);
  if (!at) return false;
  const Path path = path_to(grouped({lifetime.begin(), lifetime.end()}), read.loops[*at].var);
  const Analyzer::Frame frame(analyzer_);
  enter_path(analyzer_, path);
  return writes_before_reading(analyzer_, views_, path.back(), read.buffer);
}

/// Each thread or block has its own copy of an on-chip buffer, and sees only its own writes.
void Lockstep::check_on_chip(std::span<const Stmt> lifetime) const {
  const Buffer& buffer = lifetime[0].as<Alloc>()->buffer;
  const std::vector<Access> accesses =
      collect_accesses({lifetime.begin(), lifetime.end()}, views_, buffer);
  for (const LaunchAxis& axis : axes_) {
    if (is_shared_along(buffer, axis.thread)) continue;
    const std::optional<Conflict> conflict =
        search_pairs(accesses, [&](const Access& a, const Access& b) -> std::optional<Conflict> {
          if (b.write || !spreading_loop(a, axis.thread)) return std::nullopt;
          std::optional<Conflict> found =
              find_conflict(analyzer_, a, b, [&](const Access& first, const Access& second) {
                return apart(a, first, b, second, axis.thread);
              });
          return found && is_own_value(b, lifetime, axis.thread) ? std::nullopt : found;
        });
    if (!conflict) continue;
    const bool by_block = is_block_axis(axis.thread);
    throw refusal(fmt::format("\"{}\" has scope \"{}\", but {} be read by another {} along {} than "
                              "the one that wrote it",
                              buffer.name(), buffer.scope().name(), surely(*conflict),
                              by_block ? "thread block" : "thread", to_string(axis.thread)),
                  *conflict)
        .with_help(by_block ? "compute it inside the loop over blocks, or in a nest of its own"
                            : "give it the scope \"shared\", or compute it inside the thread loop");
  }
}

}  // namespace loopwright::gpu
