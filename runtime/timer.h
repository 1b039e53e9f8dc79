#pragma once

#include <string>
#include <vector>

#include "callback.h"

namespace loopwright {

/// How long to measure. Samples are taken until there are `min_samples` and `seconds` have passed.
struct TimingOptions {
  double seconds = 0.25;
  int min_samples = 5;
  int max_samples = 1000;
  int warmup = 1;  ///< Runs before the first sample, to fill caches and start threads.
};

/// A summary of repeated measurements, in seconds.
struct Statistics {
  double median = 0;
  double min = 0;
  double max = 0;
  double spread = 0;  ///< The distance between the first and the third quartile.
  int samples = 0;

  static Statistics of(std::vector<double> seconds);
};

/// The wall-clock time of one call of `run`. Calls too short for the clock are timed in batches.
Statistics measure(Callback<void()> run, const TimingOptions& options = {});

/// Summarizes what `sample` returns, for work that is timed by another clock.
Statistics summarize(Callback<double()> sample, const TimingOptions& options = {});

/// As "1.25 ms".
std::string format_seconds(double seconds);

}  // namespace loopwright
