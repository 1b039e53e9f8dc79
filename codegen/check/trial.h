#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "codegen/kernel.h"

namespace loopwright {

/// A tensor that is compared: the function's tensor parameters, and then its results.
struct Compared {
  std::string name;
  double tolerance = 0;  ///< Relative. Zero if no rounding leads to it.
  /// A greater difference is allowed where the reference itself moves when its inputs barely do.
  bool allows_noise = true;
};

/// The dense tensors among `arguments`, and then `results`.
std::vector<Tensor> tensors_of(ParamValues arguments, std::span<const Tensor> results);

/// One set of inputs, and what the reference makes of them.
class Trial {
 public:
  /// Runs `reference` on copies of `inputs`. `origin` tells a user what they are, and may be empty.
  Trial(Kernel reference, std::vector<ParamValue> inputs, std::string origin);

  const std::vector<ParamValue>& inputs() const { return inputs_; }
  const std::vector<Tensor>& expected() const { return expected_; }

  /// The relative difference that noise would excuse in an element, as one more run estimates it.
  double noise_allowance(size_t tensor, int64_t position) const;

  /// Returns the greatest absolute difference. Throws Error(check_failed), with an element that
  /// differs by too much.
  double compare(std::span<const Compared> compared, std::span<const Tensor> actual) const;

 private:
  /// An element that is further from the reference than the function's rounding explains.
  struct Suspect {
    size_t tensor;
    int64_t position;
    double difference;
  };

  double magnitude(size_t tensor, int64_t position) const;
  const std::vector<Tensor>& moved(size_t round) const;
  double noise(size_t round, size_t tensor, int64_t position) const;
  double noise_around(size_t round, size_t tensor, int64_t position) const;
  bool is_noise(size_t round, const Suspect& suspect) const;
  void excuse_noise(std::vector<Suspect>& suspects) const;
  double scan(size_t at, const Compared& compared, const Tensor& actual,
              std::vector<Suspect>& suspects) const;

  Kernel reference_;
  std::vector<ParamValue> inputs_;
  std::string origin_;
  std::vector<Tensor> expected_;
  std::vector<double> typical_;

  /// By how many of their last bits each further run moves the inputs. Two opposite moves find a
  /// tie whichever side of it the inputs are on.
  static constexpr int kMoves[] = {1, 1, 8, -8, 1, 1, 8, -8};
  mutable std::once_flag ran_[std::size(kMoves)];
  mutable std::vector<Tensor> moved_[std::size(kMoves)];
};

}  // namespace loopwright
