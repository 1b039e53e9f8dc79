#pragma once

#include <string>
#include <vector>

#include "transforms/safety/early_check.h"
#include "transforms/safety/needs.h"

namespace loopwright::safety {

/// Decides how each limit is kept: by a proof, a refusal, a fact for the call to check, a check
/// before a loop, or a check at the access.
class Enforcer {
 public:
  Enforcer(const Function& function, const Target& target, Trail& trail)
      : function_(function), target_(target), trail_(trail), needs_(function) {}

  struct Guard {
    /// The access may be made only where this holds. Evaluating it reports a failure.
    Expr test = true;
    /// The limits that the analyzer can take for granted only behind the checks.
    Expr checked = true;
    /// Indices whose values are in variables already. The passes know more of an access with those.
    std::vector<std::pair<Expr, Var>> held = {};

    std::vector<Expr> with_held(std::vector<Expr> indices) const;
  };
  /// For limits at the end of the trail. The guard is to stand where the trail had `from` steps.
  /// `subject` gives the access, as `the read of A[i] in block "B"`.
  Guard enforce(std::span<const Limit> limits, size_t from, Callback<std::string()> subject,
                const Location& location);

  /// What is left of a check that the program states.
  Expr enforce_stated(const Limit& limit, const CheckSite& site);

  /// The checks that go before `loop`.
  Body take_checks_before(const Stmt& loop);
  const Needs& needs() const { return needs_; }

 private:
  void enforce_unproved(const Limit& limit, size_t from, const CheckSite& site, Guard& guard);
  /// Whether the limit now holds in every call that is accepted.
  bool settle_before_the_call(const Limit& limit, const CheckSite& site);
  /// The condition on the sizes and scalars for the limit, in its plainest form; or undefined.
  Expr fact_for(const Limit& limit, const Mishap& mishap, const Expr& exact);
  Expr test_in_place(const Limit& limit, size_t from, const CheckSite& site);

  const Function& function_;
  const Target& target_;
  Trail& trail_;
  Needs needs_;
  std::vector<EarlyCheck> early_;
};

}  // namespace loopwright::safety
