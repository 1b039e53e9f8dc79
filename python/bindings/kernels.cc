// loopwright.Kernel, and what compiles, checks, exports and tunes one.

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "auto/tune.h"
#include "call.h"
#include "codegen/arguments.h"
#include "codegen/export.h"

namespace loopwright::bindings {
namespace {

using Callables = std::map<std::string, nb::callable>;

/// Pointers are addresses.
Externs::Callable extern_of(nb::handle function) {
  return [held = share(function)](std::span<const Scalar> arguments) {
    const nb::gil_scoped_acquire gil;
    if (!gil) throw Error(ErrorCode::fault, "Python is exiting");
    nb::list values;
    for (const Scalar& argument : arguments) values.append(from_scalar(argument));
    const nb::object result = nb::handle(held.get())(*values);
    if (result.is_none()) return Scalar();
    if (const std::optional<Scalar> number = try_scalar(result)) return *number;
    throw wrong_type("a number or None from an extern function", result);
  };
}

void make_externs(Externs* self, const std::vector<FilePath>& files,
                  const std::map<std::string, std::string>& sources, const Callables& callables) {
  Externs externs;
  for (const FilePath& file : files) externs.link_file(file);
  for (const auto& [name, text] : sources) externs.link_source(text, name);
  for (const auto& [name, callable] : callables) externs.add_callable(name, extern_of(callable));
  new (self) Externs(std::move(externs));
}

nb::object from_statistics(const Statistics& times) {
  return record("Statistics", times.median, times.min, times.max, times.spread, times.samples);
}

Py<"loopwright._records.Timing"> time_kernel(const PyKernel& self, const nb::args& positional,
                                             double seconds, const nb::kwargs& named) {
  const Kernel& kernel = *self.kernel;
  const CallArguments arguments(kernel.function(), items_of(positional), named.ptr(),
                                kernel.cuda_device() != nullptr);
  const Timing timing = without_gil(
      [&] { return kernel.time(arguments.values(), {.seconds = seconds}, arguments.options()); });
  return record("Timing", from_statistics(timing.call), from_statistics(timing.compute),
                from_statistics(timing.transfers));
}

std::vector<std::string> written_params(const PyKernel& self) {
  std::vector<std::string> names;
  const std::vector<Param>& params = self.kernel->function().params;
  for (size_t at = 0; at < params.size(); ++at) {
    if (self.kernel->writes(at)) names.push_back(params[at].name());
  }
  return names;
}

template <class T>
std::optional<T> copy_if_any(const T* pointer) {
  return pointer != nullptr ? std::optional(*pointer) : std::nullopt;
}

/// Tells Python where an instance holds its `entry`. One that was never constructed holds null, as
/// the instances of a class with weak references start as zeros, and `__call__` then refuses it.
void enable_vectorcall(nb::handle bound) {
  const nb::object instance = nb::inst_alloc(bound);
  auto* const type = reinterpret_cast<PyTypeObject*>(bound.ptr());
  type->tp_vectorcall_offset = reinterpret_cast<char*>(&nb::inst_ptr<PyKernel>(instance)->entry) -
                               reinterpret_cast<char*>(instance.ptr());
  type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

void bind_kernel(nb::module_& module) {
  nb::class_<PyKernel> kernel(module, "Kernel", nb::is_final(), nb::is_weak_referenceable(),
                              "A compiled function, which any threads may call at once.");
  immutable(kernel)
      .def(
          "__call__",
          [](nb::pointer_and_handle<PyKernel> self, const nb::args& positional,
             const nb::kwargs& named) {
            PyObject* const result = PyVectorcall_Call(self.h.ptr(), positional.ptr(), named.ptr());
            if (result == nullptr) throw nb::python_error();
            return nb::steal(result);
          },
          nb::sig("def __call__(self, /, *arguments: object, **named: object) -> typing.Any"),
          "Runs it on an array or a number for each parameter, with no copy and without the GIL. "
          "Gives None, its one result or a tuple, as arrays like the first argument. `stream=` and "
          "`threads=` may follow.")
      .def("time", time_kernel, "arguments"_a, "seconds"_a = TimingOptions().seconds, "named"_a,
           "Calls it again and again for about that long, and summarizes the times.")
      .def_prop_ro(
          "function", [](const PyKernel& self) { return Function(self.kernel->function()); },
          "As it was compiled.")
      .def_prop_ro(
          "target", [](const PyKernel& self) { return Target(self.kernel->target()); },
          "What it was compiled for.")
      .def_prop_ro(
          "remarks", [](const PyKernel& self) -> Py<"list[loopwright._records.Remark]"> {
            return from_remarks(self.kernel->remarks());
          },
          "What the passes could not do, and why.")
      .def_prop_ro("written", written_params, "The names of the parameters that a call may write.")
      .def_prop_ro(
          "device_name", [](const PyKernel& self) { return self.kernel->device_name(); },
          "The model of what runs it.")
      .def_prop_ro(
          "device", [](const PyKernel& self) { return copy_if_any(self.kernel->cuda_device()); },
          "On cuda and sim, the GPU.")
      .def_prop_ro(
          "simulator", [](const PyKernel& self) { return copy_if_any(self.kernel->simulator()); },
          "On sim, the simulator, with its counts.")
      .def(
          "save",
          [](const PyKernel& self, const FilePath& path) {
            without_gil([&] { save_kernel(path, *self.kernel); });
          },
          "path"_a, "Writes one file for load_kernel(), with machine code and constants.")
      .def(
          "__reduce__", [](nb::pointer_and_handle<PyKernel> self) -> Py<"tuple[typing.Any, ...]"> {
            return from_package("_compile", "reduce_kernel")(self.h);
          })
      .def("__repr__", [](const PyKernel& self) {
        return fmt::format("<loopwright.Kernel {} for {}>", self.kernel->function().name,
                           to_string(self.kernel->target()));
      });
  enable_vectorcall(kernel);
}

Py<"list[typing.Any]"> random_arguments(const Function& function, const Sizes& sizes,
                                        const std::map<std::string, AnyObject>& values,
                                        uint64_t seed) {
  KnownArguments known = {.sizes = sizes, .seed = seed};
  for (const auto& [name, value] : values) {
    const auto param = std::ranges::find(function.params, name, &Param::name);
    const bool is_tensor = param != function.params.end() && param->buffer.defined();
    const std::optional<Scalar> number = is_tensor ? std::nullopt : try_scalar(value);
    known.values[name] =
        number ? ParamValue(*number) : to_tensor(value, fmt::format("argument \"{}\"", name));
  }
  nb::list arguments;
  for (const ParamValue& made : without_gil([&] { return make_arguments(function, known); })) {
    const auto* tensor = std::get_if<Tensor>(&made);
    arguments.append(tensor != nullptr ? nb::cast(PyTensor{*tensor})
                                       : from_scalar(std::get<Scalar>(made)));
  }
  return nb::object(arguments);
}

double check_kernel(const PyKernel& checked, const Function& reference, const nb::tuple& given,
                    const std::vector<std::string>& random, const Externs& externs) {
  const CallArguments arguments(reference, items_of(given), nullptr, false);
  return without_gil([&] {
    return Reference::thorough(reference, arguments.values(),
                               {.random = {random.begin(), random.end()}, .externs = externs})
        .check(*checked.kernel);
  });
}

/// `progress` takes the fields of a result, and why the last candidate failed.
void search(const Function& function, const Target& target, const nb::tuple& given,
            const std::vector<std::string>& random, const std::optional<Trace>& space,
            const std::map<std::string, std::pair<Function, Function>>& intrinsics,
            const Externs& externs, int threads, double budget, double patience, uint64_t seed,
            const nb::callable& progress) {
  const CallArguments arguments(function, items_of(given), nullptr, false);
  const auto report = [&](const TuneResult& best, const std::string& failure) {
    const nb::gil_scoped_acquire gil;
    progress(Trace(best.trace), best.seconds, best.auto_seconds, best.tried, best.failed, failure);
  };
  TuneOptions options = {.budget_seconds = budget,
                         .candidate_seconds = patience,
                         .space = space,
                         .compile = {.externs = externs, .threads = threads},
                         .seed = seed,
                         .progress = report};
  for (const auto& [name, pair] : intrinsics) options.intrinsics[name] = {pair.first, pair.second};
  without_gil([&] {
    options.reference = Reference::thorough(
        function, arguments.values(),
        {.random = {random.begin(), random.end()}, .seed = seed, .externs = externs});
    report(tune(function, target, arguments.values(), options), "");
  });
}

}  // namespace

void bind_kernels(nb::module_& module) {
  bind_kernel(module);
  nb::class_<Externs>(module, "Externs", "The definitions of extern functions.")
      .def("__init__", make_externs);
  module.def(
      "compile",
      [](const Function& function, const Target& target, const Externs& externs, int threads,
         int gpu, const std::optional<Simulator>& simulator) {
        return PyKernel(without_gil([&] {
          return compile(
              function, target,
              {.externs = externs, .threads = threads, .gpu = gpu, .simulator = simulator});
        }));
      },
      "function"_a, "target"_a, "externs"_a, "threads"_a, "gpu"_a, "simulator"_a.none());
  module.def("load_kernel", [](const FilePath& path, const Externs& externs, int threads, int gpu) {
    return PyKernel(without_gil(
        [&] { return load_kernel(path, {.externs = externs, .threads = threads, .gpu = gpu}); }));
  });
  module.def("emit", [](const Function& function, const Target& target, const Externs& externs) {
    return without_gil([&] { return emit(function, target, {.externs = externs}); });
  });
  module.def(
      "export_source", [](const Function& function, const Target& target, const std::string& name,
                          const Externs& externs, bool in_file, bool freestanding) {
        const auto constants = in_file ? ExportedConstants::in_file : ExportedConstants::in_source;
        std::map<std::string, nb::bytes> files;
        for (const ExportedFile& file : without_gil([&] {
               if (freestanding)
                 return export_freestanding(function, target, name, {.externs = externs});
               return export_source(function, target, name, {.externs = externs}, constants);
             })) {
          files[file.name] = nb::bytes(file.text.data(), file.text.size());
        }
        return files;
      });
  module.def("make_arguments", random_arguments);
  module.def("check", check_kernel);
  module.def("tune", search, "function"_a, "target"_a, "arguments"_a, "random"_a, "space"_a.none(),
             "intrinsics"_a, "externs"_a, "threads"_a, "budget"_a, "patience"_a, "seed"_a,
             "progress"_a);
}

}  // namespace loopwright::bindings
