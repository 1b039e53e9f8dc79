#include "transforms/memory/window.h"

#include "arith/access/footprint.h"
#include "ir/operators.h"
#include "transforms/loops/bodies.h"

namespace loopwright {
namespace {

/// A constant above this, such as the range of an int32 read from data, is no use by itself as the
/// extent of a dimension that is declared symbolic.
constexpr int64_t kMaxBlindExtent = 1 << 16;

/// The commonest case, which needs no solver: a plain loop runs over the whole dimension.
bool plainly_whole(const Access& access, size_t dimension) {
  if (!access.conditions.empty()) return false;
  return std::any_of(access.loops.begin(), access.loops.end(), [&](const AccessLoop& loop) {
    return loop.var.same_as(access.indices[dimension]) && loop.range.min.is_constant(0) &&
           identical(loop.range.extent, access.buffer.shape()[dimension]);
  });
}

bool uses_only(const Expr& expr, std::span<const Var> allowed) {
  const std::vector<Var> vars = free_vars(expr);
  return expr.is_pure() && std::all_of(vars.begin(), vars.end(),
                                       [&](const Var& var) { return uses_any(var, allowed); });
}

bool fits(Analyzer& analyzer, std::span<const Access> accesses, size_t dimension,
          const Range& range) {
  return std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
    const Analyzer::Frame frame(analyzer);
    enter_access(analyzer, access);
    return analyzer.proves(in_range(access.indices[dimension], range));
  });
}

std::optional<Window> anchored(Analyzer& analyzer, std::span<const Access> accesses,
                               size_t dimension, const Hull& hull, const Expr& extent) {
  for (const Expr& origin : {hull.tile.min, hull.lower}) {
    if (fits(analyzer, accesses, dimension, {origin, extent})) return Window{extent, origin};
  }
  return std::nullopt;
}

/// Where no constant bounds the footprint, an expression in the sizes still may.
WindowSearch symbolic_window(Analyzer& analyzer, std::span<const Access> accesses, size_t dimension,
                             std::span<const Var> sizes) {
  const Expr& declared = accesses[0].buffer.shape()[dimension];
  const Hull hull = hull_of(analyzer, accesses, dimension);
  if (!hull.analysed) return {.unbounded = true};
  for (const Expr& extent : {analyzer.simplify(hull.upper - hull.lower + 1), hull.tile.extent}) {
    if (!uses_only(extent, sizes) || analyzer.proves(extent >= declared)) continue;
    // The buffer may be allocated further out, where the facts of this place do not hold.
    Analyzer anywhere;
    for (const Var& size : sizes) anywhere.assume(size >= 0);
    const Expr count = anywhere.proves(extent >= 0) ? extent : max(extent, 0);
    if (auto window = anchored(analyzer, accesses, dimension, hull, count)) return {window};
  }
  return {};
}

}  // namespace

Expr Window::map(const Expr& index) const {
  if (extent.is_constant(1)) return 0;
  return modulus != 0 ? index % modulus : index - origin;
}

WindowSearch find_window(Analyzer& analyzer, std::span<const Access> accesses, size_t dimension,
                         std::span<const Var> sizes) {
  if (accesses.empty()) return {};
  const Expr& declared = accesses[0].buffer.shape()[dimension];
  const bool whole = std::any_of(accesses.begin(), accesses.end(), [&](const Access& access) {
    return plainly_whole(access, dimension);
  });
  if (whole && (declared.as_int() || !analyzer.bounds(declared).max)) {
    const auto from_data = [&](const Access& a) {
      return uses_any(a.indices[dimension], a.unknowns);
    };
    return {.unbounded = std::any_of(accesses.begin(), accesses.end(), from_data)};
  }

  const std::optional<int64_t> exact = exact_extent(analyzer, accesses, dimension);
  if (!exact) return symbolic_window(analyzer, accesses, dimension, sizes);
  const int64_t count = std::max<int64_t>(*exact, 1);
  const bool too_large = declared.as_int() ? count >= *declared.as_int() : count > kMaxBlindExtent;
  if (count == 1 && !too_large) return {Window{1}};

  const Hull hull = hull_of(analyzer, accesses, dimension);
  if (too_large && (declared.as_int() || !hull.analysed)) return {.unbounded = !hull.analysed};
  const Expr extent = too_large ? min(declared, count) : Expr(count);
  if (hull.analysed) {
    if (auto window = anchored(analyzer, accesses, dimension, hull, extent)) return {window};
  }
  // What is reached through a pointer must stay in order.
  const bool opaque = std::any_of(accesses.begin(), accesses.end(),
                                  [](const Access& access) { return access.opaque; });
  if (opaque) return {.unbounded = true};
  return {Window{.extent = extent, .modulus = count}};
}

}  // namespace loopwright
