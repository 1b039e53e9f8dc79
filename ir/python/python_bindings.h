#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace loopwright::python {

/// A place where Python may bind or delete a name of the file or of a class.
struct Binding {
  std::string name;  ///< Empty where it may be any, as in `from m import *` or `exec(text)`.
  int line = 0;
  int column = 0;
  /// A function does it, so it may happen at any later time.
  bool deferred = false;
};

/// Every such place, in order. It reads tokens, so it also sees what the syntax tree leaves out.
std::vector<Binding> find_bindings(std::string_view text);

}  // namespace loopwright::python
