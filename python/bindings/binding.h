#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string>
#include <vector>

#include "codegen/compile.h"
#include "gil.h"

// What the sources of the module share: how values pass between Python and the library.

namespace loopwright::bindings {

namespace nb = nanobind;
using namespace nb::literals;

template <size_t N>
struct Spelling {
  constexpr Spelling(const char (&given)[N]) { std::copy_n(given, N, text); }
  char text[N];
};

/// Any Python object, which signatures and stubs show as `kType`. The function that takes one
/// converts it, so that what is wrong with it can be an Error that says why.
template <Spelling kType>
struct Py {
  Py() = default;
  Py(nb::object given) : object(std::move(given)) {}
  operator nb::handle() const { return object; }

  nb::object object;
};

using ExprLike = Py<"loopwright._types.ExprLike">;
using ExprsLike = Py<"collections.abc.Sequence[loopwright._types.ExprLike]">;
using DTypeLike = Py<"loopwright._types.DTypeLike">;
using TargetLike = Py<"loopwright._core.Target | str">;
using ArrayLike = Py<"loopwright._types.Array">;
using AnyObject = Py<"typing.Any">;
using Extent = Py<"int | loopwright._core.Expr">;
using FilePath = std::filesystem::path;

/// Undefined if `object` is no expression and no number.
Expr try_expr(nb::handle object);
Expr to_expr(nb::handle object);
std::vector<Expr> to_exprs(nb::handle objects);
/// An int if `expr` is an integer constant.
Extent from_extent(const Expr& expr);
std::vector<Extent> from_extents(const std::vector<Expr>& exprs);
/// As a Var if it is one.
nb::object from_expr(const Expr& expr);

/// A bool, an int or a float, also of NumPy or PyTorch.
std::optional<Scalar> try_scalar(nb::handle object);
nb::object from_scalar(const Scalar& scalar);
DType to_dtype(nb::handle object);
/// None is default_target().
Target to_target(nb::handle object);
Attribute to_attribute(nb::handle object, int depth = 0);
nb::object from_attribute(const Attribute& attribute);
nb::object from_location(const Location& location);
nb::object from_remarks(const std::vector<Remark>& remarks);

std::string class_of(nb::handle object);
/// Says that `wanted` was expected, and what `given` is.
Error wrong_type(std::string_view wanted, nb::handle given);
/// Sets Python's exception to the loopwright.Error that stands for `error`.
void set_python_error(const Error& error);

/// `name` of the package's module `module`.
nb::object from_package(const char* module, const char* name);
/// Calls a function of _arrays.py.
template <class... Objects>
nb::object array_helper(const char* name, const Objects&... objects) {
  return call_python(from_package("_arrays", name), {objects.ptr()...});
}
/// An instance of a class of _records.py.
template <class... Fields>
nb::object record(const char* name, Fields&&... fields) {
  return from_package("_records", name)(std::forward<Fields>(fields)...);
}

/// Makes a class whose instances never change copy as itself.
template <class Class>
Class& immutable(Class& bound) {
  bound.def("__copy__", [](const AnyObject& self) { return self; });
  bound.def("__deepcopy__", [](const AnyObject& self, nb::handle /*memo*/) { return self; });
  return bound;
}

void bind_tensors(nb::module_& module);
void bind_expressions(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_analyzer(nb::module_& module);
void bind_targets(nb::module_& module);
void bind_schedules(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_models(nb::module_& module);

}  // namespace loopwright::bindings

template <loopwright::bindings::Spelling kType>
struct nanobind::detail::type_caster<loopwright::bindings::Py<kType>> {
  NB_TYPE_CASTER(loopwright::bindings::Py<kType>, const_name(kType.text))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = borrow(source);
    return true;
  }
  static handle from_cpp(const Value& given, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return given.object.inc_ref();
  }
};
