// A temporary is known ahead if every statement that writes it reads only what is known ahead, and
// nothing else uses it before the last of them. Those statements then give the same elements in
// every call, and may run once, in their order.

#include "codegen/constant_work.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "arith/access/dependence.h"
#include "ir/analysis/pointers.h"
#include "ir/module.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

using BufferSet = std::unordered_set<Buffer>;

/// One statement of the root.
struct Stage {
  Effects effects;
  bool is_ahead = false;
};

bool has_plain_layout(const Buffer& buffer) {
  const BufferInfo& info = buffer.info();
  return info.scope == Scope() && info.strides.empty() && info.stride_alignments.empty() &&
         info.swizzle == Swizzle() && std::cmp_less_equal(info.alignment, Tensor::kAlignment) &&
         std::ranges::all_of(info.shape, [](const Expr& x) { return x.as_int().value_or(0) > 0; });
}

/// Drops the constants that are not `needed`, and makes parameters of those with no elements.
void keep_constants(Function& function, const BufferSet& needed) {
  for (const Constant& constant : std::exchange(function.constants, {})) {
    if (!needed.contains(constant.buffer())) continue;
    if (constant.is_bound()) {
      function.constants.push_back(constant);
    } else {
      function.params.emplace_back(constant.buffer());
    }
  }
}

/// Temporaries may share a name, and the parameters that they become may not.
void name_apart(ConstantWork& parts) {
  std::unordered_set<std::string> taken;
  for (const Param& param : parts.main.params) taken.insert(param.name());
  for (const Var& size : parts.main.sizes) taken.insert(size.name());
  std::unordered_map<Buffer, Buffer> renamed;
  for (Buffer& result : parts.prepare.results) {
    BufferInfo info = result.info();
    for (int number = 1; !taken.insert(info.name).second; ++number)
      info.name = result.name() + "_" + std::to_string(number);
    if (info.name != result.name()) result = renamed.emplace(result, Buffer(info)).first->second;
  }
  for (Function* function : {&parts.prepare, &parts.main}) {
    function->root = map_buffers(function->root, [&](const Buffer& buffer) {
      return renamed.contains(buffer) ? renamed.at(buffer) : buffer;
    });
  }
}

class WorkFinder {
 public:
  explicit WorkFinder(const Function& function) : function_(function), views_(function.root) {
    for (const Constant& constant : function.constants) constants_.insert(constant.buffer());
    for (const Stmt& stmt : function.body()) {
      const Alloc* alloc = stmt.as<Alloc>();
      if (alloc != nullptr && alloc->storage == Storage::scoped && has_plain_layout(alloc->buffer))
        known_.insert(alloc->buffer);
      constexpr auto kUnmovable = detail::Summary::kEffect | detail::Summary::kCheck;
      const bool is_nest = stmt.kind() == StmtKind::loop || stmt.kind() == StmtKind::block;
      stages_.push_back({effects_of(stmt, views_), is_nest && !has_pointer(stmt) &&
                                                       (stmt.summary().flags & kUnmovable) == 0 &&
                                                       free_vars(stmt).empty()});
    }
    for (const Buffer& result : function.results) known_.erase(views_.owner(result));
    // Its views would have to move with it.
    walk_pruned(function.root, [&](const Stmt& stmt) {
      if (const View* view = stmt.as<View>()) known_.erase(views_.owner(view->buffer));
      return stmt.contains(StmtKind::view);
    });
    keep_what_constants_feed();
    while (drop_what_is_not_known()) {
    }
  }

  ConstantWork separate() const {
    Body ahead;
    Body rest;
    BufferSet needed;
    needed.insert(function_.results.begin(), function_.results.end());
    for (size_t at = stages_.size(); at-- > 0;) {
      const Stmt& stmt = function_.body()[at];
      const Alloc* alloc = stmt.as<Alloc>();
      const View* view = stmt.as<View>();
      const bool is_fixed = view != nullptr && fixed_views_.contains(view->buffer);
      const bool moves =
          stages_[at].is_ahead || (alloc != nullptr && known_.contains(alloc->buffer));
      if (moves || is_fixed) ahead.push_back(stmt);
      if (moves || (is_fixed && !needed.contains(view->buffer))) continue;
      rest.push_back(stmt);
      for (const Buffer& used : used_buffers(stmt)) needed.insert({used, views_.owner(used)});
    }
    std::ranges::reverse(ahead);
    std::ranges::reverse(rest);

    ConstantWork parts = {{.name = function_.name + "_constants", .constants = function_.constants},
                          function_.with_body(std::move(rest))};
    BufferSet needed_ahead;
    for (const Stmt& stmt : ahead) {
      const Alloc* alloc = stmt.as<Alloc>();
      if (alloc != nullptr && needed.contains(alloc->buffer))
        parts.prepare.results.push_back(alloc->buffer);
      for (const Buffer& used : used_buffers(stmt)) needed_ahead.insert({used, views_.owner(used)});
    }
    parts.prepare = parts.prepare.with_body(std::move(ahead));
    keep_constants(parts.prepare, needed_ahead);
    keep_constants(parts.main, needed);
    name_apart(parts);
    for (const Buffer& result : parts.prepare.results) parts.main.params.emplace_back(result);
    return parts;
  }

 private:
  /// Whether the statement declares a view of a constant that is the same in every call.
  bool is_fixed_view(const Stmt& stmt) const {
    const View& view = *stmt.as<View>();
    return (constants_.contains(view.source) || fixed_views_.contains(view.source)) &&
           (stmt.summary().flags & detail::Summary::kLoad) == 0 && free_vars(stmt).empty();
  }

  /// A fill with zeros, or a table of the indices, is quicker made than stored.
  void keep_what_constants_feed() {
    BufferSet fed;
    BufferSet varying_views;
    for (size_t at = 0; at < stages_.size(); ++at) {
      const Stmt& stmt = function_.body()[at];
      if (const View* view = stmt.as<View>())
        (is_fixed_view(stmt) ? fixed_views_ : varying_views).insert(view->buffer);
      Stage& stage = stages_[at];
      stage.is_ahead =
          stage.is_ahead && std::ranges::none_of(used_buffers(stmt), [&](const auto& b) {
            return varying_views.contains(b);
          });
      const auto is_fed = [&](const Buffer& b) {
        return constants_.contains(b) || fed.contains(b);
      };
      if (stage.is_ahead && std::ranges::any_of(stage.effects.reads, is_fed))
        fed.insert(stage.effects.writes.begin(), stage.effects.writes.end());
    }
    std::erase_if(known_, [&](const Buffer& buffer) { return !fed.contains(buffer); });
  }

  /// Returns whether anything changed.
  bool drop_what_is_not_known() {
    const size_t before = known_.size();
    BufferSet read_in_a_call;
    for (size_t at = 0; at < stages_.size(); ++at) {
      auto& [effects, is_ahead] = stages_[at];
      const std::vector<Buffer> own = allocated_in(function_.body()[at]);
      const auto can_write = [&](const Buffer& buffer) {
        return is_among(buffer, own) ||
               (known_.contains(buffer) && !read_in_a_call.contains(buffer));
      };
      const auto can_read = [&](const Buffer& buffer) {
        return is_among(buffer, own) || known_.contains(buffer) || constants_.contains(buffer);
      };
      is_ahead = is_ahead && std::ranges::all_of(effects.writes, can_write) &&
                 std::ranges::all_of(effects.reads, can_read);
      if (is_ahead) continue;
      read_in_a_call.insert(effects.reads.begin(), effects.reads.end());
      for (const Buffer& buffer : effects.writes) known_.erase(buffer);
    }
    return known_.size() != before;
  }

  const Function& function_;
  Views views_;
  std::vector<Stage> stages_;
  BufferSet constants_;
  BufferSet fixed_views_;
  BufferSet known_;  ///< The temporaries.
};

}  // namespace

ConstantWork separate_constant_work(const Function& function) {
  const bool calls = function.root.contains(StmtKind::call);
  return WorkFinder(calls ? inline_calls(function) : function).separate();
}

}  // namespace loopwright
