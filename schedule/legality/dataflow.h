#pragma once

#include <span>
#include <vector>

#include "arith/access/access.h"
#include "ir/nodes/sketch.h"

// Who reads and writes a buffer, judged by names alone. These skip the statements that do not
// mention it, so their cost follows the buffer's uses and not the size of the function.

namespace loopwright {

/// Some storage, under every name that views give it.
class Aliases {
 public:
  /// The storage of `buffers`, in the function whose root is `root`.
  Aliases(const Stmt& root, const Views& views, std::span<const Buffer> buffers);
  Aliases(const Stmt& root, const Views& views, const Buffer& buffer)
      : Aliases(root, views, std::span(&buffer, 1)) {}

  bool used_by(const Stmt& stmt) const { return may_be_used_by(stmt) && is_named_in(stmt); }
  bool read_by(const Stmt& stmt) const;
  bool written_by(const Stmt& stmt) const;

  /// The outermost blocks inside `stmt` that use it, and the statements outside any block that do:
  /// a loop or a branch counts if its own expressions use it.
  std::vector<Stmt> users_in(const Stmt& stmt) const;

 private:
  /// Inline, since it rules out nearly every statement of a long body.
  bool may_be_used_by(const Stmt& stmt) const {
    for (const SearchKey& key : keys_) {
      if (may_have(stmt, key)) return true;
    }
    return false;
  }
  bool is_named_in(const Stmt& stmt) const;
  void add_users(const Stmt& stmt, std::vector<Stmt>& users) const;
  bool any_among(const std::vector<Buffer>& owners) const;

  const Views& views_;
  std::vector<Buffer> names_;
  std::vector<SearchKey> keys_;  ///< Of the names.
};

/// For the block at the end of `path`: the earlier blocks of its scope that write what it reads,
/// and the later ones that read what it writes.
std::vector<Stmt> producers_of(std::span<const Stmt> path, const Views& views);
std::vector<Stmt> consumers_of(std::span<const Stmt> path, const Views& views);

}  // namespace loopwright
