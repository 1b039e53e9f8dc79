#include "ir/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ir/nodes/untyped.h"
#include "ir/traverse.h"
#include "ir/verify.h"

namespace loopwright {
namespace {

/// "i" and "j", or from three dimensions on "i0", "i1" and so on.
std::string index_name(size_t at, size_t count) {
  return count > 2 ? fmt::format("i{}", at) : at == 0 ? "i" : "j";
}

/// A block with one iterator for each of the loops around it.
class Nest {
 public:
  /// `range` may use the iterators that were added before.
  Var add(const std::string& name, const Range& range, IterKind kind) {
    const Range outside = {substitute(range.min, loops_), substitute(range.extent, loops_)};
    const Var loop(name);
    const Var iterator("v" + name);
    iters_.push_back({iterator, outside, loop, kind});
    loops_.emplace_back(iterator, loop);
    return iterator;
  }

  Stmt around(Block block, const Location& place) const {
    block.iters = iters_;
    Stmt stmt(std::move(block), place);
    for (auto iter = iters_.rbegin(); iter != iters_.rend(); ++iter) {
      stmt = stmt.with(For{Var::from(iter->binding), iter->domain, {stmt}});
    }
    return stmt;
  }

 private:
  std::vector<BlockIter> iters_;
  Substitution loops_;
};

/// Gives each axis an iterator, and returns the value in terms of those.
Expr add_axes(Nest& nest, const Reduction& reduction) {
  Substitution iterators;
  for (const ReduceAxis& axis : reduction.axes) {
    for (const auto& earlier : iterators) {
      if (!earlier.first.same_as(axis)) continue;
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("a reduction names its axis {} twice", axis.name()));
    }
    const Range range = {substitute(axis.range().min, iterators),
                         substitute(axis.range().extent, iterators)};
    iterators.emplace_back(axis, nest.add(axis.name(), range, IterKind::reduce));
  }
  const Expr value = to_data(substitute(to_data(reduction.value), iterators));
  const bool counts = !iterators.empty() && (reduction.op == Op::add || reduction.op == Op::mul);
  if (!iterators.empty() && is_storage(value.dtype()))
    return cast(operand_type_of(value.dtype()), value);
  return counts && value.dtype() == boolean ? cast(i32, value) : value;
}

}  // namespace

ReduceAxis::ReduceAxis(std::string name, const Range& range)
    : Var(std::move(name)), range_{to_index(range.min), to_index(range.extent)} {}

ReduceAxis reduce_axis(std::string name, const Expr& extent) {
  return {std::move(name), {0, extent}};
}

Expr reduction_identity(Op op, DType type) {
  if (op == Op::add || op == Op::mul) return constant(type, op == Op::mul ? 1 : 0);
  if (op != Op::min && op != Op::max) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a reduction is add, mul, min or max, not {}", op_info(op).name));
  }
  if (!is_float(type)) return Expr(op == Op::min ? Scalar::highest(type) : Scalar::lowest(type));
  const double infinity = std::numeric_limits<double>::infinity();
  return Expr(Scalar::from_float(type, op == Op::min ? infinity : -infinity));
}

Var BlockBuilder::spatial(std::string name, const Expr& extent, const Expr& binding) {
  return iterator(IterKind::spatial, std::move(name), {0, extent}, binding);
}

Var BlockBuilder::reduce(std::string name, const Expr& extent, const Expr& binding) {
  return iterator(IterKind::reduce, std::move(name), {0, extent}, binding);
}

Var BlockBuilder::iterator(IterKind kind, std::string name, const Range& domain,
                           const Expr& binding) {
  Var var(std::move(name));
  block_.iters.push_back(
      {var, {to_index(domain.min), to_index(domain.extent)}, to_index(binding), kind});
  return var;
}

void BlockBuilder::where(const Expr& condition) {
  block_.predicate = block_.predicate && condition;
}
void BlockBuilder::reads(std::vector<Region> regions) { block_.reads = std::move(regions); }
void BlockBuilder::writes(std::vector<Region> regions) { block_.writes = std::move(regions); }
void BlockBuilder::init(const std::function<void()>& body) {
  block_.init = function_.capture(body);
}
void BlockBuilder::annotate(std::string key, Attribute value) {
  block_.annotations.set(std::move(key), std::move(value));
}

FunctionBuilder::FunctionBuilder(std::string name) : function_{.name = std::move(name)}, open_(1) {}

Var FunctionBuilder::size(std::string name) {
  return function_.sizes.emplace_back(std::move(name));
}

Var FunctionBuilder::scalar(std::string name, DType dtype) {
  Var var = dtype == DType::index ? size(std::move(name)) : Var(std::move(name), dtype);
  function_.params.emplace_back(var);
  return var;
}

Buffer FunctionBuilder::input(std::string name, DType dtype, std::vector<Expr> shape) {
  return param({std::move(name), dtype, std::move(shape)});
}

Buffer FunctionBuilder::output(std::string name, DType dtype, std::vector<Expr> shape) {
  return input(std::move(name), dtype, std::move(shape));
}

Buffer FunctionBuilder::param(BufferInfo info) {
  return function_.params.emplace_back(Buffer(std::move(info))).buffer;
}

void FunctionBuilder::output(const Buffer& temporary) {
  Body& body = open_.front();
  const auto found = std::find_if(body.rbegin(), body.rend(), [&](const Stmt& stmt) {
    return stmt.kind() == StmtKind::alloc && stmt.as<Alloc>()->buffer == temporary;
  });
  if (found == body.rend()) {
    throw Error(ErrorCode::invalid_argument, "an output must be a temporary of the outermost body")
        .with_help("return a view with result(), or give its copy() to output()");
  }
  body.erase(std::prev(found.base()));
  function_.params.emplace_back(temporary);
}

void FunctionBuilder::result(const Buffer& buffer) { function_.results.push_back(buffer); }
void FunctionBuilder::assume(const Expr& fact) { function_.facts.push_back(fact); }
void FunctionBuilder::annotate(std::string key, Attribute value) {
  function_.annotations.set(std::move(key), std::move(value));
}

Buffer FunctionBuilder::compute(std::string name, std::vector<Expr> shape,
                                const IndexFunction<Element>& element, Scope scope, CallSite site) {
  Nest nest;
  std::vector<Var> iterators;
  for (const Expr& extent : shape) {
    iterators.push_back(nest.add(index_name(iterators.size(), shape.size()), {0, to_index(extent)},
                                 IterKind::spatial));
  }
  // The lambda may build statements of its own, such as lets.
  Reduction reduction;
  Block block{.name = name};
  block.body = capture([&] { reduction = element(iterators, name).reduction; });
  Expr value = add_axes(nest, reduction);

  Buffer buffer = temporary(std::move(name), value.dtype(), std::move(shape), std::move(scope));
  const std::vector<Expr> indices(iterators.begin(), iterators.end());
  const Location place = locate(site);
  if (!reduction.axes.empty()) {
    block.init = {
        Stmt(Store{buffer, indices, reduction_identity(reduction.op, value.dtype())}, place)};
    value = make_op(reduction.op, {buffer.load(indices), value});
  }
  block.body.emplace_back(Store{buffer, indices, value}, place);
  append(nest.around(std::move(block), place));
  return buffer;
}

Buffer FunctionBuilder::temporary(std::string name, DType dtype, std::vector<Expr> shape,
                                  Scope scope) {
  Buffer buffer(std::move(name), dtype, std::move(shape), std::move(scope));
  append(Alloc{buffer});
  return buffer;
}

void FunctionBuilder::store(const Buffer& buffer, std::vector<Expr> indices, const Expr& value,
                            CallSite site) {
  try {
    append({*loopwright::store(buffer, std::move(indices), value).as<Store>(), locate(site)});
  } catch (Error& error) {
    throw error.at(locate(site));
  }
}

Var FunctionBuilder::let(std::string name, const Expr& value, CallSite site) {
  Var var(std::move(name), value.type());
  append({Let{var, settled(value)}, locate(site)});
  return var;
}

void FunctionBuilder::loop(std::string name, const Expr& extent,
                           const std::function<void(Var)>& body, const LoopOptions& options,
                           CallSite site) {
  const Var var(std::move(name));
  const LoopKind kind = options.thread == Thread::none ? options.kind : LoopKind::thread_bound;
  append({For{var,
              {to_index(options.min), to_index(extent)},
              capture([&] { body(var); }),
              kind,
              options.thread,
              options.annotations},
          locate(site)});
}

void FunctionBuilder::grid(const std::vector<Expr>& extents, const IndexFunction<void>& body,
                           CallSite site) {
  std::vector<Var> vars;
  while (vars.size() < extents.size()) vars.emplace_back(index_name(vars.size(), extents.size()));
  Body nest = capture([&] { body(vars, "the grid"); });
  for (size_t at = vars.size(); at > 0; --at) {
    nest = {Stmt(For{vars[at - 1], {0, to_index(extents[at - 1])}, nest}, locate(site))};
  }
  for (Stmt& stmt : nest) append(std::move(stmt));
}

void FunctionBuilder::block(std::string name, const std::function<void(BlockBuilder&)>& body,
                            CallSite site) {
  BlockBuilder header(*this);
  header.block_.name = std::move(name);
  header.block_.body = capture([&] { body(header); });
  append({std::move(header.block_), locate(site)});
}

void FunctionBuilder::when(const Expr& condition, const Statements& then_body,
                           const Statements& else_body, CallSite site) {
  append({If{cast(boolean, condition), capture(then_body), capture(else_body)}, locate(site)});
}

void FunctionBuilder::call(std::string name, std::vector<Expr> arguments, CallSite site) {
  append({Evaluate{call_extern(DType::none, std::move(name), std::move(arguments))}, locate(site)});
}

void FunctionBuilder::append(Stmt stmt) {
  if (!stmt.defined()) throw Error(ErrorCode::invalid_argument, "the statement is undefined");
  if (stmt.kind() == StmtKind::view) views_.push_back(stmt);
  open_.back().push_back(std::move(stmt));
}

Buffer FunctionBuilder::copy(std::string name, const Buffer& source, Scope scope, CallSite site) {
  Buffer destination = temporary(std::move(name), source.dtype(), source.shape(), std::move(scope));
  copy_into(destination, source, site);
  return destination;
}

void FunctionBuilder::copy_into(const Buffer& destination, const Buffer& source, CallSite site) {
  append({Copy{destination, source}, locate(site)});
}

Function FunctionBuilder::build() const {
  // Temporaries come first, as they do in text, so that schedules can move any block past them.
  Body body = open_.front();
  std::stable_partition(body.begin(), body.end(), [](const Stmt& stmt) {
    return stmt.kind() == StmtKind::alloc && stmt.as<Alloc>()->storage == Storage::scoped;
  });
  Function function = function_.with_body(std::move(body));
  verify(function);
  return function;
}

Body FunctionBuilder::capture(const Statements& statements) {
  open_.emplace_back();
  try {
    if (statements) statements();
  } catch (...) {
    open_.pop_back();
    throw;
  }
  Body body = std::move(open_.back());
  open_.pop_back();
  return body;
}

Location FunctionBuilder::locate(CallSite site) {
  if (!last_place_.file || *last_place_.file != site.file) last_place_ = Location::in(site.file);
  last_place_.line = site.line;
  return last_place_;
}

}  // namespace loopwright
