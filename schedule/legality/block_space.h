#pragma once

#include <span>
#include <vector>

#include "arith/access/footprint.h"
#include "schedule/legality/ordering.h"

namespace loopwright {

/// A block apart from the loops that now run it: one loop, its axis, for each iterator, over that
/// iterator's domain. A point is a value of the iterators that are not labelled as reducing.
class BlockSpace {
 public:
  BlockSpace(const Stmt& block, const Views& views);

  const Stmt& block() const { return block_; }
  const std::vector<AccessLoop>& axes() const { return axes_; }
  /// The block in the loops of its axes.
  const Stmt& nest() const { return nest_; }
  /// Those of nest(), of the buffers from outside. Their first loops are the axes.
  const std::vector<Access>& accesses() const { return accesses_; }

  /// `expr` with `values` for the axes.
  Expr at(const Expr& expr, std::span<const Expr> values) const;

  /// For each axis, its value in the runs where `access`, one of accesses(), touches `element`.
  /// It is undefined where the element is not proved to determine it.
  std::vector<Expr> invert(Analyzer& analyzer, const Access& access,
                           std::span<const Expr> element) const;

  /// Why the points cannot be computed on their own and any number of times, if they cannot: two
  /// of them conflict, or one reads what it has not written in a buffer that it writes.
  std::optional<Error> obstacle_to_recomputing(Analyzer& analyzer) const;

 private:
  bool has_bare_points(std::span<const Access> accesses) const;

  Stmt block_;
  std::vector<AccessLoop> axes_;
  Stmt nest_;
  std::vector<Access> accesses_;
};

/// The values that other accesses call for, on each axis of a block.
class AxisDemands {
 public:
  explicit AxisDemands(const BlockSpace& space);

  /// Each run of `access` calls for `values`, which come from BlockSpace::invert().
  void add(const Access& access, std::span<const Expr> values);

  /// Whether some access, or every one, leaves the value of the axis open.
  bool is_ever_open(size_t axis) const { return axes_[axis].open || is_always_open(axis); }
  bool is_always_open(size_t axis) const { return axes_[axis].values.empty(); }
  /// Of the values that are called for, counted from the start of the axis.
  Hull hull(Analyzer& analyzer, size_t axis) const;

 private:
  struct Axis {
    Expr start;
    Buffer line;  ///< Its elements stand for the values.
    std::vector<Access> values;
    bool open = false;
  };
  std::vector<Axis> axes_;
};

/// The runs of a block within a statement around it, as accesses of a buffer that is indexed by the
/// iterators. Coverage and dependence analysis then answer questions about the runs themselves.
class BlockRuns {
 public:
  explicit BlockRuns(const BlockSpace& space);

  /// `path` goes from that statement to the block, or to a copy with other bindings.
  Access runs(std::span<const Stmt> path) const;
  /// The runs of its init, those for an empty reduction included.
  std::vector<Access> inits(std::span<const Stmt> path) const;

  /// The conditions on the axes under which the block runs there. Refuses if they are not found.
  std::vector<Expr> conditions(Analyzer& analyzer, std::span<const Stmt> path) const;

  /// Refuses unless the block's runs there, whose accesses are `accesses`, give what running each
  /// once in the order of the axes gives.
  void check_axis_order(Analyzer& analyzer, std::span<const Stmt> path,
                        std::span<const Access> accesses) const;

 private:
  std::vector<Access> marks(std::span<const Stmt> path, bool in_init) const;

  const BlockSpace& space_;
  Buffer marks_;
};

}  // namespace loopwright
