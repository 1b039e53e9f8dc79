#include "loopwright/codegen/internal/cuda_intrinsics.h"

#include <absl/strings/str_split.h>

namespace loopwright {
namespace {

constexpr CudaIntrinsic kIntrinsics[] = {
    {"sync_threads", "__syncthreads"},
    {"shuffle_down", "__shfl_down_sync"},
    {"shuffle_xor", "__shfl_xor_sync"},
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
