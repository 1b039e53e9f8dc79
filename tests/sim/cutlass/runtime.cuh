#pragma once

// The calls of the CUDA runtime that CUTLASS makes for a launch. The linker's --wrap brings them
// here.

#include <cuda_runtime.h>

#include <map>

#include "host.h"

static const CutlassHost* host;
static int failure;

static std::map<const void*, const char*>& kernel_names() {
  static std::map<const void*, const char*> names;
  return names;
}

extern "C" {

CutlassMultiply multiply;

void __wrap___cudaRegisterFunction(void**, const char* stub, char*, const char* name, ...) {
  kernel_names()[stub] = name;
}

cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub,
                                       void** parameters) {
  const unsigned* cluster = nullptr;
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    if (config->attrs[i].id != cudaLaunchAttributeClusterDimension) continue;
    cluster = &config->attrs[i].val.clusterDim.x;
  }
  failure = host->launch(kernel_names().at(stub), &config->gridDim.x, &config->blockDim.x, cluster,
                         config->dynamicSmemBytes, parameters);
  return cudaSuccess;
}

cudaError_t __wrap_cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned,
                                                    unsigned long long,
                                                    cudaDriverEntryPointQueryResult* found) {
  *function = host->encode_tensor_map;
  *found = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

cudaError_t __wrap_cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }
cudaError_t __wrap_cudaGetLastError() { return cudaSuccess; }
cudaError_t __wrap_cudaPeekAtLastError() { return cudaSuccess; }
cudaError_t __wrap_cudaDeviceSynchronize() { return cudaSuccess; }
}
