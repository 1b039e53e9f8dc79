#pragma once

// Random questions for the analyzer, and their check by enumeration. The property tests, the fuzzer
// and the benchmark share them.

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "arith/analyzer.h"
#include "ir/interpreter/evaluate.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {

struct Variable {
  Var var;
  std::optional<int64_t> min;
  std::optional<int64_t> max;
};

struct Query {
  std::vector<Variable> variables;
  std::vector<Expr> facts;
  Expr value;
  Expr condition;

  Analyzer analyzer() const {
    Analyzer result;
    for (const auto& [var, lo, hi] : variables) {
      if (lo && hi && var.dtype() == DType::index) {
        result.bind(var, {*lo, *hi - *lo + 1});
        continue;
      }
      if (lo) result.assume(var >= constant(var.dtype(), *lo));
      if (hi) result.assume(var <= constant(var.dtype(), *hi));
    }
    for (const Expr& fact : facts) result.assume(fact);
    return result;
  }

  std::string describe() const {
    const auto end = [](std::optional<int64_t> x) { return x ? std::to_string(*x) : "none"; };
    std::string text;
    for (const auto& [var, lo, hi] : variables) {
      text +=
          fmt::format("  {} {} in [{}, {}]\n", to_string(var.type()), var.name(), end(lo), end(hi));
    }
    for (const Expr& fact : facts) text += fmt::format("  assume {}\n", to_string(fact));
    return text +
           fmt::format("  value {}\n  condition {}\n", to_string(value), to_string(condition));
  }
};

enum class Family {
  quasi_affine,  ///< Sums, min, max, select, and division by constants.
  digits,        ///< What fuse and split make, with divisors that share factors.
  nonlinear,     ///< Also products, and division by expressions.
  data,          ///< Wrapping integers near the ends of their types, casts and bitwise operators.
};

class QueryGenerator {
 public:
  QueryGenerator(Family family, uint64_t seed) : family_(family), random_(seed) {}

  /// A query with at most a few hundred points.
  Query small() { return make(false); }
  /// A query over domains of up to 10^9 values, or with no end.
  Query large() { return make(true); }

  int64_t pick(int64_t lo, int64_t hi) {
    return lo + static_cast<int64_t>(random_() % static_cast<uint64_t>(hi - lo + 1));
  }

  /// A condition over the variables of the last query.
  Expr condition(int depth) {
    if (depth > 0 && pick(0, 3) == 0) {
      if (pick(0, 4) == 0) return make_op(Op::logical_not, {condition(depth - 1)});
      return make_op(one_of({Op::logical_and, Op::logical_or}),
                     {condition(depth - 1), condition(depth - 1)});
    }
    return make_op(one_of({Op::lt, Op::lt, Op::le, Op::le, Op::gt, Op::ge, Op::eq, Op::ne}),
                   {value(depth), pick(0, 2) == 0 ? number() : value(depth - 1)});
  }

  Expr value(int depth) {
    if (depth <= 0) return leaf();
    const auto operand = [&] { return value(depth - static_cast<int>(pick(1, 2))); };
    if (family_ == Family::digits && pick(0, 2) == 0) return digits(operand());
    if (family_ == Family::nonlinear && pick(0, 2) == 0)
      return nonlinear(operand(), value(depth - 3));
    if (family_ == Family::data && pick(0, 1) == 0) return data(operand(), operand());
    switch (pick(0, 9)) {
      case 0:
        return make_op(Op::mul, {operand(), number()});
      case 1:
      case 2:
      case 3:
        return make_op(one_of({Op::add, Op::sub}), {operand(), operand()});
      case 4:
      case 5:
        return make_op(one_of({Op::min, Op::max}), {operand(), operand()});
      case 6:
        return make_op(one_of({Op::select, Op::if_then_else}),
                       {condition(depth - 2), operand(), operand()});
      default:
        return make_op(pick(0, 7) == 0 ? one_of({Op::truncdiv, Op::truncmod})
                                       : one_of({Op::floordiv, Op::floormod}),
                       {operand(), divisor()});
    }
  }

 private:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[pick(0, std::ssize(choices) - 1)];
  }

  Query make(bool large) {
    type_ = family_ == Family::data ? one_of({i8, u8, i16, u16, i32, u32, i64, u64}) : DType::index;
    Query query;
    for (int64_t count = pick(1, 3), k = 0; k < count; ++k) {
      const int64_t width = pick(0, count == 1 ? 40 : count == 2 ? 13 : 7);
      Variable variable{Var(std::string(1, static_cast<char>('i' + k)), type_), start(width)};
      variable.max =
          *variable.min + (large ? one_of<int64_t>({width, 1000, 1'000'000'000}) : width);
      if (large && pick(0, 3) == 0) variable.max.reset();
      if (large && pick(0, 9) == 0) variable.min.reset();
      query.variables.push_back(variable);
    }
    variables_ = query.variables;
    for (int64_t count = pick(0, 2); count > 0; --count) query.facts.push_back(fact());
    query.value = value(static_cast<int>(pick(1, 4)));
    query.condition = condition(static_cast<int>(pick(0, 3)));
    return query;
  }

  int64_t start(int64_t width) {
    if (family_ == Family::digits) return 0;
    if (family_ != Family::data) return pick(0, 1) == 0 ? pick(0, 2) : pick(-8, 5);
    const int64_t highest = type_ == u64 ? INT64_MAX : Scalar::highest(type_).as_int();
    const int64_t lowest = Scalar::lowest(type_).as_int();
    return one_of<int64_t>({0, lowest, highest - width, std::max<int64_t>(lowest, -3)});
  }

  Expr fact() {
    if (family_ == Family::digits && pick(0, 2) == 0) {
      return make_op(Op::floormod, {leaf(), divisor()}) == pick(0, 1);
    }
    return condition(static_cast<int>(pick(0, 1)));
  }

  Expr variable() { return variables_[pick(0, std::ssize(variables_) - 1)].var; }

  Expr number() {
    if (family_ == Family::digits) return one_of<int64_t>({1, 2, 3, 4, 6, 8, 12, 16, 24, -4});
    const bool huge = family_ == Family::data && pick(0, 2) == 0;
    return constant(type_, huge ? static_cast<int64_t>(random_()) >> pick(0, 56) : pick(-6, 9));
  }

  Expr divisor() {
    if (family_ == Family::digits) return one_of<int64_t>({2, 3, 4, 4, 6, 8, 12, 24});
    return pick(0, 4) == 0 ? number() : constant(type_, pick(2, 8));
  }

  Expr leaf() {
    if (pick(0, 2) == 0) return variable();
    const Expr scaled = make_op(Op::mul, {variable(), number()});
    return make_op(Op::add, {scaled, pick(0, 1) == 0 ? variable() : number()});
  }

  // Some digits of a number, weighted so that they may or may not make it up again.
  Expr digits(const Expr& x) {
    const Expr low = divisor();
    const Expr high = divisor();
    const Expr middle = pick(0, 1) == 0 ? x / low % high : x % (low * high) / low;
    const Expr weight = pick(0, 3) == 0 ? number() : low;
    return pick(0, 1) == 0 ? middle * weight + x % low
                           : x / (low * high) * (low * high) + middle * weight;
  }

  Expr nonlinear(const Expr& x, const Expr& y) {
    switch (pick(0, 4)) {
      case 0:
        return make_op(one_of({Op::floordiv, Op::floormod, Op::truncdiv, Op::truncmod}), {x, y});
      case 1:
        return make_op(one_of({Op::floordiv, Op::floormod}), {x * y + variable(), y});
      case 2:
        return x / y * y + x % y;
      default:
        return make_op(Op::mul, {x, y});
    }
  }

  Expr data(const Expr& x, const Expr& y) {
    switch (pick(0, 4)) {
      case 0:
        return cast(type_, cast(one_of({boolean, i8, u8, i32, u32, i64, u64, DType::index}), x));
      case 1:
        return make_op(one_of({Op::neg, Op::abs, Op::bit_not, Op::popcount, Op::clz}), {x});
      case 2:
        return make_op(one_of({Op::shl, Op::shr, Op::bit_and}), {x, number()});
      default:
        return make_op(one_of({Op::bit_and, Op::bit_or, Op::bit_xor, Op::mul, Op::floordiv,
                               Op::floormod, Op::truncdiv, Op::truncmod, Op::shr}),
                       {x, y});
    }
  }

  Family family_;
  std::mt19937_64 random_;
  DType type_ = DType::index;
  std::vector<Variable> variables_;
};

/// The value of a scalar expression of variables, by the IR's own arithmetic.
inline Scalar evaluate_at(const Expr& expr, const Point& point) {
  switch (expr.op()) {
    case Op::constant:
      return expr.value();
    case Op::var:
      for (const auto& [var, value] : point) {
        if (var.same_as(expr)) return Scalar::from_int(expr.dtype(), value);
      }
      throw Error(ErrorCode::check_failed, "the point has no value for " + expr.name());
    case Op::cast:
      return evaluate_at(expr.operand(0), point).cast(expr.dtype());
    case Op::select:
    case Op::if_then_else:
      return evaluate_at(expr.operand(evaluate_at(expr.operand(0), point).as_bool() ? 1 : 2),
                         point);
    default: {
      Scalar operands[2];
      for (size_t k = 0; k < expr.operands().size(); ++k) {
        operands[k] = evaluate_at(expr.operand(k), point);
      }
      return evaluate_op(expr.op(), std::span(operands, expr.operands().size()));
    }
  }
}

inline bool holds_at(const Expr& condition, const Point& point) {
  return evaluate_at(condition, point).as_bool();
}

/// Visits the points of a small query that satisfy its facts.
inline void for_each_point(const Query& query, const std::function<void(const Point&)>& visit) {
  Point point;
  for (const Variable& variable : query.variables) point.emplace_back(variable.var, *variable.min);
  for (size_t carry = 0; carry < point.size();) {
    if (std::all_of(query.facts.begin(), query.facts.end(),
                    [&](const Expr& fact) { return holds_at(fact, point); })) {
      visit(point);
    }
    for (carry = 0; carry < point.size() && point[carry].second == *query.variables[carry].max;
         ++carry) {
      point[carry].second = *query.variables[carry].min;
    }
    if (carry < point.size()) ++point[carry].second;
  }
}

/// What the analyzer said of one query.
struct Answers {
  explicit Answers(const Query& query) {
    Analyzer analyzer = query.analyzer();
    bounds = analyzer.bounds(query.value);
    congruence = analyzer.congruence(query.value);
    simple_value = analyzer.simplify(query.value);
    simple_condition = analyzer.simplify(query.condition);
    proved = analyzer.proves(query.condition);
    proof = analyzer.prove(query.condition);
    solution = analyzer.satisfy(query.condition);
  }

  bool complete() const {
    return bounds.exact && proof.answer != Answer::unknown && solution.answer != Answer::unknown;
  }

  Bounds bounds;
  Congruence congruence;
  Expr simple_value;
  Expr simple_condition;
  bool proved;
  Verdict proof;
  Verdict solution;
};

/// Whether `point` satisfies the query's facts, and gives its condition the value `wanted`.
inline bool is_witness(const Query& query, Point point, bool wanted) {
  for (const auto& [var, lo, hi] : query.variables) {
    point.emplace_back(var, lo.value_or(hi.value_or(0)));  // Used if the variable does not matter.
    const int64_t value = evaluate_at(var, point).as_int();
    if ((lo && value < *lo) || (hi && value > *hi)) return false;
  }
  return holds_at(query.condition, point) == wanted &&
         std::all_of(query.facts.begin(), query.facts.end(),
                     [&](const Expr& fact) { return holds_at(fact, point); });
}

/// What is wrong with the answers to a small query; empty if nothing is.
inline std::string unsoundness(const Query& query, const Answers& said) {
  std::string wrong;
  const auto require = [&](bool right, const auto& what) {
    if (!right && wrong.empty()) wrong = what();
  };
  const Bounds& b = said.bounds;
  const int64_t m = said.congruence.modulus;
  const int64_t r = said.congruence.remainder;
  bool reaches_min = false;
  bool reaches_max = false;
  for_each_point(query, [&](const Point& point) {
    const Scalar scalar = evaluate_at(query.value, point);
    __extension__ const __int128 value =
        scalar.dtype() == u64 ? __int128{scalar.as_uint()} : __int128{scalar.as_int()};
    const bool holds = holds_at(query.condition, point);
    reaches_min |= b.min && value == *b.min;
    reaches_max |= b.max && value == *b.max;
    require(!b.empty && !(b.min && value < *b.min) && !(b.max && value > *b.max),
            [&] { return "the bounds leave out " + to_string(scalar); });
    require(m == 0 ? value == r : (value - r) % m == 0, [] { return "a wrong congruence"; });
    require(evaluate_at(said.simple_value, point) == scalar,
            [&] { return "the value simplifies to " + to_string(said.simple_value); });
    require(holds_at(said.simple_condition, point) == holds,
            [&] { return "the condition simplifies to " + to_string(said.simple_condition); });
    require(holds || (!said.proved && said.proof.answer != Answer::yes),
            [] { return "a false proof"; });
    require(!holds || said.solution.answer != Answer::no, [] { return "a missed solution"; });
  });
  require(!b.exact || b.empty || (reaches_min && reaches_max),
          [] { return "loose bounds are called exact"; });
  require(said.proof.answer != Answer::no || is_witness(query, said.proof.point, false),
          [] { return "a false counterexample"; });
  require(said.solution.answer != Answer::yes || is_witness(query, said.solution.point, true),
          [] { return "a false solution"; });
  return wrong;
}

}  // namespace loopwright
