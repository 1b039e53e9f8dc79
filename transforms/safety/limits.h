#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "ir/analysis/view.h"
#include "transforms/safety/trail.h"

// What must hold for a box of a buffer to lie in the storage that it names, through any views.

namespace loopwright::safety {

/// `index` must be at least 0 and less than `extent`, wherever `when` holds.
struct Limit {
  Expr index;
  Expr extent;
  Expr when = true;
  Buffer buffer = {};  ///< Whose extent it is; undefined for the domain of an iterator.
  int dimension = 0;   ///< Or kStorage.

  static constexpr int kStorage = -1;
  Expr holds() const;
};

class Limits {
 public:
  explicit Limits(const Views& views) : views_(views) {}

  /// Spares the accesses through a strided view a test of their own, if all of it is proved to lie
  /// in its storage. `trail` leads to its declaration.
  void declare(const View& view, Trail& trail);

  std::vector<Limit> of(const Region& region) const;
  /// For an `address` or a `pointer`. Unless it must point at an element, it may point at the end.
  std::vector<Limit> of_pointer(const Expr& pointer, bool at_element) const;

 private:
  /// The limits of a box of a strided view, in its storage.
  void add_span(const View& view, const std::vector<Range>& box, const Expr& when,
                std::vector<Limit>& limits) const;
  Limit in_storage(const Buffer& buffer, const Expr& position, const Expr& when) const;

  const Views& views_;
  std::unordered_set<Buffer> inside_storage_;
};

}  // namespace loopwright::safety
