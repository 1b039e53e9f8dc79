#include "schedule/legality/padding.h"

#include <algorithm>
#include <functional>

#include "ir/operators.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

bool chooses_value(const Expr& value) {
  return value.op() == Op::if_then_else || value.op() == Op::select;
}

/// The one store that `body` comes to, with its lets substituted and its branches as choices.
std::optional<Store> as_one_store(std::span<const Stmt> body) {
  Substitution values;
  for (; body.size() > 1 && body[0].kind() == StmtKind::let; body = body.subspan(1)) {
    const Let& let = *body[0].as<Let>();
    if (let.value.has_effect()) return std::nullopt;
    values.emplace_back(let.var, substitute(let.value, values));
  }
  if (body.size() != 1) return std::nullopt;
  const Stmt last = substitute(body[0], values);
  if (const Store* store = last.as<Store>()) return *store;
  const If* branch = last.as<If>();
  if (branch == nullptr) return std::nullopt;
  const std::optional<Store> a = as_one_store(branch->then_body);
  const std::optional<Store> b = as_one_store(branch->else_body);
  if (!a || !b || !identical(a->buffer.load(a->indices), b->buffer.load(b->indices))) {
    return std::nullopt;
  }
  return Store{a->buffer, a->indices, if_then_else(branch->condition, a->value, b->value)};
}

/// That `condition` is `wanted`, with `and` and `or` outermost.
Expr has_truth(const Expr& condition, bool wanted) {
  const Op op = condition.op();
  if (op == Op::logical_not || op == Op::bit_not) return has_truth(condition.operand(0), !wanted);
  const bool both = op == Op::logical_and || op == Op::bit_and;
  if (!both && op != Op::logical_or && op != Op::bit_or) return wanted ? condition : !condition;
  const Expr a = has_truth(condition.operand(0), wanted);
  const Expr b = has_truth(condition.operand(1), wanted);
  return both == wanted ? a && b : a || b;
}

/// A value as `interior` where `inside` holds, and else `padding`. One that never applies is
/// undefined.
struct PaddedValue {
  Expr inside;
  Expr interior;
  Expr padding;
};

PaddedValue split_padding(const Expr& value);

PaddedValue split_choice(const Expr& choice) {
  const Expr& condition = choice.operand(0);
  const PaddedValue a = split_padding(choice.operand(1));
  const PaddedValue b = split_padding(choice.operand(2));
  if (!condition.is_pure()) {
    // Of a test such as `i < n and Mask[i]`, the part that reads nothing bounds the interior.
    if (a.interior.defined() == b.interior.defined()) return {bool_constant(true), choice, {}};
    std::vector<Expr> tests = conjuncts(has_truth(condition, a.interior.defined()));
    std::erase_if(tests, std::not_fn(&Expr::is_pure));
    if (tests.empty()) return {bool_constant(true), choice, {}};
    return {all_of(tests), choice, a.interior.defined() ? b.padding : a.padding};
  }
  const auto choose = [&](const Expr& then_value, const Expr& else_value) {
    if (!then_value.defined()) return else_value;
    if (!else_value.defined() || identical(then_value, else_value)) return then_value;
    return make_op(choice.op(), {condition, then_value, else_value});
  };
  return {(has_truth(condition, true) && a.inside) || (has_truth(condition, false) && b.inside),
          choose(a.interior, b.interior), choose(a.padding, b.padding)};
}

PaddedValue split_padding(const Expr& value) {
  if (value.is_pure()) return {bool_constant(false), {}, value};
  if (chooses_value(value)) return split_choice(value);
  // A conversion, or arithmetic with constants, applies to both parts.
  const std::span<const Expr> operands = value.operands();
  const auto reads = std::not_fn(&Expr::is_pure);
  if ((value.op() != Op::cast && op_info(value.op()).group == OpClass::special) ||
      value.op() == Op::logical_and || value.op() == Op::logical_or ||
      std::count_if(operands.begin(), operands.end(), reads) != 1) {
    return {bool_constant(true), value, {}};
  }
  const PaddedValue parts = split_padding(*std::find_if(operands.begin(), operands.end(), reads));
  const auto with = [&](const Expr& part) {
    if (!part.defined()) return part;
    return map_operands(value,
                        [&](const Expr& operand) { return reads(operand) ? part : operand; });
  };
  return {parts.inside, with(parts.interior), with(parts.padding)};
}

}  // namespace

PaddedStore padded_store(const Block& block) {
  const std::optional<Store> store = block.init.empty() ? as_one_store(block.body) : std::nullopt;
  bool plain =
      store && block.predicate.is_pure() && !store->value.has_effect() &&
      store->value.type().lanes == 1 &&
      std::all_of(store->indices.begin(), store->indices.end(), std::mem_fn(&Expr::is_pure));
  for (const BlockIter& iter : block.iters) plain = plain && iter.binding.is_pure();
  PaddedValue parts = plain ? split_padding(store->value) : PaddedValue();
  if (plain && store->value.is_pure() && chooses_value(store->value)) {
    // No branch reads anything, so either serves as the interior.
    const std::span<const Expr> choice = store->value.operands();
    parts = {has_truth(choice[0], true), choice[1], choice[2]};
  }
  if (!parts.interior.defined() || !parts.padding.defined()) {
    throw refusal(
        "needs block \"{}\" to be one store that chooses by its indices between a value and a "
        "constant, as if_then_else(inside, value, constant) does",
        block.name);
  }
  return {*store,
          {store->buffer, store->indices, parts.interior},
          {store->buffer, store->indices, parts.padding},
          parts.inside};
}

}  // namespace loopwright
