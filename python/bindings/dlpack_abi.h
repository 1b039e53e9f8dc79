#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

// The layouts that DLPack 1.x adds to the header of the oldest version that we build with.

namespace loopwright::bindings {

inline constexpr const char* kLegacyCapsule = "dltensor";
inline constexpr const char* kVersionedCapsule = "dltensor_versioned";
inline constexpr int kDeviceCudaManaged = 13;

/// DLManagedTensorVersioned.
struct VersionedTensor {
  enum Flag : uint64_t { kReadOnly = 1, kCopied = 2, kPadded = 4 };

  uint32_t major = 1;
  uint32_t minor = 1;
  void* manager_ctx = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor = {};
};

/// DLPackExchangeAPI: what an array's type may offer in place of calls of Python. A function that
/// fails gives -1 and sets Python's exception.
struct ExchangeApi {
  uint32_t major;
  uint32_t minor;
  const ExchangeApi* older;
  void* unused[3];
  /// May be null. The description is good while the object lives and does not change.
  int (*describe)(void* object, DLTensor* out);
  int (*current_stream)(int32_t device_type, int32_t device, void** out);
};

}  // namespace loopwright::bindings
