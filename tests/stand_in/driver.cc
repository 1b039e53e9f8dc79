#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "runtime/cuda/driver_functions.h"
#include "stand_in.h"

namespace loopwright::stand_in {
namespace {

struct Card {
  int compute_capability = 80;
  int multiprocessors = 108;
  int driver_version = 13000;
};

const Card& card() {
  static const Card described = [] {
    Card read;
    if (const char* text = std::getenv("LOOPWRIGHT_STAND_IN")) {
      std::sscanf(text, "%d %d %d", &read.compute_capability, &read.multiprocessors,
                  &read.driver_version);
    }
    return read;
  }();
  return described;
}

std::string describe_image(const char* image) {
  if (std::strncmp(image, "\177ELF", 4) == 0) {
    // The architecture is a byte of the header's flags. Which one depends on the ABI's version.
    constexpr int kAbiVersion = 8;
    constexpr int kFlags = 48;
    return fmt::format("a cubin for sm_{}",
                       static_cast<uint8_t>(image[kFlags + (image[kAbiVersion] >= 8 ? 1 : 0)]));
  }
  const char* target = std::strstr(image, ".target ");
  if (target == nullptr) return "something else";
  target += std::strlen(".target ");
  return "PTX for " + std::string(target, std::strcspn(target, ",\n"));
}

CuResult load_module(CuModule* module, const void* image) {
  if (std::getenv("LOOPWRIGHT_STAND_IN_LOG") != nullptr)
    fmt::print(stderr, "given {}\n", describe_image(static_cast<const char*>(image)));
  return simulated().module_load_data(module, image);
}

CuResult get_attribute(int* value, CuDeviceAttribute attribute, CuDevice device) {
  const CuResult result = simulated().device_get_attribute(value, attribute, device);
  if (attribute == CuDeviceAttribute::multiprocessor_count) *value = card().multiprocessors;
  return result;
}

CuResult get_name(char* name, int length, CuDevice /*device*/) {
  std::snprintf(name, static_cast<size_t>(length), "Stand-in (sm_%d)", card().compute_capability);
  return CuResult::success;
}

CuResult get_version(int* version) {
  *version = card().driver_version;
  return CuResult::success;
}

CuResult get_error_text(CuResult result, const char** text) {
  thread_local std::string kept;
  kept = simulated().error_text(result);
  *text = kept.c_str();
  return CuResult::success;
}

template <class Function>
void* erased(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

sim::Driver& simulated() {
  static auto* const driver = new sim::Driver({.compute_capability = card().compute_capability});
  return *driver;
}

void* driver_function(std::string_view name) {
  // Of two entries with one name, the first counts.
#define LOOPWRIGHT_ENTRY(method, symbol, version, parameters, arguments) \
  {#symbol, erased(+[] parameters { return simulated().method arguments; })},
  static const auto& functions = *new std::map<std::string_view, void*>{
      {"cuModuleLoadData", erased(load_module)},    {"cuDeviceGetAttribute", erased(get_attribute)},
      {"cuDeviceGetName", erased(get_name)},        {"cuDriverGetVersion", erased(get_version)},
      {"cuGetErrorString", erased(get_error_text)}, LOOPWRIGHT_DRIVER_FUNCTIONS(LOOPWRIGHT_ENTRY)};
#undef LOOPWRIGHT_ENTRY
  const auto found = functions.find(name);
  return found == functions.end() ? nullptr : found->second;
}

extern "C" CuResult cuGetProcAddress(const char* name, void** function, int version, uint64_t) {
  *function = version <= card().driver_version ? driver_function(name) : nullptr;
  return *function == nullptr ? CuResult::not_found : CuResult::success;
}

}  // namespace loopwright::stand_in
