// Every primitive of release 1.0: through C++, and as that release stored them.

#include <gtest/gtest.h>
#include <loopwright/loopwright.h>

namespace lw = loopwright;

namespace {

const std::string kSamples = "tests/compat/1.0/";

void reshape_loops(lw::Schedule& s) {
  s.work_on("loops");
  auto [i, j] = s.loops<2>(s.get_block("B"));
  const auto rows = s.split(i, s.sample_perfect_tile(i, 2, 16, {2, 2}));
  const auto columns = s.split(j, s.sample_partitioned_tile(j, 2, 1, 2, {2, 4}), true, false);
  s.reorder(columns[0], rows[1]);
  s.parallel(s.fuse(rows[0], columns[0]));
  s.unroll(rows[1]);
  const auto parts = s.loop_partition(columns[1], {2, lw::kRest});
  s.vectorize(parts[0]);
  s.annotate(parts[1], "depth", s.sample_categorical({4, 8}, {0.5, 0.5}, 1));
  s.annotate(parts[1], "note", lw::Attribute::list({1, "two"}));
  s.unannotate(parts[1], "note");

  s.work_on("iterators");
  s.reorder_block_iter_var("B", {1, 0});
  s.transform_block_layout("B", [](const lw::Expr& a, const lw::Expr& b) { return a * 4 + b; });
  auto [block, thread] = s.split(s.get_loops("B")[0], {lw::kRest, 8});
  s.bind(block, lw::Thread::block_x);
  s.bind(thread, lw::Thread::thread_x);
  s.add_unit_loop("B");

  s.work_on("sized");
  s.version({"A"}, s.function().size("n") <= 64);
}

void add_caches(lw::Schedule& s) {
  s.work_on("cached");
  s.cache_read("C", "A", "shared");
  s.cache_write("C", 0, "local");

  s.work_on("cached_at");
  const lw::LoopRef row = s.get_loops("C")[0];
  s.read_at(row, "C", 0, "local");
  s.write_at(row, "C", 0, "local");

  s.work_on("reindexed");
  const lw::IndexMap turned = [](const lw::Expr& a, const lw::Expr& b) { return std::array{b, a}; };
  s.reindex("B", lw::BufferRef::read(0));
  s.reindex_cache_read("B", 0, "shared", turned);
  s.reindex_cache_write("B", 0, "local", turned);

  s.work_on("scan");
  s.cache_inplace("A", 0, "local");
  s.cache_index("A", "global");

  s.work_on("staged");
  s.software_pipeline(s.get_loops("B")[0], 3);
  s.swizzle("S", 0, 3, 2, 3);
}

void move_blocks(lw::Schedule& s) {
  s.work_on("stages");
  s.compute_at("B", s.sample_compute_location("B", -1));
  s.compute_inline(s.get_producers("C")[0]);
  s.reverse_compute_inline(s.get_output_blocks()[0]);
  auto [tile, element] = s.split(s.get_loops("D")[0], 4);
  s.compute_at("C", tile, false, -1);
  s.rolling_buffer("C", 0);
  s.reverse_compute_at(s.get_consumers("D")[0], tile);

  s.work_on("pair");
  s.set_scope("B", 0, "shared");
  s.storage_align("B", 0, 0, 8, 1);
  s.unsafe_set_dtype("B", 0, lw::f16);
  s.merge(s.get_child_loops("root"));

  s.work_on("biased");
  s.fuse_reduction_epilogue("B", "C");
}

void change_layouts(lw::Schedule& s) {
  s.work_on("factored");
  const lw::BlockRef partial = s.rfactor(s.split(s.get_loops("C")[1], 4)[1], 1);
  s.decompose_reduction(partial, s.get_loops(partial)[0]);

  s.work_on("padded");
  s.pad_einsum("C", {1, 3});

  s.work_on("layouts");
  s.transform_layout(
      "B", lw::BufferRef::write(0),
      [](const lw::Expr& a, const lw::Expr& b) {
        return std::array{b / 3, a, b % 3};
      },
      0.0);
  s.blockize(s.get_child_blocks("root"));

  s.work_on("border");
  s.decompose_padding("P", s.get_loops("P")[0]);

  s.work_on("tensorized");
  s.tensorize(s.blockize(s.get_loops("B")[1]), "twice");

  s.work_on("trusted");
  s.annotate_buffer_access("B", 0, lw::BufferRef::Side::read,
                           [](const lw::Expr& a, const lw::Expr& b) {
                             return std::array{a, a + 1, b, b + 1};
                           });
  s.unsafe_hide_buffer_access("B", lw::BufferRef::Side::read, {0});
  s.enter_postproc();
}

lw::Schedule unscheduled() { return lw::Schedule(lw::load_module(kSamples + "subjects.tir"), 7); }

lw::Schedule with_every_step() {
  lw::Schedule s = unscheduled();
  s.seed(1);
  reshape_loops(s);
  add_caches(s);
  move_blocks(s);
  change_layouts(s);
  return s;
}

TEST(Release1Schedule, EveryStepKeepsTheResult) {
  const lw::Schedule scheduled = with_every_step();
  for (const lw::Function& function : scheduled.module().functions) {
    SCOPED_TRACE(function.name);
    lw::Schedule s = scheduled.copy();
    s.work_on(function.name);
    const auto arguments = lw::make_arguments(
        function, {.sizes = function.sizes.empty() ? lw::Sizes{} : lw::Sizes{{"n", 70}}});
    EXPECT_NO_THROW(
        lw::Reference(s.reference(), arguments).check(lw::compile(function, lw::Target::interp())));
  }
}

TEST(Release1Schedule, StoredTracesReplay) {
  const lw::Schedule expected = with_every_step();
  for (const char* file : {"steps.schedule", "steps.json"}) {
    lw::Schedule s = unscheduled();
    s.apply_file(kSamples + file);
    EXPECT_EQ(lw::to_text(s.module()), lw::to_text(expected.module())) << file;
    EXPECT_EQ(s.trace().steps.size(), expected.trace().steps.size()) << file;
  }
}

TEST(Release1Schedule, TracesReplayFromText) {
  lw::Schedule s = unscheduled();
  const lw::LoopRef j = s.get_loops("B")[1];
  s.split(j, s.sample_perfect_tile(j, 2, 16, {2, 4}));
  EXPECT_NE(s.describe_steps().find("split"), std::string::npos);

  lw::Schedule other = unscheduled();
  other.apply_text(lw::to_json(s.trace()));
  other.apply_text("sch.unroll(sch.get_loops('B')[2])");
  const lw::For inner = other.get(other.loops<3>("B")[2]);
  EXPECT_TRUE(inner.range.extent.is_constant(4));
  EXPECT_EQ(inner.kind, lw::LoopKind::unrolled);
}

}  // namespace
