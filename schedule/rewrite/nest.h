#pragma once

#include <span>
#include <vector>

#include "arith/access/footprint.h"

namespace loopwright {

/// New loops for a block, named ax0, ax1 and so on, and the values that they give its iterators.
class Nest {
 public:
  /// Without `keep_unit_loops`, no loop of one iteration is made.
  explicit Nest(bool keep_unit_loops = true) : keep_unit_loops_(keep_unit_loops) {}

  /// The next iterator takes all of `domain`.
  void add_whole(const Range& domain);
  /// The next iterator takes the part of `domain` that is in `hull`, which counts from its start.
  void add_part(Analyzer& analyzer, const Range& domain, const Hull& hull);
  /// The next iterator has this value, where that is in `domain`.
  void add_value(const Range& domain, const Expr& value);
  /// Adds loops and guards that visit the elements of `access`, and returns the element's indices.
  /// They may visit more: a loop that the indices do not use is left out with its conditions.
  std::vector<Expr> mirror(const Access& access);
  void guard(const Expr& condition) { guards_.push_back(condition); }

  const std::vector<Expr>& values() const { return values_; }

  /// The loops around `block`, whose bindings and predicate are replaced. No guard is left that the
  /// analyzer's facts decide.
  Stmt around(Analyzer& analyzer, const Stmt& block) const;

 private:
  Expr add_loop(const Expr& extent);

  bool keep_unit_loops_;
  std::vector<AccessLoop> loops_;
  std::vector<Expr> values_;
  std::vector<Expr> guards_;
};

/// What takes the place of the first statement of `path`, when `replacement` takes that of its
/// last.
Body replaced(std::span<const Stmt> path, const Body& replacement);
/// The same when its last is removed, with the loops and branches that are then empty.
Body removed(std::span<const Stmt> path);
/// `parent` with `body` in place of the body that holds `child`.
Stmt with_body_of(const Stmt& parent, const Stmt& child, const Body& body);

/// `function` with `body` in place of the one that holds the end of `path`, and with `temporaries`
/// declared in the block around it.
Function with_temporaries(const Function& function, std::span<const Stmt> path, const Body& body,
                          const std::vector<Buffer>& temporaries);

/// Refuses unless `code`, made from the last statement of `path`, can stand outside the first: it
/// uses no variable or buffer that is declared on the way.
void check_stands_outside(std::span<const Stmt> path, const Stmt& code);

}  // namespace loopwright
