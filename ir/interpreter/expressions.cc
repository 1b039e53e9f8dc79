#include <fmt/core.h>

#include <array>
#include <cstring>

#include "ir/calls/inline.h"
#include "ir/instructions/atomic_call.h"
#include "ir/instructions/bounds_check.h"
#include "ir/interpreter/evaluate.h"
#include "ir/interpreter/machine.h"

namespace loopwright::interpreter {
namespace {

Word divide(Op op, Word a, Word b) {
  if (a >= 0 && b > 0) return op == Op::floordiv ? a / b : a % b;
  const std::array operands = {to_scalar(DType::index, a), to_scalar(DType::index, b)};
  return to_word(evaluate_op(op, operands));
}

}  // namespace

std::vector<Code> Machine::translate(std::span<const Expr> exprs) {
  std::vector<Code> codes;
  codes.reserve(exprs.size());
  for (const Expr& expr : exprs) codes.push_back(translate(expr));
  return codes;
}

Code Machine::assign(Word* cells, const Expr& value) {
  const Code code = translate(value);
  const int lanes = value.type().lanes;
  if (lanes == 1) return make([=] { *cells = code(); });
  return make([=, this] {
    const Word outer = lane_;
    for (lane_ = 0; lane_ < lanes; ++lane_) cells[lane_] = code();
    lane_ = outer;
  });
}

Code Machine::translate_var(const Expr& var) {
  const Word* cells = cells_of(var);
  if (var.type().lanes == 1) return {cells};
  return make([=, this] { return cells[lane_]; });
}

Code Machine::translate_cast(const Expr& expr) {
  const Code value = translate(expr.operand(0));
  const DType from = expr.operand(0).dtype();
  const DType to = expr.dtype();
  if (!is_float(from) && (to == DType::index || to == i64)) return value;
  return make([=] { return to_word(to_scalar(from, value()).cast(to)); });
}

Code Machine::translate_reinterpret(const Expr& expr) {
  const Type from = expr.operand(0).type();
  const Type to = expr.type();
  Word* source = new_cells(from.lanes);
  char* bytes = reinterpret_cast<char*>(new_cells(from.lanes));
  const Code fill = assign(source, expr.operand(0));
  return make([=, this] {
    fill();
    for (Word at = 0; at < from.lanes; ++at) {
      to_scalar(from.dtype, source[at]).store(bytes + at * size_of(from.dtype));
    }
    return to_word(Scalar::load(to.dtype, bytes + (to.lanes == 1 ? 0 : lane_) * size_of(to.dtype)));
  });
}

/// A scalar inside a vector, whose effect must not be repeated for each lane.
Code Machine::translate_once(const Expr& scalar) {
  const Code code = translate(scalar);
  if (!scalar.has_effect()) return code;
  Word* kept = new_cells(1);
  return make([=, this] { return lane_ == 0 ? *kept = code() : *kept; });
}

Code Machine::translate_call(const Expr& call) {
  if (const std::optional<BoundsCheck> check = BoundsCheck::of(call)) {
    return make([this, index = translate(check->index), extent = translate(check->extent),
                 place = check->site, site = site_]() -> Word {
      if (!within(index(), 0, std::max<Word>(extent(), 0)))
        fail(place.error(index(), extent()), site);
      return 1;
    });
  }
  if (const std::optional<Requirement> required = requirement_of(call)) {
    return make([this, holds = translate(required->condition), problem = required->problem,
                 site = site_]() -> Word {
      if (holds() == 0) fail(Error(ErrorCode::fault, problem), site);
      return 0;
    });
  }
  if (const std::optional<AtomicCall> update = AtomicCall::of(call)) {
    const Buffer& buffer = update->address.buffer();
    const std::span<const Expr> at = update->address.operands();
    const Expr value = make_op(update->op, {buffer.load(at), update->operand});
    return translate(Store{buffer, {at.begin(), at.end()}, value});
  }
  const std::vector<Code> operands = translate(call.operands());
  const Site* site = site_;
  if (call.op() == Op::intrinsic || !options_.call_extern) {
    const bool intrinsic = call.op() == Op::intrinsic;
    const Error error(intrinsic ? ErrorCode::unsupported : ErrorCode::invalid_argument,
                      intrinsic
                          ? fmt::format("the interpreter cannot run the intrinsic {}", call.name())
                          : fmt::format("the extern function {} has no definition", call.name()));
    return make([=, this] { fail(error, site); });
  }
  return make([=, this, arguments = std::vector<Scalar>(operands.size())]() mutable {
    for (size_t at = 0; at < operands.size(); ++at) {
      arguments[at] = to_scalar(call.operand(at).dtype(), operands[at]());
    }
    try {
      return to_word(
          options_.call_extern({call.name(), arguments, call.dtype()}).cast(call.dtype()));
    } catch (Error& error) {
      throw error.at(site->stmt.location());
    }
  });
}

Code Machine::translate_special(const Expr& expr) {
  switch (expr.op()) {
    case Op::constant:
      return constant(to_word(expr.value()));
    case Op::string:
      return make([expr] { return reinterpret_cast<Word>(expr.name().c_str()); });
    case Op::var:
      return translate_var(expr);
    case Op::load:
      return translate_load(expr);
    case Op::address:
    case Op::pointer:
      return translate_pointer(expr);
    case Op::stride: {
      const Dimension* dimension = &array_of(expr.buffer()).dimensions[expr.value().as_int()];
      return make(
          [=, width = bits_of(expr.buffer().dtype())] { return dimension->stride / width; });
    }
    case Op::cast:
      return translate_cast(expr);
    case Op::reinterpret:
      return translate_reinterpret(expr);
    case Op::select:
      return make([codes = translate(expr.operands())] {
        const std::array values = {codes[0](), codes[1](), codes[2]()};
        return values[values[0] != 0 ? 1 : 2];
      });
    case Op::if_then_else:
      return make(
          [codes = translate(expr.operands())] { return codes[codes[0]() != 0 ? 1 : 2](); });
    case Op::let: {
      const Code value = assign(bind(Var::from(expr.operand(0))), expr.operand(1));
      return sequence({value, translate(expr.operand(2))});
    }
    case Op::ramp:
      return make([this, base = translate_once(expr.operand(0)),
                   step = translate_once(expr.operand(1)), type = expr.dtype()] {
        const Word value = multiply_add(base(), lane_, step());
        return type == DType::index ? value : to_word(to_scalar(type, value));
      });
    case Op::broadcast:
      return translate_once(expr.operand(0));
    default:
      return translate_call(expr);
  }
}

// The two fast paths give what evaluate_op() gives. They return no code for other operators.

Code Machine::index_operator(Op op, Code a, Code b) {
  const auto with = [&](auto operation) {
    return make([=]() -> Word {
      const Word first = a();
      return operation(first, b());
    });
  };
  switch (op) {
    case Op::add:
      return with([](Word x, Word y) { return multiply_add(x, y, 1); });
    case Op::sub:
      return with([](Word x, Word y) { return multiply_add(x, y, -1); });
    case Op::mul:
      return with([](Word x, Word y) { return multiply_add(0, x, y); });
    case Op::floordiv:
    case Op::floormod:
      return with([op](Word x, Word y) { return divide(op, x, y); });
    case Op::min:
      return with([](Word x, Word y) { return x < y ? x : y; });
    case Op::max:
      return with([](Word x, Word y) { return x < y ? y : x; });
    case Op::eq:
      return with(std::equal_to<>());
    case Op::lt:
      return with(std::less<>());
    case Op::le:
      return with(std::less_equal<>());
    case Op::ge:
      return with(std::greater_equal<>());
    default:
      return {};
  }
}

Code Machine::float_operator(Op op, Code a, Code b) {
  const auto with = [&](auto operation) {
    return make([=] {
      const float first = to_float(a());
      return from_float(operation(first, to_float(b())));
    });
  };
  switch (op) {
    case Op::add:
      return with(std::plus<>());
    case Op::sub:
      return with(std::minus<>());
    case Op::mul:
      return with(std::multiplies<>());
    default:
      return {};
  }
}

Code Machine::translate_operator(const Expr& expr) {
  const Op op = expr.op();
  const DType type = expr.operand(0).dtype();
  std::vector<Code> codes = translate(expr.operands());
  const Code a = codes.front();
  const Code b = codes.back();
  if (op == Op::logical_and) return make([=] { return a() != 0 ? b() : 0; });
  if (op == Op::logical_or) return make([=] { return a() != 0 ? 1 : b(); });
  Code fast;
  if (type == DType::index) fast = index_operator(op, a, b);
  if (type == f32) fast = float_operator(op, a, b);
  if (fast.closure != nullptr) return fast;
  return make([op, type, operands = std::move(codes)] {
    std::array<Scalar, 3> values;
    for (size_t at = 0; at < operands.size(); ++at) values[at] = to_scalar(type, operands[at]());
    return to_word(evaluate_op(op, {values.data(), operands.size()}));
  });
}

Code Machine::translate(const Expr& expr) {
  return op_info(expr.op()).group == OpClass::special ? translate_special(expr)
                                                      : translate_operator(expr);
}

}  // namespace loopwright::interpreter
