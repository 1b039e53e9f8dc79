// decompose_padding finds the padding by what a block does, not by how it is spelled.

#include "schedule/harness.h"

namespace loopwright {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// `body` has `|` for each line break, and `@` for the element of X that belongs at P[y, x].
Function bordered(std::string_view body) {
  std::string lines;
  for (const char letter : body) {
    lines += letter == '|'   ? "\n            "
             : letter == '@' ? "X[y - 1, x - 2]"
                             : std::string(1, letter);
  }
  return program(R"(
def f(a: T.handle, p: T.handle):
    n = T.int32()
    X = T.match_buffer(a, (n, 5), "int32")
    P = T.match_buffer(p, (n + 2, 8), "int32")
    for r, c in T.grid(n + 2, 8):
        with T.block("P"):
            y, x = T.axis.remap("SS", [r, c])
            )" + lines +
                 "\n");
}

const std::vector<Sizes> kBorderedSizes = {{{"n", 0}}, {{"n", 1}}, {{"n", 4}}};
const std::string kDecompose = "sch.decompose_padding('P', sch.get_loops('P')[0])";

TEST(Padding, EverySpellingGivesABareInterior) {
  for (const char* body : {
           "P[y, x] = T.if_then_else(y < 1 or y > n or x < 2 or x >= 7, 9, @)",
           "P[y, x] = 9 if not (1 <= y <= n and 2 <= x < 7) else @",
           "P[y, x] = @ if not (y < 1 or x < 2) and not (y > n or x > 6) else 9",
           "P[y, x] = 9 if y == 0 or y == n + 1 or x < 2 or x == 7 else @",
           "P[y, x] = 9 if y < 1 else 9 if y > n else @ if 2 <= x < 7 else 9",
           "P[y, x] = (@ if 1 < x < 7 else 9) if 0 < y <= n else 9",
           "P[y, x] = 8 if y < 1 or y > n else x if T.abs(x - 4) > 2 else @",
           "P[y, x] = T.Cast('int8', 9 if y < 1 or y > n or x < 2 or x > 6 else @) * 2",
           "edge = y < 1 or y > n|P[y, x] = 9 if edge or x < 2 or x > 6 else @",
           "if y < 1 or y > n:|  P[y, x] = 9|elif 2 <= x < 7:|  P[y, x] = @|else:|  P[y, x] = 3",
       }) {
    SCOPED_TRACE(body);
    EXPECT_THAT(accepted(bordered(body), kDecompose, kBorderedSizes),
                AllOf(HasSubstr("T.grid(n, 5)"), HasSubstr("X[y, x]"), Not(HasSubstr("T.where"))));
  }
}

TEST(Padding, AnInteriorThatIsNoBoxIsGuarded) {
  for (const char* body : {
           "P[y, x] = 9 if y < 1 or y > n or x < 2 or x > 6 or x == y else @",
           "P[y, x] = 9 if y < 1 or y > n else X[y - 1, x] if x < 2 else 4 if x < 5 else @ if x < "
           "7 "
           "else 0",
           "P[y, x] = 9 if y < 1 or y > n or x < 2 or x > 6 or @ < 0 else @",
       }) {
    accepted(bordered(body), kDecompose, kBorderedSizes);
  }
}

TEST(Padding, UnderTiles) {
  const Function f = bordered("P[y, x] = 9 if y < 1 or y > n or x < 2 or x > 6 else @");
  for (const char* loop : {"ro", "ri", "c"}) {
    accepted(f,
             "r, c = sch.get_loops('P')\nro, ri = sch.split(r, [None, 4])\n"
             "sch.decompose_padding('P', " +
                 std::string(loop) + ")",
             kBorderedSizes);
  }
}

TEST(Padding, RefusesWhatIsNone) {
  for (const char* body : {
           "P[y, x] = X[0, 0] if y < 1 or y > n or x < 2 or x > 6 else @",
           "P[y, x] = 9 if X[0, 0] < 0 else X[0, 1]",
           "if y < 1:|  P[y, x] = 9",
           "if y < 1:|  P[y, x] = 9|else:|  P[y, 7 - x] = X[0, 0]",
       }) {
    EXPECT_TRUE(refused(bordered(body), kDecompose, {"one store that chooses"})) << body;
  }
  EXPECT_TRUE(
      refused(bordered("P[y, x] = 9 if x < 1 else P[y, x] + 1"), kDecompose, {"too early"}));
  EXPECT_TRUE(
      refused(bordered("P[y, x // 2] = 9 if x % 2 == 1 else X[0, 0]"), kDecompose, {"writes P["}));
}

}  // namespace
}  // namespace loopwright
