// The checks of indices, and those that an exported function makes of its arguments.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "codegen/c/c_function_emitter.h"
#include "ir/analysis/written.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

constexpr std::string_view kInBounds = R"(__attribute__((cold, noinline))
static void lw_fail(const lw_runtime* rt, int site, int64_t index, int64_t extent) {
  rt->fail(rt, site, index, extent);
}
static inline int lw_in_bounds(const lw_runtime* rt, int site, int64_t index, int64_t extent) {
  return (index >= 0 && index < extent) || (lw_fail(rt, site, index, extent), 0);
}
)";

constexpr std::string_view kFreestandingInBounds =
    R"(static inline int lw_in_bounds(const lw_runtime* rt, int site, int64_t index, int64_t extent) {
  if (index >= 0 && index < extent) return 1;
  if (*rt->failed_site < 0) *rt->failed_site = site;
  return 0;
}
)";

constexpr std::string_view kFreestandingRefuse = R"(static int lw_refuse(const char* message) {
  lw_message = message;
  return 2;
}
)";

/// These three accept what Signature does.
constexpr std::string_view kArraySpans = R"(// Steps and widths are in bits.
typedef struct { int64_t extent, step; } lw_axis;
typedef struct { int64_t start, width, rank; const lw_axis* axes; } lw_array;

static int64_t lw_step(const lw_array* a, int d) {
  return a->axes[d].step < 0 ? -a->axes[d].step : a->axes[d].step;
}

// The bits from its lowest element to the end of its highest, but for steps of whole `pitch`es.
static int64_t lw_span(const lw_array* a, int64_t pitch) {
  int64_t bits = a->width;
  for (int d = 0; d < a->rank; ++d) {
    const int64_t step = lw_step(a, d);
    if (a->axes[d].extent <= 0) return 0;
    if (pitch == 0 || step % pitch != 0) bits += (a->axes[d].extent - 1) * step;
  }
  return bits;
}
)";

constexpr std::string_view kOverlaps = R"(
static inline int64_t lw_lowest(const lw_array* a) {
  int64_t bit = 0;
  for (int d = 0; d < a->rank; ++d) {
    if (a->axes[d].step < 0) bit += (a->axes[d].extent - 1) * a->axes[d].step;
  }
  return bit;
}

// Arrays whose spans meet are still apart if they take different columns of the same rows.
static inline int lw_overlap(const lw_array* a, const lw_array* b) {
  const int64_t distance = 8 * (b->start - a->start) + lw_lowest(b) - lw_lowest(a);
  const int64_t own = lw_span(a, 0), other = lw_span(b, 0);
  if (own == 0 || other == 0 || distance >= own || -distance >= other) return 0;
  for (int d = 0; d < a->rank; ++d) {
    const int64_t pitch = lw_step(a, d);
    const int64_t column = pitch == 0 ? 0 : (distance % pitch + pitch) % pitch;
    if (column >= lw_span(a, pitch) && column + lw_span(b, pitch) <= pitch) return 0;
  }
  return 1;
}
)";

constexpr std::string_view kRepeats = R"(
// Elements are distinct if each step passes all that the smaller ones span.
static inline int lw_repeats(const lw_array* a) {
  for (int d = 0; d < a->rank && lw_span(a, 0) > 0; ++d) {
    const int64_t step = lw_step(a, d);
    int64_t spanned = 0;
    for (int e = 0; e < a->rank; ++e) {
      const int64_t other = lw_step(a, e);
      if (e != d && other <= step) spanned += (a->axes[e].extent - 1) * other;
    }
    if (a->axes[d].extent > 1 && step <= spanned) return 1;
  }
  return 0;
}
)";

}  // namespace

Code CEmitter::expression(const Expr& expr) {
  const std::optional<BoundsCheck> check = BoundsCheck::of(expr);
  if (!check) return CVectorEmitter::expression(expr);
  require("lw_in_bounds",
          [&] { return std::string(is_freestanding() ? kFreestandingInBounds : kInBounds); });
  return c_call(
      "lw_in_bounds",
      {{"rt"}, {sites_.name_of(check->site)}, expression(check->index), expression(check->extent)});
}

void CEmitter::refuse_if(const std::string& condition, const std::string& message) {
  if (is_freestanding()) require("lw_refuse", [] { return std::string(kFreestandingRefuse); });
  line(fmt::format("if ({}) return lw_refuse({});", condition, c_string(message).text));
}

void CEmitter::check_facts() {
  std::vector<Expr> facts;
  for (const Var& size : function().sizes) facts.push_back(size >= 0);
  facts.insert(facts.end(), function().facts.begin(), function().facts.end());
  for (const Param& param : function().params) {
    if (!param.buffer.defined()) continue;
    for (const Expr& extent : param.buffer.shape()) {
      if (!analyzer().proves(extent >= 0)) facts.push_back(extent >= 0);
    }
  }
  for (const Expr& fact : facts) {
    // A quotient is written as the facts allow, which must not happen before they are checked.
    const Expr unproved = rewrite(fact, [](const Expr& node) {
      if (op_info(node.op()).group != OpClass::integer || node.dtype() != DType::index) return node;
      return cast(DType::index,
                  map_operands(node, [](const Expr& side) { return cast(i64, side); }));
    });
    refuse_if(prefix("!", expression(unproved)).text, "the call needs " + to_string(fact));
  }
}

void CEmitter::check_arrays() {
  std::vector<Buffer> arrays;
  for (const Param& param : function().params) {
    if (param.buffer.defined()) arrays.push_back(param.buffer);
  }
  if (arrays.empty()) return;
  require("lw_array", [] { return std::string(kArraySpans); });
  open("");
  for (size_t at = 0; at < arrays.size(); ++at) {
    const Buffer& array = arrays[at];
    const int width = bits_of(array.dtype());
    std::vector<std::string> fill;
    for (const Expr& stride : array.strides()) {
      fill.push_back(fmt::format("{{{}, {}}}", expression(array.shape()[fill.size()]).text,
                                 expression(stride * width).text));
    }
    line(fmt::format("const lw_axis lw_axes{}[] = {{{}}};", at,
                     fill.empty() ? "{1, 0}" : absl::StrJoin(fill, ", ")));
    line(fmt::format(
        "const lw_array lw_array{0} = {{(int64_t)(uintptr_t){1}, {2}, {3}, lw_axes{0}}};", at,
        name_of(array), width, array.rank()));
    const int alignment = std::max(array.info().alignment, size_of(array.dtype()));
    refuse_if(
        fmt::format("lw_array{0}.start % {1} != 0 && lw_span(&lw_array{0}, 0) > 0", at, alignment),
        fmt::format("the address of {} must be a multiple of {}", array.name(), alignment));
  }
  const std::unordered_set<Buffer> written = written_owners(function().root, views());
  for (size_t at = 0; at < arrays.size(); ++at) {
    const std::string& name = arrays[at].name();
    if (!written.contains(arrays[at])) continue;
    if (!arrays[at].info().strides.empty()) {
      require("lw_repeats", [] { return std::string(kRepeats); });
      refuse_if(fmt::format("lw_repeats(&lw_array{})", at),
                name + " is written, and its strides may make its elements overlap");
    }
    for (size_t other = 0; other < arrays.size(); ++other) {
      if (other == at) continue;
      require("lw_overlap", [] { return std::string(kOverlaps); });
      refuse_if(fmt::format("lw_overlap(&lw_array{}, &lw_array{})", at, other),
                fmt::format("{} is written, and overlaps {}", name, arrays[other].name()));
    }
  }
  close();
}

}  // namespace loopwright
