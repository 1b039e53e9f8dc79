#include "lowering.h"

namespace loopwright {
namespace {

using testing::HasSubstr;

TEST(Compaction, EachTileOfAPaddedImageKeepsOnlyTheRowsItTouches) {
  const Function f = program(R"(
def f(image: T.Buffer((18, 3), "int8"), out: T.Buffer((18, 3), "int8")):
    staged = T.alloc_buffer((18, 3), "int8", scope="shared")
    padded = T.alloc_buffer((20, 3), "int8")
    for t in range(2):
        for y in T.serial(11, annotations={"pragma_dma_in": "image"}):
            for x in range(3):
                with T.block("stage"):
                    T.where(1 <= t * 9 + y and t * 9 + y < 19)
                    vy = T.axis.spatial(18, t * 9 + y - 1)
                    staged[vy, x] = image[vy, x]
        for y, x in T.grid(11, 3):
            padded[t * 9 + y, x] = T.if_then_else(1 <= t * 9 + y and t * 9 + y < 19, staged[t * 9 + y - 1, x], T.int8(0))
        for y, x, r in T.grid(9, 3, 3):
            with T.block("sum"):
                vy = T.axis.spatial(18, t * 9 + y)
                vx, vr = T.axis.remap("SR", [x, r])
                with T.init():
                    out[vy, vx] = T.int8(0)
                out[vy, vx] = out[vy, vx] + padded[vy + vr, vx]
)");
  EXPECT_EQ(shape_of(f, "staged"), "10, 3");
  EXPECT_EQ(shape_of(f, "padded"), "11, 3");
  EXPECT_THAT(lowered_text(f), HasSubstr("pragma_dma_in"));
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Compaction, ATileOfASymbolicSizeIsConstant) {
  const Function f = program(R"(
def f(A: T.Buffer((n, m), "float32"), C: T.Buffer((n, m), "float32")):
    B = T.alloc_buffer((n, m), "float32")
    for t in T.parallel((n + 3) // 4):
        for i, j in T.grid(4, m):
            if t * 4 + i < n:
                B[t * 4 + i, j] = A[t * 4 + i, j] * T.float32(2)
        for i, j in T.grid(4, m):
            if t * 4 + i < n:
                C[t * 4 + i, j] = B[t * 4 + i, m - 1 - j]
)");
  EXPECT_EQ(shape_of(f, "B"), "4, m");
  EXPECT_TRUE(
      lowers_rightly(f, {{{"n", 0}, {"m", 3}}, {{"n", 1}, {"m", 0}}, {{"n", 11}, {"m", 5}}}));
}

TEST(Compaction, ABufferThatCarriesValuesStaysOutsideTheLoop) {
  const Function f = program(R"(
def f(A: T.Buffer((8,), "int32"), C: T.Buffer((8,), "int32")):
    B = T.alloc_buffer((20,), "int32")
    for i in range(8):
        B[i + 5] = A[i]
        C[i] = B[i + 5] + T.if_then_else(i > 0, B[i + 4], 0)
)");
  EXPECT_EQ(shape_of(f, "B"), "8");
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Compaction, AnAccumulatorStaysOutsideItsReductionLoops) {
  const Function f = program(R"(
def f(A: T.Buffer((4, k), "int32"), C: T.Buffer((4,), "int32")):
    acc = T.alloc_buffer((4,), "int32", scope="local")
    for r, i in T.grid(k, 4):
        with T.block("acc"):
            vr, vi = T.axis.remap("RS", [r, i])
            with T.init():
                acc[vi] = 0
            acc[vi] = acc[vi] + A[vi, vr]
        C[i] = acc[i]
)");
  EXPECT_EQ(shape_of(f, "acc"), "4");
  EXPECT_TRUE(lowers_rightly(f, {{{"k", 0}}, {{"k", 1}}, {{"k", 5}}}));
}

TEST(Compaction, SharedIsRelaxedOverThreadsAndLocalIsNot) {
  const Function f = program(R"(
def f(A: T.Buffer((4, 8, 3), "int32"), C: T.Buffer((4, 8, 3), "int32")):
    S = T.alloc_buffer((4, 8, 3), "int32", scope="shared")
    L = T.alloc_buffer((4, 8, 3), "int32", scope="local")
    for b in T.thread_binding(4, thread="blockIdx.x"):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            for k in range(3):
                S[b, t, k] = A[b, t, k]
                L[b, t, k] = S[b, t, k] + 1
                C[b, t, k] = L[b, t, k]
)");
  EXPECT_EQ(shape_of(f, "S"), "1, 8, 1");
  EXPECT_EQ(shape_of(f, "L"), "1, 1, 1");
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Compaction, AnIndexFromDataKeepsItsDimensionWithARemark) {
  const Function f = program(R"(
def f(A: T.Buffer((3, 300), "int32"), at: T.Buffer((3,), "uint8"), C: T.Buffer((3,), "int32")):
    B = T.alloc_buffer((3, 256), "int32")
    for i in range(3):
        for j in range(256):
            B[i, j] = A[i, j]
        C[i] = B[i, at[i]]
)");
  EXPECT_EQ(shape_of(f, "B"), "1, 256");
  EXPECT_THAT(remarks_of(f),
              HasSubstr("dimension 1 of B keeps its size: an index is read from data"));
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Compaction, SeesThroughViews) {
  const Function f = program(R"(
def f(A: T.Buffer((6, 4), "int32"), C: T.Buffer((24,), "int32")):
    B = T.alloc_buffer((6, 4), "int32")
    flat = T.decl_buffer((24,), "int32", data=B.data)
    for i in range(6):
        row = T.match_buffer(B[i, 0:4], (4,), "int32")
        for j in range(4):
            row[j] = A[i, j]
        for j in range(4):
            C[i * 4 + j] = flat[i * 4 + 3 - j]
)");
  EXPECT_EQ(shape_of(f, "B"), "1, 4");
  EXPECT_TRUE(lowers_rightly(f));
}

/// fill(to, rows, stride) writes the first four elements of each row.
InterpreterOptions with_fill() {
  return {.call_extern = [](const ExternCall& call) {
    auto* to = static_cast<int32_t*>(call.arguments[0].as_pointer());
    for (int row = 0; row < call.arguments[1].as_int(); ++row) {
      for (int at = 0; at < 4; ++at) to[row * call.arguments[2].as_int() + at] = row * 10 + at;
    }
    return Scalar();
  }};
}

Function rows_by_pointer(const std::string& offset, int rows) {
  const std::string count = std::to_string(rows);
  return program(R"(
def f(C: T.Buffer((6, w), "int32")):
    T.assume(w >= 4)
    B = T.alloc_buffer((6, w), "int32")
    for i in range(6 // )" +
                 count + R"():
        with T.block("fill"):
            v = T.axis.spatial(6, i * )" +
                 count + R"()
            T.reads()
            T.writes(B[v:v + )" +
                 count + R"(, 0:4])
            T.evaluate(T.call_extern("void", "fill", B.access_ptr("w", offset=)" +
                 offset + "), " + count + R"(, w))
        for r, j in T.grid()" +
                 count + R"(, 4):
            C[i * )" +
                 count + " + r, j] = B[i * " + count + " + r, j]\n");
}

TEST(Compaction, APointerToItsDeclaredRegionIsRebased) {
  const Function f = rows_by_pointer("v * w", 1);
  EXPECT_EQ(shape_of(f, "B"), "1, 4");
  EXPECT_TRUE(lowers_rightly(f, {{{"w", 7}}}, with_fill()));
}

TEST(Compaction, ACallThatSpansRowsKeepsTheirStride) {
  const Function f = rows_by_pointer("v * w", 2);
  EXPECT_EQ(shape_of(f, "B"), "2, w");
  EXPECT_THAT(remarks_of(f), HasSubstr("B keeps its strides"));
  EXPECT_TRUE(lowers_rightly(f, {{{"w", 7}}}, with_fill()));
}

TEST(Compaction, AnyOtherPointerKeepsTheBufferWhole) {
  const Function f = rows_by_pointer("v * 7", 1);
  EXPECT_EQ(shape_of(f, "B"), "6, w");
  EXPECT_THAT(remarks_of(f), HasSubstr("B stays whole: a raw pointer is not proved"));
  EXPECT_TRUE(lowers_rightly(f, {{{"w", 7}}}, with_fill()));
}

TEST(Compaction, AWindowThatIsPassedWithItsStrideMovesWithItsSource) {
  const Function f = program(R"(
def f(C: T.Buffer((6, 8), "int32")):
    B = T.alloc_buffer((6, 8), "int32")
    for i, j in T.grid(3, 2):
        with T.block("fill"):
            T.reads()
            T.writes(B[i * 2:i * 2 + 2, j * 4:j * 4 + 4])
            s = T.int32()
            tile = T.match_buffer(B[i * 2:i * 2 + 2, j * 4:j * 4 + 4], (2, 4), "int32", strides=[s, 1])
            T.evaluate(T.call_extern("void", "fill", tile.access_ptr("w"), 2, s))
        for y, x in T.grid(2, 4):
            C[i * 2 + y, j * 4 + x] = B[i * 2 + y, j * 4 + x]
)");
  EXPECT_EQ(shape_of(f, "B"), "2, 4");
  EXPECT_TRUE(lowers_rightly(f, {{}}, with_fill()));
}

TEST(Flattening, PadsAndSwizzlesTheCompactedShape) {
  const Function f = program(R"(
def f(A: T.Buffer((8, 16), "int32"), C: T.Buffer((8, 16), "int32")):
    P = T.alloc_buffer((8, 16), "int32", stride_align=[(0, 8, 1)])
    S = T.alloc_buffer((8, 16), "int32", swizzle=(2, 2, 2))
    for t in range(2):
        for i, j in T.grid(4, 16):
            P[t * 4 + i, j] = A[t * 4 + i, j]
        for i in range(4):
            for j in T.vectorized(16):
                S[t * 4 + i, j] = P[t * 4 + 3 - i, j]
        for i, j in T.grid(4, 16):
            C[t * 4 + i, j] = S[t * 4 + i, 15 - j]
)");
  EXPECT_TRUE(memory_report(f).buffers[0].bytes.is_constant(4 * 17 * 4));
  for (const Stmt& stmt : find_all<Store>(lower(f, narrow_cpu()).root)) {
    const Store& store = *stmt.as<Store>();
    if (store.buffer.name() == "S") {
      EXPECT_EQ(store.indices[0].op(), Op::ramp);
    }
  }
  EXPECT_THAT(lowered_text(f), testing::ContainsRegex("xor|\\^"));
  EXPECT_TRUE(lowers_rightly(f));
}

}  // namespace
}  // namespace loopwright
