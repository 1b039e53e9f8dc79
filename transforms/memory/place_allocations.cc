#include <fmt/core.h>

#include <unordered_set>

#include "arith/access/coverage.h"
#include "arith/access/dependence.h"
#include "arith/access/facts.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/uses.h"

// A temporary sinks from its declaration as long as one statement holds all its uses. It then rises
// to the nearest loop body that takes no value of it from an earlier iteration, or else back to the
// body that declared it. There it is declared just before its first use. If several loops use it,
// and none takes a value from another, each first gets a temporary of its own.

namespace loopwright {
namespace {

/// Whether the statement names `owner` outside its bodies, so that it cannot be declared in them.
bool uses_outside_bodies(const Stmt& stmt, const Buffer& owner, const Views& views) {
  const Stmt header = map_bodies(stmt, [](const Body&) { return Body{}; });
  const std::vector<Buffer> buffers = used_buffers(header);
  return std::any_of(buffers.begin(), buffers.end(),
                     [&](const Buffer& buffer) { return views.owner(buffer) == owner; });
}

class Placer {
 public:
  explicit Placer(const Function& function)
      : views_(function.root), analyzer_(function), returned_(returned_owners(function, views_)) {}

  /// `allocs` are those from further out whose uses are all in `body`; some may stay in it. `loop`
  /// is the loop whose body this is, if any.
  Body place(Body body, std::vector<Stmt> allocs, const For* loop) {
    divide_lives(body, allocs);
    const Users users(body, views_);
    const size_t visitor_count = allocs.size();
    std::copy_if(body.begin(), body.end(), std::back_inserter(allocs), is_movable);

    const std::vector<Stmt> placed = sink(body, allocs, users);
    std::vector<Body> before(body.size());
    for (size_t at = 0; at < allocs.size(); ++at) {
      const Buffer& buffer = buffer_of(allocs[at]);
      if (settled_.contains(buffer)) continue;
      if (at < visitor_count && !can_stay(buffer, users, loop)) continue;
      const std::span<const size_t> positions = users.of(buffer);
      if (positions.empty() && !is_among(buffer, returned_)) continue;
      settled_.insert(buffer);
      before[positions.empty() ? body.size() - 1 : positions.front()].push_back(allocs[at]);
    }

    Body result;
    for (size_t at = 0; at < body.size(); ++at) {
      append(result, std::move(before[at]));
      if (!is_movable(body[at])) result.push_back(placed[at]);
    }
    return result;
  }

  /// The parallel and vectorized loops outside which a temporary that only they use had to stay.
  const std::vector<std::pair<Var, Buffer>>& shared_by_lanes() const { return shared_by_lanes_; }

 private:
  static bool is_movable(const Stmt& stmt) {
    return stmt.kind() == StmtKind::alloc && stmt.as<Alloc>()->storage == Storage::scoped;
  }
  static const Buffer& buffer_of(const Stmt& alloc) { return alloc.as<Alloc>()->buffer; }

  /// Whether several statements use the buffer, each for values of its own.
  bool has_separate_lives(const Body& body, const Users& users, const Buffer& buffer) {
    const std::span<const size_t> positions = users.of(buffer);
    if (positions.size() < 2 || is_among(buffer, returned_)) return false;
    const auto may_be_whole = [&](size_t at) {
      const Stmt& user = body[at];
      if (!user.contains(StmtKind::loop) || user.contains(StmtKind::view) || has_pointer(user) ||
          !uses(user, buffer)) {
        return false;
      }
      const Effects effects = effects_of(user, views_);
      return !effects.calls_extern && is_among(buffer, effects.reads) &&
             is_among(buffer, effects.writes);
    };
    const auto is_whole = [&](size_t at) {
      return self_contained(analyzer_, collect_accesses({body[at]}, views_, buffer));
    };
    return std::ranges::all_of(positions, may_be_whole) && std::ranges::all_of(positions, is_whole);
  }

  /// Gives each user but the first of such a buffer another one.
  void divide_lives(Body& body, const std::vector<Stmt>& visitors) {
    std::vector<Stmt> allocs = visitors;
    std::copy_if(body.begin(), body.end(), std::back_inserter(allocs), is_movable);
    if (allocs.empty()) return;
    const Users users(body, views_);
    Body added;
    for (const Stmt& alloc : allocs) {
      const Buffer& buffer = buffer_of(alloc);
      if (!has_separate_lives(body, users, buffer)) continue;
      for (const size_t at : users.of(buffer).subspan(1)) {
        const Buffer own(buffer.info());
        body[at] = replace_buffer(body[at], buffer, own);
        added.push_back(alloc.with(Alloc{own}));
      }
    }
    body.insert(body.begin(), added.begin(), added.end());
  }

  /// The statements of `body`, each with the Allocs that it alone uses placed in it if possible.
  std::vector<Stmt> sink(const Body& body, const std::vector<Stmt>& allocs, const Users& users) {
    std::vector<std::vector<Stmt>> offered(body.size());
    for (const Stmt& alloc : allocs) {
      const Buffer& buffer = buffer_of(alloc);
      const std::span<const size_t> positions = users.of(buffer);
      if (positions.size() != 1 || is_among(buffer, returned_)) continue;
      const Stmt& user = body[positions[0]];
      if (user.contains(StmtKind::loop) && !uses_outside_bodies(user, buffer, views_)) {
        offered[positions[0]].push_back(alloc);
      }
    }
    size_t at = 0;
    return flat_map(analyzer_, body,
                    [&](const Stmt& stmt) { return Body{enter(stmt, offered[at++])}; });
  }

  Stmt enter(const Stmt& stmt, const std::vector<Stmt>& offered) {
    if (offered.empty() && !stmt.contains(StmtKind::alloc)) return stmt;
    return map_bodies(stmt, [&](const Body& body) {
      std::vector<Stmt> visitors = offered;
      for_each_child(
          stmt, [](const Expr&) {},
          [&](const Body& other) {
            if (&other == &body || other.empty()) return;
            const Users users(other, views_);
            std::erase_if(visitors,
                          [&](const Stmt& alloc) { return !users.of(buffer_of(alloc)).empty(); });
          });
      const Analyzer::Frame frame(analyzer_);
      enter_body(analyzer_, stmt, body);
      return place(body, std::move(visitors), stmt.as<For>());
    });
  }

  bool can_stay(const Buffer& buffer, const Users& users, const For* loop) {
    if (loop == nullptr) return false;
    if (self_contained(analyzer_, collect_accesses(users.slice(buffer), views_, buffer))) {
      return true;
    }
    if (loop->kind == LoopKind::parallel || loop->kind == LoopKind::vectorized) {
      shared_by_lanes_.emplace_back(loop->var, buffer);
    }
    return false;
  }

  Views views_;
  Analyzer analyzer_;
  std::vector<Buffer> returned_;
  std::unordered_set<Buffer> settled_;
  std::vector<std::pair<Var, Buffer>> shared_by_lanes_;
};

/// The loop may have been accepted on the promise of a copy of `buffer` for each iteration.
Stmt serial_if_dependent(const Function& function, const Var& var, const Buffer& buffer,
                         PassContext& context) {
  const Path path = path_to(function.root, var);
  For loop = *path.back().as<For>();
  const auto is_other = [&](const Buffer& other) { return other != buffer; };
  const std::optional<Conflict> conflict = carried_conflict(
      function, path, {.allow_reductions = loop.kind == LoopKind::vectorized, .ignore = is_other});
  if (!conflict) return function.root;
  context.remark(fmt::format("loop {} runs serially: {}", var.name(), conflict->description),
                 path.back().location());
  loop.kind = LoopKind::serial;
  return replace_at(path, {path.back().with(std::move(loop))});
}

}  // namespace

Function place_allocations(const Function& function, PassContext& context) {
  if (!function.root.contains(StmtKind::alloc)) return function;
  Placer placer(function);
  Function placed = function.with_body(placer.place(function.body(), {}, nullptr));
  for (const auto& [loop, buffer] : placer.shared_by_lanes()) {
    placed.root = serial_if_dependent(placed, loop, buffer, context);
  }
  return placed;
}

}  // namespace loopwright
