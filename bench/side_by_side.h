#pragma once

#include <loopwright/loopwright.h>

#include <cmath>
#include <vector>

namespace loopwright::bench {

/// Median seconds of ours and of the peer's.
struct Comparison {
  double ours;
  double peer;

  /// Above 1, we are faster.
  double ratio() const { return peer / ours; }
};

/// Times the two in alternating rounds, so that a change in the machine's load meets both.
inline Comparison side_by_side(Callback<void()> ours, Callback<void()> peer, int rounds = 7) {
  const TimingOptions round = {.seconds = 0.05, .min_samples = 3};
  std::vector<double> our_times, peer_times;
  for (int at = 0; at < rounds; ++at) {
    our_times.push_back(measure(ours, round).median);
    peer_times.push_back(measure(peer, round).median);
  }
  return {Statistics::of(our_times).median, Statistics::of(peer_times).median};
}

/// Throws unless two float32 results agree to within `tolerance`, relative to 1 or their size.
inline void check_close(const Tensor& ours, const Tensor& peer, double tolerance = 1e-3) {
  const float* a = ours.data<float>();
  const float* b = peer.data<float>();
  for (int64_t at = 0; at < ours.size(); ++at) {
    if (std::abs(a[at] - b[at]) <= tolerance * (1 + std::abs(b[at]))) continue;
    throw Error(ErrorCode::check_failed, "the results differ at element " + std::to_string(at));
  }
}

}  // namespace loopwright::bench
