#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "ir/text.h"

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

TEST(Edges, AGatherUnderTwoMasksIsMaskedOnce) {
  const Function function = parse_function(R"(
n = TypeVar("n")
@T.prim_func
def f(X: T.Buffer((n, n), "uint8"), I: T.Buffer((n,), "int32"), Y: T.Buffer((n,), "uint8")):
    part = T.alloc_buffer((n,), "uint8", scope="local")
    for tile in range((n + 7) // 8):
        for i in T.vectorized(8):
            if tile * 8 + i < n:
                part[tile * 8 + i] = T.if_then_else(
                    tile * 8 + i + 1 < n, X[tile * 8 + i + 1, I[tile * 8 + i] % n], T.uint8(0))
        for i in T.vectorized(8):
            if tile * 8 + i < n:
                Y[tile * 8 + i] = part[tile * 8 + i]
)");
  EXPECT_LT(emit(function, Target::cpu()).size(), 20000);
  const Kernel kernel = compile(function, Target::cpu());
  for (int64_t n = 1; n <= 17; ++n) {
    const std::vector<ParamValue> arguments = make_arguments(function, {.sizes = {{"n", n}}});
    EXPECT_EQ(Reference(function, arguments).check(kernel), 0) << n;
  }
}

/// `count` elements, of which the last is followed by a page that cannot be touched.
Tensor before_a_hole(DType dtype, int64_t count) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  auto* start = static_cast<char*>(
      ::mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_EQ(::mprotect(start + page, page, PROT_NONE), 0);
  const std::shared_ptr<void> owner(start, [page](void* pages) { ::munmap(pages, 2 * page); });
  return Tensor::wrap(start + page - count * size_of(dtype), dtype, {count}, {}, {}, owner);
}

TEST(Edges, AMaskedTailTouchesNothingPastTheEnd) {
  for (const DType dtype : {f32, f64}) {
    const Function function = parse_function(fmt::format(R"(
n = TypeVar("n")
@T.prim_func
def f(A: T.Buffer((n,), "{0}"), C: T.Buffer((n,), "{0}")):
    for i in T.vectorized(n):
        C[i] = C[i] + T.if_then_else(i >= 1, A[i - 1], T.{0}(7)) + A[i]
)",
                                                         to_string(dtype)));
    const auto check = [&](const Kernel& kernel, int64_t n) {
      const Tensor a = before_a_hole(dtype, n);
      const Tensor c = before_a_hole(dtype, n);
      for (int64_t i = 0; i < n; ++i) a.set(i, Scalar::from_float(dtype, static_cast<double>(i)));
      kernel(a, c);
      for (int64_t i = 0; i < n; ++i) {
        ASSERT_EQ(c.get(i).as_float(), i == 0 ? 7 : 2 * i - 1) << i << " of " << n;
      }
    };
    for (const int bytes : {32, 64}) {
      const Target target = Target::cpu().with_vector_bytes(bytes);
      EXPECT_THAT(emit(function, target), testing::HasSubstr("lw_store_first"));
      const Kernel kernel = compile(function, target);
      for (int64_t n = 1; n <= 33; ++n) check(kernel, n);
      check(compile(specialize(function, {{"n", 27}}), target), 27);
    }
  }
}

TEST(Edges, AVectorizedExtremeIgnoresNaN) {
  // In a temporary that starts as a number, and in a parameter that may hold a NaN.
  const Function function = parse_function(R"(
n = TypeVar("n")
@T.prim_func
def f(A: T.Buffer((n,), "float32"), C: T.Buffer((3,), "float32")):
    low = T.alloc_buffer((1,), "float32")
    high = T.alloc_buffer((1,), "float32")
    low[0] = T.float32(1000)
    high[0] = T.float32(-1000)
    for i in T.vectorized(n):
        low[0] = T.min(low[0], A[i])
        high[0] = T.max(high[0], A[i])
    C[0] = low[0]
    C[1] = high[0]
    for i in T.vectorized(n):
        C[2] = T.max(C[2], A[i])
)");
  for (const int bytes : {16, 32, 64}) {
    const Target target = Target::cpu().with_vector_bytes(bytes);
    EXPECT_THAT(emit(function, target), testing::HasSubstr("= lw_greater"));
    const Kernel kernel = compile(function, target);
    for (int64_t at = -1; at < 37; ++at) {
      std::vector<float> values(37, NAN);
      if (at >= 0) values[at] = -3;
      const Tensor c = Tensor::of<float>({3}, {0, 0, NAN});
      kernel(Tensor::of<float>({37}, values), c);
      EXPECT_THAT(std::vector(c.data<float>(), c.data<float>() + 3),
                  testing::ElementsAre(at < 0 ? 1000 : -3, at < 0 ? -1000 : -3,
                                       testing::NanSensitiveFloatEq(at < 0 ? NAN : -3)));
    }
  }
}

TEST(Edges, APrefetchMayPointAnywhere) {
  const Function function = parse_function(R"(
@T.prim_func
def f(A: T.Buffer((4, 64), "float32"), B: T.Buffer((4, 64), "float32"), C: T.Buffer((4, 64), "float32")):
    for i in T.serial(4, annotations={"loopwright.prefetch": {"A": -1000000000000, "B": "far"}}):
        for j in T.vectorized(64):
            C[i, j] = A[i, j] + B[i, j]
)");
  const std::string source = emit(function, Target::cpu());
  EXPECT_THAT(source, testing::ContainsRegex("prefetch[^;]*&A"));
  EXPECT_THAT(source, testing::Not(testing::ContainsRegex("prefetch[^;]*&B")));
  const std::vector<ParamValue> arguments = make_arguments(function, {});
  EXPECT_EQ(Reference(function, arguments).check(compile(function, Target::cpu())), 0);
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
