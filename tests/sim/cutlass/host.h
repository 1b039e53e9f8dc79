#pragma once

// Between a test and a library made of CUTLASS's own host code and kernels.

/// Stands in for the driver.
struct CutlassHost {
  void* encode_tensor_map;
  int (*launch)(const char* kernel, const unsigned* grid, const unsigned* block,
                const unsigned* cluster, unsigned shared_bytes, void** parameters);
};

/// The function `multiply` of each library: C = A * B in float16, with C stored by columns.
/// `variant` picks one of its two kernels. Returns 0 if all went well.
using CutlassMultiply = int(const CutlassHost* host, int variant, int m, int n, int k,
                            const void* a, const void* b, void* c);
