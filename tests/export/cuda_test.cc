// Exported CUDA, built by nvcc and called as a server would, with the simulator for its runtime.

#include <gmock/gmock.h>

#include <filesystem>

#include "auto/auto_schedule.h"
#include "ir/builder.h"
#include "ir/operators.h"
#include "support/environment.h"
#include "support/exported.h"
#include "support/gpu_workloads.h"
#include "support/run.h"

namespace loopwright {
namespace {

constexpr const char* kServerHeader = R"(#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include "f.h"
#define OK(call) if (call) { printf("line %d: %s", __LINE__, f_error()); exit(0); }
#define FAILS(status, call) if (call == status) printf("%s\n", f_error())
static cudaStream_t stream;
static void* room(size_t bytes) {
  void* device;
  OK(cudaMalloc(&device, bytes));
  return device;
}
static void* upload(void* to, const void* from, size_t bytes) {
  OK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream));
  return to;
}
static void download(void* to, const void* from, size_t bytes) {
  OK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream) || cudaStreamSynchronize(stream));
}
#define ON_DEVICE(array) upload(room(sizeof array), array, sizeof array)
)";

/// Runs on the simulator, and on the GPU if there is one.
class ExportedCuda : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
#ifndef LOOPWRIGHT_STAND_IN
    GTEST_SKIP() << "a build with a sanitizer has no stand-in for the runtime";
#else
    library_ = LOOPWRIGHT_STAND_IN;
#endif
    nvcc_ = find_program("nvcc") ? find_program("nvcc") : find_program("/usr/local/cuda/bin/nvcc");
    if (!nvcc_) GTEST_SKIP() << "nvcc is not installed";
    if (!is_simulated() && !CudaDevice::available()) GTEST_SKIP() << "no GPU answers";
  }

  static bool is_simulated() { return std::string_view(GetParam()) == "sim"; }
  static Target target_or(const char* simulated = "sm_80") {
    return is_simulated() ? Target::sim(simulated) : Target::cuda();
  }

  /// What `program` prints. Building it must give no warning.
  std::string run(const std::vector<ExportedFile>& files, const std::string& program,
                  const Target& target = target_or()) {
    write_files(folder_, files);
    write_file(folder_ / "main.c", program);
    const std::string arch = "compute_" + target.arch().substr(std::size("sm"));
    EXPECT_EQ(output_of_command({*nvcc_, "-gencode", fmt::format("arch={0},code={0}", arch),
                                 "-Xfatbin", "-compress=false", "-Xcompiler", "-Wall,-Wextra", "-c",
                                 folder_ / "f.cu", "-o", folder_ / "f.o"}),
              "");
    if (!is_simulated() && std::getenv("LOOPWRIGHT_STAND_IN") == nullptr) {
      output_of_command(
          {*nvcc_, "-w", folder_ / "main.c", folder_ / "f.o", "-o", folder_ / "main"});
      return output_of_command({folder_ / "main"});
    }
    const std::filesystem::path toolkit =
        std::filesystem::canonical(*nvcc_).parent_path().parent_path();
    output_of_command({"cc", "-w", "-DSTAND_IN", "-I" + (toolkit / "include").string(),
                       folder_ / "main.c", folder_ / "f.o", library_, "-lstdc++", "-pthread",
                       "-Wl,-rpath," + library_.parent_path().string(), "-o", folder_ / "main"});
    const ScopedVariable card("LOOPWRIGHT_STAND_IN", std::to_string(target.compute_capability()));
    return output_of_command({folder_ / "main"});
  }

  std::string serve(const std::vector<ExportedFile>& files, const std::string& body) {
    return run(files, kServerHeader + ("int main(void) {\n  OK(cudaStreamCreateWithFlags(&stream, "
                                       "cudaStreamNonBlocking));" +
                                       body + "\n}\n"));
  }

  TemporaryFolder folder_;

 private:
  std::optional<std::string> nvcc_;
  std::filesystem::path library_;
};

Function embedding_layer() {
  return parse_function(R"(@T.prim_func
def f(at: T.handle, gain: T.float32, y: T.handle):
    n = T.int32()
    At = T.match_buffer(at, (n,), "int32")
    Y = T.match_buffer(y, (n,), "float32")
    K = T.allocate_const([1, 2, 4, 8], "float32", [4])
    A = T.alloc_buffer((n, 100), "float32")
    B = T.alloc_buffer((n, 50), "float32")
    C = T.alloc_buffer((n, 25), "float32")
    R = T.alloc_buffer((n,), "float32")
    for i, j in T.grid(n, 100):
        A[i, j] = K[At[i]] * gain
    for i, j in T.grid(n, 50):
        B[i, j] = A[i, j] + A[i, 99 - j]
    for i, j in T.grid(n, 25):
        C[i, j] = B[i, j] + B[n - 1 - i, 49 - j]
    for i in range(n):
        R[i] = C[i, 0] + C[i, 24]
    for i in range(n):
        Y[i] = R[i] + B[i, 0]
    return R
)",
                        "layer.py");
}

TEST_P(ExportedCuda, ACapturedCallIsReplayedOnNewData) {
  const std::string printed =
      serve(export_source(embedding_layer(), target_or(), "", {}, ExportedConstants::in_file), R"(
  int32_t at[] = {0, 1, 3}, later[] = {2, 2, 0}, far[] = {0, 4, 0};
  float y[3], r[3], *result;
  void *storage, *d_at = ON_DEVICE(at), *d_y = room(sizeof y);
  const int64_t bytes = f_workspace_bytes(1, 3);
  void* workspace = room(bytes);
  printf("%d %d\n", (int)bytes, (int)f_workspace_bytes(1, -1));
  FAILS(2, f_prepare());
  OK(f_load(")" + folder_ / "f.weights" + R"("));
  FAILS(2, f_enqueue(d_at, 1, d_y, 3, &result, workspace, bytes, stream));
  OK(f_prepare());
  FAILS(2, f_enqueue(d_at, 1, d_y, 3, &result, workspace, bytes - 1, stream));
  FAILS(2, f_enqueue(d_at, 1, d_at, 3, &result, workspace, bytes, stream));
  FAILS(2, f_enqueue((int32_t*)d_at + 1, 1, d_y, 2, &result, workspace, bytes, stream));

  cudaGraph_t graph;
  cudaGraphExec_t exec;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
#ifdef STAND_IN
  OK(f(at, 1, y, 3, &result, &storage) != 1);  // It allocates. On a GPU that would end the capture.
#endif
  OK(f_enqueue(d_at, 0.5f, d_y, 3, &result, workspace, bytes, stream));
  OK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiateWithFlags(&exec, graph, 0));
  const int32_t* inputs[] = {at, far, later};
  for (int call = 0; call < 3; ++call) {
    upload(d_at, inputs[call], sizeof at);
    OK(cudaGraphLaunch(exec, stream));
    if (f_finish(workspace, stream) == 3) {
      printf("%.11s\n", f_error());
      continue;
    }
    download(y, d_y, sizeof y);
    download(r, result, sizeof r);
    printf("%g %g %g %g\n", y[0], y[1], y[2], r[2]);
  }
  OK(f(later, 0.5f, y, 3, &result, &storage));
  printf("%g %g %g %g\n", y[0], y[1], y[2], result[2]);
  f_free(storage);)");
  // The record, A and B. C and R then take the place of A.
  EXPECT_EQ(printed, R"(2304 -1
call f_load first
call f_prepare first
the workspace needs 2304 bytes, at a multiple of 256
Y is written, and overlaps At
the address of At must be a multiple of 16
19 10 26 18
layer.py:12
14 20 11 10
14 20 11 10
)");
}

TEST_P(ExportedCuda, AScheduledMatmulIsRightThroughBothFunctions) {
  const Sizes sizes = {{"m", 130}, {"n", 128}, {"k", 192}};
  const Function function = specialize(workloads::half_matmul(), {{"n", 128}, {"k", 192}});
  const Target target = target_or("sm_90a");
  const Function fast = auto_schedule(function, target, {{"m", 4096}}).function();
  const std::vector<ExportedFile> files = export_source(fast, target, "f");
  EXPECT_EQ(files[1].text.find("rt->tensor_map(") != std::string::npos,
            target.gpu_machine()->has_wgmma());
  ExportedCall call(function, seeded_arguments(function, sizes), sizes);
  const std::string program = kServerHeader + std::string(R"(#include <string.h>
static int both(void* a, void* b, void* c, int64_t m) {
  static uint16_t queued[130 * 128];
  OK(f_prepare() || cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  void *d_c = room(sizeof queued), *workspace = room(f_workspace_bytes(m) + 1);
  OK(f_enqueue(upload(room(m * 192 * 2), a, m * 192 * 2), upload(room(192 * 128 * 2), b, 192 * 128 * 2),
               d_c, m, workspace, f_workspace_bytes(m), stream));
  download(queued, d_c, sizeof queued);
  OK(f(a, b, c, m) || memcmp(c, queued, sizeof queued));
  return 0;
}
#define f both
)") + call.source();
  EXPECT_TRUE(same_outputs(run_seeded(function, {{"m", 130}}),
                           outputs_of(function, call.after(run(files, program, target)), {})));
}

TEST_P(ExportedCuda, ArraysWithStridesAreUsedInPlace) {
  const Function function = parse_function(R"(@T.prim_func
def f(x: T.handle, Y: T.Buffer((2, 4), "float32")):
    pitch = T.int32()
    X = T.match_buffer(x, (2, 4), "float32", strides=[pitch, 1])
    for i in T.thread_binding(2, thread="threadIdx.x"):
        for j in T.vectorized(4):
            Y[i, j] = T.call_extern("float32", "negated", X[i, j])
)");
  const Externs externs =
      Externs().link_source("__device__ float negated(float x) { return -x; }\n", "negated.cu");
  EXPECT_EQ(serve(export_source(function, target_or(), "", {.externs = externs}), R"(
  float x[] = {1, 2, 3, 4, 0, 5, 6, 7, 8}, y[8];
  void* d_y = room(sizeof y);
  OK(f_enqueue(ON_DEVICE(x), d_y, 5, 0, 0, stream));
  download(y, d_y, sizeof y);
  printf("%d %g %g", (int)f_workspace_bytes(5), y[3], y[4]);)"),
            "0 -4 -5");
}

INSTANTIATE_TEST_SUITE_P(Gpu, ExportedCuda, testing::Values("sim", "cuda"),
                         [](const auto& test) { return std::string(test.param); });

TEST(ExportedCudaHeader, SaysWhyAFunctionThatWaitsCannotBeQueued) {
  const Function function = parse_function(R"(@T.prim_func
def f(N: T.Buffer((1,), "int32"), Y: T.Buffer((4096,), "float32")):
    for step in range(N[0]):
        for i in range(4096):
            Y[i] = Y[i] * 2
        Y[0] = Y[4095]
)");
  const std::string header = export_source(function, Target::sim("sm_90a"))[0].text;
  EXPECT_THAT(header, testing::HasSubstr("nvcc -gencode arch=compute_90a,code=sm_90a"));
  EXPECT_THAT(header, testing::HasSubstr("There is no f_enqueue: the host has to wait"));
  EXPECT_THAT(header, testing::Not(testing::HasSubstr("f_workspace_bytes")));
}

}  // namespace
}  // namespace loopwright
