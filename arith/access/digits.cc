#include "arith/access/digits.h"

#include "ir/operators.h"

namespace loopwright {
namespace {

/// The greatest constant that an index divides the loop by, and that divides its extent; or 0.
int64_t radix_of(const Access& access, const AccessLoop& loop) {
  const int64_t extent = loop.range.min.is_constant(0) ? loop.range.extent.as_int().value_or(0) : 0;
  int64_t radix = 0;
  for (const Expr& index : access.indices) {
    walk(index, [&](const Expr& node) {
      if (node.op() != Op::floordiv && node.op() != Op::floormod) return;
      const int64_t divisor = node.operand(1).as_int().value_or(0);
      if (node.operand(0).same_as(loop.var) && divisor > 1 && divisor < extent &&
          extent % divisor == 0) {
        radix = std::max(radix, divisor);
      }
    });
  }
  return radix;
}

}  // namespace

std::optional<Access> with_loops_unfused(Analyzer& analyzer, const Access& access) {
  const Analyzer::Frame frame(analyzer);
  for (const AccessLoop& loop : access.loops) analyzer.bind(loop.var, loop.range);
  Access result = access;
  for (Expr& index : result.indices) index = analyzer.simplify(index);
  for (size_t at = 0; at < result.loops.size();) {
    const AccessLoop loop = result.loops[at];
    const int64_t radix = radix_of(result, loop);
    if (radix == 0) {
      ++at;
      continue;
    }
    const AccessLoop high = {Var("high"), {0, loop.range.extent / radix}};
    const AccessLoop low = {Var("low"), {0, radix}};
    analyzer.bind(high.var, high.range);
    analyzer.bind(low.var, low.range);
    result.loops[at] = high;
    result.loops.insert(result.loops.begin() + static_cast<ptrdiff_t>(at) + 1, low);
    result = substitute(result, {{loop.var, high.var * radix + low.var}});
    for (Expr& index : result.indices) index = analyzer.simplify(index);
  }
  if (result.loops.size() == access.loops.size()) return std::nullopt;
  return result;
}

}  // namespace loopwright
