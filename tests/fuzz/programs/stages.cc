#include "fuzz/programs/stages.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>

#include "fuzz/programs/formulas.h"

namespace loopwright::fuzz {
namespace {

/// These keep the interpreter and the simulator quick.
constexpr int64_t kMaxElements = 2200;
constexpr int64_t kMaxIterations = 18000;
/// A longer sum of ones would be inexact in bfloat16.
constexpr int64_t kMaxTerms = 256;

Axes axes_over(const Extents& shape) {
  Axes axes;
  for (const Extent& extent : shape) axes.push_back({fmt::format("v{}", axes.size()), extent});
  return axes;
}

Axes spatial(Axes axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.kind != 'S'; });
  return axes;
}

class Stages {
 public:
  Stages(Dice& dice, Draft& draft) : dice_(dice), draft_(draft) {}

  void add() {
    using Stage = void (Stages::*)();
    const std::vector<Stage> kinds = {
        &Stages::map,         &Stages::map,         &Stages::map,       &Stages::map,
        &Stages::map,         &Stages::reduction,   &Stages::reduction, &Stages::reduction,
        &Stages::contraction, &Stages::contraction, &Stages::window,    &Stages::argmax,
        &Stages::scan,        &Stages::scatter,     &Stages::update,    &Stages::math,
        &Stages::softmax};
    const std::vector<Stage> dependent = {&Stages::running_sum, &Stages::histogram,
                                          &Stages::overwrite, &Stages::top_k, &Stages::moments};
    if (dice_.one_in(5)) return (this->*dice_.pick(dependent))();
    (this->*dice_.pick(kinds))();
  }

 private:
  /// That of a recent result, at times turned or extended; or a new one.
  Extents next_shape() {
    const std::vector<Array*>& arrays = draft_.readable();
    Extents shape;
    if (!arrays.empty()) shape = (dice_.one_in(4) ? dice_.pick(arrays) : arrays.back())->shape;
    for (Extent& extent : shape) {
      if (extent.most > kMaxTerms) extent = draft_.extent_up_to(kMaxTerms);
    }
    int more = dice_.one_in(shape.size() == 1 ? 2 : 8) && shape.size() < 4 ? 1 : 0;
    if (shape.empty()) more = dice_.pick(std::vector{1, 2, 2, 2, 2, 3});
    while (more-- > 0) shape.push_back(draft_.extent_up_to(kMaxElements / volume(shape)));
    if (dice_.one_in(8)) std::swap(shape.front(), shape.back());
    return shape;
  }

  DType numeric_type() {
    const DType type = draft_.type();
    return type == boolean ? i32 : type;
  }
  DType float_type() {
    const DType type = draft_.type();
    return is_float(type) ? type : f32;
  }

  Formulas over(const Axes& axes) { return {dice_, draft_, axes}; }

  Array& define(DType type, const Axes& axes, const std::string& value,
                Values values = Values::any) {
    Array& array = draft_.result(type, extents_of(axes), values);
    draft_.block(array, axes, {element(array, axes) + " = " + value});
    return array;
  }

  /// `update` is in terms of $, the element.
  Array& reduce(DType type, const Axes& axes, const std::string& start, const std::string& update) {
    Array& array = draft_.result(type, extents_of(spatial(axes)));
    const std::string place = element(array, spatial(axes));
    draft_.block(array, axes, {absl::StrReplaceAll("$ = " + update, {{"$", place}})},
                 {place + " = " + start});
    return array;
  }

  /// An array whose sums are exact: an input, or a stage of its own.
  Array& summable(DType type, const Extents& shape, int one_computed_in) {
    const Values values = is_float(type) ? Values::small : Values::any;
    if (draft_.readable().empty() || !dice_.one_in(one_computed_in))
      return draft_.input(type, shape, values);
    const Axes axes = axes_over(shape);
    Array& array =
        define(type, axes,
               is_float(type) ? over(axes).small_value(type) : over(axes).value(type, 1), values);
    array.is_read = true;
    return array;
  }

  void map() {
    const Axes axes = axes_over(next_shape());
    const DType type = draft_.type();
    draft_.publish(define(type, axes, over(axes).value(type, dice_.roll(0, 2))));
  }

  void reduction() {
    Axes axes = axes_over(next_shape());
    int64_t terms = 1;
    for (int count = dice_.one_in(4) ? 2 : 1; count > 0; --count) {
      const int last = static_cast<int>(axes.size()) - 1;
      Axis& axis = axes[dice_.one_in(2) ? last : dice_.roll(0, last)];
      if (axis.kind == 'S') terms *= axis.extent.most;
      axis.kind = 'R';
    }
    const DType type = draft_.type();
    const bool may_sum = !is_float(type) || size_of(type) > 2 || terms <= kMaxTerms;
    std::string form = dice_.pick({"T.max($, @)", "T.min($, @)"});
    if (type == boolean) {
      form = dice_.pick({"$ and @", "$ or @"});
    } else if (may_sum && !dice_.one_in(3)) {
      form = is_float(type) || !dice_.one_in(3) ? "$ + @"
                                                : dice_.pick({"$ * @", "$ ^ @", "$ | @", "$ & @"});
    }
    std::string term;
    if (!is_float(type) || form != "$ + @") {
      term = over(axes).value(type, dice_.roll(0, 1));
    } else {
      term = dice_.one_in(3) ? over(axes).small_value(type)
                             : over(axes).read(summable(type, extents_of(axes), 1));
    }
    std::string start = dice_.pick({"0", "0", "1"});
    if (form.starts_with("T.") && !dice_.one_in(4)) {
      const bool least = form.starts_with("T.max");
      start = is_float(type) ? (least ? "\"-inf\"" : "\"inf\"")
                             : to_string(least ? Scalar::lowest(type) : Scalar::highest(type));
    }
    draft_.publish(
        reduce(type, axes, number(type, start), absl::StrReplaceAll(form, {{"@", term}})));
  }

  /// The type in which products of `type` are summed.
  DType total_type(DType type) {
    return size_of(type) > 2 || dice_.one_in(2) ? type : is_float(type) ? f32 : i32;
  }

  /// An element of a summable array. It may be packed, repeated, gathered or scaled.
  std::string operand(DType type, Axes axes, int one_computed_in) {
    const auto axis =
        axes.begin() + (draft_.respells() ? dice_.roll(0, static_cast<int>(axes.size()) - 1) : 0);
    const int form = draft_.respells() ? dice_.roll(0, 4) : 0;
    const Axis plain = *axis;
    if (form == 1 && plain.extent.most > 0 && !plain.extent.is_symbolic) {
      axis->name = over({plain}).gathered(plain.extent);
    } else if ((form == 2 || form == 3) && !plain.extent.is_symbolic) {
      const int run = dice_.pick(std::vector{2, 3, 4, 16});
      *axis = {fmt::format("{} // {}", plain.name, run),
               fixed((plain.extent.most + run - 1) / run)};
      if (form == 2) axes.push_back({fmt::format("{} % {}", plain.name, run), fixed(run)});
    }
    std::string value = element(summable(type, extents_of(axes), one_computed_in), axes);
    if (form != 4) return value;
    return fmt::format("({} * {})", value, element(summable(type, {plain.extent}, 8), {plain}));
  }

  void contraction() {
    Extents shape = next_shape();
    shape.resize(std::min<size_t>(shape.size(), 3));
    const Axis inner = {"r", shape.back(), 'R'};
    shape.pop_back();
    Axes outer = axes_over(shape);
    Axes left = outer;
    Axes right = {inner};
    left.push_back(inner);
    if (outer.size() == 2 && dice_.one_in(2)) right.insert(right.begin(), outer.front());
    if (outer.empty() || !dice_.one_in(6)) {
      outer.push_back({"c", draft_.extent_up_to(kMaxIterations / volume(extents_of(left)))});
      right.push_back(outer.back());
    }
    for (Axes* side : {&left, &right}) {
      if (side->size() > 1 && dice_.one_in(4)) std::swap(side->back(), side->end()[-2]);
    }
    const DType type = numeric_type();
    const DType total = total_type(type);
    const std::string a = operand(type, left, 1);
    const std::string b = operand(type, right, 5);
    outer.push_back(inner);
    draft_.publish(
        reduce(total, outer, number(total, "0"),
               fmt::format("$ + {} * {}", converted(total, type, a), converted(total, type, b))));
  }

  /// A padded convolution or a pooling along the last one or two axes.
  void window() {
    Extents shape = next_shape();
    while (volume(shape) > kMaxIterations / 36) shape.erase(shape.begin());
    const DType type = numeric_type();
    const Array& image = summable(type, shape, 1);
    Axes axes = axes_over(shape);
    Axes place = axes;
    Axes taps;
    std::string inside;
    const bool is_pooling = dice_.one_in(3);
    const size_t count = std::min<size_t>(dice_.roll(1, 2), shape.size());
    if (!is_pooling && count < shape.size() && dice_.one_in(2)) {
      // The first axis becomes channels, which are summed.
      if (axes[0].extent.most * 9 < kMaxTerms) {
        axes[0].kind = 'R';
        taps = {{"o", fixed(dice_.roll(1, 4) * (count == 1 ? 3 : 1))}, axes[0]};
        axes.insert(axes.begin(), taps[0]);
      }
    }
    for (size_t at = shape.size() - count; at < shape.size(); ++at) {
      taps.push_back({fmt::format("w{}", at), fixed(dice_.roll(2, 3)), 'R'});
      axes.push_back(taps.back());
      place[at].name += fmt::format(" + {} - 1", taps.back().name);
      inside += fmt::format("{0}0 <= {1} and {1} < {2}", inside.empty() ? "" : " and ",
                            place[at].name, shape[at].text);
    }
    std::stable_partition(axes.begin(), axes.end(),
                          [](const Axis& axis) { return axis.kind == 'S'; });
    const std::string zero = number(type, "0");
    const std::string pixel =
        fmt::format("T.if_then_else({}, {}, {})", inside, element(image, place), zero);
    const std::string update =
        is_pooling
            ? dice_.pick({"T.max($, " + pixel + ")", "$ + " + pixel})
            : fmt::format("$ + {} * {}", pixel, element(summable(type, extents_of(taps), 8), taps));
    draft_.publish(reduce(type, axes, zero, update));
  }

  void argmax() {
    Axes axes = axes_over(next_shape());
    axes.back().kind = 'R';
    const DType type = numeric_type();
    const std::string value = over(axes).value(type, 0);
    Array& best = draft_.result(type, extents_of(spatial(axes)));
    Array& where = draft_.result(i32, best.shape);
    const std::string peak = element(best, spatial(axes));
    const std::string index = element(where, spatial(axes));
    const std::string keeps = fmt::format("{} {} {}", peak, dice_.pick({">=", ">"}), value);
    draft_.block(
        best, axes,
        {fmt::format("at: T.int32 = T.Select({}, {}, {})", keeps, index,
                     converted(i32, DType::index, axes.back().name)),
         fmt::format("top: T.{} = T.Select({}, {}, {})", to_string(type), keeps, peak, value),
         index + " = at", peak + " = top"},
        {index + " = -1", peak + " = " + number(type, to_string(Scalar::lowest(type)))});
    draft_.publish(best);
    draft_.publish(where);
  }

  void scan() {
    const Axes axes = axes_over(next_shape());
    const DType type = numeric_type();
    // Only 16-bit floats are summed in their order.
    const std::string term = is_float(type) && size_of(type) > 2
                                 ? over(axes).small_value(type)
                                 : over(axes).value(type, dice_.roll(0, 1));
    Array& array = draft_.result(type, extents_of(axes));
    Axes before = axes;
    Axis& along = before[dice_.roll(0, static_cast<int>(axes.size()) - 1)];
    const std::string has_one = along.name + " > 0";
    along.name += " - 1";
    draft_.block(array, axes,
                 {fmt::format("{} = T.if_then_else({}, {}, {}) + {}", element(array, axes), has_one,
                              element(array, before), number(type, "0"), term)});
    draft_.publish(array);
  }

  void scatter() {
    const Axes axes = axes_over(next_shape());
    const DType type = numeric_type();
    const Axes bins = axes_over({fixed(dice_.roll(1, 20))});
    const std::string term = over(axes).value(type, 0);
    const std::string bin = over(axes).gathered(bins[0].extent);
    Array& array = define(type, bins, number(type, "0"));
    draft_.block(array, axes,
                 {fmt::format(fmt::runtime(is_float(type) ? "{0}[{1}] = T.max({0}[{1}], {2})"
                                                          : "{0}[{1}] = {0}[{1}] + {2}"),
                              array.name, bin, term)});
    draft_.publish(array);
  }

  /// A shape whose last extent is often long enough for threads to share.
  Extents long_shape() {
    Extents shape = next_shape();
    if (dice_.one_in(3)) return shape;
    shape.back() = fixed(dice_.pick(std::vector{33, 64, 100, 257, 1024, 2100, 4200}));
    while (volume(shape) > 2 * kMaxElements) shape.erase(shape.begin());
    return shape;
  }

  /// A value that sums exactly in any order, in a type that is wide enough for many.
  std::pair<DType, std::string> exact_term(const Axes& axes) {
    DType type = numeric_type();
    if (is_float(type) && size_of(type) <= 2) type = f32;
    return {type, is_float(type) ? over(axes).small_value(type) : over(axes).value(type, 0)};
  }

  std::vector<std::string> perhaps_guarded(const Axes& axes, const std::string& line) {
    if (!dice_.one_in(3)) return {line};
    return {"if " + over(axes).condition(0) + ":", "    " + line};
  }

  std::string folding(DType type, const std::string& place, const std::string& term) {
    const std::string form = is_float(type)
                                 ? dice_.pick({"$ + @", "$ - @", "T.max($, @)"})
                                 : dice_.pick({"$ + @", "$ * @", "$ ^ @", "T.min(@, $)"});
    return absl::StrReplaceAll(form, {{"$", place}, {"@", "(" + term + ")"}});
  }

  void running_sum() {
    Axes axes = axes_over(long_shape());
    const auto [type, term] = exact_term(axes);
    Array& array = draft_.result(type, extents_of(axes));
    const std::string own = element(array, axes);
    if (dice_.one_in(2)) {
      Axes before = axes;
      before.back().name += " - 1";
      draft_.block(array, axes,
                   {fmt::format("{} = T.if_then_else({} > 0, {}, {})", own, axes.back().name,
                                folding(type, element(array, before), term), term)});
      return draft_.publish(array);
    }
    axes.back().kind = 'R';
    Array& total = draft_.result(type, extents_of(spatial(axes)));
    const std::string place = element(total, spatial(axes));
    std::vector<std::string> lines =
        perhaps_guarded(axes, place + " = " + folding(type, place, term));
    lines.insert(dice_.one_in(2) ? lines.begin() : lines.end(), own + " = " + place);
    draft_.block(array, axes, lines, {place + " = " + number(type, "1")});
    draft_.publish(total);
    draft_.publish(array);
  }

  /// A filled array with a dimension of bins, and its element that data pick at each of `axes`.
  std::pair<Array*, std::string> binned(DType type, const Axes& axes) {
    Axes place = {{"", fixed(dice_.pick(std::vector{1, 3, 8, 20, 300}))}};
    const bool has_columns = axes.size() > 1 && dice_.one_in(2);
    place[0].name =
        over(has_columns ? Axes(axes.begin(), axes.end() - 1) : axes).gathered(place[0].extent);
    if (has_columns && place[0].extent.most <= 20) place.push_back(axes.back());
    if (!has_columns && axes.size() > 1 && dice_.one_in(2)) place.insert(place.begin(), axes[0]);
    Array& array = define(type, axes_over(extents_of(place)), number(type, "1"));
    return {&array, element(array, place)};
  }

  Axes scattered_axes() {
    Extents shape = long_shape();
    if (dice_.one_in(2)) std::swap(shape.front(), shape.back());
    return axes_over(shape);
  }

  void histogram() {
    const Axes axes = scattered_axes();
    const auto [type, term] = exact_term(axes);
    const auto [array, place] = binned(type, axes);
    draft_.block(*array, axes, perhaps_guarded(axes, place + " = " + folding(type, place, term)));
    draft_.publish(*array);
  }

  void overwrite() {
    const Axes axes = scattered_axes();
    const DType type = numeric_type();
    const std::string value = over(axes).value(type, 0);
    const auto [array, place] = binned(type, axes);
    draft_.block(*array, axes, perhaps_guarded(axes, place + " = " + value));
    draft_.publish(*array);
  }

  /// The best one to three and their places, by branches; or only the values, by minima and maxima.
  void top_k() {
    Axes axes = axes_over(long_shape());
    axes.back().kind = 'R';
    const DType type = numeric_type();
    const std::string value = over(axes).value(type, 0);
    const bool has_places = !dice_.one_in(3);
    std::vector<Array*> arrays;
    std::vector<std::string> init, lines, keys, places;
    const auto add = [&](DType of, const std::string& start) {
      arrays.push_back(&draft_.result(of, extents_of(spatial(axes))));
      const std::string place = element(*arrays.back(), spatial(axes));
      init.push_back(place + " = " + number(of, start));
      return place;
    };
    for (int count = dice_.roll(1, 3); count > 0; --count) {
      keys.push_back(add(type, to_string(Scalar::lowest(type))));
      if (has_places) places.push_back(add(i32, "-1"));
    }
    for (size_t rank = keys.size(); rank-- > 0;) {
      if (!has_places) {
        const std::string offered =
            rank == 0 ? value : fmt::format("T.min({}, {})", keys[rank - 1], value);
        lines.push_back(fmt::format("{0} = T.max({0}, {1})", keys[rank], offered));
        continue;
      }
      lines.push_back(fmt::format("if {} > {}:", value, keys[rank]));
      for (const auto* column : {&keys, &places}) {
        if (rank + 1 < keys.size())
          lines.push_back(fmt::format("    {} = {}", (*column)[rank + 1], (*column)[rank]));
      }
      lines.push_back(fmt::format("    {} = {}", keys[rank], value));
      lines.push_back(fmt::format("    {} = {}", places[rank], axes.back().name));
    }
    draft_.block(*arrays[0], axes, lines, init);
    for (Array* array : arrays) draft_.publish(*array);
  }

  /// A sum and a maximum in one block, and a stage that uses both along the same rows.
  void moments() {
    const Axes axes = axes_over(long_shape());
    Axes along = axes;
    along.back().kind = 'R';
    const auto [type, value] = exact_term(axes);
    Array& source = define(type, axes, value);
    if (dice_.one_in(2)) draft_.publish(source);
    const std::string term = element(source, axes);
    Array& total = draft_.result(type, extents_of(spatial(along)));
    Array& peak = draft_.result(type, total.shape);
    const std::string sum = element(total, spatial(along)), top = element(peak, spatial(along));
    const std::string next = fmt::format("{} + {}", sum, term);
    const bool is_named = dice_.one_in(2);
    std::vector<std::string> lines = {fmt::format("{0} = T.max({0}, {1})", top, term),
                                      sum + " = " + (is_named ? "more" : next)};
    if (is_named) lines.insert(lines.begin(), "more = " + next);
    draft_.block(total, along, lines,
                 {sum + " = " + number(type, "0"), top + " = " + number(type, "0")});
    source.is_read = total.is_read = peak.is_read = true;
    draft_.publish(define(type, axes, fmt::format("{} - {} + {}", term, top, sum)));
  }

  /// Changes some or all of a result in place.
  void update() {
    if (draft_.readable().empty() || draft_.readable().back()->shape.empty()) return map();
    Array& array = *draft_.readable().back();
    if (array.type == boolean) return map();
    const Axes axes = axes_over(array.shape);
    const std::string place = element(array, axes);
    std::vector<std::string> lines = {
        fmt::format("{0} = {0} + {1}", place, over(axes).value(array.type, 1))};
    if (dice_.one_in(2)) lines = {"if " + over(axes).condition(0) + ":", "    " + lines[0]};
    draft_.block(array, axes, lines);
    draft_.publish(array);
  }

  void math() {
    const Axes axes = axes_over(next_shape());
    const DType type = float_type();
    const std::string name = dice_.pick(
        {"exp", "exp", "log", "tanh", "erf", "sigmoid", "rsqrt", "sin", "log2", "atan", "exp2"});
    const std::string value = over(axes).value(type, dice_.roll(0, 1));
    define(type, axes, fmt::format("T.{}({} + {})", name, value, number(type, "0")),
           Values::rounded);
  }

  void softmax() {
    const Axes axes = axes_over(next_shape());
    Axes along = axes;
    (dice_.one_in(4) ? along.front() : along.back()).kind = 'R';
    const DType type = dice_.one_in(4) ? f64 : f32;
    const auto used = [&](Array& array) {
      array.is_read = true;
      return element(array, array.shape.size() == axes.size() ? axes : spatial(along));
    };
    const std::string score =
        used(define(type, axes, over(axes).value(type, 0) + " * " + number(type, "0.3")));
    const std::string peak =
        used(reduce(type, along, number(type, "\"-inf\""), "T.max($, " + score + ")"));
    std::string power = fmt::format("T.exp({} - {})", score, peak);
    if (dice_.one_in(2)) power = used(define(type, axes, power, Values::rounded));
    Array& mass = reduce(type, along, number(type, "0"), "$ + " + power);
    mass.values = Values::rounded;
    define(type, axes, power + " / " + used(mass), Values::rounded);
  }

  Dice& dice_;
  Draft& draft_;
};

}  // namespace

void add_random_stage(Dice& dice, Draft& draft) { Stages(dice, draft).add(); }

}  // namespace loopwright::fuzz
