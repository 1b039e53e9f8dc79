#pragma once

// Lemmas about products, which the solver sees as independent columns.
//
// All have one form: if A >= s and D >= t then (A - s) * (D - t) >= 0, or the same with either
// sign turned. Multiplied out, that is linear in the monomials. D is a factor that several
// monomials share, and A is what multiplies it in one constraint, or the difference of two such.
// For i * n + j == p * n + q with j and q in [0, n), D is n and A is i - p: if A >= 1 then
// A * n >= n, which no q - j can make up. That argument is all that fuse and split need.

#include <optional>
#include <span>
#include <vector>

#include "arith/solver/model.h"
#include "arith/terms/knowledge.h"

namespace loopwright::arith {

class ProductLemmas {
 public:
  /// The premise `sign * (x - at) >= 0`; with sign 0, `x == 0`, which makes the product 0.
  struct Side {
    int64_t at;
    int sign;
    bool certain;  ///< Intervals prove it.
  };
  /// How likely a lemma is to matter, the likeliest first.
  enum class Rank : uint8_t {
    constrained,  ///< A row constrains its A.
    digits,       ///< Its A compares digits.
    digit_and_size,
    certain,  ///< It needs no split.
    other,
    useless,  ///< It has a monomial that nothing else mentions.
  };
  struct Lemma {
    size_t pair;
    Side a;
    Side d;
    Rank rank;
  };

  /// `tests` are the problem's linear constraints, whether they are required or only mentioned.
  ProductLemmas(Knowledge& knowledge, const Model& model,
                std::span<const ConditionNode* const> tests);

  /// A few true statements that the model's point breaks, the most promising first. Only the
  /// monomials in the tests and in `rows` are worth a split. May throw GiveUp.
  std::vector<Lemma> violated(std::span<const Row> rows, Budget& budget);
  /// The disjuncts of a lemma: a premise fails, or the conclusion holds.
  Alternatives clause(const Lemma& lemma);

 private:
  struct Factor {
    Linear value;
    Span range;
  };
  struct Pair {
    Factor a;
    Factor d;
    Linear product;
    Rank rank;
  };

  std::vector<Linear> cofactors(AtomId shared, std::span<const ConditionNode* const> tests);
  Rank rank_of(const Linear& a) const;
  void add_violated(size_t index, Rank rank, std::vector<Lemma>& lemmas) const;
  void add_pairs(const Linear& d, std::span<const Linear> candidates);

  Knowledge& knowledge_;
  Terms& terms_;
  const Model& model_;
  std::vector<Pair> pairs_;
  std::vector<bool> tested_;  // By column.
};

}  // namespace loopwright::arith
