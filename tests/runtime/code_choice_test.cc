#include "runtime/cuda/code_choice.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

namespace loopwright {
namespace {

const NvrtcRelease kNvrtc118 = {11080, {70, 75, 80, 86, 89, 90}};
const NvrtcRelease kNvrtc124 = {12040, {70, 75, 80, 86, 89, 90}};
const NvrtcRelease kNvrtc130 = {13000, {75, 80, 86, 89, 90, 100, 120}};

std::string choices_for(const CodeConsumer& consumer, const std::vector<NvrtcRelease>& releases) {
  std::string text;
  for (const NvrtcOptions& choice : code_choices(consumer, releases)) {
    text += fmt::format("{} {}{} {}; ", choice.cubin ? "cubin" : "PTX", choice.compute_capability,
                        choice.suffix == 0 ? "" : "a", choice.release);
  }
  return text.empty() ? no_code_choice(consumer, releases).message() : text;
}

TEST(CodeChoice, ACubinNeedsTheDriversMajorReleaseAndPtxItsMinorToo) {
  EXPECT_EQ(choices_for({80, 0, 12040}, {kNvrtc130, kNvrtc124}), "cubin 80 12040; PTX 80 12040; ");
  EXPECT_EQ(choices_for({80, 0, 12000}, {kNvrtc130, kNvrtc124}), "cubin 80 12040; ");
  EXPECT_THAT(choices_for({80, 0, 12080}, {kNvrtc130}),
              testing::HasSubstr("NVRTC 13.0 is newer than the driver, which is for CUDA 12.8"));
}

TEST(CodeChoice, TheReleaseThatKnowsTheDeviceBestComesFirst) {
  EXPECT_EQ(choices_for({120, 0, 13000}, {kNvrtc124, kNvrtc130}),
            "cubin 120 13000; PTX 120 13000; PTX 90 12040; ");
  EXPECT_EQ(choices_for({90, 'a', 12040}, {kNvrtc118, kNvrtc124}),
            "cubin 90a 12040; PTX 90a 12040; cubin 90 11080; PTX 90 11080; ");
  EXPECT_EQ(choices_for({70, 0, 13000}, {kNvrtc130, kNvrtc124}), "cubin 70 12040; PTX 70 12040; ");
  EXPECT_THAT(choices_for({70, 0, 13000}, {kNvrtc130}),
              testing::HasSubstr("sm_70: NVRTC 13.0 no longer compiles for it"));
}

}  // namespace
}  // namespace loopwright
