#include "ir/instructions/bounds_check.h"

#include <unordered_set>

#include "ir/instructions/intrinsic.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {

Expr BoundsCheck::call() const {
  const Location& place = site.location;
  return call_intrinsic(boolean, "in_bounds",
                        {index, extent, make_string(site.what),
                         make_string(place.file ? *place.file : ""), place.line, place.column});
}

std::optional<BoundsCheck> BoundsCheck::of(const Expr& expr) {
  if (!is_call_of(expr, IntrinsicKind::bounds_check)) return std::nullopt;
  const std::span<const Expr> x = expr.operands();
  if (x[0].type().lanes > 1 || x[1].type().lanes > 1 || x[2].op() != Op::string ||
      x[3].op() != Op::string || !x[4].as_int() || !x[5].as_int()) {
    throw Error(ErrorCode::invalid_program,
                "in_bounds takes an index, an extent, a message, a file, a line and a column");
  }
  Location place =
      Location::in(x[3].name(), static_cast<int>(*x[4].as_int()), static_cast<int>(*x[5].as_int()));
  if (x[3].name().empty()) place.file = nullptr;
  return BoundsCheck{to_index(x[0]), to_index(x[1]), {x[2].name(), std::move(place)}};
}

Stmt stop_statement() { return Evaluate{call_intrinsic(DType::none, "stop")}; }

bool is_stop(const Stmt& stmt) {
  const Evaluate* call = stmt.as<Evaluate>();
  return call != nullptr && is_call_of(call->value, IntrinsicKind::stop);
}

CheckSites check_sites(const Stmt& code) {
  CheckSites sites;
  if ((code.summary().flags & detail::Summary::kCheck) == 0) return sites;
  std::unordered_set<std::string> seen;
  walk_exprs(code, [&](const Expr& expr) {
    const std::optional<BoundsCheck> check = BoundsCheck::of(expr);
    if (check && seen.insert(key_of(check->site)).second) sites.push_back(check->site);
  });
  return sites;
}

std::string key_of(const CheckSite& site) { return site.what + '\0' + to_string(site.location); }

}  // namespace loopwright
