#include "codegen/cuda/cuda_warpgroups.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <map>

#include "codegen/cuda/cuda_intrinsics.h"
#include "ir/analysis/pointers.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// A descriptor holds 14 bits of an address in units of 16 bytes, and no offset carries out of
/// those. The `mov` keeps the compiler from adding in 64 bits.
std::string descriptor_line(char factor) {
  return fmt::format(
      R"(  const uint32_t {0}_start = (uint32_t)__cvta_generic_to_shared({0}) >> 4 & 0x3fff;
  uint64_t {0}_tile;
  asm("mov.b64 %0, {{%1, %2}};"
      : "=l"({0}_tile) : "r"({0}_start + (uint32_t){0}_bits), "r"((uint32_t)({0}_bits >> 32)));
)",
      factor);
}

HelperCall product_call(const GroupProductCall& product) {
  const IntrinsicInfo::GroupProduct& row = *product.instruction->group_product;
  const bool holds_a = product.a.is_in_registers();
  const auto letter = [](const GroupProductCall::Factor& factor) {
    return factor.is_in_registers() ? 'r' : factor.is_transposed ? 't' : 's';
  };
  HelperCall call = {fmt::format("lw_{}_n{}_{}{}{}", product.instruction->name, product.columns,
                                 letter(product.a), letter(product.b),
                                 product.adds ? "" : "_first")};
  const auto bits = [](const GroupProductCall::Factor& factor) {
    return Expr(Scalar::from_uint(u64, factor.descriptor));
  };
  call.arguments = {product.sums, product.a.address};
  if (!holds_a) call.arguments.push_back(bits(product.a));
  call.arguments.insert(call.arguments.end(), {product.b.address, bits(product.b)});

  const int sums = static_cast<int>(product.columns) * row.c.lane_elements() / row.c.columns;
  const int lhs = holds_a ? row.a.lane_registers() : 1;
  std::string options = product.adds ? "1, 1, 1" : "0, 1, 1";
  if (row.can_transpose && !holds_a) options += product.a.is_transposed ? ", 1" : ", 0";
  if (row.can_transpose) options += product.b.is_transposed ? ", 1" : ", 0";
  call.definition = fmt::format(
      R"(static __device__ __forceinline__ void {}(
    float* c, const void* a, {}const void* b, uint64_t b_bits) {{
{}{}  asm volatile("wgmma.mma_async.sync.aligned.m{}n{}k{}.{} "
               "{}, {}, %{}, {};"
               : {}
               : {}, "l"(b_tile) : "memory");
}}
)",
      call.function, holds_a ? "" : "uint64_t a_bits, ",
      holds_a ? "  const uint32_t* r = (const uint32_t*)a;\n" : descriptor_line('a'),
      descriptor_line('b'), IntrinsicInfo::GroupProduct::kWarps * row.c.rows, product.columns,
      row.a.columns, row.ptx_types, operand_list(0, sums),
      holds_a ? operand_list(sums, lhs) : fmt::format("%{}", sums), sums + lhs, options,
      register_list(product.adds ? "+f" : "=f", 'c', 0, sums),
      holds_a ? register_list("r", 'r', 0, lhs) : "\"l\"(a_tile)");
  return call;
}

/// PTX has the coordinates innermost first.
HelperCall load_call(const TensorLoad& load) {
  const int rank = static_cast<int>(load.corner.size());
  const bool is_shared = load.blocks > 1;
  HelperCall call = {
      fmt::format("lw_tma_load_{}d{}", rank, is_shared ? fmt::format("_to{}", load.blocks) : ""),
      "",
      load.map,
      {load.to, load.mbarrier}};
  call.arguments.insert(call.arguments.end(), load.corner.rbegin(), load.corner.rend());
  std::string params;
  std::string operands;
  for (int at = 0; at < rank; ++at) {
    params += fmt::format(", int c{}", at);
    operands += fmt::format(", \"r\"(c{})", at);
  }
  if (is_shared) operands += fmt::format(", \"h\"((uint16_t){})", (1 << load.blocks) - 1);
  call.definition = fmt::format(
      R"(static __device__ __forceinline__ void {}(
    const lw_tensor_map* map, void* to, void* mbarrier{}) {{
  const uint32_t tile = __cvta_generic_to_shared(to);
  const uint32_t full = __cvta_generic_to_shared(mbarrier);
  asm volatile("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{} "
               "[%0], [%1, {}], [%2]{};"
               :: "r"(tile), "l"(map), "r"(full){} : "memory");
}}
)",
      call.function, params, rank, is_shared ? ".multicast::cluster" : "", operand_list(3, rank),
      is_shared ? fmt::format(", %{}", 3 + rank) : "", operands);
  return call;
}

constexpr const char* kPrefetchMap =
    R"(static __device__ __forceinline__ void lw_prefetch_map(const lw_tensor_map* map) {
  asm volatile("prefetch.tensormap [%0];" :: "l"(map) : "memory");
}
)";

TensorMap map_of(const TensorDescription& tensor) {
  const Buffer& buffer = tensor.address.buffer();
  TensorMap map = {.buffer = buffer,
                   .offset = flat_offset(tensor.address.operands(), buffer.strides()),
                   .element_bytes = size_of(buffer.dtype()),
                   .swizzle_bytes = static_cast<int>(tensor.swizzle_bytes)};
  for (auto axis = tensor.axes.rbegin(); axis != tensor.axes.rend(); ++axis) {
    if (!map.extents.empty()) map.strides.push_back(axis->stride * map.element_bytes);
    map.extents.push_back(axis->extent);
    map.box.push_back(*axis->tile.as_int());
  }
  return map;
}

}  // namespace

std::optional<HelperCall> warpgroup_call(const Expr& expr) {
  if (const std::optional<GroupProductCall> product = GroupProductCall::of(expr))
    return product_call(*product);
  if (const std::optional<TensorLoad> load = TensorLoad::of(expr)) return load_call(*load);
  if (const std::optional<TensorDescription> tensor = TensorDescription::of(expr))
    return HelperCall{"lw_prefetch_map", kPrefetchMap, tensor->number};
  return std::nullopt;
}

KernelNeeds::KernelNeeds(const Stmt& code) {
  std::map<int64_t, TensorMap> maps;
  int64_t used = 0;
  walk_pruned(code, [&](const Stmt& stmt) {
    if (const Evaluate* call = stmt.as<Evaluate>()) {
      if (const auto tensor = TensorDescription::of(call->value))
        maps.emplace(tensor->number, map_of(*tensor));
      if (const auto load = TensorLoad::of(call->value)) used = std::max(used, load->map + 1);
      if (is_call_statement(stmt, "sync_cluster"))
        cluster = call->value.operand(0).as_int().value_or(1);
      moves_registers |= is_call_statement(stmt, "claim_registers");
      wants_uniform_warps |= is_call_of(call->value, IntrinsicKind::group_product);
    }
    return (stmt.summary().flags & detail::Summary::kEffect) != 0;
  });
  for (auto& [number, map] : maps) {
    used = std::max(used, number + 1);
    tensor_maps.push_back(std::move(map));
  }
  if (used != std::ssize(tensor_maps))
    throw Error(ErrorCode::invalid_program, "a kernel does not describe each of its tensor maps");
}

std::string KernelNeeds::attributes(int64_t most_threads) const {
  // With the second number, the assembler knows how many registers the launch gives each thread.
  return fmt::format("{}__launch_bounds__({}{})",
                     cluster > 1 ? fmt::format("__cluster_dims__({}, 1, 1) ", cluster) : "",
                     most_threads, moves_registers ? ", 1" : "");
}

std::string tensor_map_name(int64_t number) { return fmt::format("lw_map{}", number); }

}  // namespace loopwright
