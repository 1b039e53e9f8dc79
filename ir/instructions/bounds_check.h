#pragma once

#include <optional>

#include "ir/function.h"
#include "runtime/call/check_site.h"

// The intrinsics that check an index while a program runs.

namespace loopwright {

/// A call of `in_bounds`: whether 0 <= index < extent. If not, the call of the program will fail.
struct BoundsCheck {
  Expr index;
  Expr extent;
  CheckSite site;

  Expr call() const;
  /// Nothing if `expr` is something else. Throws if its arguments have the wrong form.
  static std::optional<BoundsCheck> of(const Expr& expr);
};

/// Ends the call of the program, after a check has failed.
Stmt stop_statement();
bool is_stop(const Stmt& stmt);

/// The distinct sites of the checks in `code`, in order.
CheckSites check_sites(const Stmt& code);
/// Equal for sites that count as one.
std::string key_of(const CheckSite& site);

}  // namespace loopwright
