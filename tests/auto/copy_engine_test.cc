// Schedules by hand for a scratchpad: what they move, and how their copies overlap with work.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>

#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "ir/text.h"
#include "support/errors.h"
#include "support/run.h"
#include "support/scratchpad.h"

namespace loopwright {
namespace {

Target with_engine() { return Target::cpu().with_copy_engine("spm", {"dma_start", "dma_wait"}); }

/// Tiles of 4 x 6 of a stencil on a padded image, in a scratchpad. `steps` follow.
Function padded_tiles(const std::string& steps = "", const std::string& scope = "spm") {
  Schedule s(parse_function(R"(
@T.prim_func
def f(A: T.Buffer((18, 20), "int32"), C: T.Buffer((18, 20), "int32")):
    P = T.alloc_buffer((20, 22), "int32")
    for i, j in T.grid(20, 22):
        with T.block("P"):
            y, x = T.axis.remap("SS", [i, j])
            P[y, x] = T.if_then_else(y < 1 or y > 18 or x < 1 or x > 20, -7, A[y - 1, x - 1])
    for i, j in T.grid(18, 20):
        with T.block("C"):
            y, x = T.axis.remap("SS", [i, j])
            C[y, x] = P[y, x] * 3 + P[y + 2, x + 2] - P[y + 1, x]
)"));
  s.apply_text("scope = \"" + scope + R"("
y, x = sch.get_loops("C")
yo, yi = sch.split(y, [None, 4])
xo, xi = sch.split(x, [None, 6])
sch.reorder(xo, yo, yi, xi)
sch.compute_at("P", yo)
sch.set_scope("P", 0, scope)
sch.reverse_compute_at(sch.cache_write("C", 0, scope), yo)
)" + steps);
  return s.function();
}

void check_compiled(const Function& function, const Target& target,
                    const CompileOptions& options = {}) {
  const Function plain = *function.unscheduled;
  const Kernel kernel = compile(function, target, options);
  EXPECT_TRUE(kernel.remarks().empty()) << kernel.remarks().front().message;
  Reference(plain, make_arguments(plain, {})).check(kernel);
}

std::string shape_in(const Function& function, const Target& target, const std::string& name) {
  std::string text;
  for (const BufferMemory& buffer : memory_report(function, target).buffers) {
    for (const Expr& extent : buffer.shape)
      text += buffer.declared.name() == name ? to_string(extent) + " " : "";
  }
  return text;
}

TEST(BytesMoved, CountsHalosAndNotPadding) {
  const ScopeMemory tiles = spm_memory(padded_tiles());
  EXPECT_EQ(tiles.bytes_in.as_int(), (18 + 2 * 4) * (20 + 2 * 3) * 4);
  EXPECT_EQ(tiles.bytes_out.as_int(), 18 * 20 * 4);
  const Function sliding = padded_tiles("sch.rolling_buffer('P', 0, yo)");
  EXPECT_EQ(spm_memory(sliding).bytes_in.as_int(), 18 * (20 + 2 * 3) * 4);
  EXPECT_EQ(memory_report(sliding, with_engine()).scopes[0].bytes_in.as_int(),
            18 * (20 + 2 * 3) * 4);
}

TEST(BytesMoved, FollowsAUsersPasses) {
  const Function function = padded_tiles();
  const Target cpu = Target::cpu();
  const MemoryReport whole =
      memory_report(function, cpu, Pipeline::lowering(cpu).remove("compact_buffers"));
  EXPECT_EQ(whole.buffers[0].bytes.as_int(), 20 * 22 * 4);
  EXPECT_EQ(whole.buffers[1].offset, 20 * 22 * 4);

  const Pass widen = {
      "widen", [](const Function& given, PassContext&) {
        std::unordered_map<Buffer, Buffer> wider;
        return given.with_body(
            map_buffers(given.root,
                        [&](const Buffer& buffer) {
                          BufferInfo info = buffer.info();
                          info.shape.back() = 16;
                          return buffer.name() != "P"
                                     ? buffer
                                     : wider.try_emplace(buffer, info).first->second;
                        })
                .as<Block>()
                ->body);
      }};
  const MemoryReport wide =
      memory_report(function, cpu, Pipeline::lowering(cpu).insert_after("simplify", widen));
  EXPECT_EQ(wide.buffers[0].bytes.as_int(), 6 * 16 * 4);
  EXPECT_EQ(wide.scopes[0].peak_bytes.as_int(), (6 * 16 + 4 * 6) * 4);
}

TEST(EdgeTiles, CostNoMemory) {
  const Function parted =
      padded_tiles("sch.loop_partition(yo, [1, 3])\nsch.loop_partition(xo, [1, None])");
  EXPECT_EQ(spm_memory(parted).peak_bytes.as_int(), spm_memory(padded_tiles()).peak_bytes.as_int());
  EXPECT_TRUE(same_results(*parted.unscheduled, lower(parted, Target::cpu())));
}

TEST(SoftwarePipeline, RunsAheadInAnyScope) {
  for (const std::string scope : {"spm", "local", "global", "shared"}) {
    const Function function = padded_tiles("sch.software_pipeline(yo, 3)", scope);
    EXPECT_EQ(shape_in(function, Target::cpu(), "P"), "3 6 8 ") << scope;
    EXPECT_TRUE(same_results(*function.unscheduled, lower(function, Target::cpu())));
  }
}

TEST(SoftwarePipeline, WidensARollingBuffer) {
  const Function function =
      padded_tiles("sch.rolling_buffer('P', 0, yo)\nsch.software_pipeline(yo, 2)");
  EXPECT_EQ(shape_in(function, Target::cpu(), "P"), "10 8 ");
  EXPECT_NO_THROW(check_compiled(function, with_engine()));
}

TEST(SoftwarePipeline, LeavesARingThatReadsWhatWrappedAround) {
  Schedule s(parse_function(R"(
@T.prim_func
def f(A: T.Buffer((8,), "int32"), C: T.Buffer((8,), "int32")):
    R = T.alloc_buffer((2,), "int32", scope="spm")
    for i in range(8):
        R[i % 2] = A[i]
        with T.block("C"):
            C[i] = T.if_then_else(i > 0, R[(i + 1) % 2], 0)
)"));
  EXPECT_TRUE(throws([&] { s.apply_text("sch.software_pipeline(sch.get_loops('C')[0], 2)"); },
                     ErrorCode::refused));
}

TEST(CopyEngine, TakesAHaloAsOneTransfer) {
  int transfers = 0;
  CompileOptions options;
  options.externs.add("dma_wait", [](int32_t) {});
  options.externs.add("dma_start",
                      [&](int32_t, char* to, const char* from, int64_t bytes, int64_t rows,
                          int64_t to_row, int64_t from_row, int64_t planes, int64_t, int64_t) {
                        EXPECT_EQ(planes, 1);
                        for (int64_t row = 0; row < rows; ++row)
                          std::memcpy(to + row * to_row, from + row * from_row, bytes);
                        ++transfers;
                      });
  EXPECT_NO_THROW(check_compiled(padded_tiles(), with_engine(), options));
  EXPECT_EQ(transfers, 2 * 5 * 4);
}

TEST(CopyEngine, ShowsEachMissingWaitOnTheHost) {
  const Function function = padded_tiles("sch.software_pipeline(yo, 2)");
  EXPECT_EQ(shape_in(function, with_engine(), "C_spm"), "2 4 6 ");
  EXPECT_NO_THROW(check_compiled(function, with_engine()));
  for (int dropped = 0; dropped < 3; ++dropped) {
    const Pass drop = {"drop", [dropped](const Function& given, PassContext&) {
                         int seen = 0;
                         return given.with_body(rewrite(given.body(), [&](const Stmt& stmt) {
                           const Evaluate* call = stmt.as<Evaluate>();
                           const bool waits = call && call->value.op() == Op::call_extern &&
                                              call->value.name() == "dma_wait";
                           return waits && seen++ == dropped ? Body() : Body{stmt};
                         }));
                       }};
    const CompileOptions options = {
        .pipeline = Pipeline::lowering(with_engine()).insert_after("pipeline_copies", drop)};
    EXPECT_TRUE(
        throws([&] { check_compiled(function, with_engine(), options); }, ErrorCode::check_failed))
        << dropped;
  }
}

TEST(CopyEngine, NeedsAnOnChipScopeAndNamesOfC) {
  EXPECT_TRUE(throws(
      [] {
        return Target::cpu().with_copy_engine("global", {"a", "b"});
      },
      ErrorCode::invalid_argument));
  EXPECT_TRUE(throws(
      [] {
        return Target::cpu().with_copy_engine("spm", {"a()", "b"});
      },
      ErrorCode::invalid_argument, {"\"a()\""}));
}

}  // namespace
}  // namespace loopwright
