// Building, storing, rewriting and analysing programs, as release 1.0 offered them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <loopwright/loopwright.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace lw = loopwright;

namespace {

using testing::ElementsAre;

const std::string kFolder = "tests/compat/1.0/";

TEST(Release1Program, StoredFilesOpenWhole) {
  for (const std::string name : {"constructs", "lowered_cpu", "lowered_gpu"}) {
    const auto stored = nlohmann::json::parse(std::ifstream(kFolder + name + ".json"));
    const lw::Function from_json = lw::load_function(kFolder + name + ".json");
    EXPECT_TRUE(lw::structural_equal(lw::load_function(kFolder + name + ".tir"), from_json))
        << name;
    const auto again = nlohmann::json::parse(lw::to_json(from_json));
    for (const auto& change : nlohmann::json::diff(stored["functions"], again["functions"])) {
      EXPECT_EQ(change["op"], "add") << name << ": " << change;
    }
  }
}

TEST(Release1Program, StoredProgramsAndKernelsKeepTheirMeaning) {
  const lw::CompileOptions options = {.externs = lw::Externs().link_file(kFolder + "mark.c")};
  const lw::Function function = lw::load_function(kFolder + "constructs.tir");
  for (const lw::Kernel& kernel : {lw::compile(function, lw::Target::interp(), options),
                                   lw::load_kernel(kFolder + "constructs.kernel")}) {
    const auto x = lw::Tensor::of<float>({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
    const auto y = lw::Tensor::empty(lw::f32, {2});
    const auto flags = lw::Tensor::of<uint8_t>({2}, {0, 0});
    EXPECT_THAT(kernel(x, y, flags, 0.5)[0].to_vector<float>(), ElementsAre(2, 3, 4, 5, 6, 7, 8));
    EXPECT_THAT(y.to_vector<float>(), ElementsAre(5, 13));
    EXPECT_THAT(flags.to_vector<uint8_t>(), ElementsAre(0x40, 0x40 + 't'));
  }
}

TEST(Release1Program, BuilderComputesAndViews) {
  lw::FunctionBuilder f("f");
  auto n = f.size("n");
  f.assume(n >= 1);
  f.annotate("note", "text");
  auto x = f.input("X", lw::f32, {n, 4});
  auto gain = f.scalar("gain", lw::f32);
  auto k = lw::reduce_axis("k", 4);
  auto top = f.compute(
      "top", {n}, [&](const lw::Expr& i) { return lw::reduce_max(x(i, k), k); }, "local");
  auto total = f.compute("total", {n}, [&](std::span<const lw::Var> at) {
    return lw::sum(lw::max(x(at[0], k), -x(at[0], k)), k);
  });
  f.result(f.compute("Y", {n}, [&](const lw::Expr& i) {
    return lw::select(top(i) > 0, lw::fma(top(i), gain, total(i)), lw::constant(lw::f32, 0.5));
  }));
  auto cube = f.expand("cube", x, 1, {2, 2});
  auto turned = f.transpose(
      "turned", f.slice("plane", cube, {lw::Slice::at(0), {.min = 0, .extent = 2}, {0, 2}}));
  f.result(f.collapse("flat", f.reshape("row", f.copy("dense", turned), {1, 4}), 0, 1));

  const auto results = lw::interpret(
      f.build(), {lw::Tensor::of<float>({2, 4}, {1, -2, 3, 4, -1, -1, -1, -1}), 2.0F});
  EXPECT_THAT(results[0].to_vector<float>(), ElementsAre(18, 0.5));
  EXPECT_THAT(results[1].to_vector<float>(), ElementsAre(1, 3, -2, 4));
}

/// Y[i] = X[i] + 1 for even i, and otherwise -1.
lw::Function statements() {
  lw::FunctionBuilder f("statements");
  auto x = f.param({.name = "X", .dtype = lw::i32, .shape = {4}, .alignment = 16});
  auto y = f.output("Y", lw::i32, {4});
  auto t = f.temporary("T", lw::i32, {4});
  f.grid({4}, [&](const lw::Expr& i) { f.store(t, {i}, -1); });
  const auto row = [&](const lw::Var& i) {
    f.block("even", [&](lw::BlockBuilder& block) {
      auto vi = block.spatial("vi", 4, i);
      block.reads({{x, {{0, 4}}}});
      block.writes({{t, {{vi, 1}}}});
      auto value = f.let("value", x(vi) + 1);
      f.when(vi % 2 == 0, [&] { f.append(lw::store(t, {vi}, value)); });
    });
  };
  f.loop("i", 4, row, {.kind = lw::LoopKind::parallel});
  f.copy_into(y, t);
  return f.build();
}

std::vector<int32_t> run(const lw::Function& function) {
  const auto y = lw::Tensor::zeros(lw::i32, {4});
  lw::verify(function);
  lw::interpret(function, {lw::Tensor::of<int32_t>({4}, {1, 2, 3, 4}), y});
  return y.to_vector<int32_t>();
}

TEST(Release1Program, IsPrintedAndWalked) {
  const lw::Function function = lw::parse_function(lw::to_text(statements()));
  EXPECT_THAT(run(function), ElementsAre(2, -1, 4, -1));
  EXPECT_TRUE(lw::uses(function.root, function.buffer("X")));

  int stores = 0;
  lw::walk(function.root, [&](const lw::Stmt& stmt) { stores += stmt.as<lw::Store>() ? 1 : 0; });
  EXPECT_EQ(stores, 2);
  EXPECT_THAT(run(lw::simplify(function)), ElementsAre(2, -1, 4, -1));
}

TEST(Release1Program, TakesPassesOfItsUsers) {
  const lw::Pass serial = lw::pattern_pass(
      "serial", {lw::Pattern::on<lw::For>("loop", [](lw::For loop) -> lw::Replacement {
        if (loop.kind != lw::LoopKind::parallel) return std::nullopt;
        loop.kind = lw::LoopKind::serial;
        return loop;
      })});
  std::vector<std::string> seen;
  lw::Pipeline pipeline = lw::Pipeline::lowering(lw::Target::cpu());
  pipeline.insert_after("hoist_guards", serial)
      .verify_each()
      .observe([&](const lw::Pass& pass, const lw::Function&) { seen.push_back(pass.name); });
  lw::PassContext context(lw::Target::cpu());
  const lw::Function lowered = pipeline.run(statements(), context);
  EXPECT_THAT(run(lowered), ElementsAre(2, -1, 4, -1));
  EXPECT_EQ(seen, pipeline.names());
  EXPECT_THAT(seen, testing::IsSupersetOf(
                        {"check_loops", "remove_dead_copies", "expand_copies", "resolve_views",
                         "clear_results", "expand_inits", "place_allocations", "compact_buffers",
                         "remove_blocks", "simplify", "plan_on_chip", "hoist_guards",
                         "split_reductions", "peel_guards", "flatten_buffers", "vectorize_loops",
                         "unroll_loops", "plan_storage", "hoist_indices"}));
}

TEST(Release1Program, ReportsItsMemory) {
  lw::FunctionBuilder f("mirror");
  auto x = f.input("X", lw::f32, {4});
  auto t = f.compute("T", {4}, [&](const lw::Expr& i) { return x(i) * 2; });
  f.output(f.compute("Y", {4}, [&](const lw::Expr& i) { return t(i) + t(3 - i); }));
  const lw::Function function = f.build();
  EXPECT_THAT(lw::to_text(lw::memory_report(function)), testing::HasSubstr("16"));
  const lw::Ownership ownership(function);
  EXPECT_EQ(ownership.owner(x), x);
  EXPECT_TRUE(ownership.lifetime(x));
}

TEST(Release1Analyzer, BoundsProvesAndSimplifies) {
  const lw::Var n("n");
  const lw::Var i("i");
  lw::Analyzer analyzer;
  analyzer.bind(i, {0, n});
  EXPECT_TRUE(analyzer.simplify(lw::min(1, n - i)).is_constant(1));
  EXPECT_EQ(analyzer.congruence(i * 6 + 2).modulus, 6);
  {
    const lw::Analyzer::Frame frame(analyzer);
    analyzer.assume(n <= 10);
    EXPECT_EQ(analyzer.bounds(i / 4).max, 2);
  }
  EXPECT_FALSE(analyzer.proves(i < 10));
  EXPECT_TRUE(analyzer.proves(lw::substitute(n - i, {{i, 0}}) > 0));

  const lw::IntSet evens = lw::IntSet::box({{0, 4}}).image({i}, {i * 2});
  EXPECT_TRUE(evens.bounding_box(analyzer)[0].max.is_constant(6));
}

}  // namespace
