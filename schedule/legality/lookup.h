#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"
#include "schedule/value.h"

// Finding things in a function. No analysis is needed for any of these.

namespace loopwright {

/// The path from the root to a loop, a block, or the block that a string names; empty if there is
/// none. Throws if a name fits several blocks.
Path find_path(const Function& function, const Value& handle);
/// The same, but it throws if there is none.
Path require_path(const Function& function, const Value& handle);

/// The last statement of a path, which is of that kind.
inline const For& loop_at(std::span<const Stmt> path) { return *path.back().as<For>(); }
inline const Block& block_at(std::span<const Stmt> path) { return *path.back().as<Block>(); }

/// The position in `path` of the innermost block around its last statement: its scope. Throws for
/// the root, which has none.
size_t scope_depth(std::span<const Stmt> path);
/// How many statements two paths share.
size_t shared_depth(std::span<const Stmt> a, std::span<const Stmt> b);

/// Where a statement stands in its parent.
struct Position {
  const Body& body;
  size_t index;
};
Position position_in(const Stmt& parent, const Stmt& child);

/// The outermost statements of that kind strictly inside `stmt`. No block is looked into.
std::vector<Stmt> children_of(const Stmt& stmt, StmtKind kind);

/// The buffers that a block reads and writes, numbered as TVM does: as declared, or else in order
/// of appearance. A view that the block declares counts as its source, and its temporaries do not
/// count. A block with an init does not read what it writes.
std::vector<Buffer> read_buffers(const Stmt& block);
std::vector<Buffer> written_buffers(const Stmt& block);

/// The buffer that an Alloc or a View declares; else undefined.
Buffer declared_buffer(const Stmt& stmt);
/// The path to the Alloc or View of `buffer`; empty for a parameter.
Path path_to_declaration(const Function& function, const Buffer& buffer);
/// Whether the caller sees the storage of `buffer`: it is in a parameter or in a result.
bool escapes(const Function& function, const Views& views, const Buffer& buffer);

template <class Items, class Item>
bool contains(const Items& items, const Item& item) {
  for (const auto& other : items) {
    if (std::equal_to<Item>()(other, item)) return true;
  }
  return false;
}

}  // namespace loopwright
