#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/analysis/view.h"

namespace loopwright::storage {

/// The memory of the buffers of storage types, seen as bytes.
class Bytes {
 public:
  Bytes(const Function& function, const Views& views);

  /// All the storage of the owner of `buffer`.
  const Buffer& plain(const Buffer& buffer) const { return of(buffer).plain; }
  /// The same bytes under another name, for code in which threads share them.
  const Buffer& contended(const Buffer& buffer) const { return of(buffer).contended; }
  bool is_on_device(const Buffer& buffer) const { return of(buffer).on_device; }

  /// `body`, with the two declared after each owner. A temporary is allocated as its bytes. The
  /// views that nothing needs are left out.
  Body declared_in(const Body& body) const;

 private:
  struct Names {
    Buffer plain;
    Buffer contended;
    bool on_device = false;
    bool is_allocated = false;  ///< `plain` is, in the owner's place.
  };

  const Names& of(const Buffer& buffer) const { return names_.at(views_.owner(buffer)); }
  void add(const Buffer& buffer, const std::unordered_map<Buffer, Storage>& allocated);
  Body views_of(const Buffer& owner) const;
  Body without_unused_views(Body body) const;

  const Function& function_;
  const Views& views_;
  std::unordered_map<Buffer, Names> names_;
  std::unordered_set<Buffer> own_;
};

}  // namespace loopwright::storage
