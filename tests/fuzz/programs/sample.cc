#include "fuzz/programs/sample.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <cmath>

#include "codegen/arguments.h"
#include "fuzz/programs/stages.h"
#include "ir/text.h"

namespace loopwright::fuzz {
namespace {

int value_of(const Extent& extent, const Sizes& sizes) {
  return extent.is_symbolic ? static_cast<int>(sizes.at(extent.text)) : extent.most;
}

Scalar random_float(Dice& dice, const Array& array, bool is_odd) {
  const auto of = [&](double value) { return Scalar::from_float(array.type, value); };
  if (is_odd && (array.values == Values::small || dice.one_in(3)))
    return of(dice.pick(std::vector<double>{NAN, NAN, INFINITY, -INFINITY, -0.0}));
  if (array.values == Values::small) return of(dice.roll(-1, 1));
  const double fraction = dice.roll(-(1 << 29), 1 << 29) / 0x1p29 / 3;
  if (!is_odd) return of(dice.one_in(8) ? dice.roll(-2, 2) : 12 * fraction);
  const double greatest = Scalar::highest(array.type).as_float();
  return of(fraction *
            dice.pick(std::vector{greatest, std::sqrt(greatest), 1e12, 300.0, 1 / greatest}));
}

Scalar random_integer(Dice& dice, DType type, bool is_odd) {
  if (type == boolean) return Scalar::from_bool(dice.one_in(2));
  if (!is_odd) return Scalar::from_int(type, dice.roll(-9, 9));
  if (dice.one_in(3)) return dice.one_in(2) ? Scalar::lowest(type) : Scalar::highest(type);
  return Scalar::from_uint(type, 0x9e3779b97f4a7c15 * static_cast<uint64_t>(dice.roll(0, 1 << 30)));
}

Tensor random_data(Dice& dice, const Array& array, const Sizes& sizes) {
  Tensor::Shape shape;
  for (const Extent& extent : array.shape) shape.push_back(value_of(extent, sizes));
  Tensor tensor = Tensor::empty(array.type, shape);
  const int odds = dice.pick(array.values == Values::small ? std::vector{1 << 30, 1 << 30, 200}
                                                           : std::vector{1 << 30, 100, 10, 1});
  for (int64_t at = 0; at < tensor.size(); ++at) {
    if (array.values == Values::indices) {
      const int last = std::max(value_of(array.limit, sizes) - 1, 0);
      tensor.set(at, Scalar::from_int(array.type, dice.roll(0, last)));
    } else {
      const bool is_odd = dice.one_in(odds);
      tensor.set(at, is_float(array.type) ? random_float(dice, array, is_odd)
                                          : random_integer(dice, array.type, is_odd));
    }
  }
  return tensor;
}

/// A few units in the last place for a math function, and more for the 250 terms of a softmax.
bool is_near(DType type, double expected, double actual) {
  const double relative = type == f64 ? 3e-14 : type == f32 ? 1e-5 : type == f16 ? 1e-3 : 8e-3;
  const double tiny = type == f64 ? 1e-307 : type == f16 ? 6e-8 : 2e-38;
  return std::isfinite(expected) &&
         std::abs(expected - actual) <= relative * std::abs(expected) + tiny;
}

bool agrees(const Scalar& expected, const Scalar& actual, Values values) {
  if (!is_float(expected.dtype())) return expected == actual;
  const double a = expected.as_float();
  const double b = actual.as_float();
  return a == b || (std::isnan(a) && std::isnan(b)) ||
         (values == Values::rounded && is_near(expected.dtype(), a, b));
}

}  // namespace

Sample::Sample(uint64_t own_seed, bool respells) : seed(own_seed), runs(kRuns) {
  Dice dice(seed);
  Draft draft(dice, std::string(1, static_cast<char>('a' + seed % kMaxTogether)), respells);
  for (int count = dice.pick(std::vector{1, 1, 1, 2, 2, 2, 3, 4}); count > 0; --count)
    add_random_stage(dice, draft);
  text = draft.finish();
  params = draft.params();
  const bool are_true_hints = !dice.one_in(4);
  for (const Extent& size : draft.sizes()) {
    runs[0].sizes[size.text] = size.most;
    runs[1].sizes[size.text] = dice.roll(1, size.most);
    runs[2].sizes[size.text] = dice.roll(0, std::min(size.most, 2));
    hints[size.text] =
        are_true_hints ? size.most : dice.pick(std::vector{3, 64, 1024, 1024, 70000});
  }
  for (Run& run : runs) {
    for (const Array& param : params)
      run.arguments.emplace_back(random_data(dice, param, run.sizes));
  }
}

void Sample::prepare() {
  function = parse_function(text);
  for (Run& run : runs) {
    run.expected = clone_arguments(run.arguments);
    interpret(function, run.expected);
  }
}

void Sample::compare(const Run& run, std::span<const ParamValue> actual) const {
  for (size_t param = 0; param < params.size(); ++param) {
    const auto& wanted = std::get<Tensor>(run.expected[param]);
    const auto& given = std::get<Tensor>(actual[param]);
    for (int64_t at = 0; at < wanted.size(); ++at) {
      if (agrees(wanted.get(at), given.get(at), params[param].values)) continue;
      throw Error(
          ErrorCode::check_failed,
          fmt::format("element {} of {} is {}, not {}, with the sizes {{{}}}", at,
                      params[param].name, to_string(given.get(at)), to_string(wanted.get(at)),
                      absl::StrJoin(run.sizes, ", ", absl::PairFormatter("="))));
    }
  }
}

}  // namespace loopwright::fuzz
