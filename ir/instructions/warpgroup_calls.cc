#include "ir/instructions/warpgroup_calls.h"

#include <fmt/core.h>

#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

constexpr size_t kMaxTensorRank = 5;

/// Takes the arguments of a call in turn.
class CallArguments {
 public:
  explicit CallArguments(const Expr& call) : call_(call) {}

  Expr value() {
    require(next_ < call_.operands().size());
    return call_.operand(next_++);
  }
  int64_t number(int64_t least, int64_t most) {
    const std::optional<int64_t> known = value().as_int();
    require(known && *known >= least && *known <= most);
    return *known;
  }
  Expr address() {
    Expr pointer = value();
    require(pointer.op() == Op::address);
    return pointer;
  }
  GroupProductCall::Factor factor() {
    const Expr pointer = address();
    const Expr bits = value();
    require(bits.op() == Op::constant && bits.dtype() == u64);
    return {pointer, bits.value().as_uint(), number(0, 1) == 1};
  }
  std::vector<TensorAxis> axes() {
    std::vector<TensorAxis> all;
    while (has_more()) all.push_back({value(), value(), value()});
    require(!all.empty() && all.size() <= kMaxTensorRank);
    return all;
  }
  bool has_more() const { return next_ < call_.operands().size(); }

  void require(bool holds) const {
    if (holds) return;
    throw Error(ErrorCode::invalid_program,
                fmt::format("the arguments of {} are not as lowering makes them", call_.name()));
  }

 private:
  const Expr& call_;
  size_t next_ = 0;
};

bool is_call_named(const Expr& expr, std::string_view name) {
  return expr.op() == Op::intrinsic && expr.name() == name;
}

Expr call_with_axes(const char* name, std::vector<Expr> arguments,
                    const std::vector<TensorAxis>& axes) {
  for (const TensorAxis& axis : axes)
    arguments.insert(arguments.end(), {axis.extent, axis.stride, axis.tile});
  return call_intrinsic(DType::none, name, arguments);
}

Expr first_address(const Buffer& buffer) {
  return address_of(buffer, std::vector<Expr>(buffer.rank(), 0));
}

}  // namespace

bool calls(const Stmt& root, IntrinsicKind kind) {
  bool found = false;
  walk_pruned(root, [&](const Stmt& stmt) {
    const Evaluate* call = stmt.as<Evaluate>();
    found = found || (call != nullptr && is_call_of(call->value, kind));
    return !found && (stmt.summary().flags & detail::Summary::kEffect) != 0;
  });
  return found;
}

Stmt call_statement(const Stmt& place, std::string_view name, const std::vector<Expr>& arguments) {
  return place.with(Evaluate{call_intrinsic(DType::none, std::string(name), arguments)});
}

bool is_call_statement(const Stmt& stmt, std::string_view name) {
  const Evaluate* call = stmt.as<Evaluate>();
  return call != nullptr && is_call_named(call->value, name);
}

Expr GroupProductCall::call() const {
  std::vector<Expr> arguments = {columns, adds ? 1 : 0, sums};
  for (const Factor* factor : {&a, &b}) {
    arguments.insert(arguments.end(),
                     {factor->address, Expr(Scalar::from_uint(u64, factor->descriptor)),
                      factor->is_transposed ? 1 : 0});
  }
  return call_intrinsic(DType::none, std::string(instruction->name), arguments);
}

std::optional<GroupProductCall> GroupProductCall::of(const Expr& expr) {
  if (!is_call_of(expr, IntrinsicKind::group_product)) return std::nullopt;
  CallArguments given(expr);
  return GroupProductCall{
      intrinsic_of(expr),      given.number(2, IntrinsicInfo::GroupProduct::kMaxColumns),
      given.number(0, 1) == 1, given.address(),
      given.factor(),          given.factor()};
}

Expr TileFetch::call() const {
  return call_with_axes("fetch_tile",
                        {first_address(to), first_address(from), static_cast<int64_t>(rows)}, axes);
}

std::optional<TileFetch> TileFetch::of(const Expr& expr) {
  if (!is_call_named(expr, "fetch_tile")) return std::nullopt;
  CallArguments given(expr);
  TileFetch fetch = {.to = given.address().buffer(), .from = given.address().buffer()};
  fetch.rows = static_cast<size_t>(given.number(0, kMaxTensorRank));
  fetch.axes = given.axes();
  given.require(fetch.rows + 1 < fetch.axes.size());
  return fetch;
}

Expr TensorDescription::call() const {
  return call_with_axes("describe_tensor", {number, address, swizzle_bytes}, axes);
}

std::optional<TensorDescription> TensorDescription::of(const Expr& expr) {
  if (!is_call_named(expr, "describe_tensor")) return std::nullopt;
  CallArguments given(expr);
  TensorDescription tensor = {given.number(0, INT32_MAX), given.address(),
                              given.number(0, INT32_MAX), given.axes()};
  for (const TensorAxis& axis : tensor.axes) given.require(axis.tile.as_int().has_value());
  return tensor;
}

Expr TensorLoad::call() const {
  std::vector<Expr> arguments = {blocks, map, to, mbarrier};
  arguments.insert(arguments.end(), corner.begin(), corner.end());
  return call_intrinsic(DType::none, "tma_load", arguments);
}

std::optional<TensorLoad> TensorLoad::of(const Expr& expr) {
  constexpr int64_t kBitsOfMask = 16;
  if (!is_call_named(expr, "tma_load")) return std::nullopt;
  CallArguments given(expr);
  TensorLoad load = {.blocks = given.number(1, kBitsOfMask),
                     .map = given.number(0, INT32_MAX),
                     .to = given.address(),
                     .mbarrier = given.address()};
  while (given.has_more()) load.corner.push_back(given.value());
  given.require(!load.corner.empty() && load.corner.size() <= kMaxTensorRank);
  return load;
}

std::vector<Buffer> ring_buffers(const Stmt& code) {
  std::vector<Buffer> buffers;
  walk_pruned(code, [&](const Stmt& stmt) {
    if (is_call_statement(stmt, "tma_load") || is_call_statement(stmt, "start_mbarrier")) {
      for_each_pointer(stmt.as<Evaluate>()->value, [&](const Buffer& buffer, bool, bool) {
        if (!is_among(buffer, buffers)) buffers.push_back(buffer);
      });
    }
    return has_pointer(stmt);
  });
  return buffers;
}

}  // namespace loopwright
