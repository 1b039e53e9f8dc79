#pragma once

#include <dlfcn.h>
#include <loopwright/loopwright.h>

#include <cstdlib>
#include <string>
#include "runtime/machine.h"

namespace loopwright::bench {

/// OpenBLAS with its best kernels for the instruction set that we use. It picks them as it loads,
/// and takes a CPU that it does not know for an older one, so it is loaded here, after being told.
class OpenBlas {
 public:
  OpenBlas() {
    const std::string_view isa = CpuMachine::host().isa;
    unsetenv("OPENBLAS_L2_SIZE");
    unsetenv("OPENBLAS_CORETYPE");
    if (isa == "avx512") setenv("OPENBLAS_CORETYPE", "SkylakeX", 1);
    if (isa == "avx2") setenv("OPENBLAS_CORETYPE", "Haswell", 1);
    library_ = dlopen("libopenblas.so.0", RTLD_NOW);
    if (library_ == nullptr) throw Error(ErrorCode::io, dlerror());
    sgemm_ = function<Sgemm>("cblas_sgemm");
  }

  /// Its version, and the kernels that it chose.
  std::string description() const { return function<const char*()>("openblas_get_config")(); }
  void set_threads(int threads) const { function<void(int)>("openblas_set_num_threads")(threads); }

  /// c = a b, or a times the transpose of b, for dense float32 matrices.
  void matmul(const Tensor& a, const Tensor& b, const Tensor& c, bool transposed = false) const {
    constexpr int kRowMajor = 101, kPlain = 111, kTransposed = 112;
    const auto extent = [](const Tensor& of, size_t axis) {
      return static_cast<int>(of.shape()[axis]);
    };
    sgemm_(kRowMajor, kPlain, transposed ? kTransposed : kPlain, extent(c, 0), extent(c, 1),
           extent(a, 1), 1, a.data<float>(), extent(a, 1), b.data<float>(), extent(b, 1), 0,
           c.data<float>(), extent(c, 1));
  }

 private:
  using Sgemm = void(int, int, int, int, int, int, float, const float*, int, const float*, int,
                     float, float*, int);

  template <class Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(dlsym(library_, name));
  }

  void* library_;
  Sgemm* sgemm_;
};

}  // namespace loopwright::bench
