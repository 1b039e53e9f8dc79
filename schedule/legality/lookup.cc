#include "schedule/legality/lookup.h"

#include <algorithm>

#include "arith/access/call_effects.h"
#include "ir/nodes/fields.h"
#include "ir/nodes/sketch.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// Collects the paths to at most `limit` statements for which `wanted` holds. All those have `key`.
struct PathFinder : FieldVisitor {
  void search(const Stmt& stmt) {
    here.push_back(stmt);
    if (wanted(stmt)) found.push_back(here);
    visit_fields(stmt, *this);
    here.pop_back();
  }
  void body(const Body& children) {
    const SearchKey sought = key;
    for (const Stmt& child : children) {
      if (!may_have(child, sought)) continue;
      if (found.size() == limit) return;
      search(child);
    }
  }

  SearchKey key;
  size_t limit;
  Callback<bool(const Stmt&)> wanted;
  Path here;
  std::vector<Path> found;
};

std::vector<Path> paths_to(const Stmt& root, SearchKey key, size_t limit,
                           Callback<bool(const Stmt&)> wanted) {
  PathFinder finder{{}, key, limit, wanted};
  finder.here.reserve(root.summary().depth);
  finder.search(root);
  return std::move(finder.found);
}

Path path_to_name(const Function& function, const std::string& name) {
  std::vector<Path> found =
      paths_to(function.root, SearchKey::of_block_name(name), SIZE_MAX, [&](const Stmt& stmt) {
        return stmt.kind() == StmtKind::block && stmt.as<Block>()->name == name;
      });
  if (found.size() > 1) {
    throw bad_argument("{} blocks are named \"{}\"", found.size(), name)
        .with_help("reach one through get_child_blocks, get_producers or get_consumers");
  }
  return found.empty() ? Path() : std::move(found[0]);
}

Error unknown_block(const Function& function, const std::string& name) {
  constexpr size_t kMaxListed = 20;
  std::string names;
  size_t count = 0;
  walk(function.root, [&](const Stmt& stmt) {
    const Block* block = stmt.as<Block>();
    if (block == nullptr || ++count > kMaxListed) return;
    names += fmt::format("{}\"{}\"", count > 1 ? ", " : "", block->name);
  });
  return bad_argument("no block is named \"{}\"", name)
      .with_help(fmt::format("the blocks are {}{}", names, count > kMaxListed ? ", ..." : ""));
}

/// Lists the buffers of a block, on one side, in order of appearance.
class BufferLister {
 public:
  BufferLister(const Stmt& block, bool write) : write_(write) {
    const Block& fields = *block.as<Block>();
    for (const Stmt& stmt : fields.init) visit(stmt);
    for (const Stmt& stmt : fields.body) visit(stmt);
  }
  std::vector<Buffer> take() { return std::move(buffers_); }

 private:
  void add(Buffer buffer) {
    for (auto inner = declarations_.rbegin(); inner != declarations_.rend(); ++inner) {
      if (declared_buffer(*inner) != buffer) continue;
      if (inner->kind() == StmtKind::alloc) return;
      buffer = inner->as<View>()->source;
    }
    if (!contains(buffers_, buffer)) buffers_.push_back(std::move(buffer));
  }

  void visit(const Expr& root) {
    if (root.is_pure()) return;
    walk(root, [&](const Expr& expr) {
      const bool pointer = expr.op() == Op::pointer || expr.op() == Op::address;
      if (pointer || (expr.op() == Op::load && !write_)) add(expr.buffer());
    });
  }

  void visit(const Stmt& stmt) {
    if (declared_buffer(stmt).defined()) declarations_.push_back(stmt);
    if (const Copy* copy = stmt.as<Copy>()) add(write_ ? copy->destination : copy->source);
    if (const FunctionCall* call = stmt.as<FunctionCall>()) {
      for (size_t at = 0; const Callee::Effect& effect : call_effects(*call->callee)) {
        if (write_ ? effect.writes : effect.reads) add(call->arguments[at].buffer);
        ++at;
      }
    }
    if (const Store* assignment = stmt.as<Store>()) {
      if (write_) add(assignment->buffer);
      visit(assignment->value);
    }
    for_each_child(
        stmt, [&](const Expr& expr) { visit(expr); },
        [&](const Body& body) {
          for (const Stmt& child : body) visit(child);
        });
  }

  bool write_;
  Body declarations_;
  std::vector<Buffer> buffers_;
};

std::vector<Buffer> buffers_of(const std::vector<Region>& regions) {
  std::vector<Buffer> buffers;
  buffers.reserve(regions.size());
  for (const Region& region : regions) buffers.push_back(region.buffer);
  return buffers;
}

}  // namespace

Path find_path(const Function& function, const Value& handle) {
  if (const LoopRef* loop = handle.as<LoopRef>()) {
    return loop->var().defined() ? path_to(function.root, loop->var()) : Path();
  }
  if (const BlockRef* block = handle.as<BlockRef>()) {
    return block->id() ? path_to(function.root, *block->id())
                       : path_to_name(function, block->name());
  }
  return handle.text() != nullptr ? path_to_name(function, *handle.text()) : Path();
}

Path require_path(const Function& function, const Value& handle) {
  Path path = find_path(function, handle);
  if (!path.empty()) return path;
  const BlockRef* block = handle.as<BlockRef>();
  if (handle.text() != nullptr) throw unknown_block(function, *handle.text());
  if (block != nullptr && !block->id()) throw unknown_block(function, block->name());
  const LoopRef* loop = handle.as<LoopRef>();
  if (block == nullptr && (loop == nullptr || !loop->var().defined())) {
    throw bad_argument("{} is no loop or block", handle.describe());
  }
  throw bad_argument("{} {} is no longer in the function", block != nullptr ? "block" : "loop",
                     handle.describe())
      .with_help("use what the step that replaced it returned, or ask for it again");
}

size_t scope_depth(std::span<const Stmt> path) {
  for (size_t depth = path.size() - 1; depth > 0; --depth) {
    if (path[depth - 1].kind() == StmtKind::block) return depth - 1;
  }
  throw bad_argument("it does not apply to the root block");
}

size_t shared_depth(std::span<const Stmt> a, std::span<const Stmt> b) {
  size_t depth = 0;
  while (depth < a.size() && depth < b.size() && a[depth].same_as(b[depth])) ++depth;
  return depth;
}

Position position_in(const Stmt& parent, const Stmt& child) {
  const Body* holder = nullptr;
  size_t index = 0;
  for_each_child(
      parent, [](const Expr&) {},
      [&](const Body& body) {
        if (holder != nullptr) return;
        index = std::find_if(body.begin(), body.end(),
                             [&](const Stmt& stmt) { return stmt.same_as(child); }) -
                body.begin();
        if (index < body.size()) holder = &body;
      });
  if (holder == nullptr) throw Error(ErrorCode::internal, "a path skips a statement");
  return {*holder, index};
}

std::vector<Stmt> children_of(const Stmt& stmt, StmtKind kind) {
  std::vector<Stmt> children;
  walk_pruned(stmt, [&](const Stmt& inner) {
    if (inner.same_as(stmt)) return true;
    if (inner.kind() == kind) children.push_back(inner);
    return inner.kind() != kind && inner.kind() != StmtKind::block;
  });
  return children;
}

std::vector<Buffer> read_buffers(const Stmt& block) {
  const Block& fields = *block.as<Block>();
  if (fields.reads) return buffers_of(*fields.reads);
  std::vector<Buffer> reads = BufferLister(block, false).take();
  if (fields.init.empty()) return reads;
  for (const Buffer& written : written_buffers(block)) std::erase(reads, written);
  return reads;
}

std::vector<Buffer> written_buffers(const Stmt& block) {
  const Block& fields = *block.as<Block>();
  return fields.writes ? buffers_of(*fields.writes) : BufferLister(block, true).take();
}

Buffer declared_buffer(const Stmt& stmt) {
  if (const Alloc* alloc = stmt.as<Alloc>()) return alloc->buffer;
  if (const View* view = stmt.as<View>()) return view->buffer;
  return {};
}

Path path_to_declaration(const Function& function, const Buffer& buffer) {
  std::vector<Path> found =
      paths_to(function.root, SearchKey::of(buffer), 1,
               [&](const Stmt& stmt) { return declared_buffer(stmt) == buffer; });
  return found.empty() ? Path() : std::move(found[0]);
}

bool escapes(const Function& function, const Views& views, const Buffer& buffer) {
  const Buffer& owner = views.owner(buffer);
  return function.is_given(owner) ||
         std::any_of(function.results.begin(), function.results.end(),
                     [&](const Buffer& result) { return views.owner(result) == owner; });
}

}  // namespace loopwright
