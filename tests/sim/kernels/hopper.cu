// Right kernels for sm_90a, in which `fault` removes or spoils one piece of synchronization.
// The tests find a line by the name in brackets at its end.

#include <cuda_fp16.h>

#include <cstdint>

#include "hopper_faults.h"

struct alignas(64) Map {
  char bytes[128];
};

// These are macros so that each instruction has the line of its use.
#define PTX(...) asm volatile(__VA_ARGS__)
#define SHARED(pointer) static_cast<uint32_t>(__cvta_generic_to_shared(pointer))
#define INIT(bar, count) PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(SHARED(bar)), "r"(count))
#define EXPECT(bar, bytes)                                                               \
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SHARED(bar)), "r"(bytes) \
      : "memor"                                                                          \
        "y")
#define WAIT(bar, parity)                                                                       \
  PTX("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }" ::"r"( \
          SHARED(bar)),                                                                         \
      "r"(parity)                                                                               \
      : "memory")
#define ARRIVE(bar, rank)                                                                  \
  PTX("{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1;"                               \
      "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [at]; }" ::"r"(SHARED(bar)), \
      "r"(rank)                                                                            \
      : "memory")
#define COPY "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define LOAD(to, map, x, y, bar)                                                        \
  PTX(COPY " [%0], [%1, {%2, %3}], [%4];" ::"r"(SHARED(to)), "l"(&map), "r"(x), "r"(y), \
      "r"(SHARED(bar))                                                                  \
      : "memory")
#define MULTICAST(to, map, x, y, bar)                                                         \
  PTX(COPY ".multicast::cluster [%0], [%1, {%2, %3}], [%4], 3;" ::"r"(SHARED(to)), "l"(&map), \
      "r"(x), "r"(y), "r"(SHARED(bar))                                                        \
      : "memory")
#define STORE(from, map, x, y)                                                                   \
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), \
      "r"(x), "r"(y), "r"(SHARED(from))                                                          \
      : "memory")
#define BARRIER(number, threads) PTX("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory")
#define CLUSTER_BARRIER(order) \
  PTX("barrier.cluster.arrive." order "; barrier.cluster.wait;" ::: "memory")
#define PROXY_FENCE() PTX("fence.proxy.async;" ::: "memory")
#define WGMMA(what) PTX("wgmma." what ::: "memory")
#define SUMS(d) \
  "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
#define PIN(d) PTX("" : SUMS(d)::"memory")
#define PRODUCT "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, "
#define MULTIPLY(d, a, b) PTX(PRODUCT "%8, %9, 1, 1, 1, 0, 0;" : SUMS(d) : "l"(a), "l"(b))
#define SUBTRACT(d, a, b, turned)                            \
  PTX(PRODUCT "{%8,%9,%10,%11}, %12, 1, -1, 1, " #turned ";" \
      : SUMS(d)                                              \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))

__device__ uint64_t describe(const void* tile, uint64_t leading, uint64_t stride,
                             uint64_t swizzle) {
  return (SHARED(tile) & 0x3ffff) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | swizzle << 62;
}

/// The place of a thread's sum `i` in a tile of 64 x 16.
__device__ int place_of(int i) {
  const int thread = threadIdx.x % 128;
  return (thread / 32 * 16 + i / 2 % 2 * 8 + thread % 32 / 4) * 16 + i / 4 * 8 + thread % 4 * 2 +
         i % 2;
}

constexpr int kStages = 2;

struct Ring {
  __half a[kStages][128 * 64];
  __half b[kStages][16 * 64];
  float c[2][64 * 16];
  uint64_t full[kStages], empty[kStages];
};

__device__ __forceinline__ void produce(Ring& s, const Map& a, const Map& b, int n, int k,
                                        int fault) {
  const int rank = blockIdx.x % 2;
  int bytes = sizeof s.a[0] + (fault == kBytesOfOneCopy ? 0 : sizeof s.b[0]);
  bytes += fault == kFewerBytes ? -16 : fault == kMoreBytes ? 16 : 0;
  for (int column = 0, turn = 0; column < n; column += 16) {
    for (int depth = 0; depth < k; depth += 64, ++turn) {
      const int at = turn % kStages;
      const int parity = turn / kStages % 2 ^ (fault != kProducerParity);
      if (fault != kNoEmptyWait) WAIT(&s.empty[at], parity);   // [empty]
      EXPECT(&s.full[at], bytes);                              // [expect]
      LOAD(s.a[at], a, depth, blockIdx.x * 128, &s.full[at]);  // [load]
      __half* half = s.b[at] + rank * 8 * 64;
      MULTICAST(half, b, depth, column + rank * 8, &s.full[at]);  // [multicast]
    }
  }
}

__device__ __forceinline__ void consume(Ring& s, const Map& c, int n, int k, int fault) {
  const int group = threadIdx.x / 128 - 1;
  const bool leads = threadIdx.x % 128 == 0;
  const auto release = [&](int turn) {
    for (int rank = 0; leads && rank < 2; ++rank) {
      if (fault == kNoRemoteRelease && rank != blockIdx.x % 2) continue;
      ARRIVE(&s.empty[turn % kStages], rank);  // [release]
    }
  };
  for (int column = 0, turn = 0; column < n; column += 16) {
    float sums[8] = {};
    for (int depth = 0; depth < k; depth += 64, ++turn) {
      const int at = turn % kStages;
      const int parity =
          fault == kStuckParity ? 0 : turn / kStages % 2 ^ (fault == kConsumerParity);
      if (fault != kNoFullWait) WAIT(&s.full[at], parity);  // [full]
      if (fault != kNoWgmmaFence) WGMMA("fence.sync.aligned;");
      for (int step = 0; step < 64; step += 16) {
        const uint64_t left = describe(s.a[at] + group * 64 * 64 + step, 0, 1024, 1);
        MULTIPLY(sums, left, describe(s.b[at] + step, 0, 1024, 1));  // [wgmma]
      }
      if (fault != kNoCommit) WGMMA("commit_group.sync.aligned;");
      if (fault != kNoWaitBeforeRelease) WGMMA("wait_group.sync.aligned 1;");
      if (depth > 0) release(turn - 1);
    }
    if (fault != kNoWaitBeforeSums) WGMMA("wait_group.sync.aligned 0;");
    PIN(sums);
    release(turn - 1);

    if (leads && fault != kNoStoreWait) PTX("cp.async.bulk.wait_group.read 0;" ::: "memory");
    const int threads = fault == kBarrierCount ? 160 : 128;
    if (fault != kNoBarrierAfterStoreWait) BARRIER(1 + group, threads);  // [barrier]
    for (int i = 0; i < 8; ++i) s.c[group][place_of(i)] = sums[i];       // [sums]
    if (fault != kNoProxyFence) PROXY_FENCE();
    if (fault != kNoBarrierBeforeStore) BARRIER(1 + group, 128);
    if (leads) STORE(s.c[group], c, column, blockIdx.x * 128 + group * 64);  // [store]
    if (fault != kNoStoreCommit) PTX("cp.async.bulk.commit_group;");
  }
  if (fault != kNoLastStoreWait) PTX("cp.async.bulk.wait_group 0;" ::: "memory");
}

/// C = A * B, with B stored by columns. Two blocks share each tile of B.
extern "C" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(384)
    ring(const __grid_constant__ Map a, const __grid_constant__ Map b,
         const __grid_constant__ Map c, int n, int k, int fault) {
  extern __shared__ __align__(1024) char memory[];
  Ring& s = *reinterpret_cast<Ring*>(memory);
  if (threadIdx.x == 0) {
    for (int at = 0; at < kStages; ++at) INIT(&s.full[at], 1);  // [init]
    for (int at = 0; at < kStages; ++at) INIT(&s.empty[at], 4);
    if (fault != kNoInitFence) PTX("fence.mbarrier_init.release.cluster;");
  }
  if (fault != kNoFirstClusterBarrier) CLUSTER_BARRIER("relaxed");
  if (threadIdx.x < 128) {
    if (fault != kKeptRegisters) PTX("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) produce(s, a, b, n, k, fault);
    return;
  }
  PTX("setmaxnreg.inc.sync.aligned.u32 232;");  // [registers]
  consume(s, c, n, k, fault);
  if (fault != kNoLastClusterBarrier) CLUSTER_BARRIER("release");
}

/// C = -2 * A * B0 - A * B1 for one tile. A is in registers, and the threads write each B in turn,
/// with no swizzle: the first by columns and the second by rows.
extern "C" __global__ void staged(const __half* a, const __half* b, float* c, int fault) {
  __shared__ __align__(128) __half tile[16 * 16];
  const int thread = threadIdx.x;
  uint32_t left[4];
  const auto fetch = [&] {
    for (int i = 0; i < 4; ++i) {
      left[i] = *reinterpret_cast<const volatile uint32_t*>(a + place_of(2 * i));
    }
  };
  fetch();
  if (fault == kFenceBeforeWrite) PROXY_FENCE();
  for (int i = thread; i < 256; i += 128) {
    const int k = i / 16, n = i % 16;
    tile[n / 8 * 128 + k / 8 * 64 + n % 8 * 8 + k % 8] = b[i];  // [first tile]
  }
  const bool skips = fault == kNoTileFence || fault == kFenceBeforeWrite;
  if (!skips && (fault != kFenceInOneThread || thread == 0)) PROXY_FENCE();
  if (fault != kNoTileBarrier) __syncthreads();
  float sums[8] = {};
  WGMMA("fence.sync.aligned;");
  SUBTRACT(sums, left, describe(tile, 128, 256, 0), 0);  // [first product]
  WGMMA("commit_group.sync.aligned;");
  if (fault == kEarlyRegisterWrite) PTX("not.b32 %0, %0;" : "+r"(left[0]));  // [register]
  if (fault != kEarlyOverwrite) WGMMA("wait_group.sync.aligned 0;");
  for (int i = thread; i < 256; i += 128) {
    const int k = i / 16, n = i % 16;
    tile[n / 8 * 128 + k / 8 * 64 + k % 8 * 8 + n % 8] = b[256 + i];  // [second tile]
  }
  PIN(sums);
  for (float& sum : sums) sum *= 2;  // [scale]
  PIN(sums);
  // The fence may also follow the barrier, in the threads that start the operation.
  __syncthreads();
  PROXY_FENCE();
  if (fault != kNoSecondWgmmaFence) WGMMA("fence.sync.aligned;");
  SUBTRACT(sums, left, describe(tile, 128, 256, 0), 1);  // [second product]
  WGMMA("commit_group.sync.aligned;");
  WGMMA("wait_group.sync.aligned 0;");
  PIN(sums);
  for (int i = 0; i < 8; ++i) c[place_of(i)] = sums[i];
}

/// Blocks of 32 threads in a ring. Each gives the next its `data` by a store, and the one before by
/// st.async. Then it adds to `data` both that it got, and the reverse of what it stored.
extern "C" __global__ void exchange(int* data, int fault) {
  __shared__ __align__(16) int stored[32], sent[32];
  __shared__ uint64_t bar;
  const unsigned rank = __clusterRelativeBlockRank(), size = __clusterSizeInBlocks();
  const unsigned next = (rank + 1) % size, before = (rank + size - 1) % size;
  int* theirs = static_cast<int*>(__cluster_map_shared_rank(stored, next));
  const int thread = threadIdx.x;
  int* own = data + (blockIdx.y * gridDim.x + blockIdx.x) * 32;
  if (thread == 0) INIT(&bar, 1);
  if (fault != kNoStartBarrier) CLUSTER_BARRIER("release");
  theirs[thread] = own[thread];  // [give]
  if (thread == 0) EXPECT(&bar, 128);
  PTX("{ .reg .b32 to, at; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 at, %1, "
      "%2;"
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %3, [at]; }" ::"r"(
          SHARED(sent + thread)),
      "r"(SHARED(&bar)), "r"(before), "r"(own[thread])
      : "memory");
  if (fault != kNoMiddleBarrier) CLUSTER_BARRIER("release");
  if (fault != kNoAsyncStoreWait) WAIT(&bar, 0);
  const int value = stored[thread] + theirs[31 - thread];  // [take]
  __syncwarp();
  sent[thread] += value;  // [sent]
  PROXY_FENCE();
  __syncwarp();
  if (thread == 0) {
    PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 128;"
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(own),
        "r"(SHARED(sent))
        : "memory");
  }
  if (fault != kNoEndBarrier) CLUSTER_BARRIER("release");
}
