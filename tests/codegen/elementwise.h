#pragma once

#include <functional>

#include "codegen/compile.h"
#include "ir/interpreter/evaluate.h"
#include "ir/operators.h"

// Every operator and cast, as functions that apply them to each element.

namespace loopwright {

using Formula = std::function<Expr(const Expr& a, const Expr& b)>;

/// A function that stores each formula of A[i] and B[i] in a tensor of its own, `lanes` at a time.
/// It is in lowered form, so no pass stands between it and the emitter.
inline Function elementwise_function(DType type, const std::vector<Formula>& formulas, int lanes) {
  const Var n("n");
  const Var i("i");
  const Buffer a("A", type, {n});
  const Buffer b("B", type, {n});
  const Expr at = lanes == 1 ? Expr(i) : ramp(i * lanes, 1, lanes);
  Function function = {.name = "each", .params = {a, b}, .sizes = {n}};
  Body body;
  for (const Formula& formula : formulas) {
    const Expr value = formula(a(at), b(at));
    function.params.emplace_back(Buffer("Out" + std::to_string(body.size()), value.dtype(), {n}));
    body.emplace_back(Store{function.params.back().buffer, {at}, value});
  }
  return function.with_body({For{i, {0, n / lanes}, body}});
}

inline Kernel elementwise(DType type, const std::vector<Formula>& formulas, int lanes,
                          int vector_bytes) {
  return compile(elementwise_function(type, formulas, lanes),
                 Target::cpu().with_vector_bytes(vector_bytes), {.pipeline = Pipeline()});
}

struct Case {
  std::string name;
  Formula formula;
  std::function<Scalar(const Scalar& a, const Scalar& b)> expected;
  bool is_exact = true;
};

inline bool applies(Op op, DType type) {
  switch (op_info(op).group) {
    case OpClass::special:
      return false;
    case OpClass::numeric:
      return type != boolean;
    case OpClass::integer:
      return is_integer(type);
    case OpClass::bitwise:
      return !is_float(type);
    case OpClass::comparison:
      return true;
    case OpClass::logical:
      return type == boolean;
    default:
      return is_float(type);
  }
}

/// Divisions and shifts by a constant, which have code of their own.
inline void add_constant_cases(DType type, std::vector<Case>& cases) {
  for (const Op op : {Op::floordiv, Op::floormod, Op::truncdiv, Op::truncmod, Op::shl, Op::shr}) {
    for (const int number : {4, 7}) {
      const Scalar by = Scalar::from_int(type, number);
      cases.push_back({std::string(op_info(op).name) + " by " + std::to_string(number),
                       [=](const Expr& a, const Expr&) {
                         return make_op(op, {a, broadcast(Expr(by), a.type().lanes)});
                       },
                       [=](const Scalar& a, const Scalar&) {
                         return evaluate_op(op, std::vector{a, by});
                       }});
    }
  }
}

inline std::vector<Case> cases_for(DType type) {
  std::vector<Case> cases;
  for (int code = 0; code < static_cast<int>(Op::ramp); ++code) {
    const auto op = static_cast<Op>(code);
    if (!applies(op, type)) continue;
    const auto count = static_cast<size_t>(op_info(op).arity);
    cases.push_back(
        {std::string(op_info(op).name),
         [=](const Expr& a, const Expr& b) {
           return make_op(op, std::span<const Expr>(std::vector{a, b, a}).first(count));
         },
         [=](const Scalar& a, const Scalar& b) {
           return evaluate_op(op, std::span<const Scalar>(std::vector{a, b, a}).first(count));
         },
         op != Op::min && op != Op::max && op <= Op::sqrt});
  }
  for (int code = 0; code <= static_cast<int>(f64); ++code) {
    const auto to = static_cast<DType>(code);
    cases.push_back({"cast to " + std::string(to_string(to)),
                     [=](const Expr& a, const Expr&) { return cast(to, a); },
                     [=](const Scalar& a, const Scalar&) { return a.cast(to); }});
  }
  if (is_integer(type)) add_constant_cases(type, cases);
  const auto is_less = [](const Scalar& a, const Scalar& b) {
    return evaluate_op(Op::lt, std::vector{a, b}).as_bool();
  };
  cases.push_back(
      {"select",
       [](const Expr& a, const Expr& b) {
         return select(!make_op(Op::lt, {a, b}), cast(f64, a), cast(f64, b));
       },
       [=](const Scalar& a, const Scalar& b) { return (is_less(a, b) ? b : a).cast(f64); }});
  return cases;
}

}  // namespace loopwright
