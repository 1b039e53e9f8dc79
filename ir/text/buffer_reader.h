#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

#include "ir/stmt.h"
#include "ir/text/expr_reader.h"

namespace loopwright {

/// Reads the calls that declare buffers, and puts their names in scope.
class BufferReader {
 public:
  using Node = python::Node;

  BufferReader(Symbols& symbols, ExprReader& exprs) : symbols_(symbols), exprs_(exprs) {}

  /// Whether the function of that builtin_name() declares a buffer.
  static bool declares(std::string_view function);
  /// Adds the names that the shape and the strides of a declaration use as indices.
  static void add_shape_names(const Node& declaration, std::unordered_set<std::string>& names);

  /// From T.Buffer(...), T.Buffer[...], or T.match_buffer of a handle.
  Buffer parameter(const std::string& name, const Node& declaration);
  /// An Alloc or a View.
  Stmt local(const std::string& name, const Node& call, const Location& place);

 private:
  struct Arguments;
  static Arguments arguments_of(const Node& declaration);

  Expr extent(const Node& node);
  /// If `node` is a name with no value yet, gives it one and returns true.
  bool capture(const Node& node, const Expr& value);
  bool is_free_name(const Node& node);
  BufferInfo describe(const std::string& name, const Arguments& given, BufferInfo defaults = {});
  void read_layout(const Arguments& given, BufferInfo& info);
  View window(const std::string& name, Arguments given);
  View of_window(const std::string& name, const Arguments& given, const Buffer& source);
  View strided(const std::string& name, const Arguments& given);

  Symbols& symbols_;
  ExprReader& exprs_;
  Body views_;  ///< Those read so far.
};

}  // namespace loopwright
