// loopwright.Expr, Var, Buffer and Constant.

#include <fmt/core.h>

#include "dlpack.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright::bindings {
namespace {

using ExprResult = Py<"loopwright._core.Expr">;

/// Python's operators mean what they do in program text. Bools have no `and`, `or` and `not` to
/// overload, so `&`, `|` and `~` stand for those.
Expr apply_operator(Op op, const Expr& a, const Expr& b) {
  if (a.dtype() == boolean && b.dtype() == boolean) {
    if (op == Op::bit_and) return a && b;
    if (op == Op::bit_or) return a || b;
  }
  if ((op == Op::div || op == Op::pow) && is_integer(a.dtype()) && is_integer(b.dtype())) {
    throw Error(ErrorCode::invalid_program,
                fmt::format("{} does not apply to integers", op == Op::div ? "'/'" : "'**'"))
        .with_help(op == Op::div ? "write //, or cast to a float" : "cast to a float");
  }
  return apply_op(op, {a, b});
}

void add_operator(nb::class_<Expr>& bound, const std::string& name, Op op, bool reflected) {
  bound.def(
      name.c_str(),
      [op, reflected](const Expr& self, const ExprLike& given) -> ExprResult {
        const Expr other = try_expr(given);
        if (!other.defined()) return nb::borrow(Py_NotImplemented);
        return from_expr(reflected ? apply_operator(op, other, self)
                                   : apply_operator(op, self, other));
      },
      nb::is_operator());
}

void add_operators(nb::class_<Expr>& bound) {
  constexpr std::pair<const char*, Op> kOperators[] = {{"add", Op::add},
                                                       {"sub", Op::sub},
                                                       {"mul", Op::mul},
                                                       {"truediv", Op::div},
                                                       {"floordiv", Op::floordiv},
                                                       {"mod", Op::floormod},
                                                       {"pow", Op::pow},
                                                       {"and", Op::bit_and},
                                                       {"or", Op::bit_or},
                                                       {"xor", Op::bit_xor},
                                                       {"lshift", Op::shl},
                                                       {"rshift", Op::shr},
                                                       {"eq", Op::eq},
                                                       {"ne", Op::ne},
                                                       {"lt", Op::lt},
                                                       {"le", Op::le},
                                                       {"gt", Op::gt},
                                                       {"ge", Op::ge}};
  for (const auto& [name, op] : kOperators) {
    add_operator(bound, fmt::format("__{}__", name), op, false);
    if (op_info(op).group != OpClass::comparison)
      add_operator(bound, fmt::format("__r{}__", name), op, true);
  }
  bound.def("__neg__", [](const Expr& self) { return -self; })
      .def("__pos__", [](const Expr& self) { return self; })
      .def("__abs__", [](const Expr& self) { return abs(self); })
      .def("__invert__", [](const Expr& self) { return self.dtype() == boolean ? !self : ~self; });
  // NumPy's scalars then leave their operators to ours.
  bound.attr("__array_ufunc__") = nb::none();
}

bool truth_of(const Expr& self) {
  if (self.op() == Op::constant) return self.value().as_bool();
  const bool compares = self.op() == Op::eq || self.op() == Op::ne;
  if (compares && !is_float(self.operand(0).dtype()) && identical(self.operand(0), self.operand(1)))
    return self.op() == Op::eq;
  return nb::cast<bool>(from_package("_lambdas", "decide")(cast(boolean, self)));
}

void bind_expr(nb::module_& module) {
  nb::class_<Expr> expr(module, "Expr",
                        "An immutable expression. Operators build others, `==` too; write `&`, `|` "
                        "and `~` for `and`, `or` and `not`.");
  nb::class_<Var, Expr>(module, "Var", "A variable. Each one is distinct, whatever its name.")
      .def(
          "__init__",
          [](Var* self, std::string name, const DTypeLike& dtype) {
            new (self) Var(std::move(name), to_dtype(dtype));
          },
          "name"_a, "dtype"_a = "index")
      .def_prop_ro(
          "name", [](const Var& self) { return self.name(); }, "A hint for printing.");
  add_operators(expr);
  immutable(expr)
      .def_prop_ro(
          "op", [](const Expr& self) { return std::string(op_info(self.op()).name); },
          "The kind of node, as \"add\", \"var\" or \"constant\".")
      .def_prop_ro(
          "dtype", [](const Expr& self) { return to_string(self.type()); },
          "As \"float32\" or \"index\".")
      .def_prop_ro(
          "operands",
          [](const Expr& self) {
            std::vector<ExprResult> operands;
            for (const Expr& operand : self.operands()) operands.emplace_back(from_expr(operand));
            return operands;
          },
          "Its children.")
      .def_prop_ro(
          "value", [](const Expr& self) -> Py<"bool | int | float | None"> {
            return self.op() == Op::constant ? from_scalar(self.value()) : nb::none();
          },
          "The number, if it is a constant.")
      .def_prop_ro(
          "buffer",
          [](const Expr& self) {
            return self.op() == Op::load ? std::optional(self.buffer()) : std::nullopt;
          },
          "What it reads, if it is a load.")
      .def(
          "astype",
          [](const Expr& self, const DTypeLike& dtype) { return cast(to_dtype(dtype), self); },
          "dtype"_a, "Converts it.")
      .def(
          "same_as", [](const Expr& self, const Expr& other) { return identical(self, other); },
          "other"_a, "Whether it is the same tree, over the same variables and buffers.")
      .def("__bool__", truth_of)
      .def("__index__",
           [](const Expr& self) {
             if (const std::optional<int64_t> number = self.as_int()) return *number;
             throw nb::type_error((to_string(self) + " is not a constant integer").c_str());
           })
      .def("__hash__", [](const Expr& self) { return static_cast<int64_t>(self.hash() >> 1); })
      .def("__repr__", [](const Expr& self) { return to_string(self); });
}

void bind_buffer(nb::module_& module) {
  nb::class_<Buffer> buffer(module, "Buffer",
                            "A parameter, a temporary or a view. `A[i, j]` reads an element.");
  immutable(buffer)
      .def_prop_ro("name", &Buffer::name, "What calls and schedules know it by.")
      .def_prop_ro(
          "dtype", [](const Buffer& self) { return std::string(to_string(self.dtype())); },
          "As \"float32\".")
      .def_prop_ro(
          "shape", [](const Buffer& self) -> Py<"tuple[int | loopwright._core.Expr, ...]"> {
            return nb::object(nb::tuple(nb::cast(from_extents(self.shape()))));
          },
          "The extents.")
      .def_prop_ro(
          "strides", [](const Buffer& self) { return from_extents(self.info().strides); },
          "Those that it declares, in elements. None at all means dense and row-major.")
      .def_prop_ro(
          "scope", [](const Buffer& self) { return self.scope().name(); }, "As \"global\".")
      .def("__getitem__",
           [](const Buffer& self,
              const Py<"loopwright._types.ExprLike | "
                       "collections.abc.Sequence[loopwright._types.ExprLike]">& indices) {
             const bool several = PySequence_Check(indices.object.ptr()) != 0;
             return self.load(several ? to_exprs(indices) : std::vector{to_expr(indices)});
           })
      .def(
          "__eq__",
          [](const Buffer& self, nb::handle other) {
            return nb::isinstance<Buffer>(other) && self == nb::cast<Buffer>(other);
          },
          nb::is_operator())
      .def("__hash__", [](const Buffer& self) { return std::hash<Buffer>()(self); })
      .def("__repr__", [](const Buffer& self) {
        return fmt::format("<loopwright.Buffer {}, {}>", to_string(Region::whole(self)),
                           to_string(self.dtype()));
      });
  // Python would otherwise iterate by index, for ever.
  buffer.attr("__iter__") = nb::none();
}

void bind_constant(nb::module_& module) {
  nb::class_<Constant> constant(module, "Constant",
                                "A dense buffer that no program may write, with its elements. They "
                                "must not change while a kernel that uses them lives.");
  immutable(constant)
      .def_static(
          "over",
          [](const std::string& name, const ArrayLike& array) {
            return Constant::over(name, to_tensor(array, "the constant " + name));
          },
          "name"_a, "array"_a, "Shares a contiguous array on the CPU, and keeps it alive.")
      .def_static(
          "copy_of",
          [](const std::string& name, const ArrayLike& array) {
            return Constant::copy_of(name, to_tensor(array, "the constant " + name));
          },
          "name"_a, "array"_a, "Holds a copy, which text and JSON spell out.")
      .def_static(
          "from_file",
          [](const std::string& name, const FilePath& path, const DTypeLike& dtype) {
            return Constant::from_file(name, path,
                                       dtype.object.is_none() ? DType::none : to_dtype(dtype));
          },
          "name"_a, "path"_a, "dtype"_a = nb::none(), "Maps a .npy file into memory.")
      .def_static(
          "unbound",
          [](const std::string& name, const DTypeLike& dtype, const Tensor::Shape& shape) {
            return Constant::unbound(name, to_dtype(dtype), shape);
          },
          "name"_a, "dtype"_a, "shape"_a, "One whose elements with_constants() gives later.")
      .def_prop_ro("name", &Constant::name, "What with_constants() knows it by.")
      .def_prop_ro(
          "buffer", [](const Constant& self) { return self.buffer(); }, "What programs read.")
      .def_prop_ro(
          "data",
          [](const Constant& self) {
            return self.is_bound() ? std::optional(PyTensor{self.data()}) : std::nullopt;
          },
          "The elements, read-only, unless it is unbound.")
      .def("__repr__", [](const Constant& self) {
        return fmt::format("<loopwright.Constant {}, {}>", to_string(Region::whole(self.buffer())),
                           to_string(self.buffer().dtype()));
      });
}

}  // namespace

void bind_expressions(nb::module_& module) {
  bind_expr(module);
  bind_buffer(module);
  bind_constant(module);
}

}  // namespace loopwright::bindings
