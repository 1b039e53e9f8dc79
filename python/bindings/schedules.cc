// What loopwright.Schedule rests on: handles, traces, the table of primitives, and the steps.

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "auto/auto_schedule.h"
#include "binding.h"
#include "ir/text.h"
#include "schedule/interactive.h"
#include "schedule/primitive.h"

namespace loopwright::bindings {
namespace {

constexpr int kMaxValueDepth = 16;

/// A schedule, which one thread may use at a time.
class Steps {
 public:
  explicit Steps(Schedule schedule) : schedule_(std::move(schedule)) {}
  Steps(Steps&& other) : schedule_(std::move(other.schedule_)) {}
  ~Steps() {
    while (!groups.empty()) groups.pop_back();
  }

  /// For as long as the caller keeps the GIL.
  Schedule& get() {
    if (!busy_) return schedule_;
    throw Error(ErrorCode::invalid_argument, "another thread is taking a step of this schedule")
        .with_help("give each thread its own copy()");
  }

  template <class Work>
  auto work(const Work& what) {
    Schedule& schedule = get();
    busy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> done(&busy_, [](bool* busy) { *busy = false; });
    return without_gil([&] { return what(schedule); });
  }

  std::vector<std::unique_ptr<StepGroup>> groups;

 private:
  Schedule schedule_;
  bool busy_ = false;
};

Value to_value(nb::handle object, int depth = 0) {
  if (nb::isinstance<LoopRef>(object)) return nb::cast<LoopRef>(object);
  if (nb::isinstance<BlockRef>(object)) return nb::cast<BlockRef>(object);
  if (nb::isinstance<IndexMap>(object)) return nb::cast<IndexMap>(object);
  if (PyLong_Check(object.ptr()) && !PyLong_CheckExact(object.ptr()) &&
      nb::hasattr(object, "_draw"))
    return nb::cast<Sample>(object.attr("_draw"));
  if (nb::isinstance<Expr>(object) && nb::cast<Expr>(object).op() != Op::constant)
    return IndexMap({}, {nb::cast<Expr>(object)});
  const bool is_list = nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
  if (!is_list || depth > kMaxValueDepth) return to_attribute(object);
  Value::List items;
  for (const nb::handle item : object) items.push_back(to_value(item, depth + 1));
  return items;
}

nb::object from_value(const Value& value) {
  if (const auto* loop = value.as<LoopRef>()) return nb::cast(LoopRef(*loop));
  if (const auto* block = value.as<BlockRef>()) return nb::cast(BlockRef(*block));
  if (const auto* sample = value.as<Sample>())
    return record("Sample", sample->value(), Sample(*sample));
  if (value.as<Value::List>() == nullptr) return from_attribute(value.attribute().value());
  nb::list items;
  for (const Value& item : *value.as<Value::List>()) items.append(from_value(item));
  return items;
}

WrittenStep written(const std::string& primitive, const nb::list& positional,
                    const nb::dict& named) {
  WrittenStep step = {primitive};
  try {
    for (const nb::handle argument : positional) step.positional.push_back(to_value(argument));
    for (const auto [name, argument] : named)
      step.named.emplace_back(nb::str(name).c_str(), to_value(argument));
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", primitive, error.message()));
  }
  return step;
}

/// The type of a kind of value in Python, as an argument or as a result.
const char* annotation_of(ValueKind kind, bool is_result) {
  switch (kind) {
    case ValueKind::nothing:
      return "None";
    case ValueKind::loop:
      return "Loop";
    case ValueKind::loops:
      return is_result ? "list[Loop]" : "Sequence[Loop]";
    case ValueKind::block:
      return is_result ? "Block" : "Block | str";
    case ValueKind::blocks:
      return is_result ? "list[Block]" : "Sequence[Block | str]";
    case ValueKind::block_or_loop:
      return "Block | str | Loop";
    case ValueKind::loop_or_blocks:
      return "Loop | Sequence[Block | str]";
    case ValueKind::buffer:
      return "str | int | tuple[str, int]";
    case ValueKind::function:
    case ValueKind::text:
      return "str";
    case ValueKind::sample:
      return "Sample";
    case ValueKind::samples:
      return is_result ? "list[Sample]" : "Sequence[Sample]";
    case ValueKind::flag:
      return "bool";
    case ValueKind::integer:
      return "int";
    case ValueKind::integers:
      return "Sequence[int]";
    case ValueKind::factors:
      return "Sequence[int | None]";
    case ValueKind::numbers:
      return "Sequence[float]";
    case ValueKind::index_map:
      return "Callable[..., object] | IndexMap | Expr | float";
    default:
      return "object";
  }
}

Py<"list[loopwright._records.Primitive]"> primitive_table() {
  nb::list table;
  for (const Primitive* primitive : all_primitives()) {
    nb::list parameters;
    for (const Parameter& parameter : primitive->parameters) {
      parameters.append(record("Parameter", parameter.name, annotation_of(parameter.kind, false),
                               parameter.variadic, parameter.fallback.has_value(),
                               from_value(parameter.fallback.value_or(Value()))));
    }
    table.append(record("Primitive", primitive->name, primitive->aliases, primitive->summary,
                        parameters, annotation_of(primitive->result, true)));
  }
  return nb::object(table);
}

template <class Handle>
void add_handle_methods(nb::class_<Handle>& bound, const char* kind) {
  immutable(bound)
      .def(
          "__eq__",
          [](const Handle& self, nb::handle other) {
            return nb::isinstance<Handle>(other) && self == nb::cast<Handle>(other);
          },
          nb::is_operator())
      .def("__repr__", [kind](const Handle& self) {
        return fmt::format("<{} {}>", kind, Value(self).describe());
      });
}

void bind_handles(nb::module_& module) {
  nb::class_<LoopRef> loop(module, "Loop", "A loop of a schedule, until a step replaces it.");
  add_handle_methods(loop, "loop");
  loop.def("__hash__", [](const LoopRef& self) { return std::hash<Var>()(self.var()); });
  nb::class_<BlockRef> block(module, "Block", "A block of a schedule, until a step removes it.");
  add_handle_methods(block, "block");
  block.def("__hash__", [](const BlockRef& self) {
    return reinterpret_cast<uintptr_t>(self.id() ? self.id()->identity() : nullptr);
  });
  const nb::class_<Sample> draw(module, "Draw", "Which result of its schedule a sample is.");
  nb::class_<IndexMap>(module, "IndexMap", "A lambda of indices, as expressions.")
      .def(
          "__init__",
          [](IndexMap* self, std::vector<Var> inputs, const ExprsLike& outputs) {
            new (self) IndexMap(std::move(inputs), to_exprs(outputs));
          },
          "inputs"_a, "outputs"_a)
      .def_static(
          "from_func",
          [](const AnyObject& function, std::optional<int> ndim, const nb::kwargs& /*ignored*/)
              -> AnyObject { return from_package("_lambdas", "with_count")(function, ndim); },
          "mapping_function"_a, "ndim"_a = nb::none(), "ignored"_a,
          "The wrapper of a lambda in the traces that TVM prints.");
}

void bind_trace(nb::module_& module) {
  nb::class_<Trace> trace(module, "Trace", "The steps of a schedule, as immutable data.");
  const auto text = [](const Trace& self) { return to_text(self); };
  const auto json = [](const Trace& self) { return to_json(self); };
  immutable(trace)
      .def_static(
          "from_json", [](const std::string& given) { return trace_from_json(given); }, "json"_a,
          "The inverse of to_json().")
      .def("to_text", text, "A schedule file, which is also Python.")
      .def("to_json", json, "Versioned JSON.")
      .def(
          "show", [](const Trace& self) { from_package("_notebook", "show")(Trace(self)); },
          "Prints it, or in a notebook displays it.")
      .def_prop_ro(
          "steps", [](const Trace& self) -> Py<"list[loopwright._records.Step]"> {
            nb::list steps;
            for (const Step& step : self.steps) {
              nb::dict arguments;
              for (const auto& [name, value] : step.arguments)
                arguments[name.c_str()] = from_attribute(value);
              steps.append(record("Step", step.primitive, arguments, step.results,
                                  from_attribute(step.decision), from_location(step.location)));
            }
            return nb::object(steps);
          },
          "In order.")
      .def(
          "with_decision",
          [](Trace self, size_t step, const AnyObject& decision) {
            if (step >= self.steps.size())
              throw Error(ErrorCode::invalid_argument, fmt::format("there is no step {}", step));
            self.steps[step].decision = to_attribute(decision);
            return self;
          },
          "step"_a, "decision"_a.none(),
          "A copy in which that sampling step chooses otherwise. None draws anew.")
      .def("__len__", [](const Trace& self) { return self.steps.size(); })
      .def("__repr__", text)
      .def(
          "_repr_html_", [](const Trace& self) -> Py<"str"> {
            return from_package("_notebook", "code_html")(to_text(self));
          })
      .def("__getstate__", json)
      .def("__setstate__",
           [](Trace* self, const std::string& given) { new (self) Trace(trace_from_json(given)); });
}

Py<"loopwright._records.Explanation"> plan(Steps& self, const Target& target, const Sizes& hints) {
  const Explanation explanation = self.work([&](Schedule& schedule) {
    Schedule planned = schedule;  // An interruption leaves no half of a plan.
    Explanation made = auto_schedule(planned, target, hints);
    schedule = std::move(planned);
    return made;
  });
  nb::list choices;
  for (const AutoChoice& choice : explanation) {
    choices.append(record("AutoChoice", choice.function, choice.block,
                          from_location(choice.location), choice.plan, choice.obstacle));
  }
  return record("Explanation", choices, to_text(explanation));
}

void add_step_methods(nb::class_<Steps>& bound) {
  bound
      .def("step",
           [](Steps& self, const std::string& primitive, const nb::list& positional,
              const nb::dict& named, const std::string& file, int line) -> AnyObject {
             WrittenStep step = written(primitive, positional, named);
             step.location = Location::in(file, line);
             return from_value(self.work(
                 [&](Schedule& schedule) { return take_step(schedule, std::move(step)); }));
           })
      .def("starred_count",
           [](Steps& self, const std::string& primitive, const nb::list& positional,
              const nb::dict& named, const std::string& parameter) {
             const WrittenStep step = written(primitive, positional, named);
             return starred_count(self.get(), step, parameter);
           })
      .def("apply",
           [](Steps& self, const Trace& trace) {
             self.work([&](Schedule& schedule) { schedule.apply(trace); });
           })
      .def("apply_text",
           [](Steps& self, const std::string& text, const std::string& file) {
             self.work([&](Schedule& schedule) { schedule.apply_text(text, file); });
           })
      .def("apply_file",
           [](Steps& self, const FilePath& path) {
             self.work([&](Schedule& schedule) { schedule.apply_file(path); });
           })
      .def("auto", plan)
      .def("begin",
           [](Steps& self) { self.groups.push_back(std::make_unique<StepGroup>(self.get())); })
      .def("end",
           [](Steps& self, bool keep) {
             self.work([&](Schedule& /*schedule*/) {
               if (self.groups.empty()) return;
               const std::unique_ptr<StepGroup> group = std::move(self.groups.back());
               self.groups.pop_back();
               if (keep) group->commit();
             });
           })
      .def("seed", [](Steps& self, uint64_t seed) { self.get().seed(seed); })
      .def("add_tensor_intrinsic", [](Steps& self, const std::string& name,
                                      const Function& description, const Function& implementation) {
        self.get().add_tensor_intrinsic(name, {description, implementation});
      });
}

void add_query_methods(nb::class_<Steps>& bound) {
  bound.def("copy", [](Steps& self) { return Steps(self.get()); })
      .def("function", [](Steps& self) { return Function(self.get().function()); })
      .def("module", [](Steps& self) { return Module(self.get().module()); })
      .def("reference", [](Steps& self) { return self.get().reference(); })
      .def("trace", [](Steps& self) { return Trace(self.get().trace()); })
      // These two take long, and leave the schedule to other threads that only read it.
      .def("check_finished",
           [](Steps& self) {
             const Schedule copy = self.get();
             without_gil([&] { copy.check_finished(); });
           })
      .def("describe_steps",
           [](Steps& self, bool colour) {
             const Schedule copy = self.get();
             return without_gil([&] { return copy.describe_steps(colour); });
           })
      .def(
          "get_loop",
          [](Steps & self, const LoopRef& handle) -> Py<"loopwright._records.LoopInfo"> {
            const For loop = self.get().get(handle);
            constexpr const char* kKinds[] = {"serial", "parallel", "vectorized", "unroll"};
            const std::string kind(loop.thread != Thread::none
                                       ? to_string(loop.thread)
                                       : kKinds[static_cast<size_t>(loop.kind)]);
            return record("LoopInfo", Var(loop.var), from_extent(loop.range.min),
                          from_extent(loop.range.extent), kind, to_text(Stmt(loop)));
          })
      .def(
          "get_block",
          [](Steps & self, const std::variant<BlockRef, std::string>& handle)
              -> Py<"loopwright._records.BlockInfo"> {
            const Block block = self.get().get(
                std::visit([](const auto& given) { return BlockRef(given); }, handle));
            nb::list iterators;
            for (const BlockIter& iter : block.iters) {
              const char* kind = iter.kind == IterKind::spatial  ? "spatial"
                                 : iter.kind == IterKind::reduce ? "reduce"
                                                                 : "opaque";
              iterators.append(record("IteratorInfo", Var(iter.var), from_extent(iter.domain.min),
                                      from_extent(iter.domain.extent), kind,
                                      from_expr(iter.binding)));
            }
            return record("BlockInfo", block.name, iterators, to_text(Stmt(block)));
          });
}

}  // namespace

void bind_schedules(nb::module_& module) {
  bind_handles(module);
  bind_trace(module);
  module.def("primitives", primitive_table, "The declaration of every primitive, by name.");
  nb::class_<Steps> steps(module, "Steps", "The state of a loopwright.Schedule.");
  steps.def("__init__", [](Steps* self, const Module& program, uint64_t seed) {
    new (self) Steps(Schedule(program, seed));
  });
  add_step_methods(steps);
  add_query_methods(steps);
}

}  // namespace loopwright::bindings
