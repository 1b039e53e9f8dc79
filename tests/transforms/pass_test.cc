#include <filesystem>

#include "ir/equal.h"
#include "ir/operators.h"
#include "lowering.h"
#include "runtime/cuda_device.h"
#include "runtime/os/process.h"
#include "transforms/pattern.h"

namespace loopwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Function two_stages() {
  return program(R"(
def f(A: T.Buffer((4, 6), "int32"), C: T.Buffer((4, 6), "int32")):
    B = T.alloc_buffer((4, 6), "int32")
    row = T.match_buffer(A[1, 0:6], (6,), "int32")
    for i in range(4):
        for j in T.vectorized(6):
            with T.block("B"):
                B[i, j] = row[j] * 8
        for j, r in T.grid(6, 2):
            with T.block("C"):
                vi, vj, vr = T.axis.remap("SSR", [i, j, r])
                with T.init():
                    C[vi, vj] = 0
                C[vi, vj] = C[vi, vj] + B[vi, 5 - vj]
)");
}

Pattern change_kind(std::string name, LoopKind from, LoopKind to) {
  return Pattern::on<For>(std::move(name), [=](For loop) -> Replacement {
    if (loop.kind != from) return std::nullopt;
    loop.kind = to;
    return loop;
  });
}

TEST(Target, ParsesWhatItPrints) {
  for (const char* text : {"interp", "cpu", "cuda:sm_80", "sim:sm_90a"}) {
    EXPECT_EQ(to_string(Target::parse(text)), text);
  }
  if (!CudaDevice::available()) {
    EXPECT_EQ(Target::parse("cuda"), Target::cuda("sm_80"));
  }
  EXPECT_EQ(Target::sim("sm_86").capacity("shared.dyn"), 99 << 10);
  EXPECT_EQ(Target::cpu().capacity("shared"), std::nullopt);
  for (const char* text : {"", "gpu", "cpu:sm_80", "cuda:", "cuda:sm_", "cuda:80", "sim:sm_-8"}) {
    EXPECT_TRUE(throws([&] { Target::parse(text); }, ErrorCode::invalid_argument)) << text;
  }
  EXPECT_TRUE(
      throws([] { return Target::cpu().with_capacity("global", 1); }, ErrorCode::invalid_argument));
}

TEST(Target, KeepsItsNumbersInItsMachine) {
  const Target changed = Target::cuda("sm_90a").with_capacity("shared", 4096).with_vector_bytes(8);
  const GpuMachine machine = {
      .compute_capability = 90, .shared_bytes = 4096, .vector_bytes = 8, .suffix = 'a'};
  EXPECT_EQ(changed, Target::cuda().with_machine(machine));
  EXPECT_EQ(Target::sim().with_machine(GpuMachine{.compute_capability = 75}), Target::sim("sm_75"));
  EXPECT_EQ(Target::cpu().machine(), Machine(CpuMachine::host()));
  EXPECT_EQ(Target::cpu().with_machine(CpuMachine{.vector_bytes = 128}).vector_bytes(), 128);
  for (const Machine& wrong : {Machine(GpuMachine()), Machine(CpuMachine{.vector_bytes = 24}),
                               Machine(CpuMachine{.threads = 0})}) {
    EXPECT_TRUE(
        throws([&] { return Target::cpu().with_machine(wrong); }, ErrorCode::invalid_argument));
  }
  EXPECT_TRUE(throws([] { return Target::cuda().with_machine(GpuMachine{.suffix = 'x'}); },
                     ErrorCode::invalid_argument, {"sm_80x"}));
}

TEST(Patterns, RunToAFixedPoint) {
  const std::vector<Pattern> patterns = {
      Pattern::on(Op::mul, "halve",
                  [](const Expr& product) -> std::optional<Expr> {
                    const int64_t factor = product.operand(1).as_int().value_or(1);
                    if (factor % 2 != 0) return std::nullopt;
                    return (product.operand(0) + product.operand(0)) * (factor / 2);
                  }),
      change_kind("unroll", LoopKind::serial, LoopKind::unrolled)};
  const Function result = apply_patterns(two_stages(), patterns);
  EXPECT_THAT(to_text(result), testing::Not(HasSubstr("*")));
  EXPECT_THAT(to_text(result), testing::Not(HasSubstr("range")));
  EXPECT_TRUE(same_results(two_stages(), result));
}

TEST(Patterns, ThatNeverSettleAreNamed) {
  const std::vector<Pattern> cycle = {change_kind("there", LoopKind::serial, LoopKind::unrolled),
                                      change_kind("back", LoopKind::unrolled, LoopKind::serial)};
  EXPECT_TRUE(throws([&] { return apply_patterns(two_stages(), cycle); }, ErrorCode::limit,
                     {"back, there"}));
  const Pattern grow =
      Pattern::on(Op::load, "grow", [](const Expr& load) { return max(load, load + 1); });
  EXPECT_TRUE(throws(
      [&] {
        return apply_patterns(two_stages(), {&grow, 1}, 8);
      },
      ErrorCode::limit, {"grow"}));
  const Pattern retype =
      Pattern::on(Op::load, "retype", [](const Expr& load) { return cast(f32, load); });
  EXPECT_TRUE(throws(
      [&] {
        return apply_patterns(two_stages(), {&retype, 1});
      },
      ErrorCode::invalid_program, {"retype"}));
}

TEST(Pipeline, IsEditedTimedAndDumped) {
  const TemporaryFolder folder;
  const std::vector<std::string> names = {"remove_blocks", "simplify", "unroll_loops",
                                          "plan_storage"};
  Pipeline pipeline = Pipeline::of(names);
  pipeline
      .insert_before(
          "unroll_loops",
          pattern_pass("mine", {change_kind("unroll", LoopKind::serial, LoopKind::unrolled)}))
      .remove("simplify")
      .stop_after("unroll_loops")
      .verify_each()
      .observe(dump_to(std::string(folder.path()) + "/steps"));
  EXPECT_THAT(pipeline.names(), ElementsAre("remove_blocks", "mine", "unroll_loops"));
  PassContext context;
  const Function result = pipeline.run(two_stages(), context);
  ASSERT_EQ(context.times.size(), 3U);
  EXPECT_EQ(context.times[1].pass, "mine");
  EXPECT_TRUE(structural_equal(
      load_function(std::string(folder.path()) + "/steps/03-unroll_loops.py"), result));
  EXPECT_TRUE(throws([&] { pipeline.remove("simplify"); }, ErrorCode::invalid_argument,
                     {"simplify", "mine"}));
  EXPECT_TRUE(throws([] { builtin_pass("fast"); }, ErrorCode::invalid_argument,
                     {"fast", "compact_buffers"}));
}

TEST(Pipeline, NamesThePassThatBreaksTheProgram) {
  const Pattern erase = Pattern::on<Alloc>("erase", [](const Alloc&) { return Body{}; });
  Pipeline pipeline({pattern_pass("careless", {erase})});
  EXPECT_TRUE(throws([&] { pipeline.verify_each().run(two_stages(), Target::cpu()); },
                     ErrorCode::invalid_program, {"after pass careless", "B"}));
}

TEST(Pipeline, EveryPassAlsoRunsAloneAndOnLoweredCode) {
  const Function f = two_stages();
  const Function lowered = lower(f, narrow_cpu());
  for (const std::string& name : Pipeline::lowering(narrow_cpu()).names()) {
    const Pipeline alone({builtin_pass(name)});
    EXPECT_TRUE(same_results(f, alone.run(f, narrow_cpu()))) << name;
    EXPECT_TRUE(same_results(f, alone.run(lowered, narrow_cpu()))) << name;
  }
}

}  // namespace
}  // namespace loopwright
