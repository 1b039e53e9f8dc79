#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/function.h"
#include "runtime/callback.h"
#include "schedule/value.h"

// A step copies and scans the body of the function that it is given, so on a whole model each would
// cost as much as the model is long. It is given an excerpt instead. Of
//
//     A = f(X);  B = g(A);  C = h(B, X);  D = k(C);  E = l(D)
//
// a step on B sees `A = f(X);  B = g(A);  C = h(B, X);  marker`. Call two statements of the root
// neighbours if both use some storage that the function writes. An excerpt has the statements that
// the step names, their neighbours, and the declarations that all those need. A marker stands for
// each run of the others, so that there is no doubt about where new statements go.
//
// What the step makes of it is taken only if every statement that it changed has all its neighbours
// in the excerpt, and the markers are as they were. Then nothing that was left out touches what a
// changed statement writes, or writes what it reads, and the step's proof holds of the whole.
// Otherwise the step runs again on more.

namespace loopwright {

class IndexedBody;
class Interface;
struct Excerpt;

/// A function that is being scheduled. Copies are cheap and independent.
class Draft {
 public:
  /// A function whose root has no more statements than `small` is always shown whole.
  Draft(Function function, size_t small);

  /// The function, or an excerpt of it.
  const std::shared_ptr<const Function>& shown() const { return shown_; }
  bool is_whole() const;
  /// Whether it stays whole, whatever it is asked to show.
  bool is_small() const;
  Function whole() const;
  /// Whether it has the loop or block.
  bool holds(const Value& handle) const;
  /// Whether something that is not shown may hold it.
  bool hides(const Value& handle) const;

  /// Shows at least the loops and blocks that `handles` stand for, and their neighbours.
  void show(std::span<const Value> handles);
  /// The same, and every reader of `input`.
  void show(std::span<const Value> handles, const Buffer& input);
  void show_whole();

  /// Whether a step that made `changed` of what is shown has seen all that it concerns.
  bool can_take(const Function& changed) const;
  /// Shows `handles` and what such a step has changed, with their neighbours.
  void show_more(std::span<const Value> handles, const Function& changed);
  /// Replaces what is shown. can_take() must hold.
  void take(Function changed);

  /// Whether the two differ only in what they show.
  bool is_comparable(const Draft& other) const {
    return excerpt_ == other.excerpt_ && (excerpt_ || (is_small() && other.is_small()));
  }
  /// Visits pairs of excerpts. Each statement that may have changed since `earlier` is in the
  /// second of some pair with its neighbours, and is not in the first. Stops if `stops` holds.
  bool any_change(const Draft& earlier,
                  Callback<bool(const Function& without, const Function& with)> stops) const;

 private:
  bool is_enough_for(std::span<const Value> handles) const;
  /// Whether all the neighbours of a statement that is shown are shown too.
  bool has_neighbours(const Stmt& stmt) const;
  /// Brings the index up to date, and returns the place of each statement shown, or 0 for a marker.
  /// An excerpt must be made afterwards.
  std::vector<uint64_t> store();
  void make_excerpt(std::vector<uint64_t> places, std::span<const Value> handles,
                    const Buffer& input, bool with_margin);

  size_t small_;
  std::shared_ptr<const Function> shown_;
  /// All but `shown_` are as they were when the excerpt was made. They are null until one is.
  std::shared_ptr<const IndexedBody> body_;
  std::shared_ptr<const Interface> interface_;
  std::shared_ptr<const Excerpt> excerpt_;  ///< Also null after show_whole().
  bool has_lets_ = false;
};

}  // namespace loopwright
