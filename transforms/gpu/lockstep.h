#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "arith/access/lockstep_order.h"
#include "transforms/gpu/invariance.h"

// A function means what it gives when its loops run one iteration after another. The threads of a
// block, with barriers wherever they help, run in lockstep instead: all finish one statement before
// any starts the next. Thread blocks run in no order. This file proves that the results agree.

namespace loopwright::gpu {

/// Whether `access` is part of an update `x = x op y` in which every iteration of `loop` has the
/// same x.
bool reduces_across(const Access& access, const Var& loop);

/// What the threads of one kernel do with the statements of a region.
class Lockstep {
 public:
  /// The nodes of `region` are distinct, and none of its temporaries is global.
  Lockstep(Analyzer& analyzer, const Body& region, const Views& views,
           std::vector<LaunchAxis> axes);

  /// Throws Error(refused) unless the threads give the sequential result. The exception is a shared
  /// buffer that each thread fills for itself: that is returned, and should be made local.
  std::optional<Buffer> check() const;

  const std::vector<LaunchAxis>& axes() const { return axes_; }
  /// Whether the iterations of a bound loop around `stmt` differ in what it does.
  bool varies(const Stmt& stmt, const Var& loop) const { return !loops_.at(loop).holds(stmt); }
  /// Whether one thread along `axis` runs `stmt` for all, where no loop tells them apart.
  bool runs_once_along(const Stmt& stmt, Thread axis) const;
  /// The thread axes across which a store reduces.
  std::vector<Thread> reduction_axes(const Stmt& stmt) const;

 private:
  void check_nesting(const Stmt& loop) const;
  void check_mixed_writes() const;
  std::optional<Buffer> check_thread_loop(const Stmt& loop) const;
  void check_blocks() const;
  void check_on_chip(std::span<const Stmt> lifetime) const;
  bool is_own_value(const Access& read, std::span<const Stmt> lifetime, Thread axis) const;
  std::optional<size_t> spreading_loop(const Access& access, Thread axis) const;
  Expr apart(const Access& a, const Access& first, const Access& b, const Access& second,
             Thread axis) const;

  Analyzer& analyzer_;
  const Body& region_;
  const Views& views_;
  std::vector<LaunchAxis> axes_;
  std::vector<Access> accesses_;
  std::unordered_map<const void*, std::vector<const Access*>> writes_;  ///< By statement.
  std::unordered_map<Var, Invariance> loops_;
  std::unordered_map<Buffer, std::vector<Var>> private_to_;  ///< The bound loops around an Alloc.
};

}  // namespace loopwright::gpu
