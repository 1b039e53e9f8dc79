// What `auto` makes of a capacity, and the page that draws it.

#include "support/scratchpad.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "auto/memory_page.h"
#include "codegen/arguments.h"
#include "codegen/export.h"
#include "codegen/reference.h"
#include "ir/text.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/errors.h"
#include "support/run.h"
#include "support/workloads.h"

namespace loopwright {
namespace {

using testing::HasSubstr;

/// The schedule, once it has been seen to fit, to replay, to touch main memory only in plain
/// copies, and to keep the result at each of `calls`.
Function fitted(const Function& function, int64_t capacity,
                const std::vector<Sizes>& calls = {{}}) {
  Schedule schedule(function);
  const std::string plan = to_text(auto_schedule(schedule, with_spm(capacity), calls[0]));
  SCOPED_TRACE(plan);
  EXPECT_NO_THROW(memory_report(schedule.function(), with_spm(capacity)));
  Schedule replayed(function);
  replayed.apply_text(to_text(schedule.trace()));
  EXPECT_EQ(to_text(replayed.function()), to_text(schedule.function()));
  walk(schedule.function().root, [](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr) return;
    const std::vector<Buffer> buffers = used_buffers(stmt);
    const auto outside =
        std::ranges::count_if(buffers, [](const Buffer& b) { return b.scope() != "spm"; });
    EXPECT_LE(outside, store->value.op() == Op::load ? 1 : 0) << store->buffer.name();
  });
  for (const Sizes& sizes : calls)
    EXPECT_TRUE(same_results(function, lower(schedule.function(), with_spm(capacity)), sizes));
  return schedule.function();
}

double traffic_ratio(const Function& scheduled) {
  return static_cast<double>(bytes_moved(spm_memory(scheduled))) /
         static_cast<double>(parameter_bytes(scheduled));
}

TEST(Scratchpad, MovesLittleMoreThanTheParametersOfANetwork) {
  const Function network = residual_network(96, 16);
  EXPECT_EQ(traffic_ratio(auto_schedule(network, with_spm(64 << 10)).function()), 1);
  EXPECT_LT(traffic_ratio(auto_schedule(network, with_spm(16 << 10)).function()), 1.1);
}

TEST(Scratchpad, KeepsTheResultsOfNetworksWithBranchesAndStrides) {
  for (const int64_t capacity : {100, 500}) fitted(residual_network(10, 2), capacity);
  fitted(strided_network(9, 2, 1), 300);
}

TEST(Scratchpad, KeepsValuesBetweenGroupsWhoseWeightsDoNotFitTogether) {
  Int8Layers n;
  const Function layers =
      n.ending_in(n.conv(n.conv(n.conv(n.f.input("X", i8, {3, 3, 32}), 32, 1), 32, 1), 32, 1));
  EXPECT_EQ(traffic_ratio(fitted(layers, 800)), 1);
}

TEST(Scratchpad, IsWithinFivePercentOfTheBestSchedule) {
  for (const Function& function : {plain_product(6, 6, 5), two_stencils(6, 6, 1)}) {
    const BestSchedules best(function, {1, 3, 6});
    ASSERT_GT(best.count(), 100U);
    for (const int64_t capacity : {112, 160, 256, 400}) {
      const auto moved = static_cast<double>(bytes_moved(spm_memory(fitted(function, capacity))));
      EXPECT_LE(moved, 1.05 * static_cast<double>(best.within(capacity)))
          << function.name << capacity;
    }
  }
}

TEST(Scratchpad, PrefersASquareTileOfSumsToAPanelThatFits) {
  // Tiles of 256 x 171 read one operand twice and the other three times.
  EXPECT_EQ(
      traffic_ratio(auto_schedule(plain_product(512, 512, 512), with_spm(256 << 10)).function()),
      2);
}

TEST(Scratchpad, RepeatsNoWorkWhereThereIsRoom) {
  Schedule schedule(two_stencils(40, 40, 2));
  EXPECT_THAT(to_text(auto_schedule(schedule, with_spm(3000))),
              HasSubstr(" 0.0% of the work repeated"));
}

TEST(Scratchpad, GivesTheLeastCapacityThatFits) {
  for (const Function& function :
       {residual_network(6, 2), two_stencils(5, 5, 1), plain_product(3, 4, 5)}) {
    Schedule schedule(function);
    int64_t least = 0;
    try {
      auto_schedule(schedule, with_spm(8));
    } catch (const Error& error) {
      least = std::stoll(error.help().substr(error.help().find("spm=") + 4));
    }
    ASSERT_GT(least, 8);
    EXPECT_TRUE(schedule.trace().steps.empty());
    fitted(function, least);
    EXPECT_TRUE(throws([&] { auto_schedule(schedule, with_spm(least - 1)); }, ErrorCode::limit,
                       {"at least " + std::to_string(least)}));
  }
}

TEST(Scratchpad, FitsAtEverySize) {
  fitted(workloads::dense_relu(), 512,
         {{{"m", 9}, {"n", 7}, {"k", 12}}, {{"m", 20}, {"n", 1}, {"k", 40}}});
  fitted(workloads::softmax(), 256, {{{"m", 3}, {"n", 10}}, {{"m", 2}, {"n", 100}}});
}

TEST(Scratchpad, StagesUpdatesScansAndScatters) {
  fitted(parse_function(R"(
@T.prim_func
def odd(A: T.Buffer((12, 40), "int32"), B: T.Buffer((40, 9), "int32"), C: T.Buffer((12, 9), "int32"),
        S: T.Buffer((12, 40), "int32"), H: T.Buffer((8,), "int32")):
    for i, j, k in T.grid(12, 9, 40):
        C[i, j] = C[i, j] + A[i, k] * B[k, j]
    for i, j in T.grid(12, 9):
        C[i, j] = T.max(C[i, j], 0)
    for i, k in T.grid(12, 40):
        S[i, k] = A[i, k] + T.if_then_else(k > 0, S[i, k - 1], 0)
    for i, k in T.grid(12, 40):
        H[A[i, k] % 8] = H[A[i, k] % 8] + 1
)"),
         600);
}

TEST(Scratchpad, GathersWhatNoBoxWouldHold) {
  FunctionBuilder f("gathers");
  const Buffer table = f.input("T", i32, {500, 4});
  const Buffer picks = f.input("I", i32, {1, 12});
  f.output(f.compute("Y", {1, 12, 4}, [&](Expr b, Expr i, Expr j) {
    return table(to_index(picks(b, i)) % 500, j) - table(i + 400, j);
  }));
  EXPECT_EQ(bytes_moved(spm_memory(fitted(f.build(), 256))), (12 + 3 * 12 * 4) * 4);
}

/// From X to O, both `side` by `side`, with the temporaries a and b. A stage is its loops' extents,
/// and a statement in y, x and perhaps r.
Function on_squares(int side, const std::vector<std::pair<std::string, std::string>>& stages) {
  const std::string type = fmt::format(R"(({0}, {0}), "int32")", side);
  std::string text = fmt::format(R"(@T.prim_func
def f(X: T.Buffer({0}), O: T.Buffer({0})):
    a = T.alloc_buffer({0})
    b = T.alloc_buffer({0})
)",
                                 type);
  for (const auto& [extents, statement] : stages) {
    text += fmt::format("    for y, x{} in T.grid({}):\n        {}\n",
                        std::ranges::count(extents, ',') > 1 ? ", r" : "", extents, statement);
  }
  return parse_function(text);
}

int64_t moved_in(const Function& function, int64_t capacity) {
  return bytes_moved(spm_memory(fitted(function, capacity)));
}

TEST(Scratchpad, KeepsATemporaryThatSeveralStagesWrite) {
  const Function in_turns = on_squares(12, {{"12, 12", "a[y, x] = X[T.max(y - 1, 0), x] + X[y, x]"},
                                            {"12, 12", "b[y, x] = a[T.max(y - 1, 0), x] * a[y, x]"},
                                            {"12, 12", "a[y, x] = b[y, T.max(x - 1, 0)] - b[y, x]"},
                                            {"12, 12", "O[y, x] = a[y, 11 - x] + a[y, x]"}});
  const Function in_place =
      on_squares(12, {{"12, 12", "a[y, x] = X[y, x] - 3"},
                      {"12, 12", "a[y, x] = T.max(a[y, x], 0)"},
                      {"12, 12", "O[y, x] = a[T.max(y - 1, 0), x] + a[y, x]"}});
  const Function in_parts =
      on_squares(12, {{"6, 12", "a[2 * y, x] = X[y, x] + 1"},
                      {"6, 12", "a[2 * y + 1, x] = X[y + 6, x] * 2"},
                      {"12, 12", "O[y, x] = a[T.max(y - 1, 0), x] + a[y, x]"}});
  for (const Function& function : {in_turns, in_place, in_parts}) {
    EXPECT_EQ(moved_in(function, 1600), 2 * 12 * 12 * 4);
    fitted(function, 300);
  }
}

TEST(Scratchpad, TilesAStoreAtAnOffsetOrAStride) {
  for (const std::string place : {"y + 1, x + 3", "y + 1, 2 * x + 1", "19 - 2 * x, y"}) {
    const Function function =
        on_squares(20, {{"20, 20", "a[y, x] = X[y, x] * 2"},
                        {"10, 8", "O[" + place + "] = a[y, x] + a[y, 7 - x]"}});
    EXPECT_EQ(moved_in(function, 200), 2 * 10 * 8 * 4) << place;
  }
}

TEST(Scratchpad, PartsTheLoadsOfAnInputThatCrossUnlessItFitsWhole) {
  const int64_t bytes = int64_t{16} * 16 * 4;
  const Function symmetric = on_squares(16, {{"16, 16", "O[y, x] = X[y, x] + X[x, y]"}});
  EXPECT_EQ(moved_in(symmetric, 200), 3 * bytes);
  EXPECT_EQ(moved_in(symmetric, bytes + 200), 2 * bytes);
  const Function padded = on_squares(
      16, {{"16, 16", "O[y, x] = T.if_then_else(y > 0 and x > 0, X[y - 1, x - 1], 0) + X[0, 0]"}});
  EXPECT_LE(moved_in(padded, 200), 2 * bytes);
  const Function squared = on_squares(
      16, {{"16, 16", "O[y, x] = 0"}, {"16, 16, 16", "O[y, x] = O[y, x] + X[y, r] * X[r, x]"}});
  // Tiles of 8 x 8 read each operand twice.
  EXPECT_LE(moved_in(squared, 512), 5 * bytes);
}

TEST(Scratchpad, NamesAGatherAfterItsScope) {
  const Function flipped = on_squares(16, {{"16, 16", "O[y, x] = X[y, x] + X[15 - y, 15 - x]"}});
  EXPECT_THAT(to_text(fitted(flipped, 200)), testing::Not(HasSubstr("global")));
}

TEST(Scratchpad, AParameterMayHaveTheNameOfAMacroOfTheHeader) {
  FunctionBuilder f("f");
  const Buffer a = f.input("F_SPM_BYTES", i32, {8});
  const Buffer b = f.input("F_SPM_ALIGNMENT", i32, {8});
  f.output(f.compute("LOOPWRIGHT_EXPORT_f", {8}, [&](Expr i) { return a(i) + b(i); }));
  const std::string header = export_freestanding(fitted(f.build(), 200))[0].text;
  EXPECT_THAT(header, HasSubstr("#define F_SPM_BYTES "));
  EXPECT_THAT(header, HasSubstr("int f(const int32_t* F_SPM_BYTES_1, const int32_t* "
                                "F_SPM_ALIGNMENT_1, int32_t* LOOPWRIGHT_EXPORT_f_1, "));
}

TEST(Scratchpad, RefusesWhatItCannotMove) {
  const Function function = parse_function(R"(
@T.prim_func
def f(A: T.Buffer((8,), "int32")):
    T.call_extern("void", "touch", A.access_ptr("rw"))
)");
  EXPECT_TRUE(throws([&] { return auto_schedule(function, with_spm(64)); }, ErrorCode::unsupported,
                     {"in no block"}));
}

TEST(Scratchpad, OverlapsCopiesWithWorkOnACopyEngine) {
  for (const Function& function : {residual_network(24, 4), plain_product(40, 36, 50)}) {
    const Target target = with_spm(4000).with_copy_engine("spm", {"dma_start", "dma_wait"});
    const Schedule schedule = auto_schedule(function, target);
    EXPECT_THAT(to_text(schedule.trace()), HasSubstr("software_pipeline"));
    const Kernel kernel = compile(schedule.function(), target);
    EXPECT_TRUE(kernel.remarks().empty()) << kernel.remarks().front().message;
    EXPECT_NO_THROW(Reference(function, make_arguments(function, {})).check(kernel));
  }
}

TEST(MemoryPage, DrawsAScopeThatIsTooSmall) {
  const Function scheduled = auto_schedule(two_stencils(20, 20, 1), with_spm(900)).function();
  EXPECT_THAT(memory_page(scheduled, with_spm(100)), HasSubstr("capacity: 100 bytes"));
  EXPECT_THAT(memory_page(workloads::softmax()), HasSubstr("sizes that are not given"));
}

TEST(MemoryPage, ShowsItsPicturesInABrowserAndNamesAsText) {
  const std::string browser = "/usr/bin/chromium";
  if (!std::filesystem::exists(browser)) GTEST_SKIP() << "no chromium";
  const std::string name = R"(</title></svg><img src=x onerror="a">&lt;')";
  FunctionBuilder f("stencil");
  const Buffer a = f.input("A", i32, {34, 32});
  const Buffer b = f.compute(
      name, {34, 32}, [&](Expr y, Expr x) { return a(y, x) * 3; }, "spm");
  f.output(f.compute("C", {32, 32}, [&](Expr y, Expr x) { return b(y, x) + b(y + 2, x); }));
  Schedule s(f.build());
  const LoopRef tiles = s.split(s.get_loops("C")[0], 4)[0];
  s.compute_at(name, tiles);
  s.compute_at(s.cache_read(name, "A", "spm"), tiles);

  // The page allows no script, so another one holds it in a frame and reports on it.
  const TemporaryFolder folder;
  write_file(folder / "page.html", memory_page(s.function(), with_spm(2048)));
  write_file(folder / "outer.html", R"(<iframe src="page.html" width="1000" onload="
    const page = this.contentDocument, all = (wanted) => [...page.querySelectorAll(wanted)];
    const drawn = (wanted) => all(wanted).filter((e) => e.getBoundingClientRect().width > 0).length;
    const top = (e) => e.getBoundingClientRect().top;
    const below = all('#addresses rect').every((e) => top(e) > top(all('#addresses path.limit')[0]));
    document.body.textContent = [
      'boxes ' + drawn('#addresses rect'), 'below ' + below, 'cards ' + drawn('#tiles figure'),
      'chips ' + drawn('#loops .chip'), 'curve ' + drawn('#traffic polyline'),
      'foreign ' + all('img, script, link, [src], [href]').length,
      all('#tiles figcaption')[1].innerText.replaceAll('\n', '|')].join('; ');"></iframe>)");
  const std::string shown =
      run_process({browser, "--headless", "--no-sandbox", "--disable-gpu",
                   "--disable-background-networking", "--disable-component-update",
                   "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND",
                   "--allow-file-access-from-files", "--user-data-dir=" + folder / "profile",
                   "--dump-dom", "file://" + folder / "outer.html"})
          .output;
  EXPECT_THAT(shown, HasSubstr("boxes 2; below true; cards 3; chips 2; curve 1; foreign 0; "
                               "&lt;/title&gt;&lt;/svg&gt;&lt;img src=x onerror=\"a\"&gt;&amp;lt;'"
                               "|6 × 32|halo 2, 0|computed 1.41×"));
}

}  // namespace
}  // namespace loopwright
