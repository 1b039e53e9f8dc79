// Plain interval arithmetic, since it visits every node of an unrolled kernel. Only where that is
// too coarse is the analyzer asked, with the facts of the statement.

#include "codegen/cuda/index_width.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <unordered_map>

#include "arith/access/facts.h"
#include "transforms/gpu/nest.h"

namespace loopwright {
namespace {

struct Span {
  int64_t low = 0;
  int64_t high = 0;

  static Span of(std::initializer_list<int64_t> values) {
    return {std::min(values), std::max(values)};
  }
  Span join(const Span& other) const { return of({low, high, other.low, other.high}); }
  Span operator+(const Span& other) const { return {low + other.low, high + other.high}; }
  Span operator-() const { return {-high, -low}; }
  Span operator*(const Span& other) const {
    return of({low * other.low, low * other.high, high * other.low, high * other.high});
  }
};

class WidthChecker {
 public:
  explicit WidthChecker(Analyzer& analyzer) : analyzer_(analyzer) {}

  bool fits(const Stmt& stmt) {
    const Launch& launch = *stmt.as<Launch>();
    // These are bounded before any condition of the kernel is assumed.
    for (const Var& var : free_vars(stmt)) {
      if (var.dtype() == DType::index) outer_[var] = analyzer_.bounds(var);
    }
    for (const LaunchAxis& axis : launch.axes) {
      vars_[axis.var] = {0, std::max<int64_t>(checked(analyzer_.bounds(axis.extent)).high - 1, 0)};
    }
    const Analyzer::Frame frame(analyzer_);
    enter_body(analyzer_, stmt, launch.body);
    gpu::visit_with_facts(analyzer_, launch.body,
                          [&](std::span<const Stmt> rest) { visit(rest[0]); });
    return fits_;
  }

 private:
  /// A span that does not fit is noted and replaced, so no later arithmetic overflows.
  Span checked(Span span) {
    if (span.low >= -INT32_MAX && span.high <= INT32_MAX) return span;
    fits_ = false;
    return {};
  }
  Span checked(const Bounds& bounds) {
    return checked(Span{bounds.min.value_or(INT64_MIN), bounds.max.value_or(INT64_MAX)});
  }

  void visit(const Stmt& stmt) {
    if (!fits_) return;
    if (const For* loop = stmt.as<For>()) {
      const Span first = span_of(loop->range.min);
      const Span end = checked(first + span_of(loop->range.extent));
      vars_[loop->var] = {first.low, std::max(first.low, end.high - 1)};
    } else if (const Let* let = stmt.as<Let>()) {
      vars_[let->var] = span_of(let->value);
    } else {
      for_each_child(
          stmt, [&](const Expr& expr) { span_of(expr); }, [](const Body&) {});
    }
  }

  /// Means nothing unless `expr` is an index.
  Span span_of(const Expr& expr) {
    if (expr.op() == Op::let) {
      vars_[Var::from(expr.operand(0))] = span_of(expr.operand(1));
      return span_of(expr.operand(2));
    }
    absl::InlinedVector<Span, 4> operands;
    for (const Expr& operand : expr.operands()) operands.push_back(span_of(operand));
    return expr.dtype() == DType::index ? checked(combine(expr, {operands.data(), operands.size()}))
                                        : Span{};
  }

  Span span_of_var(const Var& var) {
    const auto known = vars_.find(var);
    if (known != vars_.end()) return known->second;
    return checked(outer_[var]);
  }

  Span refined(const Expr& expr, const Span& span) {
    if (!fits_ || !expr.is_pure() || expr.type().lanes > 1) return span;
    const Bounds bounds = analyzer_.bounds(expr);
    return {std::max(span.low, bounds.min.value_or(span.low)),
            std::min(span.high, bounds.max.value_or(span.high))};
  }

  static Span quotient(const Span& a, const Span& b) {
    if (a.low >= 0 && b.low > 0) return {a.low / b.high, a.high / b.low};
    return a.join(-a);
  }

  Span combine(const Expr& expr, std::span<const Span> x) {
    switch (expr.op()) {
      case Op::constant:
        return Span::of({expr.value().as_int()});
      case Op::var:
        return span_of_var(Var::from(expr));
      case Op::neg:
        return -x[0];
      case Op::abs:
        return x[0].join(-x[0]);
      case Op::add:
        return x[0] + x[1];
      case Op::sub:
        return x[0] + -x[1];
      case Op::mul:
        return x[0] * x[1];
      case Op::floordiv:
      case Op::truncdiv:
        return x[1].low == x[1].high ? quotient(x[0], x[1]) : refined(expr, quotient(x[0], x[1]));
      case Op::floormod:
        return x[1].join({});
      case Op::truncmod:
        return x[1].join(-x[1]);
      case Op::min:
        return {std::min(x[0].low, x[1].low), std::min(x[0].high, x[1].high)};
      case Op::max:
        return {std::max(x[0].low, x[1].low), std::max(x[0].high, x[1].high)};
      case Op::select:
      case Op::if_then_else:
        return x[1].join(x[2]);
      case Op::broadcast:
        return x[0];
      case Op::ramp:
        return x[0] + checked(x[1] * Span{0, expr.type().lanes - 1});
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor:
        if (x[0].low >= 0 && x[1].low >= 0) return {0, x[0].high + x[1].high};
        break;
      case Op::shl:
      case Op::shr:
        if (x[1].low < 0 || x[1].high > 30) break;
        return x[0] * Span{0, expr.op() == Op::shl ? int64_t{1} << x[1].high : 1};
      case Op::cast:
        if (expr.type().lanes == 1) return checked(analyzer_.bounds(expr));
        break;
      default:
        break;
    }
    return {INT64_MIN, INT64_MAX};
  }

  Analyzer& analyzer_;
  std::unordered_map<Var, Span> vars_;
  std::unordered_map<Var, Bounds> outer_;  ///< Of the variables that the host passes.
  bool fits_ = true;
};

}  // namespace

bool indices_fit_32_bits(Analyzer& analyzer, const Stmt& launch) {
  return WidthChecker(analyzer).fits(launch);
}

}  // namespace loopwright
