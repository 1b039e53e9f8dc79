#include "import/mlir/importer.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ir/equal.h"
#include "ir/traverse.h"

namespace loopwright::mlir {
namespace {

/// Calls are inlined, which could multiply the operations.
constexpr int64_t kMaxOperations = int64_t{1} << 20;

[[noreturn]] void malformed(const std::string& message) {
  throw Error(ErrorCode::invalid_program, message);
}

void add_callees(const Source& source, const Operation& op, std::set<std::string_view>& called) {
  if (op.name == "func.call") called.insert(source.attribute(op, "callee"));
  for (const Region& region : op.regions) {
    for (const Operation& inner : region.operations) add_callees(source, inner, called);
  }
}

}  // namespace

Module import_source(const Source& source) {
  const std::vector<Operation>* top = &source.operations();
  while (top->size() == 1 && top->front().name == "builtin.module" &&
         top->front().regions.size() == 1)
    top = &top->front().regions[0].operations;
  Symbols symbols;
  std::set<std::string_view> called;
  for (const Operation& op : *top) {
    if (op.attributes.contains("sym_name")) symbols[source.attribute(op, "sym_name")] = &op;
    add_callees(source, op, called);
  }
  Module module;
  for (const auto& [name, op] : symbols) {
    const bool has_body = op->regions.size() == 1 && !op->regions[0].operations.empty();
    if (op->name == "func.func" && has_body && !called.contains(fmt::format("@{}", name)))
      module.functions.push_back(Importer(source, symbols, *op).run());
  }
  if (module.functions.empty())
    throw Error(ErrorCode::invalid_program, "there is no func.func that no other calls")
        .at(Location::in(*source.location_of({}).file));
  return module;
}

Importer::Importer(const Source& source, const Symbols& symbols, const Operation& function)
    : source_(source),
      symbols_(symbols),
      function_(function),
      builder_(std::string(source.attribute(function, "sym_name"))),
      place_(source.location_of(function)) {}

Function Importer::run() {
  try {
    Values arguments;
    for (const ValueId id : function_.regions[0].arguments)
      arguments.push_back(parameter(fresh(fmt::format("arg{}", arguments.size())), type_of(id)));
    size_t number = 0;
    for (const Value& result : region(function_, 0, arguments))
      add_result(fmt::format("result{}", number++), result);
    return builder_.build();
  } catch (Error& error) {
    error.at(source_.location_of(function_));
    throw;
  }
}

Value Importer::parameter(const std::string& name, const ValueType& type) {
  if (type.kind == ValueType::Kind::scalar) {
    const Var var = builder_.scalar(name, type.element);
    if (type.element == DType::index) sizes_.push_back(var);
    return {var};
  }
  const auto named = [&](const std::vector<int64_t>& numbers, std::string_view what) {
    std::vector<Expr> exprs;
    for (const int64_t number : numbers) {
      if (number == kDynamic)
        sizes_.push_back(builder_.size(fmt::format("{}_{}{}", name, what, exprs.size())));
      exprs.push_back(number == kDynamic ? Expr(sizes_.back()) : Expr(number));
    }
    return exprs;
  };
  const Buffer buffer = builder_.param({.name = name,
                                        .dtype = type.stored(),
                                        .shape = named(type.shape, "dim"),
                                        .strides = named(type.strides, "stride")});
  return {.buffer = buffer,
          .shape = buffer.shape(),
          .storage = std::make_shared<Storage>(),
          .is_dense = type.strides.empty()};
}

void Importer::add_result(const std::string& name, const Value& value) {
  const bool is_own = value.buffer.defined() && value.storage->depth >= 0;
  const Buffer buffer = view_of(is_own ? value : copy_of(value));
  std::vector<Slice> whole;
  for (const Expr& extent : buffer.shape()) whole.push_back({0, extent});
  builder_.result(builder_.slice(name, buffer, whole));
}

Values Importer::region(const Operation& op, size_t number, const Values& arguments) {
  if (number >= op.regions.size()) malformed("it lacks a region");
  if (++nesting_ > kMaxNesting)
    throw Error(ErrorCode::limit, "regions and calls are nested too deeply");
  const Region& body = op.regions[number];
  bind(body.arguments, arguments);
  const Location outer = place_;
  Values yielded;
  for (const Operation& inner : body.operations) {
    place_ = source_.location_of(inner);
    later_ = std::span(body.operations).subspan(&inner - body.operations.data() + 1);
    try {
      if (++operations_ > kMaxOperations)
        throw Error(ErrorCode::limit, "there are too many operations");
      const bool ends = inner.name.ends_with(".yield") || inner.name == "func.return";
      for (size_t at = 0; ends && at < inner.operands.size(); ++at)
        yielded.push_back(operand(inner, at));
      const Values results = ends ? Values() : dispatch(inner);
      for (size_t at = asks_for_extent(inner) ? 1 : 0; at < inner.operands.size(); ++at) {
        if (const auto& storage = operand(inner, at).storage) --storage->uses_left;
      }
      if (!inner.results.empty()) bind(inner.results, results);
    } catch (const Error& error) {
      if (error.location().known()) throw;
      throw Error(error.code(), fmt::format("{}: {}", inner.name, error.message()))
          .at(source_.location_of(inner))
          .with_help(error.help());
    }
  }
  place_ = outer;
  --nesting_;
  return yielded;
}

Values Importer::dispatch(const Operation& op) {
  // These may stand in the body of a block.
  static const auto* const kReading = new std::map<std::string_view, Rule>{
      {"arith.constant", &Importer::constant}, {"linalg.index", &Importer::position},
      {"tensor.dim", &Importer::extent},       {"memref.dim", &Importer::extent},
      {"tensor.extract", &Importer::load},     {"memref.load", &Importer::load},
      {"scf.if", &Importer::branch},           {"scf.for", &Importer::loop},
      {"func.call", &Importer::call},          {"cf.assert", &Importer::assertion}};
  static const auto* const kOthers =
      new std::map<std::string_view, Rule>{{"linalg.generic", &Importer::generic},
                                           {"linalg.map", &Importer::generic},
                                           {"tensor.empty", &Importer::allocate},
                                           {"memref.alloc", &Importer::allocate},
                                           {"memref.alloca", &Importer::allocate},
                                           {"memref.get_global", &Importer::global},
                                           {"tensor.insert", &Importer::store},
                                           {"memref.store", &Importer::store},
                                           {"tensor.extract_slice", &Importer::slice},
                                           {"memref.subview", &Importer::slice},
                                           {"tensor.insert_slice", &Importer::insert_slice},
                                           {"tensor.reshape", &Importer::reshape},
                                           {"memref.reshape", &Importer::reshape},
                                           {"tensor.expand_shape", &Importer::reshape},
                                           {"memref.expand_shape", &Importer::reshape},
                                           {"tensor.collapse_shape", &Importer::reshape},
                                           {"memref.collapse_shape", &Importer::reshape},
                                           {"tensor.cast", &Importer::same_elements},
                                           {"memref.cast", &Importer::same_elements},
                                           {"bufferization.clone", &Importer::clone},
                                           {"memref.copy", &Importer::copy},
                                           {"memref.dealloc", &Importer::release},
                                           {"bufferization.dealloc", &Importer::release},
                                           {"tensor.from_elements", &Importer::from_elements},
                                           {"tensor.splat", &Importer::allocate},
                                           {"tensor.concat", &Importer::concatenate},
                                           {"tensor.pad", &Importer::pad},
                                           {"tensor.generate", &Importer::generate}};
  if (const auto found = kReading->find(op.name); found != kReading->end())
    return (this->*found->second)(op);
  const auto found = kOthers->find(op.name);
  if (found == kOthers->end()) return elementwise(op);
  if (iterators_)
    throw Error(ErrorCode::unsupported, "it is not supported in the body of another operation");
  return (this->*found->second)(op);
}

void Importer::bind(std::span<const ValueId> ids, const Values& values) {
  if (ids.size() != values.size())
    malformed(fmt::format("it has {} values where {} are expected", values.size(), ids.size()));
  for (size_t at = 0; at < ids.size(); ++at) {
    const ValueType type = type_of(ids[at]);
    Value value = values[at];
    if ((type.kind == ValueType::Kind::scalar) != (value.storage == nullptr) ||
        type.shape.size() != value.shape.size()) {
      malformed(fmt::format("a value does not have its type {}", source_.type_of(ids[at])));
    }
    if (value.storage) {
      value.storage->uses_left += source_.uses_of(ids[at]);
    } else {
      value.scalar =
          type.element == DType::index ? to_index(value.scalar) : cast(type.element, value.scalar);
    }
    values_[ids[at]] = std::move(value);
  }
}

Values Importer::call(const Operation& op) {
  const Operation& callee = symbol(source_.attribute(op, "callee"), "func.func");
  if (callee.regions.empty() || callee.regions[0].operations.empty())
    throw Error(ErrorCode::unsupported, "the function has no body");
  Values arguments;
  for (size_t at = 0; at < op.operands.size(); ++at) arguments.push_back(operand(op, at));
  // The callee's own uses stand for those of the call.
  const auto count = [&](int change) {
    for (const Value& argument : arguments) {
      if (argument.storage) argument.storage->uses_left += change;
    }
  };
  count(-1);
  Values results = region(callee, 0, arguments);
  count(1);
  return results;
}

Value Importer::cell_for(const ValueType& type, const std::vector<Expr>& shape) {
  if (type.kind == ValueType::Kind::memref ||
      std::ranges::any_of(shape, [](const Expr& x) { return x.is_constant(kDynamic); }))
    throw Error(ErrorCode::unsupported, "yielding a memref or a dynamic shape is not supported");
  return temporary("yielded", type.stored(), shape);
}

void Importer::assign(const Values& cells, Values values) {
  if (cells.size() != values.size()) malformed("it yields the wrong number of values");
  for (size_t at = 0; at < cells.size(); ++at) {
    const auto is_overwritten = [&](const Value& cell) {
      return cell.storage == values[at].storage || cell.buffer == values[at].buffer;
    };
    if (!values[at].is_at_place_of(cells[at]) && std::ranges::any_of(cells, is_overwritten))
      values[at] = copy_of(values[at]);
  }
  for (size_t at = 0; at < cells.size(); ++at) {
    require_same_shape(cells[at], values[at]);
    write("yield", cells[at], values[at]);
  }
}

Values Importer::contents(const Values& cells, std::span<const ValueId> ids) {
  Values values = cells;
  for (size_t at = 0; at < std::min(ids.size(), cells.size()); ++at) {
    if (type_of(ids[at]).kind == ValueType::Kind::scalar)
      values[at] = {builder_.let(fresh("value"), cells[at].at({}), site())};
  }
  return values;
}

Values Importer::loop(const Operation& op) {
  const Expr first = scalar(op, 0);
  const Expr step = to_index(scalar(op, 2));
  const Expr count = ceildiv(to_index(scalar(op, 1)) - to_index(first), step);
  if (op.attributes.contains("unsignedCmp"))
    throw Error(ErrorCode::unsupported, "unsigned bounds are not supported");
  Values cells;
  for (size_t at = 3; at < op.operands.size(); ++at) {
    const ValueType type = type_of(op.operands[at]);
    const bool is_tensor = type.kind == ValueType::Kind::tensor;
    cells.push_back(is_tensor ? writable(operand(op, at)) : cell_for(type, {}));
    if (!is_tensor) write("start", cells.back(), operand(op, at));
  }
  // Inside, they are new values that each iteration may update.
  std::vector<Storage> outside;
  for (const Value& cell : cells)
    outside.push_back(std::exchange(*cell.storage, {.depth = loops_ + 1}));
  const auto iteration = [&](const Var& i) {
    ++loops_, ++conditions_;
    Values arguments = contents(cells, std::span(op.operands).subspan(3));
    arguments.insert(arguments.begin(), Value{to_index(first) + i * step});
    assign(cells, region(op, 0, arguments));
    --loops_, --conditions_;
  };
  builder_.loop(fresh("i"), count, iteration, {}, site());
  for (size_t at = 0; at < cells.size(); ++at) *cells[at].storage = outside[at];
  return contents(cells, op.results);
}

Values Importer::branch(const Operation& op) {
  Values cells;
  for (const ValueId result : op.results) {
    const ValueType type = type_of(result);
    cells.push_back(cell_for(type, {type.shape.begin(), type.shape.end()}));
  }
  ++conditions_;
  builder_.when(
      scalar(op, 0), [&] { assign(cells, region(op, 0, {})); },
      [&] { assign(cells, region(op, 1, {})); }, site());
  --conditions_;
  return contents(cells, op.results);
}

Values Importer::assertion(const Operation& op) {
  if (!assume(scalar(op, 0)))
    throw Error(ErrorCode::unsupported, "only conditions on sizes are supported");
  return {};
}

const Value& Importer::operand(const Operation& op, size_t at) const {
  const auto found = at < op.operands.size() ? values_.find(op.operands[at]) : values_.end();
  if (found == values_.end()) malformed("it lacks an operand");
  return found->second;
}

Expr Importer::scalar(const Operation& op, size_t at) const {
  if (operand(op, at).storage) malformed(fmt::format("its operand {} must be a scalar", at));
  return operand(op, at).scalar;
}

const Value& Importer::shaped(const Operation& op, size_t at) const {
  if (!operand(op, at).storage) malformed(fmt::format("its operand {} must have a shape", at));
  return operand(op, at);
}

std::vector<Expr> Importer::indices_from(const Operation& op, size_t first) const {
  std::vector<Expr> indices;
  for (size_t at = first; at < op.operands.size(); ++at)
    indices.push_back(to_index(scalar(op, at)));
  return indices;
}

std::vector<Expr> Importer::with_operands(const Operation& op, std::span<const int64_t> numbers,
                                          size_t& next) const {
  std::vector<Expr> exprs;
  for (const int64_t number : numbers)
    exprs.push_back(number == kDynamic ? to_index(scalar(op, next++)) : Expr(number));
  return exprs;
}

ValueType Importer::result_type(const Operation& op) const {
  if (op.results.size() != 1) malformed("it must have one result");
  return type_of(op.results[0]);
}

const Operation& Importer::symbol(std::string_view reference, std::string_view kind) const {
  const auto found =
      reference.starts_with('@') ? symbols_.find(reference.substr(1)) : symbols_.end();
  if (found == symbols_.end() || found->second->name != kind)
    malformed(fmt::format("there is no {} {}", kind, reference));
  return *found->second;
}

std::string Importer::unused(std::unordered_map<std::string, int>& taken, std::string_view name) {
  const int earlier = taken[std::string(name)]++;
  return earlier == 0 ? std::string(name) : unused(taken, fmt::format("{}_{}", name, earlier));
}

bool Importer::is_over_sizes(const Expr& value) const {
  const auto is_size = [&](const Var& var) {
    return std::ranges::any_of(sizes_, [&](const Var& size) { return size.same_as(var); });
  };
  return value.is_pure() && std::ranges::all_of(free_vars(value), is_size);
}

Expr Importer::room_for(const Expr& extent) const {
  if (is_over_sizes(extent) || extent.op() != Op::min) return extent;
  const Expr first = room_for(extent.operand(0));
  return is_over_sizes(first) ? first : room_for(extent.operand(1));
}

bool Importer::assume(const Expr& condition) {
  if (condition.is_constant(1)) return true;
  if (conditions_ > 0 || iterators_ || !is_over_sizes(condition)) return false;
  if (condition.is_constant(0)) malformed("its sizes do not agree");
  builder_.assume(condition);
  return true;
}

void Importer::require_same_shape(const Value& a, const Value& b) {
  if (a.shape.size() != b.shape.size()) malformed("the ranks differ");
  for (size_t at = 0; at < a.shape.size(); ++at) {
    if (identical(a.shape[at], b.shape[at])) continue;
    const Expr agree = a.shape[at] == b.shape[at];
    if (!is_over_sizes(agree) || agree.is_constant(0))
      throw Error(ErrorCode::unsupported, "shapes that may differ are not supported here");
    builder_.assume(agree);
  }
}

Expr Importer::kept(const Expr& load, const ValueType& type) {
  const Expr value =
      iterators_ || load.is_pure() ? load : builder_.let(fresh("value"), load, site());
  return type.element == DType::index ? to_index(value) : value;
}

}  // namespace loopwright::mlir
