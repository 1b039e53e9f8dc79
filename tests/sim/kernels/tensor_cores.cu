// One warp computes c += a * b with nvcuda::wmma. The matrices are 32 by 32, and the name tells
// the tile and which operands are column-major.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <type_traits>

using namespace nvcuda::wmma;

template <class Layout>
__device__ int at(int row, int column) {
  return std::is_same_v<Layout, row_major> ? row * 32 + column : column * 32 + row;
}

template <int kM, int kN, int kK, class In, class A, class B, class C, class Stored, class Out>
__device__ void multiply(const Stored* a, const Stored* b, Out* c) {
  constexpr layout_t kLayout = std::is_same_v<C, row_major> ? mem_row_major : mem_col_major;
  for (int i = 0; i < 32; i += kM) {
    for (int j = 0; j < 32; j += kN) {
      fragment<accumulator, kM, kN, kK, Out> sum;
      load_matrix_sync(sum, c + at<C>(i, j), 32, kLayout);
      for (int k = 0; k < 32; k += kK) {
        fragment<matrix_a, kM, kN, kK, In, A> left;
        fragment<matrix_b, kM, kN, kK, In, B> right;
        load_matrix_sync(left, a + at<A>(i, k), 32);
        load_matrix_sync(right, b + at<B>(k, j), 32);
        mma_sync(sum, left, right, sum);
      }
      store_matrix_sync(c + at<C>(i, j), sum, 32, kLayout);
    }
  }
}

#define KERNEL(name, In, Out) extern "C" __global__ void name(const In* a, const In* b, Out* c)

using R = row_major;
using C = col_major;

KERNEL(f16_16x16, half, float) { multiply<16, 16, 16, half, R, R, R>(a, b, c); }
KERNEL(f16_32x8_AC, half, float) { multiply<32, 8, 16, half, C, R, C>(a, b, c); }
KERNEL(f16_f16_8x32_B, half, half) { multiply<8, 32, 16, half, R, C, R>(a, b, c); }
KERNEL(bf16_16x16_AB, nv_bfloat16, float) { multiply<16, 16, 16, nv_bfloat16, C, C, R>(a, b, c); }
KERNEL(bf16_8x32, nv_bfloat16, float) { multiply<8, 32, 16, nv_bfloat16, R, R, R>(a, b, c); }
KERNEL(i8_16x16_B, signed char, int) { multiply<16, 16, 16, signed char, R, C, R>(a, b, c); }
KERNEL(u8_32x8_B, unsigned char, int) { multiply<32, 8, 16, unsigned char, R, C, R>(a, b, c); }
KERNEL(tf32_16x16_C, float, float) { multiply<16, 16, 8, precision::tf32, R, R, C>(a, b, c); }
KERNEL(f64_8x8_B, double, double) { multiply<8, 8, 4, double, R, C, R>(a, b, c); }
