#pragma once

#include <unordered_map>

#include "import/mlir/attributes.h"
#include "import/mlir/value.h"

namespace loopwright::mlir {

Module import_source(const Source& source);

/// The operations of a module that have a name.
using Symbols = std::map<std::string_view, const Operation*>;

/// Writes one function. Its methods are in the file of their dialect.
class Importer {
 public:
  Importer(const Source& source, const Symbols& symbols, const Operation& function);
  Function run();

 private:
  using Rule = Values (Importer::*)(const Operation&);

  // importer.cc: func, scf, and what the dialects share.

  Value parameter(const std::string& name, const ValueType& type);
  void add_result(const std::string& name, const Value& value);
  /// Imports the region with those arguments, and gives what its last operation yields.
  Values region(const Operation& op, size_t number, const Values& arguments);
  Values dispatch(const Operation& op);
  void bind(std::span<const ValueId> ids, const Values& values);
  Values call(const Operation& op);
  Values loop(const Operation& op);
  Values branch(const Operation& op);
  Values assertion(const Operation& op);
  /// Has `cells` take the values, all at once.
  void assign(const Values& cells, Values values);
  Value cell_for(const ValueType& type, const std::vector<Expr>& shape);
  Values contents(const Values& cells, std::span<const ValueId> ids);

  const Value& operand(const Operation& op, size_t at) const;
  Expr scalar(const Operation& op, size_t at) const;
  const Value& shaped(const Operation& op, size_t at) const;
  std::vector<Expr> indices_from(const Operation& op, size_t first) const;
  /// `numbers`, with the operands from `next` on in place of those that are dynamic.
  std::vector<Expr> with_operands(const Operation& op, std::span<const int64_t> numbers,
                                  size_t& next) const;
  ValueType type_of(ValueId value) const { return parse_type(source_, source_.type_of(value)); }
  ValueType result_type(const Operation& op) const;
  const Operation& symbol(std::string_view reference, std::string_view kind) const;
  std::string fresh(std::string_view name) { return unused(names_, name); }
  static std::string unused(std::unordered_map<std::string, int>& taken, std::string_view name);
  bool is_over_sizes(const Expr& value) const;
  /// At least `extent`, and the same in every iteration.
  Expr room_for(const Expr& extent) const;
  CallSite site() const { return {{}, place_.file->c_str(), place_.line}; }
  /// States it as a fact of the function, if it is about sizes and every call comes here.
  bool assume(const Expr& condition);
  /// Makes that a fact, even where a call may not come here.
  void require_same_shape(const Value& a, const Value& b);
  /// A load keeps its value, whatever is stored later.
  Expr kept(const Expr& load, const ValueType& type);

  // scalars.cc: arith, math and affine.

  /// Undefined if there is no such operation.
  Expr arithmetic(const Operation& op, std::span<const Expr> operands) const;
  Values elementwise(const Operation& op);

  // buffers.cc: tensor, memref and bufferization.

  Value temporary(std::string_view name, DType type, const std::vector<Expr>& shape);
  static Value uniform(const Expr& value, std::vector<Expr> shape);
  /// The value's elements as a buffer or a view of its own shape.
  Buffer view_of(const Value& value);
  void put(const Value& to, std::span<const Expr> indices, const Expr& element);
  /// A block with an iterator for each extent. `reduces` may be empty.
  void nest(std::string_view name, const std::vector<Expr>& extents,
            const std::vector<bool>& reduces,
            const std::function<void(BlockBuilder&, std::span<const Expr>)>& body);
  void write(std::string_view name, const Value& to, const Value& from);
  Value copy_of(const Value& value);
  bool is_last_use(const Value& value) const;
  /// A tensor's buffer, to update: its own if nothing else will read it, and otherwise a copy.
  Value writable(const Value& value);
  Value literal(std::string_view name, std::string_view text, const ValueType& type);
  /// The part of `source` that the operands from `next` on describe, which has the type of `typed`.
  Value part_of(const Operation& op, const Value& source, size_t next, ValueId typed) const;
  Values constant(const Operation& op);
  Values global(const Operation& op);
  Values allocate(const Operation& op);
  Values extent(const Operation& op);
  Values load(const Operation& op);
  Values store(const Operation& op);
  Values slice(const Operation& op);
  Values insert_slice(const Operation& op);
  Values reshape(const Operation& op);
  Values same_elements(const Operation& op);
  Values clone(const Operation& op);
  Values copy(const Operation& op);
  Values release(const Operation& op);
  Values from_elements(const Operation& op);
  Values concatenate(const Operation& op);
  Values pad(const Operation& op);
  Values generate(const Operation& op);

  // linalg.cc

  struct Generic;
  Generic read_generic(const Operation& op) const;
  std::vector<Expr> extents_of(const Operation& op, const Generic& generic);
  Values generic(const Operation& op);
  Values position(const Operation& op);

  const Source& source_;
  const Symbols& symbols_;
  const Operation& function_;
  FunctionBuilder builder_;
  std::unordered_map<ValueId, Value> values_;
  std::map<std::string_view, Value> globals_;
  std::unordered_map<std::string, int> names_;
  std::unordered_map<std::string, int> block_names_;
  std::vector<Var> sizes_;
  std::span<const Operation>
      later_;  ///< What follows the operation that is being read, in its region.
  Location place_;
  int loops_ = 0;
  int conditions_ = 0;  ///< Regions around that may not run.
  int nesting_ = 0;
  int64_t operations_ = 0;
  /// The iterators of the block whose body is being read. Nothing in there may write.
  std::optional<std::vector<Expr>> iterators_;
};

}  // namespace loopwright::mlir
