#pragma once

#include <cstdlib>
#include <string>

#include "runtime/error.h"
#include "runtime/os/shared_library.h"
#include "runtime/tensor.h"

namespace loopwright::bench {

/// cuBLAS, loaded at run time, on the default stream of the first GPU, with TF32 off.
class Cublas {
 public:
  Cublas() {
    setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
    for (const char* name : {"libcublas.so.13", "libcublas.so.12", "libcublas.so"}) {
      if (!library_.loaded()) library_ = SharedLibrary(name);
    }
    if (!library_.loaded()) throw Error(ErrorCode::io, library_.error());
    call("cublasCreate_v2", &handle_);
  }
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() { library_.find<int (*)(void*)>("cublasDestroy_v2")(handle_); }

  /// c = a b for dense device tensors of rank 3, of float32 or 16-bit floats, summed in float32.
  void matmul(const Tensor& a, const Tensor& b, const Tensor& c) const {
    constexpr int kPlain = 0, kFloat32 = 0, kFloat16 = 2, kBfloat16 = 14, kSumInFloat32 = 68,
                  kAnyAlgorithm = -1;
    const int type = c.dtype() == f16 ? kFloat16 : c.dtype() == bf16 ? kBfloat16 : kFloat32;
    const auto batch = static_cast<int>(c.shape()[0]), m = static_cast<int>(c.shape()[1]),
               n = static_cast<int>(c.shape()[2]), k = static_cast<int>(a.shape()[2]);
    const float one = 1, zero = 0;
    // It is column-major, so it computes the transpose of c from those of b and a.
    if (batch == 1) {
      return call("cublasGemmEx", handle_, kPlain, kPlain, n, m, k, &one, b.raw_data(), type, n,
                  a.raw_data(), type, k, &zero, c.raw_data(), type, n, kSumInFloat32,
                  kAnyAlgorithm);
    }
    call("cublasGemmStridedBatchedEx", handle_, kPlain, kPlain, n, m, k, &one, b.raw_data(), type,
         n, b.strides()[0], a.raw_data(), type, k, a.strides()[0], &zero, c.raw_data(), type, n,
         c.strides()[0], batch, kSumInFloat32, kAnyAlgorithm);
  }

 private:
  template <class... Args>
  void call(const char* name, Args... args) const {
    const auto function = library_.find<int (*)(Args...)>(name);
    const int status = function != nullptr ? function(args...) : -1;
    if (status == 0) return;
    throw Error(ErrorCode::device, std::string(name) + " gave status " + std::to_string(status));
  }

  SharedLibrary library_;
  void* handle_ = nullptr;
};

}  // namespace loopwright::bench
