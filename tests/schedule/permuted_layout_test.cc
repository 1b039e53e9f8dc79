// Layouts that are one-to-one and have no affine inverse.

#include "schedule/harness.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Two stages over that shape, which may use the sizes n and m.
Function mirrored(const std::string& rows, const std::string& columns) {
  const std::string shape = "(" + rows + ", " + columns + ")";
  return program(R"(
def f(x: T.handle, y: T.handle, N: T.handle):
    n, m = T.int32(), T.int32()
    Sizes = T.match_buffer(N, (n, m), "int8")
    X = T.match_buffer(x, )" +
                 shape + R"(, "int32")
    Y = T.match_buffer(y, )" +
                 shape + R"(, "int32")
    W = T.alloc_buffer()" +
                 shape + R"(, "int32")
    for r, c in T.grid)" +
                 shape + R"(:
        with T.block("W"):
            vr, vc = T.axis.remap("SS", [r, c])
            W[vr, vc] = X[vr, vc] * 1000 + vr * 100 + vc
    for r, c in T.grid)" +
                 shape + R"(:
        with T.block("Y"):
            vr, vc = T.axis.remap("SS", [r, c])
            Y[vr, vc] = W[vr, )" +
                 columns + " - 1 - vc] - vc\n");
}

const std::vector<Sizes> kMirroredSizes = {
    {{"n", 0}, {"m", 3}}, {{"n", 3}, {"m", 0}}, {{"n", 11}, {"m", 5}}, {{"n", 4}, {"m", 17}}};

std::vector<Sizes> sizes_of(const std::string& rows, const std::string& columns) {
  return rows == "n" || columns == "m" ? kMirroredSizes : std::vector{kMirroredSizes[0]};
}

struct Permutation {
  std::string rows;
  std::string columns;
  std::string map;
  std::string shape;
};

const Permutation kInvertible[] = {
    {"5", "16", "i, j ^ i", "(5, 16)"},
    {"5", "6", "i ^ j, i", "(8, 5)"},
    {"9", "24", "i, j ^ i % 8", "(9, 24)"},
    {"9", "32", "i, (j // 4 ^ i % 8) * 4 + j % 4", "(9, 32)"},
    {"9", "32", "i, j ^ i % 4 * 8", "(9, 32)"},
    {"9", "32", "i, ((j >> 2) ^ (i & 7)) << 2 | j & 3", "(9, 32)"},
    {"8", "16", "j // 8, j % 8 ^ i % 4, i // 4, i % 4", "(2, 8, 2, 4)"},
    {"8", "16", "i, j ^ i ^ i >> 1", "(8, 16)"},
    {"8", "16", "(i * 16 + j) ^ (i * 16 + j) >> 3 & 7,", "(128,)"},
    {"3", "64", "i, j ^ (j & 0x30) >> 2", "(3, 64)"},
    {"7", "6", "i, (i + j) % 6", "(7, 6)"},
    {"7", "6", "(j - 2 * i) % 7, i // 2, i % 2", "(7, 4, 2)"},
    {"4", "8", "i, (5 * j + i) % 8", "(4, 8)"},
    {"n", "8", "i, j ^ i % 8", "(n, 8)"},
    {"n", "m", "i, j ^ i % 4", ""},
    {"n", "m", "i, j ^ i", ""},
    {"n", "m", "i, (i + j) % m", "(n, m)"}};

const Permutation kOthers[] = {{"2", "13", "i, j ^ j >> 1", "(2, 16)"},
                               {"n", "512", "i, j ^ j >> 1", "(n, 512)"},
                               {"3", "7", "i, (j & 1) << 2 | j & 2 | j >> 2", "(3, 7)"},
                               {"3", "14", "i, j * (j + 1) // 2 % 16", "(3, 16)"}};

std::string layout_step(const std::string& buffer, const std::string& map,
                        const std::string& rest = "") {
  return "sch.transform_layout('" + buffer + "', '" + buffer + "', lambda i, j: (" + map + ")" +
         rest + ")\n";
}

void expect_laid_out(const Permutation& layout) {
  const Function f = mirrored(layout.rows, layout.columns);
  const std::vector<Sizes> sizes = sizes_of(layout.rows, layout.columns);
  EXPECT_THAT(accepted(f, layout_step("W", layout.map), sizes),
              HasSubstr("alloc_buffer(" + layout.shape));
  // The reference fills the padding of a parameter without an inverse.
  accepted(f, layout_step("Y", layout.map, ", pad_value=-7"), sizes);
}

TEST(PermutedLayout, XorsAndRotations) {
  for (const Permutation& layout : kInvertible) expect_laid_out(layout);
}

TEST(PermutedLayout, MapsWhoseInverseIsNotFound) {
  for (const Permutation& layout : kOthers) expect_laid_out(layout);
}

TEST(PermutedLayout, LoopsMayFollowIt) {
  for (const auto& [rows, columns, map, shape] : kInvertible) {
    accepted(mirrored(rows, columns), "sch.transform_block_layout('W', lambda i, j: (" + map + "))",
             sizes_of(rows, columns));
  }
}

TEST(PermutedLayout, LaterStepsSeeThroughIt) {
  for (const auto& [rows, columns, map, shape] : kInvertible) {
    for (const char* step : {"sch.parallel(sch.get_loops('W')[0])",
                             "sch.vectorize(sch.get_loops('W')[1])", "sch.compute_inline('W')"}) {
      accepted(mirrored(rows, columns), layout_step("W", map) + step, sizes_of(rows, columns));
    }
  }
}

TEST(PermutedLayout, PaddingIsFilledByTheWriter) {
  EXPECT_THAT(accepted(mirrored("5", "6"), layout_step("Y", "i, j ^ i", ", pad_value=9"),
                       {kMirroredSizes[0]}),
              testing::AllOf(HasSubstr("if_then_else"), Not(HasSubstr("_padding"))));
}

TEST(PermutedLayout, ACollisionIsShown) {
  const std::string maps[][3] = {{"5", "8", "i ^ j,"},
                                 {"5", "8", "i, j | i"},
                                 {"5", "8", "i, j & i + 3"},
                                 {"5", "8", "i // 2, j ^ i"},
                                 {"5", "16", "i, (j ^ i) % 8"},
                                 {"5", "8", "i, (i + j) % 7"},
                                 {"5", "8", "i, (2 * j + i) % 8"},
                                 {"2", "600", "i, (j ^ j >> 1) % 599"},
                                 {"2", "16", "i, j ^ j & 4"},
                                 {"n", "m", "i, (i + j) % n"},
                                 {"n", "m", "i ^ j, i % 64"}};
  for (const auto& [rows, columns, map] : maps) {
    EXPECT_TRUE(
        refused(mirrored(rows, columns), layout_step("W", map), {"one-to-one", "both go to"}))
        << map;
  }
  EXPECT_TRUE(refused(mirrored("5", "8"), layout_step("W", "i, j ^ i - 1"), {"never negative"}));
}

}  // namespace
}  // namespace loopwright
