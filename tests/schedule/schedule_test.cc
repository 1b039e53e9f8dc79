// Handles, traces, schedule files and sampling.

#include <set>

#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr ErrorCode kBad = ErrorCode::invalid_argument;

std::vector<std::string> names(const std::vector<BlockRef>& blocks) {
  std::vector<std::string> result;
  for (const BlockRef& block : blocks) result.push_back(block.name());
  return result;
}

Function fixed_matmul() { return specialize(matmul_program(), mnk(24, 16, 6)); }

TEST(Schedule, StepsFromCppReplay) {
  const Function f = matmul_program();
  Schedule s(f);
  auto [i, j, r] = s.loops<3>("C");
  auto [io, ii] = s.split(i, 16);
  auto [j0, j1, j2] = s.split(j, {kRest, 2, 2});
  s.reorder(io, j0, ii);
  s.bind(s.fuse(io, j0), Thread::block_x);
  const BlockRef copy = s.cache_read("C", "B", "shared");
  s.transform_layout(copy, BufferRef::write(0), [](Expr a, Expr b) { return std::array{b, a}; });
  s.annotate(j1, "pragma",
             Attribute::list({1, "two", 3.5, Attribute::dict({"z", "a"}, {true, INFINITY})}));
  s.decompose_reduction("C", r);
  EXPECT_EQ(s.get(j2).range.extent.as_int(), 2);
  EXPECT_EQ(s.get(copy).name, "B_shared");
  expect_sound(f, s, matmul_sizes());
}

TEST(Schedule, CopiesOfALongTraceGrowApart) {
  Schedule s(matmul_program());
  const Trace& trace = s.trace();
  const LoopRef i = s.loops<3>("C")[0];
  for (int at = 0; at < 100; ++at) s.annotate(i, "key" + std::to_string(at), at);
  Schedule copy = s;
  copy.parallel(i);
  s.apply_text("sch.get_block('C')");
  s.unroll(i);
  EXPECT_EQ(trace.steps.size(), 103U);
  EXPECT_EQ(trace.steps.back().primitive, "unroll");
  EXPECT_EQ(copy.trace().steps.back().primitive, "parallel");
  EXPECT_EQ(copy.trace().steps.size(), 102U);
}

TEST(Schedule, AFailedStepChangesNothing) {
  Schedule s(matmul_program());
  const auto loops = s.loops<3>("C");
  s.split(loops[0], 4);
  const Function before = s.function();
  const std::string trace = to_text(s.trace());
  EXPECT_TRUE(throws([&] { s.parallel(loops[2]); }, ErrorCode::refused, {"parallel(r)"}));
  EXPECT_TRUE(throws([&] { s.unroll(loops[0]); }, kBad, {"unroll(i): loop i is no longer"}));
  EXPECT_TRUE(throws([&] { s.unroll(LoopRef()); }, kBad, {"empty handle"}));
  EXPECT_TRUE(
      throws([&] { s.get_loops("D"); }, kBad, {"no block is named \"D\"", "\"root\", \"C\""}));
  EXPECT_TRUE(throws([&] { s.loops<2>("C"); }, kBad, {"has 4 loops"}));
  EXPECT_TRUE(throws([&] { s.compute_inline("root"); }, ErrorCode::refused));
  EXPECT_TRUE(s.function().root.same_as(before.root));
  EXPECT_EQ(to_text(s.trace()), trace);
}

TEST(Schedule, HandlesFromElsewhereAreTraced) {
  const Function f = two_planes();
  Schedule s(f);
  Schedule other = s.copy();
  const LoopRef j = other.loops<2>("C")[1];
  const BlockRef b = other.get_block("B");
  s.get_loops("B");
  s.compute_at(b, j);
  EXPECT_TRUE(other.function().root.same_as(f.root));
  expect_sound(f, s, plane_sizes());
}

TEST(Schedule, QueriesFollowTheData) {
  Schedule s(two_planes());
  const BlockRef copy = s.cache_read("C", 0, "local");
  EXPECT_THAT(names(s.get_child_blocks("root")), ElementsAre("B", "B_local", "C"));
  EXPECT_THAT(names(s.get_producers(copy)), ElementsAre("B"));
  EXPECT_THAT(names(s.get_consumers(copy)), ElementsAre("C"));
  EXPECT_THAT(names(s.get_producers("B")), ElementsAre());
  EXPECT_THAT(names(s.get_output_blocks()), ElementsAre("C"));
  EXPECT_EQ(s.get_child_loops("root").size(), 3);
}

TEST(Schedule, WorksOnEachFunctionOfAModule) {
  const Module module{{matmul_program(), two_planes()}};
  Schedule s(module);
  const LoopRef r = s.loops<3>("C")[2];
  s.work_on("planes");
  s.compute_inline("B");
  s.unroll(r);
  s.get_loops(s.get_block("C", "matmul"));
  EXPECT_EQ(s.function().name, "planes");
  EXPECT_THAT(to_text(s.module().functions[0]), HasSubstr("T.unroll"));
  EXPECT_TRUE(throws([&] { s.work_on("main"); }, kBad, {"matmul, planes"}));
  Schedule again(module);
  again.apply_text(to_text(s.trace()));
  EXPECT_EQ(to_text(again.module()), to_text(s.module()));
}

TEST(Schedule, DescribesEachStepAsADiff) {
  const Schedule s = scheduled(two_stages("B[vi]"), "i, = sch.get_loops('C')\nsch.parallel(i)");
  const std::string steps = s.describe_steps();
  EXPECT_THAT(steps, testing::StartsWith("sch.parallel(loop=l0)  # steps.py:2\n"));
  EXPECT_THAT(steps, HasSubstr("-     for i in range(n):\n+     for i in T.parallel(n):\n"));
  EXPECT_THAT(steps, Not(HasSubstr("match_buffer")));
  EXPECT_THAT(s.describe_steps(true), HasSubstr("\x1b[32m+ "));
}

TEST(Schedule, TheReferenceTakesTheNewLayout) {
  const Function f = specialize(matmul_program(), mnk(3, 6, 4));
  const std::string text = accepted(f, R"(
width = 4
sch.transform_layout("C", "B", lambda k, j: (j // width, k, j % width))
sch.transform_layout("C", ("write", 0), lambda i, j: (j // 4, i, j % 4), pad_value=7)
)");
  EXPECT_THAT(text, HasSubstr("B: T.Buffer((2, 4, 4)"));
}

TEST(ScheduleFiles, ReadWhatTvmPrints) {
  const std::string text = accepted(fixed_matmul(), R"(# from tvm import s_tir
def apply_trace(sch: s_tir.Schedule) -> None:
  b0 = sch.get_sblock(name="C", func_name="main")
  l1, l2, l3 = sch.get_loops(block=b0)
  v4, v5 = sch.sample_perfect_tile(loop=l1, n=2, max_innermost_factor=16, decision=[3, 8])
  l6, l7 = sch.split(loop=l1, factors=[v4, v5], preserve_unit_iters=True, disable_predication=False)
  v8 = sch.sample_categorical(candidates=[0, 64], probs=[0.5, 0.5], decision=1)
  l9 = sch.fuse(l7, l2, preserve_unit_iters=True)
  sch.annotate(block_or_loop=l6, ann_key="steps", ann_val=v8)
  sch.annotate(block_or_loop=b0, ann_key="gone", ann_val=T.int64(1))
  sch.enter_postproc()
  sch.unannotate(block_or_loop=b0, ann_key="gone")
)");
  EXPECT_THAT(text, HasSubstr("T.serial(3, annotations={\"steps\": 64})"));
  EXPECT_THAT(text, Not(HasSubstr("gone")));
}

TEST(ScheduleFiles, UnpackIndexSliceAndSplat) {
  const std::string text = accepted(fixed_matmul(),
                                    "\xef\xbb\xbfimport tvm\r\n"
                                    "plan = tir.Schedule(Module, debug_mask='all')\r\n"
                                    "print(plan.mod.script())\r\n"
                                    "tile = 2 * 2\r\n"
                                    "first, *rest = plan.get_loops('C')\r\n"
                                    "parts = plan.split(first, [None] + [tile, -(-tile // 2)])\r\n"
                                    "plan.reorder(*(parts[1:] + rest)[::-1])\r\n"
                                    "plan.unroll(parts[len(parts) - 2])\r\n"
                                    "plan.mod.show()\r\n");
  EXPECT_THAT(text, HasSubstr("for i_0, r, j, i_2 in T.grid(3, 6, 16, 2):"));
  EXPECT_THAT(text, HasSubstr("for i_1 in T.unroll(4):"));
}

TEST(ScheduleFiles, ReadEverySpellingOfAFloat) {
  const Function f = fixed_matmul();
  const auto annotate = [](const std::string& value) {
    return "half = 0.5\nsch.annotate(sch.get_block('C'), 'key', " + value + ")";
  };
  for (const auto& [value, printed] : std::vector<std::pair<std::string, std::string>>{
           {"-half", "-0.5"},
           {"T.float32(0.25)", "0.25"},
           {"T.float64(-2)", "-2.0"},
           {"1e999", R"(float("inf"))"},
           {"-float('inf')", R"(float("-inf"))"},
           {"[T.float32('nan')]", R"([float("nan")])"},
       }) {
    EXPECT_THAT(accepted(f, annotate(value)), HasSubstr("\"key\": " + printed + "}"));
  }
  EXPECT_TRUE(
      refused(f, annotate("float('x')"), {"steps.py:2", "expected a number"}, ErrorCode::syntax));
}

TEST(ScheduleFiles, AnAlignmentIsNoAnnotation) {
  EXPECT_TRUE(refused(fixed_matmul(),
                      "sch.annotate(sch.get_block('C'), 'buffer_dim_align', [[0, 0, 32, 8]])",
                      {"storage_align"}, ErrorCode::invalid_argument));
}

TEST(ScheduleFiles, ErrorsNameTheLineAndTheCause) {
  const Function f = fixed_matmul();
  const std::string start = "i, j, r = sch.get_loops('C')\n";
  const auto fails = [&](const std::string& line, const char* cause, ErrorCode code) {
    return refused(f, start + line, {"steps.py:2", cause}, code);
  };
  EXPECT_TRUE(fails("sch.split(i, [4, None]", "", ErrorCode::syntax));
  EXPECT_TRUE(fails("sch.tile(i)", "no primitive `tile`", kBad));
  EXPECT_TRUE(fails("sch.unroll(k)", "`k` is not defined", ErrorCode::syntax));
  EXPECT_TRUE(fails("sch.unroll('C')", "unroll: `loop` must be a loop", kBad));
  EXPECT_TRUE(fails("sch.split(i)", "`factors` is missing", kBad));
  EXPECT_TRUE(fails("sch.split(i, factor=4)", "no parameter `factor`", kBad));
  EXPECT_TRUE(fails("sch.unroll(i, loop=j)", "given twice", kBad));
  EXPECT_TRUE(fails("sch.unroll(i, j)", "at most 1", kBad));
  EXPECT_TRUE(fails("a, b = sch.get_loops('C')", "2 names cannot take the 3 values", kBad));
  EXPECT_TRUE(fails("sch.get_loops('C')[3]", "no item 3", kBad));
  EXPECT_TRUE(fails("sch.get_block('c')", "no block is named", kBad));
  EXPECT_TRUE(fails("sch.unannotate(i, 'x')", "no annotation", kBad));
  EXPECT_TRUE(fails("x = 1 // 0", "divides by zero", ErrorCode::syntax));
  EXPECT_TRUE(fails("os.remove('x')", "cannot call `os.remove`", ErrorCode::unsupported));
  EXPECT_TRUE(fails("for x in [i]:\n  sch.unroll(x)", "only calls", ErrorCode::unsupported));
  std::string doubling = "a = [1]\n";
  for (int line = 0; line < 40; ++line) doubling += "a = a + a\n";
  EXPECT_TRUE(refused(f, doubling, {"too long"}, ErrorCode::limit));
}

TEST(Traces, JsonIsVersionedAndChecked) {
  const Function f = fixed_matmul();
  const char* stored = R"({"format": "loopwright.trace", "version": 1, "steps": [
  {"primitive":"get_loops","arguments":{"block":"C"},"results":["l0","l1","l2"]},
  {"primitive":"unroll","arguments":{"loop":{"@result":"l2"}}}
]}
)";
  EXPECT_EQ(to_json(scheduled(f, stored).trace()), stored);
  const auto with_steps = [](const std::string& steps) {
    return R"({"format": "loopwright.trace", "version": 1, "steps": [)" + steps + "]}";
  };
  EXPECT_TRUE(refused(f, "{\n[", {"steps.py:2"}, ErrorCode::syntax));
  EXPECT_TRUE(refused(f, R"({"steps": []})", {"format"}, ErrorCode::syntax));
  EXPECT_TRUE(refused(f, R"({"format": "loopwright.trace", "version": 2})", {"version 2"},
                      ErrorCode::unsupported));
  EXPECT_TRUE(
      refused(f, with_steps(R"({"primitive": 3})"), {".steps[0].primitive"}, ErrorCode::syntax));
  EXPECT_TRUE(
      refused(f, with_steps(R"({"primitive": "unroll", "arguments": {"loop": {"@result": "l9"}}})"),
              {"unroll", "`l9`"}, kBad));
  EXPECT_TRUE(refused(f, with_steps(R"({"primitive": "get_loops", "arguments": {"block": "C"}})"),
                      {"3 results"}, kBad));
}

TEST(Sampling, ATunerCanChangeADecision) {
  const Function f = fixed_matmul();
  Schedule s(f, 5);
  const LoopRef i = s.loops<3>("C")[0];
  s.split(i, s.sample_perfect_tile(i, 2));
  Trace trace = s.trace();
  trace.steps[1].decision = Attribute::list({6, 4});
  Schedule again(f);
  again.apply(trace);
  EXPECT_THAT(to_text(again.function()), HasSubstr("T.grid(6, 4, 16, 6)"));
  expect_sound(f, again);
}

TEST(Sampling, TilesArePerfectSeededAndVaried) {
  std::set<std::vector<int64_t>> seen;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const auto draw = [&](bool partitioned) {
      Schedule s(fixed_matmul(), seed);
      const LoopRef i = s.loops<3>("C")[0];
      std::vector<int64_t> factors;
      for (const Sample& factor :
           partitioned ? s.sample_partitioned_tile(i, 3, 1, 4) : s.sample_perfect_tile(i, 3, 4)) {
        factors.push_back(factor.value());
      }
      EXPECT_EQ(factors[0] * factors[1] * factors[2], 24);
      return factors;
    };
    EXPECT_LE(draw(false)[2], 4);
    EXPECT_EQ(draw(false), draw(false));
    EXPECT_EQ(draw(true)[1] * draw(true)[2] % 4, 0);
    EXPECT_EQ(Schedule(fixed_matmul(), seed).sample_categorical({3, 5, 7}, {0, 1, 0}).value(), 5);
    seen.insert(draw(false));
  }
  EXPECT_GT(seen.size(), 8);
  accepted(
      matmul_program(),
      "i = sch.get_loops('C')[0]\nsch.split(i, sch.sample_perfect_tile(i, 3, decision=[-1, 2, 2]))",
      matmul_sizes());
}

TEST(Sampling, EveryComputeLocationCanBeTaken) {
  std::set<std::string> results;
  for (int decision = -2; decision < 2; ++decision) {
    results.insert(
        accepted(two_planes(),
                 fmt::format("sch.compute_at('B', sch.sample_compute_location('B', {}))", decision),
                 plane_sizes()));
  }
  EXPECT_EQ(results.size(), 4);
}

}  // namespace
}  // namespace loopwright
