#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "arith/analyzer.h"
#include "ir/analysis/view.h"
#include "transforms/safety/mishap.h"

namespace loopwright::safety {

/// The loops, values and conditions between a function's root and one place in it, and an analyzer
/// that knows them. Unlike the facts of arith/access/facts.h, these include what is read from data.
///
/// Each step names its `scope`, the statement in which it holds. The analyzer takes identical loads
/// to be equal, so it is not told of those whose buffer the scope writes. An undefined scope writes
/// nothing.
class Trail {
 public:
  struct Step {
    enum class Kind : uint8_t { loop, value, condition };
    Kind kind;
    Var var = {};
    Range range = {};      ///< Of a loop.
    Expr expr = {};        ///< The value or the condition.
    Stmt loop = {};        ///< The For or the Launch.
    bool checked = false;  ///< A call in which the condition is false fails.
  };

  /// Forgets, when it is destroyed, the steps that were added during its life.
  class Frame {
   public:
    explicit Frame(Trail& trail) : trail_(trail), facts_(trail.analyzer_), size_(trail.size()) {}
    ~Frame() { trail_.steps_.erase(trail_.steps_.begin() + size_, trail_.steps_.end()); }

   private:
    Trail& trail_;
    Analyzer::Frame facts_;
    ptrdiff_t size_;
  };

  Trail(const Function& function, const Views& views) : views_(views), analyzer_(function) {}

  /// Adds the steps that lead from `stmt` into `body`, which is one of its own.
  void enter(const Stmt& stmt, const Body& body, const Stmt& scope);
  void add_loop(const Var& var, const Range& range, const Stmt& scope);
  void add_value(const Var& var, const Expr& value, const Stmt& scope);
  void add_condition(const Expr& condition, const Stmt& scope);
  void add_checked(const Expr& condition, const Stmt& scope);
  /// Tells the analyzer what follows from the steps, without making it one.
  void add_consequence(const Expr& condition, const Stmt& scope);

  size_t size() const { return steps_.size(); }
  const Step& operator[](size_t at) const { return steps_[at]; }

  /// Whether `condition` holds here.
  bool proves(const Expr& condition) { return analyzer_.proves(settled(condition, {})); }
  Expr simplify(const Expr& expr) { return analyzer_.simplify(expr); }
  bool depends_on_data(const Expr& expr) const;
  /// Whether `expr` loads from the storage that `buffer` is in.
  bool reads(const Expr& expr, const Buffer& buffer) const;
  /// Whether `stmt` may write a buffer that `expr` reads, or `expr` has an effect.
  bool may_change(const Expr& expr, const Stmt& stmt);

  /// `expr` with the values from step `from` on in place of their variables.
  Expr resolved(Expr expr, size_t from = 0) const;
  /// One lane of a vector, or a scalar as it is.
  Expr lane_of(const Expr& expr, const Expr& lane);
  /// The lanes of `index`, or else those of the conditions from step `from` on.
  int lanes_around(const Expr& index, size_t from = 0) const;
  /// The iterations that come here and in which `condition` holds, unless that depends on data.
  std::optional<Mishap> iterations_where(const Expr& condition);

 private:
  /// `expr` with new variables for what `scope` may change.
  Expr settled(const Expr& expr, const Stmt& scope);
  const std::unordered_set<Buffer>& written_by(const Stmt& stmt);

  const Views& views_;
  Analyzer analyzer_;
  std::vector<Step> steps_;
  std::unordered_set<Var> from_data_;
  /// The vector variables whose values can be evaluated again.
  std::unordered_map<Var, Expr> vectors_;
  /// Each entry holds its statement, which keeps the key unique.
  std::unordered_map<const void*, std::pair<Stmt, std::unordered_set<Buffer>>> written_;
};

}  // namespace loopwright::safety
