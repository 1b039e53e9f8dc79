#include "ir/expr.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

#include "ir/buffer.h"
#include "ir/instructions/intrinsic.h"
#include "ir/nodes/literal.h"
#include "ir/nodes/node_pool.h"
#include "ir/nodes/sketch.h"
#include "ir/nodes/typing.h"

namespace loopwright {
namespace {

using detail::Summary;

/// What only some kinds of node have.
struct Payload {
  std::string name;
  Buffer buffer;
  std::optional<double> literal;
};

/// The operands follow a node in its allocation, and the payload, if any, follows them.
struct Node : detail::ExprNode {
  Payload* payload = nullptr;
  uint64_t buffer_bits = 0;
};

size_t bytes_of(size_t arity, bool has_payload) {
  return sizeof(Node) + arity * sizeof(Expr) + (has_payload ? sizeof(Payload) : 0);
}

uint64_t mix(uint64_t hash, uint64_t value) {
  return (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15U;
}

uint16_t own_flags(const Node& node) {
  switch (node.op) {
    case Op::load:
      return Summary::kLoad;
    case Op::address:
    case Op::pointer:
      return Summary::kPointer;
    case Op::call_extern:
      return Summary::kExtern | Summary::kEffect;
    case Op::intrinsic: {
      const IntrinsicInfo& info = *find_intrinsic(node.payload->name);
      if (info.check) return Summary::kCheck;
      return info.effect || info.threads != 1 ? Summary::kEffect : 0;
    }
    default:
      return 0;
  }
}

/// The type of the commonest nodes, which need no further check.
std::optional<DType> plain_type(Op op, std::span<const Expr> operands) {
  const auto is_index = [](const Expr& x) { return x.defined() && x.type() == Type(DType::index); };
  if (operands.size() != 2 || !is_index(operands[0]) || !is_index(operands[1])) return std::nullopt;
  if (op >= Op::eq && op <= Op::ge) return boolean;
  const bool arithmetic =
      op == Op::add || op == Op::sub || op == Op::mul || op == Op::floordiv || op == Op::floormod;
  return arithmetic ? std::optional(DType::index) : std::nullopt;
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
  static const Node& node(const Expr& expr) { return static_cast<const Node&>(*expr.node_); }

  static const Payload& payload(const Expr& expr) {
    static const Payload& none = *new Payload;
    const Payload* own = node(expr).payload;
    return own != nullptr ? *own : none;
  }

  static Expr make(Op op, Type type, std::span<const Expr> operands, Scalar value,
                   Payload payload) {
    return make(op, type, operands, value, &payload);
  }

  static Expr make(Op op, Type type, std::span<const Expr> operands, Scalar value = {},
                   Payload* payload = nullptr) {
    check_limits(operands);
    auto* node = new (allocate_node(bytes_of(operands.size(), payload != nullptr))) Node;
    auto* slots = reinterpret_cast<Expr*>(node + 1);
    void* end = std::uninitialized_copy(operands.begin(), operands.end(), slots);
    node->op = op;
    node->type = type;
    node->operands = slots;
    node->arity = static_cast<uint32_t>(operands.size());
    node->value = value;
    if (payload != nullptr) node->payload = new (end) Payload(std::move(*payload));
    summarize(*node, operands);
    Expr expr;
    expr.node_ = node;
    return expr;
  }

  static void summarize(Node& node, std::span<const Expr> operands) {
    Summary& summary = node.summary;
    summary.flags = own_flags(node);
    summary.depth = 1;
    uint64_t hash =
        mix(static_cast<uint64_t>(node.op) << 8 | static_cast<uint64_t>(node.type.dtype),
            is_float(node.value.dtype()) ? std::bit_cast<uint64_t>(node.value.as_float())
                                         : node.value.as_uint());
    if (node.op == Op::var || (node.payload != nullptr && node.payload->buffer.defined())) {
      const void* identity = &node;
      if (node.op != Op::var) {
        identity = &node.payload->buffer.info();
        node.buffer_bits = SearchKey::of(node.payload->buffer).bits();
      }
      summary.mentions = mention_bit(identity);
      hash = mix(hash, reinterpret_cast<uintptr_t>(identity));
    }
    for (const Expr& operand : operands) {
      summary.mentions |= operand.summary().mentions;
      summary.flags |= operand.summary().flags;
      summary.depth = std::max<uint16_t>(summary.depth, operand.summary().depth + 1);
      node.buffer_bits |= ExprFactory::node(operand).buffer_bits;
      node.tree_size += operand.tree_size();
      hash = mix(hash, operand.hash());
    }
    node.hash = hash ^ (hash >> 32);
  }
};

using Factory = detail::ExprFactory;

namespace {

/// The two bools and the small indices, which are most of the constants that analyses make. Each
/// thread has its own, so that threads do not contend for their counts of references.
class CommonConstants {
 public:
  static Expr get(Scalar value) {
    const bool is_index = value.dtype() == DType::index;
    const bool common = is_index ? value.as_uint() + 1 < kIndices : value.dtype() == boolean;
    if (!common || destroyed) return Factory::make(Op::constant, value.dtype(), {}, value);
    thread_local CommonConstants table;
    Expr& slot = is_index ? table.indices_[value.as_uint() + 1] : table.bools_[value.as_bool()];
    if (!slot.defined()) slot = Factory::make(Op::constant, value.dtype(), {}, value);
    return slot;
  }

 private:
  static constexpr uint64_t kIndices = 258;  ///< From -1 on.

  ~CommonConstants() { destroyed = true; }

  /// The destructors of other objects may still make constants then.
  static inline thread_local bool destroyed = false;
  Expr bools_[2];
  Expr indices_[kIndices];
};

}  // namespace

std::string to_string(Type type) {
  const std::string_view element = to_string(type.dtype);
  return type.lanes == 1 ? std::string(element) : fmt::format("{}x{}", element, type.lanes);
}

Expr::Expr(Scalar value) : Expr(CommonConstants::get(value)) {}

Expr::Expr(double value)
    : Expr(Factory::make(Op::constant, f32, {}, Scalar::from_float(f32, value),
                         Payload{.literal = value})) {}

void Expr::release() {
  // Nobody else can copy the last reference, so that one needs no atomic update.
  if (node_->references.load(std::memory_order_acquire) != 1 &&
      node_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  auto* node = const_cast<Node*>(&Factory::node(*this));
  std::destroy_n(node->operands, node->arity);
  if (node->payload != nullptr) std::destroy_at(node->payload);
  free_node(node, bytes_of(node->arity, node->payload != nullptr));
}

const std::string& Expr::name() const { return Factory::payload(*this).name; }
const Buffer& Expr::buffer() const { return Factory::payload(*this).buffer; }

std::optional<int64_t> Expr::as_int() const {
  if (op() != Op::constant || !(is_integer(dtype()) || dtype() == boolean)) return std::nullopt;
  if (dtype() == u64 && value().as_int() < 0) return std::nullopt;
  return value().as_int();
}

std::optional<double> float_literal(const Expr& expr) { return Factory::payload(expr).literal; }

uint64_t buffer_bits(const Expr& expr) { return Factory::node(expr).buffer_bits; }

bool identical(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return true;
  if (!a.defined() || !b.defined() || a.hash() != b.hash()) return false;
  if (a.op() != b.op() || a.op() == Op::var || a.type() != b.type()) return false;
  if (a.value() != b.value()) return false;
  if (Factory::node(a).payload != nullptr && (a.name() != b.name() || a.buffer() != b.buffer())) {
    return false;
  }
  return std::equal(a.operands().begin(), a.operands().end(), b.operands().begin(),
                    b.operands().end(), identical);
}

Var::Var(std::string name, Type type, DType spelled)
    : Expr(Factory::make(Op::var, type, {}, Scalar::from_int(spelled, 0),
                         Payload{.name = std::move(name)})) {}

Var Var::from(const Expr& expr) {
  if (!expr.defined() || expr.op() != Op::var) {
    throw Error(ErrorCode::invalid_argument, "expected a variable, not another expression");
  }
  Var var;
  static_cast<Expr&>(var) = expr;
  return var;
}

Expr make_op(Op op, std::span<const Expr> operands) {
  const std::optional<DType> plain = plain_type(op, operands);
  return Factory::make(op, plain ? Type(*plain) : result_type(op, operands), operands);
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
                       Scalar::from_int(DType::index, value), Payload{.buffer = buffer});
}

Expr make_call(Op op, Type type, std::string name, std::span<const Expr> arguments) {
  check_call(op, type, name, arguments);
  return Factory::make(op, type, arguments, {}, Payload{.name = std::move(name)});
}

Expr make_string(std::string text) {
  return Factory::make(Op::string, DType::handle, {}, {}, Payload{.name = std::move(text)});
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
