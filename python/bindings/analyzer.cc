// loopwright.Analyzer and IntSet.

#include "arith/analyzer.h"

#include <nanobind/stl/pair.h>

#include <list>

#include "arith/int_set.h"
#include "binding.h"

namespace loopwright::bindings {
namespace {

using PyVerdict = Py<"loopwright._records.Verdict">;

/// Each query has a budget of steps, so it keeps the GIL, which gives it the analyzer to itself.
struct PyAnalyzer {
  PyAnalyzer() = default;
  explicit PyAnalyzer(const Function& function) : analyzer(function) {}
  PyAnalyzer(const PyAnalyzer&) = delete;
  ~PyAnalyzer() {
    while (!frames.empty()) frames.pop_back();
  }

  Analyzer analyzer;
  std::list<Analyzer::Frame> frames;
};

PyVerdict from_verdict(const Verdict& verdict) {
  nb::dict point;
  for (const auto& [var, value] : verdict.point) point[nb::cast(Var(var))] = value;
  const bool is_known = verdict.answer != Answer::unknown;
  return record("Verdict", is_known ? std::optional(verdict.answer == Answer::yes) : std::nullopt,
                point);
}

void bind_analyzer_class(nb::module_& module) {
  nb::class_<PyAnalyzer>(
      module, "Analyzer",
      "Answers questions about integer expressions under facts: exactly if they "
      "are quasi-affine, and soundly for all. `with analyzer:` forgets at its end "
      "the facts that were added in it.")
      .def(nb::init<>())
      .def(nb::init<const Function&>(), "function"_a,
           "Knows the function's facts, and that its sizes are at least 0.")
      .def(
          "bind",
          [](PyAnalyzer& self, const Var& var, const ExprLike& extent, const ExprLike& min) {
            self.analyzer.bind(var, {to_expr(min), to_expr(extent)});
          },
          "var"_a, "extent"_a, "min"_a = 0, "`var` is one of the `extent` integers from `min`.")
      .def(
          "define",
          [](PyAnalyzer& self, const Var& var, const ExprLike& value) {
            self.analyzer.define(var, to_expr(value));
          },
          "var"_a, "value"_a, "`var` equals `value`.")
      .def(
          "assume",
          [](PyAnalyzer& self, const ExprLike& fact) { self.analyzer.assume(to_expr(fact)); },
          "condition"_a, "Adds a fact.")
      .def(
          "bounds",
          [](PyAnalyzer & self, const ExprLike& expr) -> Py<"loopwright._records.Bounds"> {
            const Bounds found = self.analyzer.bounds(to_expr(expr));
            return record("Bounds", found.min, found.max, found.exact, found.empty);
          },
          "expr"_a, "The least and the greatest value.")
      .def(
          "congruence",
          [](PyAnalyzer & self, const ExprLike& expr) -> Py<"loopwright._records.Congruence"> {
            const Congruence found = self.analyzer.congruence(to_expr(expr));
            return record("Congruence", found.modulus, found.remainder);
          },
          "expr"_a, "A modulus and the remainder that every value has.")
      .def(
          "prove",
          [](PyAnalyzer& self, const ExprLike& test) {
            return from_verdict(self.analyzer.prove(to_expr(test)));
          },
          "condition"_a, "Whether it always holds, with a counterexample if not.")
      .def(
          "satisfy",
          [](PyAnalyzer& self, const ExprLike& test) {
            return from_verdict(self.analyzer.satisfy(to_expr(test)));
          },
          "condition"_a, "Whether it can hold, with a solution if so.")
      .def(
          "simplify", [](PyAnalyzer & self, const ExprLike& expr) -> Py<"loopwright._core.Expr"> {
            return from_expr(self.analyzer.simplify(to_expr(expr)));
          },
          "expr"_a, "An expression of the same value wherever the facts hold.")
      .def("__enter__", [](PyAnalyzer& self) { self.frames.emplace_back(self.analyzer); })
      .def("__exit__", [](PyAnalyzer& self, const nb::args& /*exception*/) {
        if (!self.frames.empty()) self.frames.pop_back();
      });
}

void bind_int_set(nb::module_& module) {
  nb::class_<IntSet>(
      module, "IntSet",
      "An immutable set of integer points, with `|`, `&` and `-`. Variables that are "
      "not its dimensions are its parameters.")
      .def(
          "__init__",
          [](IntSet* self, std::vector<Var> dimensions, const ExprLike& condition) {
            new (self) IntSet(std::move(dimensions), to_expr(condition));
          },
          "dimensions"_a, "condition"_a, "The values of the variables that satisfy the condition.")
      .def_static(
          "box",
          [](const std::vector<std::pair<ExprLike, ExprLike>>& given) {
            std::vector<Range> ranges;
            for (const auto& [min, extent] : given)
              ranges.push_back({to_expr(min), to_expr(extent)});
            return IntSet::box(ranges);
          },
          "ranges"_a, "From the start and the extent of each dimension.")
      .def_prop_ro("rank", &IntSet::rank, "The number of dimensions.")
      .def("__or__", [](const IntSet& a, const IntSet& b) { return a | b; })
      .def("__and__", [](const IntSet& a, const IntSet& b) { return a & b; })
      .def("__sub__", [](const IntSet& a, const IntSet& b) { return a - b; })
      .def(
          "image",
          [](const IntSet& self, const std::vector<Var>& variables, const ExprsLike& map) {
            return self.image(variables, to_exprs(map));
          },
          "variables"_a, "map"_a, "The points `map` at each point, for which `variables` stand.")
      .def(
          "preimage",
          [](const IntSet& self, const std::vector<Var>& variables, const ExprsLike& map) {
            return self.preimage(variables, to_exprs(map));
          },
          "variables"_a, "map"_a, "The values of `variables` for which `map` is in the set.")
      .def("project", &IntSet::project, "kept"_a, "Keeps these dimensions, in this order.")
      .def(
          "contains",
          [](const IntSet& self, const ExprsLike& point) { return self.contains(to_exprs(point)); },
          "point"_a, "The condition under which the point is in the set.")
      .def(
          "is_empty",
          [](const IntSet& self, PyAnalyzer& facts) {
            return from_verdict(self.is_empty(facts.analyzer));
          },
          "analyzer"_a, "Whether it has no point, whatever the parameters are.")
      .def(
          "is_subset_of",
          [](const IntSet& self, const IntSet& other, PyAnalyzer& facts) {
            return from_verdict(self.is_subset_of(other, facts.analyzer));
          },
          "other"_a, "analyzer"_a, "Whether each of its points is one of the other's.")
      .def(
          "equals",
          [](const IntSet& self, const IntSet& other, PyAnalyzer& facts) {
            return from_verdict(self.equals(other, facts.analyzer));
          },
          "other"_a, "analyzer"_a, "Whether they have the same points.")
      .def(
          "bounding_box",
          [](const IntSet& self, PyAnalyzer& facts) -> Py<"list[loopwright._records.Extremes]"> {
            const auto end = [](const Expr& expr) {
              return expr.defined() ? from_extent(expr).object : nb::none();
            };
            nb::list box;
            for (const Extremes& ends : self.bounding_box(facts.analyzer))
              box.append(record("Extremes", end(ends.min), end(ends.max), ends.exact));
            return nb::object(box);
          },
          "analyzer"_a, "The inclusive ends of each dimension, in terms of the parameters.");
}

}  // namespace

void bind_analyzer(nb::module_& module) {
  bind_analyzer_class(module);
  bind_int_set(module);
}

}  // namespace loopwright::bindings
