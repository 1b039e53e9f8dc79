#include "ir/instructions/intrinsic.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/instructions/hopper_text.h"

namespace loopwright {
namespace {

using Completion = IntrinsicInfo::Completion;
using Product = IntrinsicInfo::Product;
using Text = IntrinsicInfo::Text;
using Transfer = IntrinsicInfo::Transfer;

constexpr std::string_view kCopyAsync = R"(template <int bytes>
static __device__ __forceinline__ void lw_copy_async(void* to, const void* from, bool taken) {
  const uint32_t shared = __cvta_generic_to_shared(to);
  if (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared), "l"(from), "r"(taken ? 16 : 0) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(shared), "l"(from), "n"(bytes), "r"(taken ? bytes : 0) : "memory");
  }
}
)";

constexpr std::string_view kCommitCopies =
    R"(static __device__ __forceinline__ void lw_commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
)";

constexpr std::string_view kWaitForCopies = R"(template <int left>
static __device__ __forceinline__ void lw_wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(left) : "memory");
}
)";

constexpr std::string_view kLoadMatrix = R"(template <int transposed>
static __device__ __forceinline__ void lw_ldmatrix(void* fragment, const void* row) {
  uint32_t* r = (uint32_t*)fragment;
  const uint32_t shared = __cvta_generic_to_shared(row);
  if (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared) : "memory");
  }
}
)";

constexpr std::string_view kQuickExp2 =
    R"(static __device__ __forceinline__ float lw_quick_exp2(float power) {
  float value;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(power));
  return value;
}
)";

/// No atomic is as narrow as a byte.
constexpr std::string_view kStoreBits =
    R"(static __device__ __forceinline__ void lw_store_bits(uint8_t* byte, uint32_t mask, uint32_t bits) {
  const uint32_t place = (uint64_t)byte & 3;
  atomicAnd((uint32_t*)(byte - place), ~(mask << 8 * place));
  atomicOr((uint32_t*)(byte - place), bits << 8 * place);
}
)";

/// As PTX names it: m16n8k16.
struct MmaShape {
  int m;
  int n;
  int k;
};

/// (c, a, b): adds a product to a tile. Each points to this lane's part of one.
constexpr IntrinsicInfo mma(std::string_view name, DType lhs, DType rhs, DType sum, MmaShape shape,
                            std::string_view ptx_types, int first_capability) {
  const int n = Product::kHalves * shape.n;
  return {.name = name,
          .kind = IntrinsicKind::matrix_product,
          .arguments = "xrr",
          .threads = GpuMachine::kWarpSize,
          .effect = true,
          .first_capability = first_capability,
          .product = Product{.c = {.dtype = sum, .rows = shape.m, .columns = n, .run = 2},
                             .a = TileLayout::packed(lhs, shape.m, shape.k),
                             .b = TileLayout::packed(rhs, n, shape.k, true),
                             .ptx_types = ptx_types},
          .cuda = Text()};
}

/// (lanes, value, n): the value of another lane. All the lanes of the warp that the uint32 mask
/// names must call it together.
constexpr IntrinsicInfo shuffle(std::string_view name, std::string_view function) {
  return {.name = name,
          .arguments = "vvv",
          .threads = GpuMachine::kWarpSize,
          .effect = true,
          .cuda = Text{.built_in = function}};
}

/// What orders or counts the work of Hopper's asynchronous units.
constexpr IntrinsicInfo on_hopper(std::string_view name, std::string_view arguments, int threads,
                                  std::optional<Text> text) {
  return {.name = name,
          .arguments = arguments,
          .threads = threads,
          .effect = true,
          .first_capability = 90,
          .cuda = text};
}

constexpr IntrinsicInfo by_warpgroup(std::string_view name, std::string_view arguments,
                                     std::optional<Text> text) {
  IntrinsicInfo row =
      on_hopper(name, arguments, IntrinsicInfo::GroupProduct::kWarps * GpuMachine::kWarpSize, text);
  row.is_specific = true;
  return row;
}

constexpr IntrinsicInfo wgmma(std::string_view name, DType lhs, DType rhs,
                              std::string_view ptx_types) {
  constexpr int kSide = 16, kStepBytes = 32;
  IntrinsicInfo row = by_warpgroup(name, "vvxrvvrvv", std::nullopt);
  row.kind = IntrinsicKind::group_product;
  row.completion = Completion{.commit = "commit_products", .wait = "wait_for_products"};
  row.group_product =
      IntrinsicInfo::GroupProduct{.c = {.dtype = f32, .rows = kSide, .columns = kSide, .run = 2},
                                  .a = TileLayout::packed(lhs, kSide, kStepBytes / size_of(lhs)),
                                  .b = rhs,
                                  .ptx_types = ptx_types,
                                  .can_transpose = size_of(lhs) == 2,
                                  .is_coarse = size_of(lhs) == 1};
  return row;
}

constexpr Text as_template(std::string_view definition) {
  return {.definition = definition, .is_template = true};
}

constexpr IntrinsicInfo kIntrinsics[] = {
    // Waits for every thread of the block, and orders their memory accesses.
    {.name = "sync_threads",
     .kind = IntrinsicKind::barrier,
     .threads = 0,
     .effect = true,
     .cuda = Text{.built_in = "__syncthreads"}},
    // From the lane n above this one, and from that of this one's number xor n.
    shuffle("shuffle_down", "__shfl_down_sync"),
    shuffle("shuffle_xor", "__shfl_xor_sync"),
    // (power): two to a float32 power, within 2 units in the last place, or 0 for under 2 ** -126.
    {.name = "quick_exp2", .arguments = "v", .cuda = Text{.definition = kQuickExp2}},
    // (bytes, to, from, taken): starts to copy a constant number of bytes to shared memory, or to
    // write zeros unless `taken`.
    {.name = "copy_async",
     .kind = IntrinsicKind::async_copy,
     .arguments = "vwrv",
     .effect = true,
     .first_capability = 80,
     .completion = Completion{.commit = "commit_copies", .wait = "wait_for_copies"},
     .transfer = Transfer{.from = Scope::Kind::global, .least_bytes = 4, .most_bytes = 16},
     .cuda = Text{.definition = kCopyAsync, .is_template = true}},
    {.name = "commit_copies",
     .effect = true,
     .first_capability = 80,
     .cuda = Text{.definition = kCommitCopies}},
    {.name = "wait_for_copies",
     .arguments = "v",
     .effect = true,
     .first_capability = 80,
     .cuda = Text{.definition = kWaitForCopies, .is_template = true}},
    // (transposed, fragment, row): this lane's registers of a tile. Each lane names one row of a
    // core.
    {.name = "ldmatrix",
     .kind = IntrinsicKind::matrix_load,
     .arguments = "vwr",
     .threads = GpuMachine::kWarpSize,
     .effect = true,
     .first_capability = 75,
     .transfer = Transfer{.from = Scope::Kind::shared,
                          .least_bytes = 16,
                          .most_bytes = 16,
                          .rows = 16,
                          .row_bytes = 32,
                          .transposed_bytes = 2},
     .cuda = Text{.definition = kLoadMatrix, .is_template = true}},
    mma("mma_float16", f16, f16, f32, {16, 8, 16}, "f32.f16.f16.f32", 75),
    mma("mma_float16_narrow", f16, f16, f16, {16, 8, 16}, "f16.f16.f16.f16", 75),
    mma("mma_bfloat16", bf16, bf16, f32, {16, 8, 16}, "f32.bf16.bf16.f32", 80),
    mma("mma_bfloat16_narrow", bf16, bf16, bf16, {16, 8, 16}, "f32.bf16.bf16.f32", 80),
    mma("mma_int8", i8, i8, i32, {16, 8, 32}, "s32.s8.s8.s32", 75),
    mma("mma_uint8", u8, u8, i32, {16, 8, 32}, "s32.u8.u8.s32", 75),
    mma("mma_uint8_int8", u8, i8, i32, {16, 8, 32}, "s32.u8.s8.s32", 75),
    mma("mma_int8_uint8", i8, u8, i32, {16, 8, 32}, "s32.s8.u8.s32", 75),
    mma("mma_uint8_unsigned", u8, u8, u32, {16, 8, 32}, "s32.u8.u8.s32", 75),
    // (byte, mask, bits): sets the bits of a byte that the int32 mask names, while other threads
    // may set or read its other bits through the same buffer.
    {.name = "store_bits",
     .kind = IntrinsicKind::partial_store,
     .arguments = "xvv",
     .effect = true,
     .cuda = Text{.definition = kStoreBits}},
    // See atomic_call.h.
    {.name = "atomic_update", .arguments = "xvv", .effect = true},
    // See bounds_check.h.
    {.name = "in_bounds",
     .kind = IntrinsicKind::bounds_check,
     .arguments = "vvvvvv",
     .check = true},
    {.name = "stop", .kind = IntrinsicKind::stop, .effect = true},
    // See ir/calls/inline.h.
    {.name = "require", .arguments = "vv", .effect = true},

    // See warpgroup_calls.h.
    wgmma("wgmma_float16", f16, f16, "f32.f16.f16"),
    wgmma("wgmma_bfloat16", bf16, bf16, "f32.bf16.bf16"),
    wgmma("wgmma_e4m3", f8e4m3fn, f8e4m3fn, "f32.e4m3.e4m3"),
    wgmma("wgmma_e5m2", f8e5m2, f8e5m2, "f32.e5m2.e5m2"),
    wgmma("wgmma_e4m3_e5m2", f8e4m3fn, f8e5m2, "f32.e4m3.e5m2"),
    wgmma("wgmma_e5m2_e4m3", f8e5m2, f8e4m3fn, "f32.e5m2.e4m3"),
    // Orders the use of registers so far before the products that follow.
    by_warpgroup("fence_products", "", Text{.definition = kFenceProducts}),
    by_warpgroup("commit_products", "", Text{.definition = kCommitProducts}),
    by_warpgroup("wait_for_products", "v", as_template(kWaitForProducts)),
    // (count, first): the compiler moves no use of that many registers across it.
    by_warpgroup("hold_registers", "vx", as_template(kHoldRegisters)),
    // (count): each thread of the warpgroup has that many from now on.
    by_warpgroup("give_up_registers", "v", as_template(kGiveUpRegisters)),
    by_warpgroup("claim_registers", "v", as_template(kClaimRegisters)),
    // Orders this thread's stores to shared memory before what `wgmma` and TMA do there.
    on_hopper("fence_proxy", "", 1, Text{.definition = kFenceProxy}),
    // See warpgroup_calls.h.
    {.name = "fetch_tile",
     .kind = IntrinsicKind::tile_fetch,
     .arguments = "wrv*",
     .threads = 0,
     .effect = true,
     .first_capability = 90},
    on_hopper("describe_tensor", "vrv*", 1, std::nullopt),
    on_hopper("tma_load", "vvwx*", 1, std::nullopt),
    // (mbarrier, arrivals): each phase ends after that many, and after the bytes that it expects.
    on_hopper("start_mbarrier", "xv", 1, Text{.definition = kStartMbarrier}),
    on_hopper("publish_mbarriers", "", 1, Text{.definition = kPublishMbarriers}),
    // (mbarrier, bytes): arrives, and has the phase wait for that many bytes of copies.
    on_hopper("expect_bytes", "xv", 1, Text{.definition = kExpectBytes}),
    // (mbarrier, parity): waits until the phase of that parity has ended.
    on_hopper("wait_for_phase", "xv", 1, Text{.definition = kWaitForPhase}),
    // (blocks, mbarrier, taken): if `taken`, the warp arrives once in each block of its cluster.
    on_hopper("release_slot", "vxv", GpuMachine::kWarpSize, as_template(kReleaseSlot)),
    // (blocks): as sync_threads, for a cluster. It makes the kernel's clusters that large.
    on_hopper("sync_cluster", "v", 0, as_template(kSyncCluster)),
    // (threads): as sync_threads, for the first so many.
    on_hopper("sync_consumers", "v", GpuMachine::kWarpSize, as_template(kSyncConsumers)),
    // (): true in the warps that `separate_warps` will add to the block.
    {.name = "is_producer", .first_capability = 90},
};

constexpr bool has_whole_cores(const TileLayout& tile) {
  return tile.lane_elements() * GpuMachine::kWarpSize == tile.rows * tile.columns;
}

static_assert(std::all_of(std::begin(kIntrinsics), std::end(kIntrinsics),
                          [](const IntrinsicInfo& row) {
                            if (!row.product) return true;
                            const Product& tiles = *row.product;
                            return has_whole_cores(tiles.c) && has_whole_cores(tiles.a) &&
                                   has_whole_cores(tiles.b);
                          }),
              "a product's tiles must be made of whole cores");

}  // namespace

std::span<const IntrinsicInfo> all_intrinsics() { return kIntrinsics; }

const IntrinsicInfo* find_intrinsic(std::string_view name) {
  for (const IntrinsicInfo& info : kIntrinsics) {
    if (info.name == name) return &info;
  }
  return nullptr;
}

const IntrinsicInfo& intrinsic_for(IntrinsicKind kind) {
  return *std::find_if(std::begin(kIntrinsics), std::end(kIntrinsics),
                       [&](const IntrinsicInfo& info) { return info.kind == kind; });
}

const IntrinsicInfo* intrinsic_for(IntrinsicKind kind, const GpuMachine* machine) {
  for (const IntrinsicInfo& info : kIntrinsics) {
    if (machine != nullptr && info.kind == kind && info.runs_on(*machine)) return &info;
  }
  return nullptr;
}

const IntrinsicInfo* intrinsic_of(const Expr& expr) {
  return expr.op() == Op::intrinsic ? find_intrinsic(expr.name()) : nullptr;
}

bool is_call_of(const Expr& expr, IntrinsicKind kind) {
  const IntrinsicInfo* info = intrinsic_of(expr);
  return info != nullptr && info->kind == kind;
}

std::string requirement_text(const IntrinsicInfo& intrinsic) {
  return fmt::format("{} needs sm_{}{}", intrinsic.name, intrinsic.first_capability,
                     intrinsic.is_specific ? "a" : " or later");
}

}  // namespace loopwright
