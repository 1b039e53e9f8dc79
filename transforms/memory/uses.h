#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/analysis/pointers.h"
#include "ir/analysis/view.h"
#include "ir/traverse.h"

// Where storage is used, through views.

namespace loopwright {

/// For each owner, the positions of the statements of one body that use it or declare a view of it.
class Users {
 public:
  Users(const Body& body, const Views& views);

  /// In increasing order.
  std::span<const size_t> of(const Buffer& owner) const;
  /// Those statements, with the Lets among them: all that an analysis of `owner` needs of the body
  /// from position `start` on.
  Body slice(const Buffer& owner, size_t start = 0) const;

 private:
  const Body& body_;
  std::unordered_map<Buffer, std::vector<size_t>> positions_;
  std::vector<size_t> lets_;
};

/// Steps from `first` to `last`, both included.
struct Interval {
  int first = 0;
  int last = 0;
  bool meets(const Interval& other) const { return first <= other.last && other.first <= last; }
};

/// Numbers, in program order, the statements that use a buffer themselves, and gives each owner the
/// steps during which it may hold a value. A use in a loop that the owner is declared outside of
/// spans all of that loop.
class Timeline {
 public:
  struct Step {
    Stmt stmt;
    Stmt block;  ///< The innermost block around it inside the body, if any.
  };
  struct Life {
    Interval steps;
    Stmt first_use;
    Stmt last_use;
  };

  Timeline(const Body& body, const Views& views);

  const std::vector<Step>& steps() const { return steps_; }
  /// Null if the owner is never used.
  const Life* find(const Buffer& owner) const;

 private:
  class Builder;

  std::vector<Step> steps_;
  std::unordered_map<Buffer, Life> lives_;
};

/// The owners of the function's results.
std::vector<Buffer> returned_owners(const Function& function, const Views& views);

}  // namespace loopwright
