#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/python/python_ast.h"
#include "ir/python/python_bindings.h"
#include "ir/text/text_symbols.h"
#include "runtime/callback.h"

namespace loopwright {

/// The constants and sizes that a file gives to its functions, as its statements go by. A name that
/// Python may have bound in any way but a plain assignment stands for an error.
class FileScope {
 public:
  using Statement = python::Statement;

  explicit FileScope(std::string_view text) : bindings_(python::find_bindings(text)) {}

  const Symbols& symbols() const { return symbols_; }

  /// Gives the file a name from outside it. A variable is a size.
  void capture(const std::string& name, Symbol symbol);

  /// Moves on to `statement`, past all that comes before it.
  void reach(const Statement& statement);
  /// Evaluates the assignment to one name that was just reached. `constant` is the buffer that it
  /// declares, if any.
  void assign(const Statement& assignment, const Buffer& constant = {});

  /// Calls `read_body` within the class that was just reached, whose names end with it.
  void within_class(const Statement& definition, Callback<void()> read_body);

 private:
  using Bindings = std::unordered_map<std::string, python::Binding>;

  Symbol evaluate(const python::Node& value);
  void pass(const Statement& until);
  void lose(const std::string& name, const python::Binding& binding);
  void lose_if_unstable(const std::string& name);

  std::vector<python::Binding> bindings_;
  size_t passed_ = 0;
  Location compound_;  ///< The statement that was reached last, if it has a body.
  int compound_end_ = 0;
  Symbols symbols_;
  std::unordered_set<std::string> assigned_;
  // An assignment cannot make the names of these known again.
  Bindings deferred_;
  Bindings ambiguous_;
};

}  // namespace loopwright
