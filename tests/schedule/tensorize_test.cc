#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::string tile = R"(
i, j, k = sch.get_loops("C")
io, ii = sch.split(i, [None, 2])
jo, ji = sch.split(j, [None, 4])
ko, ki = sch.split(k, [None, 3])
sch.reorder(io, jo, ko, ii, ji, ki)
)";

TensorIntrinsic tile_product(const std::string& strides = ", strides=(sa, 1)") {
  const Function description = program(R"(
def description(X: T.Buffer((2, 3)), Y: T.Buffer((3, 4)), Z: T.Buffer((2, 4))):
    for x, y, r in T.grid(2, 4, 3):
        with T.block("update"):
            vx, vy, vr = T.axis.remap("SSR", [x, y, r])
            Z[vx, vy] = Z[vx, vy] + X[vx, vr] * Y[vr, vy]
)");
  return {description, program(R"(
def implementation(x: T.handle, y: T.handle, z: T.handle):
    sa, sb, sc = T.int32(), T.int32(), T.int32()
    X = T.match_buffer(x, (2, 3))" +
                               strides + R"()
    Y = T.match_buffer(y, (3, 4), strides=(sb, 1))
    Z = T.match_buffer(z, (2, 4), strides=(sc, 1))
    with T.block("root"):
        T.reads(Z[0:2, 0:4], X[0:2, 0:3], Y[0:3, 0:4])
        T.writes(Z[0:2, 0:4])
        T.call_extern("void", "product", X.access_ptr("r"), )" +
                               (strides.empty() ? "3" : "sa") +
                               R"(, Y.access_ptr("r"), sb, Z.access_ptr("rw"), sc)
)")};
}

Scalar product(const ExternCall& call) {
  const auto at = [&](size_t argument, int row, int column) -> float& {
    return static_cast<float*>(
        call.arguments[argument]
            .as_pointer())[row * call.arguments[argument + 1].as_int() + column];
  };
  for (int step = 0; step < 24; ++step) {
    at(4, step / 12, step % 4) += at(0, step / 12, step / 4 % 3) * at(2, step / 4 % 3, step % 4);
  }
  return {};
}

Schedule with_intrinsic(const TensorIntrinsic& intrinsic, const std::string& steps) {
  Schedule s(narrow_matmul(8));
  s.add_tensor_intrinsic("product", intrinsic);
  s.apply_text(steps);
  return s;
}

const std::string pad = "sch.pad_einsum('C', [2, 4, 3])\n";

TEST(Blockize, WrapsAnyLoopOfATiledReduction) {
  for (const char* loop : {"io", "jo", "ko", "ii", "ji", "ki"}) {
    EXPECT_THAT(accepted(narrow_matmul(8), tile + "sch.blockize(" + loop + ")", size_grid()),
                HasSubstr("\"C_o\""));
  }
  EXPECT_THAT(accepted(narrow_matmul(8), tile + "sch.blockize(ii)", size_grid()),
              AllOf(HasSubstr("\"C_init\""), HasSubstr("C[vi_o * 2 + vi_i, vj_o * 4 + vj_i]"),
                    HasSubstr("T.where(vi_o * 2 + i_1 < n)")));
  accepted(narrow_matmul(8), tile + "sch.blockize(ji)\nsch.blockize(ko)", size_grid());
  accepted(narrow_matmul(8), tile + "sch.reorder(ii, io)\nsch.blockize(jo)", size_grid());
  accepted(narrow_matmul(8), tile + "sch.fuse(io, jo)\nsch.blockize(ii)", size_grid());
}

TEST(Blockize, KeepsTheRowWhoseReductionIsEmpty) {
  const auto triangle = program(R"(
def triangle(A: T.Buffer((4, 4)), C: T.Buffer((4,))):
    for i in range(4):
        for j in range(i):
            with T.block("C"):
                vi = T.axis.spatial(4, i)
                vj = T.axis.reduce(4, j)
                with T.init():
                    C[vi] = 0
                C[vi] = C[vi] + A[vi, vj]
)");
  accepted(triangle, "sch.blockize(sch.split(sch.get_loops('C')[0], [None, 4])[1])");
  // The outer iterator comes out constant, so the init would stay inside and miss the empty row.
  EXPECT_TRUE(refused(triangle,
                      "outer, middle, inner = sch.split(sch.get_loops('C')[1], [None, 2, 1])\n"
                      "sch.split(middle, [3, 4])\n"
                      "sch.blockize(sch.split(outer, [None, 5])[1])",
                      {"would lose the init"}));
}

TEST(Blockize, WrapsBlocksThatFollowEachOther) {
  EXPECT_THAT(accepted(narrow_matmul(8), pad + "sch.blockize(['A_pad', 'B_pad'])", size_grid()),
              HasSubstr("\"outer_A_pad_B_pad_\""));
  EXPECT_TRUE(
      refused(narrow_matmul(8), pad + "sch.blockize(['A_pad', 'C'])", {"follow each other"}));
  EXPECT_TRUE(refused(narrow_matmul(8), "sch.blockize(['C'])", {"would lose the init"}));
}

TEST(Blockize, Refusals) {
  EXPECT_TRUE(
      refused(narrow_matmul(8),
              "i, j, k = sch.get_loops('C')\nsch.blockize(sch.split(sch.fuse(i, j), [None, 3])[1])",
              {"cannot split"}));
  EXPECT_TRUE(refused(program(R"(
def chained(A: T.Buffer((4, 4)), C: T.Buffer((5,))):
    for k, i in T.grid(4, 4):
        with T.block("C"):
            vk, vi = T.axis.remap("RS", [k, i])
            with T.init():
                C[vi + 1] = C[vi]
            C[vi + 1] = C[vi + 1] + A[vi, vk]
)"),
                      "sch.blockize(sch.get_loops('C')[1])", {"not independent"}));
}

TEST(Tensorize, CallsTheImplementationOnEachTile) {
  for (const char* target : {"ii", "sch.blockize(ii)"}) {
    const Schedule s =
        with_intrinsic(tile_product(), pad + tile + "sch.tensorize(" + target + ", 'product')");
    EXPECT_NE(to_text(s.function()).find("\"product\""), std::string::npos);
    EXPECT_TRUE(structural_equal(parse_function(to_text(s.function())), s.function()));
    for (const int64_t size : {0, 1, 6, 7}) {
      EXPECT_TRUE(same_results(s.reference(), s.function(), {{"n", 5}, {"m", size}},
                               {.call_extern = product}));
    }
  }
}

TEST(Tensorize, AModuleMayDefineItsIntrinsics) {
  auto [description, implementation] = tile_product();
  description.name = "product_desc";
  implementation.name = "product_impl";
  Schedule s(Module{{narrow_matmul(8), description, implementation}});
  s.apply_text(pad + tile + "sch.tensorize(ii, 'product')");
  EXPECT_THAT(to_text(s.function()), HasSubstr("call_extern"));
}

TEST(Tensorize, TheResultCanStillBeAnalysed) {
  const std::string steps = pad + tile + "sch.tensorize(ii, 'product')\n";
  EXPECT_NO_THROW(with_intrinsic(tile_product(), steps + "sch.parallel(io)"));
  EXPECT_TRUE(throws([&] { with_intrinsic(tile_product(), steps + "sch.parallel(ko)"); },
                     ErrorCode::refused));
}

TEST(Tensorize, AnIntrinsicMayHaveSymbolicSizes) {
  const Function dot = program(R"(
def dot(x: T.handle, y: T.handle, Z: T.Buffer(())):
    count = T.int32()
    X = T.match_buffer(x, (count,))
    Y = T.match_buffer(y, (count, 1))
    for r in range(count):
        Z[()] = Z[()] + X[r] * Y[r, 0]
)");
  Schedule plain(program(R"(
def f(a: T.handle, b: T.handle, C: T.Buffer((3,))):
    m = T.int32()
    A = T.match_buffer(a, (3, m))
    B = T.match_buffer(b, (m, 3))
    for i, k in T.grid(3, m):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            C[vi] = C[vi] + A[vi, vk] * B[vk, 2 - vi]
)"));
  plain.add_tensor_intrinsic("dot", {dot, dot});
  plain.tensorize(plain.get_loops("C")[1], "dot");
  EXPECT_TRUE(plain.function().root.contains(StmtKind::view));
  for (const int64_t m : {0, 5})
    EXPECT_TRUE(same_results(plain.reference(), plain.function(), {{"m", m}}));
}

TEST(Tensorize, AMismatchSaysWhere) {
  const auto fails = [&](const std::string& steps, std::initializer_list<std::string_view> parts,
                         const TensorIntrinsic& intrinsic = tile_product()) {
    return throws([&] { with_intrinsic(intrinsic, steps); }, ErrorCode::refused, parts);
  };
  EXPECT_TRUE(fails(pad + tile + "sch.tensorize(ji, 'product')",
                    {"it has 2 loops, and the description 3"}));
  EXPECT_TRUE(fails(pad + tile + "sch.reorder(ji, ii)\nsch.tensorize(ji, 'product')",
                    {"in loop j_1: 4 versus 2"}));
  EXPECT_TRUE(fails(tile + "sch.tensorize(ii, 'product')", {"differs", "if "}));
  EXPECT_TRUE(
      fails(pad + "sch.set_scope('A_pad', 0, 'shared')\n" + tile + "sch.tensorize(ii, 'product')",
            {"A_pad is float32 of rank 2 in scope shared"}));
  EXPECT_TRUE(fails(pad + tile + "sch.tensorize(ii, 'product')", {"expects 3"}, tile_product("")));
  EXPECT_TRUE(refused(narrow_matmul(8), tile + "sch.tensorize(ii, 'missing')",
                      {"add_tensor_intrinsic"}, ErrorCode::invalid_argument));
}

}  // namespace
}  // namespace loopwright
