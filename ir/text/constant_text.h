#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "ir/function.h"
#include "ir/text/expr_reader.h"
#include "ir/text/text_names.h"

// How constants are written and read. JSON shares all but the syntax.

namespace loopwright {

/// A name for each constant of a linked module that no other has, nor a function, a parameter or a
/// size.
class ConstantNames {
 public:
  ConstantNames(const Module& module, TextNames::Style style);

  /// Each once, in order.
  const std::vector<Constant>& constants() const { return constants_; }
  const std::string& of(const Constant& constant) const { return names_.of(constant.buffer()); }

 private:
  TextNames names_;
  std::vector<Constant> constants_;
};

/// The constant's file: relative to `folder`, unless that is empty.
std::string file_from(const Constant& constant, const std::string& folder);

/// The constant in `file`, which a program at `origin` names, and says is of that dtype and shape.
Constant read_constant_file(const std::string& name, DType dtype, const Tensor::Shape& shape,
                            const std::string& file, const Location& origin);

/// An uninitialized tensor for `count` elements that a program spells out.
Tensor held_elements(const std::string& name, DType dtype, const Tensor::Shape& shape,
                     size_t count);

/// The call of T.allocate_const or T.extern_const.
std::string constant_call(const Constant& constant, const std::string& folder);

bool is_constant_call(const python::Node& node);
Constant read_constant(const std::string& name, const python::Node& call, ExprReader& exprs,
                       const Location& origin);

/// to_text() of a linked module, with its files named as by file_from().
std::string module_text(const Module& module, const std::string& folder);

}  // namespace loopwright
