#include "schedule/rewrite/buffer_swap.h"

#include <algorithm>

#include "ir/analysis/pointers.h"
#include "ir/nodes/sketch.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/nest.h"

namespace loopwright {
namespace {

bool is_single_element(const Region& region) {
  return std::all_of(region.ranges.begin(), region.ranges.end(),
                     [](const Range& range) { return range.extent.is_constant(1); });
}

Region move_region(const Region& region, const Buffer& to, IndexRewrite map) {
  if (!is_single_element(region)) return Region::whole(to);
  std::vector<Expr> indices;
  for (const Range& range : region.ranges) indices.push_back(range.min);
  return Region::point(to, map(indices));
}

/// How the statement itself uses the buffer, other than by element; empty if it does not.
std::string_view other_use(const Stmt& stmt, const Views& views, const Buffer& buffer) {
  if (stmt.kind() == StmtKind::view) return "has a view";
  if (stmt.kind() == StmtKind::copy) return "is copied as a whole";
  if (const FunctionCall* call = stmt.as<FunctionCall>()) {
    if (std::ranges::find(call->arguments, buffer, &CallArgument::buffer) != call->arguments.end())
      return "is passed to a function";
  }
  if (stmt.kind() == StmtKind::block &&
      contains(declared_owners(stmt, views), views.owner(buffer))) {
    return "is used by a block that is taken at its declared regions";
  }
  bool pointer = false;
  const auto look = [&](const Expr& node) {
    pointer = pointer || (node.op() != Op::load && node.buffer() == buffer);
  };
  for_each_child(
      stmt, [&](const Expr& expr) { walk(expr, look); }, [](const Body&) {});
  return pointer ? "is used through a pointer" : "";
}

void refuse_constant(const Function& function, const Buffer& buffer) {
  if (function.find_constant(buffer) == nullptr) return;
  throw refusal("cannot change {}, which is a constant", buffer.name())
      .with_help("apply it to a cache_read of the buffer");
}

}  // namespace

void swap_buffer(Function& function, const Buffer& from, const Buffer& to) {
  refuse_constant(function, from);
  for (Param& param : function.params) {
    if (param.buffer == from) param.buffer = to;
  }
  std::replace(function.results.begin(), function.results.end(), from, to);
  function.root = replace_buffer(function.root, from, to);
}

Buffer written_buffer(const Call& call) {
  return call.buffer("buffer_index", call.block("block").back(), BufferRef::Side::write).buffer;
}

std::vector<Stmt> views_into(const Function& function, const Views& views, const Buffer& owner) {
  std::vector<Stmt> found;
  walk_pruned(function.root, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    if (view != nullptr && views.owner(view->buffer) == owner) found.push_back(stmt);
    return stmt.contains(StmtKind::view);
  });
  return found;
}

void require_element_accesses(const Stmt& stmt, const Views& views, const Buffer& buffer) {
  walk_pruned(stmt, [&](const Stmt& inner) {
    if (!uses(inner, buffer)) return false;
    const std::string_view use = other_use(inner, views, buffer);
    if (use.empty()) return true;
    throw refusal("cannot rewrite the accesses of {}, which {}", buffer.name(), use)
        .with_help("apply it to a cache_read or a cache_write of the buffer");
  });
}

void require_temporary(const Function& function, const Views& views, const Buffer& buffer,
                       std::string_view change) {
  refuse_constant(function, views.owner(buffer));
  if (!escapes(function, views, buffer)) return;
  throw refusal("cannot change {}: the caller sees {}", change, buffer.name())
      .with_help("apply it to a cache_write of the buffer");
}

Stmt move_declarations(const Stmt& stmt, const Buffer& from, const Buffer& to, IndexRewrite map) {
  if (!may_have(stmt, SearchKey::of(from))) return stmt;
  if (const Alloc* alloc = stmt.as<Alloc>(); alloc != nullptr && alloc->buffer == from) {
    return stmt.with(Alloc{to, alloc->storage});
  }
  Stmt inner = map_bodies(stmt, [&](Body body) {
    for (Stmt& child : body) child = move_declarations(child, from, to, map);
    return body;
  });
  const Block* old = inner.as<Block>();
  if (old == nullptr || (!old->reads && !old->writes)) return inner;
  Block block = *old;
  for (auto* regions : {&block.reads, &block.writes}) {
    if (!*regions) continue;
    for (Region& region : **regions) {
      if (region.buffer == from) region = move_region(region, to, map);
    }
  }
  return inner.with(std::move(block));
}

void replace_and_allocate(Call& call, std::span<const Stmt> path, const Body& replacement,
                          const std::vector<Buffer>& temporaries) {
  const Stmt& parent = path[path.size() - 2];
  const Position position = position_in(parent, path.back());
  Body body = position.body;
  const auto place = body.erase(body.begin() + static_cast<ptrdiff_t>(position.index));
  body.insert(place, replacement.begin(), replacement.end());
  call.function = with_temporaries(call.function, path, body, temporaries);
}

}  // namespace loopwright
