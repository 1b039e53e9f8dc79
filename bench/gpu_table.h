#pragma once

#include <fmt/core.h>
#include <loopwright/loopwright.h>

#include "support/gpu_workloads.h"

// The workloads that gpu_bench counts, and that gpu_times runs on a GPU.

namespace loopwright::bench {

struct Workload {
  std::string name;
  Function function;
  Sizes sizes;
  /// What the simulator runs instead, with the same trace and the same remainders.
  Sizes small;
  /// The (batch, m, n, k) of the matmul that cuBLAS is timed on. Empty to time a copy instead.
  std::vector<int64_t> product = {};
  std::vector<std::string> symbolic = {};  ///< The sizes that are only hints.
  bool aligned = true;                     ///< Whether each row starts a sector.
  /// Set for attention, which is timed beside cuDNN's: whether it is causal.
  std::optional<bool> causal = {};

  bool is_peers_result = false;  ///< The peer computes just the same.

  DType type() const { return function.params[0].buffer.dtype(); }

  Sizes small_sizes() const {
    Sizes all = small;
    all.insert(sizes.begin(), sizes.end());
    return all;
  }

  Function at(Sizes values) const {
    for (const std::string& size : symbolic) values.erase(size);
    return specialize(function, values);
  }

  std::vector<ParamValue> arguments(const Sizes& values) const {
    return make_arguments(specialize(function, values));
  }

  /// The function at the small sizes, under the trace that it gets for `target` at the full ones.
  Function small_scheduled(const Target& target) const {
    Schedule schedule(at(small_sizes()));
    schedule.apply_text(to_text(auto_schedule(at(sizes), target, sizes).trace()));
    return schedule.function();
  }
};

inline std::vector<Workload> all_workloads() {
  const auto cube = [](int64_t n) { return Sizes{{"m", n}, {"n", n}, {"k", n}}; };
  std::vector<Workload> all;
  for (const DType type : {f32, f16}) {
    const std::string name = fmt::format("{} matmul ", to_string(type));
    const Function matmul = type == f16 ? workloads::half_matmul() : workloads::matmul();
    all.push_back({name + "4096^3", matmul, cube(4096), cube(256), {1, 4096, 4096, 4096}});
    all.push_back(
        {name + "1000^3", matmul, cube(1000), cube(232), {1, 1000, 1000, 1000}, {}, type == f32});
    all.push_back({name + "symbolic m",
                   matmul,
                   {{"m", 4001}, {"n", 4096}, {"k", 4096}},
                   {{"m", 161}, {"n", 256}, {"k", 256}},
                   {1, 4001, 4096, 4096},
                   {"m"}});
  }
  all.push_back({"batched matmul",
                 workloads::batched_matmul(),
                 {{"b", 32}, {"m", 512}, {"n", 512}, {"k", 512}},
                 {{"b", 2}, {"m", 128}, {"n", 128}},
                 {32, 512, 512, 512}});
  for (Workload& matmul : all) matmul.is_peers_result = true;
  all.push_back(
      {"dense, bias, ReLU", workloads::dense_relu(), cube(4096), cube(256), {1, 4096, 4096, 4096}});
  const Sizes images = {{"b", 64}, {"h", 32}, {"c", 128}, {"f", 128}};
  all.push_back({"3x3 convolution, NHWC",
                 workloads::batched_convolution(true),
                 images,
                 {{"b", 1}},
                 {1, 64 * 32 * 32, 128, 9 * 128}});
  all.push_back({"3x3 convolution, NCHW",
                 workloads::batched_convolution(false),
                 images,
                 {{"b", 1}},
                 {1, 128, 64 * 32 * 32, 9 * 128},
                 {},
                 false});
  const Sizes rows = {{"m", 16384}, {"n", 4096}};
  all.push_back({"matrix-vector", workloads::matrix_vector(), rows, {{"m", 8}}});
  all.push_back({"softmax", workloads::softmax(), rows, {{"m", 8}}});
  all.push_back({"softmax, symbolic", workloads::softmax(), rows, {{"m", 8}}, {}, {"m", "n"}});
  all.push_back({"layer norm", workloads::layer_norm(), rows, {{"m", 8}}});
  all.push_back({"transpose", workloads::transpose(), rows, {{"m", 64}, {"n", 96}}});
  const auto attend = [&](const char* name, DType type, int64_t depth, bool causal, Sizes sizes) {
    const int64_t group = sizes.at("m") == 1 ? 4 : 1;
    all.push_back({.name = name,
                   .function = workloads::gpu_attention(type, depth, causal, group),
                   .sizes = std::move(sizes),
                   .small = {{"b", 2}, {"h", 2}, {"m", group == 1 ? 256 : 1}, {"n", 256}},
                   .causal = causal,
                   .is_peers_result = true});
  };
  const Sizes prefill = {{"b", 4}, {"h", 32}, {"m", 4096}, {"n", 4096}};
  attend("float16 attention, causal", f16, 128, true, prefill);
  attend("bfloat16 attention, d 64", bf16, 64, false, prefill);
  attend("float16 decoding, grouped", f16, 128, false,
         {{"b", 4}, {"h", 8}, {"m", 1}, {"n", 32768}});
  return all;
}

}  // namespace loopwright::bench
