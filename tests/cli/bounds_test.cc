#include <gtest/gtest.h>

#include "workspace.h"

namespace loopwright {
namespace {

TEST(BoundsCommand, AnswersEachLineOfAFileAsPeopleSaveIt) {
  const Workspace work;
  work.write(
      "queries.jsonl",
      "\xEF\xBB\xBF"
      R"j({"vars": {"n": [1, null], "i": [0, null]}, "assume": ["i < n"], "expr": "T.min(1, n - i)"})j"
      "\r\n"
      R"j({"vars": {"i": [2, null], "j": [0, 3]}, "expr": "(i * 4 + j) // 4", "note": 1})j"
      "\r\n\r\n"
      R"j({"vars": {"i": [0, 7]}, "expr": "i < 8"})j"
      "\r\n"
      R"j({"vars": {"i": [3, 2]}, "expr": "i"})j");
  const Outcome outcome = work.run({"bounds", "queries.jsonl"});
  EXPECT_TRUE(ends(outcome, 0));
  EXPECT_EQ(outcome.out, R"({"min": 1, "max": 1, "exact": true, "simplified": "1"}
{"min": 2, "max": null, "exact": true, "simplified": "i"}
{"min": 1, "max": 1, "exact": true, "simplified": "True"}
{"empty": true}
)");
}

TEST(BoundsCommand, ReportsABadLineAndGoesOn) {
  const Workspace work;
  for (const std::string bad : {"{", "[1]", R"({"vars": {"i": [0]}, "expr": "i"})",
                                R"({"vars": {"i": [0, 1.5]}, "expr": "i"})", R"({"expr": "k"})",
                                R"({"expr": "1.5"})", R"({"vars": {}})"}) {
    const Outcome outcome = work.run({"bounds", "-"}, bad + "\n{\"expr\": \"2 + 3\"}\n");
    EXPECT_TRUE(ends(outcome, 1, {"<stdin>:1"})) << bad;
    EXPECT_TRUE(outcome.out.starts_with("{\"error\": \"")) << outcome.out;
    EXPECT_TRUE(outcome.out.ends_with("\"simplified\": \"5\"}\n")) << outcome.out;
  }
  EXPECT_TRUE(ends(work.run({"bounds", "missing.jsonl"}), 1, {"missing.jsonl"}));
}

}  // namespace
}  // namespace loopwright
