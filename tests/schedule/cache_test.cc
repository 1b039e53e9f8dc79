#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Cache, ReadsUseTvmsNamesAndNumbers) {
  const std::string text = accepted(matmul_program(), R"(
i, j, r = sch.get_loops("C")
sch.cache_read("C", 1, "shared")
sch.decompose_reduction("C", r)
sch.cache_read("C_update", 2, "local")
)",
                                    matmul_sizes());
  EXPECT_THAT(text, HasSubstr("B_shared_local[v0, v1] = B_shared[v0, v1]"));
  EXPECT_TRUE(refused(matmul_program(), "sch.cache_read('C', 2, 'local')",
                      {"it reads A (0), B (1)"}, ErrorCode::invalid_argument));
}

TEST(Cache, ReadsOfTemporariesAndInPlaceUpdates) {
  accepted(two_stages(kClamped), "sch.cache_read('C', 0, 'local')", lengths());
  accepted(two_stages(kClamped), kPlaceB + "\nsch.cache_read('C', 0, 'local')", lengths());
  accepted(one_statement("B[vi, vj] = B[vi + 1, vj] + A[vi, vj]"),
           "sch.cache_read('S', 0, 'local')");
  const std::string scan =
      accepted(one_statement("B[vi + 1, vj] = B[vi, vj] + 1"), "sch.cache_read('S', 0, 'local')");
  EXPECT_THAT(scan, HasSubstr("for ax0, ax1 in T.grid(1, 6):"));
  accepted(rows_program(), "sch.cache_read('B', 0, 'local', ['C'])", plane_sizes());
}

TEST(Cache, WritesKeepWhatTheProgramLeaves) {
  for (const char* statement :
       {"B[vi + 1, vj] = A[vi, vj]", "B[vi, vj // 2 * 2] = A[vi, vj]", "B[vi, vi] = vj",
        "B[vi, A[vi, vj] % 8] = vj", "B[vi, vj] = B[vi, vj] + 1",
        "if A[vi, vj] > 0:\n                B[vi, vj] = 1"}) {
    accepted(one_statement(statement), "sch.cache_write('S', 0, 'local')");
  }
  accepted(one_statement("B[vi + 1, vj] = B[vi, vj] + 1"), "sch.cache_inplace('S', 0, 'local')");
  accepted(two_stages(kClamped), "sch.cache_write('B', 0, 'local', ['C'])", lengths());
  EXPECT_THAT(accepted(matmul_program(), "sch.cache_write('C', 0, 'local')", matmul_sizes()),
              Not(HasSubstr("_in\"")));
}

TEST(Cache, AnAccumulationWithoutInitIsTiledBothWays) {
  const std::string text = accepted(one_statement("B[vi, 0] = B[vi, 0] + A[vi, vj]"), R"(
i, j = sch.get_loops("S")
sch.reverse_compute_at(sch.cache_write("S", 0, "local"), i)
sch.compute_at("B_local_in", i)
sch.parallel(i)
)");
  EXPECT_THAT(text, Not(HasSubstr("ax0")));
}

TEST(Cache, AtALoop) {
  accepted(matmul_program(),
           "i, j, r = sch.get_loops('C')\nsch.read_at(i, 'C', 0, 'local')\nsch.write_at(j, 'C', 0, "
           "'local')",
           matmul_sizes());
}

TEST(Cache, IndicesThatDivideComeFromTables) {
  const Function f = one_statement("B[vi, vj] = A[(vi + vj) // 2, vj % 3] + A[vi, vj % 3]");
  const std::string all = accepted(f, "a, b = sch.cache_index('S', 'global')");
  EXPECT_THAT(all, HasSubstr("index_var_1"));
  EXPECT_THAT(accepted(f, "a, = sch.cache_index('S', 'global', 2)"), HasSubstr("// 2, "));
}

TEST(RollingBuffer, KeepsTheOverlapOfTiles) {
  const std::string roll = kPlaceB + "\nsch.rolling_buffer('B', 0)";
  EXPECT_THAT(accepted(two_stages(kClamped), roll, lengths()), HasSubstr("B[vi % 6] ="));
  EXPECT_TRUE(refused(two_stages("B[vi]"), roll, {"overlapping tiles"}));
  EXPECT_TRUE(refused(two_stages(kClamped),
                      kPlaceB + "\nsch.parallel(io)\nsch.rolling_buffer('B', 0)", {"in order"}));
}

}  // namespace
}  // namespace loopwright
