// As much of the CUDA runtime as exported code and its tests use, for one thread and one device.
// A program is built with `-cudart none`, and with its PTX not compressed. As on a GPU, what would
// allocate or wait during a capture fails.

#include <fmt/core.h>

#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "stand_in.h"

namespace loopwright::stand_in {
namespace {

constexpr int kNotAllowedInCapture = 900;
enum CopyKind : int { kHostToDevice = 1, kDeviceToHost = 2 };

using Work = std::vector<std::function<CuResult(CudaStream)>>;
struct Extents {
  unsigned x, y, z;
};

struct Runtime {
  Runtime() {
    CuContext context = nullptr;
    cu.init(0);
    cu.device_primary_ctx_retain(&context, 0);
    cu.ctx_push_current(context);
  }

  /// Makes the call now, or keeps it if its stream is being captured.
  int queue(CudaStream stream, Work::value_type work) {
    if (!captured) return static_cast<int>(work(stream));
    if (stream != capturing) return kNotAllowedInCapture;
    captured->push_back(std::move(work));
    return 0;
  }
  int outside_capture(Callback<CuResult()> action) const {
    return captured ? kNotAllowedInCapture : static_cast<int>(action());
  }

  sim::Driver& cu = simulated();
  std::map<const void*, CuFunction> kernels;
  CudaStream capturing = nullptr;
  std::optional<Work> captured;
};

Runtime& runtime() {
  static auto* const one = new Runtime();
  return *one;
}

CuDevicePtr address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

CuResult copy(void* to, const void* from, size_t bytes, int kind, CudaStream stream) {
  sim::Driver& cu = runtime().cu;
  if (kind == kHostToDevice) return cu.memcpy_htod_async(address_of(to), from, bytes, stream);
  if (kind == kDeviceToHost) return cu.memcpy_dtoh_async(to, address_of(from), bytes, stream);
  return cu.memcpy_dtod_async(address_of(to), address_of(from), bytes, stream);
}

}  // namespace

extern "C" {

/// The wrapper's second word points at a header, whose own second word is the length of the rest.
CuModule __cudaRegisterFatBinary(const char* const* wrapper) {
  uint64_t length = 0;
  std::memcpy(&length, wrapper[1] + 8, sizeof length);
  const std::string_view images(wrapper[1] + 16, length);
  const std::string ptx(images.substr(images.find(".version")));
  CuModule module = nullptr;
  const CuResult result = runtime().cu.module_load_data(&module, ptx.c_str());
  if (result != CuResult::success) fmt::print(stderr, "{}\n", runtime().cu.error_text(result));
  return module;
}

void __cudaRegisterFunction(CuModule module, const void* stub, const char* /*symbol*/,
                            const char* name) {
  runtime().cu.module_get_function(&runtime().kernels[stub], module, name);
}

// nvcc's stubs name these. Only a launch with <<< >>> would need more of them.
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaInitModule() {}
void __cudaPopCallConfiguration() {}
void __cudaGetKernel() {}
void __cudaLaunchKernel() {}

const char* cudaGetErrorString(int error) {
  static std::string kept;
  kept = error == kNotAllowedInCapture ? "not allowed during a capture"
                                       : runtime().cu.error_text(static_cast<CuResult>(error));
  return kept.c_str();
}

int cudaGetDevice(int* device) { return *device = 0; }
int cudaSetDevice(int device) {
  return device == 0 ? 0 : static_cast<int>(CuResult::invalid_device);
}

int cudaGetDriverEntryPoint(const char* name, void** function) {
  *function = driver_function(name);
  return 0;
}
int cudaGetDriverEntryPointByVersion(const char* name, void** function) {
  return cudaGetDriverEntryPoint(name, function);
}

int cudaMalloc(CuDevicePtr* pointer, size_t bytes) {
  return runtime().outside_capture([&] { return runtime().cu.mem_alloc(pointer, bytes); });
}

int cudaFree(CuDevicePtr pointer) {
  return runtime().outside_capture([&] { return runtime().cu.mem_free(pointer); });
}

int cudaMemcpy(void* to, const void* from, size_t bytes, int kind) {
  return runtime().outside_capture([&] { return copy(to, from, bytes, kind, nullptr); });
}

int cudaMemcpyAsync(void* to, const void* from, size_t bytes, int kind, CudaStream stream) {
  return runtime().outside_capture([&] { return copy(to, from, bytes, kind, stream); });
}

int cudaMemsetAsync(void* to, int value, size_t bytes, CudaStream stream) {
  return runtime().queue(stream, [=](CudaStream on) {
    return copy(to, std::string(bytes, static_cast<char>(value)).data(), bytes, kHostToDevice, on);
  });
}

int cudaFuncGetAttributes(void* /*attributes*/, const void* stub) {
  return runtime().outside_capture(
      [&] { return runtime().kernels[stub] != nullptr ? CuResult::success : CuResult::not_found; });
}

int cudaFuncSetAttribute(const void* stub, CuFunctionAttribute attribute, int value) {
  return static_cast<int>(
      runtime().cu.func_set_attribute(runtime().kernels[stub], attribute, value));
}

/// A graph of one node keeps the arguments.
int cudaLaunchKernel(const void* stub, Extents grid, Extents block, void** args, size_t shared,
                     CudaStream stream) {
  sim::Driver& cu = runtime().cu;
  const CuKernelNodeParams launch = {runtime().kernels[stub],
                                     {grid.x, grid.y, grid.z},
                                     {block.x, block.y, block.z},
                                     static_cast<unsigned>(shared),
                                     args};
  CuGraph graph = nullptr;
  CuGraphNode node = nullptr;
  CuGraphExec exec = nullptr;
  cu.graph_create(&graph, 0);
  const CuResult result = cu.graph_add_kernel_node(&node, graph, nullptr, 0, &launch);
  if (result != CuResult::success) return static_cast<int>(result);
  cu.graph_instantiate(&exec, graph, 0);
  return runtime().queue(stream,
                         [exec](CudaStream on) { return runtime().cu.graph_launch(exec, on); });
}

int cudaStreamCreateWithFlags(CudaStream* stream, unsigned flags) {
  return static_cast<int>(runtime().cu.stream_create(stream, flags));
}

int cudaStreamSynchronize(CudaStream stream) {
  return runtime().outside_capture([&] { return runtime().cu.stream_synchronize(stream); });
}

int cudaStreamBeginCapture(CudaStream stream, int /*mode*/) {
  runtime().capturing = stream;
  runtime().captured.emplace();
  return 0;
}

int cudaStreamEndCapture(CudaStream /*stream*/, Work** graph) {
  *graph = new Work(std::exchange(runtime().captured, std::nullopt).value());
  return 0;
}

int cudaGraphInstantiateWithFlags(Work** exec, Work* graph, CuGraphFlags /*flags*/) {
  *exec = graph;
  return 0;
}

int cudaGraphLaunch(const Work* exec, CudaStream stream) {
  for (const auto& work : *exec) {
    if (const int error = runtime().queue(stream, work)) return error;
  }
  return 0;
}

}  // extern "C"

}  // namespace loopwright::stand_in
