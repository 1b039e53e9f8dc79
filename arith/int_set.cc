#include "arith/int_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "arith/solver/elimination.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

void check_rank(size_t given, size_t rank) {
  if (given != rank) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a set of rank {} meets {} coordinates", rank, given));
  }
}

void check_variables(std::span<const Var> variables) {
  for (size_t k = 0; k < variables.size(); ++k) {
    const Var& var = variables[k];
    if (!var.defined() || var.type() != Type(DType::index)) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("variable {} of a set is not an index variable", k));
    }
    if (std::any_of(variables.begin(), variables.begin() + k,
                    [&](const Var& other) { return other.same_as(var); })) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("\"{}\" stands for two dimensions of a set", var.name()));
    }
  }
}

void check_condition(const Expr& condition) {
  if (!condition.defined() || condition.type() != Type(boolean)) {
    throw Error(ErrorCode::invalid_argument, "the condition of a set must be a bool");
  }
}

std::vector<Var> new_dimensions(size_t rank) {
  std::vector<Var> dimensions;
  for (size_t d = 0; d < rank; ++d) dimensions.emplace_back(fmt::format("x{}", d));
  return dimensions;
}

// Adds a new variable for each of `variables` to `made`, and returns the renaming.
Substitution rename(std::span<const Var> variables, std::vector<Var>& made) {
  Substitution renaming;
  for (const Var& var : variables) {
    renaming.emplace_back(var, made.emplace_back(var.fresh(var.name())));
  }
  return renaming;
}

}  // namespace

std::optional<Expr> eliminate(Analyzer& analyzer, std::span<const Var> hidden,
                              const Expr& condition) {
  check_variables(hidden);
  check_condition(condition);
  return arith::quantifier_free(analyzer, hidden, condition);
}

IntSet::IntSet(std::vector<Var> dimensions, const Expr& condition) {
  check_variables(dimensions);
  check_condition(condition);
  condition_ = substitute(condition, rename(dimensions, dimensions_));
}

IntSet IntSet::box(const std::vector<Range>& ranges) {
  std::vector<Var> dimensions = new_dimensions(ranges.size());
  std::vector<Expr> conditions;
  for (size_t d = 0; d < ranges.size(); ++d) {
    if (!ranges[d].min.defined() || !ranges[d].extent.defined()) {
      throw Error(ErrorCode::invalid_argument, fmt::format("range {} of a box is incomplete", d));
    }
    conditions.push_back(in_range(dimensions[d], ranges[d]));
  }
  return {std::move(dimensions), all_of(conditions)};
}

IntSet IntSet::empty(size_t rank) { return {new_dimensions(rank), bool_constant(false)}; }

Expr IntSet::instance(std::span<const Expr> point, std::vector<Var>& hidden) const {
  check_rank(point.size(), rank());
  Substitution values = rename(hidden_, hidden);
  for (size_t d = 0; d < rank(); ++d) values.emplace_back(dimensions_[d], to_index(point[d]));
  return substitute(condition_, values);
}

std::optional<Expr> IntSet::membership(std::span<const Expr> point) const {
  std::vector<Var> hidden;
  const Expr condition = instance(point, hidden);
  if (hidden.empty()) return condition;
  Analyzer no_facts;
  return arith::quantifier_free(no_facts, hidden, condition);
}

Expr IntSet::contains(const std::vector<Expr>& point) const {
  if (const std::optional<Expr> condition = membership(point)) return *condition;
  throw Error(ErrorCode::unsupported, "cannot tell which points an image or a projection holds")
      .with_help("its map or its condition is not quasi-affine, or has too many cases");
}

IntSet operator|(const IntSet& a, const IntSet& b) {
  IntSet result = a;
  result.condition_ = a.condition_ || b.instance(a.coordinates(), result.hidden_);
  return result;
}

IntSet operator&(const IntSet& a, const IntSet& b) {
  IntSet result = a;
  result.condition_ = a.condition_ && b.instance(a.coordinates(), result.hidden_);
  return result;
}

IntSet operator-(const IntSet& a, const IntSet& b) {
  IntSet result = a;
  result.condition_ = a.condition_ && !b.contains(a.coordinates());
  return result;
}

IntSet IntSet::image(const std::vector<Var>& variables, const std::vector<Expr>& map) const {
  check_variables(variables);
  IntSet result;
  result.dimensions_ = new_dimensions(map.size());
  const Substitution renaming = rename(variables, result.hidden_);
  const std::vector<Expr> source(result.hidden_.begin(), result.hidden_.end());
  result.condition_ = instance(source, result.hidden_);
  for (size_t d = 0; d < map.size(); ++d) {
    result.condition_ =
        result.condition_ && result.dimensions_[d] == substitute(to_index(map[d]), renaming);
  }
  return result;
}

IntSet IntSet::preimage(const std::vector<Var>& variables, const std::vector<Expr>& map) const {
  check_variables(variables);
  IntSet result;
  const Substitution renaming = rename(variables, result.dimensions_);
  std::vector<Expr> target;
  for (const Expr& coordinate : map) target.push_back(substitute(coordinate, renaming));
  result.condition_ = instance(target, result.hidden_);
  return result;
}

IntSet IntSet::project(const std::vector<size_t>& kept) const {
  std::vector<Expr> map;
  for (size_t d : kept) {
    if (d >= rank()) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("a set of rank {} has no dimension {}", rank(), d));
    }
    map.push_back(dimensions_[d]);
  }
  return image(dimensions_, map);
}

Verdict IntSet::is_empty(Analyzer& analyzer) const {
  const Verdict verdict = analyzer.prove(!condition_);
  if (verdict.answer != Answer::no) return verdict;
  Point point;
  for (const Var& dimension : dimensions_) point.emplace_back(dimension, 0);
  for (const auto& [var, value] : verdict.point) {
    const auto is_it = [&, &found = var](const Var& other) { return other.same_as(found); };
    const auto at = std::find_if(dimensions_.begin(), dimensions_.end(), is_it);
    if (at != dimensions_.end()) {
      point[at - dimensions_.begin()].second = value;
    } else if (std::none_of(hidden_.begin(), hidden_.end(), is_it)) {
      point.emplace_back(var, value);
    }
  }
  return {Answer::no, std::move(point)};
}

Verdict IntSet::is_subset_of(const IntSet& other, Analyzer& analyzer) const {
  const std::optional<Expr> inside = other.membership(coordinates());
  if (!inside) return {is_empty(analyzer).answer == Answer::yes ? Answer::yes : Answer::unknown};
  IntSet outside = *this;
  outside.condition_ = condition_ && !*inside;
  return outside.is_empty(analyzer);
}

Verdict IntSet::equals(const IntSet& other, Analyzer& analyzer) const {
  const Verdict forward = is_subset_of(other, analyzer);
  if (forward.answer == Answer::no) return forward;
  const Verdict backward = other.is_subset_of(*this, analyzer);
  return backward.answer == Answer::yes ? forward : backward;
}

std::vector<Extremes> IntSet::bounding_box(Analyzer& analyzer) const {
  std::vector<Var> own = dimensions_;
  own.insert(own.end(), hidden_.begin(), hidden_.end());
  std::vector<Extremes> box;
  for (const Var& dimension : dimensions_) {
    box.push_back(arith::extremes(analyzer, own, condition_, dimension));
  }
  return box;
}

}  // namespace loopwright
