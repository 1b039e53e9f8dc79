// A step on a long function sees an excerpt, and must do just what it would do on the whole. The
// schedule fuzzer compares the two for every primitive.

#include <fmt/core.h>

#include <set>

#include "ir/builder.h"
#include "ir/module.h"
#include "schedule/draft/sorted_list.h"
#include "schedule/harness.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/state.h"

namespace loopwright {
namespace {

/// A chain of stages that all read X, and each a constant. Every third reads through a view.
Function long_chain(int stages) {
  FunctionBuilder f("chain");
  const Buffer x = f.input("X", i32, {8});
  const Var scale = f.let("scale", x(0));
  Buffer last = x;
  for (int at = 0; at < stages; ++at) {
    const Buffer weights =
        f.constant(Constant::copy_of(fmt::format("W{}", at), Tensor::random(i32, {8}, at)));
    if (at % 3 == 2) last = f.reshape(fmt::format("v{}", at), last, {8});
    last = f.compute(fmt::format("s{}", at), {8},
                     [&](const Expr& i) { return last(i) * scale + x(i) * weights(i); });
  }
  f.output(last);
  return f.build();
}

Schedule seeing_the_whole(const Function& function) {
  Schedule schedule(function);
  state_of(schedule) = ScheduleState(Module{{function}}, 0, SIZE_MAX);
  return schedule;
}

std::string refusal_of(Schedule& schedule, const std::string& steps) {
  try {
    schedule.apply_text(steps);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Excerpt, DoesNotGrowWithTheFunction) {
  const auto shown = [](int stages) {
    const Schedule schedule(long_chain(stages));
    const std::shared_ptr<const Function> excerpt = state_of(schedule).around(BlockRef("s100"));
    return std::pair(excerpt->body().size(), excerpt->constants.size());
  };
  EXPECT_EQ(shown(200), shown(800));
  EXPECT_LT(shown(200).first, 100);
}

TEST(Excerpt, StepsDoWhatTheyDoOnTheWhole) {
  constexpr std::string_view kSteps[] = {
      "sch.compute_inline('s{0}')",
      "sch.reverse_compute_inline('s{0}')",
      "sch.compute_at('s{0}', sch.get_loops('s{1}')[0])",
      "sch.reverse_compute_at('s{1}', sch.get_loops('s{0}')[0])",
      "sch.compute_at('s{0}', sch.get_loops('s{2}')[0])",
      "sch.parallel(sch.split(sch.get_loops('s{0}')[0], [None, 4])[0])",
      "sch.cache_write('s{0}', 0, 'global')",
      "sch.cache_read('s{0}', 'W{0}', 'global')",
      "sch.cache_read('s{0}', 'X', 'global', ['s{0}', 's{2}'])",
      "sch.transform_layout('s{0}', 'W{0}', lambda i: (i % 2, i // 2))",
      "sch.set_scope('s{0}', 0, 'shared')",
      "sch.merge(sch.get_loops('s{0}')[0], sch.get_loops('s{2}')[0])",
  };
  const Function function = long_chain(90);
  Schedule in_excerpts(function);
  Schedule whole = seeing_the_whole(function);
  int accepted_steps = 0;
  const auto take = [&](const std::string& step) {
    const std::string refusal = refusal_of(whole, step);
    accepted_steps += refusal.empty() ? 1 : 0;
    ASSERT_EQ(refusal_of(in_excerpts, step), refusal) << step;
    ASSERT_TRUE(structural_equal(in_excerpts.function(), whole.function())) << step;
  };
  Random random(7);
  for (size_t round = 0; round < 120; ++round) {
    const auto at = random.below(89);
    take(
        fmt::format(fmt::runtime(kSteps[round % std::size(kSteps)]), at, at + 1, random.below(90)));
  }
  take("sch.cache_read('s89', 'X', 'local')");
  take("sch.transform_layout('X_local', 'X', lambda i: (i % 2, i // 2))");
  take("sch.blockize(sch.get_child_blocks('root')[10:80])");
  EXPECT_GT(accepted_steps, 50);
  EXPECT_TRUE(same_results(in_excerpts.reference(), in_excerpts.function()));
}

TEST(Excerpt, ADistantReaderOrNamesakeCounts) {
  std::string text = R"(def f(X: T.Buffer((8,), "int32"), Y: T.Buffer((100, 8), "int32")):
    A = T.alloc_buffer((8,), "int32")
)";
  for (int at = -1; at < 100; ++at) {
    const std::string store = at < 0                ? "A[v] = X[v]"
                              : at == 0 || at == 99 ? fmt::format("Y[{}, v] = A[v]", at)
                                                    : "X[0]";
    text += fmt::format(R"(    for i in range(8):
        with T.block("{}"):
            v = T.axis.spatial(8, i)
            {}
)",
                        at < 0         ? "A"
                        : at % 90 == 5 ? "twice"
                                       : fmt::format("b{}", at),
                        store == "X[0]" ? "T.evaluate(X[v])" : store);
  }
  const Function function = program(text);
  EXPECT_TRUE(refused(function, "sch.compute_at('A', sch.get_loops('b0')[0])", {"block \"b99\""}));
  EXPECT_TRUE(refused(function, "sch.get_loops('b4')\nsch.get_loops('twice')", {"2 blocks"},
                      ErrorCode::invalid_argument));
  EXPECT_THAT(accepted(function, "sch.compute_inline('A')"), testing::HasSubstr("Y[99, v] = X[v]"));
}

TEST(Excerpt, ALoopThatBreaksFarFromTheLastStepIsRefused) {
  std::string text = R"(def f(X: T.Buffer((9,), "int32"), Y: T.Buffer((8,), "int32"),
        Z: T.Buffer((9,), "int32")):
    for i in range(8):
        with T.block("A"):
            v = T.axis.spatial(8, i)
            Z[v + 1] = X[v]
    for i in range(8):
        with T.block("B"):
            v = T.axis.spatial(8, i)
            Y[v] = Z[v] + Z[v + 1]
)";
  for (int at = 0; at < 100; ++at) {
    text += fmt::format("    for i in range(8):\n        with T.block(\"b{}\"):\n", at) +
            "            T.evaluate(X[0])\n";
  }
  const Function function = program(text);
  const std::string steps = R"(i, = sch.get_loops("A")
sch.parallel(i)
sch.reverse_compute_at("B", i)
sch.unroll(sch.get_loops("b99")[0]))";
  Schedule whole = seeing_the_whole(function);
  Schedule in_excerpts(function);
  EXPECT_THAT(refusal_of(whole, steps), testing::HasSubstr("reverse_compute_at"));
  EXPECT_EQ(refusal_of(in_excerpts, steps), refusal_of(whole, steps));
}

TEST(Excerpt, CopiesAreIndependent) {
  const Function function = long_chain(90);
  Schedule first(function);
  first.compute_inline("s3");
  Schedule second = first;
  second.compute_inline("s60");
  first.compute_inline("s81");
  EXPECT_TRUE(structural_equal(
      first.function(),
      scheduled(function, "sch.compute_inline('s81')\nsch.compute_inline('s3')").function()));
  EXPECT_TRUE(structural_equal(
      second.function(),
      scheduled(function, "sch.compute_inline('s60')\nsch.compute_inline('s3')").function()));
}

TEST(Excerpt, ManyStatementsFitInOnePlace) {
  const Function function = long_chain(90);
  Schedule in_excerpts(function);
  Schedule whole = seeing_the_whole(function);
  for (Schedule* schedule : {&in_excerpts, &whole}) {
    BlockRef block("s45");
    for (int round = 0; round < 70; ++round) {
      block = schedule->cache_read(block, 0, "global", {block});
      schedule->get_loops("s88");
    }
  }
  EXPECT_TRUE(structural_equal(in_excerpts.function(), whole.function()));
}

TEST(Excerpt, ATraceListsTheRootOnce) {
  const Function function = long_chain(90);
  Schedule schedule(function);
  for (const Stmt& block : children_of(function.root, StmtKind::block))
    schedule.unroll(schedule.get_loops(BlockRef(*block.as<Block>()))[0]);
  EXPECT_EQ(schedule.trace().steps.size(), 2 + 2 * 90);
  expect_sound(function, schedule);
}

TEST(SortedList, AgreesWithASet) {
  struct Item {
    uint64_t key;
  };
  Random random(1);
  SortedList<Item> list;
  std::set<uint64_t> expected;
  for (int round = 0; round < 200; ++round) {
    std::set<uint64_t> touched;
    const uint64_t start = random.below(2000);
    for (auto count = random.below(300); count > 0; --count)
      touched.insert(start + random.below(400));
    std::vector<uint64_t> gone;
    std::vector<Item> added;
    for (const uint64_t key : touched) {
      if (expected.erase(key) > 0) gone.push_back(key);
      if (round % 3 == 0 && expected.insert(key).second) added.push_back({key});
    }
    list.change(gone, added);
    std::vector<uint64_t> keys;
    for (const Item& item : list) keys.push_back(item.key);
    ASSERT_EQ(keys, std::vector(expected.begin(), expected.end()));
    const auto next = expected.lower_bound(start);
    ASSERT_EQ(list.from(start) == list.end(), next == expected.end());
    ASSERT_TRUE(next == expected.end() || list.from(start)->key == *next);
  }
}

}  // namespace
}  // namespace loopwright
