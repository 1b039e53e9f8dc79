#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "runtime/cpu/c_compiler.h"
#include "runtime/nvrtc.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/environment.h"

namespace loopwright {
namespace {

/// A cache of its own, and a compiler that counts its runs.
class CachedHeaders : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!find_program(GetParam())) GTEST_SKIP() << "it is not installed";
    put("runs", "");
    put("compiler",
        "#!/bin/sh\necho >>'" + folder_ / "runs" + "'\nexec " + GetParam() + " \"$@\"\n");
    ::chmod((folder_ / "compiler").c_str(), 0700);
  }

  void put(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(folder_ / name).parent_path());
    write_file(folder_ / name, text);
  }
  void define(const std::string& header, int level) const {
    put(header, "#define LEVEL " + std::to_string(level) + "\n");
  }
  CSource source(const std::string& head, const std::string& name = "own/level") const {
    return {head + "\nint " + name.substr(name.find('/') + 1) + "(void) { return LEVEL; }\n",
            folder_ / (name + ".c")};
  }
  int level(const std::string& head) const {
    return load_library(compile_library({source(head)})).find<int (*)()>("level")();
  }
  size_t runs() const { return read_file(folder_ / "runs").size(); }

  TemporaryFolder folder_;
  ScopedVariable cache_{"LOOPWRIGHT_CACHE_DIR", folder_ / "cache"};
  ScopedVariable compiler_{"LOOPWRIGHT_CC", folder_ / "compiler"};
  ScopedVariable path_{"CPATH", folder_ / "first" + ":" + folder_ / "second $#"};
};

TEST_P(CachedHeaders, AnEditIsSeenAndAHitRunsNoCompiler) {
  put("second $#/outer.h", "#include <stdint.h>\n#include \"inner.h\"\n");
  int value = 0;
  for (const char* head : {"#include <outer.h>", "#define H <outer.h>\n#include H"}) {
    for (int edit = 0; edit < 2; ++edit) {
      define("second $#/inner.h", ++value);
      EXPECT_EQ(level(head), value) << head;
    }
    const size_t before = runs();
    EXPECT_EQ(level(head), value);
    EXPECT_EQ(runs(), before) << head;
  }
}

TEST_P(CachedHeaders, ANewHeaderThatHidesAnotherIsSeen) {
  const std::string head = "#define H \"sub/k.h\"\n#include H";
  const ScopedVariable system("C_INCLUDE_PATH", folder_ / "third");
  int value = 0;
  for (const std::string place : {"third", "second $#", "first", "own"}) {
    define(place + "/sub/k.h", ++value);
    EXPECT_EQ(level(head), value) << place;
  }
  std::filesystem::remove(folder_ / "own/sub/k.h");
  EXPECT_EQ(level(head), value - 1);
}

TEST_P(CachedHeaders, AHeaderThatWasOnlyLookedForIsSeen) {
  const std::string head =
      "#if __has_include(<k.h>)\n#define LEVEL 2\n#else\n#define LEVEL 1\n#endif";
  EXPECT_EQ(level(head), 1);
  put("first/k.h", "");
  EXPECT_EQ(level(head), 2);
}

TEST_P(CachedHeaders, TheEnvironmentIsSeen) {
  for (const int value : {1, 2}) {
    define(std::to_string(value) + "/k.h", value);
    const ScopedVariable system("C_INCLUDE_PATH", folder_ / std::to_string(value));
    EXPECT_EQ(level("#include <k.h>"), value);
  }
}

TEST_P(CachedHeaders, EachSourceReadsTheHeadersBesideIt) {
  define("a/k.h", 1);
  define("b/k.h", 2);
  const SharedLibrary library = load_library(
      compile_library({source("#include \"k.h\"", "a/one"), source("#include \"k.h\"", "b/two")}));
  EXPECT_EQ(library.find<int (*)()>("one")(), 1);
  EXPECT_EQ(library.find<int (*)()>("two")(), 2);
}

TEST(CachedCuda, AnEditOfAHeaderIsSeen) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  const TemporaryFolder folder;
  const ScopedVariable cache("LOOPWRIGHT_CACHE_DIR", folder / "cache");
  const std::string header = folder / "k.h";
  for (const std::string& head : {"#include <" + header + ">", "# include\"" + header + "\"",
                                  "#define H \"" + header + "\"\n#include H"}) {
    for (const std::string level : {"70001", "70002"}) {
      write_file(header, "#define LEVEL " + level + "\n");
      const std::string source = head + "\n__global__ void k(int* y) { *y = LEVEL; }";
      EXPECT_NE(compile_cuda(source, {.cache = true}).image.find(level), std::string::npos) << head;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Compilers, CachedHeaders, testing::Values("gcc", "clang"),
                         [](const auto& given) { return std::string(given.param); });

}  // namespace
}  // namespace loopwright
