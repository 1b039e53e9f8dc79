#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "runtime/callback.h"
#include "runtime/cuda/cuda_driver.h"
#include "sim/device/device.h"

namespace loopwright::sim {

/// The driver API over a Device. It refuses whatever the real driver would, and handles are
/// numbers that are never reused, so that a stale one is always noticed.
class Driver final : public CudaDriver {
 public:
  explicit Driver(SimulatorOptions options) : device_(std::move(options)) {}
  static Driver& of(const Simulator& simulator) { return *simulator.driver_; }

  CuResult init(unsigned flags) override;
  CuResult driver_get_version(int* version) override;
  CuResult device_get_count(int* count) override;
  CuResult device_get(CuDevice* device, int ordinal) override;
  CuResult device_get_name(char* name, int length, CuDevice device) override;
  CuResult device_get_attribute(int* value, CuDeviceAttribute attribute, CuDevice device) override;
  CuResult mem_pool_create(CuMemPool* pool, const CuMemPoolProps* properties) override;
  CuResult mem_pool_destroy(CuMemPool pool) override;
  CuResult mem_pool_set_attribute(CuMemPool pool, CuMemPoolAttribute attribute,
                                  void* value) override;
  CuResult device_primary_ctx_retain(CuContext* context, CuDevice device) override;
  CuResult device_primary_ctx_release(CuDevice device) override;
  CuResult ctx_push_current(CuContext context) override;
  CuResult ctx_pop_current(CuContext* context) override;
  CuResult ctx_synchronize() override;
  CuResult module_load_data(CuModule* module, const void* image) override;
  CuResult module_unload(CuModule module) override;
  CuResult module_get_function(CuFunction* function, CuModule module, const char* name) override;
  CuResult func_set_attribute(CuFunction function, CuFunctionAttribute attribute,
                              int value) override;
  CuResult launch_kernel(CuFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, CudaStream stream, void** params,
                         void** extra) override;
  CuResult launch_kernel_ex(const CuLaunchConfig* config, CuFunction function, void** params,
                            void** extra) override;
  CuResult tensor_map_encode_tiled(CuTensorMap* map, CuTensorMapDataType type, uint32_t rank,
                                   void* address, const uint64_t* extents, const uint64_t* strides,
                                   const uint32_t* box, const uint32_t* element_strides,
                                   CuTensorMapInterleave interleave, CuTensorMapSwizzle swizzle,
                                   CuTensorMapPromotion promotion, CuTensorMapFill fill) override;
  CuResult mem_alloc(CuDevicePtr* pointer, size_t bytes) override;
  CuResult mem_free(CuDevicePtr pointer) override;
  CuResult mem_alloc_async(CuDevicePtr* pointer, size_t bytes, CudaStream stream) override;
  CuResult mem_alloc_from_pool_async(CuDevicePtr* pointer, size_t bytes, CuMemPool pool,
                                     CudaStream stream) override;
  CuResult mem_free_async(CuDevicePtr pointer, CudaStream stream) override;
  CuResult memcpy_htod_async(CuDevicePtr to, const void* from, size_t bytes,
                             CudaStream stream) override;
  CuResult memcpy_dtoh_async(void* to, CuDevicePtr from, size_t bytes, CudaStream stream) override;
  CuResult memcpy_dtod_async(CuDevicePtr to, CuDevicePtr from, size_t bytes,
                             CudaStream stream) override;
  CuResult stream_create(CudaStream* stream, unsigned flags) override;
  CuResult stream_destroy(CudaStream stream) override;
  CuResult stream_synchronize(CudaStream stream) override;
  CuResult stream_wait_event(CudaStream stream, CuEvent event, unsigned flags) override;
  CuResult stream_is_capturing(CudaStream stream, CuCaptureStatus* status) override;
  CuResult graph_create(CuGraph* graph, unsigned flags) override;
  CuResult graph_destroy(CuGraph graph) override;
  CuResult graph_add_kernel_node(CuGraphNode* node, CuGraph graph, const CuGraphNode* dependencies,
                                 size_t count, const CuKernelNodeParams* params) override;
  CuResult graph_instantiate(CuGraphExec* exec, CuGraph graph, CuGraphFlags flags) override;
  CuResult graph_exec_destroy(CuGraphExec exec) override;
  CuResult graph_exec_kernel_node_set_params(CuGraphExec exec, CuGraphNode node,
                                             const CuKernelNodeParams* params) override;
  CuResult graph_launch(CuGraphExec exec, CudaStream stream) override;
  CuResult event_create(CuEvent* event, unsigned flags) override;
  CuResult event_destroy(CuEvent event) override;
  CuResult event_record(CuEvent event, CudaStream stream) override;
  CuResult event_synchronize(CuEvent event) override;
  CuResult event_elapsed_time(float* milliseconds, CuEvent start, CuEvent end) override;
  bool is_simulator() const override { return true; }
  std::string error_text(CuResult result) override;
  void name_allocation(CuDevicePtr pointer, std::string_view name) override;

  /// Gives `action` the device, with no other call running.
  void with_device(Callback<void(Device&)> action);
  std::optional<Error> last_error();
  std::vector<std::string> leaks();
  uint64_t graph_launches();

 private:
  enum class Needs : uint8_t { nothing, init, context };

  struct LoadedKernel {
    uint64_t module;
    Kernel kernel;
  };

  struct Event {
    bool timed = true;
    std::optional<StreamClock> point;
    std::chrono::steady_clock::time_point time;
  };

  struct GraphNode {
    CuFunction function = nullptr;
    LaunchShape shape = {};
    std::vector<std::string> values = {};
  };
  /// By their handles, which is the order that they run in.
  using Graph = std::map<uint64_t, GraphNode>;

  struct ThreadState {
    std::vector<CuContext> contexts;
    std::optional<Error> error;
  };

  /// Runs `body` under the lock, and turns its failure into a result.
  CuResult call(Needs needs, Callback<void()> body);
  /// Fails the running call with `result`.
  [[noreturn]] void refuse(CuResult result, std::string message);
  void check_device(CuDevice device);
  template <class T>
  T& output(T* pointer) {
    if (pointer == nullptr) refuse(CuResult::invalid_value, "an argument is null");
    return *pointer;
  }
  static uint64_t id_of(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }
  template <class Table>
  auto& look_up(Table& table, const void* handle, std::string_view what) {
    const auto found = table.find(id_of(handle));
    if (found == table.end())
      refuse(CuResult::invalid_handle,
             "the " + std::string(what) + " does not exist, or no longer");
    return found->second;
  }
  GraphNode node_of(const CuKernelNodeParams* params);
  void allocate_in_order(CuDevicePtr* pointer, size_t bytes, CudaStream stream);
  template <class Handle>
  Handle new_handle() {
    return reinterpret_cast<Handle>(++handles_);
  }
  uint64_t stream_id(CudaStream stream);
  CuResult launch(CuFunction function, const LaunchShape& shape, CudaStream stream, void** params,
                  void** extra);
  Region& allocate(size_t bytes);
  Region& allocation_at(CuDevicePtr pointer);
  void free(Region& region);
  std::vector<std::string> context_resources() const;
  void destroy_context();

  std::mutex mutex_;
  Device device_;
  bool initialized_ = false;
  uintptr_t handles_ = 1 << 8;  ///< Small values are reserved for special streams.
  CuContext context_ = nullptr;
  int retains_ = 0;
  std::map<std::thread::id, ThreadState> threads_;
  std::set<CuDevicePtr> allocations_;
  std::map<uint64_t, std::unique_ptr<Module>> modules_;
  std::map<uint64_t, LoadedKernel> kernels_;
  std::map<uint64_t, uint64_t> streams_;
  std::map<uint64_t, Event> events_;
  std::map<uint64_t, uint64_t> pools_;  ///< With their release thresholds.
  std::map<uint64_t, Graph> graphs_;
  std::map<uint64_t, std::pair<uint64_t, Graph>> executable_graphs_;  ///< With their origins.
  uint64_t graph_launches_ = 0;
  std::vector<std::string> abandoned_;  ///< What was left when a context was destroyed.
  std::optional<CuResult> refusal_;
  std::optional<Error> last_error_;
};

}  // namespace loopwright::sim
