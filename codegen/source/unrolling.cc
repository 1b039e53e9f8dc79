#include "codegen/source/unrolling.h"

#include <algorithm>

#include "ir/traverse.h"

namespace loopwright {
namespace {

int64_t copies_of(const Unrolling& limits, const For& loop, int64_t body_size) {
  if (loop.kind != LoopKind::unrolled) return 1;
  const int64_t wanted =
      std::clamp<int64_t>(loop.range.extent.as_int().value_or(1), 1, limits.max_copies);
  return wanted > limits.max_statements / std::max<int64_t>(body_size, 1) ? 1 : wanted;
}

/// The statements that `body` has once the compiler has unrolled it.
int64_t unrolled_size(const Unrolling& limits, const Body& body) {
  int64_t total = 0;
  for (const Stmt& stmt : body) {
    int64_t inner = 0;
    for_each_child(
        stmt, [](const Expr&) {},
        [&](const Body& child) { inner += unrolled_size(limits, child); });
    const For* loop = stmt.as<For>();
    total += loop != nullptr ? inner * copies_of(limits, *loop, inner) : inner + 1;
  }
  return total;
}

}  // namespace

int64_t Unrolling::copies(const For& loop) const {
  return loop.kind == LoopKind::unrolled ? copies_of(*this, loop, unrolled_size(*this, loop.body))
                                         : 1;
}

}  // namespace loopwright
