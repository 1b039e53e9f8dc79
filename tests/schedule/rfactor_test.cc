#include <absl/strings/str_replace.h>

#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// A reduction of each row of A into C and D.
std::string reduction(const std::string& dtype, const std::string& init,
                      const std::string& update) {
  return absl::StrReplaceAll(
      R"(
def rows(a: T.handle, c: T.handle, d: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n, m), "$type")
    C = T.match_buffer(c, (n,), "$type")
    D = T.match_buffer(d, (n,), "int32")
    for i, k in T.grid(n, m):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                $init
            $update
)",
      {{"$type", dtype},
       {"$init", absl::StrReplaceAll(init, {{"; ", "\n                "}})},
       {"$update", absl::StrReplaceAll(update, {{"; ", "\n            "}})}});
}

const std::string split_k = "i, k = sch.get_loops('C')\nko, ki = sch.split(k, [None, 4])\n";

void factor_every_way(const std::string& text) {
  for (const char* steps :
       {"sch.rfactor(ko, 0)", "sch.rfactor(ki, -1)", "sch.reorder(ki, i, ko)\nsch.rfactor(ko, 1)",
        "sch.rfactor(sch.get_loops(sch.rfactor(ki, 1))[1], 0)"}) {
    accepted(program(text), split_k + steps, size_grid());
  }
}

TEST(Rfactor, Folds) {
  factor_every_way(reduction("float32", "C[vi] = 3.0", "C[vi] = C[vi] + A[vi, vk]"));
  factor_every_way(reduction("int8", "C[vi] = C[vi] * 2", "C[vi] = A[vi, vk] * C[vi]"));
  factor_every_way(reduction("int32", "C[vi] = vi", "C[vi] = C[vi] - A[vi, vk]"));
  factor_every_way(reduction("float32", "C[vi] = -2.0", "C[vi] = T.max(C[vi], A[vi, vk])"));
  factor_every_way(reduction("float32", "C[vi] = vi", "C[vi] = T.min(C[vi], A[vi, vk])"));
  factor_every_way(reduction("int32", "C[vi] = 0; D[vi] = 1",
                             "C[vi] = C[vi] + A[vi, vk]; D[vi] = D[vi] ^ A[vi, vk]"));
}

TEST(Rfactor, NamesAndLoops) {
  const std::string sum = reduction("float32", "C[vi] = 0.0", "C[vi] = C[vi] + A[vi, vk]");
  EXPECT_THAT(
      accepted(program(sum), split_k + "sch.rfactor(ki, 0)", size_grid()),
      AllOf(HasSubstr("C_rf = T.sblock_alloc_buffer((4, n)"), HasSubstr("C[vi] + C_rf[vk_1, vi]")));
  Schedule s = scheduled(program(sum), split_k + "sch.rfactor(ki, 0)");
  EXPECT_EQ(s.get_loops("C_rf").size(), 3);
  EXPECT_EQ(s.get_loops("C").size(), 2);
  EXPECT_TRUE(refused(program(sum), split_k + "sch.rfactor(ki, 2)", {"[-2, 1]"},
                      ErrorCode::invalid_argument));
  EXPECT_TRUE(refused(program(sum), split_k + "sch.rfactor(i, 0)", {"reduction loop"}));
}

TEST(Rfactor, IteratorsKeepTheirOrder) {
  const Function planes = program(R"(
def planes(A: T.Buffer((8, 3, 6), "int32"), C: T.Buffer((3,), "int32")):
    for i, k, r in T.grid(3, 8, 6):
        with T.block("C"):
            vk, vi, vr = T.axis.remap("RSR", [k, i, r])
            with T.init():
                C[vi] = 1
            C[vi] = C[vi] + A[vk, vi, vr]
)");
  const std::string steps = R"(
i, k, r = sch.get_loops("C")
sch.split(r, [None, 4])
sch.rfactor(sch.split(k, [None, 4])[1], 0)
)";
  EXPECT_THAT(accepted(planes, steps), AllOf(HasSubstr("vk_1, vk_0, vi ="), HasSubstr("vr =")));
}

// Random integers are few, so every row has ties.
TEST(Rfactor, ArgmaxKeepsTheFirstOfEqualValues) {
  const std::string init = "C[vi] = -100; D[vi] = -1";
  const std::string lets = reduction(
      "int32", init,
      "at: T.int32 = T.Select(C[vi] >= A[vi, vk], D[vi], vk); "
      "top: T.int32 = T.Select(C[vi] >= A[vi, vk], C[vi], A[vi, vk]); D[vi] = at; C[vi] = top");
  const std::string in_turn = reduction("int32", init,
                                        "D[vi] = T.if_then_else(A[vi, vk] > C[vi], vk, D[vi]); "
                                        "C[vi] = T.max(C[vi], A[vi, vk])");
  const std::string by_index = reduction(
      "int32", init,
      "D[vi] = T.Select(C[vi] > A[vi, vk] or C[vi] == A[vi, vk] and D[vi] < vk, D[vi], vk); "
      "C[vi] = T.Select(C[vi] > A[vi, vk], C[vi], A[vi, vk])");
  for (const std::string& text : {lets, in_turn, by_index}) {
    for (const char* loop : {"ko", "ki"}) {
      const Schedule s = scheduled(program(text), split_k + "sch.rfactor(" + loop + ", 1)");
      for (const int64_t m : {0, 3, 41}) {
        EXPECT_TRUE(same_results(s.reference(), s.function(), {{"n", 9}, {"m", m}}));
      }
    }
  }
}

TEST(Rfactor, RefusesWhatIsNoReduction) {
  const std::string steps = split_k + "sch.rfactor(ki, 0)";
  const auto fails = [&](const std::string& init, const std::string& update,
                         std::string_view cause) {
    return refused(program(reduction("int32", init, update)), steps, {cause});
  };
  EXPECT_TRUE(fails("C[vi] = 0", "C[vi] = C[vi] * 2 + A[vi, vk]", "not known to be associative"));
  EXPECT_TRUE(fails("C[vi] = 0", "C[vi] = A[vi, vk] - C[vi]", "not known to be associative"));
  EXPECT_TRUE(fails("C[vi] = 0; D[vi] = 0", "C[vi] = C[vi] + A[vi, vk]; D[vi] = D[vi] + C[vi]",
                    "associative"));
  EXPECT_TRUE(fails("C[vi // 2] = 0", "C[vi // 2] = C[vi // 2] + A[vi, vk]", "not independent"));
  EXPECT_TRUE(fails("C[vi] = 0", "A[vi, vk] = A[vi, vk] + 1", "do not all update"));
  EXPECT_TRUE(
      fails("C[vi] = 0; D[vi] = 0",
            "D[vi] = T.Select(A[vi, vk] >= C[vi], vk, D[vi]); C[vi] = T.max(C[vi], A[vi, vk])",
            "keep the first best"));
  EXPECT_TRUE(refused(program(R"(
def backwards(A: T.Buffer((8,)), C: T.Buffer((1,))):
    for k in range(8):
        with T.block("C"):
            vk = T.axis.reduce(8, 7 - k)
            with T.init():
                C[0] = 0.0
            C[0] = C[0] + A[vk]
)"),
                      "sch.rfactor(sch.get_loops('C')[0], 0)", {"init"}));
}

}  // namespace
}  // namespace loopwright
