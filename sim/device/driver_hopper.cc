// The functions of the driver that came with sm_90: tensor maps, and launches in clusters.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "sim/device/driver.h"
#include "sim/execute/tensor_map.h"

namespace loopwright::sim {

CuResult Driver::tensor_map_encode_tiled(CuTensorMap* map, CuTensorMapDataType type, uint32_t rank,
                                         void* address, const uint64_t* extents,
                                         const uint64_t* strides, const uint32_t* box,
                                         const uint32_t* element_strides,
                                         CuTensorMapInterleave interleave,
                                         CuTensorMapSwizzle swizzle, CuTensorMapPromotion promotion,
                                         CuTensorMapFill fill) {
  return call(Needs::context, [&] {
    const auto require = [&](bool holds, std::string_view why) {
      if (!holds) refuse(CuResult::invalid_value, fmt::format("invalid tensor map: {}", why));
    };
    if (device_.options.compute_capability < 90) {
      refuse(CuResult::not_supported, "tensor maps need sm_90");
    }
    require(map != nullptr && extents != nullptr && box != nullptr && element_strides != nullptr &&
                (strides != nullptr || rank < 2),
            "an argument is null");
    require(reinterpret_cast<uintptr_t>(map) % TensorMap::kAlignment == 0,
            "its own address is no multiple of 64");
    require(static_cast<unsigned>(promotion) <= 3, "the L2 promotion is not known");
    const auto narrow = [](auto value) {
      return static_cast<uint8_t>(std::min(static_cast<uint32_t>(value), 255U));
    };
    TensorMap made = {.address = reinterpret_cast<uintptr_t>(address),
                      .rank = narrow(rank),
                      .interleave = narrow(interleave),
                      .swizzle = narrow(swizzle),
                      .type = type,
                      .fill = fill};
    for (uint32_t i = 0; i < rank && rank <= TensorMap::kMaxRank; ++i) {
      made.extents[i] = extents[i];
      if (i > 0) made.strides[i - 1] = strides[i - 1];
      made.box[i] = box[i];
      made.steps[i] = narrow(element_strides[i]);
    }
    const std::string problem = made.problem();
    require(problem.empty(), problem);
    std::memcpy(map->opaque, &made, sizeof made);
  });
}

CuResult Driver::launch_kernel_ex(const CuLaunchConfig* config, CuFunction function, void** params,
                                  void** extra) {
  Dim3 cluster = LaunchShape::kNoCluster;
  const CuResult checked = call(Needs::context, [&] {
    if (config == nullptr || (config->attribute_count > 0 && config->attributes == nullptr)) {
      refuse(CuResult::invalid_value, "an argument is null");
    }
    for (const CuLaunchAttribute& given : std::span(config->attributes, config->attribute_count)) {
      if (given.id != CuLaunchAttributeId::cluster_dimension) {
        refuse(CuResult::not_supported, "the only launch attribute here is the cluster's size");
      }
      cluster = {{given.value[0], given.value[1], given.value[2]}};
    }
  });
  if (checked != CuResult::success) return checked;
  const LaunchShape shape = {.grid = {{config->grid[0], config->grid[1], config->grid[2]}},
                             .block = {{config->block[0], config->block[1], config->block[2]}},
                             .dynamic_shared_bytes = config->shared_bytes,
                             .cluster = cluster};
  return launch(function, shape, config->stream, params, extra);
}

}  // namespace loopwright::sim
