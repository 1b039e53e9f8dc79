#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "runtime/cuda_device.h"
#include "runtime/error.h"
#include "runtime/os/shared_library.h"
#include "runtime/tensor.h"

namespace loopwright::bench {

/// cuDNN's fused attention, loaded at run time, on the default stream. It needs version 9.21 or
/// later. The numbers are those of cudnn_graph.h.
class CudnnAttention {
 public:
  /// Q, K, V and O are dense device tensors of (batch, heads, tokens, depth), of float16 or
  /// bfloat16.
  CudnnAttention(const CudaDevice& device, const std::array<Tensor, 4>& tensors, bool causal)
      : library_("libcudnn.so.9"),
        scale_(1 / std::sqrt(static_cast<float>(tensors[0].shape()[3]))) {
    if (!library_.loaded()) throw Error(ErrorCode::io, library_.error());
    const Handle attention = describe(tensors, causal);
    call("cudnnCreate", &handle_);
    owned_.emplace(owned_.begin(), handle_, library_.find<int (*)(Handle)>("cudnnDestroy"));
    plan_ = first_plan(make(
        kGraph, {{kGraphOperations, kDescriptor, &attention}, {kGraphHandle, kHandle, &handle_}}));
    int64_t bytes = 0;
    call("cudnnBackendGetAttribute", plan_, kPlanWorkspace, kInt64, int64_t{1}, nullptr, &bytes);
    workspace_ = device.empty(u8, {bytes + 1});
    const void* room = workspace_.raw_data();
    pack_ = make(kPack, {{kPackIds, kInt64, ids_.data(), std::ssize(ids_)},
                         {kPackPointers, kPointer, pointers_.data(), std::ssize(ids_)},
                         {kPackWorkspace, kPointer, &room}});
  }
  CudnnAttention(const CudnnAttention&) = delete;
  CudnnAttention& operator=(const CudnnAttention&) = delete;
  ~CudnnAttention() {
    while (!owned_.empty()) owned_.pop_back();
  }

  void run() const { call("cudnnBackendExecute", handle_, plan_, pack_); }

 private:
  using Handle = void*;

  static constexpr int kConfiguration = 3, kHeuristic = 4, kPlan = 5, kGraph = 15, kPack = 16,
                       kTensor = 17, kAttention = 41, kBandMask = 44;
  static constexpr int kHandle = 0, kDataType = 1, kBoolean = 2, kInt64 = 3, kPointer = 6,
                       kHeuristicMode = 8, kComparison = 14, kDescriptor = 15;
  static constexpr int kHeuristicsMode = 200, kHeuristicsGraph = 201, kHeuristicsResults = 202,
                       kPlanHandle = 400, kPlanConfiguration = 401, kPlanWorkspace = 402,
                       kGraphHandle = 800, kGraphOperations = 801, kPackIds = 1000,
                       kPackPointers = 1001, kPackWorkspace = 1003;

  struct Attribute {
    int name;
    int type;
    const void* values;
    int64_t count = 1;
  };

  template <class... Args>
  int status_of(const char* name, Args... args) const {
    const auto function = library_.find<int (*)(Args...)>(name);
    return function != nullptr ? function(args...) : -1;
  }

  template <class... Args>
  void call(const char* name, Args... args) const {
    const int status = status_of(name, args...);
    if (status == 0) return;
    throw Error(ErrorCode::device, std::string(name) + " gave status " + std::to_string(status));
  }

  Handle draft(int kind, const std::vector<Attribute>& attributes) {
    Handle descriptor = nullptr;
    call("cudnnBackendCreateDescriptor", kind, &descriptor);
    owned_.emplace_back(descriptor,
                        library_.find<int (*)(Handle)>("cudnnBackendDestroyDescriptor"));
    for (const auto& [name, type, values, count] : attributes)
      call("cudnnBackendSetAttribute", descriptor, name, type, count, values);
    return descriptor;
  }

  Handle make(int kind, const std::vector<Attribute>& attributes) {
    const Handle descriptor = draft(kind, attributes);
    call("cudnnBackendFinalize", descriptor);
    return descriptor;
  }

  /// One of a single element is on the host, and one with no `data` exists only inside the kernel.
  Handle tensor(DType type, const std::array<int64_t, 4>& shape, const void* data) {
    constexpr int kAlignment = 900, kType = 901, kShape = 902, kStrides = 903, kId = 906,
                  kIsVirtual = 907, kIsOnHost = 908;
    const std::array<int64_t, 4> strides = {shape[1] * shape[2] * shape[3], shape[2] * shape[3],
                                            shape[3], 1};
    const int code = type == f32 ? 0 : type == f16 ? 2 : 9;
    const bool is_virtual = data == nullptr, is_on_host = strides[0] == 1;
    const int64_t id = ++last_id_, alignment = is_on_host ? size_of(type) : 16;
    if (!is_virtual) {
      ids_.push_back(id);
      pointers_.push_back(data);
    }
    return make(kTensor, {{kAlignment, kInt64, &alignment},
                          {kType, kDataType, &code},
                          {kShape, kInt64, shape.data(), 4},
                          {kStrides, kInt64, strides.data(), 4},
                          {kId, kInt64, &id},
                          {kIsVirtual, kBoolean, &is_virtual},
                          {kIsOnHost, kBoolean, &is_on_host}});
  }

  Handle describe(const std::array<Tensor, 4>& tensors, bool causal) {
    constexpr int kFirstOperand = 2800, kScale = 2805, kMasks = 2811, kMasksIn = 2812,
                  kMasksOut = 2813, kMaskIn = 3000, kMaskValue = 3005, kMaskOut = 3006,
                  kMaskComparison = 3007, kRowAtLeastColumn = 303;
    std::array<Handle, 4> operands = {};
    std::vector<Attribute> attributes;
    for (int at = 0; at < 4; ++at) {
      const auto& shape = tensors[at].shape();
      operands[at] = tensor(tensors[at].dtype(), {shape[0], shape[1], shape[2], shape[3]},
                            tensors[at].raw_data());
      attributes.push_back({kFirstOperand + at, kDescriptor, &operands[at]});
    }
    const Handle scale = tensor(f32, {1, 1, 1, 1}, &scale_);
    attributes.push_back({kScale, kDescriptor, &scale});
    if (!causal) return make(kAttention, attributes);

    const auto& queries = tensors[0].shape();
    const std::array<int64_t, 4> scores = {queries[0], queries[1], queries[2],
                                           tensors[1].shape()[2]};
    const Handle fill = tensor(f32, {1, 1, 1, 1}, &masked_);
    const Handle before = tensor(f32, scores, nullptr), after = tensor(f32, scores, nullptr);
    const int64_t before_id = last_id_ - 1, after_id = last_id_;
    const Handle mask = make(kBandMask, {{kMaskIn, kDescriptor, &before},
                                         {kMaskValue, kDescriptor, &fill},
                                         {kMaskOut, kDescriptor, &after},
                                         {kMaskComparison, kComparison, &kRowAtLeastColumn}});
    const Handle masks = make(kGraph, {{kGraphOperations, kDescriptor, &mask}});
    attributes.insert(attributes.end(), {{kMasks, kDescriptor, &masks},
                                         {kMasksIn, kInt64, &before_id},
                                         {kMasksOut, kInt64, &after_id}});
    return make(kAttention, attributes);
  }

  /// That of the best engine, by cuDNN's own ranking, which takes the graph.
  Handle first_plan(Handle graph) {
    constexpr int kByDecisionTree = 3;
    const Handle heuristic =
        make(kHeuristic, {{kHeuristicsGraph, kDescriptor, &graph},
                          {kHeuristicsMode, kHeuristicMode, &kByDecisionTree}});
    std::vector<Handle> engines(8);
    for (Handle& engine : engines) engine = draft(kConfiguration, {});
    int64_t count = 0;
    call("cudnnBackendGetAttribute", heuristic, kHeuristicsResults, kDescriptor,
         static_cast<int64_t>(engines.size()), &count, engines.data());
    for (int64_t at = 0; at < std::min(count, static_cast<int64_t>(engines.size())); ++at) {
      const Handle plan = draft(kPlan, {{kPlanHandle, kHandle, &handle_},
                                        {kPlanConfiguration, kDescriptor, &engines[at]}});
      if (status_of("cudnnBackendFinalize", plan) == 0) return plan;
    }
    throw Error(ErrorCode::device, "cuDNN has no engine for this attention");
  }

  SharedLibrary library_;
  std::vector<std::unique_ptr<void, int (*)(Handle)>> owned_;
  float scale_;
  float masked_ = -INFINITY;
  int64_t last_id_ = 0;
  std::vector<int64_t> ids_;
  std::vector<const void*> pointers_;
  Tensor workspace_;
  Handle handle_ = nullptr;
  Handle plan_ = nullptr;
  Handle pack_ = nullptr;
};

}  // namespace loopwright::bench
