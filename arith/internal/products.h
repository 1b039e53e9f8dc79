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

#include "loopwright/arith/internal/knowledge.h"
#include "loopwright/arith/internal/model.h"

namespace loopwright::arith {

class ProductLemmas {
 public:
  /// `tests` are the problem's linear constraints, whether they are required or only mentioned.
  ProductLemmas(Knowledge& knowledge, const Model& model,
                std::span<const ConditionNode* const> tests);

  /// A true statement that the model's point breaks. May throw GiveUp.
  std::optional<Condition> violated(Budget& budget);

 private:
  struct Factor {
    Linear value;
    Span range;
  };
  struct Pair {
    Factor a;
    Factor d;
    Linear product;
  };

  std::vector<Linear> cofactors(AtomId shared, std::span<const ConditionNode* const> tests);
  void add_pairs(const Linear& d, std::span<const Linear> candidates);

  Knowledge& knowledge_;
  Terms& terms_;
  const Model& model_;
  std::vector<Pair> pairs_;
};

}  // namespace loopwright::arith
