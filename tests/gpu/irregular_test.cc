// Blocks that resemble what a rule of the automatic schedule takes, but access their buffers
// irregularly.

#include <fmt/core.h>

#include <bit>
#include <cfloat>
#include <numbers>
#include <random>

#include "auto/auto_schedule.h"
#include "gpu/gpu_test.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Irregular);

std::string automatic_steps(const Function& function) {
  return to_text(auto_schedule(function, Target::cuda("sm_80")).trace());
}

TEST_P(Irregular, AnEpilogueThatScatters) {
  for (const char* bin : {"Bin[v] % 5", "v // 4"}) {
    const Function function = program(fmt::format(R"(
def binned(X: T.Buffer((9, 20), "int32"), Bin: T.Buffer((20,), "int32"), Y: T.Buffer((5,), "int32")):
    total = T.alloc_buffer((20,), "int32")
    for j, i in T.grid(20, 9):
        with T.sblock("total"):
            v, r = T.axis.remap("SR", [j, i])
            with T.init():
                total[v] = 0
            total[v] = total[v] + X[r, v]
    for j in range(20):
        with T.sblock("Y"):
            v = T.axis.remap("S", [j])
            Y[{0}] = Y[{0}] + total[v]
)",
                                                  bin));
    EXPECT_TRUE(agrees(function, automatic_steps(function)));
  }
}

TEST_P(Irregular, AContractionThatPadsItsOperandInPlace) {
  const Function function = program(R"(
def taps(X: T.Buffer((5, 11), "int32"), W: T.Buffer((6, 5, 3), "int32"), Y: T.Buffer((6, 11), "int32")):
    for o, x, c, t in T.grid(6, 11, 5, 3):
        with T.sblock("Y"):
            vo, vx, vc, vt = T.axis.remap("SSRR", [o, x, c, t])
            with T.init():
                Y[vo, vx] = 0
            Y[vo, vx] += T.if_then_else(1 <= vx + vt and vx + vt < 12, X[vc, vx + vt - 1], 0) * W[vo, vc, vt]
)");
  EXPECT_TRUE(agrees(function, automatic_steps(function)));
}

TEST_P(Irregular, AReductionThatThreadsCannotShare) {
  for (const char* update :
       {"Y[Bin[0] % 4] = T.max(Y[Bin[0] % 4], X[r])", "Y[0] = Y[0] + X[r] * 0"}) {
    const Function function = program(fmt::format(R"(
def peak(X: T.Buffer((200,), "int32"), Bin: T.Buffer((1,), "int32"), Y: T.Buffer((4,), "int32")):
    for i in range(200):
        with T.sblock("Y"):
            r = T.axis.remap("R", [i])
            {}
)",
                                                  update));
    EXPECT_TRUE(agrees(function, automatic_steps(function)));
  }
}

TEST_P(Irregular, BytesOfAWideLoadWrapBeforeTheyAreCompared) {
  for (const char* type : {"int8", "uint8"}) {
    const Function function = program(fmt::format(R"(
def bytes(X: T.Buffer((256,), "{}"), Y: T.Buffer((256,), "int8")):
    for i in range(256):
        with T.sblock("Y"):
            v = T.axis.remap("S", [i])
            Y[v] = T.max(T.Cast("int8", X[v]) + T.int8(3), T.int8(1)) + T.Cast("int8", X[v]) // T.int8(4)
)",
                                                  type));
    EXPECT_TRUE(agrees(function, automatic_steps(function)));
  }
}

TEST_P(Irregular, BytesThatAreCutFromAWideLoadWrapToo) {
  const Function function = program(R"(
def bytes(X: T.Buffer(("m", "n"), "uint16"), Y: T.Buffer(("m", "n"), "float16")):
    for i, j in T.grid(m, n):
        with T.sblock("Y"):
            a, b = T.axis.remap("SS", [i, j])
            Y[a, b] = T.Cast("float16", T.truncdiv(T.Cast("int8", X[a, b]), T.Cast("int8", X[a, b])))
)");
  const Tensor x = Tensor::of<uint16_t>({64, 16}, std::vector<uint16_t>(1024, 768));
  const Tensor y = Tensor::zeros(f16, {64, 16});
  build(scheduled(function, automatic_steps(function)))(x, y);
  for (int64_t at = 0; at < y.size(); ++at) ASSERT_EQ(y.get(at).as_float(), 0) << at;
}

TEST_P(Irregular, SinesOfAnySizeAreWithinTwoUnitsAndNeedNoStack) {
  const Function function = program(R"(
def waves(X: T.Buffer((8192,), "float32"), Y: T.Buffer((2, 8192), "float32")):
    for i in range(8192):
        Y[0, i] = T.sin(X[i])
        Y[1, i] = T.cos(X[i])
)");
  std::vector<float> angles = {0.0F, -0.0F, INFINITY, NAN, 65536, 0x1.f37c8ap95F, FLT_MAX};
  for (int turns = 1; turns < 2000; ++turns) {
    const int quarters = turns * turns / 40;
    angles.push_back(static_cast<float>(quarters * std::numbers::pi / 2));
  }
  std::mt19937 random(1);
  while (angles.size() < 8192)
    angles.push_back(std::bit_cast<float>(static_cast<uint32_t>(random())));
  const Tensor y = Tensor::zeros(f32, {2, 8192});
  build(function)(Tensor::of<float>({8192}, angles), y);
  for (int64_t at = 0; at < y.size(); ++at) {
    const double angle = angles[at % 8192];
    const double wanted = at < 8192 ? std::sin(angle) : std::cos(angle);
    const double found = y.get(at).as_float();
    ASSERT_EQ(std::isnan(found), std::isnan(wanted)) << angle;
    if (std::isnan(wanted)) continue;
    ASSERT_EQ(std::signbit(found), std::signbit(wanted)) << angle;
    if (wanted != 0) {
      ASSERT_LE(std::abs(found - wanted), std::ldexp(2.0, std::ilogb(wanted) - 23)) << angle;
    }
  }
  const std::string log =
      compile_cuda(cuda_source(function), {.cubin = true, .flags = {"--ptxas-options=-v"}}).log;
  EXPECT_EQ(occurrences(log, " 0 bytes stack frame"), 1) << log;
}

TEST_P(Irregular, AWideCopyThatRepeatsEachElement) {
  EXPECT_TRUE(agrees(program(R"(
def twice(X: T.Buffer((128,), "float16", align=16), Y: T.Buffer((256,), "float16", align=16)):
    for t in T.thread_binding(32, thread="threadIdx.x"):
        for lane in T.vectorized(8):
            Y[t * 8 + lane] = X[(t * 8 + lane) // 2]
)")));
}

TEST_P(Irregular, AChoiceBetweenAnInputAndWhatWasJustStored) {
  EXPECT_TRUE(agrees(program(R"(
def best(X: T.Buffer((16,), "float32"), Top: T.Buffer((16,), "float32"), At: T.Buffer((16,), "int32")):
    for i, k in T.grid(16, 2):
        with T.sblock("Top"):
            v, r = T.axis.remap("SR", [i, k])
            with T.init():
                At[v] = -1
                Top[v] = T.float32(-1000)
            at: T.int32 = T.Select(Top[v] >= X[v], At[v], T.Cast("int32", r))
            top: T.float32 = T.Select(Top[v] >= X[v], Top[v], X[v])
            At[v] = at
            Top[v] = top
)")));
}

TEST_P(Irregular, ATransposeThatAlsoReadsFarAway) {
  const Function function = program(R"(
def turn(x: T.handle, y: T.handle):
    m = T.int32()
    n = T.int32()
    X = T.match_buffer(x, (m, n), "float32")
    Y = T.match_buffer(y, (n, m), "float32")
    for j, i in T.grid(n, m):
        with T.sblock("Y"):
            vj, vi = T.axis.remap("SS", [j, i])
            Y[vj, vi] = X[vi, vj] - X[vi, vj // 2]
)");
  EXPECT_TRUE(agrees(function, automatic_steps(function), {{{"m", 35}, {"n", 70}}}));
}

}  // namespace
}  // namespace loopwright
