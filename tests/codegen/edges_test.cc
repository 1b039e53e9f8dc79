#include <fmt/core.h>
#include <gmock/gmock.h>

#include "loopwright/codegen/arguments.h"
#include "loopwright/codegen/reference.h"
#include "loopwright/ir/text.h"

namespace loopwright {
namespace {

TEST(Edges, ARegisterTileMasksTheLanesPastTheEnd) {
  for (const char* dtype : {"float32", "float64"}) {
    const Function function = parse_function(fmt::format(R"(
n = TypeVar("n")
@T.prim_func
def f(A: T.Buffer((3, n), "{0}"), C: T.Buffer((n,), "{0}")):
    sums = T.alloc_buffer((n,), "{0}", scope="local")
    for tile in range((n + 15) // 16):
        for r in range(3):
            for i in T.vectorized(16):
                with T.block("sums"):
                    T.where(tile * 16 + i < n)
                    v = T.axis.spatial(n, tile * 16 + i)
                    vr = T.axis.reduce(3, r)
                    with T.init():
                        sums[v] = T.{0}(1)
                    sums[v] = sums[v] + A[vr, v]
        for i in T.vectorized(16):
            if tile * 16 + i < n:
                C[tile * 16 + i] = sums[tile * 16 + i]
)",
                                                         dtype));
    if (Target::cpu().vector_bytes() >= 32) {
      EXPECT_THAT(emit(function, Target::cpu()), testing::HasSubstr("lw_load_where"));
    }
    const Kernel kernel = compile(function, Target::cpu());
    for (int64_t n = 0; n <= 33; ++n) {
      const std::vector<ParamValue> arguments = make_arguments(function, {.sizes = {{"n", n}}});
      EXPECT_LT(Reference(function, arguments).check(kernel), 1e-5) << dtype << " " << n;
    }
  }
}

TEST(Edges, NeighbouringGuardedLoadsSurviveTheCompilersVectorizer) {
  const Function function = parse_function(R"(
m = TypeVar("m")
@T.prim_func
def pad(A: T.Buffer((m, 2), "int32"), C: T.Buffer((m, 2), "int32")):
    padded = T.alloc_buffer((m + 2, 2), "int32")
    for i, j in T.grid(m + 2, 2):
        padded[i, j] = T.if_then_else(1 <= i and i < m + 1, A[i - 1, j], 0)
    for i, j in T.grid(m, 2):
        C[i, j] = padded[i, j] + padded[i + 1, j] + padded[i + 2, j]
)");
  const Kernel kernel = compile(function, Target::cpu());
  for (int64_t m = 0; m <= 40; ++m) {
    const std::vector<ParamValue> arguments = make_arguments(function, {.sizes = {{"m", m}}});
    EXPECT_EQ(Reference(function, arguments).check(kernel), 0) << m;
  }
}

}  // namespace
}  // namespace loopwright
