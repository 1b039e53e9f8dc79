#include <gtest/gtest.h>

#include "ir/equal.h"
#include "ir/json.h"
#include "ir/text.h"

namespace loopwright {
namespace {

Function with_loop_annotations(const std::string& entries) {
  return parse_function(R"(
@T.prim_func
def f(A: T.Buffer((4,), "int32")):
    for i in T.serial(4, annotations={)" +
                        entries + R"(}):
        A[i] = 0
)");
}

TEST(LoopMarks, AreReadFromTheirSpellingAndWrittenBack) {
  const Function marked = with_loop_annotations(
      R"("loopwright.pipeline_stages": 3, "loopwright.warp_instruction": "ldmatrix", )"
      R"("loopwright.prefetch": {"A": 64}, "own": 1)");
  const For& loop = *marked.body()[0].as<For>();
  EXPECT_EQ(loop.marks, (LoopMarks{3, WarpInstruction::ldmatrix, {{"A", 64}}}));
  EXPECT_EQ(loop.annotations, (Annotations{{"own", 1}}));
  EXPECT_TRUE(structural_equal(parse_function(to_text(marked)), marked));
  EXPECT_TRUE(structural_equal(function_from_json(to_json(marked)), marked));
  EXPECT_FALSE(structural_equal(with_loop_annotations(R"("own": 1)"), marked));
}

TEST(LoopMarks, AValueThatSpellsNoneStaysAnAnnotation) {
  const Function odd = with_loop_annotations(
      R"("loopwright.pipeline_stages": "two", "loopwright.warp_instruction": "other")");
  EXPECT_EQ(odd.body()[0].as<For>()->marks, LoopMarks());
  EXPECT_NE(to_text(odd).find("other"), std::string::npos);
}

TEST(ScopeRole, IsReadFromItsSpelling) {
  EXPECT_EQ(Scope("shared.in_flight"), Scope(Scope::Role::in_flight));
  EXPECT_EQ(Scope("local.fragment").role(), Scope::Role::fragment);
  EXPECT_EQ(Scope("global.device").plain(), Scope());
  EXPECT_EQ(Scope("wmma.accumulator").role(), Scope::Role::wmma);
  EXPECT_EQ(Scope("shared.dyn").plain(), Scope("shared.dyn"));
}

}  // namespace
}  // namespace loopwright
