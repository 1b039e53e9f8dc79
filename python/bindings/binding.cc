#include "binding.h"

#include <fmt/core.h>

#include <cmath>

#include "ir/operators.h"

namespace loopwright::bindings {
namespace {

/// In the order of ErrorCode.
constexpr const char* kErrorCodes[] = {
    "syntax", "invalid_program", "invalid_argument", "refused", "unsupported",  "limit",
    "io",     "compile",         "device",           "fault",   "check_failed", "internal"};
static_assert(std::size(kErrorCodes) == static_cast<size_t>(ErrorCode::internal) + 1);

constexpr int kMaxAttributeDepth = 32;

/// A path, or a compiler's output, need not be UTF-8.
nb::object lenient_text(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

Scalar integer_scalar(nb::handle integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return value;
  if (uint64_t wide = 0; nb::try_cast(integer, wide)) return wide;
  // One that is just below the least int64 must not round to that.
  if (double real = 0; nb::try_cast(integer, real))
    return real == -0x1p63 ? std::nextafter(real, -HUGE_VAL) : real;
  return overflow * HUGE_VAL;
}

}  // namespace

std::optional<Scalar> try_scalar(nb::handle object) {
  if (PyBool_Check(object.ptr())) return Scalar::from_bool(object.ptr() == Py_True);
  if (PyLong_Check(object.ptr())) return integer_scalar(object);
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  const nb::object number = array_helper("plain_number", object);
  return number.is_none() ? std::nullopt : try_scalar(number);
}

nb::object from_scalar(const Scalar& scalar) {
  if (scalar.dtype() == boolean) return nb::bool_(scalar.as_bool());
  if (is_float(scalar.dtype())) return nb::float_(scalar.as_float());
  if (scalar.dtype() == DType::handle)
    return nb::int_(reinterpret_cast<uintptr_t>(scalar.as_pointer()));
  return is_unsigned(scalar.dtype()) ? nb::int_(scalar.as_uint()) : nb::int_(scalar.as_int());
}

Expr try_expr(nb::handle object) {
  if (nb::isinstance<Expr>(object)) return nb::cast<Expr>(object);
  const std::optional<Scalar> number = try_scalar(object);
  if (!number) return {};
  if (number->dtype() == i64) return number->as_int();
  return number->dtype() == f64 ? Expr(number->as_float()) : Expr(*number);
}

Expr to_expr(nb::handle object) {
  Expr expr = try_expr(object);
  if (!expr.defined()) throw wrong_type("an expression or a number", object);
  return expr;
}

std::vector<Expr> to_exprs(nb::handle objects) {
  if (!PySequence_Check(objects.ptr()) || nb::isinstance<Buffer>(objects))
    throw wrong_type("a tuple or a list of expressions", objects);
  std::vector<Expr> exprs;
  for (const nb::handle object : objects) exprs.push_back(to_expr(object));
  return exprs;
}

nb::object from_expr(const Expr& expr) {
  return expr.op() == Op::var ? nb::cast(Var::from(expr)) : nb::cast(Expr(expr));
}

Extent from_extent(const Expr& expr) {
  return expr.as_int() ? from_scalar(expr.value()) : from_expr(expr);
}

std::vector<Extent> from_extents(const std::vector<Expr>& exprs) {
  std::vector<Extent> extents;
  for (const Expr& expr : exprs) extents.push_back(from_extent(expr));
  return extents;
}

DType to_dtype(nb::handle object) {
  const auto name = nb::cast<std::string>(array_helper("dtype_name", object));
  if (const std::optional<DType> type = parse_dtype(name)) return *type;
  std::string names;
  for (const DTypeInfo& info : kDTypes) {
    if (is_data(info.type)) names += fmt::format("{}{}", names.empty() ? "" : ", ", info.name);
  }
  throw Error(ErrorCode::invalid_argument, fmt::format("there is no dtype \"{}\"", name))
      .with_help("the dtypes are " + names);
}

Target to_target(nb::handle object) {
  if (object.is_none()) return without_gil(default_target);
  if (nb::isinstance<Target>(object)) return nb::cast<Target>(object);
  if (std::string name; nb::try_cast(object, name)) return Target::parse(name);
  throw wrong_type("a Target, or a name such as \"cpu\"", object);
}

Attribute to_attribute(nb::handle object, int depth) {
  if (depth > kMaxAttributeDepth) {
    throw Error(ErrorCode::limit,
                fmt::format("a value is nested more than {} deep", kMaxAttributeDepth));
  }
  if (object.is_none()) return {};
  if (std::string text; nb::try_cast(object, text)) return text;
  std::vector<Attribute> items;
  if (nb::isinstance<nb::dict>(object)) {
    std::vector<std::string> keys;
    for (const auto [key, item] : nb::borrow<nb::dict>(object)) {
      if (!nb::try_cast(key, keys.emplace_back())) throw wrong_type("a string as a key", key);
      items.push_back(to_attribute(item, depth + 1));
    }
    return Attribute::dict(std::move(keys), std::move(items));
  }
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
    for (const nb::handle item : object) items.push_back(to_attribute(item, depth + 1));
    return Attribute::list(std::move(items));
  }
  std::optional<Scalar> number = try_scalar(object);
  if (nb::isinstance<Expr>(object) && nb::cast<Expr>(object).op() == Op::constant)
    number = nb::cast<Expr>(object).value();
  if (!number) throw wrong_type("a number, a string, or a list or dict of them", object);
  if (number->dtype() == boolean) return number->as_bool();
  const bool fits = !is_float(number->dtype()) && (number->dtype() != u64 || number->as_int() >= 0);
  return fits ? Attribute(number->as_int()) : Attribute(number->as_float());
}

nb::object from_attribute(const Attribute& attribute) {
  nb::list items;
  for (const Attribute& item : attribute.items()) items.append(from_attribute(item));
  switch (attribute.kind()) {
    case Attribute::Kind::none:
      return nb::none();
    case Attribute::Kind::flag:
      return nb::bool_(attribute.as_int() != 0);
    case Attribute::Kind::integer:
      return nb::int_(attribute.as_int());
    case Attribute::Kind::real:
      return nb::float_(attribute.as_float());
    case Attribute::Kind::string:
      return lenient_text(attribute.as_string());
    case Attribute::Kind::list:
      return items;
    case Attribute::Kind::dict:
      break;
  }
  nb::dict entries;
  for (size_t at = 0; at < items.size(); ++at)
    entries[lenient_text(attribute.keys()[at])] = items[at];
  return entries;
}

nb::object from_location(const Location& location) {
  if (!location.known()) return nb::none();
  return record("Location", lenient_text(location.file ? *location.file : "<input>"), location.line,
                location.column);
}

nb::object from_remarks(const std::vector<Remark>& remarks) {
  nb::list records;
  for (const Remark& remark : remarks)
    records.append(record("Remark", remark.pass, remark.message, from_location(remark.location)));
  return records;
}

std::string class_of(nb::handle object) {
  return object.is_none() ? "None" : Py_TYPE(object.ptr())->tp_name;
}

Error wrong_type(std::string_view wanted, nb::handle given) {
  return {ErrorCode::invalid_argument, fmt::format("expected {}, not {}", wanted, class_of(given))};
}

void set_python_error(const Error& error) try {
  const nb::object type = from_package("_errors", "Error");
  const nb::object raised = type(
      lenient_text(error.message()), kErrorCodes[static_cast<size_t>(error.code())],
      from_location(error.location()), lenient_text(error.witness()), lenient_text(error.help()));
  PyErr_SetObject(type.ptr(), raised.ptr());
} catch (nb::python_error& failure) {
  failure.restore();
}

nb::object from_package(const char* module, const char* name) {
  const std::string full = fmt::format("loopwright.{}", module);
  // Importing would run Python's hooks each time.
  PyObject* const loaded = PyDict_GetItemString(PyImport_GetModuleDict(), full.c_str());
  return (loaded != nullptr ? nb::borrow(loaded) : nb::module_::import_(full.c_str())).attr(name);
}

}  // namespace loopwright::bindings
