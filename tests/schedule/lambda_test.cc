// Lambdas in schedule files that take any number of indices.

#include "schedule/harness.h"

namespace loopwright {
namespace {

Function summed_cube() {
  return program(R"(
def f(X: T.Buffer((2, 3, 6), "int32"), Y: T.Buffer((2, 3), "int32")):
    for a, b, c in T.grid(2, 3, 6):
        with T.block("Y"):
            va, vb, vc = T.axis.remap("SSR", [a, b, c])
            with T.init():
                Y[va, vb] = 0
            Y[va, vb] = Y[va, vb] + X[va, vb, vc]
)");
}

void expect_same_steps(const std::string& starred, const std::string& named) {
  accepted(summed_cube(), starred);
  EXPECT_EQ(to_text(scheduled(summed_cube(), starred).trace()),
            to_text(scheduled(summed_cube(), named).trace()));
}

TEST(StarredLambda, MeansWhatItsNamedFormDoes) {
  const std::string maps[][2] = {
      {"lambda *x: x", "i, j, k"},
      {"lambda *x: x[::-1]", "k, j, i"},
      {"lambda *x: list(reversed(x))", "k, j, i"},
      {"lambda i, *rest: (*rest, i)", "j, k, i"},
      {"lambda *outer, k: [*outer, k // 4, k % 4]", "i, j, k // 4, k % 4"},
      {"lambda i, j, *none, k: (k, *none, j, i)", "k, j, i"},
      {"lambda *x: (*x[:-2], x[-1], x[-2])", "i, k, j"},
      {"lambda *x: list(x[:-1]) + [x[-1] // w, x[len(x) - 1] % w]", "i, j, k // 2, k % 2"},
      {"lambda *x: x[w:] + (x[0] * 3 + x[1],)", "k, i * 3 + j"},
      {"lambda *x: (T.max(*x[:2]), *x)", "T.max(i, j), i, j, k"},
      {"tvm.tir.IndexMap.from_func(lambda *x: x[1:] + x[:1], ndim=3)", "j, k, i"},
      {"IndexMap.from_func(lambda i, j, k: (k, j, i), inverse_index_map=lambda *x: x)", "k, j, i"}};
  for (const auto& [starred, outputs] : maps) {
    const std::string step = "w = 2\nsch.transform_layout('Y', ('read', 0), ";
    expect_same_steps(step + starred + ")", step + "lambda i, j, k: (" + outputs + "))");
  }
}

TEST(StarredLambda, EachStepSaysHowManyIndices) {
  expect_same_steps(R"(
pack = lambda *x: (*x[:-1], x[-1] // 2, x[-1] % 2)
sch.transform_layout("Y", "X", pack)
sch.reindex_cache_read("Y", 0, "local", lambda *x: x[::-1])
sch.transform_block_layout("Y", pack)
sch.transform_layout("Y", pad_value=lambda *x: x[-1] + len(x), buffer="Y", index_map=pack)
)",
                    R"(
sch.transform_layout("Y", "X", lambda i, j, k: (i, j, k // 2, k % 2))
sch.reindex_cache_read("Y", 0, "local", lambda i, j, k: (k, j, i))
sch.transform_block_layout("Y", lambda i, j, k: (i, j, k // 2, k % 2))
sch.transform_layout("Y", "Y", lambda i, j: (i, j // 2, j % 2), lambda i, j, k: k + 3)
)");
}

TEST(StarredLambda, SeesTheIntegersOfTheStepAsPythonDoes) {
  expect_same_steps("w = 2\nf = lambda i, j: (i, j + w)\nw = 3\nsch.transform_layout('Y', 'Y', f)",
                    "sch.transform_layout('Y', 'Y', lambda i, j: (i, j + 3))");
}

TEST(StarredLambda, ErrorsNameThePlaceAndTheCause) {
  const auto fails = [](const std::string& map, std::string_view cause, ErrorCode code) {
    return refused(summed_cube(), "\nsch.transform_layout('Y', 'Y', " + map + ")",
                   {"steps.py:2", cause}, code);
  };

  EXPECT_TRUE(fails("lambda *x: (x[2],)", "no item 2 among 2", ErrorCode::invalid_argument));
  EXPECT_TRUE(fails("lambda i, j, k, *x: x", "names 3 indices, and there are 2",
                    ErrorCode::invalid_argument));
  EXPECT_TRUE(fails("lambda i, *x: (*i, *x)", "can be starred", ErrorCode::syntax));
  EXPECT_TRUE(fails("lambda i, *x: (x[i],)", "expected a constant", ErrorCode::syntax));
  EXPECT_TRUE(fails("lambda *x: (x // 2,)", "a tuple", ErrorCode::unsupported));
  EXPECT_TRUE(fails("lambda **x: x", "single star", ErrorCode::unsupported));
  EXPECT_TRUE(fails("lambda *x: x[1:]", "one-to-one", ErrorCode::refused));
  EXPECT_TRUE(
      fails("IndexMap.from_func(lambda *x: x, ndim=3)", "take 2", ErrorCode::invalid_argument));
}

}  // namespace
}  // namespace loopwright
