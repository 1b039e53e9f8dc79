// The kernels have C++ names, as most people's do.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdio>

#include "formulas.h"

__global__ void run_integers(const uint64_t* in, int64_t* out) {
  integers(in[2 * threadIdx.x], in[2 * threadIdx.x + 1], out + threadIdx.x * kIntegerResults);
}
__global__ void run_floats(const float* in, float* out) {
  reals(in[threadIdx.x], out + threadIdx.x * kRealResults);
}
__global__ void run_doubles(const double* in, double* out) {
  reals(in[threadIdx.x], out + threadIdx.x * kRealResults);
}
__global__ void run_control(int* out) { control(threadIdx.x, out + threadIdx.x * kControlResults); }

template <class Pair>
__device__ void halves(const Pair* in, Pair* out) {
  const Pair a = in[2 * threadIdx.x], b = in[2 * threadIdx.x + 1];
  out += 4 * threadIdx.x;
  out[0] = __hfma2(a, b, a);
  out[1] = __hmax2(a, __hneg2(b));
  out[2] = __hlt2(a, b);
  out[3] = {a.x - b.x, a.y < b.y ? a.y : b.y};
}
__global__ void run_float16(const __half2* in, __half2* out) { halves(in, out); }
__global__ void run_bfloat16(const __nv_bfloat162* in, __nv_bfloat162* out) { halves(in, out); }

namespace tables {
__constant__ short primes[4] = {2, 3, 5, -7};
__device__ const char* names[2] = {"even", "odd"};

__global__ void print(double real) {
  printf("%u is %s: %3d %.2f %lld%c 100%%\n", threadIdx.x, names[threadIdx.x % 2],
         primes[threadIdx.x + 2], real, -(1LL << 40), '!');
}
}  // namespace tables

// With 40 threads in a block.
__global__ void votes(int* out) {
  const int i = threadIdx.x;
  const int results[] = {__syncthreads_count(i % 3 == 0),
                         __syncthreads_and(i < 40),
                         __syncthreads_and(i < 39),
                         __syncthreads_or(i == 39),
                         __any_sync(~0u, i == 31),
                         __all_sync(~0u, i != 5),
                         static_cast<int>(__ballot_sync(~0u, i % 8 == 1))};
  int swapped = 0;
  if (i % 2 == 0) {
    swapped = __shfl_xor_sync(~0u, 100 + i, 1);
  } else {
    swapped = -__shfl_xor_sync(~0u, 200 + i, 1);
  }
  if (i != 0) return;
  for (const int result : results) *out++ = result;
  *out = swapped;
}

__global__ void strided(const float* in, float* out, int global_stride, int shared_stride) {
  __shared__ float tile[1024];
  const float value = in[threadIdx.x * global_stride];
  tile[threadIdx.x * shared_stride] = value;
  __syncwarp();
  out[threadIdx.x] = tile[0];
}

__global__ void strided_vectors(float4* out, int stride) {
  __shared__ float4 tile[256];
  tile[threadIdx.x * stride] = out[threadIdx.x];
  __syncwarp();
  out[threadIdx.x] = tile[0];
}

// The lanes leave the loop at different times, and must store together.
__global__ void reconverge(int* out) {
  int value = threadIdx.x + 1;
  while (value != 1) {
    if (__builtin_expect(value == 40, 0)) value = fibonacci(value / 8);
    value = value % 2 == 0 ? value / 2 : 3 * value + 1;
  }
  out[threadIdx.x] = __activemask();
}
