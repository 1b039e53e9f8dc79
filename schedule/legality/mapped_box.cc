#include "schedule/legality/mapped_box.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/footprint.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// The most points at which a map is evaluated to prove it one-to-one.
constexpr int64_t kMaxEnumerated = 1 << 18;

std::string tuple_at(std::span<const Expr> exprs, const Point& point) {
  Substitution values;
  for (const auto& [var, value] : point) values.emplace_back(var, constant(var.dtype(), value));
  std::vector<std::string> parts;
  for (const Expr& expr : exprs) parts.push_back(to_string(substitute(expr, values)));
  return fmt::format("({})", absl::StrJoin(parts, ", "));
}

std::vector<Expr> point_of(const Access& image) {
  std::vector<Expr> point;
  for (const AccessLoop& loop : image.loops) point.push_back(loop.var);
  return point;
}

Expr all_equal(std::span<const Expr> a, std::span<const Expr> b) {
  Expr equal = bool_constant(true);
  for (size_t at = 0; at < a.size(); ++at) equal = equal && a[at] == b[at];
  return equal;
}

/// The analyses speak of accesses, so the map is posed as one, to a buffer with no known end.
Access as_access(const IndexMap& map, const std::vector<Range>& box) {
  Access image{.buffer = Buffer("image", u8, std::vector<Expr>(map.outputs().size(), Var("end"))),
               .indices = map.outputs()};
  for (size_t at = 0; at < box.size(); ++at) image.loops.push_back({map.inputs()[at], box[at]});
  return image;
}

/// One more than the greatest value of an output, which is not negative.
Expr extent_of(Analyzer& analyzer, const Access& image, size_t axis) {
  const Expr& output = image.indices[axis];
  Expr extent;
  // A remainder takes its whole period, so that tiles are all alike.
  if (output.op() == Op::floormod && output.operand(1).as_int().value_or(0) > 0) {
    extent = output.operand(1);
  } else if (output.op() == Op::floordiv && output.operand(1).as_int().value_or(0) > 0) {
    // Spelled as the extent of a split loop is, so that the two are seen to be the same.
    Access dividend = image;
    dividend.indices[axis] = output.operand(0);
    extent = analyzer.simplify(ceildiv(extent_of(analyzer, dividend, axis), output.operand(1)));
  } else if (const Hull hull = hull_of(analyzer, {&image, 1}, axis); hull.analysed) {
    extent = analyzer.simplify(max(hull.upper + 1, 0));
  }
  const Analyzer::Frame frame(analyzer);
  enter_access(analyzer, image);
  if (!extent.defined() || !analyzer.proves(output >= 0)) {
    throw refusal("cannot prove that the index {} is bounded and never negative",
                  to_string(output));
  }
  return extent;
}

/// Guesses the inverse, and keeps it if it takes every image back.
void find_inverse(Analyzer& analyzer, const Access& image, MappedBox& mapped) {
  std::vector<Var> axes;
  Substitution guess;
  Expr is_image = bool_constant(true);
  std::vector<Expr> outputs;
  {
    const Analyzer::Frame frame(analyzer);
    for (const Expr& extent : mapped.shape) {
      analyzer.bind(axes.emplace_back(fmt::format("axis{}", axes.size())), {0, extent});
    }
    const std::vector<Expr> indices(axes.begin(), axes.end());
    guess = invert_indices(analyzer, image, indices);
    for (const Expr& input : point_of(image)) outputs.push_back(substitute(input, guess));
    const Access run = substitute(image, guess);
    is_image = analyzer.simplify(all_of(run.conditions) && all_equal(run.indices, indices));
  }
  const IndexMap inverse(axes, outputs);
  const Analyzer::Frame frame(analyzer);
  enter_access(analyzer, image);
  if (!analyzer.proves(all_equal(inverse.apply(image.indices), point_of(image)))) return;
  mapped.inverse = inverse;
  mapped.is_image = is_image;
}

/// The part of a map that tells some of its inputs apart: the outputs that use those, over all the
/// inputs that they use.
Access part_using(const Access& image, const std::vector<Var>& inputs) {
  Access part;
  for (const Expr& output : image.indices) {
    const auto used = [&](const Var& input) { return uses(output, input); };
    if (std::any_of(inputs.begin(), inputs.end(), used)) part.indices.push_back(output);
  }
  for (const AccessLoop& loop : image.loops) {
    const auto has = [&](const Expr& output) { return uses(output, loop.var); };
    if (contains(inputs, loop.var) || std::any_of(part.indices.begin(), part.indices.end(), has)) {
      part.loops.push_back(loop);
    }
  }
  return part;
}

/// Decides by evaluation what the analyzer could not, as for a Gray code: that the points of two
/// equal images, which the analyzer has assumed, are equal.
Verdict prove_by_enumeration(Analyzer& analyzer, const Access& image, const Access& other) {
  std::vector<Var> open;
  Substitution twins;
  for (size_t at = 0; at < image.loops.size(); ++at) {
    const auto& [var, twin] = twins.emplace_back(image.loops[at].var, other.loops[at].var);
    if (!analyzer.proves(var == twin)) open.push_back(var);
  }
  const Access part = part_using(image, open);
  int64_t count = 1;
  for (const AccessLoop& loop : part.loops) {
    count *= std::clamp<int64_t>(loop.range.extent.as_int().value_or(INT64_MAX), 0, INT32_MAX);
    if (count > kMaxEnumerated) return {};
  }
  const auto point_at = [&](int64_t number) {
    Substitution point;
    for (const AccessLoop& loop : part.loops) {
      point.emplace_back(loop.var, loop.range.min + number % *loop.range.extent.as_int());
      number /= *loop.range.extent.as_int();
    }
    return point;
  };
  absl::flat_hash_map<std::vector<int64_t>, int64_t> seen;
  for (int64_t number = 0; number < count; ++number) {
    const Substitution point = point_at(number);
    std::vector<int64_t> values;
    for (const Expr& output : part.indices) {
      const std::optional<int64_t> value = substitute(output, point).as_int();
      if (!value) return {};
      values.push_back(*value);
    }
    const Substitution earlier = point_at(seen.emplace(values, number).first->second);
    const auto differs = [&](const Var& var) {
      return !identical(substitute(var, point), substitute(var, earlier));
    };
    if (std::none_of(open.begin(), open.end(), differs)) continue;
    // The other outputs may still tell the two apart.
    for (const auto& [var, value] : earlier) analyzer.assume(var == value);
    for (const auto& [var, value] : point) analyzer.assume(substitute(var, twins) == value);
    const Verdict verdict = analyzer.prove(all_equal(point_of(image), point_of(other)));
    return verdict.answer == Answer::no ? verdict : Verdict();
  }
  return {Answer::yes};
}

}  // namespace

IndexMap as_layout(const IndexMap& map, size_t inputs) {
  if (map.inputs().size() != inputs) {
    throw bad_argument("the map must take {} indices, not {}", inputs, map.inputs().size());
  }
  std::vector<Expr> outputs;
  for (const Expr& output : map.outputs()) {
    if (!output.defined() || !is_integer(output.dtype()) || !output.is_pure() ||
        output.type().lanes != 1) {
      throw bad_argument("the map must give integers that depend on no data");
    }
    outputs.push_back(to_index(output));
  }
  return {map.inputs(), std::move(outputs)};
}

void require_one_to_one(Analyzer& analyzer, const IndexMap& map, const std::vector<Range>& box) {
  const Access image = as_access(map, box);
  const Access other = fresh_instance(image);
  const Analyzer::Frame frame(analyzer);
  enter_access(analyzer, image);
  enter_access(analyzer, other);
  analyzer.assume(all_equal(image.indices, other.indices));
  Verdict verdict = analyzer.prove(all_equal(point_of(image), point_of(other)));
  if (verdict.answer == Answer::unknown) verdict = prove_by_enumeration(analyzer, image, other);
  if (verdict.answer == Answer::yes) return;
  if (verdict.answer == Answer::unknown) throw refusal("cannot prove that the map is one-to-one");
  throw refusal("needs a map that is one-to-one")
      .with_witness(fmt::format("{} and {} both go to {}", tuple_at(point_of(image), verdict.point),
                                tuple_at(point_of(other), verdict.point),
                                tuple_at(image.indices, verdict.point)));
}

MappedBox map_box(Analyzer& analyzer, const IndexMap& map, const std::vector<Range>& box,
                  bool trusted) {
  const Access image = as_access(map, box);
  MappedBox mapped{.inverse = {{}, {}}};
  for (size_t at = 0; at < image.indices.size(); ++at) {
    mapped.shape.push_back(extent_of(analyzer, image, at));
    if (uses(mapped.shape.back(), Var::from(image.buffer.shape()[at]))) {
      throw refusal("cannot bound the index {}", to_string(image.indices[at]));
    }
  }
  find_inverse(analyzer, image, mapped);
  if (!mapped.invertible() && !trusted) require_one_to_one(analyzer, map, box);
  // A map that is one-to-one fills a box that has no more points than its own.
  Expr points = 1;
  Expr places = 1;
  for (const Range& range : box) points = points * range.extent;
  for (const Expr& extent : mapped.shape) places = places * extent;
  mapped.fills =
      (mapped.invertible() && mapped.is_image.is_constant(1)) || analyzer.proves(points == places);
  if (mapped.fills && mapped.invertible()) mapped.is_image = bool_constant(true);
  return mapped;
}

}  // namespace loopwright
