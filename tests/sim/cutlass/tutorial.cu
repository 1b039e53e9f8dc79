// The tutorial of CuTe that the macro TUTORIAL names, as it stands.

#include "runtime.cuh"

#define main tutorial_main
#include TUTORIAL

/// Variant 0 has K as the slow axis of both operands, and variant 1 as the fast one.
int multiply(const CutlassHost* given, int variant, int m, int n, int k, const void* a,
             const void* b, void* c) {
  using Half = cute::half_t;
  host = given;
  failure = -1;
  gemm(variant == 0 ? 'N' : 'T', variant == 0 ? 'T' : 'N', m, n, k, Half(1.0F),
       static_cast<const Half*>(a), variant == 0 ? m : k, static_cast<const Half*>(b),
       variant == 0 ? n : k, Half(0.0F), static_cast<Half*>(c), m);
  return failure;
}
