// The command on cards that this machine lacks, through the driver of tests/stand_in.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "cli/workspace.h"
#include "runtime/nvrtc.h"
#include "runtime/os/shared_library.h"
#include "support/environment.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

class Cards : public testing::Test {
 protected:
  void SetUp() override {
#ifdef LOOPWRIGHT_STAND_IN
    const char* path = std::getenv("LD_LIBRARY_PATH");
    driver_.emplace("LD_LIBRARY_PATH", LOOPWRIGHT_STAND_IN + (path ? std::string(":") + path : ""));
#else
    GTEST_SKIP() << "a build with a sanitizer has no stand-in for the driver";
#endif
    if (!nvrtc_available() || nvrtc_releases()[0].version / 1000 != 13)
      GTEST_SKIP() << "NVRTC 13 is not installed";
    work_.write("p.py", R"(@T.prim_func
def matmul(A: T.Buffer((128, 64), "float16"), B: T.Buffer((128, 64), "float16"), C: T.Buffer((128, 128), "float32")):
    for i, j, r in T.grid(128, 128, 64):
        with T.block("C"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            with T.init():
                C[vi, vj] = 0
            C[vi, vj] += T.Cast("float32", A[vi, vr]) * T.Cast("float32", B[vj, vr])
)");
  }

  /// `card` is the compute capability, the multiprocessors and the driver's version.
  Outcome on(const std::string& card, std::vector<std::string> arguments) const {
    const ScopedVariable described("LOOPWRIGHT_STAND_IN", card);
    arguments.insert(arguments.begin() + 1, {"p.py", "--schedule=auto"});
    return work_.run(arguments);
  }

  /// The installed NVRTC, made to say that it is 12.4 and knows nothing after sm_90.
  std::string older_nvrtc() const {
    work_.write("old.c", R"(static const int known[] = {70, 75, 80, 86, 89, 90};
int nvrtcVersion(int* major, int* minor) { *major = 12, *minor = 4; return 0; }
int nvrtcGetNumSupportedArchs(int* count) { *count = 6; return 0; }
int nvrtcGetSupportedArchs(int* all) { for (int i = 0; i < 6; ++i) all[i] = known[i]; return 0; }
)");
    std::filesystem::create_directory(work_.path("lib64"));
    const std::string library = work_.path("lib64/libnvrtc.so.12");
    const std::filesystem::path real = installed_nvrtc();
    const ProcessResult built = run_process(
        {*find_program("cc"), "-shared", "-fPIC", work_.path("old.c"), "-Wl,--no-as-needed", real,
         "-Wl,-rpath," + real.parent_path().string(), "-o", library});
    EXPECT_TRUE(built.succeeded) << built.output;
    return library;
  }

  static std::string installed_nvrtc() {
    const char* home = std::getenv("CUDA_HOME");
    const SharedLibrary by_name("libnvrtc.so.13");
    if (by_name.loaded()) return by_name.file_of("nvrtcVersion");
    return fmt::format("{}/lib64/libnvrtc.so.13", home != nullptr ? home : "/usr/local/cuda");
  }

  Workspace work_;

 private:
  const ScopedVariable log_{"LOOPWRIGHT_STAND_IN_LOG", "1"};
  std::optional<ScopedVariable> driver_;
};

TEST_F(Cards, EachGetsItsOwnCodeWithTensorCoresAndThenPtx) {
  for (const std::string arch : {"75", "80", "89", "90a", "120"}) {
    const std::string card = fmt::format("{} 4 13000", std::stoi(arch));
    const Outcome ran = on(card, {"run", "--target=cuda", "--check"});
    EXPECT_TRUE(ends(ran, 0, {"on cuda:sm_" + arch + " ", "check passed"}));
    EXPECT_EQ(ran.err,
              fmt::format("given a cubin for sm_{}\ngiven PTX for sm_{}\n", std::stoi(arch), arch));
    EXPECT_TRUE(ends(on(card, {"emit", "--target=cuda"}), 0, {"mma"}));
  }
}

TEST_F(Cards, CodeForAnotherIsLoweredAgain) {
  for (const auto& [card, named, fitted] : {std::tuple("75", "sm_80", "sm_75"),
                                            {"120", "sm_90a", "sm_90"},
                                            {"89", "sm_90a", "sm_89"}}) {
    const Outcome ran = on(card, {"run", fmt::format("--target=cuda:{}", named), "--check"});
    EXPECT_TRUE(ends(ran, 0, {"check passed"}));
    EXPECT_THAT(ran.err, HasSubstr(fmt::format("lowered for {},", fitted)));
  }
}

TEST_F(Cards, TheDriverSaysHowManyMultiprocessorsThereAre) {
  for (const char* target : {"--target=cuda", "--target=cuda:sm_86"}) {
    EXPECT_TRUE(ends(on("86 1", {"show", target, "--explain"}), 0, {"tiles of 128 x 128"}));
    EXPECT_TRUE(ends(on("86 82", {"show", target, "--explain"}), 0, {"tiles of 64 x 64"}));
  }
}

TEST_F(Cards, OneThatNvrtcDoesNotKnowGetsPtx) {
  const ScopedVariable nvrtc("LOOPWRIGHT_NVRTC", older_nvrtc());
  const Outcome ran = on("120 4 13000", {"run", "--check"});
  EXPECT_TRUE(ends(ran, 0, {"Stand-in (sm_120)", "check passed"}));
  EXPECT_THAT(ran.err, HasSubstr("given PTX for sm_90\n"));
  EXPECT_THAT(ran.err, Not(HasSubstr("cubin")));
}

TEST_F(Cards, AnOlderDriverGetsAnOlderNvrtcOrElseTheCpuRuns) {
  {
    const ScopedVariable only("LOOPWRIGHT_NVRTC", installed_nvrtc());
    EXPECT_TRUE(ends(on("80 4 12040", {"run", "--target=cuda"}), 1,
                     {"is newer than the driver, which is for CUDA 12.4"}));
    EXPECT_TRUE(ends(on("80 4 12040", {"run"}), 0, {"on cpu"}));
  }
  older_nvrtc();
  const ScopedVariable home("CUDA_PATH", work_.path(""));
  EXPECT_TRUE(ends(on("80 4 12040", {"run", "--check"}), 0, {"Stand-in", "check passed"}));
}

TEST_F(Cards, WithNoNvrtcTheCpuRuns) {
  const ScopedVariable none("LOOPWRIGHT_NVRTC", "/no/libnvrtc.so");
  EXPECT_TRUE(ends(on("80", {"run"}), 0, {"on cpu"}));
  EXPECT_TRUE(ends(on("80", {"run", "--target=cuda"}), 1, {"NVRTC", "was not found"}));
}

#ifdef __x86_64__
TEST_F(Cards, NvrtcFindsItsBuiltinsOffTheLoadersPath) {
  const ScopedVariable nvrtc("LOOPWRIGHT_NVRTC", installed_nvrtc());
  const ScopedVariable path("LD_LIBRARY_PATH", "");
  const ScopedVariable cache("LOOPWRIGHT_CACHE_DIR", work_.path("cache"));
  const ProcessResult ran =
      run_process({"/lib64/ld-linux-x86-64.so.2", "--inhibit-cache", LOOPWRIGHT_COMMAND, "run",
                   work_.path("p.py"), "--target=sim"});
  EXPECT_TRUE(ran.succeeded) << ran.output;
}
#endif

}  // namespace
}  // namespace loopwright
