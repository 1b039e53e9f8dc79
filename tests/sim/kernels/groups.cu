// Cooperative groups and libcu++. Blocks of 128 threads turn `in`, of 512 elements, into `out`.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(int* in, int* out)

template <int kSize, class T>
__device__ void sum_each(int* in, int* out) {
  const auto tile = cg::tiled_partition<kSize>(cg::this_thread_block());
  const T sum = cg::reduce(tile, static_cast<T>(in[threadIdx.x]), cg::plus<T>());
  if (tile.thread_rank() == 0) out[tile.meta_group_rank()] = sum;
}
KERNEL(sum_each_4) { sum_each<4, float>(in, out); }
KERNEL(sum_each_32) { sum_each<32, int>(in, out); }
KERNEL(sum_each_64) { sum_each<64, int>(in, out); }

KERNEL(scan_each_16) {
  const auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  out[threadIdx.x] = cg::inclusive_scan(tile, in[threadIdx.x]);
}

KERNEL(reverse_each_8) {
  __shared__ int staged[128];
  const cg::thread_group tile = cg::tiled_partition(cg::this_thread_block(), 8);
  staged[threadIdx.x] = in[threadIdx.x];
  tile.sync();
  out[threadIdx.x] = staged[threadIdx.x ^ 7];
}

// Each odd element becomes the sum of the odd ones of its warp so far.
KERNEL(scan_of_odd) {
  if (in[threadIdx.x] % 2 == 0) return;
  out[threadIdx.x] = cg::inclusive_scan(cg::coalesced_threads(), in[threadIdx.x]);
}

// Each element becomes the sum of those of its warp that have the same remainder by 5.
KERNEL(sum_by_label) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int value = in[threadIdx.x];
  out[threadIdx.x] = cg::reduce(cg::labeled_partition(warp, value % 5), value, cg::plus<int>());
}

KERNEL(sum_by_parity) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int value = in[threadIdx.x];
  out[threadIdx.x] = cg::reduce(cg::binary_partition(warp, value % 2 == 1), value, cg::plus<int>());
}

KERNEL(reverse_async) {
  alignas(16) __shared__ int staged[512];
  const auto block = cg::this_thread_block();
  cg::memcpy_async(block, staged, in, cuda::aligned_size_t<16>(sizeof staged));
  cg::wait(block);
  for (int i = threadIdx.x; i < 512; i += 128) out[i] = staged[511 - i];
}

// The four blocks each sum a part, and the one that finishes last sums the parts.
KERNEL(sum_in_last_block) {
  __shared__ int part;
  __shared__ bool is_last;
  static __device__ int parts[4];
  static __device__ unsigned finished;
  if (threadIdx.x == 0) part = 0;
  __syncthreads();
  atomicAdd(&part, in[cg::this_grid().thread_rank()]);
  __syncthreads();
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = part;
    __threadfence();
    is_last = atomicInc(&finished, 4) == 3;
  }
  __syncthreads();
  if (is_last && threadIdx.x < 4) atomicAdd(out, parts[threadIdx.x]);
  if (is_last && threadIdx.x == 0) finished = 0;
}

// The four blocks take turns from the last to the first.
KERNEL(sum_in_turns) {
  static __device__ int turns;
  cuda::atomic_ref<int, cuda::thread_scope_device> turn(turns);
  if (threadIdx.x != 0) return;
  while (turn.load(cuda::memory_order_acquire) != 3 - blockIdx.x) continue;
  for (int i = 0; i < 128; ++i) out[0] += in[blockIdx.x * 128 + i];
  turn.fetch_add(1, cuda::memory_order_release);
}

KERNEL(reverse_with_barrier) {
  __shared__ int staged[512];
  __shared__ cuda::barrier<cuda::thread_scope_block> arrived;
  const auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&arrived, 128);
  block.sync();
  cuda::memcpy_async(block, staged, in, cuda::aligned_size_t<4>(sizeof staged), arrived);
  arrived.arrive_and_wait();
  for (int i = threadIdx.x; i < 512; i += 128) out[i] = staged[511 - i];
}

KERNEL(reverse_with_pipeline) {
  __shared__ int staged[2][128];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int step = 0; step <= 4; ++step) {
    if (step < 4) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, staged[step % 2], in + step * 128, cuda::aligned_size_t<4>(512),
                         pipeline);
      pipeline.producer_commit();
    }
    if (step > 0) {
      pipeline.consumer_wait();
      out[(4 - step) * 128 + threadIdx.x] = staged[(step - 1) % 2][127 - threadIdx.x];
      pipeline.consumer_release();
    }
  }
}

// With four blocks.
KERNEL(reverse_across_grid) {
  const auto grid = cg::this_grid();
  out[grid.thread_rank()] = in[grid.thread_rank()];
  grid.sync();
  const int value = out[511 - grid.thread_rank()];
  grid.sync();
  out[grid.thread_rank()] = value;
}
