#include <fmt/core.h>

#include <random>

#include "lowering.h"
#include "support/random_buffers.h"
#include "transforms/memory/arena.h"
#include "transforms/ownership.h"

namespace loopwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The heap's traffic and the loops at the top of the lowered function, as "+B", "for" and "-B".
std::vector<std::string> outline(const Body& body) {
  std::vector<std::string> events;
  for (const Stmt& stmt : body) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc && alloc->storage == Storage::host) events.push_back("+" + alloc->buffer.name());
    if (const Free* freed = stmt.as<Free>()) events.push_back("-" + freed->buffer.name());
    if (stmt.kind() == StmtKind::loop) events.emplace_back("for");
  }
  return events;
}
std::vector<std::string> outline(const Function& f) {
  return outline(lower(f, narrow_cpu()).body());
}

/// Each of `count` temporaries is the reverse of the one before.
Function chain(int count, std::string_view extent, std::string_view scope = "global") {
  std::string text =
      fmt::format("\ndef f(t0: T.Buffer(({0},), \"int32\"), t{1}: T.Buffer(({0},), \"int32\")):\n",
                  extent, count + 1);
  for (int at = 1; at <= count; ++at) {
    text += fmt::format("    t{} = T.alloc_buffer(({},), \"int32\", scope=\"{}\")\n", at, extent,
                        scope);
  }
  for (int at = 1; at <= count + 1; ++at) {
    text += fmt::format(
        "    for i in range({0}):\n        with T.block(\"s{1}\"):\n"
        "            t{1}[i] = t{2}[{0} - 1 - i] + i\n",
        extent, at, at - 1);
  }
  return program(text);
}

const char* const kViews = R"(
def f(A: T.Buffer((4, 4), "int32"), W: T.Buffer((4,), "int32"), C: T.Buffer((4,), "int32")):
    B = T.alloc_buffer((4, 4), "int32")
    sums = T.alloc_buffer((4,), "int32")
    top = T.match_buffer(B[0:2, 0:4], (2, 4), "int32")
    bottom = T.match_buffer(B[2:4, 0:4], (2, 4), "int32")
    column = T.decl_buffer((4,), "int32", data=B.data, strides=[4])
    for i, j in T.grid(2, 4):
        top[i, j] = A[i, j]
        bottom[i, j] = A[i + 2, j]
    for i in range(4):
        sums[i] = column[3 - i] + W[i]
    for i in range(4):
        C[i] = sums[3 - i]
    square = T.decl_buffer((2, 2), "int32", data=sums.data)
    return square
)";

TEST(Ownership, AnswersThroughViewsAndLoops) {
  const Ownership ownership(program(kViews));
  const auto find = [&](std::string_view name) {
    return *std::find_if(ownership.buffers().begin(), ownership.buffers().end(),
                         [&](const Buffer& buffer) { return buffer.name() == name; });
  };
  EXPECT_EQ(ownership.owner(find("column")), find("B"));
  EXPECT_THAT(ownership.overlapping(find("top")), ElementsAre(find("B"), find("column")));
  EXPECT_TRUE(ownership.may_overlap(find("A"), find("W")));
  EXPECT_FALSE(ownership.may_overlap(find("A"), find("C")));
  EXPECT_TRUE(ownership.is_returned(find("sums")));
  const Lifetime life = *ownership.lifetime(find("bottom"));
  EXPECT_EQ(life.first_step, 0);
  EXPECT_EQ(life.last_step, 2);
  EXPECT_EQ(life.last_use.as<Store>()->buffer, find("sums"));
  EXPECT_FALSE(life.meets(*ownership.lifetime(find("C"))));
  EXPECT_TRUE(throws([&] { ownership.owner(Buffer("other", i32, {1})); },
                     ErrorCode::invalid_argument, {"other"}));
}

TEST(Storage, FreesAfterTheLastUseAndReturnsWithoutACopy) {
  const Function f = program(kViews);
  EXPECT_THAT(outline(f), ElementsAre("+B", "for", "+sums", "for", "-B", "for"));
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Storage, AResultIsClearedOnlyIfItIsPartlyWritten) {
  const auto writing = [](std::string_view count) {
    return program(fmt::format(R"(
def main(A: T.Buffer((n,), "float32")):
    B = T.alloc_buffer((n,), "float32")
    for i in range({}):
        B[i] = A[i]
    return B
)",
                               count));
  };
  EXPECT_THAT(outline(writing("n")), ElementsAre("+B", "for"));
  EXPECT_THAT(outline(writing("n // 2")), ElementsAre("+B", "for", "for"));
  EXPECT_THAT(lowered_text(writing("n // 2")), testing::HasSubstr("B[i0] = T.float32(0.0)"));
}

TEST(Views, AReshapeOfAWindowShowsThatWindow) {
  const auto reshaping = [](std::string_view shape) {
    return program(fmt::format(R"(
def main(A: T.Buffer((6, 8), "int32")):
    box = T.match_buffer(A[1:4, 2:6], (3, 4), "int32")
    reshaped = T.decl_buffer({0}, "int32", data=box.data)
    again = T.decl_buffer({0}, "int32", data=reshaped.data)
    first = T.decl_buffer((2,), "int32", data=box.data, elem_offset=0)
    return again, first
)",
                               shape));
  };
  const Function f = reshaping("(3, 2, 2)");
  const Views views(f.root);
  EXPECT_EQ(views.storage_offset(f.results[0], {2, 1, 1}).as_int(), 3 * 8 + 5);
  const Function read_back = parse_function(to_text(f));
  EXPECT_EQ(Views(read_back.root).storage_offset(read_back.results[1], {0}).as_int(), 0);
  EXPECT_TRUE(throws([&] { reshaping("(12,)"); }, ErrorCode::invalid_program,
                     {"strides cannot express", "copy"}));
}

TEST(Storage, AChainOfSymbolicSizesTakesTwoAllocations) {
  const Function f = chain(4, "n");
  EXPECT_THAT(outline(f),
              ElementsAre("+t1", "for", "+t2", "for", "for", "for", "-t1", "for", "-t2"));
  EXPECT_EQ(to_string(memory_report(f).peak_bytes()), "n * 8");
  EXPECT_TRUE(lowers_rightly(f, {{{"n", 0}}, {{"n", 5}}}));
}

TEST(Storage, TemporariesOfAParallelLoopShareSlotsOfEachWorker) {
  const Function f = program(R"(
def f(A: T.Buffer((3, 2, n), "int32"), C: T.Buffer((3, 2, n), "int32")):
    P = T.alloc_buffer((n,), "int32")
    Q = T.alloc_buffer((n,), "int32")
    R = T.alloc_buffer((n,), "int64")
    for i in T.parallel(3):
        for k in range(2):
            for j in range(n):
                P[j] = A[i, k, j]
            for j in range(n):
                Q[j] = P[n - 1 - j] + j
            for j in range(n):
                R[j] = Q[n - 1 - j] * j
            for j in range(n):
                C[i, k, j] = T.Cast("int32", R[n - 1 - j])
)");
  const Stmt loop = find_all<For>(lower(f, narrow_cpu()).root)[0];
  EXPECT_THAT(outline(loop.as<For>()->body),
              ElementsAre("+P_storage", "+Q", "for", "-P_storage", "-Q"));
  EXPECT_TRUE(lowers_rightly(f, {{{"n", 5}}}));
}

TEST(Copies, AreRemovedOnlyWhereTheSourceIsDead) {
  const auto loops_with = [](const std::string& tail) {
    const Function f = program(R"(
def f(A: T.Buffer((n,), "int32"), C: T.Buffer((n,), "int32")):
    B = T.alloc_buffer((n,), "int32")
    D = T.alloc_buffer((n,), "int32")
    for i in range(n):
        B[i] = A[i] + 1
)" + tail);
    EXPECT_TRUE(lowers_rightly(f, {{{"n", 5}}})) << tail;
    return find_all<For>(lower(f, narrow_cpu()).root).size();
  };
  EXPECT_EQ(loops_with("    T.copy(D, B)\n    return D\n"), 1U);
  EXPECT_EQ(loops_with("    T.copy(D, B)\n    T.copy(C, D)\n"), 1U);
  EXPECT_EQ(loops_with("    T.copy(D, B)\n    D[0] = 0\n    C[0] = B[0]\n    return D\n"), 2U);
  EXPECT_EQ(loops_with("    T.copy(A, B)\n"), 2U);
  EXPECT_EQ(loops_with("    T.copy(C, B)\n    return B\n"), 2U);
  EXPECT_EQ(loops_with("    for r in range(2):\n        T.copy(D, B)\n        D[0] = D[0] + 1\n    "
                       "    C[r] = D[0]\n"),
            3U);
}

TEST(Arena, HoldsWhatIsAliveAndNamesItWhenTooSmall) {
  const Function f = chain(4, "64", "shared");
  const std::vector<Stmt> allocs =
      find_all<Alloc>(lower(f, narrow_cpu().with_capacity("shared", 512)).root);
  ASSERT_EQ(allocs.size(), 1U);
  EXPECT_TRUE(allocs[0].as<Alloc>()->buffer.shape()[0].is_constant(512));
  EXPECT_TRUE(lowers_rightly(f));
  const Target small = narrow_cpu().with_capacity("shared", 511);
  EXPECT_TRUE(throws([&] { return lower(f, small); }, ErrorCode::limit,
                     {"512", "511", "t1: 256 bytes", "t2: 256"}));
  EXPECT_TRUE(throws([&] { memory_report(f, small); }, ErrorCode::limit));
  EXPECT_TRUE(throws([&] { return lower(chain(1, "n", "shared"), small); }, ErrorCode::limit,
                     {"size of t1"}));
}

TEST(Arena, LivesThatMeetNeverOverlap) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<ArenaRequest> requests(1 + random() % 12);
    for (ArenaRequest& request : requests) {
      const int first = static_cast<int>(random() % 10);
      request = {static_cast<int64_t>(1 + random() % 200),
                 int64_t{1} << random() % 6,
                 {first, first + static_cast<int>(random() % 4)}};
    }
    const ArenaPlan plan = pack_arena(requests);
    for (size_t a = 0; a < requests.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % requests[a].alignment, 0);
      ASSERT_LE(plan.offsets[a] + requests[a].bytes, plan.bytes);
      for (size_t b = 0; b < a; ++b) {
        ASSERT_TRUE(!requests[a].life.meets(requests[b].life) ||
                    plan.offsets[a] + requests[a].bytes <= plan.offsets[b] ||
                    plan.offsets[b] + requests[b].bytes <= plan.offsets[a]);
      }
    }
  }
}

TEST(MemoryReport, DrawsLifetimesAndWritesJson) {
  const MemoryReport report = memory_report(chain(3, "10"));
  EXPECT_EQ(to_text(report), R"(buffer  scope   dtype  declared  shape  bytes  offset  lifetime
t1      global  int32  [10]      [10]   40     0       ######......
t2      global  int32  [10]      [10]   40     48      ...######...
t3      global  int32  [10]      [10]   40     0       ......######
                                                          ^ peak, in s2

scope   total bytes  peak bytes  bytes in  bytes out
global  120          80          0         0
)");
  EXPECT_THAT(
      to_json(report),
      HasSubstr(
          R"({"name":"t1","scope":"global","dtype":"int32","declared":[10],"shape":[10],"bytes":40,)"));
  EXPECT_THAT(to_json(memory_report(chain(1, "n"))), HasSubstr(R"("peak_bytes":"n * 4")"));
}

class RandomPrograms : public testing::TestWithParam<int> {};

TEST_P(RandomPrograms, KeepTheirResults) {
  for (int seed = GetParam() * 10; seed < GetParam() * 10 + 10; ++seed) {
    const Function f = RandomBuffers(seed, seed % 5 == 0).function(8);
    const Function lowered = lower(f, narrow_cpu());
    if (same_results(f, lowered, {{"n", 0}}) && same_results(f, lowered, {{"n", 3}})) continue;
    FAIL() << "seed " << seed << "\n"
           << to_text(f) << lowers_rightly(f, {{{"n", 0}}, {{"n", 3}}}).message();
  }
}
INSTANTIATE_TEST_SUITE_P(Seeds, RandomPrograms, testing::Range(0, 6));

}  // namespace
}  // namespace loopwright
