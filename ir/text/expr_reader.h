#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/python/python_ast.h"
#include "ir/text/bare_integer.h"
#include "ir/text/text_symbols.h"

namespace loopwright {

/// The name after "T." of what `node` names or calls, as "axis.remap"; or a bare builtin such as
/// "range". Empty for anything else.
std::string builtin_name(const python::Node& node);

/// Turns syntax into expressions. Its errors have a line and no file.
///
/// TVM spells indices as int32 or int64 data: `T.Cast("int64", i) * T.int64(4)`. Such text has two
/// readings, and the place decides. Where an index is wanted, and on both sides of a comparison, it
/// is an index; elsewhere it is data, which wraps.
class ExprReader {
 public:
  using Node = python::Node;

  explicit ExprReader(Symbols& symbols) : symbols_(symbols) {}

  Expr value(const Node& node) { return read(node).data; }
  /// The value, converted as for a buffer of `type`.
  Expr value(const Node& node, DType type);
  /// The value, for a name to stand for.
  Symbol symbol(const Node& node);
  Expr index(const Node& node) { return index_of(node, read(node)); }
  /// The same, and sets `spelled` to int64 if the index is spelled so.
  Expr index(const Node& node, DType& spelled);
  Expr condition(const Node& node);
  int64_t integer(const Node& node, int64_t least, int64_t greatest);
  std::string string(const Node& node);
  /// From "float32" or T.float32.
  Type type(const Node& node);

  const Symbol& buffer(const Node& node);
  /// The indices of a subscript, in which a slice is a ramp.
  std::vector<Expr> indices(const Node& subscript);
  /// From `A[i, 0:4]`, or `A` for all of it.
  Region region(const Node& node);
  /// The buffer of `A.data`.
  const Symbol& data_of(const Node& node);

 private:
  struct Value {
    Expr data;
    Expr index;                            ///< Undefined if it has no reading as an index.
    std::optional<BareInteger> wide = {};  ///< Set for a bare integer that is no index.
  };
  using Reader = Value (ExprReader::*)(const Node& call, std::string_view name);

  static Value plain(Expr expr);
  static Value bare(BareInteger number);
  static std::optional<Value> apply_to_integers(Op op, const std::vector<Value>& operands);
  static void check_fit(DType type, const Value& value);
  static void check_wide_operands(Op op, const std::vector<Value>& operands);
  const Symbol* find_value(const Node& name);
  static Expr index_of(const Node& node, const Value& value);
  static Value apply(Op op, const std::vector<Value>& operands);
  static Value apply_symbol(Op op, const std::vector<Value>& operands);
  static Reader find_reader(std::string_view name);

  Value read(const Node& node);
  Value read_unplaced(const Node& node);
  static Value literal(const Node& node, bool negative);
  Value name(const Node& node);
  Value operation(const Node& node);
  Value subscript(const Node& node);
  Value attribute(const Node& node);
  Range range(const Node& item, const Expr& extent);
  /// The positional arguments of a call, less a `dtype=` that only repeats the type.
  std::vector<Value> arguments(const Node& call, size_t skipped = 0);

  // Calls, in call_reader.cc.
  Value call(const Node& call);
  Value operator_call(const Node& call, Op op);
  Value typed(const Node& call, Type type);
  Value conversion(const Node& call, std::string_view name);
  Value vector(const Node& call, std::string_view name);
  Value extreme(const Node& call, std::string_view name);
  Value derived(const Node& call, std::string_view name);
  Value let(const Node& call, std::string_view name);
  Value external(const Node& call, std::string_view name);
  Value barrier(const Node& call, std::string_view name);
  Value address(const Node& call, std::string_view name);
  Value raw_pointer(const Node& call, std::string_view name);
  Value access_pointer(const Node& call);

  Symbols& symbols_;
};

/// The elements of a tuple or a list, or else the node alone.
std::span<const python::Node> elements(const python::Node& node);

/// The error for valid TVMScript or Python that the library lacks.
Error unsupported(const python::Node& node, std::string_view what);

}  // namespace loopwright
