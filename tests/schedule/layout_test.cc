#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kStages = R"(
def stages(a: T.handle, c: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n, m))
    C = T.match_buffer(c, (n,))
    B = T.alloc_buffer((n, m))
    for i, j in T.grid(n, m):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.reads(A[vi, vj])
            T.writes(B[vi, vj])
            B[vi, vj] = A[vi, vj] * 2.0
    for i, k in T.grid(n, m):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi] = 1.0
            C[vi] = C[vi] + B[vi, vk]
)";

constexpr const char* kExtern = R"(
def opaque(C: T.Buffer((4, 4))):
    B = T.alloc_buffer((4, 4))
    with T.block("B"):
        T.reads()
        T.writes(B[0:4, 0:4])
        T.call_extern("void", "fill", T.address_of(B[0, 0]))
    for i, j in T.grid(4, 4):
        with T.block("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[vi, vj]
)";

constexpr const char* kWave = R"(
def wave(A: T.Buffer((6, 6))):
    for i, j in T.grid(5, 5):
        with T.block("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi + 1, vj] = A[vi, vj + 1] + 1.0
)";

constexpr const char* kPad = R"(
def pad(a: T.handle, p: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n, m))
    P = T.match_buffer(p, (n + 4, m + 1))
    for i, j in T.grid(n + 4, m + 1):
        with T.block("P"):
            vi, vj = T.axis.remap("SS", [i, j])
            P[vi, vj] = T.if_then_else(2 <= vi and vi < n + 2 and vj < m, A[vi - 2, vj], -1.0)
)";

TEST(TransformLayout, MovesTheElementsOfATemporary) {
  const auto with = [](const std::string& arguments) {
    return R"(sch.transform_layout("B", ("write", 0), )" + arguments + ")";
  };
  EXPECT_THAT(accepted(program(kStages), with("lambda i, j: (j, i)"), size_grid()),
              HasSubstr("B = T.sblock_alloc_buffer((m, n)"));
  EXPECT_THAT(accepted(program(kStages), with("lambda i, j: (j // 4, i, j % 4)"), size_grid()),
              HasSubstr("((m + 3) // 4, n, 4)"));
  accepted(program(kStages), with("lambda i, j: i * m + j"), size_grid());
  accepted(program(kStages), with("lambda i, j: (n - 1 - i, 2 * j + 1), pad_value=7"), size_grid());
  accepted(program(kStages), with("lambda i, j: (i, (i + j) % 3, j // 3)"), size_grid());
}

TEST(TransformLayout, AWriterThatFillsThePaddingRunsOverTheNewShape) {
  Schedule s(program(kStages));
  s.transform_layout(
      "B", BufferRef::write(0),
      [](Expr i, Expr j) {
        return std::vector<Expr>{j / 4, i, j % 4};
      },
      0.0);
  EXPECT_EQ(s.get_loops("B").size(), 3);
  EXPECT_TRUE(same_results(s.reference(), s.function(), {{"n", 3}, {"m", 6}}));
}

TEST(TransformLayout, AParameterChangesTheSignature) {
  const std::string pad =
      R"(sch.transform_layout("C", "C", lambda i: (i // 4, i % 4), pad_value=9.0))";
  const std::string split = "sch.split(sch.get_loops('C')[0], [None, 3])\n";
  for (const std::string& steps : {pad, split + pad}) {
    accepted(program(kStages), steps, size_grid());
    const Tensor c =
        run_seeded(scheduled(program(kStages), steps).function(), {{"n", 5}, {"m", 0}})["C"];
    EXPECT_EQ(c.to_vector<float>(), std::vector<float>({1, 1, 1, 1, 1, 9, 9, 9}));
  }
  const std::string hide = R"(sch.transform_layout("B", "A", lambda i, j: (i, j // 4, j % 4)))";
  accepted(program(kStages), hide, size_grid());
  EXPECT_EQ(scheduled(program(kStages), hide).function().params.back().name(), "m");
}

TEST(TransformLayout, Refusals) {
  EXPECT_TRUE(refused(program(kStages), R"(sch.transform_layout("B", "B", lambda i, j: i + j))",
                      {"one-to-one", "both go to"}));
  EXPECT_TRUE(refused(program(kStages),
                      R"(sch.transform_layout("B", "B", lambda i, j: (i - 1, j)))", {"negative"}));
  EXPECT_TRUE(refused(program(kExtern), R"(sch.transform_layout("C", "B", lambda i, j: (j, i)))",
                      {"declared regions"}));
  EXPECT_TRUE(refused(program(kStages), R"(sch.transform_layout("B", "B", lambda i: i))",
                      {"2 indices"}, ErrorCode::invalid_argument));
}

TEST(Storage, ScopeAndAlignment) {
  EXPECT_THAT(accepted(program(kStages), R"(sch.set_scope("B", 0, "shared"))", size_grid()),
              HasSubstr("scope=\"shared\""));
  EXPECT_THAT(accepted(program(kStages),
                       "sch.storage_align('B', 0, 0, 4, 0)\nsch.storage_align('B', 0, -2, 8, 9)",
                       size_grid()),
              HasSubstr("[[0, 0, 8, 1]]"));
  EXPECT_TRUE(
      refused(program(kStages), R"(sch.set_scope("C", 0, "shared"))", {"the caller sees C"}));
  EXPECT_TRUE(refused(program(kExtern), R"(sch.storage_align("B", 0, 0, 8, 1))", {"pointer"}));
  EXPECT_TRUE(refused(program(kStages), R"(sch.storage_align("B", 0, 2, 8, 1))", {"no axis 2"},
                      ErrorCode::invalid_argument));
}

TEST(TransformBlockLayout, ReplacesIteratorsAndLoops) {
  const auto with = [](const std::string& map) {
    return "sch.transform_block_layout('C', " + map + ")";
  };
  EXPECT_THAT(accepted(narrow_matmul(6), with("lambda i, j, k: (i * 6 + j, k)"), size_grid()),
              HasSubstr("T.grid(n * 6, m)"));
  EXPECT_THAT(accepted(narrow_matmul(6), with("lambda i, j, k: (k // 4, j // 4, i, j % 4, k % 4)"),
                       size_grid()),
              HasSubstr("T.where"));
  EXPECT_TRUE(refused(narrow_matmul(6), with("lambda i, j, k: (i, k * 6 + j)"), {"mixes"}));
  EXPECT_TRUE(refused(narrow_matmul(6), with("lambda i, j, k: (i, j, m - 1 - k)"), {"init"}));
  EXPECT_TRUE(
      refused(narrow_matmul(6),
              "sch.split(sch.get_loops('C')[0], [None, 2])\n" + with("lambda i, j, k: (j, i, k)"),
              {"one loop for each iterator"}));
}

TEST(TransformBlockLayout, RespectsDependences) {
  EXPECT_TRUE(refused(program(kWave), "sch.transform_block_layout('A', lambda i, j: (j, i))",
                      {"iteration (i=", "reads it"}));
  accepted(program(kWave), "sch.transform_block_layout('A', lambda i, j: (i + j, i))", size_grid());
}

TEST(ReorderBlockIterVar, PermutesTheIterators) {
  EXPECT_THAT(accepted(narrow_matmul(6), "sch.reorder_block_iter_var('C', [2, 0, 1])", size_grid()),
              HasSubstr("vk, vi, vj ="));
  EXPECT_TRUE(refused(narrow_matmul(6), "sch.reorder_block_iter_var('C', [0, 0, 1])", {"once"},
                      ErrorCode::invalid_argument));
}

TEST(Reindex, CachesByBareIterators) {
  EXPECT_THAT(
      accepted(narrow_matmul(6), "sch.reindex('C', ('read', 1))\nsch.reindex('C', ('write', 0))",
               size_grid()),
      AllOf(HasSubstr("B_reindex[vj, vk]"), HasSubstr("\"B_reindex_reindex\""),
            HasSubstr("\"C_reindex\"")));
  EXPECT_THAT(
      accepted(program(kPad), "sch.reindex('P', 'A')", size_grid()),
      AllOf(HasSubstr("A_reindex[vi, vj]"), HasSubstr("A_reindex[v0, v1] = T.if_then_else(")));
  EXPECT_TRUE(refused(program(kWave), "sch.reindex('A', ('read', 0))", {"one index"}));
}

TEST(Reindex, CachesByAMap) {
  const std::string steps =
      "sch.reindex_cache_read('C', 1, 'shared', lambda i, j, k: (j // 4, k, j % 4))\n"
      "sch.reindex_cache_write('C', 0, 'local', lambda i, j, k: (j, i))";
  EXPECT_THAT(accepted(narrow_matmul(6), steps, size_grid()),
              AllOf(HasSubstr("B_shared[vj // 4, vk, vj % 4]"), HasSubstr("C_local[vj, vi]")));
  accepted(
      narrow_matmul(6),
      "i, j, k = sch.get_loops('C')\nsch.split(j, [None, 4])\nsch.split(k, [None, 3])\n" + steps,
      size_grid());
  EXPECT_TRUE(refused(narrow_matmul(6),
                      "sch.reindex_cache_read('C', 1, 'shared', lambda i, j, k: j)",
                      {"one-to-one"}));
  EXPECT_TRUE(refused(narrow_matmul(6),
                      "sch.reindex_cache_write('C', 0, 'local', lambda i, j, k: (i, j, k))",
                      {"cannot lay out"}));
}

TEST(Reindex, NeverLosesOrClobbersAValue) {
  const auto text_with = [](const std::string& body) {
    return R"(
def f(A: T.Buffer((8,)), B: T.Buffer((8,))):
    for i in range(8):
        with T.block("B"):
            vi = T.axis.spatial(8, i)
            )" +
           body;
  };
  const std::string write = "sch.reindex('B', ('write', 0))";
  EXPECT_TRUE(refused(program(text_with("B[vi] = B[vi] + A[vi]")), write, {"would lose"}));
  EXPECT_TRUE(refused(program(text_with("B[vi] = B[vi] + A[vi]")), "sch.reindex('B', ('read', 0))",
                      {"stale"}));
  EXPECT_TRUE(refused(program(text_with("T.where(i < 5)\n            B[vi] = A[vi]")), write,
                      {"would overwrite"}));
  EXPECT_TRUE(refused(program(text_with("B[vi // 2] = A[vi]")), write, {"one-to-one"}));
  accepted(program(text_with("B[7 - vi] = A[vi]")), write, size_grid());
}

TEST(PadEinsum, PadsEveryIteratorThatNeedsIt) {
  EXPECT_THAT(accepted(narrow_matmul(6), "sch.pad_einsum('C', [4, 4, 4])", size_grid()),
              AllOf(HasSubstr("\"A_pad\""), HasSubstr("\"B_pad\""), HasSubstr("\"C_pad\"")));
  EXPECT_THAT(accepted(narrow_matmul(6), "sch.pad_einsum('C', [1, 3, 4])", size_grid()),
              HasSubstr("C[vi, vj] = C[vi, vj] + A_pad"));
  accepted(program(kStages), "sch.pad_einsum('B', [2, 4])\nsch.pad_einsum('C', [2, 4])",
           size_grid());
  EXPECT_TRUE(refused(narrow_matmul(6), "sch.pad_einsum('C', [4, 4])", {"3 iterators"},
                      ErrorCode::invalid_argument));
}

TEST(PadEinsum, TakesUnitDimensions) {
  accepted(narrow_matmul(6), R"(
sch.transform_layout(sch.reindex("C", "A"), ("write", 0), lambda i, k: (0, i, k))
sch.transform_layout(sch.reindex("C", "C"), ("read", 0), lambda i, j: (1, i, j))
sch.transform_block_layout("C", lambda i, j, k: (0, i, j, k))
sch.pad_einsum("C", [1, 4, 4, 4])
)",
           size_grid());
}

TEST(PadEinsum, RefusesToGrowAUnitIteratorThatTheOutputLacks) {
  const Function f = program(R"(
def f(A: T.Buffer((1, 5)), C: T.Buffer((5,))):
    for i, j in T.grid(1, 5):
        with T.block("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vj] = A[vi, vj]
)");
  EXPECT_TRUE(refused(f, "sch.pad_einsum('C', [3, 3])", {"padding of vi", "C[vj]"}));
  accepted(f, "sch.pad_einsum('C', [1, 3])");
}

TEST(PadEinsum, RefusesPaddingThatWouldCount) {
  const auto text_with = [](const std::string& update) {
    return R"(
def f(A: T.Buffer((3, 6)), S: T.Buffer((3,)), C: T.Buffer((3,))):
    for i, k in T.grid(3, 5):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi] = -9.0
            C[vi] = )" +
           update;
  };
  const std::string pad = "sch.pad_einsum('C', [1, 4])";
  accepted(program(text_with("C[vi] + A[vi, vk] * 2.0")), pad, size_grid());
  for (const char* update :
       {"T.max(C[vi], A[vi, vk])", "C[vi] + T.exp(A[vi, vk])", "C[vi] + A[vi, vk] * S[vi]"}) {
    EXPECT_TRUE(refused(program(text_with(update)), pad, {"with zeros in the padding of vk"}));
  }
  EXPECT_TRUE(refused(program(text_with("C[vi] + A[vi, vk + 1]")), pad, {"reindex"}));
}

TEST(DecomposePadding, FillsAndThenCopiesTheInterior) {
  const std::string loops = "i, j = sch.get_loops('P')\n";
  EXPECT_THAT(accepted(program(kPad), loops + "sch.decompose_padding('P', i)", size_grid()),
              AllOf(HasSubstr("\"P_pad_const\""), HasSubstr("T.grid(n, m)"),
                    HasSubstr("P[vi + 2, vj] = A[vi, vj]")));
  accepted(program(kPad), loops + "sch.decompose_padding('P', j)", size_grid());
  accepted(program(kPad), loops + "sch.decompose_padding('P', sch.split(i, [None, 3])[1])",
           size_grid());
  EXPECT_TRUE(refused(narrow_matmul(6), "sch.decompose_padding('C', sch.get_loops('C')[0])",
                      {"if_then_else"}));
  EXPECT_TRUE(refused(program(R"(
def f(A: T.Buffer((8,)), P: T.Buffer((4,))):
    for i in range(8):
        with T.block("P"):
            vi = T.axis.spatial(8, i)
            P[vi // 2] = T.if_then_else(vi < 5, A[vi], 0.0)
)"),
                      "sch.decompose_padding('P', sch.get_loops('P')[0])", {"writes P["}));
}

TEST(Unsafe, SetDtypeRoundsTheTemporary) {
  const Schedule s = scheduled(program(kStages), "sch.unsafe_set_dtype('B', 0, 'int8')");
  const Tensor c = Tensor::zeros(f32, {1});
  interpret(s.function(), {{Tensor::of<float>({1, 2}, {0.75, 1.25}), c}});
  EXPECT_EQ(c.at<float>(0), 1 + 1 + 2);
  EXPECT_TRUE(
      refused(program(kStages), "sch.unsafe_set_dtype('C', 0, 'int8')", {"the caller sees C"}));
  EXPECT_TRUE(refused(program(kStages), "sch.unsafe_set_dtype('B', 0, 'float7')", {"float7"},
                      ErrorCode::invalid_argument));
}

TEST(Unsafe, TheAnalysesTrustDeclaredRegions) {
  const std::string parallel = "sch.parallel(sch.get_loops('A')[0])";
  EXPECT_TRUE(refused(program(kWave), parallel, {}));
  EXPECT_NO_THROW(
      scheduled(program(kWave), "sch.unsafe_hide_buffer_access('A', 'read', [0])\n" + parallel));
  const std::string narrow =
      "sch.annotate_buffer_access('A', 0, 'read', lambda i, j: (i + 1, i + 2, 0, 6))\n";
  EXPECT_THAT(accepted(program(kWave), narrow, size_grid()), HasSubstr("T.reads(A[vi + 1, 0:6])"));
  EXPECT_NO_THROW(scheduled(program(kWave), narrow + parallel));
  EXPECT_TRUE(refused(program(kWave), "sch.unsafe_hide_buffer_access('A', 'read', [1])",
                      {"no region 1"}, ErrorCode::invalid_argument));
}

}  // namespace
}  // namespace loopwright
