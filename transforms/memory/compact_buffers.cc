#include <fmt/core.h>

#include "arith/access/facts.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/rebase.h"
#include "transforms/memory/uses.h"
#include "transforms/memory/window.h"

namespace loopwright {
namespace {

/// Whether the iterations of a loop bound to `thread` share one buffer of `scope`.
bool shared_across(const Scope& scope, Thread thread) {
  switch (scope.kind()) {
    case Scope::Kind::shared:
    case Scope::Kind::custom:
      return is_thread_axis(thread) || is_virtual_axis(thread);
    case Scope::Kind::warp:
      return thread == Thread::thread_x;
    default:
      return false;
  }
}

bool spreads_over_threads(const Stmt& stmt, const Scope& scope) {
  if (const For* loop = stmt.as<For>()) return shared_across(scope, loop->thread);
  return stmt.kind() == StmtKind::launch && shared_across(scope, Thread::thread_x);
}

/// A temporary's smaller replacement, and a window for each dimension.
struct Compaction {
  Buffer buffer;
  std::vector<Window> windows;
};

class Compactor {
 public:
  Compactor(const RebasedPointers& input, PassContext& context)
      : function_(input.function),
        demands_(input.demands),
        context_(context),
        views_(function_.root),
        analyzer_(function_),
        returned_(returned_owners(function_, views_)) {}

  /// Decides on each Alloc before it meets the uses, so that one traversal rewrites all buffers.
  Stmt visit(const Stmt& stmt) {
    path_.push_back(stmt);
    const Stmt result = map_children(
        stmt, [&](const Expr& expr) { return redirect(expr); },
        [&](const Body& body) {
          const Analyzer::Frame frame(analyzer_);
          if (!stmt.contains(StmtKind::alloc)) {
            return flat_map(body, [&](const Stmt& child) { return Body{visit(child)}; });
          }
          enter_body(analyzer_, stmt, body);
          return visit(body);
        });
    path_.pop_back();
    return redirect(result);
  }

  const std::unordered_map<Buffer, Compaction>& compactions() const { return compactions_; }

 private:
  Body visit(const Body& body) {
    std::optional<Users> users;
    size_t at = 0;
    return flat_map(analyzer_, body, [&](const Stmt& stmt) {
      ++at;
      if (const Alloc* alloc = stmt.as<Alloc>(); alloc != nullptr && can_change(*alloc)) {
        if (!users) users.emplace(body, views_);
        plan(alloc->buffer, users->slice(alloc->buffer, at), stmt.location());
      }
      return Body{visit(stmt)};
    });
  }

  bool can_change(const Alloc& alloc) const {
    return alloc.storage == Storage::scoped && alloc.buffer.info().strides.empty() &&
           !is_among(alloc.buffer, returned_);
  }

  void plan(const Buffer& buffer, const Body& uses, const Location& location) {
    BufferInfo info = buffer.info();
    size_t whole_from = buffer.rank();
    if (const auto found = demands_.find(buffer); found != demands_.end()) {
      const LayoutDemand& demand = found->second;
      whole_from = std::min(whole_from, demand.whole_from);
      if (whole_from < buffer.rank()) {
        const std::string what = whole_from == 0 ? "stays whole" : "keeps its strides";
        context_.remark(fmt::format("{} {}: {}", buffer.name(), what, demand.reason),
                        demand.location);
        info.stride_alignments.clear();
        info.swizzle = {};
      }
    }

    const std::vector<Access> accesses = accesses_of(buffer, uses);
    std::vector<Window> windows;
    bool changed = whole_from < buffer.rank() &&
                   (!buffer.info().stride_alignments.empty() || buffer.info().swizzle.bits != 0);
    for (size_t axis = 0; axis < buffer.rank(); ++axis) {
      WindowSearch search;
      if (axis < whole_from) search = find_window(analyzer_, accesses, axis, function_.sizes);
      if (search.unbounded) remark_unbounded(accesses, axis, location);
      changed = changed || search.window.has_value();
      windows.push_back(search.window.value_or(Window{buffer.shape()[axis]}));
      info.shape[axis] = windows.back().extent;
    }
    if (changed) compactions_[buffer] = {Buffer(std::move(info)), std::move(windows)};
  }

  void remark_unbounded(std::span<const Access> accesses, size_t axis, const Location& location) {
    const auto from_data = std::find_if(accesses.begin(), accesses.end(), [&](const Access& a) {
      return uses_any(a.indices[axis], a.unknowns);
    });
    const bool found = from_data != accesses.end();
    context_.remark(
        fmt::format("dimension {} of {} keeps its size: {}", axis, accesses[0].buffer.name(),
                    found ? "an index is read from data" : "no bound could be proved"),
        found ? from_data->stmt.location() : location);
  }

  /// The accesses of one lifetime of `buffer`, by all the threads that share it.
  std::vector<Access> accesses_of(const Buffer& buffer, Body uses) {
    const auto outermost = std::find_if(path_.begin(), path_.end(), [&](const Stmt& stmt) {
      return spreads_over_threads(stmt, buffer.scope());
    });
    Substitution fixed;
    for (auto stmt = outermost; stmt != path_.end(); ++stmt) {
      if (const For* loop = stmt->as<For>(); loop && !shared_across(buffer.scope(), loop->thread)) {
        fixed.emplace_back(loop->var, loop->var);
      } else if (const Launch* launch = stmt->as<Launch>()) {
        for (const LaunchAxis& axis : launch->axes) {
          if (!shared_across(buffer.scope(), axis.thread)) fixed.emplace_back(axis.var, axis.var);
        }
      }
    }
    if (outermost != path_.end()) uses = {*outermost};
    std::vector<Access> accesses =
        collect_accesses(with_windows_touched(uses, buffer), views_, buffer);
    if (outermost == path_.end()) return accesses;
    for (Access& access : accesses) access = fresh_instance(substitute(access, fixed));
    return accesses;
  }

  /// A window must lie in its source, so it counts as an access of all that it shows.
  Body with_windows_touched(const Body& body, const Buffer& buffer) const {
    if (std::none_of(body.begin(), body.end(),
                     [](const Stmt& stmt) { return stmt.contains(StmtKind::view); })) {
      return body;
    }
    return rewrite(body, [&](const Stmt& stmt) -> Body {
      const View* view = stmt.as<View>();
      if (view == nullptr || view->source != buffer || view->offset.defined()) return {stmt};
      return {stmt,
              Block{.name = "window",
                    .body = {Evaluate{call_extern(DType::none, "show", {pointer_to(buffer)})}},
                    .reads = {{Region{buffer, view->window}}},
                    .writes = std::vector<Region>()}};
    });
  }

  const Compaction* find(const Buffer& buffer) const {
    const auto found = compactions_.find(buffer);
    return found == compactions_.end() ? nullptr : &found->second;
  }

  static std::vector<Expr> map(const Compaction& compaction, std::span<const Expr> indices) {
    std::vector<Expr> mapped;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      mapped.push_back(compaction.windows[axis].map(indices[axis]));
    }
    return mapped;
  }

  Region redirect(Region region) const {
    const Compaction* compaction = find(region.buffer);
    if (compaction == nullptr) return region;
    for (size_t axis = 0; axis < region.ranges.size(); ++axis) {
      const Window& window = compaction->windows[axis];
      Range& range = region.ranges[axis];
      range = window.modulus != 0 ? Range{0, window.extent}
                                  : Range{window.map(range.min), range.extent};
    }
    return {compaction->buffer, std::move(region.ranges)};
  }

  Expr redirect(const Expr& root) const {
    if (compactions_.empty() || root.is_pure()) return root;
    return rewrite(root, [&](const Expr& expr) {
      const Op op = expr.op();
      const bool indexed = op == Op::load || op == Op::address;
      if (!indexed && op != Op::pointer && op != Op::stride) return expr;
      const Compaction* compaction = find(expr.buffer());
      if (compaction == nullptr) return expr;
      if (indexed) return make_access(op, compaction->buffer, map(*compaction, expr.operands()));
      return make_access(op, compaction->buffer, expr.operands(),
                         static_cast<int>(expr.value().as_int()));
    });
  }

  Stmt redirect(const Stmt& stmt) const {
    if (const Store* store = stmt.as<Store>(); store && find(store->buffer)) {
      const Compaction& compaction = *find(store->buffer);
      return stmt.with(store->redirected(compaction.buffer, map(compaction, store->indices)));
    }
    if (const Alloc* alloc = stmt.as<Alloc>(); alloc && find(alloc->buffer)) {
      return stmt.with(Alloc{find(alloc->buffer)->buffer});
    }
    if (const View* view = stmt.as<View>(); view && find(view->source)) {
      Region window = redirect(Region{view->source, view->window});
      return stmt.with(View{view->buffer, window.buffer, std::move(window.ranges), view->offset});
    }
    if (const Block* block = stmt.as<Block>(); block && (block->reads || block->writes)) {
      Block changed = *block;
      for (auto* regions : {&changed.reads, &changed.writes}) {
        if (!*regions) continue;
        for (Region& region : **regions) region = redirect(std::move(region));
      }
      return stmt.with(std::move(changed));
    }
    return stmt;
  }

  const Function& function_;
  const std::unordered_map<Buffer, LayoutDemand>& demands_;
  PassContext& context_;
  Views views_;
  Analyzer analyzer_;
  std::vector<Buffer> returned_;
  Path path_;
  std::unordered_map<Buffer, Compaction> compactions_;
};

}  // namespace

Function compact(const Function& function, PassContext& context,
                 std::unordered_map<Buffer, Buffer>& declared_as) {
  if (!function.root.contains(StmtKind::alloc)) return function;
  // These do nothing in the pipeline, and let the pass run by itself.
  const RebasedPointers input =
      rebase_pointers(resolve_views(expand_copies(function, context), context));
  Compactor compactor(input, context);
  Function result = input.function;
  result.root = compactor.visit(input.function.root);
  for (const auto& [declared, compaction] : compactor.compactions()) {
    declared_as[compaction.buffer] = declared;
  }
  return result;
}

Function compact_buffers(const Function& function, PassContext& context) {
  std::unordered_map<Buffer, Buffer> declared_as;
  return compact(function, context, declared_as);
}

}  // namespace loopwright
