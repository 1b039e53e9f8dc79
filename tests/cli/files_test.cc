#include <filesystem>

#include "runtime/npy.h"
#include "workspace.h"

namespace loopwright {
namespace {

constexpr const char* kScatter = R"(
@T.prim_func
def main(X: T.Buffer((2,), "float32"), At: T.Buffer((2,), "int32"), Y: T.Buffer((4096,), "float32"),
         Total: T.Buffer((1,), "float32")):
    t = T.alloc_buffer((2,), "float32", scope="spm.fast")
    for i in range(2):
        t[i] = X[i]
        Y[At[i]] = t[i]
        Total[0] += t[i]
)";

class Files : public testing::Test {
 protected:
  Files() {
    work_.write("p.py", kScatter);
    work_.write("steps.py", "pass\n");
    work_.write("main.c", "// Mine.\n");
    save_npy(work_.path("x.npy"), Tensor::of<float>({2}, {1, 2}));
  }
  Outcome on_cpu(std::vector<std::string> words) const {
    words.emplace_back("--target=cpu");
    return work_.run(words);
  }

  Workspace work_;
};

TEST_F(Files, DataThatIsReadMustBeGivenOnceAnyIs) {
  EXPECT_TRUE(ends(on_cpu({"run", "p.py"}), 0));
  for (const char* command : {"run", "bench", "tune"}) {
    EXPECT_TRUE(ends(on_cpu({command, "p.py", "--in", "X=x.npy"}), 1,
                     {"At, Total are read", "--in At=random --in Total=random"}));
  }
  EXPECT_TRUE(ends(on_cpu({"run", "p.py", "--in", "Z=random"}), 1, {"Z"}));
  EXPECT_TRUE(ends(on_cpu({"run", "p.py", "--in=X=x.npy", "--in=At=random", "--in=Total=zeros",
                           "--out=Y=y.npy", "--check"}),
                   0, {"Total: float32[1] = [3]", "check passed"}));
  const std::vector<float> y = load_npy(work_.path("y.npy")).to_vector<float>();
  EXPECT_EQ(std::count(y.begin(), y.end(), 0.0F), 4094);
}

TEST_F(Files, NoOutputReplacesASourceOrAnotherOutput) {
  namespace fs = std::filesystem;
  fs::create_symlink("p.py", work_.path("link.py"));
  fs::create_symlink("new.npy", work_.path("dangling.npy"));
  fs::create_directory_symlink(".", work_.path("here"));
  work_.write("01-simplify.py", kScatter);
  for (const std::vector<std::string>& words : std::vector<std::vector<std::string>>{
           {"emit", "p.py", "-o", "./p.py"},
           {"emit", "link.py", "-o", "here/p.py"},
           {"emit", "-", "-o", ".in"},
           {"emit", "p.py", "--schedule=steps.py", "-o", "steps.py"},
           {"emit", "p.py", "--intrinsics=01-simplify.py", "-o", "01-simplify.py"},
           {"export", "p.py", "--link=main.c", "--name=mine", "--link=mine.c", "-o", "here"},
           {"tune", "p.py", "--schedule=steps.py", "-o", "here/steps.py"},
           {"show", "01-simplify.py", "--passes=simplify", "--dump=."},
           {"run", "p.py", "--out=Y=link.py"},
           {"run", "p.py", "--link=main.c", "--out=Y=main.c"},
           {"run", "p.py", "--out=Y=here/new.npy", "--out=Total=dangling.npy"},
           {"run", "p.py", "--out=Y=-", "--out=Total=-"},
       }) {
    work_.write("mine.c", "// Mine too.\n");
    EXPECT_TRUE(ends(on_cpu(words), 1, {"would replace"})) << testing::PrintToString(words);
  }
  EXPECT_TRUE(ends(work_.run({"sim", "p.py", "--kernel=k", "--grid=1", "--block=1",
                              "--arg=x.npy:a.npy", "--arg=x.npy:./a.npy"}),
                   1, {"would replace"}));
  EXPECT_EQ(work_.read("p.py"), kScatter);
  EXPECT_TRUE(ends(on_cpu({"run", "p.py", "--out=Y=/dev/null", "--out=Total=/dev/null"}), 0));
  EXPECT_TRUE(ends(on_cpu({"run", "p.py", "--in=X=x.npy", "--in=At=random", "--in=Total=zeros",
                           "--out=X=x.npy"}),
                   0));
}

TEST_F(Files, NoOutputReplacesAHeaderOfALinkedSource) {
  constexpr const char* kMine = "// Mine.\n";
  std::filesystem::create_directory(work_.path("src"));
  work_.write("src/mine.h", kMine);
  work_.write("src/outer.h", "#pragma once\n#include \"outer.h\"\n#include \"../src/mine.h\"\n");
  const auto exported = [&](const std::string& source, const char* name) {
    return work_.run({"export", "p.py", "--link=src/" + source, "--name", name, "-o", "src",
                      source.ends_with(".cu") ? "--target=cuda" : "--target=cpu"});
  };
  for (const auto& [source, text] : std::vector<std::pair<std::string, std::string>>{
           {"direct.c", "#include \"mine.h\"\n"},
           {"nested.c", "#include \"outer.h\"\n"},
           {"computed.c", "#define HEADER \"mine.h\"\n#include HEADER\n"},
           {"skipped.c", "#ifdef DEBUG\n#include \"mine.h\"\n#endif\n"},
           {"device.cu", "#include <cuda_fp16.h>\n#include \"outer.h\"\n"}}) {
    SCOPED_TRACE(source);
    work_.write("src/" + source, text);
    EXPECT_TRUE(ends(exported(source, "mine"), 1, {"would replace src/" + source + "'s header"}));
    EXPECT_TRUE(ends(exported(source, "other"), 0));
  }
  for (const std::vector<std::string>& words : std::vector<std::vector<std::string>>{
           {"emit", "p.py", "--link=src/nested.c", "-o", "src/mine.h"},
           {"tune", "p.py", "--link=src/nested.c", "-o", "src/mine.h"},
           {"run", "p.py", "--link=src/nested.c", "--out=Y=src/mine.h"}}) {
    EXPECT_TRUE(ends(on_cpu(words), 1, {"would replace"})) << words[0];
  }
  EXPECT_TRUE(ends(work_.run({"sim", "src/device.cu", "--kernel=k", "--grid=1", "--block=1",
                              "--arg=x.npy:src/mine.h"}),
                   1, {"would replace"}));
  EXPECT_EQ(work_.read("src/mine.h"), kMine);
  EXPECT_FALSE(std::filesystem::exists(work_.path("src/mine.c")));
}

TEST_F(Files, ASignalDuringAWriteLeavesTheOldFileAndNoOther) {
  std::filesystem::create_directory(work_.path("saved"));
  work_.write("saved/y.npy", "old");
  const char* script =
      R"(cd "$0"; ulimit -c 0; ulimit -f 4; "$1" run p.py --target=interp --out Y=saved/y.npy)";
  EXPECT_FALSE(
      run_process({"/bin/sh", "-c", script, work_.path(""), LOOPWRIGHT_COMMAND}).succeeded);
  EXPECT_EQ(work_.read("saved/y.npy"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(work_.path("saved")), {}), 1);
}

TEST_F(Files, AnEmptyScheduleIsAnErrorAndAnEmptyTraceReplays) {
  for (const char* text : {"", "\xEF\xBB\xBF \r\n# To do.\n"}) {
    work_.write("empty.py", text);
    EXPECT_TRUE(ends(on_cpu({"show", "p.py", "--schedule=empty.py"}), 1, {"empty.py", "is empty"}));
  }
  work_.write("trace.py", on_cpu({"show", "p.py", "--trace"}).out);
  EXPECT_TRUE(ends(on_cpu({"show", "p.py", "--schedule=trace.py"}), 0));
}

TEST_F(Files, ACapacityNeedsItsScope) {
  for (const char* capacity : {"spm=64", "spm.fast=64", "shared=64"})
    EXPECT_TRUE(ends(on_cpu({"memory", "p.py", "--capacity", capacity}), 0)) << capacity;
  for (const char* capacity : {"smp=64", "spm.slow=64", "shard=64"}) {
    EXPECT_TRUE(ends(on_cpu({"memory", "p.py", "--capacity", capacity}), 1,
                     {capacity, "shared, spm, spm.fast"}));
  }
}

}  // namespace
}  // namespace loopwright
