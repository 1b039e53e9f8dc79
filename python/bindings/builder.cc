// loopwright.FunctionBuilder and what its lambdas use.

#include "ir/builder.h"

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "binding.h"

namespace loopwright::bindings {
namespace {

using Lambda = Py<"collections.abc.Callable[..., object]">;
using Axes =
    Py<"loopwright._core.ReduceAxis | "
       "collections.abc.Sequence[loopwright._core.ReduceAxis]">;
using Items = Py<"collections.abc.Sequence[loopwright._types.ExprLike | slice]">;

/// The line of Python that called the builder.
class Caller {
 public:
  Caller() {
    PyFrameObject* const frame = PyEval_GetFrame();
    if (frame == nullptr) return;
    line_ = PyFrame_GetLineNumber(frame);
    nb::try_cast(nb::handle(reinterpret_cast<PyObject*>(frame)).attr("f_code").attr("co_filename"),
                 file_);
  }
  operator CallSite() const { return {{}, file_.c_str(), line_}; }

 private:
  std::string file_ = "<python>";
  int line_ = 0;
};

/// loopwright.BlockBuilder, which Python may keep for longer than the block is open.
struct OpenBlock {
  BlockBuilder& get() const {
    if (*header != nullptr) return **header;
    throw Error(ErrorCode::invalid_argument, "the block is already built");
  }
  std::shared_ptr<BlockBuilder*> header;
};

nb::object call_with(const Lambda& lambda, std::span<const Var> indices) {
  return lambda.object(*nb::tuple(nb::cast(std::vector(indices.begin(), indices.end()))));
}

void add_reduction(nb::module_& module, const char* name, Op op, const char* doc) {
  module.def(
      name,
      [op](const ExprLike& value, const Axes& axis, const nb::args& more) {
        Reduction reduction = {op, to_expr(value), {}};
        nb::list axes;
        PySequence_Check(axis.object.ptr()) != 0 ? axes.extend(axis) : axes.append(axis);
        axes.extend(more);
        for (const nb::handle each : axes) {
          if (!nb::isinstance<ReduceAxis>(each)) throw wrong_type("a reduce_axis()", each);
          reduction.axes.push_back(nb::cast<ReduceAxis>(each));
        }
        return reduction;
      },
      "value"_a, "axis"_a, "more"_a, doc);
}

LoopOptions loop_options(const ExprLike& min, const std::string& kind) {
  constexpr std::pair<std::string_view, LoopKind> kKinds[] = {{"serial", LoopKind::serial},
                                                              {"parallel", LoopKind::parallel},
                                                              {"vectorized", LoopKind::vectorized},
                                                              {"unroll", LoopKind::unrolled}};
  for (const auto& [name, known] : kKinds) {
    if (name == kind) return {.min = to_expr(min), .kind = known};
  }
  if (const std::optional<Thread> thread = parse_thread(kind))
    return {.min = to_expr(min), .thread = *thread};
  throw Error(ErrorCode::invalid_argument, fmt::format("there is no kind of loop \"{}\"", kind))
      .with_help("give serial, parallel, vectorized, unroll, or an axis such as threadIdx.x");
}

/// Indices and Python's slices, with no counting from the end.
std::vector<Slice> to_slices(const Buffer& source, const Items& items) {
  std::vector<Slice> slices;
  for (const nb::handle item : nb::tuple(items.object)) {
    if (!nb::isinstance<nb::slice>(item)) {
      slices.push_back(Slice::at(to_expr(item)));
      continue;
    }
    const auto part = [&](const char* name, const Expr& otherwise) {
      const nb::object given = item.attr(name);
      return given.is_none() ? otherwise : to_expr(given);
    };
    const Expr start = part("start", 0);
    const Expr stop =
        part("stop", slices.size() < source.rank() ? source.shape()[slices.size()] : 0);
    const Expr step = part("step", 1);
    if (start.as_int().value_or(0) < 0 || stop.as_int().value_or(0) < 0 ||
        step.as_int().value_or(1) < 1) {
      throw Error(
          ErrorCode::invalid_argument,
          fmt::format("a slice of {} needs ends of at least 0 and a positive step", source.name()));
    }
    slices.push_back(
        {start, step.is_constant(1) ? stop - start : ceildiv(stop - start, step), step});
  }
  return slices;
}

std::vector<Region> to_regions(const std::vector<std::pair<Buffer, Items>>& boxes) {
  std::vector<Region> regions;
  for (const auto& [buffer, items] : boxes) {
    Region& region = regions.emplace_back(Region{buffer});
    for (const Slice& slice : to_slices(buffer, items)) {
      if (!slice.step.is_constant(1))
        throw Error(ErrorCode::unsupported, "a region with a step is not supported");
      region.ranges.push_back({slice.min, slice.extent.defined() ? slice.extent : 1});
    }
  }
  return regions;
}

void bind_reductions(nb::module_& module) {
  nb::class_<ReduceAxis, Var>(module, "ReduceAxis", "A variable that a reduction ranges over.");
  const nb::class_<Reduction> reduction(module, "Reduction",
                                        "A value folded over axes. Only compute() takes one.");
  module.def(
      "reduce_axis",
      [](std::string name, const ExprLike& extent, const ExprLike& min) {
        return ReduceAxis(std::move(name), {to_expr(min), to_expr(extent)});
      },
      "name"_a, "extent"_a, "min"_a = 0, "A variable for reductions, over `extent` integers.");
  add_reduction(module, "sum", Op::add, "The sum of `value` over the axes.");
  add_reduction(module, "product", Op::mul, "The product of `value` over the axes.");
  add_reduction(module, "reduce_min", Op::min, "The least `value` over the axes.");
  add_reduction(module, "reduce_max", Op::max, "The greatest `value` over the axes.");
}

void bind_block_builder(nb::module_& module) {
  nb::class_<OpenBlock> block(module, "BlockBuilder",
                              "The header of the block that is being built.");
  for (const auto& [name, kind] :
       {std::pair{"spatial", IterKind::spatial}, {"reduce", IterKind::reduce}}) {
    block.def(
        name,
        [kind = kind](const OpenBlock& self, std::string iterator, const ExprLike& extent,
                      const ExprLike& binding) {
          return self.get().iterator(kind, std::move(iterator), {0, to_expr(extent)},
                                     to_expr(binding));
        },
        "name"_a, "extent"_a, "binding"_a, "An iterator over [0, extent), equal to `binding`.");
  }
  using Boxes = std::vector<std::pair<Buffer, Items>>;
  block
      .def(
          "where",
          [](const OpenBlock& self, const ExprLike& test) { self.get().where(to_expr(test)); },
          "condition"_a, "Adds to the predicate, which is over the variables outside the block.")
      .def(
          "reads",
          [](const OpenBlock& self, const Boxes& all) { self.get().reads(to_regions(all)); },
          "regions"_a, "Declares what it reads, as pairs of a buffer and its indices or slices.")
      .def(
          "writes",
          [](const OpenBlock& self, const Boxes& all) { self.get().writes(to_regions(all)); },
          "regions"_a, "Declares what it writes, in the same way.")
      .def(
          "init",
          [](const OpenBlock& self, const Lambda& body) {
            self.get().init([&] { body.object(); });
          },
          "body"_a, "What `body` builds runs before the first step of each reduction.")
      .def(
          "annotate",
          [](const OpenBlock& self, std::string key, const AnyObject& value) {
            self.get().annotate(std::move(key), to_attribute(value));
          },
          "key"_a, "value"_a, "Attaches data that the library only carries.");
}

void add_signature_methods(nb::class_<FunctionBuilder>& bound) {
  const auto param = [](FunctionBuilder& self, std::string name, const DTypeLike& dtype,
                        const ExprsLike& shape, const ExprsLike& strides, int alignment) {
    return self.param({.name = std::move(name),
                       .dtype = to_dtype(dtype),
                       .shape = to_exprs(shape),
                       .strides = to_exprs(strides),
                       .alignment = alignment});
  };
  for (const char* name : {"input", "output"}) {
    bound.def(name, param, "name"_a, "dtype"_a, "shape"_a, nb::kw_only(), "strides"_a = nb::tuple(),
              "alignment"_a = 0, "The next parameter: a tensor, which may be read and written.");
  }
  bound
      .def(
          "output",
          [](FunctionBuilder& self, const Buffer& temporary) {
            self.output(temporary);
            return temporary;
          },
          "temporary"_a, "Turns a temporary of the outermost body into the next parameter.")
      .def("size", &FunctionBuilder::size, "name"_a,
           "A symbolic size, which a call takes from the shapes of its tensors.")
      .def(
          "scalar",
          [](FunctionBuilder& self, std::string name, const DTypeLike& dtype) {
            return self.scalar(std::move(name), to_dtype(dtype));
          },
          "name"_a, "dtype"_a, "The next parameter: a number. An \"index\" is also a size.")
      .def("result", &FunctionBuilder::result, "buffer"_a,
           "Returns a temporary or a view of the outermost body, with no copy.")
      .def(
          "assume", [](FunctionBuilder& self, const ExprLike& fact) { self.assume(to_expr(fact)); },
          "fact"_a, "States a fact about sizes and scalars, which a call checks.")
      .def(
          "annotate",
          [](FunctionBuilder& self, std::string key, const AnyObject& value) {
            self.annotate(std::move(key), to_attribute(value));
          },
          "key"_a, "value"_a, "Attaches data that the library only carries.")
      .def("constant", &FunctionBuilder::constant, "constant"_a,
           "Lets the function read a constant, and gives its buffer.");
}

Buffer add_compute(FunctionBuilder& self, std::string name, const ExprsLike& shape,
                   const Lambda& element, const std::string& scope) {
  const auto value = [&](std::span<const Var> indices) -> Element {
    const nb::object given = call_with(element, indices);
    if (nb::isinstance<Reduction>(given)) return nb::cast<Reduction>(given);
    return to_expr(given);
  };
  return self.compute(std::move(name), to_exprs(shape), value, scope, Caller());
}

void add_block(FunctionBuilder& self, std::string name, const Lambda& body) {
  const auto build = [&](BlockBuilder& header) {
    const OpenBlock open = {std::make_shared<BlockBuilder*>(&header)};
    const std::unique_ptr<BlockBuilder*, void (*)(BlockBuilder**)> closer(
        open.header.get(), [](BlockBuilder** slot) { *slot = nullptr; });
    body.object(OpenBlock(open));
  };
  self.block(std::move(name), build, Caller());
}

void add_call(FunctionBuilder& self, const std::variant<Function, std::string>& callee,
              const nb::args& given) {
  if (const auto* name = std::get_if<std::string>(&callee))
    return self.call(*name, to_exprs(given), Caller());
  std::vector<CallArgument> arguments;
  for (const nb::handle argument : given) {
    nb::isinstance<Buffer>(argument) ? arguments.emplace_back(nb::cast<Buffer>(argument))
                                     : arguments.emplace_back(to_expr(argument));
  }
  self.call(std::get<Function>(callee), std::move(arguments), Caller());
}

void add_statement_methods(nb::class_<FunctionBuilder>& bound) {
  bound
      .def("compute", add_compute, "name"_a, "shape"_a, "element"_a, "scope"_a = "global",
           "A temporary, and a block of that name that fills it. `element` takes an index for each "
           "dimension, and gives an expression or a reduction.")
      .def(
          "temporary",
          [](FunctionBuilder& self, std::string name, const DTypeLike& dtype,
             const ExprsLike& shape, const std::string& scope) {
            return self.temporary(std::move(name), to_dtype(dtype), to_exprs(shape), scope);
          },
          "name"_a, "dtype"_a, "shape"_a, "scope"_a = "global",
          "A buffer that lives to the end of the open body.")
      .def(
          "store",
          [](FunctionBuilder& self, const Buffer& buffer, const ExprsLike& indices,
             const ExprLike& value) {
            self.store(buffer, to_exprs(indices), to_expr(value), Caller());
          },
          "buffer"_a, "indices"_a, "value"_a, "Writes an element.")
      .def(
          "let",
          [](FunctionBuilder& self, std::string name, const ExprLike& value) {
            return self.let(std::move(name), to_expr(value), Caller());
          },
          "name"_a, "value"_a, "Names a value.")
      .def(
          "loop",
          [](FunctionBuilder& self, std::string name, const ExprLike& extent, const Lambda& body,
             const ExprLike& min, const std::string& kind) {
            self.loop(
                std::move(name), to_expr(extent), [&](Var var) { body.object(std::move(var)); },
                loop_options(min, kind), Caller());
          },
          "name"_a, "extent"_a, "body"_a, nb::kw_only(), "min"_a = 0, "kind"_a = "serial",
          "A loop. `kind` is serial, parallel, vectorized, unroll, or an axis such as threadIdx.x.")
      .def(
          "grid",
          [](FunctionBuilder& self, const ExprsLike& extents, const Lambda& body) {
            self.grid(
                to_exprs(extents), [&](std::span<const Var> indices) { call_with(body, indices); },
                Caller());
          },
          "extents"_a, "body"_a, "Nested serial loops. `body` takes an index for each.")
      .def("block", add_block, "name"_a, "body"_a, "A block. `body` takes its BlockBuilder.")
      .def(
          "when",
          [](FunctionBuilder& self, const ExprLike& condition, const Lambda& then,
             const Lambda& otherwise) {
            self.when(
                to_expr(condition), [&] { then.object(); },
                [&] {
                  if (!otherwise.object.is_none()) otherwise.object();
                },
                Caller());
          },
          "condition"_a, "then"_a, "otherwise"_a = nb::none(), "A branch.")
      .def("call", add_call, "callee"_a, "arguments"_a,
           "Calls a function with buffers and scalars, or the extern function of that name.")
      .def(
          "copy",
          [](FunctionBuilder& self, std::string name, const Buffer& source,
             const std::string& scope) {
            return self.copy(std::move(name), source, scope, Caller());
          },
          "name"_a, "source"_a, "scope"_a = "global", "A new dense temporary with its elements.")
      .def(
          "copy_into",
          [](FunctionBuilder& self, const Buffer& destination, const Buffer& source) {
            self.copy_into(destination, source, Caller());
          },
          "destination"_a, "source"_a, "Copies every element.");
}

void add_view_methods(nb::class_<FunctionBuilder>& bound) {
  bound
      .def(
          "reshape",
          [](FunctionBuilder& self, std::string name, const Buffer& source,
             const ExprsLike& shape) {
            return self.reshape(std::move(name), source, to_exprs(shape));
          },
          "name"_a, "source"_a, "shape"_a, "A view of the same elements in row-major order.")
      .def("collapse", &FunctionBuilder::collapse, "name"_a, "source"_a, "first"_a, "last"_a,
           "A view that merges the dimensions from `first` to `last`, both included.")
      .def(
          "expand",
          [](FunctionBuilder& self, std::string name, const Buffer& source, size_t axis,
             const ExprsLike& extents) {
            return self.expand(std::move(name), source, axis, to_exprs(extents));
          },
          "name"_a, "source"_a, "axis"_a, "extents"_a, "A view that splits one dimension.")
      .def(
          "slice",
          [](FunctionBuilder& self, std::string name, const Buffer& source, const Items& items) {
            return self.slice(std::move(name), source, to_slices(source, items));
          },
          "name"_a, "source"_a, "items"_a,
          "A view with a slice of each dimension, or an index, which drops it.")
      .def("transpose", &FunctionBuilder::transpose, "name"_a, "source"_a,
           "order"_a = std::vector<size_t>(),
           "A view whose dimension d is the source's order[d]. No order reverses them.");
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_reductions(module);
  bind_block_builder(module);
  nb::class_<FunctionBuilder> builder(
      module, "FunctionBuilder",
      "Writes a function, statement by statement. Each goes at the end of the innermost open "
      "body, which is a lambda that is being called.");
  builder.def(nb::init<std::string>(), "name"_a)
      .def("build", &FunctionBuilder::build, "The function so far, verified.");
  add_signature_methods(builder);
  add_statement_methods(builder);
  add_view_methods(builder);
}

}  // namespace loopwright::bindings
