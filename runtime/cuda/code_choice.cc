#include "runtime/cuda/code_choice.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace loopwright {
namespace {

int major_of(int version) { return version / 1000; }

std::string release_text(int version) {
  return fmt::format("{}.{}", major_of(version), version % 1000 / 10);
}

bool knows_suffix(const NvrtcRelease& release, char suffix) {
  return release.version >= (suffix == 'f' ? 12090 : 12000);
}

}  // namespace

std::vector<NvrtcOptions> code_choices(const CodeConsumer& consumer,
                                       std::span<const NvrtcRelease> releases) {
  std::vector<NvrtcOptions> choices;
  for (const NvrtcRelease& release : releases) {
    NvrtcOptions choice = {.compute_capability = 0, .release = release.version};
    for (const int known : release.architectures) {
      if (known <= consumer.compute_capability)
        choice.compute_capability = std::max(choice.compute_capability, known);
    }
    if (choice.compute_capability == 0) continue;
    const bool is_exact = choice.compute_capability == consumer.compute_capability;
    if (is_exact && knows_suffix(release, consumer.suffix)) choice.suffix = consumer.suffix;
    if (release.version <= consumer.driver_version) choices.push_back(choice);
    choice.cubin = true;
    if (consumer.takes_cubin && is_exact &&
        major_of(release.version) <= major_of(consumer.driver_version)) {
      choices.push_back(choice);
    }
  }
  std::ranges::stable_sort(choices, std::greater(), [](const NvrtcOptions& choice) {
    return std::tuple(choice.compute_capability, choice.suffix, choice.cubin);
  });
  return choices;
}

Error no_code_choice(const CodeConsumer& consumer, std::span<const NvrtcRelease> releases) {
  std::vector<std::string> reasons;
  for (const NvrtcRelease& release : releases) {
    const bool knows_one = std::ranges::any_of(
        release.architectures, [&](int known) { return known <= consumer.compute_capability; });
    reasons.push_back(
        knows_one
            ? fmt::format("NVRTC {} is newer than the driver, which is for CUDA {}",
                          release_text(release.version), release_text(consumer.driver_version))
            : fmt::format("NVRTC {} no longer compiles for it", release_text(release.version)));
  }
  if (reasons.empty()) reasons.emplace_back("NVRTC (libnvrtc.so) was not found");
  return Error(ErrorCode::compile,
               fmt::format("cannot compile CUDA for sm_{}: {}", consumer.compute_capability,
                           absl::StrJoin(reasons, "; ")))
      .with_help(
          "install a CUDA Toolkit that suits the GPU and its driver, or set CUDA_HOME to one; the "
          "targets interp and cpu work without it");
}

}  // namespace loopwright
