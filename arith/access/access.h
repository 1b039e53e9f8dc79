#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

namespace loopwright {

/// A variable that an access ranges over.
struct AccessLoop {
  Var var;
  Range range;
  Thread thread = Thread::none;
};

/// One place where some code reads or writes, for all the times that it runs. Its expressions are
/// pure, and use only its own loops and unknowns and the variables from outside that code: the
/// iterators of blocks and the pure lets inside are replaced by their values.
struct Access {
  Buffer buffer;  ///< The owner, never a view.
  std::vector<Expr> indices;
  bool write = false;

  /// The loops around it inside the code, outermost first. A launch's axes count as loops.
  std::vector<AccessLoop> loops;
  /// What it ranges over within one run: the elements of a region, or the lanes of a vector.
  std::vector<AccessLoop> elements;
  /// Variables that stand for values read from data, anew at each run.
  std::vector<Var> unknowns;
  /// It runs only where these hold.
  std::vector<Expr> conditions;
  /// It surely touches each of those elements. Otherwise they only include what it touches.
  bool certain = true;
  /// It is made through a pointer, so its indices cannot be rewritten.
  bool opaque = false;
  /// It is part of a block's init.
  bool in_init = false;
  /// Set for both the read and the write of an update `x = x op y`, where `op` is associative and
  /// commutative and `y` does not read the buffer. Two such updates with one `op` commute.
  std::optional<Op> reduction;

  /// Of two accesses in one iteration of their common loops, the lower runs first.
  int order = 0;
  Stmt stmt;   ///< The statement that makes it.
  Stmt block;  ///< The innermost block around it inside the code, if any.
};

/// Every access of `body`, in order; only those of the owner `only` if that is defined. An init is
/// there once for its usual run and, if a reduction loop may be empty, again for that case. A
/// pointer stands for the regions that the nearest block with declared regions gives its buffer,
/// or else for all of the buffer, read and written.
std::vector<Access> collect_accesses(const Body& body, const Views& views, const Buffer& only = {});

/// An access with new variables for its loops, elements and unknowns: one run of it, which a query
/// can set against another run.
Access fresh_instance(const Access& access);

/// `access` with values in place of variables. Those of its own loops are dropped from its lists,
/// and their ranges become conditions.
Access substitute(const Access& access, const Substitution& values);

/// Whether its indices, conditions or ranges use `var`.
bool uses(const Access& access, const Var& var);

/// Whether two accesses from one collect_accesses() touch the same elements in the same iterations.
bool same_elements(const Access& a, const Access& b);

/// How many outermost loops two accesses from one collect_accesses() share.
size_t common_loops(const Access& a, const Access& b);

/// The owners that a statement reads and writes, in order of first access. It is much cheaper than
/// collecting the accesses.
struct Effects {
  std::vector<Buffer> reads;
  std::vector<Buffer> writes;
  /// It calls an extern function, which may also have effects that no buffer shows.
  bool calls_extern = false;
};
Effects effects_of(const Stmt& stmt, const Views& views);

/// The operator `op` if `store` is `x = x op y` as Access::reduction describes.
std::optional<Op> reduction_of(const Store& store, const Views& views);

}  // namespace loopwright
