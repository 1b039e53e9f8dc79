#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../runtime/error.h"
#include "../runtime/scalar.h"
#include "op.h"

namespace loopwright {

class Buffer;
class Expr;

/// Building a node past one of these throws, so that no recursion over the IR can overflow the
/// stack or run for ever.
inline constexpr int kMaxExprDepth = 1000;
inline constexpr int kMaxExprNodes = 1 << 20;
inline constexpr int kMaxStmtDepth = 250;
inline constexpr int kMaxLanes = 1024;

/// The type of an expression: a scalar, or after vectorization a vector.
struct Type {
  constexpr Type(DType element = DType::index, int count = 1) : dtype(element), lanes(count) {}
  bool operator==(const Type&) const = default;

  DType dtype;
  int lanes;
};
/// As "float32" or "float32x4".
std::string to_string(Type type);

namespace detail {

/// What a node and everything below it hold, which lets a search skip the rest of the tree.
struct Summary {
  enum Flag : uint16_t {
    kLoad = 1,
    kPointer = 2,
    kExtern = 4,
    kEffect = 8,
    kInit = 16,
    kCheck = 32,
  };
  uint64_t mentions = 0;  ///< One bit for each variable, buffer and block; bits are shared.
  uint16_t flags = 0;
  uint16_t depth = 0;
  uint32_t kinds = 0;  ///< One bit for each StmtKind; see kind_bit().
};

/// The bit of Summary::mentions that stands for the object at `identity`.
inline uint64_t mention_bit(const void* identity) {
  return uint64_t{1} << (reinterpret_cast<uintptr_t>(identity) * 0x9e3779b97f4a7c15U >> 58);
}

struct ExprNode {
  mutable std::atomic<uint32_t> references{1};
  Op op = Op::constant;
  Type type;
  uint32_t tree_size = 1;
  uint32_t arity = 0;
  const Expr* operands = nullptr;
  Summary summary;
  uint64_t hash = 0;
  Scalar value;
};

struct ExprFactory;

}  // namespace detail

/// An immutable expression, cheap to copy and safe to share between threads. `==` and the other
/// operators (operators.h) build expressions; compare with same_as() or identical().
class Expr {
 public:
  /// No expression. Only defined() and same_as() may be called on it.
  Expr() = default;
  /// An index constant. Beside data, it takes the data's type if it fits.
  template <std::integral T>
  requires(!std::same_as<T, bool>) Expr(T value)
      : Expr(Scalar::from_int(DType::index, static_cast<int64_t>(value))) {}
  template <std::same_as<bool> T>
  Expr(T value) : Expr(Scalar::from_bool(value)) {}
  /// A float32 constant. Beside floats of another width, it takes their type, rounding once.
  Expr(double value);
  /// A constant of exactly the scalar's type.
  explicit Expr(Scalar value);

  Expr(const Expr& other) : node_(other.node_) {
    if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Expr(Expr&& other) noexcept : node_(other.node_) { other.node_ = nullptr; }
  Expr& operator=(Expr other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Expr() {
    if (node_ != nullptr) release();
  }

  bool defined() const { return node_ != nullptr; }
  Op op() const { return node_->op; }
  Type type() const { return node_->type; }
  DType dtype() const { return node_->type.dtype; }
  std::span<const Expr> operands() const { return {node_->operands, node_->arity}; }
  const Expr& operand(size_t at) const { return node_->operands[at]; }

  /// The payloads; Op says which kinds have which.
  const Scalar& value() const { return node_->value; }
  const std::string& name() const;
  const Buffer& buffer() const;

  /// The value of an integer or bool constant that fits in int64_t.
  std::optional<int64_t> as_int() const;
  bool is_constant(int64_t number) const { return as_int() == number; }

  /// True if the value depends on variables alone: no load, pointer, extern call, effect or check.
  bool is_pure() const { return node_->summary.flags == 0; }
  /// True if evaluating it may write memory or synchronize, so it cannot be dropped or repeated.
  bool has_effect() const { return (node_->summary.flags & detail::Summary::kEffect) != 0; }
  /// The number of nodes, counting a shared one each time it occurs.
  int tree_size() const { return static_cast<int>(node_->tree_size); }

  /// The same node.
  bool same_as(const Expr& other) const { return node_ == other.node_; }
  /// Agrees with identical(). It depends on addresses, so it must never decide an order.
  uint64_t hash() const { return node_->hash; }
  const detail::Summary& summary() const { return node_->summary; }

 private:
  friend struct detail::ExprFactory;
  void release();

  const detail::ExprNode* node_ = nullptr;
};

/// The same tree, over the same variables and buffers.
bool identical(const Expr& a, const Expr& b);

/// A variable. Each one that is constructed is distinct; its name is a hint for printing.
class Var : public Expr {
 public:
  Var() = default;
  /// `spelled` is the type that an index takes when it meets data: int32 or int64.
  explicit Var(std::string name, Type type = DType::index, DType spelled = i32);
  /// The variable that `expr` is; throws if it is something else.
  static Var from(const Expr& expr);

  DType spelled() const { return value().dtype(); }
  /// A new variable of the same type.
  Var fresh(std::string name) const { return Var(std::move(name), type(), spelled()); }
};

/// The `extent` integers that start at `min`.
struct Range {
  Expr min = 0;
  Expr extent;
};

// These build exactly the node that is asked for, and throw unless the operands' types fit.
// The functions of operators.h convert operands and fold constants.

/// For every kind whose type follows from its operands and that has no payload.
Expr make_op(Op op, std::span<const Expr> operands);
Expr make_op(Op op, std::initializer_list<Expr> operands);
/// For cast, reinterpret, ramp and broadcast.
Expr make_op(Op op, Type type, std::span<const Expr> operands);
/// For load, address, pointer and stride; `value` is the payload of the last two.
Expr make_access(Op op, const Buffer& buffer, std::span<const Expr> operands, int value = 0);
/// For call_extern and intrinsic.
Expr make_call(Op op, Type type, std::string name, std::span<const Expr> arguments);
Expr make_string(std::string text);
/// `expr` with other operands. Its lanes follow theirs, except in a call, ramp or reinterpret.
Expr with_operands(const Expr& expr, std::span<const Expr> operands);

}  // namespace loopwright

/// Lets expressions be keys of hash tables, compared by identical().
template <std::derived_from<loopwright::Expr> T>
struct std::hash<T> {
  size_t operator()(const loopwright::Expr& expr) const { return expr.defined() ? expr.hash() : 0; }
};
template <std::derived_from<loopwright::Expr> T>
struct std::equal_to<T> {
  bool operator()(const loopwright::Expr& a, const loopwright::Expr& b) const {
    return identical(a, b);
  }
};
