#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "function.h"
#include "index_function.h"
#include "operators.h"

namespace loopwright {

/// The line of C++ that calls the builder, which errors about the statement then name.
struct CallSite {
  struct Here {};  ///< Comes first, so that no string converts to a CallSite.
  CallSite(Here /*tag*/ = {}, const char* path = __builtin_FILE(), int number = __builtin_LINE())
      : file(path), line(number) {}
  const char* file;
  int line;
};

/// A variable that a reduction ranges over. Any number of reductions may share one.
class ReduceAxis : public Var {
 public:
  ReduceAxis(std::string name, const Range& range);
  const Range& range() const { return range_; }

 private:
  Range range_;
};
ReduceAxis reduce_axis(std::string name, const Expr& extent);

/// `value` folded with `op` over the axes, the first outermost. Only compute() takes one.
struct Reduction {
  Op op;  ///< add, mul, min or max.
  Expr value;
  std::vector<ReduceAxis> axes;
};

template <std::same_as<ReduceAxis>... Axes>
Reduction sum(const Expr& value, const Axes&... axes) {
  return {Op::add, value, {axes...}};
}
template <std::same_as<ReduceAxis>... Axes>
Reduction product(const Expr& value, const Axes&... axes) {
  return {Op::mul, value, {axes...}};
}
template <std::same_as<ReduceAxis>... Axes>
Reduction reduce_min(const Expr& value, const Axes&... axes) {
  return {Op::min, value, {axes...}};
}
template <std::same_as<ReduceAxis>... Axes>
Reduction reduce_max(const Expr& value, const Axes&... axes) {
  return {Op::max, value, {axes...}};
}

/// What a reduction with `op` gives over nothing: 0, 1, or the type's end, for floats an infinity.
Expr reduction_identity(Op op, DType type);

/// One element of a computed buffer.
struct Element {
  template <std::convertible_to<Expr> T>
  Element(const T& value) : reduction{Op::add, Expr(value), {}} {}
  Element(Reduction over) : reduction(std::move(over)) {}
  Reduction reduction;
};

struct LoopOptions {
  Expr min = 0;
  LoopKind kind = LoopKind::serial;
  Thread thread = Thread::none;  ///< Setting it binds the loop, whatever the kind.
  Annotations annotations = {};
};

/// What a view takes from one dimension.
struct Slice {
  Expr min;
  Expr extent;  ///< The number of elements taken. Without one, the dimension is dropped.
  Expr step = 1;

  static Slice at(const Expr& index) { return {index, Expr()}; }
};

class FunctionBuilder;

/// The header of the block that FunctionBuilder::block() is building.
class BlockBuilder {
 public:
  /// An iterator over [0, extent), or over any domain, whose value is `binding`.
  Var spatial(std::string name, const Expr& extent, const Expr& binding);
  Var reduce(std::string name, const Expr& extent, const Expr& binding);
  Var iterator(IterKind kind, std::string name, const Range& domain, const Expr& binding);
  /// Adds to the predicate, which is over the variables outside the block.
  void where(const Expr& condition);
  /// Declares what the block touches. Given both, an extern call in it is taken at these regions.
  void reads(std::vector<Region> regions);
  void writes(std::vector<Region> regions);
  /// What `body` builds runs before the first step of each reduction.
  void init(const std::function<void()>& body);
  void annotate(std::string key, Attribute value);

 private:
  friend class FunctionBuilder;
  explicit BlockBuilder(FunctionBuilder& function) : function_(function) {}

  FunctionBuilder& function_;
  Block block_;
};

/// Writes a function, statement by statement. Each goes at the end of the innermost open body.
///
///     FunctionBuilder f("scale");
///     auto n = f.size("n");
///     auto x = f.input("X", f32, {n});
///     f.output(f.compute("Y", {n}, [&](Expr i) { return x(i) * 2; }));
///     Function scale = f.build();
class FunctionBuilder {
 public:
  using Statements = std::function<void()>;

  explicit FunctionBuilder(std::string name);

  // The signature. Parameters are in the order of these calls.

  /// A size, which a call takes from the shapes of its tensors.
  Var size(std::string name);
  /// A scalar parameter. One of type `index` is also a size.
  Var scalar(std::string name, DType dtype);
  /// Tensor parameters. The two names only tell the reader: either may be read and written.
  Buffer input(std::string name, DType dtype, std::vector<Expr> shape);
  Buffer output(std::string name, DType dtype, std::vector<Expr> shape);
  /// A tensor parameter with strides or an alignment.
  Buffer param(BufferInfo info);
  /// Turns a temporary of the outermost body into a parameter.
  void output(const Buffer& temporary);
  /// Hands a temporary or a view of the outermost body to the caller, with no copy.
  void result(const Buffer& buffer);
  /// States a fact about sizes and scalars, which analyses use and a call checks.
  void assume(const Expr& fact);
  void annotate(std::string key, Attribute value);

  /// Lets the function read a constant, and gives its buffer. Several functions may share one.
  Buffer constant(const Constant& constant);

  // Statements.

  /// A temporary, and a block of the same name that gives each of its elements the value of
  /// `element`: a lambda of one Expr per dimension that returns an Expr or a Reduction.
  Buffer compute(std::string name, std::vector<Expr> shape, const IndexFunction<Element>& element,
                 Scope scope = {}, CallSite site = {});
  /// A temporary that lives to the end of the open body.
  Buffer temporary(std::string name, DType dtype, std::vector<Expr> shape, Scope scope = {});
  void store(const Buffer& buffer, std::vector<Expr> indices, const Expr& value,
             CallSite site = {});
  Var let(std::string name, const Expr& value, CallSite site = {});
  void loop(std::string name, const Expr& extent, const std::function<void(Var)>& body,
            const LoopOptions& options = {}, CallSite site = {});
  /// Nested serial loops. `body` takes one Expr for each.
  void grid(const std::vector<Expr>& extents, const IndexFunction<void>& body, CallSite site = {});
  void block(std::string name, const std::function<void(BlockBuilder&)>& body, CallSite site = {});
  void when(const Expr& condition, const Statements& then_body, const Statements& else_body = {},
            CallSite site = {});
  /// Calls the user's function for its effect. See address_of() and pointer_to().
  void call(std::string name, std::vector<Expr> arguments, CallSite site = {});
  /// Calls another function, with a buffer or a view for each of its tensors, and an expression for
  /// each scalar.
  void call(const Function& callee, std::vector<CallArgument> arguments, CallSite site = {});
  /// Any other statement, built from its struct.
  void append(Stmt stmt);

  // Views, which always alias their source.

  /// The same elements in row-major order. Throws if strides cannot express that.
  Buffer reshape(std::string name, const Buffer& source, std::vector<Expr> shape);
  /// Merges the dimensions from `first` to `last`, both included.
  Buffer collapse(std::string name, const Buffer& source, size_t first, size_t last);
  /// Splits dimension `axis` into `extents`.
  Buffer expand(std::string name, const Buffer& source, size_t axis,
                const std::vector<Expr>& extents);
  Buffer slice(std::string name, const Buffer& source, const std::vector<Slice>& slices);
  /// Dimension d of the view is dimension order[d] of the source. No order reverses them.
  Buffer transpose(std::string name, const Buffer& source, std::vector<size_t> order = {});

  // Copies, which never do.

  /// A new dense temporary with the elements of `source`.
  Buffer copy(std::string name, const Buffer& source, Scope scope = {}, CallSite site = {});
  void copy_into(const Buffer& destination, const Buffer& source, CallSite site = {});

  /// The function so far, verified.
  Function build() const;

 private:
  friend class BlockBuilder;
  Body capture(const Statements& statements);
  Location locate(CallSite site);
  Buffer strided_view(BufferInfo info, const Buffer& source, const std::vector<Expr>& first);
  std::vector<Expr> strides_of(const Buffer& buffer) const;

  Function function_;
  std::vector<Body> open_;  ///< Outermost first.
  Body views_;
  Location last_place_;
};

}  // namespace loopwright
