#include <fmt/core.h>

#include "ir/json.h"
#include "ir/module.h"
#include "schedule/harness.h"

namespace loopwright {
namespace {

/// `lines` are the body of a block over the items `t` and the columns `j`.
Function scattering(std::string_view lines, std::string_view type = "int32") {
  return program(fmt::format(R"(
def f(X: T.Buffer((11, 3), "{0}"), Id: T.Buffer((11,), "int32"), Y: T.Buffer((11, 3), "{0}")):
    for a, b in T.grid(11, 3):
        with T.block("Y"):
            t, j = T.axis.remap("SS", [a, b])
            {1}
)",
                             type, lines));
}

constexpr std::string_view kShareItems = "sch.parallel(sch.get_loops('Y')[0])\n";

TEST(Atomic, LetsThreadsShareUpdatesOfOneKind) {
  const std::string steps = "sch.atomic('Y')\n" + std::string(kShareItems);
  const Function sums = scattering("Y[Id[t] % 4, j] += X[t, j]");
  EXPECT_TRUE(refused(sums, kShareItems, {"apply atomic"}));
  EXPECT_THAT(accepted(sums, steps), testing::HasSubstr("with T.atomic():"));
  const Function atomic = scheduled(sums, steps).function();
  EXPECT_TRUE(structural_equal(function_from_json(to_json(atomic)), atomic));
  EXPECT_FALSE(structural_equal(scheduled(sums, "sch.atomic('Y')").function(), sums));

  EXPECT_TRUE(refused(scattering("Y[Id[t] % 4, j] += 1\n            Y[0, j] *= 3"), steps,
                      {"keep the result"}));
  EXPECT_TRUE(refused(scattering("Y[Id[t] % 4, j] = X[t, j]"), steps, {"x = x op y"}));
  EXPECT_TRUE(refused(scattering("Y[Id[t] % 4, j] += X[t, j]", "int8"), steps, {"16 bits"}));
}

TEST(Privatize, GathersTheUpdatesOfEachIteration) {
  const Function least = scattering("Y[Id[t] % 4, j] = T.min(Y[Id[t] % 4, j], X[t, j])");
  EXPECT_THAT(accepted(least, "a, b = sch.get_loops('Y')\nsch.reorder(b, a)\nsch.privatize(b)"),
              testing::HasSubstr("Y_private = T.alloc_buffer((11,)"));
  accepted(least, R"(
part, item = sch.split(sch.get_loops("Y")[0], [None, 4])
sch.privatize(part)
sch.distribute(part)
sch.parallel(sch.get_loops("Y")[0])
)");
  EXPECT_TRUE(refused(scattering("Y[Id[t] % 4, j] += Y[0, 0]"),
                      "sch.privatize(sch.get_loops('Y')[0])", {"only by updates"}));
}

TEST(Privatize, RefusesATemporaryThatOnlySomeIterationsWrite) {
  const Function function = program(R"(
def f(X: T.Buffer((4,), "int32"), Y: T.Buffer((1,), "int32")):
    for i in range(2):
        S = T.alloc_buffer((1,), "int32")
        if i == 0:
            S[0] = 0
        for k in range(4):
            with T.block("S"):
                T.where(i == 0)
                S[0] += X[k]
        if i == 0:
            Y[0] = S[0]
)");
  EXPECT_TRUE(refused(function, "sch.privatize(sch.get_loops('S')[1])", {"has been written"}));
}

TEST(KeepLastWrites, ReadsNoIndexWhereNothingIsStored) {
  accepted(program(R"(
def f(X: T.Buffer((5, "n"), "int32"), Y: T.Buffer((3, "n"), "int32")):
    for t, j in T.grid(5, n):
        with T.block("Y"):
            Y[X[t, 0] % 3, j] = X[t, j]
)"),
           "sch.keep_last_writes('Y')", {{{"n", 0}}, {{"n", 4}}});
}

TEST(KeepLastWrites, GivesWhatTheLastWriterDoes) {
  const std::string steps = "sch.keep_last_writes('Y')\n" + std::string(kShareItems);
  for (const char* lines : {"Y[Id[t] % 4, j] = X[t, j]", "Y[Id[t] % 4, X[t, j] % 3] = t",
                            "if X[t, j] > 0:\n                Y[Id[t] % 2, j] = X[t, j]"}) {
    accepted(scattering(lines), steps);
  }
  EXPECT_TRUE(refused(scattering("Y[Id[t] % 4, j // 2] = X[t, j]"), steps, {"different elements"}));
  EXPECT_TRUE(refused(scattering("Y[Id[t] % 4, j] = Y[t, j]"), steps, {"not to read Y"}));
}

TEST(UniqueStore, ProvesLoopsIndependentWithinARound) {
  const auto declared = [](const char* round) {
    return scattering(
        fmt::format("with T.unique({}):\n                Y[Id[t], j] += X[t, j]", round));
  };
  EXPECT_NO_THROW(scheduled(declared(""), kShareItems));
  EXPECT_NO_THROW(scheduled(declared("j"), kShareItems));
  EXPECT_TRUE(refused(declared("t // 2"), kShareItems, {"keep the result"}));
  EXPECT_TRUE(refused(scattering("with T.unique():\n                Y[Id[t], j] = Y[t, j]"),
                      kShareItems, {"keep the result"}));
  const Function rounds = declared("t // 2, j");
  EXPECT_TRUE(structural_equal(parse_function(to_text(rounds)), rounds));
  EXPECT_TRUE(structural_equal(function_from_json(to_json(rounds)), rounds));
}

TEST(UniqueStore, IsCheckedByTheInterpreter) {
  const auto declared = [](const char* round) {
    return scattering(fmt::format("with T.unique({}):\n                Y[t % 6, j] = 1", round));
  };
  EXPECT_TRUE(throws([&] { run_seeded(declared("")); }, ErrorCode::fault,
                     {"the write of Y[0, 0] is declared unique", "a=6"}));
  EXPECT_NO_THROW(run_seeded(declared("t // 6")));
}

TEST(UniqueStore, HoldsWithinEachCall) {
  const Module module = parse_module(R"(
@T.prim_func
def put(Id: T.Buffer((1,), "int32"), Y: T.Buffer((4,), "int32"), value: T.int32):
    with T.unique():
        Y[Id[0] % 4] = value

@T.prim_func
def main(Id: T.Buffer((1,), "int32"), Y: T.Buffer((4,), "int32")):
    for i in range(3):
        put(Id, Y, i)
)");
  const Function inlined = inline_calls(module.functions.back());
  EXPECT_NO_THROW(run_seeded(inlined));
  EXPECT_TRUE(
      refused(inlined, "sch.parallel(sch.get_child_loops('root')[0])", {"keep the result"}));
}

}  // namespace
}  // namespace loopwright
