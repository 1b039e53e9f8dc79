#include "codegen/cuda/cuda_intrinsics.h"

#include <absl/strings/str_split.h>

namespace loopwright {
namespace {

constexpr std::string_view kCopyAsync = R"(template <int bytes>
static __device__ __forceinline__ void lw_copy_async(void* to, const void* from, bool taken) {
  const uint32_t shared = __cvta_generic_to_shared(to);
  if (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared), "l"(from), "r"(taken ? 16 : 0) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(shared), "l"(from), "n"(bytes), "r"(taken ? bytes : 0) : "memory");
  }
}
)";

constexpr std::string_view kCommitCopies =
    R"(static __device__ __forceinline__ void lw_commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
)";

constexpr std::string_view kWaitForCopies = R"(template <int left>
static __device__ __forceinline__ void lw_wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(left) : "memory");
}
)";

constexpr std::string_view kLoadMatrix = R"(template <int transposed>
static __device__ __forceinline__ void lw_ldmatrix(void* fragment, const void* row) {
  uint32_t* r = (uint32_t*)fragment;
  const uint32_t shared = __cvta_generic_to_shared(row);
  if (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared) : "memory");
  }
}
)";

// One instruction covers 8 of a tile's 16 columns. `sum` is the accumulator's type, and `kind` its
// class of register.
// clang-format off
#define LOOPWRIGHT_MMA(name, instruction, sum, kind)                                            \
  {"mma_" name, "lw_mma_" name,                                                                 \
   "static __device__ __forceinline__ void lw_mma_" name "(" sum "* c, const void* lhs, "       \
   "const void* rhs) {\n"                                                                       \
   "  const uint32_t* a = (const uint32_t*)lhs;\n"                                              \
   "  const uint32_t* b = (const uint32_t*)rhs;\n"                                              \
   "  #pragma unroll\n"                                                                         \
   "  for (int half = 0; half < 2; ++half, b += 2, c += 4) {\n"                                 \
   "    asm volatile(\"mma.sync.aligned." instruction " \"\n"                                   \
   "                 \"{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\"\n"     \
   "                 : \"+" kind "\"(c[0]), \"+" kind "\"(c[1]), \"+" kind "\"(c[2]), "         \
   "\"+" kind "\"(c[3])\n"                                                                      \
   "                 : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]), \"r\"(b[0]), "       \
   "\"r\"(b[1]));\n"                                                                            \
   "  }\n"                                                                                      \
   "}\n"}
// clang-format on

constexpr CudaIntrinsic kIntrinsics[] = {
    {"sync_threads", "__syncthreads"},
    {"shuffle_down", "__shfl_down_sync"},
    {"shuffle_xor", "__shfl_xor_sync"},
    {"copy_async", "lw_copy_async", kCopyAsync, true},
    {"commit_copies", "lw_commit_copies", kCommitCopies},
    {"wait_for_copies", "lw_wait_for_copies", kWaitForCopies, true},
    {"ldmatrix", "lw_ldmatrix", kLoadMatrix, true},
    LOOPWRIGHT_MMA("float16", "m16n8k16.row.col.f32.f16.f16.f32", "float", "f"),
    LOOPWRIGHT_MMA("bfloat16", "m16n8k16.row.col.f32.bf16.bf16.f32", "float", "f"),
    LOOPWRIGHT_MMA("int8", "m16n8k32.row.col.s32.s8.s8.s32", "int32_t", "r"),
};

/// Each is also there with an `f` at the end.
constexpr std::string_view kMathFunctions =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb j0 j1 ldexp lgamma llrint llround "
    "log log10 log1p log2 logb lrint lround modf nearbyint nextafter pow remainder rint round "
    "rsqrt "
    "scalbn sin sincos sinh sqrt tan tanh tgamma trunc y0 y1";
constexpr std::string_view kOtherFunctions = "abs labs llabs memcpy memset printf";

bool is_listed(std::string_view list, std::string_view name) {
  for (const auto word : absl::StrSplit(std::string(list), ' ')) {
    if (std::string_view(word.data(), word.size()) == name) return true;
  }
  return false;
}

}  // namespace

const CudaIntrinsic* find_cuda_intrinsic(std::string_view name) {
  for (const CudaIntrinsic& intrinsic : kIntrinsics) {
    if (intrinsic.name == name) return &intrinsic;
  }
  return nullptr;
}

bool is_cuda_library_function(std::string_view name) {
  return is_listed(kOtherFunctions, name) || is_listed(kMathFunctions, name) ||
         (name.ends_with('f') && is_listed(kMathFunctions, name.substr(0, name.size() - 1)));
}

}  // namespace loopwright
