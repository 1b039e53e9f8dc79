#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/analysis/init.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

using Tiling = std::vector<int64_t>;

constexpr int64_t kMaxFactors = 64;
/// A larger prime factor is not looked for, and stays together with any other such.
constexpr int64_t kMaxTrialDivisor = 1 << 16;
/// The factor of a tile that split() infers.
constexpr int64_t kInferred = -1;
/// What the inner factors of a loop with no constant extent divide.
constexpr int64_t kAssumedExtent = 256;
constexpr int64_t kInlined = -2;
constexpr int64_t kRoot = -1;

Tiling prime_factors(int64_t number) {
  Tiling primes;
  for (int64_t prime = 2; prime <= kMaxTrialDivisor && prime * prime <= number; ++prime) {
    for (; number % prime == 0; number /= prime) primes.push_back(prime);
  }
  if (number > 1) primes.push_back(number);
  return primes;
}

/// Deals the prime factors of `extent` out. A limit below 1 is none.
Tiling deal(Random& random, int64_t extent, size_t count, int64_t innermost_limit) {
  Tiling factors(count, 1);
  Tiling primes = prime_factors(extent);
  for (size_t left = primes.size(); left > 0; --left) {
    std::swap(primes[random.below(left)], primes[left - 1]);
    const int64_t prime = primes[left - 1];
    const bool full = count > 1 && innermost_limit > 0 && factors.back() * prime > innermost_limit;
    factors[random.below(full ? count - 1 : count)] *= prime;
  }
  return factors;
}

size_t factor_count(const Call& call) {
  const int64_t count = call.integer("n");
  if (count < 1 || count > kMaxFactors) throw bad_argument("`n` must be 1 to {}", kMaxFactors);
  return static_cast<size_t>(count);
}

/// The decision, fitted to a loop whose extent may have changed since it was made: inner factors
/// stay while they divide, and the outermost takes what is left.
Tiling fit(Tiling factors, std::optional<int64_t> extent) {
  int64_t left = extent.value_or(kInferred);
  for (size_t at = factors.size() - 1; at > 0; --at) {
    if (factors[at] < 1) throw bad_argument("the factors of a decision must be positive");
    if (!extent) continue;
    if (left % factors[at] != 0) factors[at] = left;
    left /= factors[at];
  }
  factors[0] = left;
  return factors;
}

void sample_tile(Call& call, Callback<Tiling(int64_t extent, size_t count)> draw) {
  std::optional<int64_t> extent = loop_at(call.loop("loop")).range.extent.as_int();
  if (extent && *extent < 1) extent.reset();
  const size_t count = factor_count(call);
  Tiling factors = call.value("decision").is_none() ? draw(extent.value_or(kAssumedExtent), count)
                                                    : call.integers("decision");
  if (factors.size() != count) throw bad_argument("the decision must have {} factors", count);
  factors = fit(std::move(factors), extent);
  call.decision = Attribute::list({factors.begin(), factors.end()});
  Value::List samples;
  for (const int64_t factor : factors) samples.emplace_back(Sample(factor));
  call.result = samples;
}

std::vector<double> probabilities(const Call& call) {
  std::vector<double> weights;
  for (const Value& item : call.list("probs")) {
    const Attribute data = item.attribute().value_or(Attribute());
    const bool real = data.kind() == Attribute::Kind::real;
    weights.push_back(real ? data.as_float() : static_cast<double>(item.integer().value_or(-1)));
    if (!std::isfinite(weights.back()) || weights.back() < 0) {
      throw bad_argument("{} is no probability", item.describe());
    }
  }
  return weights;
}

int64_t draw_weighted(Random& random, const std::vector<double>& weights) {
  double left = random.fraction() * std::accumulate(weights.begin(), weights.end(), 0.0);
  int64_t chosen = -1;
  for (size_t at = 0; at < weights.size() && left >= 0; ++at) {
    if (weights[at] > 0) chosen = static_cast<int64_t>(at);
    left -= weights[at];
  }
  if (chosen < 0) throw bad_argument("some probability must be positive");
  return chosen;
}

/// The loops of the first consumer that hold all the consumers, and that consumer.
std::pair<std::vector<const For*>, Stmt> consumer_loops(const Function& function,
                                                        const Path& path) {
  const std::vector<Stmt> consumers = consumers_of(path, Views(function.root));
  if (consumers.empty()) return {};
  const Path first = path_to(function.root, consumers.front().as<Block>()->id);
  const Path last = path_to(function.root, consumers.back().as<Block>()->id);
  std::vector<const For*> loops;
  for (size_t at = scope_depth(first); at < shared_depth(first, last); ++at) {
    if (const For* loop = first[at].as<For>()) loops.push_back(loop);
  }
  return {loops, consumers.front()};
}

void sample_categorical(Call& call) {
  const std::vector<int64_t> candidates = call.integers("candidates");
  const std::vector<double> weights = probabilities(call);
  if (weights.size() != candidates.size()) {
    throw bad_argument("there are {} candidates and {} probabilities", candidates.size(),
                       weights.size());
  }
  const int64_t chosen = call.value("decision").is_none() ? draw_weighted(call.random, weights)
                                                          : call.integer("decision");
  if (chosen < 0 || chosen >= static_cast<int64_t>(candidates.size())) {
    throw bad_argument("there is no candidate {}", chosen);
  }
  call.decision = chosen;
  call.result = Sample(candidates[chosen]);
}

void sample_perfect_tile(Call& call) {
  const int64_t limit = call.integer("max_innermost_factor");
  sample_tile(
      call, [&](int64_t extent, size_t count) { return deal(call.random, extent, count, limit); });
}

void sample_partitioned_tile(Call& call) {
  const int64_t position = call.integer("partition_pos");
  const int64_t multiple = call.integer("innerpart_factor");
  if (position < 0 || position >= call.integer("n") || multiple < 1) {
    throw bad_argument("`partition_pos` must be below `n`, and `innerpart_factor` positive");
  }
  sample_tile(call, [&](int64_t extent, size_t count) {
    if (extent % multiple != 0) return deal(call.random, extent, count, 0);
    Tiling factors = deal(call.random, extent / multiple, count, 0);
    const Tiling inner = deal(call.random, multiple, count - position, 0);
    for (size_t at = 0; at < inner.size(); ++at) factors[position + at] *= inner[at];
    return factors;
  });
}

void sample_compute_location(Call& call) {
  const auto [loops, consumer] = consumer_loops(call.function, call.block("block"));
  std::vector<int64_t> candidates = {kInlined, kRoot};
  for (size_t at = 0; at < loops.size(); ++at) {
    if (reduces_over(*consumer.as<Block>(), loops[at]->var)) break;
    if (!loops[at]->range.extent.is_constant(1)) candidates.push_back(static_cast<int64_t>(at));
  }
  const int64_t wanted = call.value("decision").is_none()
                             ? candidates[call.random.below(candidates.size())]
                             : call.integer("decision");
  const int64_t chosen = std::clamp(wanted, kInlined, static_cast<int64_t>(loops.size()) - 1);
  call.decision = chosen;
  call.result = chosen >= 0
                    ? LoopRef(loops[chosen]->var)
                    : LoopRef(chosen == kRoot ? LoopRef::Kind::root : LoopRef::Kind::inlined);
}

}  // namespace

std::vector<Primitive> declared_in_sampling() {
  using enum ValueKind;
  return {
      {.name = "sample_categorical",
       .summary = "Draws one of the candidates.",
       .parameters = {{"candidates", integers}, {"probs", numbers}, {"decision", integer, Value()}},
       .result = sample,
       .run = sample_categorical},
      {.name = "sample_perfect_tile",
       .summary = "Draws `n` factors whose product is the loop's extent.",
       .parameters = {{"loop", loop},
                      {"n", integer},
                      {"max_innermost_factor", integer, 16},
                      {"decision", integers, Value()}},
       .result = samples,
       .run = sample_perfect_tile},
      {.name = "sample_partitioned_tile",
       .summary = "Draws such factors, whose inner part is a multiple of a number.",
       .parameters = {{"loop", loop},
                      {"n", integer},
                      {"partition_pos", integer, 0},
                      {"innerpart_factor", integer, 1},
                      {"decision", integers, Value()}},
       .result = samples,
       .run = sample_partitioned_tile},
      {.name = "sample_compute_location",
       .summary = "Draws a place for compute_at.",
       .parameters = {{"block", block}, {"decision", integer, Value()}},
       .result = loop,
       .run = sample_compute_location},
      {.name = "enter_postproc",
       .summary = "Marks in the trace where a tuner's own steps end.",
       .run = [](Call&) {}},
  };
}

}  // namespace loopwright::primitives
