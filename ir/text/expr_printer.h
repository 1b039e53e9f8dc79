#pragma once

#include <span>
#include <string>

#include "ir/python/python_expr_parser.h"
#include "ir/text/text_names.h"

namespace loopwright {

/// Appends expressions to a string, so that ExprReader gives back exactly the same nodes.
class ExprPrinter {
 public:
  ExprPrinter(std::string& out, TextNames& names) : out_(out), names_(names) {}

  /// In parentheses if it binds less tightly than `level`.
  void value(const Expr& expr, python::Precedence level = python::Precedence::any);
  /// Where the reader converts to an index, so that the conversion of data needs no cast.
  void index(const Expr& expr);
  void element(const Buffer& buffer, std::span<const Expr> indices);
  void region(const Buffer& buffer, std::span<const Range> ranges);
  /// As "stop" or "start, stop".
  void bounds(const Range& range);

  /// Calls `print` on each of `items`, with commas between.
  template <class Items, class Print>
  void list(const Items& items, Print print) {
    const char* separator = "";
    for (const auto& item : items) {
      out_ += std::exchange(separator, ", ");
      print(item);
    }
  }

 private:
  void constant(const Scalar& scalar);
  void operation(const Expr& expr, python::Precedence level);
  void typed_call(std::string_view function, const Expr& expr);
  void pointer(const Expr& expr);
  void let(const Expr& expr);
  void call(const Expr& expr);

  std::string& out_;
  TextNames& names_;
};

}  // namespace loopwright
