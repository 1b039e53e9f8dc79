#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "codegen/arguments.h"
#include "codegen/check/argument_use.h"
#include "codegen/reference.h"
#include "ir/text.h"
#include "support/errors.h"

namespace loopwright {
namespace {

/// Each of `tensors` is as "X: (4, 8), 'int8'".
Function program_of(const std::vector<std::string>& tensors, const std::string& body) {
  std::string text = "@T.prim_func\ndef f(";
  for (const std::string& tensor : tensors)
    text += absl::StrReplaceAll(tensor, {{": ", ": T.Buffer("}}) + "), ";
  return parse_function(text + "):\n  " + absl::StrReplaceAll(body, {{"\n", "\n  "}}) + "\n");
}

Reference thorough_for(const Function& function) {
  ThoroughOptions options;
  for (const Param& param : function.params) options.random.insert(param.name());
  return Reference::thorough(function, make_arguments(function), options);
}

testing::AssertionResult catches(const Reference& reference, const Function& wrong) {
  return throws([&] { reference.check(compile(wrong, Target::interp())); }, ErrorCode::check_failed,
                {"differ"});
}

/// Y[i] is `start`, and then `step` for each k, in either order.
Function folding(const std::string& in, const std::string& out, const std::string& start,
                 const std::string& step, bool backwards = false, int length = 96) {
  const std::string shape = "(6, " + std::to_string(length) + "), '" + in + "'";
  return program_of({"X: " + shape, "W: " + shape, "Y: (6,), '" + out + "'"},
                    "for i in range(6):\n  Y[i] = " + start + "\n  for j in range(X.shape[1]):\n" +
                        (backwards ? "    k = X.shape[1] - 1 - j" : "    k = j") +
                        "\n    Y[i] = " + step);
}

TEST(Check, UsesTheWholeRangeOfIntegers) {
  struct Trial {
    std::string type, right, wrong;
  };
  for (const Trial& each : std::vector<Trial>{
           {"uint8", "Y[i] + X[i, k]", "Y[i] + T.Cast('int8', X[i, k])"},
           {"int8", "Y[i] + X[i, k] * 400", "T.Cast('int16', Y[i] + X[i, k] * 400)"},
           {"int8", "Y[i] + T.int64(X[i, k]) * 4", "T.Cast('int16', Y[i] + T.int64(X[i, k]) * 4)"},
           {"int8", "Y[i] + X[i, k]", "Y[i] + T.max(X[i, k], -127)"},
           {"int32", "Y[i] + X[i, k] + W[i, k]", "Y[i] + (X[i, k] + W[i, k])"},
           {"uint64", "Y[i] ^ X[i, k]", "Y[i] ^ X[i, k] << 1 >> 1"},
       }) {
    const Reference reference = thorough_for(folding(each.type, "int64", "0", each.right));
    EXPECT_NO_THROW(reference.check(
        compile(folding(each.type, "int64", "0", each.right, true), Target::interp())));
    EXPECT_TRUE(catches(reference, folding(each.type, "int64", "0", each.wrong))) << each.wrong;
  }
}

TEST(Check, FindsInputsOnWhichResultsAreFiniteAndNotAllZero) {
  for (const auto& [start, step] : std::vector<std::pair<std::string, std::string>>{
           {"0", "Y[i] + T.sqrt(X[i, k])"},
           {"0", "Y[i] + T.acosh(X[i, k])"},
           {"0", "Y[i] + T.log(X[i, k] - 10)"},
           {"0", "Y[i] + T.sqrt(X[i, k]) * T.sqrt(-W[i, k])"},
           {"0", "Y[i] + T.exp(X[i, k] * 2000)"},
           {"1", "Y[i] * X[i, k] * W[i, k]"},
       }) {
    const Reference reference = thorough_for(folding("float32", "float32", start, step));
    EXPECT_NO_THROW(reference.check(
        compile(folding("float32", "float32", start, step, true), Target::interp())))
        << step;
    EXPECT_TRUE(catches(reference, folding("float32", "float32", start, "(" + step + ") * 1.001")))
        << step;
  }
}

TEST(Check, FailsWhereAnythingWouldPass) {
  EXPECT_TRUE(throws(
      [] { thorough_for(folding("float32", "float32", "0", "T.sqrt(-1 - T.abs(X[i, k]))")); },
      ErrorCode::check_failed, {"Y NaN or infinite"}));
  EXPECT_TRUE(throws(
      [] { thorough_for(folding("bfloat16", "bfloat16", "0", "Y[i] + X[i, k]", false, 5000)); },
      ErrorCode::check_failed, {"rounding alone may move Y"}));
  // Choosing rounds nothing.
  EXPECT_NO_THROW(
      thorough_for(folding("bfloat16", "bfloat16", "0", "T.max(Y[i], X[i, k])", false, 5000)));
}

TEST(Check, ChaosExcusesNothing) {
  const auto scrambling = [](const std::string& factor) {
    return folding("float32", "float32", "0", "T.sin((Y[i] + X[i, k]) * " + factor + ")");
  };
  const Reference reference = thorough_for(scrambling("1e9"));
  EXPECT_EQ(reference.check(compile(scrambling("1e9"), Target::interp())), 0);
  EXPECT_TRUE(catches(reference, scrambling("2e9")));
}

TEST(Check, AcceptsMagnifiedRoundingAndCatchesASmallError) {
  const auto attention = [](const std::string& k, const std::string& error) {
    return program_of(
        {"Q: (24, 64), 'float32'", "K: (24, 64), 'float32'", "Y: (24, 24), 'float32'"},
        R"(S = T.alloc_buffer((24, 24), 'float32')
for i, j in T.grid(24, 24):
  S[i, j] = 0
  for k in range(64):
    S[i, j] += Q[i, )" +
            k + "] * K[j, " + k + R"(]
for i, j in T.grid(24, 24):
  Y[i, j] = T.sin(S[i, j] * 40) * )" +
            error);
  };
  const Reference reference = thorough_for(attention("k", "1"));
  EXPECT_GT(reference.check(compile(attention("63 - k", "1"), Target::interp())), 5e-5);
  EXPECT_TRUE(catches(reference, attention("k", "1.001")));
  EXPECT_TRUE(catches(reference, attention("k", "(1.01 if i == 5 and j == 7 else 1)")));
}

TEST(Check, ACoarseOutputDoesNotLoosenAnother) {
  const auto pair = [](const std::string& factor) {
    return program_of({"X: (8,), 'float32'", "H: (8,), 'bfloat16'", "Y: (8,), 'float32'"},
                      "for i in range(8):\n  H[i] = X[i] * 3\n  Y[i] = X[i] * " + factor);
  };
  EXPECT_TRUE(catches(thorough_for(pair("3")), pair("3.0003")));
}

TEST(RandomIndices, StayInBoundsAndSpreadOverThem) {
  struct Trial {
    std::string body;
    int least, greatest;
  };
  for (const Trial& each : std::vector<Trial>{
           {"Y[i] = X[I[i] + 3]", -3, 8},
           {"Y[i] = X[I[i] - 100]", 100, 111},
           {"for j in range(4):\n    Y[i] = X[I[i] * 4 + j]", 0, 2},
           {"Y[i] = X[I[i] // 2]", 0, 23},
           {"Y[i] = X[I[i] + I[399 - i]]", 0, 5},
           {"Y[i] = X[I[I[i]]]", 0, 11},
           {"at = 11 - I[i] * 2\n  Y[i] = X[at]", 0, 5},
           {"J[i] = I[i] * 3\nfor i in range(400):\n  Y[i] = X[J[i]]", 0, 3},
           {"for k in range(I[i], I[399 - i]):\n    Y[i] = X[k]", 0, 12},
           {"V = T.match_buffer(X[I[i] : I[i] + 5], (5,))\n  Y[i] = V[4]", 0, 7},
           {"Y[i] = X[I[i]] if 0 <= I[i] < 12 else 0", -1, 12},
           {"for j in range(12):\n    Y[i] = X[j] if j < I[i] else 0", 0, 12},
       }) {
    const Function function =
        program_of({"X: (12,), 'float32'", "I: (400,), 'int32'", "Y: (400,), 'float32'"},
                   "J = T.alloc_buffer((400,), 'int32')\nfor i in range(400):\n  " + each.body);
    const std::vector<ParamValue> arguments = make_arguments(function);
    const auto [least, greatest] =
        std::ranges::minmax(std::get<Tensor>(arguments[1]).to_vector<int32_t>());
    EXPECT_EQ(std::pair(least, greatest), std::pair(each.least, each.greatest)) << each.body;
    EXPECT_NO_THROW(thorough_for(function).check(compile(function, Target::interp()))) << each.body;
  }
}

TEST(RandomIndices, AreWideWhereTheProgramBoundsThem) {
  const auto hashing = [](const std::string& key) {
    return program_of({"X: (12,), 'float32'", "I: (64,), 'int32'", "Y: (64,), 'float32'"},
                      "for i in range(64):\n  Y[i] = X[" + key + " % 12]");
  };
  EXPECT_TRUE(catches(thorough_for(hashing("I[i]")), hashing("T.Cast('int16', I[i])")));
}

TEST(ArgumentUse, FollowsWhatTheProgramMeans) {
  using enum ArgumentUse;
  for (const auto& [body, use] : std::vector<std::pair<std::string, ArgumentUse>>{
           {"Y[i] += X[i]", read},
           {"Y[i] = Y[7 - i]", read},
           {"Y[i] = 0\n  Y[i] += X[i]", overwritten},
           {"Y[i] = X[i] + (Y[i - 1] if i > 0 else 0)", overwritten},
           {"for k in range(8):\n    with T.block():\n      v, r = T.axis.remap('SR', [i, k])\n"
            "      with T.init():\n        Y[v] = 0\n      Y[v] += X[r]",
            overwritten},
           {"Y[i // 2] = X[i]", partly_written},
           {"if X[i] > 0:\n    Y[i] = 1", partly_written},
           {"T.call_extern('void', 'g', Y.access_ptr('w'))", partly_written},
           {"T.call_extern('void', 'g', Y.access_ptr('rw'))", read},
           {"X[i] = 1", ignored},
           {"V = T.decl_buffer((32,), 'uint8', data=Y.data)\n  X[i] = V[i]", read},
           {"X[i] = 1\nV = T.match_buffer(Y[0:4], (4,))\nreturn V", read},
       }) {
    const Function function =
        program_of({"X: (8,), 'float32'", "Y: (8,), 'float32'"}, "for i in range(8):\n  " + body);
    EXPECT_EQ(argument_use(function, function.buffer("Y")), use) << body;
  }
}

}  // namespace
}  // namespace loopwright
