#pragma once

#include <string_view>

// The CUDA of the table's rows for Hopper. Only intrinsic.cc includes it.

namespace loopwright {

inline constexpr std::string_view kFenceProducts =
    R"(static __device__ __forceinline__ void lw_fence_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
)";

inline constexpr std::string_view kCommitProducts =
    R"(static __device__ __forceinline__ void lw_commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
)";

inline constexpr std::string_view kWaitForProducts = R"(template <int left>
static __device__ __forceinline__ void lw_wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(left) : "memory");
}
)";

inline constexpr std::string_view kHoldRegisters = R"(template <int count>
static __device__ __forceinline__ void lw_hold_registers(float* first) {
  #pragma unroll
  for (int at = 0; at < count; ++at) asm volatile("" : "+f"(first[at]) :: "memory");
}
template <int count>
static __device__ __forceinline__ void lw_hold_registers(void* first) {
  #pragma unroll
  for (int at = 0; at < count; ++at) asm volatile("" : "+r"(((uint32_t*)first)[at]) :: "memory");
}
)";

inline constexpr std::string_view kGiveUpRegisters = R"(template <int count>
static __device__ __forceinline__ void lw_give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(count));
}
)";

inline constexpr std::string_view kClaimRegisters = R"(template <int count>
static __device__ __forceinline__ void lw_claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(count));
}
)";

inline constexpr std::string_view kFenceProxy =
    R"(static __device__ __forceinline__ void lw_fence_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
)";

inline constexpr std::string_view kStartMbarrier =
    R"(static __device__ __forceinline__ void lw_start_mbarrier(void* mbarrier, int arrivals) {
  const uint32_t shared = __cvta_generic_to_shared(mbarrier);
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared), "r"(arrivals) : "memory");
}
)";

inline constexpr std::string_view kPublishMbarriers =
    R"(static __device__ __forceinline__ void lw_publish_mbarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
)";

inline constexpr std::string_view kExpectBytes =
    R"(static __device__ __forceinline__ void lw_expect_bytes(void* mbarrier, int bytes) {
  const uint32_t shared = __cvta_generic_to_shared(mbarrier);
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared), "r"(bytes) : "memory");
}
)";

inline constexpr std::string_view kWaitForPhase =
    R"(static __device__ __forceinline__ void lw_wait_for_phase(void* mbarrier, int parity) {
  const uint32_t shared = __cvta_generic_to_shared(mbarrier);
  asm volatile("{\n.reg .pred ended;\nagain:\n"
               "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
               "@!ended bra again;\n}" :: "r"(shared), "r"(parity) : "memory");
}
)";

inline constexpr std::string_view kReleaseSlot = R"(template <int blocks>
static __device__ __forceinline__ void lw_release_slot(void* mbarrier, bool taken) {
  const uint32_t shared = __cvta_generic_to_shared(mbarrier);
  const uint32_t lane = threadIdx.x % 32;
  const int arrives = taken && lane < blocks;
  __syncwarp();
  if (blocks == 1) {
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n"
                 "@p mbarrier.arrive.shared::cta.b64 _, [%0];\n}"
                 :: "r"(shared), "r"(arrives) : "memory");
  } else {
    asm volatile("{\n.reg .pred p;\n.reg .b32 there;\nsetp.ne.b32 p, %1, 0;\n"
                 "mapa.shared::cluster.u32 there, %0, %2;\n"
                 "@p mbarrier.arrive.shared::cluster.b64 _, [there];\n}"
                 :: "r"(shared), "r"(arrives), "r"(lane % blocks) : "memory");
  }
}
)";

inline constexpr std::string_view kSyncCluster = R"(template <int blocks>
static __device__ __forceinline__ void lw_sync_cluster() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}
)";

inline constexpr std::string_view kSyncConsumers = R"(template <int threads>
static __device__ __forceinline__ void lw_sync_consumers() {
  asm volatile("bar.sync 1, %0;" :: "n"(threads) : "memory");
}
)";

}  // namespace loopwright
