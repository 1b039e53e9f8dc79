#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "runtime/npy.h"
#include "runtime/nvrtc.h"
#include "workspace.h"

namespace loopwright {
namespace {

constexpr std::string_view kScaleKernel = R"(.version 8.0
.target sm_80
.address_size 64
.entry scale(.param .u64 x, .param .f32 factor, .param .u64 unused) {
  .reg .f32 v, f; .reg .b64 at;
  ld.param.u64 at, [x];
  ld.param.f32 f, [factor];
  mad.wide.u32 at, %tid.x, 4, at;
  ld.global.f32 v, [at];
  mul.f32 v, v, f;
  st.global.f32 [at], v;
})";

class SimCommand : public testing::Test {
 protected:
  SimCommand() {
    work.write("scale.ptx", kScaleKernel);
    save_npy(work.path("x.npy"), Tensor::of<float>({2, 2}, {1, 2, 3, 4}));
  }

  Outcome scale(const std::string& file, const std::string& grid, const std::string& block,
                const std::string& factor = "f32=0.5",
                const std::string& flag = "--shared=0") const {
    return work.run({"sim", file, "--kernel", "scale", "--grid", grid, "--block=" + block, "--arg",
                     "x.npy:y:1.npy", "--arg", factor, "--arg=null", flag});
  }
  std::vector<float> result() const { return load_npy(work.path("y:1.npy")).to_vector<float>(); }

  Workspace work;
};

TEST_F(SimCommand, SavesTheResultAndCounts) {
  EXPECT_TRUE(ends(scale("scale.ptx", "1", "3,1"), 0, {"no fault"}));
  EXPECT_THAT(result(), testing::ElementsAre(0.5, 1, 1.5, 4));
  EXPECT_TRUE(ends(scale("scale.ptx", "1", "3", "float32=2", "--counts"), 0, {"scale.ptx:9"}));
  const auto counts = nlohmann::json::parse(scale("scale.ptx", "1", "3", "f32=1", "--json").out);
  EXPECT_EQ(counts["total"]["global_loads"]["bytes_used"], 12);
  EXPECT_EQ(counts["lines"][0]["line"], 4);
}

TEST_F(SimCommand, AFaultIsAFailedCheckAndSavesNothing) {
  EXPECT_TRUE(ends(scale("scale.ptx", "1", "5"), 1, {"out of bounds", "x.npy", "scale.ptx:9"}));
  EXPECT_TRUE(ends(scale("scale.ptx", "1,2", "4"), 1, {"race", "block (0, 1, 0)"}));
  EXPECT_TRUE(ends(scale("scale.ptx", "1", "4", "f32=1", "--max-steps=3"), 1, {"step budget"}));
  EXPECT_ANY_THROW(result());
}

TEST_F(SimCommand, TellsWrongUsageFromBadInput) {
  EXPECT_TRUE(ends(scale("scale.ptx", "1,1,1,1", "4"), 2, {"--grid"}));
  EXPECT_TRUE(ends(scale("scale.ptx", "1", "four"), 2, {"--block"}));
  for (const char* factor : {"f32=x", "q32=1", "i8=128", "u32=-1", "x.npy:"}) {
    EXPECT_TRUE(ends(scale("scale.ptx", "1", "4", factor), 2, {factor}));
  }
  EXPECT_TRUE(ends(scale("scale.ptx", "1", "4", "i32=1"), 1, {"argument 2 is int32"}));
  EXPECT_TRUE(ends(scale("scale.ptx", "0", "4"), 1, {"grid"}));
  EXPECT_TRUE(ends(scale("scale.ptx", "1", "4", "gone.npy"), 1, {"gone.npy"}));
  EXPECT_TRUE(ends(scale("x.npy", "1", "4"), 1, {"x.npy:1"}));
}

TEST_F(SimCommand, PassesTensorMapsAndLaunchesClusters) {
  // Each block copies the row that its rank names to the other row of the output.
  work.write("swap.ptx", R"(.version 8.0
.target sm_90
.address_size 64
.entry swap(.param .align 64 .b8 from[128], .param .align 64 .b8 to[128]) {
  .shared .align 128 .b8 tile[16]; .shared .b64 bar;
  .reg .b64 map; .reg .b32 row; .reg .pred done;
  mov.u32 row, %cluster_ctarank;
  mbarrier.init.shared.b64 [bar], 1;
  mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
  cvta.param.u64 map, from;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [map, {0, row}], [bar];
  L: mbarrier.try_wait.parity.shared.b64 done, [bar], 0;
  @!done bra L;
  xor.b32 row, row, 1;
  cvta.param.u64 map, to;
  cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [map, {0, row}], [tile];
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
})");
  save_npy(work.path("x.npy"), Tensor::of<float>({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}));
  const auto swap = [&](const std::string& box, const std::string& cluster) {
    return work.run({"sim", "swap.ptx", "--kernel=swap", "--grid=2", "--block=1", "--arch=sm_90",
                     "--cluster=" + cluster, "--arg=x.npy@" + box, "--arg=x.npy:y:1.npy@1x4/0"});
  };
  EXPECT_TRUE(ends(swap("1x4", "2"), 0, {"no fault", "2 sectors loaded, 2 stored"}));
  EXPECT_THAT(result(), testing::ElementsAre(5, 6, 7, 8, 1, 2, 3, 4));
  EXPECT_TRUE(ends(swap("1x4", "1"), 1, {"race", "swap.ptx:16"}));
  EXPECT_TRUE(ends(swap("1x3", "2"), 1, {"argument 1", "12 bytes"}));
  EXPECT_TRUE(ends(swap("1x", "2"), 2, {"x.npy@1x"}));
}

TEST_F(SimCommand, CompilesCudaWithItsHeaders) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  work.write("body.h", "#define BODY x[threadIdx.x] *= factor\n");
  const std::string kernel =
      "#include \"body.h\"\n__global__ void scale(float* x, float factor, int*) { BODY; }\n";
  work.write("a.cu", kernel);
  EXPECT_TRUE(ends(scale("a.cu", "1", "4"), 0));
  EXPECT_THAT(result(), testing::ElementsAre(0.5, 1, 1.5, 2));

  if (!find_program("nvcc")) GTEST_SKIP() << "host code needs nvcc";
  work.write("$(b).cu", "#include <cstdio>\n" + kernel + "int main() { std::puts(\"host\"); }\n");
  EXPECT_TRUE(ends(scale("$(b).cu", "1", "5"), 1, {"out of bounds", "$(b).cu:3"}));
}

}  // namespace
}  // namespace loopwright
