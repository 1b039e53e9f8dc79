#include "codegen/cuda/cuda_vector_emitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "codegen/source/lanes.h"
#include "ir/operators.h"
#include "runtime/machine.h"

namespace loopwright {
namespace {

constexpr int kWidestAccess = GpuMachine::kWidestAccess;

/// The compiler cuts some plain assignments into four stores, whatever their type's alignment.
constexpr std::string_view kStoreWide = R"(template <class Vector>
static __device__ __forceinline__ void lw_store_wide(void* to, Vector value) {
  uint32_t words[4];
  memcpy(words, &value, 16);
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :: "l"(__cvta_generic_to_global(to)),
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}
)";

int alignment_of(Type type) {
  const auto bytes = static_cast<unsigned>(type.lanes * size_of(type.dtype));
  return std::has_single_bit(bytes) ? std::min<int>(kWidestAccess, static_cast<int>(bytes))
                                    : size_of(type.dtype);
}

/// as_repeated, also after an offset that the lanes share.
std::optional<RepeatedLanes> as_repeated_from_any_start(const Expr& index) {
  if (index.op() != Op::add || !index.is_pure()) return as_repeated(index);
  const size_t shared = index.operand(0).op() == Op::broadcast ? 0 : 1;
  const Expr& offset = index.operand(shared);
  if (offset.op() != Op::broadcast) return std::nullopt;
  std::optional<RepeatedLanes> runs = as_repeated_from_any_start(index.operand(1 - shared));
  if (runs) runs->first = runs->first + offset.operand(0) * runs->times;
  return runs;
}

}  // namespace

void CudaVectorEmitter::statement(const Stmt& stmt) {
  const auto* store = stmt.as<Store>();
  if (store != nullptr && store->value.type().lanes > 1) return vector_store(*store);
  const auto* let = stmt.as<Let>();
  if (let != nullptr && let->var.type().lanes > 1) return vector_let(*let);
  Emitter::statement(stmt);
}

std::string CudaVectorEmitter::type_name(Type type) {
  if (type.lanes == 1) return Emitter::type_name(type);
  std::string name = "lw_" + suffix(type);
  require(name, [&] {
    return fmt::format(
        "struct __align__({0}) {1} {{\n  {2} lanes[{3}];\n"
        "  __device__ {2}& operator[](int lane) {{ return lanes[lane]; }}\n}};\n",
        alignment_of(type), name, Emitter::type_name(type.dtype), type.lanes);
  });
  return name;
}

// CUDA 13.0 forgets to cut a result to 8 bits where an operand came from a load of 16 bytes, which
// it may also make out of single ones, and whatever their type. This hides the origin from it.
Code CudaVectorEmitter::loaded(DType type, Code element) {
  if (type != i8 && type != u8) return element;
  return helper("byte", type, {&element, 1},
                [] { return "int16_t b = a;\nasm(\"\" : \"+h\"(b));\nreturn b;"; });
}

// These round as they would by way of float32, whose mantissa is more than twice as long.
std::string CudaVectorEmitter::half_operation(Op op, DType half) {
  if (half != f16 || (op != Op::add && op != Op::sub && op != Op::mul)) return "";
  return fmt::format(
      "uint16_t c;\nasm(\"{}.rn.f16 %0, %1, %2;\" : \"=h\"(c) : \"h\"(a), \"h\"(b));\nreturn c;",
      op == Op::add   ? "add"
      : op == Op::sub ? "sub"
                      : "mul");
}

void CudaVectorEmitter::vector_store(const Store& store) {
  const Expr& value = store.value;
  if (value.op() == Op::if_then_else && value.operand(0).type().lanes == 1) {
    // Each branch can then load ahead.
    const auto branch = [&](size_t at) {
      return Body{Store{store.buffer, store.indices, value.operand(at)}};
    };
    return Emitter::statement(If{value.operand(0), branch(1), branch(2)});
  }
  const std::string type = type_name(value.type());
  const Expr loaded = load_ahead(value);
  // All lanes are computed before any is stored.
  Buffer lanes;
  if (value.op() == Op::load && loaded.buffer() != value.buffer() &&
      loaded.buffer().element_count().is_constant(value.type().lanes)) {
    lanes = loaded.buffer();
  } else {
    lanes = Buffer(store.buffer.name() + "_lanes", value.dtype(), {value.type().lanes}, "local");
    line(fmt::format("{} {};", type, declare(lanes)));
    for (int lane = 0; lane < value.type().lanes; ++lane) {
      Emitter::statement(Store{lanes, {lane}, lane_of(loaded, lane)});
    }
  }
  if (const std::optional<Expr> first = wide_access(store.buffer, store.indices)) {
    if (views().owner(store.buffer).scope().kind() == Scope::Kind::global &&
        value.type().lanes * size_of(value.dtype()) == kWidestAccess) {
      require("lw_store_wide", [] { return std::string(kStoreWide); });
      return line(fmt::format("lw_store_wide(&{}, {});", element(store.buffer, *first).text,
                              name_of(lanes)));
    }
    return line(
        fmt::format("*({}*)&{} = {};", type, element(store.buffer, *first).text, name_of(lanes)));
  }
  for (int lane = 0; lane < value.type().lanes; ++lane) {
    std::vector<Expr> indices;
    for (const Expr& index : store.indices) indices.push_back(lane_of(index, lane));
    Emitter::statement(Store{store.buffer, indices, lanes(lane)});
  }
}

void CudaVectorEmitter::vector_let(const Let& let) {
  const Expr loaded = load_ahead(let.value);
  std::vector<Var> lanes;
  for (int lane = 0; lane < let.var.type().lanes; ++lane) {
    lanes.emplace_back(let.var.name(), let.var.dtype(), let.var.spelled());
    define(lanes.back(), lane_of(loaded, lane));
  }
  lanes_[let.var] = std::move(lanes);
}

Expr CudaVectorEmitter::lane_of(const Expr& expr, int lane) {
  return fold(slice_lanes(expr, {lane, 1}, [&](const Var& var, LaneRange wanted) -> Expr {
    return lanes_.at(var)[wanted.first];
  }));
}

Expr CudaVectorEmitter::load_ahead(const Expr& expr) {
  const Op op = expr.op();
  const bool is_lazy = op == Op::if_then_else || op == Op::logical_and || op == Op::logical_or;
  if (expr.type().lanes == 1 || expr.is_pure() || is_lazy) return expr;
  // The loads of its body may use its variable.
  if (op == Op::let)
    return make_op(op, {expr.operand(0), load_ahead(expr.operand(1)), expr.operand(2)});
  const auto in_operands = [&] {
    return map_operands(expr, [&](const Expr& operand) { return load_ahead(operand); });
  };
  if (op != Op::load || expr.operands().size() != 1) return in_operands();
  Expr index = expr.operand(0);
  const std::optional<RepeatedLanes> runs = as_repeated_from_any_start(index);
  const int times = runs && analyzer().proves(runs->first % runs->times == 0) ? runs->times : 1;
  const Type type = {expr.dtype(), expr.type().lanes / times};
  if (times > 1) index = ramp(analyzer().simplify(runs->first / times), 1, type.lanes);
  const std::optional<Expr> first = wide_access(expr.buffer(), {&index, 1});
  if (!first) return in_operands();
  const Buffer lanes(expr.buffer().name() + "_lanes", expr.dtype(), {type.lanes}, "local");
  const std::string source = element(expr.buffer(), *first).text;
  line(fmt::format("{0} {1} = *(const {0}*)&{2};", type_name(type), declare(lanes), source));
  const Expr all = ramp(0, 1, expr.type().lanes);
  return lanes(times > 1 ? all / times : all);
}

std::optional<Expr> CudaVectorEmitter::wide_access(const Buffer& buffer,
                                                   std::span<const Expr> indices) {
  const Buffer& owner = views().owner(buffer);
  // Taking the address of a local array would keep it out of registers.
  if (indices.size() != 1 || owner.scope().kind() == Scope::Kind::local) return std::nullopt;
  if (is_contended(buffer)) return std::nullopt;
  const std::optional<LinearLanes> linear = as_linear(offset_of(buffer, indices));
  if (!linear || !linear->step.is_constant(1) ||
      (linear->base.summary().flags & ~detail::Summary::kLoad) != 0)
    return std::nullopt;
  const int needed = alignment_of({buffer.dtype(), indices[0].type().lanes});
  // What we allocate on the device is aligned for any access. The caller's memory may not be.
  const bool is_ours = owner.scope().kind() == Scope::Kind::global && !function().is_param(owner);
  const Expr offset = views().storage_offset(buffer, {0}) + linear->base;
  const bool aligned = (is_ours || owner.info().alignment >= needed) &&
                       analyzer().proves(offset % (needed / size_of(buffer.dtype())) == 0);
  return aligned ? std::optional(linear->base) : std::nullopt;
}

}  // namespace loopwright
