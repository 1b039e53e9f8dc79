#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "../ir/traverse.h"
#include "analyzer.h"

// What code reads and writes, and the three questions on which the legality of every step rests:
// can two runs touch one element, is every element that is read surely written, and which box is
// touched? Each is answered under the facts of an analyzer.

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
  /// Set if it is uncertain only because data decide whether a body around it runs.
  struct SureBody {
    int first = 0;  ///< The `order` of that body's first access, and of its last.
    int last = 0;
    Var loop = {};  ///< The innermost loop around that body, if any.
  };
  std::optional<SureBody> sure_within;
  /// It is made through a pointer or by a callee, so its indices cannot be rewritten.
  bool opaque = false;
  /// It is part of a block's init.
  bool in_init = false;
  /// Set for both the read and the write of an update `x = x op y`, where `op` is associative and
  /// commutative and `y` does not read the buffer. It names the reducer that the update is a step
  /// of, and two steps of one such reducer commute.
  std::optional<Op> reduction;
  /// That update is atomic.
  bool atomic = false;
  /// For the write of a unique store, and its reads of the same element: the `order` of that write.
  /// Two such runs that agree on the element and on the `round` are one run.
  std::optional<int> unique;
  std::vector<Expr> round;

  /// Of two accesses in one iteration of their common loops, the lower runs first.
  int order = 0;
  Stmt stmt;   ///< The statement that makes it.
  Stmt block;  ///< The innermost block around it inside the code, if any.
};

/// Every access of `body`, in order; only those of the owner `only` if that is defined. `body` is
/// code of `function`, or meant to be, and uses no other views than it has. A pointer stands for
/// the regions that a block declares for its buffer, or else for all of it, read and written.
std::vector<Access> collect_accesses(const Function& function, const Body& body,
                                     const Buffer& only = {});

/// How many outermost loops two accesses from one collect_accesses() share.
size_t common_loops(const Access& a, const Access& b);

// The facts that hold at a place.

/// Adds what holds in `body`, one of the bodies of `stmt`: a loop's range, a block's predicate,
/// bindings and domains, a branch's condition or its negation, or a launch's axes.
void enter_body(Analyzer& analyzer, const Stmt& stmt, const Body& body);

/// Adds what holds where the last statement of `path` starts. Its own facts are not among them.
void enter_path(Analyzer& analyzer, std::span<const Stmt> path);

// Conflicts.

/// Two runs of accesses that touch one element, at least one of them writing; or two accesses for
/// which that could not be ruled out.
struct Conflict {
  Access first;
  Access second;
  bool proved = false;
  /// As "iteration (i=0, j=1) writes B[1, 1], and iteration (i=1, j=0) reads it", or what could
  /// not be analysed.
  std::string description;
};

/// A condition on one run of each access. The arguments are instances with variables of their own,
/// whose loops line up with those of the accesses.
using Relation = Callback<Expr(const Access& first, const Access& second)>;

/// Looks for a run of `first` and a run of `second` that are in `relation` and conflict.
std::optional<Conflict> find_conflict(Analyzer& analyzer, const Access& first, const Access& second,
                                      Relation relation);

/// Whether two accesses commute wherever they meet: both read, or both are one kind of reduction.
bool always_commute(const Access& a, const Access& b);
/// Whether they may even run at the same time: both are atomic updates of one kind.
bool commute_atomically(const Access& a, const Access& b);

/// Whether the first `count` loops of one instance are at a lexicographically earlier iteration
/// than those of the other; and whether they are at the same one.
Expr earlier_iteration(const Access& first, const Access& second, size_t count);
Expr same_iteration(const Access& first, const Access& second, size_t count);

struct DependenceOptions {
  bool allow_reductions = false;  ///< Updates of one kind of reduction do not conflict.
  /// Asked only about buffers that have a conflict; true ignores those of that buffer.
  std::optional<Callback<bool(const Buffer&)>> ignore;
};

/// Looks for a conflict between two iterations of the loop at the end of `path`, for one iteration
/// of the loops around it. Buffers that are private to the loop do not count, nor do atomic updates
/// of one kind.
std::optional<Conflict> carried_conflict(const Function& function, std::span<const Stmt> path,
                                         const DependenceOptions& options = {});

// What accesses surely touch. A false answer means "not proved".

/// Whether every element that `wanted` may touch is surely touched by one of `given`, in any order.
/// The loops of each access are its own; the variables from outside are the same for all.
bool covers(Analyzer& analyzer, std::span<const Access> given, const Access& wanted);

/// Whether every element that `read` reads was surely written earlier by one of `accesses`. All
/// come from one collect_accesses().
bool written_before(Analyzer& analyzer, std::span<const Access> accesses, const Access& read);

/// Whether one run of some code writes every element of a buffer before it reads it, so that it
/// takes no value from before. `accesses` are all of that code's to that buffer. A temporary that
/// is used nowhere else is then private to that code.
bool self_contained(Analyzer& analyzer, std::span<const Access> accesses);

// The boxes that accesses touch. Each function takes accesses of one buffer, ranges over their own
// loops, and answers in the variables from outside, under the facts of the analyzer.

/// What accesses may touch in one dimension.
struct Hull {
  /// Every index touched is in [lower, upper]. These are as tight as can be found, so they may
  /// hold min, max and select. Where nothing is touched they mean nothing.
  Expr lower;
  Expr upper;
  /// A range that holds [lower, upper] and suits a loop: it ignores clamping at the edges, so that
  /// its start is plain and its extent is a constant where one bounds it. It may leave the buffer.
  Range tile;
  /// False if an index depends on data, or nothing better than the whole dimension could be proved.
  bool analysed = true;
};
Hull hull_of(Analyzer& analyzer, std::span<const Access> accesses, size_t dimension);
std::vector<Hull> hulls_of(Analyzer& analyzer, std::span<const Access> accesses);

}  // namespace loopwright
