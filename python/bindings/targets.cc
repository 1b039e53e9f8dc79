// loopwright.Target and Simulator, and the reports that need no kernel.

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "auto/memory_page.h"
#include "dlpack.h"
#include "transforms/memory.h"

namespace loopwright::bindings {
namespace {

template <class Visit>
void for_each_number(CpuMachine& machine, const Visit& visit) {
  visit("vector_bytes", machine.vector_bytes);
  visit("vector_registers", machine.vector_registers);
  visit("l1_bytes", machine.l1_bytes);
  visit("l2_bytes", machine.l2_bytes);
  visit("l3_bytes", machine.l3_bytes);
  visit("threads", machine.threads);
}

template <class Visit>
void for_each_number(GpuMachine& machine, const Visit& visit) {
  visit("shared_bytes", machine.shared_bytes);
  visit("multiprocessors", machine.multiprocessors);
  visit("vector_bytes", machine.vector_bytes);
}

template <class Visit>
void for_each_number(Machine& machine, const Visit& visit) {
  std::visit([&](auto& sort) { for_each_number(sort, visit); }, machine);
}

using EngineNames = std::map<std::string, std::pair<std::string, std::string>>;

EngineNames engines_of(const Target& target) {
  EngineNames names;
  for (const auto& [scope, engine] : target.copy_engines())
    names[scope] = {engine.start, engine.wait};
  return names;
}

/// Python's Target also keeps the capacities that it was given, a GPU's "shared" among them.
void make_target(nb::pointer_and_handle<Target> self, const std::string& name,
                 const std::optional<Sizes>& capacities, const std::optional<EngineNames>& engines,
                 const nb::kwargs& numbers) {
  Target target = Target::parse(name);
  Machine machine = target.machine();
  const nb::dict unused = nb::borrow<nb::dict>(numbers.attr("copy")());
  std::string known;
  for_each_number(machine, [&](const char* key, auto& number) {
    known += fmt::format("{}{}", known.empty() ? "" : ", ", key);
    const nb::object given = unused.attr("pop")(key, number);
    if (!nb::try_cast(given, number))
      throw wrong_type(fmt::format("an integer for {}", key), given);
  });
  for (const auto [key, value] : unused) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the target {} has no number {}", name, nb::str(key).c_str()))
        .with_help("its numbers are " + known);
  }
  target = target.with_machine(machine);
  for (const auto& [scope, bytes] : capacities.value_or(Sizes()))
    target = target.with_capacity(scope, bytes);
  for (const auto& [scope, names] : engines.value_or(EngineNames()))
    target = target.with_copy_engine(scope, {names.first, names.second});
  new (self.p) Target(target);
  self.h.attr("_capacities") = capacities;
}

Sizes numbers_of(const Target& target) {
  Machine machine = target.machine();
  Sizes numbers;
  for_each_number(machine, [&](const char* key, int64_t number) { numbers[key] = number; });
  return numbers;
}

void bind_target(nb::module_& module) {
  nb::class_<Target> target(module, "Target", nb::dynamic_attr(),
                            "A back end, and the machine that it aims at.");
  immutable(target)
      .def("__init__", make_target, "name"_a, nb::kw_only(), "capacities"_a = nb::none(),
           "copy_engines"_a = nb::none(), "machine"_a,
           "`name` is interp, cpu, cuda or sim, the last two perhaps as cuda:sm_90. `capacities` "
           "has "
           "the bytes of on-chip scopes, `copy_engines` the C functions that start and wait for "
           "their copies, and other keywords replace numbers of `machine`.")
      .def_static(
          "default", [] { return to_target(nb::none()); }, "cuda where a GPU answers, or else cpu.")
      .def_prop_ro("is_gpu", &Target::is_gpu, "True for cuda and sim.")
      .def_prop_ro("machine", numbers_of, "The numbers that schedules and lowering go by.")
      .def(
          "capacity",
          [](const Target& self, const std::string& scope) { return self.capacity(scope); },
          "scope"_a, "The bytes of an on-chip scope, if it has a limit.")
      .def(
          "__eq__",
          [](const Target& self, nb::handle other) {
            return nb::isinstance<Target>(other) && self == nb::cast<Target>(other);
          },
          nb::is_operator())
      .def("__hash__", [](const Target& self) { return std::hash<std::string>()(to_string(self)); })
      .def("__str__", [](const Target& self) { return to_string(self); })
      .def(
          "__repr__",
          [](const Target& self) { return fmt::format("<loopwright.Target {}>", to_string(self)); })
      .def(
          "__reduce__", [](nb::pointer_and_handle<Target> self) -> Py<"tuple[typing.Any, ...]"> {
            const nb::object maker =
                nb::module_::import_("functools")
                    .attr("partial")(
                        self.h.type(), to_string(*self.p),
                        "capacities"_a = nb::getattr(self.h, "_capacities", nb::none()),
                        "copy_engines"_a = engines_of(*self.p), **nb::cast(numbers_of(*self.p)));
            return nb::object(nb::make_tuple(maker, nb::tuple()));
          });
}

nb::object from_counters(const SimCounters& counters) {
  const auto traffic = [](const GlobalTraffic& moved) {
    return record("Traffic", moved.sectors, moved.bytes_used, moved.efficiency());
  };
  return record("Counters", counters.instructions, traffic(counters.global_loads),
                traffic(counters.global_stores), counters.shared_accesses, counters.bank_conflicts);
}

Py<"list[loopwright._records.KernelProfile]"> profiles_of(const Simulator& simulator) {
  nb::list profiles;
  for (const KernelProfile& profile : without_gil([&] { return simulator.profiles(); })) {
    nb::dict lines;
    for (const LineCounters& line : profile.lines)
      lines[from_location(line.location)] = from_counters(line.counters);
    profiles.append(record("KernelProfile", profile.kernel, profile.launches,
                           from_counters(profile.total), lines, to_text(profile)));
  }
  return nb::object(profiles);
}

void bind_simulator(nb::module_& module) {
  nb::class_<Simulator>(
      module, "Simulator",
      "A GPU in software, which checks kernels as it runs them and counts events.")
      .def(
          "__init__",
          [](Simulator* self, int compute_capability, uint64_t step_budget, uint64_t memory_bytes) {
            new (self) Simulator({compute_capability, step_budget, memory_bytes});
          },
          "compute_capability"_a = SimulatorOptions().compute_capability, nb::kw_only(),
          "step_budget"_a = SimulatorOptions().step_budget,
          "memory_bytes"_a = SimulatorOptions().memory_bytes)
      .def_prop_ro(
          "device",
          [](const Simulator& self) { return without_gil([&] { return self.device(); }); },
          "The simulator as a GPU, for making tensors on it.")
      .def("profiles", profiles_of, "The counts of each kernel, in the order of first launch.")
      .def_prop_ro(
          "peak_bytes",
          [](const Simulator& self) { return without_gil([&] { return self.peak_bytes(); }); },
          "The most that was allocated at one time.")
      .def(
          "reset_counters", [](Simulator& self) { without_gil([&] { self.reset_counters(); }); },
          "Forgets the profiles and the peak.");
}

using PassNames = std::optional<std::vector<std::string>>;

Pipeline pipeline_of(const PassNames& passes, const Target& target) {
  return passes ? Pipeline::of(*passes) : Pipeline::lowering(target);
}

Py<"loopwright._records.MemoryReport"> report_memory(const Function& function, const Target& target,
                                                     const PassNames& passes) {
  const MemoryReport report =
      without_gil([&] { return memory_report(function, target, pipeline_of(passes, target)); });
  nb::dict scopes;
  for (const ScopeMemory& scope : report.scopes) {
    scopes[scope.scope.name().c_str()] =
        record("ScopeMemory", from_extent(scope.total_bytes), from_extent(scope.peak_bytes),
               scope.peak_step, from_extent(scope.bytes_in), from_extent(scope.bytes_out),
               scope.arena_bytes);
  }
  nb::list buffers;
  for (const BufferMemory& buffer : report.buffers) {
    buffers.append(record("BufferMemory", buffer.declared.name(), Buffer(buffer.declared),
                          nb::tuple(nb::cast(from_extents(buffer.shape))),
                          from_extent(buffer.bytes), buffer.first_step, buffer.last_step,
                          buffer.offset));
  }
  return record("MemoryReport", from_extent(report.peak_bytes()), buffers, scopes, report.steps,
                from_remarks(report.remarks), to_text(report), to_json(report),
                nb::cpp_function([function, target, passes] {
                  return without_gil(
                      [&] { return memory_page(function, target, pipeline_of(passes, target)); });
                }));
}

}  // namespace

void bind_targets(nb::module_& module) {
  bind_target(module);
  bind_simulator(module);
  module.def("memory_report", report_memory, "function"_a, "target"_a, "passes"_a.none());
  module.def(
      "lower",
      [](const Function& function, const Target& target, const PassNames& passes) {
        return without_gil([&] { return pipeline_of(passes, target).run(function, target); });
      },
      "function"_a, "target"_a, "passes"_a.none());
  module.def(
      "to_target", [](const TargetLike& target) { return to_target(target); }, "target"_a.none());
}

}  // namespace loopwright::bindings
