// loopwright.Function and Module, and reading them.

#include <fmt/core.h>
#include <nanobind/stl/tuple.h>

#include <set>
#include <unordered_map>

#include "arith/region.h"
#include "dlpack.h"
#include "import/read.h"
#include "ir/closure.h"
#include "ir/equal.h"
#include "ir/json.h"
#include "ir/module.h"
#include "ir/operators.h"
#include "ir/sizes.h"
#include "ir/text.h"

namespace loopwright::bindings {
namespace {

using Arrays = std::map<std::string, ArrayLike>;
/// JSON, and the elements of the constants that it leaves out.
using Pickled = std::tuple<std::string, std::vector<std::optional<PyTensor>>>;

Module module_of(const Function& function) { return {{function}}; }
const Module& module_of(const Module& module) { return module; }

template <class Program>
Program from_module(Module module) {
  if constexpr (std::is_same_v<Program, Module>) {
    return module;
  } else {
    return find_function(std::move(module));
  }
}

/// With the checks that the command makes of a program.
template <class Read>
Module read_checked(const Read& read) {
  return without_gil([&] {
    Module module = read();
    for (const Function& function : module.functions) check_blocks(function);
    return module;
  });
}

Pickled pickle_module(const Module& module) {
  const Module linked = link(module);
  std::vector<std::optional<PyTensor>> elements;
  for (const Constant& constant : constants_of(linked)) {
    const bool left_out = constant.kind() == Constant::Kind::memory && constant.is_bound();
    elements.push_back(left_out ? std::optional(PyTensor{constant.data()}) : std::nullopt);
  }
  return {to_json(linked), std::move(elements)};
}

/// Several constants may have one name, so they go by their order.
Module unpickle_module(const Pickled& state) {
  const Module module = module_from_json(std::get<0>(state));
  std::unordered_map<Buffer, std::optional<PyTensor>> elements;
  for (const Constant& constant : constants_of(module))
    elements.emplace(constant.buffer(), std::get<1>(state).at(elements.size()));
  return map_constants(module, [&](const Constant& constant) {
    const std::optional<PyTensor>& given = elements.at(constant.buffer());
    return given ? Constant::over(constant.name(), given->tensor) : constant;
  });
}

/// What a function and a module both have.
template <class Program>
void add_program_methods(nb::class_<Program>& bound) {
  const auto text = [](const Program& self) { return to_text(self); };
  immutable(bound)
      .def("to_text", text, "TVMScript that reads back as an equal program.")
      .def("__repr__", text)
      .def(
          "to_json", [](const Program& self) { return to_json(self); },
          "JSON that reads back as an equal program.")
      .def(
          "show", [](const Program& self) { from_package("_notebook", "show")(Program(self)); },
          "Prints it, or in a notebook displays it.")
      .def(
          "save",
          [](const Program& self, const FilePath& path) { save_module(path, module_of(self)); },
          "path"_a,
          "Writes JSON if the path ends in .json, and otherwise text. Constants in memory go to "
          ".npy files beside it.")
      .def_prop_ro(
          "constants", [](const Program& self) { return constants_of(module_of(self)); },
          "Those of callees too.")
      .def(
          "with_constants",
          [](const Program& self, const Arrays& arrays) {
            std::map<std::string, Tensor> tensors;
            for (const auto& [name, array] : arrays)
              tensors.emplace(name, to_tensor(array, "the constant " + name));
            return from_module<Program>(with_constants(module_of(self), tensors));
          },
          "arrays"_a, "A copy whose constants of these names share the arrays' memory.")
      .def(
          "_repr_html_", [](const Program& self) -> Py<"str"> {
            return from_package("_notebook", "code_html")(to_text(self));
          })
      .def("__getstate__", [](const Program& self) { return pickle_module(module_of(self)); })
      .def("__setstate__", [](Program* self, const Pickled& state) {
        new (self) Program(from_module<Program>(unpickle_module(state)));
      });
}

std::vector<std::variant<Buffer, Var>> params_of(const Function& function) {
  std::vector<std::variant<Buffer, Var>> params;
  for (const Param& param : function.params) {
    param.buffer.defined() ? params.emplace_back(param.buffer) : params.emplace_back(param.scalar);
  }
  return params;
}

/// How a call that has all the parameters but `left_out` finds the sizes.
Py<"list[loopwright._records.SizeSource]"> sources_of(Function function,
                                                      const std::vector<std::string>& left_out) {
  std::erase_if(function.params,
                [&](const Param& param) { return std::ranges::count(left_out, param.name()) > 0; });
  nb::list sources;
  for (const SizeSource& source : size_sources(function)) {
    constexpr const char* kKinds[] = {"scalar", "extent", "stride"};
    sources.append(record("SizeSource", source.size, kKinds[static_cast<size_t>(source.kind)],
                          function.params[source.param].name(), source.dimension,
                          from_expr(source.value), source.observed));
  }
  return nb::object(sources);
}

void bind_function(nb::module_& module) {
  nb::class_<Function> function(module, "Function", nb::dynamic_attr(), nb::is_weak_referenceable(),
                                "An immutable program, with all that it calls.");
  add_program_methods(function);
  function
      .def_prop_ro(
          "name", [](const Function& self) { return self.name; }, "What calls know it by.")
      .def_prop_ro("params", params_of, "Its tensors and scalars, in order.")
      .def_prop_ro(
          "sizes", [](const Function& self) { return std::vector(self.sizes); },
          "The symbolic sizes, which a call takes from its arguments.")
      .def_prop_ro(
          "facts", [](const Function& self) { return std::vector(self.facts); },
          "The conditions that a call checks.")
      .def_prop_ro(
          "results", [](const Function& self) { return std::vector(self.results); },
          "What it returns.")
      .def(
          "specialize",
          [](const Function& self, const nb::kwargs& given) {
            Sizes sizes;
            if (!nb::try_cast(given, sizes))
              throw Error(ErrorCode::invalid_argument, "the value of a size must be an integer");
            return without_gil([&] { return specialize(self, sizes); });
          },
          nb::sig("def specialize(self, /, **sizes: int) -> loopwright._core.Function"),
          "A copy with these sizes fixed.")
      .def(
          "inline_calls",
          [](const Function& self) { return without_gil([&] { return inline_calls(self); }); },
          "A copy with the body of its callee in place of each call.")
      .def(
          "difference",
          [](const Function& self, const Function& other) {
            const std::optional<Difference> found = find_difference(self, other);
            return found ? std::optional(to_string(*found)) : std::nullopt;
          },
          "other"_a, "The first place where they differ but for names, or None.");
  module.def("size_sources", sources_of);
}

void bind_module(nb::module_& module) {
  nb::class_<Module> bound(module, "Module",
                           "Functions that are stored or scheduled together, by name.");
  add_program_methods(bound);
  bound
      .def(
          "__init__",
          [](Module* self, std::vector<Function> functions) {
            std::set<std::string> names;
            for (const Function& function : functions) {
              if (!names.insert(function.name).second)
                throw Error(ErrorCode::invalid_program, "two functions are named " + function.name);
            }
            new (self) Module(link({std::move(functions)}));
          },
          "functions"_a, "The functions, and after them those that they call.")
      .def_prop_ro(
          "functions", [](const Module& self) { return std::vector(self.functions); }, "In order.")
      .def_prop_ro(
          "entry", [](const Module& self) { return Function(find_function(self)); },
          "\"main\", or else the only function that no other calls.")
      .def(
          "__iter__", [](const Module& self) -> Py<"collections.abc.Iterator[str]"> {
            nb::list names;
            for (const Function& function : self.functions) names.append(function.name);
            return nb::object(nb::iter(names));
          })
      .def("__getitem__", [](const Module& self, const std::string& name) {
        return Function(find_function(self, name));
      });
}

}  // namespace

void bind_programs(nb::module_& module) {
  bind_function(module);
  bind_module(module);
  module.def("parse_module", [](const std::string& text, const std::string& file) {
    return read_checked([&] { return read_module(text, file); });
  });
  module.def("load_module", [](const FilePath& path) {
    return read_checked([&] { return read_module_file(path); });
  });
  module.def("parse_definitions",
             [](const std::string& text, const Closure& closure, const std::string& file) {
               return read_checked([&] { return parse_definitions(text, closure, file); });
             });
  module.def(
      "parse_expr",
      [](const std::string& text, const Closure& closure) -> Py<"loopwright._core.Expr"> {
        return from_expr(fold(parse_expr_in(text, closure)));
      });
}

}  // namespace loopwright::bindings
