#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "codegen/export.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "schedule/schedule.h"
#include "support/errors.h"
#include "support/gathers.h"

namespace loopwright {
namespace {

Function add_shorter() {
  return parse_function(R"(
@T.prim_func
def add(a: T.handle, b: T.handle):
    n, m, pitch = T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, (n, 2), "float32", strides=(pitch, 1))
    B = T.match_buffer(b, (m, 2), "float32", strides=(pitch, 1))
    for i, j in T.grid(n, 2):
        A[i, j] = A[i, j] + B[i, j]
)");
}

TEST(Bounds, EveryWayToCodeRefusesAnOverrunThatCanStillBeLowered) {
  const Function overrun = parse_function(R"(
@T.prim_func
def overrun(B: T.Buffer((4,), "float32")):
    for i in range(5):
        B[i] = 1.0
)");
  for (const Target& target : {Target::interp(), Target::cpu(), Target::sim()}) {
    EXPECT_TRUE(throws([&] { compile(overrun, target); }, ErrorCode::refused, {"i = 4"}));
    EXPECT_TRUE(throws([&] { emit(overrun, target); }, ErrorCode::refused, {"i = 4"}));
  }
  EXPECT_TRUE(throws([&] { export_source(overrun, Target::cuda("sm_80")); }, ErrorCode::refused));
  EXPECT_TRUE(throws([&] { compile(overrun, Target::cpu(), {.pipeline = Pipeline()}); },
                     ErrorCode::refused));
  EXPECT_NO_THROW(static_cast<void>(lower(overrun, Target::cpu())));
}

TEST(Bounds, ACallNamesTheSizesThatItNeeds) {
  for (const Target& target : {Target::interp(), Target::cpu()}) {
    const Kernel add = compile(add_shorter(), target);
    const Tensor two = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
    const Tensor three = Tensor::of<float>({3, 2}, {10, 20, 30, 40, 50, 60});
    EXPECT_TRUE(throws([&] { add(three, two); }, ErrorCode::invalid_argument,
                       {"needs n <= m", "read of B", "n = 3", "m = 2"}));
    add(two, three);
    EXPECT_THAT(two.to_vector<float>(), testing::ElementsAre(11, 22, 33, 44));
  }
}

TEST(Bounds, AnIndexFromDataFailsTheCallAndTouchesNothingOutside) {
  const Tensor table = Tensor::random(f32, {6, 16}, 1);
  const Tensor good_from = Tensor::of<int64_t>({4}, {5, 0, 2, 2});
  const Tensor good_to = Tensor::of<int32_t>({4}, {4, 0, 1, 3});
  for (const char* steps : {"", "sch.vectorize(j)", "sch.reorder(j, t)\nsch.parallel(j)"}) {
    Schedule schedule(move_rows());
    schedule.apply_text(std::string("t, j = sch.get_loops(sch.get_block(\"Out\"))\n") + steps);
    const Kernel kernel = compile(schedule.function(), Target::cpu());
    const Tensor around = Tensor::zeros(f32, {7, 16});
    const Tensor out = around.view({5, 16}, {16, 1}, 16);
    for (const int64_t bad : {int64_t{-1}, int64_t{6}, int64_t{1} << 60, INT64_MIN}) {
      EXPECT_TRUE(throws(
          [&] {
            kernel(table, Tensor::of<int64_t>({4}, {0, 1, bad, 2}), good_to, out);
          },
          ErrorCode::fault, {"read of Table", "index is " + std::to_string(bad), "rows.py:7"}));
    }
    for (const int32_t bad : {-1, 5}) {
      EXPECT_TRUE(throws(
          [&] {
            kernel(table, good_from, Tensor::of<int32_t>({4}, {0, 1, 2, bad}), out);
          },
          ErrorCode::fault, {"write of Out", "block \"Out\"", "extent is 5"}));
    }
    for (int at = 0; at < 16; ++at) {
      EXPECT_EQ(around.get(at).as_float(), 0);
      EXPECT_EQ(around.get(6 * 16 + at).as_float(), 0);
    }
    kernel(table, good_from, good_to, out);
    EXPECT_EQ(out.get(4 * 16 + 3), table.get(5 * 16 + 3));
  }
}

TEST(Bounds, ChecksVectorsWindowsAndPointers) {
  const auto kernel_of = [](const std::string& body) {
    CompileOptions options;
    options.externs.link_source("void put(float* p) { *p = 7; }");
    return compile(parse_function(R"(
@T.prim_func
def f(I: T.Buffer((4,), "int32"), B: T.Buffer((8,), "float32")):
)" + body),
                   Target::cpu(), options);
  };
  for (const char* body :
       {"    B[I[T.ramp(0, 1, 4)]] = T.broadcast(7.0, 4)\n",
        "    B[T.ramp(I[3] - 3, 1, 4)] = T.broadcast(7.0, 4)\n",
        "    T.call_extern(\"void\", \"put\", T.address_of(B[I[3]]))\n",
        "    with T.block(\"w\"):\n        W = T.match_buffer(B[I[3] - 1 : I[3] + 1], (2,), "
        "\"float32\")\n        I[3] = 0\n        W[1] = 7.0\n"}) {
    SCOPED_TRACE(body);
    const Kernel kernel = kernel_of(body);
    const Tensor around = Tensor::zeros(f32, {9});
    const Tensor b = around.view({8}, {1});
    EXPECT_TRUE(throws(
        [&] {
          kernel(Tensor::of<int32_t>({4}, {0, 1, 2, 8}), b);
        },
        ErrorCode::fault, {"of B", "index is 8"}));
    kernel(Tensor::of<int32_t>({4}, {0, 1, 2, 7}), b);
    EXPECT_EQ(around.get(7).as_float(), 7);
    EXPECT_EQ(around.get(8).as_float(), 0);
  }
}

TEST(Bounds, ATemporaryReadsZerosAndNotWhatTheLastCallLeft) {
  for (const Target& target : {Target::interp(), Target::cpu()}) {
    const Kernel mark = compile(mark_places(), target);
    const Tensor out = Tensor::empty(f32, {8192});
    for (const int32_t at : {10, 500}) {
      mark(Tensor::of<int32_t>({2}, {at, at + 1}), out);
      const std::vector<float> values = out.to_vector<float>();
      EXPECT_EQ(values[at], 3);
      EXPECT_EQ(std::accumulate(values.begin(), values.end(), 0.0), 6);
    }
  }
}

TEST(Bounds, InliningCannotGiveAValueToWhatNothingWrote) {
  Schedule schedule(parse_function(R"(
@T.prim_func
def f(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    t = T.alloc_buffer((8,), "float32")
    for i in range(1, 8):
        with T.block("t"):
            v = T.axis.spatial(8, i)
            t[v] = A[v] + 1.0
    for i in range(8):
        B[i] = t[i] * 2.0
)"));
  EXPECT_TRUE(throws([&] { schedule.compute_inline(schedule.get_block("t")); }, ErrorCode::refused,
                     {"every element of t"}));
}

Function scheduled_by(std::string_view program, std::string_view steps) {
  Schedule schedule(parse_function(program));
  schedule.apply_text(steps);
  return schedule.function();
}

TEST(Bounds, AStepThatGuardsABadAccessDoesNotMakeItGood) {
  const Function padded = scheduled_by(R"(
@T.prim_func
def f(a: T.handle, b: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (m,), "float32")
    B = T.match_buffer(b, (n,), "float32")
    for i in range(n):
        with T.block("B"):
            v = T.axis.spatial(n, i)
            B[v] = A[v] + 1.0
)",
                                       "sch.reindex(\"B\", (\"read\", 0))");
  const Kernel kernel = compile(padded, Target::interp());
  EXPECT_TRUE(throws([&] { kernel(Tensor::zeros(f32, {3}), Tensor::zeros(f32, {4})); },
                     ErrorCode::invalid_argument, {"needs n <= m"}));
  EXPECT_TRUE(throws(
      [&] {
        emit(specialize(padded, {{"n", 4}, {"m", 3}}), Target::cpu());
      },
      ErrorCode::refused, {"i = 3"}));
}

TEST(Bounds, AnIndexFromDataStaysCheckedWhenItsBufferIsReplaced) {
  constexpr std::string_view kSquares = R"(
@T.prim_func
def f(I: T.Buffer((2,), "int32"), B: T.Buffer((2,), "int32")):
    squares = T.alloc_buffer((10,), "int32")
    for i in range(10):
        with T.block("squares"):
            v = T.axis.spatial(10, i)
            squares[v] = v * v
    for i in range(2):
        with T.block("B"):
            v = T.axis.spatial(2, i)
            B[v] = squares[I[v]]
)";
  for (const char* step : {"sch.compute_inline(\"squares\")",
                           "sch.transform_layout(\"B\", \"squares\", lambda i: (i // 4, i % 4))"}) {
    // The check is part of the program, so it survives being stored.
    const Function stored = parse_function(to_text(scheduled_by(kSquares, step)));
    for (const Target& target : {Target::interp(), Target::cpu()}) {
      const Kernel kernel = compile(stored, target);
      const Tensor b = Tensor::zeros(i32, {2});
      EXPECT_TRUE(throws(
          [&] {
            kernel(Tensor::of<int32_t>({2}, {3, 11}), b);
          },
          ErrorCode::fault, {"of squares", "index is 11"}));
      kernel(Tensor::of<int32_t>({2}, {3, 9}), b);
      EXPECT_THAT(b.to_vector<int32_t>(), testing::ElementsAre(9, 81));
    }
  }
}

TEST(Bounds, TheInitOfAnEmptyReductionIsCheckedToo) {
  const Kernel kernel = compile(scheduled_by(R"(
@T.prim_func
def f(a: T.handle, I: T.Buffer((2,), "int32"), B: T.Buffer((3,), "float32"), C: T.Buffer((1,), "float32")):
    n = T.int32()
    A = T.match_buffer(a, (n,), "float32")
    for i, k in T.grid(2, n):
        with T.block("B"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                B[I[vi]] = 5.0
            B[I[vi]] = B[I[vi]] + A[vk]
    for k in range(3):
        with T.block("C"):
            vk = T.axis.reduce(3, k)
            with T.init():
                C[0] = 0.0
            C[0] = C[0] + B[vk]
)",
                                             "sch.vectorize(sch.get_loops(\"C\")[0])"),
                                Target::cpu());
  const Tensor none = Tensor::zeros(f32, {0});
  const Tensor c = Tensor::zeros(f32, {1});
  EXPECT_TRUE(throws(
      [&] {
        kernel(none, Tensor::of<int32_t>({2}, {0, 3}), Tensor::zeros(f32, {3}), c);
      },
      ErrorCode::fault, {"write of B", "index is 3"}));
  kernel(none, Tensor::of<int32_t>({2}, {0, 2}), Tensor::zeros(f32, {3}), c);
  EXPECT_EQ(c.get(0).as_float(), 10);
}

TEST(Bounds, ASavedKernelKeepsItsChecks) {
  const TemporaryFolder folder;
  save_kernel(folder / "rows", compile(look_up_rows(), Target::cpu()));
  const Kernel loaded = load_kernel(folder / "rows");
  EXPECT_TRUE(throws(
      [&] {
        loaded(Tensor::zeros(f32, {6, 16}), Tensor::of<int64_t>({4}, {0, 9, 0, 0}),
               Tensor::zeros(f32, {4, 16}));
      },
      ErrorCode::fault, {"read of Table", "index is 9", "rows.py:7"}));
}

TEST(Bounds, AnExportedFunctionChecksIndicesSizesAndOverlaps) {
  const TemporaryFolder folder;
  for (const Function& function : {look_up_rows(), add_shorter()}) {
    for (const ExportedFile& file : export_source(function, Target::cpu()))
      write_file(folder / file.name, file.text);
  }
  write_file(folder / "main.c", R"(#include <stdio.h>
#include "add.h"
#include "look_up.h"
static float x[256];
static void show(int status, const char* (*error)(void)) { printf("%d %s\n", status, status ? error() : ""); }
int main(void) {
  int64_t good[] = {0, 5, 1, 1}, bad[] = {0, 6, 1, 1};
  show(look_up(x, good, x + 96), look_up_error);
  show(look_up(x, bad, x + 96), look_up_error);
  show(look_up(x, good, x + 95), look_up_error);
  show(add(x, x + 100, 3, 2, 2), add_error);
  show(add(x, x + 2, 3, 3, 4), add_error);
  show(add(x, x + 1, 3, 3, 4), add_error);
  show(add(x, x + 100, 3, 3, 1), add_error);
  show(add(x, x, 0, 3, 2), add_error);
})");
  const ProcessResult built =
      run_process({*find_program("cc"), "-Wall", "-Werror", folder / "main.c", folder / "add.c",
                   folder / "look_up.c", "-pthread", "-o", folder / "main"});
  ASSERT_TRUE(built.succeeded) << built.output;
  EXPECT_EQ(run_process({folder / "main"}).output,
            "0 \n"
            "3 rows.py:7:13: the read of Table[From[vt], vj] in block \"Out\" is out of bounds in "
            "dimension 0 of Table: the index is 6, and the extent is 6\n"
            "2 Out is written, and overlaps Table\n"
            "2 the call needs n <= m\n"
            "0 \n"
            "2 A is written, and overlaps B\n"
            "2 A is written, and its strides may make its elements overlap\n"
            "0 \n");
}

TEST(Bounds, ExportedCudaWithChecksBuilds) {
  const std::optional<std::string> nvcc = find_program("nvcc");
  if (!nvcc) GTEST_SKIP() << "nvcc is not installed";
  const TemporaryFolder folder;
  for (const ExportedFile& file : export_source(move_rows(), Target::cuda("sm_80")))
    write_file(folder / file.name, file.text);
  const ProcessResult built =
      run_process({*nvcc, "-arch=sm_80", "-c", folder / "move_rows.cu", "-o", folder / "rows.o"});
  EXPECT_TRUE(built.succeeded);
  EXPECT_EQ(built.output, "");
}

}  // namespace
}  // namespace loopwright
