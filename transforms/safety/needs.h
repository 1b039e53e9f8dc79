#pragma once

#include <vector>

#include "arith/analyzer.h"
#include "transforms/safety/safety.h"

namespace loopwright::safety {

/// The conditions on a function's sizes and scalars that each call is to check.
class Needs {
 public:
  explicit Needs(const Function& function) : function_(function), facts_(function) {}

  /// Has every call meet `condition`, in exact arithmetic. Returns false, and asks for nothing, if
  /// it is undefined or no call could.
  bool require(const Expr& condition, const CheckSite& site);

  /// Knows the function's facts and the needs.
  Analyzer& facts() { return facts_; }
  /// The function with that root, and the needs among its facts.
  SafeFunction stated_with(const Stmt& root) const;

 private:
  void add(const Expr& fact, const CheckSite& site);

  const Function& function_;
  Analyzer facts_;
  std::vector<Need> needs_;
};

}  // namespace loopwright::safety
