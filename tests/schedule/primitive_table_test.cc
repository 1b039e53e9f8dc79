#include "schedule/harness.h"
#include "schedule/primitive.h"

namespace loopwright {
namespace {

/// Each row needs the one above it.
Function falling_rows() {
  return program(R"(
def f(X: T.Buffer((9, 8), "int32")):
    for row, column in T.grid(8, 8):
        with T.block("X"):
            i, j = T.axis.remap("SS", [row, column])
            X[i + 1, j] = X[i, j] + 1
)");
}

/// Adds a primitive that edits a loop and proves nothing, unless an earlier test run has.
void add_loop_edit(const std::string& name, void (*edit)(Call&, For&)) {
  for (const Primitive* known : all_primitives()) {
    if (known->name == name) return;
  }
  add_primitive({.name = name,
                 .aliases = {name + "_alias"},
                 .summary = "For a test.",
                 .parameters = {{"loop", ValueKind::loop}, {"amount", ValueKind::integer, 2}},
                 .run = [edit](Call& call) {
                   const Path path = call.loop("loop");
                   For loop = *path.back().as<For>();
                   edit(call, loop);
                   call.replace(path, {path.back().with(std::move(loop))});
                 }});
}

TEST(PrimitiveTable, ListsDeclarations) {
  const std::vector<const Primitive*> all = all_primitives();
  EXPECT_GT(all.size(), 50);
  for (const Primitive* primitive : all) {
    EXPECT_EQ(&find_primitive(primitive->name), primitive);
    EXPECT_TRUE(primitive->summary.ends_with('.')) << primitive->name;
  }
  const Primitive& split = find_primitive("split");
  EXPECT_TRUE(split.built_in);
  EXPECT_EQ(split.result, ValueKind::loops);
  EXPECT_EQ(split.parameters[1].kind, ValueKind::factors);
  EXPECT_EQ(split.parameters[2].fallback->describe(), "True");
  EXPECT_EQ(find_primitive("get_sblock").name, "get_block");
}

TEST(PrimitiveTable, ACallByNameIsTheMethod) {
  Schedule typed(falling_rows());
  const auto [outer, inner] = typed.split(typed.get_loops("X")[1], 4);
  typed.fuse(outer, inner);

  Schedule named(falling_rows());
  const LoopRef column = named.call("get_loops", {"X"}).items<LoopRef>()[1];
  const Value parts = named.call("split", {column}, {{"factors", Value::List{Value(), 4}}});
  named.call("fuse", *parts.as<Value::List>());
  EXPECT_EQ(to_text(named.trace()), to_text(typed.trace()));
  EXPECT_TRUE(throws([&] { parts.items<BlockRef>(); }, ErrorCode::invalid_argument, {"list"}));
}

TEST(PrimitiveTable, ChecksEveryArgumentAgainstItsKind) {
  Schedule schedule(falling_rows());
  const Value no_kind = Value::List{schedule.get_loops("X")[0], "X", 1.5};
  for (const Primitive* primitive : all_primitives()) {
    if (primitive->parameters.empty()) continue;
    const Parameter& first = primitive->parameters[0];
    EXPECT_TRUE(throws(
        [&] { schedule.call(primitive->name, Value::List(primitive->parameters.size(), no_kind)); },
        ErrorCode::invalid_argument, {primitive->name, first.name, to_string(first.kind)}));
  }
  // The step itself never reads this one.
  EXPECT_TRUE(refused(falling_rows(), "sch.blockize(sch.get_loops('X')[1], 'yes')",
                      {"`preserve_unit_iters` must be True or False"},
                      ErrorCode::invalid_argument));
}

TEST(AddedPrimitive, IsTracedPrintedAndReplayed) {
  add_loop_edit("tag",
                [](Call& call, For& loop) { loop.annotations.set("tag", call.integer("amount")); });
  const std::string steps = "row, column = sch.get_loops('X')\nsch.tag(row)\nsch.tag(column, 5)";
  EXPECT_THAT(accepted(falling_rows(), steps), testing::HasSubstr("{\"tag\": 5}"));
  const Schedule schedule = scheduled(falling_rows(), steps);
  EXPECT_THAT(to_text(schedule.trace()), testing::HasSubstr("sch.tag_alias(loop=l0, amount=2)"));
  EXPECT_THAT(schedule.describe_steps(), testing::HasSubstr("steps.py:3"));
  EXPECT_FALSE(find_primitive("tag").built_in);
}

TEST(AddedPrimitive, MayNotBreakALoop) {
  add_loop_edit("hurry", [](Call&, For& loop) { loop.kind = LoopKind::parallel; });
  accepted(falling_rows(), "sch.hurry(sch.get_loops('X')[1])");
  EXPECT_TRUE(refused(falling_rows(), "sch.hurry(sch.get_loops('X')[0])\nsch.get_loops('X')",
                      {"hurry(row)", "steps.py:1", "parallel loop row depend"}));
  Schedule schedule(falling_rows());
  EXPECT_TRUE(throws([&] { schedule.call("hurry", {schedule.get_loops("X")[0]}); },
                     ErrorCode::refused, {"hurry(row)"}));
}

TEST(AddedPrimitive, MustGiveWhatItDeclaresAndAValidProgram) {
  add_loop_edit("unbind", [](Call&, For& loop) { loop.var = Var("other"); });
  add_loop_edit("overrun", [](Call&, For& loop) { loop.range.extent = 100; });
  add_loop_edit("answer", [](Call& call, For& loop) { call.result = LoopRef(loop.var); });
  add_loop_edit("widen", [](Call& call, For&) { call.function.params.emplace_back(Var("more")); });
  const std::pair<std::string, const char*> faults[] = {{"unbind", "row"},
                                                        {"overrun", "domain"},
                                                        {"answer", "declares None"},
                                                        {"widen", "signature"}};
  for (const auto& [name, words] : faults) {
    EXPECT_TRUE(refused(falling_rows(), "sch." + name + "(sch.get_loops('X')[0])",
                        {name + "(row)", words}, ErrorCode::invalid_program));
  }
}

TEST(AddedPrimitive, NeedsASoundDeclaration) {
  const auto nothing = [](Call&) {};
  const std::pair<Primitive, const char*> faults[] = {
      {{.name = "split", .run = nothing}, "taken"},
      {{.name = "mine", .aliases = {"get_sblock"}, .run = nothing}, "taken"},
      {{.name = "seed", .run = nothing}, "taken"},
      {{.name = "a b", .run = nothing}, "cannot be named"},
      {{.name = "mine"}, "no function"},
      {{.name = "mine", .result = ValueKind::text, .run = nothing}, "a result"},
      {{.name = "mine", .parameters = {{"n", ValueKind::integer, "two"}}, .run = nothing},
       "default"},
      {{.name = "mine", .parameters = {{"*n", ValueKind::integer}}, .run = nothing}, "starred"},
      {{.name = "mine",
        .parameters = {{"n", ValueKind::integer}, {"n", ValueKind::flag}},
        .run = nothing},
       "twice"}};
  for (const auto& fault : faults) {
    EXPECT_TRUE(
        throws([&] { add_primitive(fault.first); }, ErrorCode::invalid_argument, {fault.second}));
  }
  EXPECT_THROW(find_primitive("mine"), Error);
}

}  // namespace
}  // namespace loopwright
