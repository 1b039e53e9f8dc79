#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "arith/analyzer.h"
#include "codegen/source/code.h"
#include "codegen/source/names.h"
#include "ir/analysis/view.h"
#include "ir/traverse.h"

namespace loopwright {

/// What the C and the CUDA emitter share: names, statements, and the IR's arithmetic on scalars.
/// A back end overrides `statement` and `expression` for what it does differently, vectors
/// included, and passes the rest on.
///
/// Generated code uses int8_t to uint64_t, which the back end must declare, and has no undefined
/// behavior for any data. A 16-bit float is its bits, in a uint16_t. It is widened to a float for
/// each operation, and the result is rounded.
class Emitter {
 public:
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

 protected:
  /// `function` is lowered, and must outlive the emitter. `qualifiers` start each helper function,
  /// as "static inline" does. Throws if the name of an extern function is not an identifier.
  Emitter(const Function& function, std::string qualifiers);

  // ---- Statements. Each writes lines to the output.

  /// Handles serial loops, branches, scalar stores, lets, views and evaluations.
  virtual void statement(const Stmt& stmt);
  /// Emits the first of `statements`, with any that go together with it, and returns how many.
  virtual size_t statement_run(std::span<const Stmt> statements);
  /// Emits the statements of one scope. The facts and the names that they add end with it.
  void body(const Body& statements);
  /// A `for`, after the line `pragma` if there is one.
  void serial_loop(const For& loop, std::string_view pragma = "");
  /// Declares `var`, equal to `value`.
  void define(const Var& var, const Expr& value);

  // ---- Expressions. One may write lines that declare its temporaries, so get the code of an
  // ---- expression before writing the line that holds it.

  /// Handles every scalar expression but an intrinsic.
  virtual Code expression(const Expr& expr);
  std::vector<Code> expressions(std::span<const Expr> exprs);
  /// `op`, whose class is not `special`, on scalar operands of `type`.
  virtual Code operation(Op op, DType type, std::vector<Code> operands);
  Code conversion(DType to, DType from, const Code& value);
  Code literal(const Scalar& value);
  Code let(const Expr& expr);
  /// The position of buffer[indices] after the address that the buffer's name stands for.
  Expr offset_of(const Buffer& buffer, std::span<const Expr> indices) const;
  /// Whether "store_bits" writes through `buffer`, whose loads must then be atomic scalars.
  bool is_contended(const Buffer& buffer) const { return contended_.contains(buffer); }
  /// As `A[offset]`.
  Code element(const Buffer& buffer, const Expr& offset);
  /// The bits of `value` as another scalar type of the same size.
  Code bit_cast(DType to, DType from, const Code& value);

  // ---- What the languages spell differently.

  /// Handles scalars.
  virtual std::string type_name(Type type);
  /// The function of the math library that C calls `name`, such as "expf".
  virtual std::string math_function(std::string_view name) = 0;
  /// The statements of `lw_widen_f16(uint16_t a)` if `widen`, else of `lw_narrow_f16(float a)`.
  /// By default they use only integers and floats, which suits any machine.
  virtual std::string half_conversion(DType half, bool widen);
  /// The statements of a helper that applies `op` to the halves `a` and `b`. Empty if they are to
  /// be widened for it.
  virtual std::string half_operation(Op /*op*/, DType /*half*/) { return ""; }
  /// The statements of a helper that counts the set bits or the leading zeros of the unsigned `a`,
  /// which has 32 or 64 `bits` and is not zero.
  virtual std::string count_bits(Op op, int bits);
  /// An element that was read or cut from a wider integer, as the operand of a computation.
  virtual Code loaded(DType /*type*/, Code element) { return element; }
  /// The statements of a helper that reads the byte at `a` while "store_bits" may change it.
  virtual std::string contended_load();
  /// The statements of a helper that replaces the `type` at `a` by its `op` with `b`, as one step.
  virtual std::string atomic_update(Op op, DType type);
  /// Makes the extern function that `call` names known, and returns the call.
  virtual Code extern_call(const Expr& call) = 0;

  // ---- Output.

  void line(std::string_view text);
  /// Writes `header {` and indents, and the reverse.
  void open(std::string_view header);
  void close(std::string_view closer = "}");
  /// The lines that `emit` writes, unindented, instead of adding them to the output.
  std::string capture(Callback<void()> emit);

  /// Adds what `text` returns to the prelude, unless `key` was seen before. What it requires in
  /// turn comes before it.
  void require(const std::string& key, Callback<std::string()> text);
  /// Calls the function `name`, defining it on first use. Its parameters are called a, b and c.
  /// `statements` gives the lines of its body, with no indentation.
  Code helper(const std::string& name, Type result, std::span<const Type> params,
              std::span<const Code> arguments, Callback<std::string()> statements);
  /// The same, for a function "lw_<stem>_<type>" whose parameters and result are all of `type`.
  Code helper(std::string_view stem, Type type, std::span<const Code> arguments,
              Callback<std::string()> statements);
  /// As "f32" or "u8x16", for the names of helpers and types.
  std::string suffix(Type type) const;
  /// The helpers and types that were required.
  const std::string& prelude() const { return prelude_; }

  /// Gives a new identifier to a variable or buffer, until the end of the current body.
  const std::string& declare(const Var& var);
  const std::string& declare(const Buffer& buffer);
  const std::string& name_of(const Var& var) const;
  const std::string& name_of(const Buffer& buffer) const;

  const Function& function() const { return function_; }
  const Views& views() const { return views_; }
  Names& names() { return names_; }
  /// Knows the loops, the branches and the lets around the statement being emitted.
  Analyzer& analyzer() { return analyzer_; }
  /// Indices are int64_t unless the back end has proved that int32_t holds them all.
  void set_index_type(DType type) { index_type_ = type; }
  /// The integer type that stands for `type` in generated code, if it is `index`.
  DType concrete(DType type) const { return type == DType::index ? index_type_ : type; }

 private:
  void branch(const If& branch);
  void view(const View& view);
  Code load(const Expr& expr);
  Code division(const Expr& expr);
  Code index_operation(Op op, std::vector<Code> operands);
  Code integer_operation(Op op, DType type, const std::vector<Code>& operands);
  Code float_operation(Op op, DType type, const std::vector<Code>& operands);
  Code narrow_to_half(DType to, DType from, const Code& value);
  Code saturate(DType to, DType from, const Code& value);

  const Function& function_;
  std::string qualifiers_;
  Views views_;
  Analyzer analyzer_;
  Names names_;
  DType index_type_ = i64;
  std::unordered_map<Var, std::string> var_names_;
  std::unordered_map<Buffer, std::string> buffer_names_;
  std::unordered_set<Buffer> contended_;
  std::unordered_set<std::string> required_;
  std::string prelude_;
  std::string output_;
  int indent_ = 0;
};

/// The operator of C that `op` is where nothing overflows, such as "+". Empty if there is none.
std::string_view c_operator(Op op);
/// The type of C that holds a scalar.
std::string c_type(DType dtype);
/// The signed and the unsigned integer type of that many bytes.
DType signed_type(int bytes);
DType unsigned_type(int bytes);
constexpr bool is_half(DType type) { return is_float(type) && bits_of(type) == 16; }

}  // namespace loopwright
