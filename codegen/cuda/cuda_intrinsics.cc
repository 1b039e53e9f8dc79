#include "codegen/cuda/cuda_intrinsics.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "codegen/source/emitter.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// No instruction sums in bfloat16, so each pair of such sums is widened before it and then
/// rounded.
constexpr std::string_view kWidenSums = R"(    float s[4];
    #pragma unroll
    for (int at = 0; at < 4; ++at) s[at] = __uint_as_float(c[at / 2] >> at % 2 * 16 << 16);
)";
constexpr std::string_view kRoundSums = R"(    #pragma unroll
    for (int at = 0; at < 2; ++at)
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(c[at]) : "f"(s[2 * at + 1]), "f"(s[2 * at]));
)";

/// The instructions for one half of a product, cut into `row_parts` along m and `depth_parts` along
/// k. A lane's registers of `a` go down the rows first, so each part takes neighbouring ones.
std::string product_instructions(const IntrinsicInfo::Product& product, int row_parts,
                                 int depth_parts) {
  constexpr int kHalves = IntrinsicInfo::Product::kHalves;
  const auto& [c, a, b, ptx_types] = product;
  const bool widens = c.dtype == bf16;
  const int sums = (widens ? c.lane_elements() : c.lane_registers()) / kHalves / row_parts;
  const int lhs = a.lane_registers() / row_parts / depth_parts;
  const int rhs = b.lane_registers() / kHalves / depth_parts;
  std::string text;
  for (int part = 0; part < row_parts * depth_parts; ++part) {
    text += fmt::format(
        R"(    asm volatile("mma.sync.aligned.m{0}n{1}k{2}.row.col.{3} "
                 "{4}, {5}, {6}, {4};"
                 : {7}
                 : {8}, {9});
)",
        c.rows / row_parts, c.columns / kHalves, a.columns / depth_parts, ptx_types,
        operand_list(0, sums), operand_list(sums, lhs), operand_list(sums + lhs, rhs),
        register_list(widens || c.dtype == f32 ? "+f" : "+r", widens ? 's' : 'c',
                      part % row_parts * sums, sums),
        register_list("r", 'a', part * lhs, lhs),
        register_list("r", 'b', part / row_parts * rhs, rhs));
  }
  return widens ? fmt::format("{}{}{}", kWidenSums, text, kRoundSums) : text;
}

std::string product_definition(const IntrinsicInfo& intrinsic) {
  constexpr int kHalves = IntrinsicInfo::Product::kHalves;
  const IntrinsicInfo::Product& product = *intrinsic.product;
  std::string instructions = product_instructions(product, 1, 1);
  // Turing's are half as deep, and those of integers half as tall too.
  if (intrinsic.first_capability < 80) {
    instructions = fmt::format("#if __CUDA_ARCH__ >= 800\n{}#else\n{}#endif\n", instructions,
                               product_instructions(product, is_float(product.a.dtype) ? 1 : 2, 2));
  }
  return fmt::format(
      R"(static __device__ __forceinline__ void {0}(void* sums, const void* lhs, const void* rhs) {{
  {1}* c = ({1}*)sums;
  const uint32_t* a = (const uint32_t*)lhs;
  const uint32_t* b = (const uint32_t*)rhs;
  #pragma unroll
  for (int half = 0; half < {2}; ++half, b += {3}, c += {4}) {{
{5}  }}
}}
)",
      cuda_function(intrinsic),
      c_type(size_of(product.c.dtype) < size_of(u32) ? u32 : product.c.dtype), kHalves,
      product.b.lane_registers() / kHalves, product.c.lane_registers() / kHalves, instructions);
}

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

std::string operand_list(int first, int count) {
  std::vector<std::string> operands;
  for (int at = first; at < first + count; ++at) operands.push_back(fmt::format("%{}", at));
  return fmt::format("{{{}}}", absl::StrJoin(operands, ", "));
}

std::string register_list(std::string_view constraint, char array, int first, int count) {
  std::vector<std::string> registers;
  for (int at = first; at < first + count; ++at)
    registers.push_back(fmt::format("\"{}\"({}[{}])", constraint, array, at));
  return absl::StrJoin(registers, ", ");
}

std::string cuda_function(const IntrinsicInfo& intrinsic) {
  const std::string_view built_in = intrinsic.cuda->built_in;
  return built_in.empty() ? fmt::format("lw_{}", intrinsic.name) : std::string(built_in);
}

std::string cuda_definition(const IntrinsicInfo& intrinsic) {
  return intrinsic.product ? product_definition(intrinsic)
                           : std::string(intrinsic.cuda->definition);
}

void refuse_missing_instructions(const Function& lowered, const GpuMachine& machine) {
  walk(lowered.root, [&](const Stmt& stmt) {
    const auto check = [&](const Expr& expr) {
      const IntrinsicInfo* intrinsic = intrinsic_of(expr);
      if (intrinsic == nullptr || intrinsic->runs_on(machine)) return;
      throw Error(ErrorCode::unsupported, fmt::format("{}, and the target is {}",
                                                      requirement_text(*intrinsic), machine.arch()))
          .at(stmt.location())
          .with_help("the program was lowered for another GPU; start from the scheduled one");
    };
    for_each_child(
        stmt, [&](const Expr& expr) { walk(expr, check); }, [](const Body&) {});
  });
}

bool is_cuda_library_function(std::string_view name) {
  return is_listed(kOtherFunctions, name) || is_listed(kMathFunctions, name) ||
         (name.ends_with('f') && is_listed(kMathFunctions, name.substr(0, name.size() - 1)));
}

}  // namespace loopwright
