#include "loopwright/ir/expr.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

#include "loopwright/ir/buffer.h"
#include "loopwright/ir/internal/intrinsic.h"
#include "loopwright/ir/internal/literal.h"
#include "loopwright/ir/internal/typing.h"

namespace loopwright {
namespace {

using detail::Summary;

/// A node and its rarer payloads. The operands follow it in the same allocation.
struct FullNode : detail::ExprNode {
  std::string name;
  Buffer buffer;
  std::optional<double> literal;
};

struct Payload {
  Scalar value;
  std::string name;
  Buffer buffer;
  std::optional<double> literal;
};

uint64_t mix(uint64_t hash, uint64_t value) {
  return (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15U;
}

uint16_t own_flags(Op op, const std::string& name) {
  switch (op) {
    case Op::load:
      return Summary::kLoad;
    case Op::address:
    case Op::pointer:
      return Summary::kPointer;
    case Op::call_extern:
      return Summary::kExtern | Summary::kEffect;
    case Op::intrinsic: {
      const IntrinsicInfo& info = *find_intrinsic(name);
      return info.effect || info.threads != 1 ? Summary::kEffect : 0;
    }
    default:
      return 0;
  }
}

void check_limits(std::span<const Expr> operands) {
  int64_t size = 1;
  for (const Expr& operand : operands) {
    size += operand.tree_size();
    if (operand.summary().depth >= kMaxExprDepth) {
      throw Error(ErrorCode::limit,
                  fmt::format("an expression is nested more than {} deep", kMaxExprDepth));
    }
  }
  if (size > kMaxExprNodes) {
    throw Error(ErrorCode::limit, fmt::format("an expression has over {} nodes", kMaxExprNodes));
  }
}

}  // namespace

struct detail::ExprFactory {
  static const FullNode& node(const Expr& expr) {
    return static_cast<const FullNode&>(*expr.node_);
  }

  static Expr make(Op op, Type type, std::span<const Expr> operands, Payload payload = {}) {
    check_limits(operands);
    auto* node = new (operator new(sizeof(FullNode) + operands.size_bytes())) FullNode;
    auto* slots = reinterpret_cast<Expr*>(node + 1);
    std::uninitialized_copy(operands.begin(), operands.end(), slots);
    node->op = op;
    node->type = type;
    node->operands = slots;
    node->arity = static_cast<uint32_t>(operands.size());
    node->value = payload.value;
    node->name = std::move(payload.name);
    node->buffer = std::move(payload.buffer);
    node->literal = payload.literal;
    summarize(*node, operands);
    Expr expr;
    expr.node_ = node;
    return expr;
  }

  static void summarize(FullNode& node, std::span<const Expr> operands) {
    Summary& summary = node.summary;
    summary.flags = own_flags(node.op, node.name);
    summary.depth = 1;
    uint64_t hash =
        mix(static_cast<uint64_t>(node.op) << 8 | static_cast<uint64_t>(node.type.dtype),
            is_float(node.value.dtype()) ? std::bit_cast<uint64_t>(node.value.as_float())
                                         : node.value.as_uint());
    if (node.op == Op::var || node.buffer.defined()) {
      const void* identity = &node;
      if (node.op != Op::var) identity = &node.buffer.info();
      summary.mentions = mention_bit(identity);
      hash = mix(hash, reinterpret_cast<uintptr_t>(identity));
    }
    for (const Expr& operand : operands) {
      summary.mentions |= operand.summary().mentions;
      summary.flags |= operand.summary().flags;
      summary.depth = std::max<uint16_t>(summary.depth, operand.summary().depth + 1);
      node.tree_size += operand.tree_size();
      hash = mix(hash, operand.hash());
    }
    node.hash = hash ^ (hash >> 32);
  }
};

using Factory = detail::ExprFactory;

std::string to_string(Type type) {
  const std::string_view element = to_string(type.dtype);
  return type.lanes == 1 ? std::string(element) : fmt::format("{}x{}", element, type.lanes);
}

Expr::Expr(Scalar value) : Expr(Factory::make(Op::constant, value.dtype(), {}, {.value = value})) {}

Expr::Expr(double value)
    : Expr(Factory::make(Op::constant, f32, {},
                         {.value = Scalar::from_float(f32, value), .literal = value})) {}

void Expr::release() {
  if (node_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  auto* node = const_cast<FullNode*>(&Factory::node(*this));
  std::destroy_n(node->operands, node->arity);
  node->~FullNode();
  operator delete(node);
}

const std::string& Expr::name() const { return Factory::node(*this).name; }
const Buffer& Expr::buffer() const { return Factory::node(*this).buffer; }

std::optional<int64_t> Expr::as_int() const {
  if (op() != Op::constant || !(is_integer(dtype()) || dtype() == boolean)) return std::nullopt;
  if (dtype() == u64 && value().as_int() < 0) return std::nullopt;
  return value().as_int();
}

std::optional<double> float_literal(const Expr& expr) { return Factory::node(expr).literal; }

bool identical(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return true;
  if (!a.defined() || !b.defined() || a.hash() != b.hash()) return false;
  if (a.op() != b.op() || a.op() == Op::var || a.type() != b.type()) return false;
  if (a.value() != b.value() || a.name() != b.name() || a.buffer() != b.buffer()) return false;
  return std::equal(a.operands().begin(), a.operands().end(), b.operands().begin(),
                    b.operands().end(), identical);
}

Var::Var(std::string name, Type type, DType spelled)
    : Expr(Factory::make(Op::var, type, {},
                         {.value = Scalar::from_int(spelled, 0), .name = std::move(name)})) {}

Var Var::from(const Expr& expr) {
  if (!expr.defined() || expr.op() != Op::var) {
    throw Error(ErrorCode::invalid_argument, "expected a variable, not another expression");
  }
  Var var;
  static_cast<Expr&>(var) = expr;
  return var;
}

Expr make_op(Op op, std::span<const Expr> operands) {
  return Factory::make(op, result_type(op, operands), operands);
}

Expr make_op(Op op, std::initializer_list<Expr> operands) {
  return make_op(op, std::span<const Expr>(operands));
}

Expr make_op(Op op, Type type, std::span<const Expr> operands) {
  check_conversion(op, type, operands);
  return Factory::make(op, type, operands);
}

Expr make_access(Op op, const Buffer& buffer, std::span<const Expr> operands, int value) {
  return Factory::make(op, access_type(op, buffer, operands, value), operands,
                       {.value = Scalar::from_int(DType::index, value), .buffer = buffer});
}

Expr make_call(Op op, Type type, std::string name, std::span<const Expr> arguments) {
  check_call(op, name, arguments);
  return Factory::make(op, type, arguments, {.name = std::move(name)});
}

Expr make_string(std::string text) {
  return Factory::make(Op::string, DType::handle, {}, {.name = std::move(text)});
}

Expr with_operands(const Expr& expr, std::span<const Expr> operands) {
  switch (expr.op()) {
    case Op::constant:
    case Op::string:
    case Op::var:
    case Op::stride:
      return expr;
    case Op::load:
    case Op::address:
    case Op::pointer:
      return make_access(expr.op(), expr.buffer(), operands,
                         static_cast<int>(expr.value().as_int()));
    case Op::cast:
      return make_op(Op::cast, {expr.dtype(), operands.front().type().lanes}, operands);
    case Op::reinterpret:
    case Op::ramp:
    case Op::broadcast:
      return make_op(expr.op(), expr.type(), operands);
    case Op::call_extern:
    case Op::intrinsic:
      return make_call(expr.op(), expr.type(), expr.name(), operands);
    default:
      return make_op(expr.op(), operands);
  }
}

}  // namespace loopwright
