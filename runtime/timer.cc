#include "runtime/timer.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace loopwright {
namespace {

/// Reading the clock is a thousandth of a sample this long.
constexpr double kShortestSample = 50e-6;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double quantile(const std::vector<double>& sorted, double fraction) {
  const double position = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return sorted[below] + (position - static_cast<double>(below)) * (sorted[above] - sorted[below]);
}

}  // namespace

Statistics Statistics::of(std::vector<double> seconds) {
  if (seconds.empty()) return {};
  std::sort(seconds.begin(), seconds.end());
  return {quantile(seconds, 0.5), seconds.front(), seconds.back(),
          quantile(seconds, 0.75) - quantile(seconds, 0.25), static_cast<int>(seconds.size())};
}

Statistics summarize(Callback<double()> sample, const TimingOptions& options) {
  for (int i = 0; i < options.warmup; ++i) sample();
  std::vector<double> seconds;
  const double deadline = now() + options.seconds;
  do {
    seconds.push_back(sample());
  } while (std::ssize(seconds) < options.max_samples &&
           (std::ssize(seconds) < options.min_samples || now() < deadline));
  return Statistics::of(std::move(seconds));
}

Statistics measure(Callback<void()> run, const TimingOptions& options) {
  int batch = 1;
  const auto sample = [&] {
    for (;; batch *= 2) {
      const double start = now();
      for (int i = 0; i < batch; ++i) run();
      const double elapsed = now() - start;
      if (elapsed >= kShortestSample) return elapsed / batch;
    }
  };
  return summarize(sample, options);
}

std::string format_seconds(double seconds) {
  for (const auto& [unit, name] : {std::pair{1.0, "s"}, {1e-3, "ms"}, {1e-6, "us"}}) {
    if (seconds >= unit) return fmt::format("{:.4g} {}", seconds / unit, name);
  }
  return fmt::format("{:.4g} ns", seconds * 1e9);
}

}  // namespace loopwright
