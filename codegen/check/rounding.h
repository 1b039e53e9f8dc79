#pragma once

#include <unordered_map>
#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/analysis/view.h"

namespace loopwright {

/// The distance from 1 to the next float; 0 for other types.
double epsilon_of(DType type);

/// How much a function of fixed sizes computes, and how far rounding may move its results.
class Rounding {
 public:
  explicit Rounding(const Function& function);

  /// How many nodes of expressions a call evaluates.
  double nodes() const { return nodes_; }
  /// Relative, over the stores that `buffer`'s values come through. Errors of random sign add up to
  /// the root of their number, so a store contributes a few roundings, and the root of how often it
  /// updates each element.
  double tolerance(const Buffer& buffer) const;
  /// The buffers that its values come from, at any remove. It is among them only if it is read.
  std::unordered_set<Buffer> sources(const Buffer& buffer) const;

 private:
  using Buffers = std::unordered_set<Buffer>;
  /// Where a value comes from.
  struct Origin {
    Buffers read;
    Buffers computed;  ///< Those that reach it through arithmetic, and not by being chosen.
    bool rounded = false;
    double narrowed = 0;  ///< The epsilon of a 16-bit type that a reduction's result is cast to.
    bool conditional = false;  ///< Of a statement: it may run less often than its loops say.
    void add(const Origin& other);
  };
  struct Flow {
    Buffers sources;
    double declarations = 1;
    double resets = 0;            ///< Stores that start an element anew.
    std::vector<double> updates;  ///< For each store that rounds, how often it updates.
    double elements = 1;
    double narrowed = 0;
  };

  double most(const Expr& extent);
  bool follows_a_reduction(const Origin& origin) const;
  Origin origin_of(const Expr& expr);
  void visit(const Stmt& stmt, double times, Origin control);
  void note_store(const Store& write, double times, const Origin& control);
  double chain_length(const Store& write);

  Analyzer analyzer_;
  Views views_;
  double nodes_ = 0;
  std::unordered_map<Expr, Origin> origins_;
  std::unordered_map<Buffer, Flow> flows_;
};

}  // namespace loopwright
