#include "auto/tune.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "auto/auto_schedule.h"
#include "auto/search/isolate.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

TEST(Isolate, ReportsEachWayThatWorkEnds) {
  EXPECT_EQ(run_isolated([] { return std::string(100000, 'x'); }, 60).text.size(), 100000);
  const Isolated threw =
      run_isolated([]() -> std::string { throw Error(ErrorCode::io, "no disk"); }, 60);
  EXPECT_FALSE(threw.succeeded);
  EXPECT_EQ(threw.text, "no disk");
  EXPECT_EQ(run_isolated([] { return std::to_string(raise(SIGKILL)); }, 60).text,
            "crashed: Killed");
  EXPECT_EQ(run_isolated([] { return std::to_string(pause()); }, 0.05).text, "no answer in 0.05 s");
  const std::atomic<bool> stop = true;
  EXPECT_EQ(run_isolated([] { return std::to_string(pause()); }, 60, &stop).text, "interrupted");
}

/// A space of four tiles, each of which a pass can tell from the others and spoil.
class Tune : public testing::Test {
 protected:
  Tune() {
    Schedule space(function_);
    space.apply_text(R"(
tile = sch.sample_categorical(candidates=[3, 5, 6, 7], probs=[0.25, 0.25, 0.25, 0.25], decision=0)
outer, inner = sch.split(sch.get_loops("twice")[0], factors=[None, tile])
sch.annotate(inner, "tile", tile)
)");
    options_.space = space.trace();
    options_.budget_seconds = 600;
    options_.progress = [&](const TuneResult&, const std::string& failure) {
      if (!failure.empty()) failures_ += failure + "\n";
    };
  }

  void spoil(const std::function<Function(const Function&, int64_t tile)>& how) {
    const auto pass = [how](const Function& function, PassContext&) {
      int64_t tile = 0;
      walk(function.root, [&](const Stmt& stmt) {
        const For* loop = stmt.as<For>();
        if (loop != nullptr && !loop->annotations.empty())
          tile = loop->annotations.find("tile")->as_int();
      });
      return how(function, tile);
    };
    options_.compile.pipeline =
        Pipeline::lowering(Target::cpu()).insert_before("check_loops", {"spoil", pass});
  }

  TuneResult run(const Target& target = Target::cpu()) {
    return tune(function_, target, seeded_arguments(function_), options_);
  }

  const Function function_ = parse_function(R"(
@T.prim_func
def twice(A: T.Buffer((100,), "int32"), B: T.Buffer((100,), "int32")):
    for i in range(100):
        with T.block("twice"):
            v = T.axis.remap("S", [i])
            B[v] = A[v] * 2
)");
  TuneOptions options_;
  std::string failures_;
};

TEST_F(Tune, TriesTheWholeSpaceOnceAndReturnsATraceThatReplays) {
  const TuneResult best = run();
  EXPECT_EQ(best.tried, 5);
  EXPECT_EQ(failures_, "");
  EXPECT_LE(best.seconds, best.auto_seconds);
  Schedule replay(function_);
  replay.apply(best.trace);
  EXPECT_TRUE(same_results(function_, replay.function()));
}

TEST_F(Tune, SurvivesCrashesAndDropsWrongResults) {
  spoil([](const Function& function, int64_t tile) {
    if (tile == 3) raise(SIGKILL);
    return tile == 0 ? function : function.with_body({});
  });
  const TuneResult best = run();
  EXPECT_EQ(best.failed, 4);
  EXPECT_NE(failures_.find("crashed"), std::string::npos) << failures_;
  EXPECT_EQ(to_text(best.trace), to_text(auto_schedule(function_, Target::cpu()).trace()));
}

/// The function after a sleep of about a thousand times its own time.
Function delayed(const Function& function) {
  Body body = {Evaluate{call_extern(i32, "usleep", {constant(u32, 2000)})}};
  for (const Stmt& stmt : function.body()) body.push_back(stmt);
  return function.with_body(body);
}

TEST_F(Tune, ReturnsTheCandidateThatBeatsTheAutomaticSchedule) {
  spoil([](const Function& function, int64_t tile) {
    return tile == 6 ? function : delayed(function);
  });
  const TuneResult best = run();
  EXPECT_EQ(failures_, "");
  EXPECT_LT(best.seconds, best.auto_seconds);
  EXPECT_NE(to_text(best.trace).find("decision=2"), std::string::npos) << to_text(best.trace);
}

TEST_F(Tune, ReturnsTheAutomaticScheduleIfEveryCandidateIsSlower) {
  spoil([](const Function& function, int64_t tile) {
    return tile == 0 ? function : delayed(function);
  });
  const TuneResult best = run();
  EXPECT_EQ(failures_, "");
  EXPECT_EQ(to_text(best.trace), to_text(auto_schedule(function_, Target::cpu()).trace()));
}

TEST_F(Tune, KeepsTheBestSoFarWhenStopped) {
  std::atomic<bool> stop = false;
  options_.stop = &stop;
  options_.progress = [&](const TuneResult& best, const std::string&) { stop = best.tried == 2; };
  const TuneResult best = run();
  EXPECT_EQ(best.tried, 2);
  EXPECT_GT(best.seconds, 0);
}

TEST_F(Tune, RefusesTheSimulator) {
  EXPECT_TRUE(throws([&] { run(Target::sim()); }, ErrorCode::unsupported, {"sim"}));
}

}  // namespace
}  // namespace loopwright
