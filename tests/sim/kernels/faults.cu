// Each kernel has a fault if `planted` is not 0, and is sound otherwise. `data` has 256 elements.

#include <cuda_pipeline_primitives.h>

#include <cassert>

#define KERNEL(name) extern "C" __global__ void name(int* data, int planted)

KERNEL(read_after_write) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  if (!planted) __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL(write_after_read) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[0];
  if (!planted) __syncthreads();
  if (threadIdx.x == 63) tile[0] = 1;
  __syncthreads();
  data[threadIdx.x] += tile[0];
}

// The lanes of a warp run in step here, so no interleaving would show this one.
KERNEL(within_warp) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  if (!planted) __syncwarp();
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
}

KERNEL(warp_sync_between_warps) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncwarp();
  data[threadIdx.x] = tile[threadIdx.x ^ (planted ? 32 : 16)];
}

KERNEL(half_warp_sync) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncwarp(0xffffu << (threadIdx.x & 16));
  data[threadIdx.x] = tile[threadIdx.x ^ (planted ? 16 : 8)];
}

KERNEL(neighbouring_bytes) {
  reinterpret_cast<char*>(data)[planted ? threadIdx.x / 2 : threadIdx.x] = threadIdx.x;
}

KERNEL(byte_of_a_vector) {
  if (threadIdx.x == 0) *reinterpret_cast<int4*>(data) = {1, 2, 3, 4};
  if (threadIdx.x == 40) reinterpret_cast<char*>(data)[planted ? 15 : 16] = 1;
}

KERNEL(between_blocks) { data[threadIdx.x + (planted ? 63 : 64) * blockIdx.x] = blockIdx.x; }

// The writer's block has read the element as well, and passed a barrier since.
KERNEL(reader_in_another_block) {
  data[64 + blockIdx.x * 64 + threadIdx.x] = data[0];
  __syncthreads();
  if (blockIdx.x == 1 && threadIdx.x == 0) data[planted ? 0 : 1] = 5;
}

KERNEL(sum_without_atomics) {
  if (planted) {
    data[0] += threadIdx.x;
  } else {
    atomicAdd(data, threadIdx.x);
  }
}

KERNEL(atomic_before_its_zeroing) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  if (!planted) __syncthreads();
  atomicAdd(&count, 1);
  __syncthreads();
  data[threadIdx.x] = count;
}

KERNEL(read_of_unfinished_atomics) {
  atomicAdd(data, 1);
  if (!planted) __syncthreads();
  if (threadIdx.x == 63) data[1] = data[0];
}

// Block 0 waits for block 1, which must therefore get to run.
__device__ int flag;
__device__ void pass_message(int* data, bool fenced, bool for_device) {
  if (blockIdx.x == 1) {
    data[threadIdx.x] = 7;
    __syncthreads();
    if (fenced) for_device ? __threadfence() : __threadfence_block();
    if (threadIdx.x == 0) atomicExch(&flag, 1);
  } else {
    while (threadIdx.x == 0 && atomicAdd(&flag, 0) == 0) continue;
    __syncthreads();
    data[64 + threadIdx.x] = data[63 - threadIdx.x];
  }
}
KERNEL(message_without_fence) { pass_message(data, !planted, true); }
KERNEL(message_with_block_fence) { pass_message(data, true, !planted); }

KERNEL(lock_without_fence) {
  while (atomicCAS(&flag, 0, 1) != 0) continue;
  __threadfence();
  data[0] += 1;
  if (!planted) __threadfence();
  atomicExch(&flag, 0);
}

KERNEL(named_barrier) {
  __shared__ int tile[32];
  if (threadIdx.x < 32) {
    if (!planted) tile[threadIdx.x] = 1;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    if (planted) tile[threadIdx.x] = 1;
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    data[threadIdx.x] = tile[threadIdx.x - 32];
  }
}

KERNEL(copy_in_flight) {
  __shared__ int tile[2][64];
  for (int stage = 0; stage < 2; ++stage) {
    __pipeline_memcpy_async(&tile[stage][threadIdx.x], data + stage * 64 + threadIdx.x, 4);
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  data[128 + threadIdx.x] = tile[planted ? 1 : 0][threadIdx.x];
}

KERNEL(barrier_before_copy_wait) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(&tile[threadIdx.x], data + threadIdx.x, 4);
  __pipeline_commit();
  __syncthreads();
  __pipeline_wait_prior(0);
  __syncwarp();
  data[128 + threadIdx.x] = tile[planted ? threadIdx.x % 32 : threadIdx.x ^ 1];
}

KERNEL(past_global) { data[threadIdx.x + 192 + planted] = 1; }
KERNEL(before_global) { data[64 + threadIdx.x] = data[static_cast<int>(threadIdx.x) - planted]; }
KERNEL(null_pointer) {
  reinterpret_cast<int*>(reinterpret_cast<size_t>(data) * (1 - planted))[threadIdx.x] = 1;
}

KERNEL(into_next_shared_array) {
  __shared__ int first[64], second[64];
  first[threadIdx.x] = second[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = first[threadIdx.x + planted] + second[63 - threadIdx.x];
}

KERNEL(past_dynamic_shared) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x + planted] = 1;
}

KERNEL(past_local) {
  int own[8];
  for (int i = 0; i < 8; ++i) own[i] = data[i];
  data[64 + threadIdx.x] = own[threadIdx.x % 8 + 100 * planted];
}

KERNEL(misaligned_vector) {
  int4* vectors = reinterpret_cast<int4*>(data + (planted ? 2 : 4));
  if (threadIdx.x < 32) __stwb(vectors + threadIdx.x, {1, 2, 3, 4});
}

// The last thread always reads an unwritten element, but the twin discards it.
KERNEL(read_ahead) {
  __shared__ volatile int tile[65];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  const int next = 3 * tile[threadIdx.x + 1];
  data[threadIdx.x] = threadIdx.x < 63 + planted ? next : 0;
}

KERNEL(address_from_unwritten) {
  __shared__ volatile int index;
  if (!planted && threadIdx.x == 0) index = 0;
  __syncthreads();
  data[threadIdx.x + index + 1000 * planted] = 1;
}

KERNEL(everyone_stores) {
  __shared__ int value;
  value = data[0] + planted * (threadIdx.x / 32);
  __syncthreads();
  data[1 + threadIdx.x] = value;
}

KERNEL(unwritten_shared) {
  __shared__ int tile[64];
  // The block before this one fills the whole tile, which must not count.
  if (threadIdx.x < 64 - planted * blockIdx.x) tile[threadIdx.x] = data[0] + threadIdx.x;
  __syncthreads();
  data[64 + 64 * blockIdx.x + threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL(unwritten_local) {
  int own[8];
  for (int i = 0; i < 8 - planted; ++i) own[i] = data[i];
  data[64 + threadIdx.x] = own[threadIdx.x % 8];
}

KERNEL(barrier_in_a_condition) {
  if (threadIdx.x < (planted ? 40 : 64)) __syncthreads();
  data[threadIdx.x] = 1;
}

KERNEL(two_barriers) {
  if ((planted ? threadIdx.x : blockIdx.x) < 32) {
    data[threadIdx.x] = 1;
    __syncthreads();
    data[threadIdx.x + 64] = 2;
  } else {
    __syncthreads();
    atomicAdd(data + 128, 1);
  }
}

KERNEL(shuffle_without_its_lanes) {
  int value = threadIdx.x;
  if (threadIdx.x % 32 < 16) value = __shfl_xor_sync(planted ? 0xffffffff : 0xffff, value, 1);
  __syncthreads();
  data[threadIdx.x] = value;
}

KERNEL(endless) {
  for (volatile int i = 0; i < 10; i = i + 1 - planted) continue;
}

KERNEL(false_assertion) { assert(threadIdx.x + planted < 64); }

// c = a * b for square matrices of side n, without barrier number `omitted`.
extern "C" __global__ void tiled_matmul(const float* a, const float* b, float* c, int n,
                                        int omitted) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y,
            column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int step = 0; step < n; step += 16) {
    a_tile[y][x] = a[row * n + step + x];
    b_tile[y][x] = b[(step + y) * n + column];
    if (omitted != 1) __syncthreads();
    for (int k = 0; k < 16; ++k) sum += a_tile[y][k] * b_tile[k][x];
    if (omitted != 2) __syncthreads();
  }
  c[row * n + column] = sum;
}
