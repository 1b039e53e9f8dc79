#include "transforms/gpu/temporaries.h"

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <algorithm>

#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/detail/passes.h"
#include "transforms/gpu/lockstep.h"
#include "transforms/gpu/panels.h"
#include "transforms/gpu/reshape.h"
#include "transforms/memory/layout.h"
#include "transforms/memory/uses.h"

namespace loopwright::gpu {
namespace {

/// The shared memory that a kernel gets unasked. More would leave room for few blocks at a time.
constexpr int64_t kUnaskedSharedBytes = 32 << 10;
/// What is kept free for the cross-thread reductions, and for padding.
constexpr int64_t kReservedSharedBytes = 8 << 10;

Body replace_everywhere(const Body& body, const Buffer& from, const Buffer& to) {
  return flat_map(body, [&](const Stmt& stmt) { return Body{replace_buffer(stmt, from, to)}; });
}

Body redeclare(const Body& body, const Buffer& from, const Buffer& to,
               const std::vector<Expr>& leading) {
  if (leading.empty()) return replace_everywhere(body, from, to);
  return with_leading_indices(body, from, to, leading);
}

void remark_on_demotion(PassContext& context, const Stmt& alloc, std::string_view reason) {
  const Buffer& buffer = alloc.as<Alloc>()->buffer;
  context.remark(fmt::format("\"{}\" ({}) is global and not \"{}\": {}", buffer.name(),
                             size_text(buffer), buffer.scope().name(), reason),
                 alloc.location());
}

class Houser {
 public:
  Houser(Site& site, const Body& region, bool ours)
      : site_(site), views_(site.views(region)), ours_(ours), housed_{region, {}} {
    visit(region);
  }

  Housed take() { return std::move(housed_); }

 private:
  void visit(const Body& body) {
    for (auto stmt = body.begin(); stmt != body.end(); ++stmt) {
      if (const Alloc* alloc = stmt->as<Alloc>()) house(alloc->buffer, {stmt, body.end()});
      const For* loop = stmt->as<For>();
      const bool is_threads = loop != nullptr && is_thread_axis(loop->thread);
      if (is_threads) threads_.push_back(loop);
      for_each_child(
          *stmt, [](const Expr&) {}, [&](const Body& inner) { visit(inner); });
      if (is_threads) threads_.pop_back();
    }
  }

  void house(const Buffer& buffer, const Body& lifetime) {
    bool spread = false;
    bool reduced = false;
    for (const Access& access : collect_accesses(lifetime, views_, buffer)) {
      for (const AccessLoop& loop : access.loops) {
        if (!is_thread_axis(loop.thread)) continue;
        spread = true;
        reduced = reduced || reduces_across(access, loop.var);
      }
    }
    const Scope::Kind kind = buffer.scope().kind();
    const bool asked = kind == Scope::Kind::shared;
    if (kind == Scope::Kind::global || ours_) {
      if (spread || (asked && threads_.empty())) return share(buffer, lifetime, asked);
      if (kind != Scope::Kind::local) housed_.region = rescope(housed_.region, buffer, "local");
    } else if (kind == Scope::Kind::warp || (kind == Scope::Kind::local && reduced)) {
      share(buffer, lifetime, false);
    } else if (kind == Scope::Kind::local && spread) {
      housed_.has_spread_locals = true;
    }
  }

  /// It gets a copy for each iteration of the thread loops around it.
  void share(const Buffer& buffer, const Body& lifetime, bool asked) {
    std::vector<Expr> indices;
    std::vector<Expr> extents;
    for (const For* loop : threads_) {
      if (!site_.is_shape(loop->range.extent) || !can_add_dimensions(grouped(lifetime), buffer)) {
        continue;
      }
      indices.push_back(loop->var - loop->range.min);
      extents.push_back(loop->range.extent);
    }
    const Buffer shared = with_dimensions(with_scope(buffer, "shared"), extents);
    housed_.region = redeclare(housed_.region, buffer, shared, indices);

    const int64_t capacity = site_.context.target.capacity("shared").value_or(0);
    const int64_t room =
        std::min(asked ? capacity : kUnaskedSharedBytes, capacity - kReservedSharedBytes);
    const std::optional<int64_t> bytes = storage_bytes(shared).as_int();
    if (bytes && *bytes <= room - shared_bytes_) {
      shared_bytes_ += *bytes;
      return;
    }
    housed_.oversized.push_back(shared);
    if (asked)
      remark_on_demotion(site_.context, lifetime[0], "it may not fit in a block's shared memory");
  }

  Site& site_;
  Views views_;
  bool ours_;
  Housed housed_;
  std::vector<const For*> threads_;  ///< The thread loops around the current statement.
  int64_t shared_bytes_ = 0;
};

/// A bound on `count` that a shape may use.
Expr as_shape(Site& site, const Expr& count, const Stmt& alloc) {
  if (site.is_shape(count)) return site.analyzer.simplify(max(count, 0));
  if (const std::optional<int64_t> most = site.analyzer.bounds(count).max) return *most;
  const Buffer& buffer = alloc.as<Alloc>()->buffer;
  throw Error(ErrorCode::limit,
              fmt::format("\"{}\" ({}) is too large to keep on chip, and nothing bounds the number "
                          "of threads that need one",
                          buffer.name(), size_text(buffer)))
      .at(alloc.location());
}

}  // namespace

bool can_add_dimensions(const Stmt& stmt, const Buffer& buffer) {
  bool can = buffer.info().strides.empty();
  walk(stmt, [&](const Stmt& part) {
    if (const View* view = part.as<View>()) can = can && view->source != buffer;
    if (const Block* block = part.as<Block>()) can = can && !(block->reads && uses(part, buffer));
  });
  walk_exprs(stmt, [&](const Expr& expr) {
    can =
        can && !((expr.op() == Op::pointer || expr.op() == Op::stride) && expr.buffer() == buffer);
  });
  return can;
}

Body add_dimensions(const Body& body, const Buffer& buffer, const std::vector<Expr>& indices,
                    const std::vector<Expr>& extents) {
  return redeclare(body, buffer, with_dimensions(buffer, extents), indices);
}

Body rescope(const Body& body, const Buffer& buffer, const Scope& scope) {
  return replace_everywhere(body, buffer, with_scope(buffer, scope));
}

Housed house_temporaries(Site& site, const Body& region, bool ours) {
  return Houser(site, region, ours).take();
}

Stmt shrink_temporaries(const Site& site, Stmt launch, std::vector<Buffer>& tracked) {
  // Descriptors hold the shapes of these, and compaction leaves alone what declares its strides.
  std::vector<std::pair<Buffer, Buffer>> kept;
  for (const Buffer& buffer : allocated_in(launch)) {
    if (!is_in_panels(buffer)) continue;
    BufferInfo info = buffer.info();
    info.strides = buffer.strides();
    launch = replace_buffer(launch, buffer, kept.emplace_back(std::move(info), buffer).first);
  }
  // A model has thousands of parameters, and each pass over `alone` would copy them.
  const Function& whole = site.function;
  Function alone =
      Function{.name = whole.name, .sizes = whole.sizes, .facts = whole.facts}.with_body({launch});
  const std::vector<Buffer> used = used_buffers(launch);
  for (const Param& param : whole.params) {
    if (!param.buffer.defined() || absl::c_linear_search(used, param.buffer))
      alone.params.push_back(param);
  }
  for (const Constant& constant : whole.constants) {
    if (absl::c_linear_search(used, constant.buffer())) alone.constants.push_back(constant);
  }
  PassContext quiet(site.context.target);
  std::unordered_map<Buffer, Buffer> declared_as;
  Stmt shrunk = compact(alone, quiet, declared_as).body().back();
  for (const auto& [fixed, buffer] : kept) shrunk = replace_buffer(shrunk, fixed, buffer);
  for (const auto& [compacted, declared] : declared_as) {
    std::replace(tracked.begin(), tracked.end(), declared, compacted);
  }
  return shrunk;
}

Body spill_temporaries(Site& site, const Stmt& launch, std::span<const Buffer> oversized) {
  const std::vector<LaunchAxis>& axes = launch.as<Launch>()->axes;
  Body result;
  Stmt spilled = launch;
  walk(launch, [&](const Stmt& stmt) {
    if (stmt.kind() != StmtKind::alloc) return;
    const Buffer& buffer = stmt.as<Alloc>()->buffer;
    const bool is_local = buffer.scope().kind() == Scope::Kind::local;
    if (is_local ? fits_on_stack(buffer) : !absl::c_linear_search(oversized, buffer)) return;
    if (buffer.scope().role() == Scope::Role::fragment) return;  // It is sized for all threads.
    const auto owners = is_local ? is_grid_axis : is_block_axis;
    // Each slice starts at a multiple of 16 bytes, as the widest access needs.
    const int64_t unit =
        int64_t{8} * std::max(16, buffer.info().alignment) / bits_of(buffer.dtype());
    const Expr slice =
        site.analyzer.simplify(ceildiv(max(storage_elements(buffer), 0), unit) * unit);
    const Buffer all(buffer.name(), buffer.dtype(),
                     {as_shape(site, count_along(axes, owners), stmt) * slice});
    result.push_back(stmt.with(Alloc{all}));
    const Expr start = position_along(axes, owners) * slice;
    const Views views(spilled);
    spilled = rewrite({spilled}, [&](const Stmt& part) -> Body {
      const Alloc* alloc = part.as<Alloc>();
      if (alloc != nullptr && alloc->buffer == buffer)
        return {part.with(View{buffer, all, {}, start})};
      const View* view = part.as<View>();
      if (view == nullptr || !view->offset.defined() || views.owner(view->buffer) != buffer)
        return {part};
      const Expr shift = start * bits_of(buffer.dtype()) / bits_of(view->buffer.dtype());
      return {part.with(View{view->buffer, view->source, {}, view->offset + shift})};
    })[0];
    spilled = replace_buffer(spilled, buffer, with_scope(buffer, "global"));
  });
  result.push_back(spilled);
  return result;
}

std::string size_text(const Buffer& buffer) { return to_string(storage_bytes(buffer)) + " bytes"; }

Body demote_host_temporaries(Site& site, Body body) {
  for (size_t at = 0; at < body.size(); ++at) {
    const Alloc* alloc = body[at].as<Alloc>();
    if (alloc == nullptr || alloc->buffer.scope().kind() == Scope::Kind::global) continue;
    remark_on_demotion(site.context, body[at], "no one kernel holds all its uses");
    body = rescope(body, Buffer(alloc->buffer), "global");
  }
  return body;
}

Function demote_results(const Function& function, PassContext& context) {
  const std::vector<Buffer> returned = returned_owners(function, Views(function.root));
  Function result = function;
  for (const Stmt& stmt : function.body()) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || alloc->buffer.scope().kind() == Scope::Kind::global) continue;
    if (!absl::c_linear_search(returned, alloc->buffer)) continue;
    remark_on_demotion(context, stmt, "it is returned");
    const Buffer global = with_scope(alloc->buffer, "global");
    result.root = replace_buffer(result.root, alloc->buffer, global);
    std::replace(result.results.begin(), result.results.end(), alloc->buffer, global);
  }
  return result;
}

}  // namespace loopwright::gpu
