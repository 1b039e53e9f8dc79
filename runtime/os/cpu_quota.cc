#include "runtime/os/cpu_quota.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <vector>

namespace loopwright {
namespace {

/// The limit of one group, in either version of control groups. "max" and -1 mean none.
std::optional<int> quota_of(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min(std::ceil(quota / period), 1e6));
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // A line is "id:controllers:path". A limit on any group above ours binds us too.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || !(fields[1].empty() || fields[1].find("cpu") != std::string::npos))
      continue;
    std::string folder = root + "/sys/fs/cgroup/" + fields[1];
    for (const absl::string_view part : absl::StrSplit(fields[2], '/')) {
      folder += "/" + std::string(part);
      if (const std::optional<int> quota = quota_of(folder))
        least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

}  // namespace loopwright
