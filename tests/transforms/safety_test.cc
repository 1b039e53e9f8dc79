#include "transforms/safety/safety.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "ir/instructions/bounds_check.h"
#include "ir/operators.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

/// A function of `body` over A, B and an index table I, which has the sizes n and m.
Function over_sizes(std::string_view body, std::string_view scalars = "") {
  return parse_function(fmt::format(R"(
@T.prim_func
def f(a: T.handle, b: T.handle, I: T.Buffer((8,), "int32"){}):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n,), "float32")
    B = T.match_buffer(b, (m,), "float32"){})",
                                    scalars, body));
}

Function over_eights(std::string_view body) {
  return parse_function(fmt::format(R"(
@T.prim_func
def f(A: T.Buffer((8, 8), "float32"), B: T.Buffer((8, 8), "float32"), I: T.Buffer((8,), "int32"), U: T.Buffer((8,), "uint8")):{})",
                                    body));
}

testing::AssertionResult is_refused(const Function& function,
                                    std::initializer_list<std::string_view> parts) {
  return throws([&] { make_safe(function, Target::cpu()); }, ErrorCode::refused, parts);
}

testing::AssertionResult costs_nothing(const Function& function) {
  const SafeFunction safe = make_safe(function, Target::cpu());
  if (safe.needs.empty() && safe.function.root.same_as(function.root))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << to_text(safe.function);
}

std::vector<std::string> needs_of(const Function& function) {
  const SafeFunction safe = make_safe(function, Target::cpu());
  EXPECT_TRUE(safe.function.root.same_as(function.root)) << to_text(safe.function);
  std::vector<std::string> facts;
  for (const Need& need : safe.needs) facts.push_back(to_string(need.fact));
  return facts;
}

/// The names of the loops around the first check.
std::string loops_around_check(const Stmt& stmt) {
  std::optional<std::string> inner;
  for_each_child(
      stmt, [](const Expr&) {},
      [&](const Body& body) {
        for (const Stmt& child : body) {
          if (!inner && !check_sites(child).empty()) inner = loops_around_check(child);
        }
      });
  return (stmt.as<For>() != nullptr ? stmt.as<For>()->var.name() : "") + inner.value_or("");
}

TEST(Safety, RefusesAnAccessThatLeavesItsBufferWithTheFirstIteration) {
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i, j in T.grid(8, 8):
        B[i, j] = A[i, j + i // 3])"),
                         {"read of A", "dimension 1", "index is 8", "at i = 3, j = 7", ":5:"}));
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i in range(8):
        B[i - 1, 0] = 1.0)"),
                         {"write of B", "index is -1", "at i = 0"}));
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i in range(8):
        B[i, 0] = T.Select(i < 7, A[i + 1, 0], 0.0))"),
                         {"at i = 7", "if_then_else"}));
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i in range(3):
        B[0, T.ramp(i * 3, 1, 4)] = T.broadcast(1.0, 4))"),
                         {"at i = 2, lane = 2"}));
  EXPECT_TRUE(is_refused(over_sizes(R"(
    for i in range(m):
        B[i + 1] = 1.0)"),
                         {"at i = 0, with m = 1"}));
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i in range(8):
        B[I[i], 0] = A[i + 1, 0])"),
                         {"read of A", "at i = 7"}));
}

TEST(Safety, SeesThroughViewsRegionsAndDomains) {
  EXPECT_TRUE(is_refused(over_sizes(R"(
    V = T.decl_buffer((n + 1,), "float32", data=A.data)
    for i in range(n + 1):
        B[0] = V[i])"),
                         {"storage of A", "at i = 1, with n = 1"}));
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i in range(7):
        with T.block("w"):
            W = T.match_buffer(A[i : i + 3, 0:8], (3, 8), "float32")
            B[i, 0] = W[2, 0])"),
                         {"dimension 0 of A", "at i = 6"}));
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i in range(8):
        with T.block("row"):
            T.reads()
            T.writes(B[i, 0:9])
            T.call_extern("void", "fill", T.address_of(B[i, 0])))"),
                         {"declared write of B", "dimension 1"}));
  // The simplifier would drop this guard on the word of the domain.
  EXPECT_TRUE(is_refused(over_eights(R"(
    for i in range(9):
        with T.block("b"):
            v = T.axis.spatial(8, i)
            if v < 8:
                B[v, 0] = 1.0)"),
                         {"iterator v", "at i = 8"}));
}

TEST(Safety, WhatIsProvedCostsNothing) {
  EXPECT_TRUE(costs_nothing(over_eights(R"(
    for i, j in T.grid(8, 8):
        k = T.min(T.max(I[j], 0), 7)
        B[i, j] = T.if_then_else(j > 0, A[i, j - 1], 0.0) + A[k, U[j] % T.uint8(8)]
        if 0 <= I[i] and I[i] < 8:
            B[I[i], j] = A[i ^ j, 0])")));
  EXPECT_TRUE(costs_nothing(parse_function(R"(
@T.prim_func
def f(a: T.handle, b: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n, m), "float32")
    B = T.match_buffer(b, (n, m), "float32")
    V = T.decl_buffer((n * m,), "float32", data=A.data)
    t = T.alloc_buffer((n, m), "float32")
    for f in range(n * m):
        t[f // m, f % m] = V[f]
    for i, j in T.grid(n, m):
        B[i, j] = t[i, m - 1 - j] + V[i * m + j]
)")));
}

TEST(Safety, AGuardOnDataThatIsThenWrittenProvesNothing) {
  EXPECT_FALSE(costs_nothing(over_eights(R"(
    if 0 <= I[0] and I[0] < 8:
        I[0] = I[0] + 1
        B[I[0], 0] = 1.0)")));
}

TEST(Safety, SizesThatMustAgreeBecomeFacts) {
  using testing::ElementsAre;
  EXPECT_THAT(needs_of(over_sizes(R"(
    for i in range(n):
        B[i] = A[i] + B[i])")),
              ElementsAre("n <= m"));
  EXPECT_THAT(needs_of(over_sizes("\n    B[0] = A[3]")), testing::SizeIs(2));
  // Only the init runs if k is 0, and it needs the same.
  const Function sums = parse_function(R"(
@T.prim_func
def f(a: T.handle, b: T.handle):
    n, m, k = T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, (n, k), "float32")
    B = T.match_buffer(b, (m,), "float32")
    for i, j in T.grid(n, k):
        with T.block("B"):
            vi, vj = T.axis.remap("SR", [i, j])
            with T.init():
                B[vi] = 0.0
            B[vi] = B[vi] + A[vi, vj]
)");
  const Function safe = make_safe(sums, Target::cpu()).function;
  EXPECT_TRUE(throws(
      [&] {
        run_seeded(safe, {{"n", 3}, {"m", 2}, {"k", 0}});
      },
      ErrorCode::invalid_argument));
  EXPECT_NO_THROW(run_seeded(safe, {{"n", 2}, {"m", 2}, {"k", 0}}));
}

TEST(Safety, FactsOnProductsAndScalarsCanBeRead) {
  using testing::ElementsAre;
  EXPECT_THAT(needs_of(over_sizes("\n    for i, j in T.grid(n, n):\n        B[i * n + j] = A[i]")),
              ElementsAre("n * n <= m"));
  EXPECT_THAT(
      needs_of(over_sizes("\n    for i in range(3):\n        I[at + i] = 0", ", at: T.int32")),
      testing::Each(testing::Not(testing::HasSubstr("%"))));
}

TEST(Safety, AScalarCannotOverflowItsWayPastAFact) {
  const Function safe = make_safe(over_sizes(R"(
    for i in range(m):
        B[i] = A[start + i])",
                                             ", start: T.int64"),
                                  Target::cpu())
                            .function;
  const auto run = [&](int64_t start) { run_seeded(safe, {{"n", 8}, {"m", 3}, {"start", start}}); };
  EXPECT_NO_THROW(run(5));
  for (const int64_t start : {int64_t{6}, int64_t{-1}, INT64_MAX, INT64_MAX - 1, INT64_MIN}) {
    try {
      run(start);
      ADD_FAILURE() << start;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("the shape is"))) << start;
    }
  }
}

TEST(Safety, NorCanAProductOfScalars) {
  const Var rows("rows", DType::index, i64), width("width", DType::index, i64), i("i"), j("j");
  const Buffer b("B", i32, {12});
  const Function fill =
      Function{.name = "fill", .params = {b, rows, width}, .sizes = {rows, width}}.with_body(
          {For{i, {0, rows}, {For{j, {0, width}, {store(b, {i * width + j}, 1)}}}}});
  const Function safe = make_safe(fill, Target::interp()).function;
  EXPECT_NO_THROW(run_seeded(safe, {{"rows", 3}, {"width", 4}}));
  for (const int64_t size : {int64_t{4}, int64_t{1} << 32}) {
    EXPECT_TRUE(throws(
        [&] {
          run_seeded(safe, {{"rows", size}, {"width", size}});
        },
        ErrorCode::invalid_argument));
  }
}

TEST(Safety, ACheckLeavesTheLoopsThatItDoesNotVaryWith) {
  const auto loops = [](std::string_view body, const Target& target = Target::cpu()) {
    return loops_around_check(make_safe(over_eights(body), target).function.root);
  };
  EXPECT_EQ(loops("\n    for i, j in T.grid(8, 8):\n        B[i, j] = A[I[i], j]"), "i");
  EXPECT_EQ(loops("\n    for j, i, k in T.grid(8, 8, 8):\n        B[i, j] = A[I[i], k]"), "i");
  EXPECT_EQ(loops(R"(
    for i, j, k in T.grid(8, 3, 3):
        if j * 3 + k < 8:
            B[i, j * 3 + k] = A[I[i], j * 3 + k])"),
            "i");
  EXPECT_EQ(loops("\n    for i, j in T.grid(8, 4):\n        B[i, j] = A[i, I[i] + j]"), "iend");
  EXPECT_EQ(
      loops("\n    for i in range(8):\n        for j in range(I[i]):\n            B[i, j] = 1.0"),
      "iend");
  EXPECT_EQ(loops(R"(
    for i, j in T.grid(8, 8):
        B[i, j] = A[I[i], j]
        I[i] = I[i] + 1)"),
            "ij");
  EXPECT_EQ(loops(R"(
    for i in T.thread_binding(8, thread="threadIdx.x"):
        for j in range(8):
            B[i, j] = A[I[i], j])",
                  Target::sim()),
            "i");
}

TEST(Safety, RefusesAReadOfWhatNothingWrote) {
  EXPECT_TRUE(is_refused(over_eights(R"(
    t = T.alloc_buffer((8,), "float32")
    for i in range(4):
        t[i * 2] = A[i, 0]
    for i in range(8):
        B[i, 0] = t[i])"),
                         {"nothing writes t[1]", "at i = 1"}));
  EXPECT_TRUE(is_refused(over_sizes(R"(
    t = T.alloc_buffer((n + 1,), "float32")
    for i in range(n):
        t[i + 1] = t[i] + A[i])"),
                         {"nothing writes t[0]", "with n = 1"}));
}

TEST(Safety, ClearsOnlyWhatIsReadOfATemporaryThatMayBeUnwritten) {
  const Function safe = make_safe(over_eights(R"(
    t = T.alloc_buffer((1000,), "float32")
    for i in range(8):
        if A[i, 0] > 0.0:
            t[i + 100] = 1.0
    for i in range(8):
        B[i, 0] = t[i + 100] * 2.0)"),
                                  Target::cpu())
                            .function;
  EXPECT_THAT(to_text(safe), testing::HasSubstr("in range(100, 108)"));
  const Outputs outputs = run_seeded(safe);
  for (int at = 0; at < 64; at += 8)
    EXPECT_EQ(outputs["B"].get(at).as_float(), outputs["A"].get(at).as_float() > 0 ? 2 : 0);
}

/// Small programs whose indices are often out of bounds, for some data or some sizes.
class CarelessProgram {
 public:
  CarelessProgram(uint32_t seed, bool on_threads) : random_(seed), on_threads_(on_threads) {
    text_ = "\n    W = T.decl_buffer((n // 2, 2), \"float32\", data=A.data)";
    for (int count = 1 + below(2); count > 0; --count) statement(1);
  }
  Function function() const { return over_sizes(text_); }

 private:
  int below(int count) { return static_cast<int>(random_() % count); }
  std::string one_of(const std::vector<std::string>& choices) {
    return choices[below(static_cast<int>(choices.size()))];
  }
  std::string atom() {
    return vars_.empty() || below(5) == 0 ? one_of({"0", "1", "2"}) : one_of(vars_);
  }

  std::string index(int depth = 2) {
    if (depth == 0 || below(3) == 0) return atom();
    const std::string inner = index(depth - 1);
    return one_of({"I[" + inner + "]", "I[" + inner + " % 8]", "(" + inner + " + " + atom() + ")",
                   "(" + inner + " // 2)", "T.min(" + inner + ", n - 1)", "(" + inner + " - 1)",
                   "(" + inner + " * " + atom() + ")"});
  }
  std::string condition() {
    const std::string left = index();
    return one_of({left + " < m", left + " >= 1", "0 <= " + left + " and " + left + " < n"});
  }
  std::string value() {
    const std::string load = below(4) == 0 ? "W[" + index() + ", 1]" : "A[" + index() + "]";
    return below(3) == 0 ? "T.if_then_else(" + condition() + ", " + load + ", 0.0)" : load;
  }

  void statement(int depth) {
    text_ += "\n" + std::string(4 * static_cast<size_t>(depth), ' ');
    const std::string var = "v" + std::to_string(names_++);
    const int kind = depth > 3 ? 5 + below(4) : depth == 1 ? 0 : below(9);
    if (kind < 3) {
      const std::string extent = one_of({"n", "m", "3", "4", "I[0]", atom()});
      text_ +=
          on_threads_ && depth == 1
              ? fmt::format("for {} in T.thread_binding({}, thread='threadIdx.x'):", var, extent)
              : fmt::format("for {} in range({}):", var, extent);
      vars_.push_back(var);
      for (int count = 1 + below(2); count > 0; --count) statement(depth + 1);
      vars_.pop_back();
    } else if (kind == 3) {
      text_ += "if " + condition() + ":";
      statement(depth + 1);
    } else if (kind == 4) {
      text_ += fmt::format("{} = T.Cast(\"int32\", {})", var, index());
      vars_.push_back(var);
      statement(depth);
      vars_.pop_back();
    } else if (kind == 5) {
      const std::string place = index(1);
      text_ += "I[" + place + "] = " + index();
    } else {
      const std::string place = index();
      text_ += "B[" + place + "] = " + value();
    }
  }

  std::mt19937 random_;
  bool on_threads_;
  std::string text_;
  std::vector<std::string> vars_;
  int names_ = 0;
};

struct Ending {
  std::string error;
  Outputs outputs;
};

Ending ending_of(const Function& function, const Sizes& sizes, uint32_t seed) {
  std::vector<ParamValue> arguments = seeded_arguments(function, sizes);
  std::mt19937 random(seed);
  std::vector<int32_t> table(8);
  for (int32_t& entry : table)
    entry = static_cast<int32_t>(random() % (3 + seed % 8)) - (seed % 5 == 0);
  arguments[2] = Tensor::of<int32_t>({8}, table);
  try {
    return {"", outputs_of(function, arguments, interpret(function, arguments))};
  } catch (const Error& error) {
    return {error.what()};
  }
}

// The interpreter is the oracle. On the safe function it must never be the one to find the fault.
TEST(Safety, FailsExactlyTheCallsThatWouldLeaveABuffer) {
  int refused = 0, failed = 0, passed = 0;
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    const bool on_gpu = seed % 3 == 0;
    const Function function = CarelessProgram(seed, on_gpu).function();
    SCOPED_TRACE(to_text(function));
    std::optional<Function> safe;
    try {
      safe = make_safe(function, on_gpu ? Target::sim() : Target::cpu()).function;
      verify(*safe);
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::refused) << error.what();
      ++refused;
    }
    for (uint32_t run = 0; run < 12; ++run) {
      const Sizes sizes = {{"n", (seed + run * 5) % 11}, {"m", (seed / 3 + run * 7) % 11}};
      const Ending plain = ending_of(function, sizes, seed + run);
      if (!safe) {
        ASSERT_TRUE(!plain.error.empty() || sizes.at("n") * sizes.at("m") == 0);
        continue;
      }
      const Ending checked = ending_of(*safe, sizes, seed + run);
      ASSERT_EQ(plain.error.empty(), checked.error.empty())
          << plain.error << checked.error << to_text(*safe);
      ASSERT_THAT(checked.error, testing::Not(testing::ContainsRegex("the shape is|that it views")))
          << to_text(*safe);
      ASSERT_TRUE(same_outputs(plain.outputs, checked.outputs));
      ++(plain.error.empty() ? passed : failed);
    }
  }
  EXPECT_GT(refused, 10);
  EXPECT_GT(failed, 1000);
  EXPECT_GT(passed, 1000);
}

}  // namespace
}  // namespace loopwright
