#pragma once

#include <optional>
#include <span>
#include <vector>

#include "arith/solver/system.h"
#include "arith/terms/knowledge.h"
#include "ir/traverse.h"

namespace loopwright::arith {

/// `value in limits`, for a value made of parameters and quotients by constants.
struct Constraint {
  Linear value;
  Span limits;
};
using Case = std::vector<Constraint>;

/// A condition with some variables projected away, as a union of conjunctions.
class Cases {
 public:
  /// Throws GiveUp if that cannot be done exactly.
  Cases(std::span<const Var> hidden, const Expr& condition);

  const std::vector<Case>& all() const { return cases_; }
  Knowledge& knowledge() { return knowledge_; }
  /// In terms of the condition's own variables.
  Expr to_expr(const Linear& value);

 private:
  bool is_hidden(const Expr& expr) const;
  Expr name_parameters(const Expr& expr);
  void declare(Condition condition);
  void declare(const Linear& value);
  void enumerate(std::vector<Condition> pending, Case rows);
  System to_system(const Case& rows) const;
  void project_case(System system);

  std::span<const Var> hidden_;
  Knowledge knowledge_;
  Budget budget_;
  Substitution parameters_;  // Stand-ins for nonlinear parts that have no hidden variable.
  std::vector<AtomId> columns_;
  std::vector<Condition> definitions_;
  std::vector<Case> cases_;
};

}  // namespace loopwright::arith
