#pragma once

#include <string>
#include <string_view>

namespace loopwright::mlir {

struct GenericForm {
  std::string text;
  std::string stand_in;  ///< The name that its places have for the file.
};

/// Has mlir-opt print a module in the generic form, with the named operations of linalg as
/// linalg.generic. Throws Error(unsupported) if it is not installed, or Error(syntax).
GenericForm generic_form(std::string_view text, const std::string& file);

}  // namespace loopwright::mlir
