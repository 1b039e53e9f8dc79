#pragma once

#include <optional>
#include <span>
#include <vector>

#include "schedule/legality/block_space.h"
#include "schedule/rewrite/nest.h"

namespace loopwright {

/// A block's move from one statement of a body into another. All that changes happens within one
/// run of that body, so the analyzer and every check here range over the two statements only.
///
/// A move keeps the result if the block's runs are the same, in an equivalent order, and no access
/// that it passes conflicts with one of its own.
class Motion {
 public:
  /// `from` is the path to the block, and `to` to a statement of the same scope that does not hold
  /// it. Refuses if the block cannot be taken from its loops.
  Motion(const Function& function, const Views& views, Path from, Path to);
  Motion(const Motion&) = delete;
  Motion& operator=(const Motion&) = delete;

  const Function& function() const { return function_; }
  const Views& views() const { return views_; }
  const Path& from() const { return from_; }
  const Path& to() const { return to_; }
  const Block& block() const;
  /// The position in both paths of the two statements.
  size_t depth() const { return depth_; }
  bool is_forward() const { return source_ < destination_; }
  const BlockSpace& space() const { return space_; }
  /// Knows what holds in the body.
  Analyzer& analyzer() { return analyzer_; }
  /// What the block touches now.
  const std::vector<Access>& accesses() const { return old_site_.own; }
  const std::optional<Error>& obstacle_to_recomputing() const { return obstacle_; }

  /// Under which the block runs, for those values of its iterators.
  Expr condition(std::span<const Expr> values) const;

  /// The function without the block at its old place, and with `arrival` for the last of `to`.
  Function moved(const Body& arrival) const;

  /// Refuses if the block conflicts with what it passes before it enters the other statement.
  void check_departure();
  /// For a function from moved(), where the block now computes only what is needed: refuses if
  /// something there writes, before the block runs, an element that the block touches.
  void check_later_arrival(const Function& result);
  /// For such a function where the block now runs earlier: refuses unless it has all its runs, and
  /// conflicts with nothing that comes after one.
  void check_earlier_arrival(const Function& result);

 private:
  std::span<const Stmt> own_part(const Path& path) const { return std::span(path).subspan(depth_); }
  std::span<const Stmt> between() const;
  Body declarations_needed() const;
  Path plain_nest();
  bool is_order_free() const;
  void check_same_inits(std::span<const Stmt> path);

  const Function& function_;
  const Views& views_;
  Path from_;
  Path to_;
  size_t depth_;
  size_t source_;  ///< The positions of the two statements in the body.
  size_t destination_;
  Analyzer analyzer_;
  BlockSpace space_;
  BlockRuns runs_;
  Aliases storage_;
  Site old_site_;
  std::vector<Expr> conditions_;
  std::optional<Error> obstacle_;
};

/// Where in the body of `loop` a block goes: after the statements that write its inputs, and before
/// those that use its outputs. `index` is that of compute_at.
size_t insertion_point(const Motion& motion, const For& loop, int64_t index);
/// The loop at the end of the motion's `to`, with `nest` at that place in its body.
Stmt with_inserted(const Motion& motion, size_t position, const Stmt& nest);

}  // namespace loopwright
