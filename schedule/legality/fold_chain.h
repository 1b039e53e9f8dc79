#pragma once

#include <optional>
#include <span>
#include <vector>

#include "arith/analyzer.h"
#include "arith/reducer/repair.h"
#include "schedule/legality/formula.h"

// A reduction and the blocks that feed it, read as formulas. Each is one store in a plain nest, so
// a load of what it writes is its value at those indices, whatever the layout between them.

namespace loopwright {

/// A reduction over axes of its own that gives a value for each step of the chain, as a product
/// gives scores.
struct StepReduction {
  Fold fold;
  std::vector<std::pair<Var, Range>> axes;
};

class FoldChain {
 public:
  /// Takes in `others`, and every block through which one of its reductions feeds `last` or another
  /// of them. One that does not feed `last` must fold the same values. Refuses unless they are
  /// plain nests of one body, and can all run in the place of the one that stands last.
  FoldChain(const Function& function, const Views& views, const Path& last,
            std::span<const Path> others);

  /// The iterator that the last block reduces over.
  const BlockIter& step() const { return step_; }
  /// Over the last block's iterators, each after those that it uses. The last is that block's own.
  const std::vector<Fold>& folds() const { return folds_; }
  const std::vector<StepReduction>& step_reductions() const { return step_reductions_; }
  /// The step, and the results of the step reductions.
  std::vector<Var> varying() const;

  /// A result that the fused nest has to store.
  struct Output {
    size_t fold;
    Stmt block;
    Expr element;
  };
  const std::vector<Output>& outputs() const { return outputs_; }

  /// The function with `nests` in the place of the members, and without what they make needless.
  Function replaced_by(const Body& nests, const std::vector<Buffer>& temporaries) const;

 private:
  enum class Fate : uint8_t { stays, goes, follows };
  /// A statement of the body.
  struct Entry {
    Stmt stmt;
    std::vector<Buffer> reads;
    std::vector<Buffer> writes;
    Stmt block = {};  ///< Only of a member, as is the formula.
    std::optional<Formula> formula = {};
    std::vector<std::pair<Expr, Var>> instances = {};  ///< The elements that stand for results.
    bool is_used = false;
    Fate fate = Fate::stays;
  };

  size_t position_of(const Path& path) const;
  std::optional<size_t> last_writer(size_t before, const Buffer& owner) const;
  void admit(size_t at);
  void admit_between(std::vector<bool> is_fed);
  Expr expand(size_t reader, const Expr& expr);
  Expr value_of(size_t writer, const std::vector<Expr>& indices);
  Var add_reduction(size_t at, Substitution values, const Expr& element);
  Substitution values_at(size_t at, std::span<const Expr> indices) const;
  void add_sibling(size_t at);
  void match_instances(size_t reader, const Expr& expr, Substitution& found) const;
  void check_choices(const Expr& expr);
  std::string needed_by(size_t at) const;
  void decide_fates();
  void add_output(size_t at, const std::string& reader);
  void defer_readers();

  const Function& function_;
  const Views& views_;
  Path top_;  ///< To the last block's outermost loop.
  Analyzer analyzer_;
  std::vector<Entry> entries_;
  size_t last_ = 0;
  size_t place_ = 0;  ///< Of the fused nest: that of the latest member.
  BlockIter step_;
  std::vector<Fold> folds_;
  std::vector<StepReduction> step_reductions_;
  std::vector<Output> outputs_;
  std::vector<std::pair<size_t, Buffer>> inputs_;  ///< What members read of no member, and where.
  std::vector<size_t> stored_;
};

}  // namespace loopwright
