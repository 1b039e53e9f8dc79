#include "ir/sizes.h"

#include <algorithm>

#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// The value of `size` at which `expr` is `target`; undefined if that cannot be read off.
Expr solve(const Expr& expr, const Var& size, const Expr& target) {
  if (expr.same_as(size)) return target;
  if (expr.op() != Op::add && expr.op() != Op::sub && expr.op() != Op::mul) return {};
  const bool left = uses(expr.operand(0), size);
  const Expr& inner = expr.operand(left ? 0 : 1);
  const Expr& other = expr.operand(left ? 1 : 0);
  if (uses(other, size)) return {};
  if (expr.op() == Op::add) return solve(inner, size, target - other);
  if (expr.op() == Op::mul) return solve(inner, size, target / other);
  return solve(inner, size, left ? target + other : other - target);
}

class SizeSearch {
 public:
  explicit SizeSearch(const Function& function) : function_(function), missing_(function.sizes) {}

  std::vector<SizeSource> run() {
    for (size_t param = 0; param < function_.params.size(); ++param) {
      const Var& scalar = function_.params[param].scalar;
      if (scalar.defined()) consider(scalar, SizeSource::Kind::scalar, param, 0, true);
    }
    // A size that stands alone is preferred: a product with a zero factor tells nothing.
    scan(true);
    for (size_t known = ~size_t{0}; known != found_.size();) {
      known = found_.size();
      scan(false);
    }
    return std::move(found_);
  }

 private:
  void scan(bool alone) {
    for (const auto kind : {SizeSource::Kind::extent, SizeSource::Kind::stride}) {
      for (size_t param = 0; param < function_.params.size(); ++param) {
        const Buffer& buffer = function_.params[param].buffer;
        if (!buffer.defined()) continue;
        const std::vector<Expr>& numbers =
            kind == SizeSource::Kind::extent ? buffer.shape() : buffer.info().strides;
        for (size_t at = 0; at < numbers.size(); ++at)
          consider(numbers[at], kind, param, at, alone);
      }
    }
  }

  void consider(const Expr& expr, SizeSource::Kind kind, size_t param, size_t at, bool alone) {
    const auto used = [&](const Var& size) { return uses(expr, size); };
    if (alone && expr.op() != Op::var) return;
    if (std::count_if(missing_.begin(), missing_.end(), used) != 1) return;
    const auto size = std::find_if(missing_.begin(), missing_.end(), used);
    const Var observed("observed");
    const Expr value = solve(expr, *size, observed);
    if (!value.defined()) return;
    found_.push_back({*size, kind, param, at, value, observed});
    missing_.erase(size);
  }

  const Function& function_;
  std::vector<Var> missing_;
  std::vector<SizeSource> found_;
};

}  // namespace

std::vector<SizeSource> size_sources(const Function& function) {
  return SizeSearch(function).run();
}

}  // namespace loopwright
