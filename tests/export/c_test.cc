// Exported C on this machine: hosted and freestanding, from each compiler with no warning.

#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "support/errors.h"
#include "support/exported.h"
#include "support/modules.h"
#include "support/run.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

Function exported_program(std::string_view text) {
  return parse_function("@T.prim_func" + std::string(text), "p.py");
}

class ExportedC : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!find_program(GetParam())) GTEST_SKIP() << GetParam() << " is not installed";
  }

  /// What `body` prints, as the `main` of a program with those files.
  static std::string prints(const std::vector<ExportedFile>& files, const std::string& body,
                            const std::vector<std::string>& flags = {}) {
    const TemporaryFolder folder;
    write_files(folder, files);
    write_file(folder / "main.c",
               "#include <stdio.h>\n#include \"f.h\"\nint main(void) {\n" + body + "\n}\n");
    std::vector<std::string> command = {GetParam(), "-O2", folder / "main.c", folder / "f.c", "-lm",
                                        "-pthread", "-o",  folder / "main"};
    command.insert(command.end(), flags.begin(), flags.end());
    output_of_command(command, kStrictFlags);
    return output_of_command({folder / "main"});
  }
};

TEST_P(ExportedC, MathHalvesAndBitsAreRightInBothForms) {
  const Function function = exported_program(R"(
def f(X: T.Buffer((5, 40), "float16"), N: T.Buffer((40,), "uint32"), Y: T.Buffer((5, 40), "bfloat16"),
      B: T.Buffer((40,), "uint32"), unused: T.float64):
    E = T.alloc_buffer((5, 40), "float32")
    S = T.alloc_buffer((5,), "float64")
    for i in T.parallel(5):
        for j in T.vectorized(40):
            E[i, j] = T.exp(T.Cast("float32", X[i, j])) + T.pow(T.abs(T.Cast("float32", X[i, j])), 1.5)
    for i in range(5):
        S[i] = T.float64(0)
        for j in range(40):
            S[i] = S[i] + T.erf(T.Cast("float64", E[i, j]))
    for i, j in T.grid(5, 40):
        Y[i, j] = T.Cast("bfloat16", T.Cast("float64", E[i, j]) / S[i])
    for j in range(40):
        B[j] = T.popcount(N[j]) * 100 + T.clz(N[j]) + T.Cast("uint32", N[j] >= 0)
)");
  for (const auto& files :
       {export_source(function, Target::cpu()), export_freestanding(function)}) {
    ExportedCall call(function, seeded_arguments(function));
    EXPECT_TRUE(
        same_outputs(run_seeded(function), outputs_of(function, call.run(files, GetParam()), {})));
  }
}

TEST_P(ExportedC, LargeConstantsAndLibraryCallsGiveNoWarning) {
  FunctionBuilder f("f");
  const Buffer table = f.constant(Constant::copy_of("K", Tensor::random(f32, {3000}, 1)));
  const Buffer x = f.input("X", f32, {3000});
  f.output(f.compute("Y", {3000}, [&](Expr i) { return x(i) * table(i); }));
  const Function copying = exported_program(R"(
def f(X: T.Buffer((6,), "int16"), Y: T.Buffer((6,), "int16")):
    T.evaluate(T.call_extern("handle", "memcpy", Y.access_ptr("w"), X.access_ptr("r"), T.int64(12)))
)");
  for (const Function& function : {f.build(), copying}) {
    const std::vector<ParamValue> expected = seeded_arguments(function);
    compile(function, Target::cpu()).call(expected);
    for (const auto& files :
         {export_source(function, Target::cpu()), export_freestanding(function)}) {
      ExportedCall call(function, seeded_arguments(function));
      EXPECT_TRUE(same_outputs(outputs_of(function, expected, {}),
                               outputs_of(function, call.run(files, GetParam()), {})));
    }
  }
}

TEST_P(ExportedC, APlaceInAnArenaThatNothingUsesGivesNoWarning) {
  const Function function = exported_program(R"(
def f(X: T.Buffer((21, 0), "int32"), Y: T.Buffer((21,), "int32")):
    for i, k in T.grid(21, 0):
        with T.block("Y"):
            y, r = T.axis.remap("SR", [i, k])
            with T.init():
                Y[y] = T.int32(4)
            Y[y] = Y[y] + X[y, r]
)");
  const Function fitted =
      auto_schedule(function, Target::cpu().with_capacity("spm", 600)).function();
  ExportedCall call(fitted, seeded_arguments(fitted));
  EXPECT_TRUE(
      same_outputs(run_seeded(function),
                   outputs_of(fitted, call.run(export_freestanding(fitted), GetParam()), {})));
}

Function bounded_gather() {
  return exported_program(R"(
def f(x: T.handle, at: T.handle):
    n = T.int32()
    T.assume(n <= 100)
    X = T.match_buffer(x, (n,), "float32")
    At = T.match_buffer(at, (n,), "int32")
    Twice = T.alloc_buffer((n,), "float32", scope="my.tcm")
    Y = T.alloc_buffer((n,), "float32")
    for i in range(n):
        Twice[i] = X[i] * T.float32(2)
    for i in range(n):
        Y[i] = Twice[At[i]]
    return Y
)");
}

TEST_P(ExportedC, AFreestandingFunctionChecksItsArgumentsAndIndices) {
  const std::string printed = prints(export_freestanding(bounded_gather()), R"(
  static char room[1024] __attribute__((aligned(64)));
  float x[] = {1, 2, 3}, *y;
  int32_t at[] = {2, 0, 1}, far[] = {0, 3, 0};
  printf("%d %d\n", F_GLOBAL_BYTES, F_MY_TCM_BYTES);
  if (!f(x, at, 3, &y, room, room + 512)) printf("%g %g %d\n", y[0], y[1], (char*)y == room);
#define FAILS(status, call) if (call == status) printf("%s\n", f_error())
  FAILS(2, f(x, at, 101, &y, room, room + 512));
  FAILS(2, f(x, at, 3, &y, room, 0));
  FAILS(2, f(x, at, 3, &y, room, room + 516));
  FAILS(2, f(x, at, 3, &y, room, room + 384));
  FAILS(2, f((float*)room + 99, at, 3, &y, room, room + 512));
  FAILS(3, f(x, far, 3, &y, room, room + 512));)");
  EXPECT_THAT(printed, testing::StartsWith(R"(400 400
6 2 1
the call needs n <= 100
the arena of my.tcm is null, and no section places it
the address of the arena of my.tcm must be a multiple of 32
the arena of global is written, and overlaps the arena of my.tcm
the arena of global is written, and overlaps X
p.py:12:)"));
}

TEST_P(ExportedC, ASectionPlacesOneArenaAndTheCallerPassesAnother) {
  EXPECT_EQ(prints(export_freestanding(bounded_gather()), R"(
  extern char __start_fast[], __stop_fast[];
  double room[F_GLOBAL_BYTES / 8];
  float x[] = {1, 2, 3}, *y;
  int32_t at[] = {2, 0, 1};
  if (!f(x, at, 3, &y, room, 0))
    printf("%g %d %g", y[0], (int)(__stop_fast - __start_fast), ((float*)__start_fast)[1]);)",
                   {"-DF_MY_TCM_SECTION=\"fast\"", "-fno-strict-aliasing"}),
            "6 400 4");
}

INSTANTIATE_TEST_SUITE_P(Compilers, ExportedC, testing::Values("gcc", "clang"),
                         [](const auto& test) { return std::string(test.param); });

TEST(Freestanding, TemporariesShareAnArenaAndConstantsStayInReadOnlyMemory) {
  FunctionBuilder f("f");
  const Buffer table = f.constant(Constant::copy_of("K", Tensor::random(i32, {1000}, 1)));
  Buffer last = f.input("X", i32, {1000});
  for (const char* name : {"A", "B", "C", "D", "Y"})
    last = f.compute(name, {1000}, [&](Expr i) { return last(999 - i) * table(i); });
  f.output(last);
  const TemporaryFolder folder;
  const std::vector<ExportedFile> files = export_freestanding(f.build());
  write_files(folder, files);
  EXPECT_THAT(files[0].text, HasSubstr("#define F_GLOBAL_BYTES 8000\n"));
  output_of_command({"cc", "-O0", "-fno-pie", "-fno-stack-protector", "-c", folder / "f.c", "-o",
                     folder / "f.o"});
  const std::string symbols = output_of_command({"nm", folder / "f.o"});
  EXPECT_THAT(symbols, HasSubstr(" r lw_constant0\n"));
  EXPECT_THAT(symbols, Not(HasSubstr(" U ")));
}

TEST(Freestanding, WhatNeedsAHeapOrAGpuIsRefused) {
  const Function unbounded =
      with_callees(R"(A: T.Buffer(("m",)), B: T.Buffer(("m",)))", "Module.four_times(A, B)");
  EXPECT_TRUE(throws([&] { export_freestanding(unbounded); }, ErrorCode::limit,
                     {"H, and there is no heap", "m.py:", "T.assume"}));
  EXPECT_TRUE(throws([] { export_freestanding(bounded_gather(), Target::sim()); },
                     ErrorCode::invalid_argument, {"target cpu"}));
  EXPECT_TRUE(
      throws([] { export_freestanding(bounded_gather(), Target::cpu().with_capacity("my", 399)); },
             ErrorCode::limit, {"400 bytes"}));
}

}  // namespace
}  // namespace loopwright
