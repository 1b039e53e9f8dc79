#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "../ir/function.h"

namespace loopwright {

/// The values that an integer or bool expression can take. A missing end is unbounded.
struct Bounds {
  std::optional<int64_t> min;
  std::optional<int64_t> max;
  bool exact = false;  ///< Both ends are reached, or truly unbounded.
  bool empty = false;  ///< The facts contradict each other.
};

/// Every value is `remainder` modulo `modulus`. A modulus of 0 means that it is `remainder`.
struct Congruence {
  int64_t modulus = 1;
  int64_t remainder = 0;
};

enum class Answer : uint8_t { no, yes, unknown };

/// Values of variables that satisfy the facts.
using Point = std::vector<std::pair<Var, int64_t>>;

struct Verdict {
  Answer answer = Answer::unknown;
  /// The counterexample if a proof's answer is no, and the solution if a search's is yes.
  Point point;
};

/// Answers questions about integer expressions under a stack of facts. It is exact for quasi-affine
/// expressions, within a budget of steps, and sound for all. Loads and calls are unknown values of
/// their type, and identical ones count as equal: do not keep a fact about a load across a write.
/// One analyzer serves one thread at a time.
class Analyzer {
 public:
  Analyzer();
  /// Knows that the function's sizes are at least 0, and its facts.
  explicit Analyzer(const Function& function);
  Analyzer(Analyzer&&) noexcept;
  Analyzer& operator=(Analyzer&&) noexcept;
  ~Analyzer();

  /// Forgets, when it is destroyed, the facts that were added during its life.
  class Frame {
   public:
    explicit Frame(Analyzer& analyzer);
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame();

   private:
    Analyzer& analyzer_;
    size_t mark_;
  };

  /// `var` lies in `range`, which is therefore not empty.
  void bind(const Var& var, const Range& range);
  /// `var` equals `value`. Simplifying keeps the variable.
  void define(const Var& var, const Expr& value);
  void assume(const Expr& condition);

  Bounds bounds(const Expr& expr);
  Congruence congruence(const Expr& expr);
  /// Whether `condition` holds at every point that satisfies the facts.
  Verdict prove(const Expr& condition);
  /// Whether prove() would answer yes. It is quicker, as it needs no counterexample.
  bool proves(const Expr& condition);
  /// Whether `condition` holds at some point that satisfies the facts.
  Verdict satisfy(const Expr& condition);
  /// An expression of the same type, and of the same value wherever the facts hold.
  Expr simplify(const Expr& expr);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace loopwright
