#include "codegen/reference.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "arith/analyzer.h"
#include "codegen/arguments.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// About what the interpreter evaluates in the time that the C compiler takes, a few times over.
constexpr double kMaxInterpretedNodes = 3e7;
/// The guess for a loop whose extent comes from data.
constexpr double kUnknownExtent = 16;
constexpr int kNoiseRuns = 4;
constexpr double kNoiseFactor = 8;

/// The distance from 1 to the next float; 0 for other types.
double epsilon(DType type) {
  if (!is_float(type)) return 0;
  return type == f64 ? 0x1p-52 : type == f32 ? 0x1p-23 : type == f16 ? 0x1p-10 : 0x1p-7;
}

/// How much a function of fixed sizes computes, and how far rounding may move its results.
class Estimate {
 public:
  explicit Estimate(const Function& function) : analyzer_(function) { visit(function.root, 1); }

  double nodes = 0;
  /// Relative. Errors of random sign add up to the root of their number, so a store contributes a
  /// few roundings, and the root of how often each element is stored.
  double tolerance() const { return std::sqrt(variance_); }

 private:
  double most(const Expr& extent) {
    const std::optional<int64_t> max =
        extent.is_pure() ? analyzer_.bounds(extent).max : std::nullopt;
    return max ? static_cast<double>(std::max<int64_t>(*max, 0)) : kUnknownExtent;
  }

  void visit(const Stmt& stmt, double times) {
    const Analyzer::Frame frame(analyzer_);
    if (const auto* loop = stmt.as<For>()) {
      times *= most(loop->range.extent);
      analyzer_.bind(loop->var, loop->range);
    }
    if (const auto* block = stmt.as<Block>()) {
      for (const BlockIter& iter : block->iters) analyzer_.bind(iter.var, iter.domain);
    }
    if (const auto* write = stmt.as<Store>()) note_rounding(*write, times);
    for_each_child(
        stmt, [&](const Expr& expr) { nodes += times * expr.tree_size(); },
        [&](const Body& body) {
          for (const Stmt& child : body) visit(child, times);
        });
  }

  void note_rounding(const Store& write, double times) {
    if (write.value.op() == Op::constant) return;
    double elements = 1;
    for (const Expr& extent : write.buffer.shape()) elements *= std::max(1.0, most(extent));
    const double updates = uses(write.value, write.buffer) ? times / elements : 0;
    // The short formats have no vector approximations, and each of their roundings weighs a lot.
    const double roundings = size_of(write.buffer.dtype()) == 2 ? 1 + std::sqrt(updates) / 2
                                                                : 8 + 2 * std::sqrt(updates);
    variance_ += std::pow(roundings * epsilon(write.buffer.dtype()), 2);
  }

  Analyzer analyzer_;
  double variance_ = 0;
};

std::vector<Tensor> tensors_of(ParamValues arguments, std::span<const Tensor> results) {
  std::vector<Tensor> tensors;
  for (const ParamValue& argument : arguments) {
    if (const auto* tensor = std::get_if<Tensor>(&argument))
      tensors.push_back(tensor->contiguous());
  }
  for (const Tensor& result : results) tensors.push_back(result.contiguous());
  return tensors;
}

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

/// Moves every float by an ULP or two, up or down.
void perturb(const Tensor& tensor, uint64_t seed) {
  if (!is_float(tensor.dtype())) return;
  const Tensor signs = Tensor::random(boolean, tensor.shape(), seed);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double step = signs.get(i).as_bool() ? epsilon(tensor.dtype()) : -epsilon(tensor.dtype());
    const Scalar moved = Scalar::from_float(tensor.dtype(), tensor.get(i).as_float() * (1 + step));
    if (std::isfinite(moved.as_float())) tensor.set(i, moved);
  }
}

/// An element that is further from the reference than the function's rounding explains.
struct Suspect {
  size_t tensor;
  int64_t position;
  double difference;
};

std::string indices_of(const Tensor& tensor, int64_t position) {
  Tensor::Shape indices(tensor.rank());
  for (size_t d = tensor.rank(); d-- > 0; position /= tensor.shape()[d])
    indices[d] = position % tensor.shape()[d];
  return absl::StrJoin(indices, ", ");
}

}  // namespace

struct Reference::State {
  Kernel kernel;
  std::vector<ParamValue> inputs;
  double tolerance;
  std::vector<std::string> names;
  std::vector<Tensor> expected;

  std::vector<Tensor> run(std::vector<ParamValue> arguments) const {
    return tensors_of(arguments, kernel.call(arguments));
  }

  /// Adds the suspects of one tensor, and returns its greatest difference.
  double scan(size_t at, const Tensor& actual, std::vector<Suspect>& suspects) const {
    const Tensor& wanted = expected[at];
    if (actual.dtype() != wanted.dtype() || actual.shape() != wanted.shape()) {
      throw Error(ErrorCode::check_failed,
                  fmt::format("check failed: {} is {}, and should be {}", names[at],
                              actual.type_string(), wanted.type_string()));
    }
    if (wanted.size() == 0 ||
        std::memcmp(actual.raw_data(), wanted.raw_data(), wanted.bytes()) == 0)
      return 0;
    const double relative = is_float(wanted.dtype()) ? tolerance : 0;
    const double typical = typical_magnitude(wanted);
    double greatest = 0;
    for (int64_t i = 0; i < wanted.size(); ++i) {
      const Scalar value = wanted.get(i);
      const double difference = distance(value, actual.get(i));
      greatest = std::max(greatest, difference);
      if (std::isinf(difference) || difference > relative * (std::abs(value.as_float()) + typical))
        suspects.push_back({at, i, difference});
    }
    return greatest;
  }

  /// Cancellation, or a comparison of nearly equal floats, magnifies rounding without limit. Such
  /// an element also moves when the inputs move in their last bit, and that clears it.
  void excuse_sensitive(std::vector<Suspect>& suspects) const {
    for (int round = 0; round < kNoiseRuns && !suspects.empty() && tolerance > 0; ++round) {
      std::vector<ParamValue> noisy = clone_arguments(inputs);
      for (size_t i = 0; i < noisy.size(); ++i) {
        if (const auto* tensor = std::get_if<Tensor>(&noisy[i]))
          perturb(*tensor, i * kNoiseRuns + round);
      }
      const std::vector<Tensor> moved = run(std::move(noisy));
      const size_t cleared = std::erase_if(suspects, [&](const Suspect& suspect) {
        const Scalar value = expected[suspect.tensor].get(suspect.position);
        const double noise = distance(value, moved[suspect.tensor].get(suspect.position));
        return suspect.difference <=
               (is_float(value.dtype()) && std::isfinite(noise) ? kNoiseFactor * noise : noise);
      });
      // So many would not all have been missed by chance.
      if (suspects.size() > 16 + 4 * cleared) return;
    }
  }
};

Reference::Reference(const Function& function, ParamValues arguments, const Externs& externs) {
  const Estimate estimate(specialize(function, infer_sizes(function, arguments)));
  const Target target = estimate.nodes > kMaxInterpretedNodes ? Target::cpu() : Target::interp();
  State state = {compile(function, target, {.externs = externs}), clone_arguments(arguments),
                 estimate.tolerance()};
  for (const Param& param : function.params) {
    if (param.buffer.defined()) state.names.push_back(param.name());
  }
  for (const Buffer& result : function.results) state.names.push_back(result.name());
  state.expected = state.run(clone_arguments(arguments));
  state_ = std::make_shared<const State>(std::move(state));
}

const Target& Reference::target() const { return state_->kernel.target(); }

double Reference::check(const Kernel& kernel) const {
  const std::vector<ParamValue> arguments = clone_arguments(state_->inputs);
  return compare(arguments, kernel.call(arguments));
}

double Reference::compare(ParamValues arguments, std::span<const Tensor> results) const {
  const std::vector<Tensor> actual = tensors_of(arguments, results);
  if (actual.size() != state_->expected.size()) {
    throw Error(ErrorCode::check_failed,
                fmt::format("check failed: there are {} tensors, and should be {}", actual.size(),
                            state_->expected.size()));
  }
  std::vector<Suspect> suspects;
  double greatest = 0;
  for (size_t at = 0; at < actual.size(); ++at)
    greatest = std::max(greatest, state_->scan(at, actual[at], suspects));
  state_->excuse_sensitive(suspects);
  if (suspects.empty()) return greatest;

  const auto [at, position, difference] = suspects.front();
  const auto count =
      std::count_if(suspects.begin(), suspects.end(),
                    [wanted = at](const Suspect& suspect) { return suspect.tensor == wanted; });
  const std::string& name = state_->names[at];
  throw Error(
      ErrorCode::check_failed,
      fmt::format("check failed: {} of the {} elements of {} differ from the unscheduled program's",
                  count, actual[at].size(), name))
      .with_witness(fmt::format(
          "{}[{}] is {}, and should be {}", name, indices_of(actual[at], position),
          to_string(actual[at].get(position)), to_string(state_->expected[at].get(position))));
}

}  // namespace loopwright
