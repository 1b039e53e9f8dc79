#include "codegen/check/trial.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/arguments.h"
#include "codegen/check/rounding.h"

namespace loopwright {
namespace {

/// A difference is noise if moving the inputs by this many of their last bits would cause it.
constexpr double kNoiseFactor = 8;
constexpr int64_t kNeighbours = 16;

/// The median magnitude of a sample of the finite elements that are not zero. An element near zero
/// is usually the difference of terms of about this size, and has their error.
double typical_magnitude(const Tensor& tensor) {
  std::vector<double> sample;
  const int64_t step = (tensor.size() / 4096) | 1;
  for (int64_t i = 0; i < tensor.size(); i += step) {
    const double value = std::abs(tensor.get(i).as_float());
    if (value != 0 && std::isfinite(value)) sample.push_back(value);
  }
  if (sample.empty()) return 0;
  std::nth_element(sample.begin(), sample.begin() + std::ssize(sample) / 2, sample.end());
  return sample[sample.size() / 2];
}

/// Infinite where only one is a number.
double distance(const Scalar& a, const Scalar& b) {
  if (a == b) return 0;
  const double x = a.as_float();
  const double y = b.as_float();
  if (!is_float(a.dtype())) return std::max(1.0, std::abs(x - y));
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y) ? 0 : INFINITY;
  return std::abs(x - y);
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.size() == 0 || std::memcmp(a.raw_data(), b.raw_data(), a.bytes()) == 0;
}

/// Moves every float up or down, by one or two ULPs for each of `steps`. The ULP of a storage
/// type is so large that it would excuse anything.
void perturb(const Tensor& tensor, int steps, uint64_t seed) {
  if (!is_float(tensor.dtype()) || is_storage(tensor.dtype())) return;
  const Tensor signs = Tensor::random(boolean, tensor.shape(), seed);
  const bool* up = signs.data<const bool>();
  const double step = steps * epsilon_of(tensor.dtype());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const Scalar moved = Scalar::from_float(
        tensor.dtype(), tensor.get(i).as_float() * (up[i] ? 1 + step : 1 - step));
    if (std::isfinite(moved.as_float())) tensor.set(i, moved);
  }
}

std::string indices_of(const Tensor& tensor, int64_t position) {
  Tensor::Shape indices(tensor.rank());
  for (size_t d = tensor.rank(); d-- > 0; position /= tensor.shape()[d])
    indices[d] = position % tensor.shape()[d];
  return absl::StrJoin(indices, ", ");
}

}  // namespace

std::vector<Tensor> tensors_of(ParamValues arguments, std::span<const Tensor> results) {
  std::vector<Tensor> tensors;
  for (const ParamValue& argument : arguments) {
    if (const auto* tensor = std::get_if<Tensor>(&argument))
      tensors.push_back(tensor->contiguous());
  }
  for (const Tensor& result : results) tensors.push_back(result.contiguous());
  return tensors;
}

Trial::Trial(Kernel reference, std::vector<ParamValue> inputs, std::string origin)
    : reference_(std::move(reference)), inputs_(std::move(inputs)), origin_(std::move(origin)) {
  const std::vector<ParamValue> arguments = clone_arguments(inputs_);
  expected_ = tensors_of(arguments, reference_.call(arguments));
  for (const Tensor& tensor : expected_) typical_.push_back(typical_magnitude(tensor));
}

double Trial::magnitude(size_t tensor, int64_t position) const {
  return std::abs(expected_[tensor].get(position).as_float()) + typical_[tensor];
}

const std::vector<Tensor>& Trial::moved(size_t round) const {
  std::call_once(ran_[round], [&] {
    moved_[round] = expected_;
    const std::vector<ParamValue> arguments = clone_arguments(inputs_);
    const size_t pattern = kMoves[round] < 0 ? round - 1 : round;
    bool any = false;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto* tensor = std::get_if<Tensor>(&arguments[i]);
      if (tensor == nullptr || !is_float(tensor->dtype())) continue;
      perturb(*tensor, kMoves[round], i * std::size(kMoves) + pattern);
      any = true;
    }
    if (!any) return;
    try {
      const std::vector<Tensor> all = tensors_of(arguments, reference_.call(arguments));
      size_t at = 0;
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (!std::holds_alternative<Tensor>(arguments[i])) continue;
        if (reference_.writes(i)) moved_[round][at] = all[at];
        ++at;
      }
      for (; at < all.size(); ++at) moved_[round][at] = all[at];
    } catch (const Error& error) {
      // An index that is computed from floats has left its buffer, so this run excuses nothing.
      if (error.code() != ErrorCode::fault) throw;
    }
  });
  return moved_[round];
}

double Trial::noise(size_t round, size_t tensor, int64_t position) const {
  return distance(expected_[tensor].get(position), moved(round)[tensor].get(position));
}

double Trial::noise_allowance(size_t tensor, int64_t position) const {
  const double own = noise(0, tensor, position);
  if (own == 0) return 0;
  return (is_float(expected_[tensor].dtype()) ? kNoiseFactor : 1) * own /
         magnitude(tensor, position);
}

/// One run moves an element by a random amount, which may be near nothing. Its neighbours along
/// some axis share the causes of its error, so their upper quartile is a steadier measure.
double Trial::noise_around(size_t round, size_t tensor, int64_t position) const {
  const Tensor& wanted = expected_[tensor];
  double greatest = 0;
  for (size_t d = 0; d < wanted.rank(); ++d) {
    const int64_t stride = row_major_strides(wanted.shape())[d];
    const int64_t count = std::min(wanted.shape()[d], kNeighbours);
    const int64_t index = position / stride % wanted.shape()[d];
    const int64_t first = std::clamp<int64_t>(index - count / 2, 0, wanted.shape()[d] - count);
    std::vector<double> sample;
    for (int64_t at = first; at < first + count; ++at) {
      const int64_t other = position + (at - index) * stride;
      const double relative = noise(round, tensor, other) / magnitude(tensor, other);
      if (std::isfinite(relative)) sample.push_back(relative);
    }
    if (std::ssize(sample) < kNeighbours / 4) continue;
    std::ranges::sort(sample);
    greatest = std::max(greatest, sample[(sample.size() - 1) * 3 / 4]);
  }
  return greatest * magnitude(tensor, position);
}

bool Trial::is_noise(size_t round, const Suspect& suspect) const {
  const auto [tensor, position, difference] = suspect;
  const double own = noise(round, tensor, position);
  const bool is_real = is_float(expected_[tensor].dtype());
  // That an element may overflow says nothing of how far it may be off otherwise.
  if (std::isinf(own) || std::isinf(difference)) return own == difference;
  // A jump, as at a tie, is as large whichever side the rounding comes from.
  if (!is_real || kMoves[round] != 1) return difference <= (is_real ? 2 : 1) * own;
  return difference <= kNoiseFactor * own ||
         difference <= kNoiseFactor * noise_around(round, tensor, position);
}

/// Cancellation, or a comparison of nearly equal floats, magnifies rounding without limit. Such
/// an element also moves when the inputs move in their last bit, and that clears it.
void Trial::excuse_noise(std::vector<Suspect>& suspects) const {
  for (size_t round = 0; round < std::size(kMoves) && !suspects.empty(); ++round) {
    size_t kept = 0;
    size_t cleared = 0;
    // So many would not all have been missed by chance.
    const auto hopeless = [&] { return kept > 64 + 8 * cleared; };
    std::erase_if(suspects, [&](const Suspect& suspect) {
      const bool clears = !hopeless() && is_noise(round, suspect);
      ++(clears ? cleared : kept);
      return clears;
    });
    if (hopeless() && kMoves[round] < 0) return;
  }
}

double Trial::scan(size_t at, const Compared& compared, const Tensor& actual,
                   std::vector<Suspect>& suspects) const {
  const Tensor& wanted = expected_[at];
  if (actual.dtype() != wanted.dtype() || actual.shape() != wanted.shape()) {
    throw Error(ErrorCode::check_failed,
                fmt::format("check failed: {} is {}, and should be {}", compared.name,
                            actual.type_string(), wanted.type_string()));
  }
  if (same_bits(actual, wanted)) return 0;
  const double relative = is_float(wanted.dtype()) ? compared.tolerance : 0;
  double greatest = 0;
  for (int64_t i = 0; i < wanted.size(); ++i) {
    const double difference = distance(wanted.get(i), actual.get(i));
    greatest = std::max(greatest, difference);
    if (std::isinf(difference) || (difference > 0 && difference > relative * magnitude(at, i)))
      suspects.push_back({at, i, difference});
  }
  return greatest;
}

double Trial::compare(std::span<const Compared> compared, std::span<const Tensor> actual) const {
  if (actual.size() != expected_.size()) {
    throw Error(ErrorCode::check_failed,
                fmt::format("check failed: there are {} tensors, and should be {}", actual.size(),
                            expected_.size()));
  }
  double greatest = 0;
  for (size_t at = 0; at < actual.size(); ++at) {
    std::vector<Suspect> suspects;
    greatest = std::max(greatest, scan(at, compared[at], actual[at], suspects));
    if (compared[at].tolerance > 0 && compared[at].allows_noise) excuse_noise(suspects);
    if (suspects.empty()) continue;
    const std::string& name = compared[at].name;
    const int64_t position = suspects.front().position;
    throw Error(
        ErrorCode::check_failed,
        fmt::format(
            "check failed: {} of the {} elements of {} differ from the unscheduled program's",
            suspects.size(), actual[at].size(), name))
        .with_witness(fmt::format(
            "{}[{}] is {}, and should be {}{}{}", name, indices_of(actual[at], position),
            to_string(actual[at].get(position)), to_string(expected_[at].get(position)),
            origin_.empty() ? "" : ", with ", origin_));
  }
  return greatest;
}

}  // namespace loopwright
