#include "ir/text/constant_text.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <unordered_set>

#include "ir/text.h"
#include "ir/text/spelling.h"

namespace loopwright {
namespace {

std::string element_text(const Scalar& value) {
  if (value.dtype() == boolean) return value.as_bool() ? "True" : "False";
  if (!is_float(value.dtype())) return to_string(value);
  return std::isfinite(value.as_float()) ? float_to_text(value) : to_string(Expr(value));
}

Scalar read_element(const python::Node& node, DType dtype, ExprReader& exprs) {
  const Expr given = exprs.value(node);
  if (given.op() != Op::constant) throw python::error_at(node, "expected a number");
  if (is_float(given.dtype()) && !is_float(dtype) && !exprs.symbol(node).wide)
    throw python::error_at(node, fmt::format("expected a value of {}", to_string(dtype)));
  return exprs.value(node, dtype).value();
}

/// The items of nested lists, in order.
void add_leaves(const python::Node& node, std::vector<const python::Node*>& leaves) {
  if (!node.is_sequence()) return leaves.push_back(&node);
  for (const python::Node& item : node.children) add_leaves(item, leaves);
}

std::string type_text(DType dtype, const Tensor::Shape& shape) {
  return fmt::format("{}[{}]", to_string(dtype), absl::StrJoin(shape, ", "));
}

}  // namespace

ConstantNames::ConstantNames(const Module& module, TextNames::Style style) : names_(style) {
  std::unordered_set<Buffer> seen;
  for (const Function& function : module.functions) {
    for (const Constant& constant : function.constants) {
      if (seen.insert(constant.buffer()).second) constants_.push_back(constant);
    }
  }
  if (constants_.empty()) return;
  std::unordered_set<std::string> taken;
  const auto take = [&](const std::string& name) {
    if (taken.insert(name).second) names_.take(name);
  };
  take("Module");
  for (const Function& function : module.functions) {
    take(function.name);
    for (const Param& param : function.params) take(param.name());
    for (const Var& size : function.sizes) take(size.name());
  }
  for (const Constant& constant : constants_) names_.declare(constant.buffer());
}

std::string file_from(const Constant& constant, const std::string& folder) {
  if (folder.empty()) return constant.file();
  return std::filesystem::path(constant.file()).lexically_relative(folder);
}

Constant read_constant_file(const std::string& name, DType dtype, const Tensor::Shape& shape,
                            const std::string& file, const Location& origin) {
  const std::string path =
      std::filesystem::path(origin.file ? *origin.file : "").parent_path() / file;
  const Constant constant = Constant::from_file(name, path, dtype);
  if (constant.buffer().dtype() == dtype && constant.shape() == shape) return constant;
  throw Error(ErrorCode::invalid_program,
              fmt::format("the constant {} is {}, and {} holds {}", name, type_text(dtype, shape),
                          path, constant.data().type_string()));
}

Tensor held_elements(const std::string& name, DType dtype, const Tensor::Shape& shape,
                     size_t count) {
  const int64_t wanted = *Constant::unbound(name, dtype, shape).buffer().element_count().as_int();
  if (wanted == static_cast<int64_t>(count)) return Tensor::empty(dtype, shape);
  throw Error(ErrorCode::invalid_program,
              fmt::format("the constant {} is {}, so it has {} elements, not {}", name,
                          type_text(dtype, shape), wanted, count));
}

std::string constant_call(const Constant& constant, const std::string& folder) {
  const std::string type = fmt::format("\"{}\", [{}]", to_string(constant.buffer().dtype()),
                                       absl::StrJoin(constant.shape(), ", "));
  if (constant.kind() == Constant::Kind::memory) return fmt::format("T.extern_const({})", type);
  if (constant.kind() == Constant::Kind::file) {
    return fmt::format("T.extern_const({}, file={})", type,
                       python::quote(file_from(constant, folder)));
  }
  std::string text = "T.allocate_const([";
  for (int64_t at = 0; at < constant.data().size(); ++at)
    text.append(at == 0 ? "" : ", ").append(element_text(constant.data().get(at)));
  return text + "], " + type + ")";
}

bool is_constant_call(const python::Node& node) {
  if (!node.is(python::Node::Kind::call)) return false;
  const std::string name = builtin_name(node);
  return name == "allocate_const" || name == "extern_const";
}

Constant read_constant(const std::string& name, const python::Node& call, ExprReader& exprs,
                       const Location& origin) {
  const bool held = builtin_name(call) == "allocate_const";
  const auto given =
      held ? python::match_arguments(call, {"data", "dtype", "extents", "annotations"}, 3)
           : python::match_arguments(call, {"dtype", "extents", "file"}, 2);
  const Type type = exprs.type(*given[held ? 1 : 0]);
  if (type.lanes != 1) throw unsupported(call, "a buffer of vectors");
  Tensor::Shape shape;
  for (const python::Node& extent : elements(*given[held ? 2 : 1]))
    shape.push_back(exprs.integer(extent, 0, INT64_MAX));
  if (!held) {
    return given[2] == nullptr
               ? Constant::unbound(name, type.dtype, shape)
               : read_constant_file(name, type.dtype, shape, exprs.string(*given[2]), origin);
  }
  std::vector<const python::Node*> leaves;
  add_leaves(*given[0], leaves);
  const Tensor data = held_elements(name, type.dtype, shape, leaves.size());
  for (int64_t at = 0; at < data.size(); ++at)
    data.set(at, read_element(*leaves[at], type.dtype, exprs));
  return Constant::copy_of(name, data);
}

}  // namespace loopwright
