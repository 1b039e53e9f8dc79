#include "codegen/check/trial_search.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "codegen/arguments.h"
#include "codegen/check/argument_use.h"
#include "codegen/check/random_fill.h"

namespace loopwright {
namespace {

/// A relative tolerance of this lets a typical element be off by half.
constexpr double kUselessTolerance = 0.25;
constexpr int64_t kSampledElements = 1 << 14;
/// How many draws are tried to improve a check, and to make one possible.
constexpr size_t kDrawsToImprove = 3;
constexpr size_t kDrawsToRescue = 48;

struct FloatSpan {
  double least;
  double greatest;
};
/// For roots and logarithms; exponentials and long chains; products; and other domains.
constexpr FloatSpan kFloatSpans[] = {
    {0.0625, 1},   {-0.125, 0.125}, {0.96875, 1.03125},  {0x1p-10, 0x1p-6}, {1.0625, 2},
    {-1, -0.0625}, {16, 64},        {-0x1p-10, 0x1p-10}, {-64, -16},        {2048, 8192}};

/// What an element of a trial would show of a wrong kernel.
enum class Grade : uint8_t { unwritten, nan, infinite, chaotic, weak, sharp };
using Grades = std::vector<Grade>;

int64_t count_grades(const Grades& grades, Grade least, Grade greatest = Grade::sharp) {
  return std::ranges::count_if(grades,
                               [&](Grade grade) { return grade >= least && grade <= greatest; });
}

/// Whether too little of a tensor is finite. Infinities may be meant, as in a mask.
bool shows_nothing(const Grades& grades) {
  const int64_t finite = count_grades(grades, Grade::chaotic);
  return count_grades(grades, Grade::nan, finite == 0 ? Grade::infinite : Grade::nan) > finite;
}

/// How to draw the tensors of one trial.
struct Draw {
  std::vector<FloatSpan> floats;  ///< For each parameter. If empty, floats are as they were.
  enum class Integers : uint8_t { usual, all, natural, high } integers = Integers::usual;
  int bits = 64;
  bool indices_too = false;
};

class TrialSearch {
 public:
  TrialSearch(Trials& trials, const Function& fixed, const Rounding& rounding,
              const std::set<std::string>& drawn, uint64_t seed)
      : trials_(trials), function_(trials.reference.function()), random_(seed) {
    Substitution values;
    for (const auto& [name, size] : infer_sizes(function_, first().inputs()))
      values.emplace_back(function_.size(name), size);
    std::vector<Buffer> tensors;
    for (size_t i = 0; i < function_.params.size(); ++i) {
      const Param& param = function_.params[i];
      drawn_.push_back(param.buffer.defined() && drawn.contains(param.name()));
      if (param.buffer.defined()) {
        tensors.push_back(fixed.buffer(param.name()));
        epsilon_ = std::max(epsilon_, epsilon_of(param.buffer.dtype()));
      } else if (is_integer(param.scalar.dtype()) && param.scalar.dtype() != DType::index) {
        values.emplace_back(param.scalar,
                            Expr(std::get<Scalar>(first().inputs()[i]).cast(param.scalar.dtype())));
      }
    }
    tensors.insert(tensors.end(), fixed.results.begin(), fixed.results.end());
    for (const Buffer& tensor : tensors) {
      if (fixed.is_param(tensor) && argument_use(fixed, tensor) == ArgumentUse::read)
        read_.insert(tensor.name());
    }
    for (const Buffer& tensor : tensors) {
      varies_.push_back(std::ranges::any_of(rounding.sources(tensor), [&](const Buffer& source) {
        return fixed.is_param(source) && read_.contains(source.name());
      }));
    }
    if (draws_any([&](size_t i) { return is_integer_data(i); }))
      uses_ = find_integer_uses(function_, values);
  }

  void run() {
    refuse_useless_tolerance();
    best_ = grade(first(), true);
    if (draws_any([](size_t) { return true; })) improve();
    if (!is_conclusive()) {
      // What was given stays a trial, and other floats are as safe to try as any.
      for (size_t i = 0; i < drawn_.size(); ++i) drawn_[i] = drawn_[i] || is_float(param_type(i));
      rescue();
    }
    widen_integers();
    // A kernel that reads what it should only write would pass on zeros.
    if (trials_.all.size() == 1 && draws_any([&](size_t i) { return is_blank_output(i); }))
      keep(attempt({}));
    for (size_t at = 0; at < best_.size(); ++at) {
      trials_.compared[at].allows_noise = count_grades(best_[at], Grade::weak) >=
                                          count_grades(best_[at], Grade::chaotic, Grade::chaotic);
    }
  }

 private:
  using TrialPointer = std::shared_ptr<const Trial>;

  const Trial& first() const { return *trials_.all.front(); }

  DType param_type(size_t param) const {
    const Buffer& buffer = function_.params[param].buffer;
    return buffer.defined() ? buffer.dtype() : DType::none;
  }
  bool is_integer_data(size_t param) const {
    return is_integer(param_type(param)) && read_.contains(function_.params[param].name());
  }
  bool is_blank_output(size_t param) const {
    const auto& tensor = std::get<Tensor>(first().inputs()[param]);
    bool blank = tensor.size() > 0 && trials_.reference.writes(param);
    for (int64_t i = 0; blank && i < std::min(tensor.size(), kSampledElements); ++i)
      blank = !tensor.get(i).as_bool();
    return blank;
  }
  template <class Test>
  bool draws_any(const Test& test) const {
    for (size_t i = 0; i < drawn_.size(); ++i) {
      if (drawn_[i] && test(i)) return true;
    }
    return false;
  }
  IntegerUse use_of(size_t param) const {
    const auto found = uses_.find(function_.params[param].buffer);
    return found == uses_.end() ? IntegerUse() : found->second;
  }

  void refuse_useless_tolerance() const {
    for (size_t at = 0; at < trials_.compared.size(); ++at) {
      const Compared& compared = trials_.compared[at];
      if (compared.tolerance < kUselessTolerance || first().expected()[at].size() == 0) continue;
      if (!is_float(first().expected()[at].dtype())) continue;
      throw Error(
          ErrorCode::check_failed,
          fmt::format("check failed: rounding alone may move {} by {:.0f}%, so a wrong result "
                      "would pass",
                      compared.name, 200 * compared.tolerance))
          .with_help("accumulate in a wider type, or check at smaller sizes");
    }
  }

  /// Of a sample of each tensor. Without `with_noise`, the best that they may turn out to be.
  std::vector<Grades> grade(const Trial& trial, bool with_noise) const {
    const std::vector<Tensor> before = tensors_of(trial.inputs(), {});
    std::vector<Grades> all(trial.expected().size());
    for (size_t at = 0; at < all.size(); ++at) {
      if (!varies_[at]) continue;
      const Tensor& tensor = trial.expected()[at];
      const double tolerance = trials_.compared[at].tolerance;
      const double sharp = std::max({2 * tolerance, 32 * epsilon_, 1e-3});
      std::optional<Scalar> last;
      bool uniform = true;
      for (int64_t i = 0; i < tensor.size(); i += (tensor.size() / kSampledElements) | 1) {
        const Scalar value = tensor.get(i);
        Grade& grade = all[at].emplace_back(Grade::unwritten);
        if (at < before.size() && before[at].get(i) == value) continue;
        if (!std::isfinite(value.as_float())) {
          grade = std::isnan(value.as_float()) ? Grade::nan : Grade::infinite;
          continue;
        }
        const double noise = with_noise && tolerance > 0 ? trial.noise_allowance(at, i) : 0;
        grade = noise >= kUselessTolerance ? Grade::chaotic
                : noise > sharp            ? Grade::weak
                                           : Grade::sharp;
        uniform = uniform && (last ? last->as_float() == value.as_float() : true);
        last = value;
      }
      // Results that have all underflowed or saturated hide how they came about.
      if (uniform && last && (count_grades(all[at], Grade::chaotic) > 1 || !last->as_bool()))
        std::ranges::replace(all[at], Grade::sharp, Grade::weak);
    }
    return all;
  }

  bool is_conclusive() const { return std::ranges::none_of(best_, shows_nothing); }
  bool is_finite() const {
    return std::ranges::all_of(best_, [](const Grades& grades) {
      return count_grades(grades, Grade::nan, Grade::infinite) == 0;
    });
  }
  static bool is_sharp(const Grades& grades) {
    return 10 * count_grades(grades, Grade::chaotic, Grade::weak) <=
           count_grades(grades, Grade::nan);
  }

  /// Whether `grades` mend a good part of what some tensor lacks.
  bool helps(const std::vector<Grades>& grades) const {
    for (size_t at = 0; at < best_.size(); ++at) {
      int64_t finite = 0;
      int64_t sharper = 0;
      for (size_t i = 0; i < best_[at].size(); ++i) {
        if (best_[at][i] == Grade::unwritten || grades[at][i] <= best_[at][i]) continue;
        if (grades[at][i] >= Grade::chaotic) ++(best_[at][i] < Grade::chaotic ? finite : sharper);
      }
      if (finite > 0 && 4 * finite >= count_grades(best_[at], Grade::nan, Grade::infinite))
        return true;
      if (!is_sharp(best_[at]) &&
          2 * sharper >= count_grades(best_[at], Grade::chaotic, Grade::weak))
        return true;
    }
    return false;
  }

  void try_floats(const std::vector<FloatSpan>& spans) {
    const TrialPointer trial = attempt({.floats = spans});
    if (!trial || !helps(grade(*trial, false))) return;
    const std::vector<Grades> grades = grade(*trial, true);
    if (!helps(grades)) return;
    for (size_t at = 0; at < best_.size(); ++at) {
      for (size_t i = 0; i < best_[at].size(); ++i)
        best_[at][i] = std::max(best_[at][i], grades[at][i]);
    }
    floats_ = spans;
    keep(trial);
  }

  void improve() {
    // Positive inputs make results finite, and small ones make them steady.
    size_t next = is_finite() ? 1 : 0;
    for (const size_t end = next + kDrawsToImprove; next < end; ++next) {
      if (is_finite() && std::ranges::all_of(best_, is_sharp)) return;
      try_floats(std::vector(drawn_.size(), kFloatSpans[next]));
    }
  }

  void rescue() {
    for (size_t count = 0; count < kDrawsToRescue && !is_conclusive(); ++count) {
      std::vector<FloatSpan> spans(drawn_.size());
      for (FloatSpan& span : spans)
        span = kFloatSpans[count < std::size(kFloatSpans) ? count
                                                          : random_() % std::size(kFloatSpans)];
      try_floats(spans);
    }
    const auto lost = std::ranges::find_if(best_, shows_nothing);
    if (lost == best_.end()) return;
    throw Error(
        ErrorCode::check_failed,
        fmt::format("check failed: the unscheduled program leaves most of {} NaN or infinite "
                    "on all the inputs that were tried, so a wrong result would pass",
                    trials_.compared[lost - best_.begin()].name))
        .with_help("give inputs on which it is finite, with --in");
  }

  static int64_t count_finite(const std::vector<Grades>& all) {
    int64_t count = 0;
    for (const Grades& grades : all)
      count += std::ssize(grades) - count_grades(grades, Grade::nan, Grade::infinite);
    return count;
  }

  /// Adds the widest integers on which the results are still finite.
  void widen_integers() {
    using enum Draw::Integers;
    const bool data = draws_any(
        [&](size_t i) { return is_integer_data(i) && !use_of(i).delicate && !use_of(i).usual; });
    const bool indices = draws_any([&](size_t i) {
      const IntegerUse use = use_of(i);
      const DType type = param_type(i);
      const auto all_of_type = [&] {
        return IntegerSpan{Scalar::lowest(type).as_int(), Scalar::highest(type).as_int()};
      };
      return is_integer_data(i) && !use.delicate && use.usual &&
             use.usual != use.safe.value_or(all_of_type());
    });
    const int64_t finite = count_finite(grade(*trials_.all.back(), false));
    const auto add = [&](const Draw& draw) {
      const TrialPointer trial = attempt(draw);
      return trial && 100 * count_finite(grade(*trial, false)) >= 99 * finite && keep(trial);
    };
    bool added = indices && add({floats_, all, 64, true});
    for (int bits = 64; data && !added && bits >= 8; bits /= 2) {
      const auto is_wide = [&](size_t i) {
        return is_integer_data(i) && 8 * size_of(param_type(i)) >= bits;
      };
      added = draws_any(is_wide) && (add({floats_, all, bits}) || add({floats_, natural, bits}));
    }
    if (data) add({floats_, high});
  }

  /// Returns what it filled the tensor with, if that is out of the ordinary.
  std::string fill(size_t param, const Tensor& tensor, const Draw& draw) {
    using enum Draw::Integers;
    const uint64_t seed = random_();
    const IntegerUse use = use_of(param);
    const bool used = read_.contains(function_.params[param].name());
    if (is_float(tensor.dtype()) && used && !draw.floats.empty()) {
      const auto [least, greatest] = draw.floats[param];
      fill_floats(tensor, least, greatest, seed);
      return fmt::format("from {:.3g} to {:.3g}", least, greatest);
    }
    const bool widens = is_integer_data(param) && draw.integers != usual && !use.delicate;
    if (use.usual && !(widens && draw.indices_too && !use.safe)) {
      const auto fill_within = use.distinct ? fill_distinct : fill_integers;
      fill_within(tensor, widens && draw.indices_too ? *use.safe : *use.usual, seed);
    } else if (widens && draw.integers == high) {
      fill_high(tensor, seed);
      return "near the greatest " + std::string(to_string(tensor.dtype()));
    } else if (widens) {
      fill_bits(tensor, draw.bits, draw.integers == all, seed);
      return fmt::format("of up to {} bits", std::min(draw.bits, bits_of(tensor.dtype())));
    } else if (is_integer_data(param) && !draw.floats.empty() && draw.floats[param].least > 0) {
      fill_integers(tensor, {1, 7}, seed);
    } else {
      tensor.copy_from(Tensor::random(tensor.dtype(), tensor.shape(), seed));
    }
    return "";
  }

  /// Null if the reference finds that the draw leads an index out of its buffer.
  TrialPointer attempt(const Draw& draw) {
    std::vector<ParamValue> inputs = clone_arguments(first().inputs());
    std::vector<std::string> parts;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string how = drawn_[i] ? fill(i, std::get<Tensor>(inputs[i]), draw) : "";
      if (!how.empty()) parts.push_back(function_.params[i].name() + " " + how);
    }
    try {
      return std::make_shared<const Trial>(
          trials_.reference, std::move(inputs),
          parts.empty() ? "other random inputs" : "random " + absl::StrJoin(parts, ", "));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::fault) throw;
      return nullptr;
    }
  }

  bool keep(const TrialPointer& trial) {
    if (trial) trials_.all.push_back(trial);
    return trial != nullptr;
  }

  Trials& trials_;
  const Function& function_;
  std::mt19937_64 random_;
  std::vector<bool> drawn_;     ///< For each parameter.
  std::vector<bool> varies_;    ///< For each tensor, whether it is computed from an input.
  std::set<std::string> read_;  ///< The parameters whose elements matter.
  double epsilon_ = 0;          ///< Of the coarsest parameter.
  std::unordered_map<Buffer, IntegerUse> uses_;
  std::vector<Grades> best_;       ///< Over the trials so far.
  std::vector<FloatSpan> floats_;  ///< Those of the last trial that helped.
};

}  // namespace

void add_trials(Trials& trials, const Function& fixed, const Rounding& rounding,
                const std::set<std::string>& drawn, uint64_t seed) {
  TrialSearch(trials, fixed, rounding, drawn, seed).run();
}

}  // namespace loopwright
