// The operations of tensor, memref and bufferization. A tensor is updated where it is if nothing
// will read it again, and is otherwise copied first.

#include <fmt/core.h>

#include <algorithm>

#include "import/mlir/importer.h"
#include "ir/equal.h"

namespace loopwright::mlir {
namespace {

void require_that(bool holds, const char* message) {
  if (!holds) throw Error(ErrorCode::invalid_program, message);
}

Expr element_count(std::span<const Expr> shape) {
  Expr count = 1;
  for (const Expr& extent : shape) count = count * extent;
  return count;
}

}  // namespace

Value Importer::temporary(std::string_view name, DType type, const std::vector<Expr>& shape) {
  std::vector<Expr> room;
  std::vector<Slice> used;
  for (const Expr& extent : shape) {
    room.push_back(room_for(extent));
    if (!is_over_sizes(room.back()))
      throw Error(ErrorCode::unsupported,
                  "a shape that follows data, or grows with a loop, is not supported");
    used.push_back({0, extent});
  }
  const Value whole = {.buffer = builder_.temporary(fresh(name), type, room),
                       .shape = room,
                       .storage = std::make_shared<Storage>(Storage{.depth = loops_})};
  return std::ranges::equal(room, shape, identical) ? whole : whole.part(used);
}

Value Importer::uniform(const Expr& value, std::vector<Expr> shape) {
  return {value.dtype() == DType::index ? cast(i64, value) : value,
          {},
          std::move(shape),
          std::make_shared<Storage>()};
}

Buffer Importer::view_of(const Value& value) {
  return value.window.empty() ? value.buffer
                              : builder_.slice(fresh("slice"), value.buffer, value.window);
}

void Importer::put(const Value& to, std::span<const Expr> indices, const Expr& element) {
  require_that(to.buffer.defined() && !to.storage->is_constant, "it writes a constant");
  builder_.store(to.buffer, to.place(indices), cast(to.buffer.dtype(), element), site());
}

void Importer::nest(std::string_view name, const std::vector<Expr>& extents,
                    const std::vector<bool>& reduces,
                    const std::function<void(BlockBuilder&, std::span<const Expr>)>& body) {
  const auto in_loops = [&](std::span<const Var> loops) {
    const auto in_block = [&](BlockBuilder& block) {
      std::vector<Expr> iterators;
      for (size_t at = 0; at < loops.size(); ++at) {
        const IterKind kind =
            !reduces.empty() && reduces[at] ? IterKind::reduce : IterKind::spatial;
        iterators.push_back(
            block.iterator(kind, fmt::format("d{}", at), {0, extents[at]}, loops[at]));
      }
      const auto outer = std::exchange(iterators_, iterators);
      body(block, iterators);
      iterators_ = outer;
    };
    builder_.block(unused(block_names_, name), in_block, site());
  };
  builder_.grid(extents, in_loops, site());
}

void Importer::write(std::string_view name, const Value& to, const Value& from) {
  if (from.is_at_place_of(to)) return;
  if (to.shape.empty()) return put(to, {}, from.at({}));
  nest(name, to.shape, {}, [&](BlockBuilder& /*block*/, std::span<const Expr> indices) {
    put(to, indices, from.at(indices));
  });
}

Value Importer::copy_of(const Value& value) {
  const DType type = value.buffer.defined() ? value.buffer.dtype() : value.scalar.dtype();
  const std::string_view name = value.buffer.defined() ? "copy" : "fill";
  Value result = temporary(name, type == DType::index ? i64 : type, value.shape);
  write(name, result, value);
  return result;
}

bool Importer::is_last_use(const Value& value) const {
  return value.buffer.defined() && value.storage->depth == loops_ && value.storage->uses_left == 1;
}

Value Importer::writable(const Value& value) {
  require_that(value.storage != nullptr, "it must update a tensor");
  Value own = is_last_use(value) ? value : copy_of(value);
  own.elements.clear();
  return own;
}

Value Importer::literal(std::string_view name, std::string_view text, const ValueType& type) {
  const Tensor data = parse_elements(source_, text, type);
  Value value =
      uniform(data.size() == 1 ? Expr(data.get(0)) : loopwright::constant(data.dtype(), 0),
              {type.shape.begin(), type.shape.end()});
  for (int64_t at = 0; type.shape.size() == 1 && type.shape[0] <= kMaxRank && at < type.shape[0];
       ++at)
    value.elements.emplace_back(data.get(data.size() == 1 ? 0 : at));
  if (data.size() <= 1) return value;
  value.buffer = builder_.constant(Constant::copy_of(fresh(name), data));
  value.storage->is_constant = true;
  return value;
}

Values Importer::constant(const Operation& op) {
  const ValueType type = result_type(op);
  const std::string_view text = source_.attribute(op, "value");
  if (type.kind != ValueType::Kind::scalar) return {literal("constant", text, type)};
  const Scalar number = parse_number(text, type.stored());
  return {{type.element == DType::index ? Expr(number.as_int()) : Expr(number)}};
}

Values Importer::global(const Operation& op) {
  const std::string_view name = source_.attribute(op, "name");
  const Operation& definition = symbol(name, "memref.global");
  if (!definition.attributes.contains("constant"))
    throw Error(ErrorCode::unsupported, "a global that may change is not supported");
  if (!globals_.contains(name))
    globals_[name] =
        literal(name.substr(1), source_.attribute(definition, "initial_value"), result_type(op));
  return {globals_[name]};
}

Values Importer::allocate(const Operation& op) {
  const ValueType type = result_type(op);
  const bool is_splat = op.name == "tensor.splat";
  size_t next = is_splat ? 1 : 0;
  std::vector<Expr> shape = with_operands(op, type.shape, next);
  if (type.kind == ValueType::Kind::memref) return {temporary("alloc", type.stored(), shape)};
  return {
      uniform(is_splat ? scalar(op, 0) : loopwright::constant(type.stored(), 0), std::move(shape))};
}

Values Importer::extent(const Operation& op) {
  const std::vector<Expr>& shape = shaped(op, 0).shape;
  const int64_t axis = scalar(op, 1).as_int().value_or(-1);
  require_that(axis >= 0 && axis < std::ssize(shape), "its axis must be a constant below the rank");
  return {{shape[axis]}};
}

Values Importer::load(const Operation& op) {
  const Value& from = shaped(op, 0);
  const std::vector<Expr> indices = indices_from(op, 1);
  const int64_t at = indices.size() == 1 ? indices[0].as_int().value_or(-1) : -1;
  if (at >= 0 && at < std::ssize(from.elements)) return {{from.elements[at]}};
  return {{kept(from.at(indices), result_type(op))}};
}

Values Importer::store(const Operation& op) {
  const Value to = op.name == "tensor.insert" ? writable(operand(op, 1)) : shaped(op, 1);
  put(to, indices_from(op, 2), scalar(op, 0));
  return {to};
}

Value Importer::part_of(const Operation& op, const Value& source, size_t next,
                        ValueId typed) const {
  const std::vector<int64_t> shape = type_of(typed).shape;
  const auto list = [&](const char* name) {
    std::vector<Expr> exprs = with_operands(op, parse_integers(source_.attribute(op, name)), next);
    require_that(exprs.size() == source.shape.size(), "its ranks do not agree");
    return exprs;
  };
  const std::vector<Expr> offsets = list("static_offsets");
  const std::vector<Expr> sizes = list("static_sizes");
  const std::vector<Expr> steps = list("static_strides");
  const std::vector<int64_t> written = parse_integers(source_.attribute(op, "static_sizes"));
  std::vector<Slice> slices;
  size_t rank = 0;
  for (size_t at = 0; at < sizes.size(); ++at) {
    const bool drops = written[at] == 1 && (rank >= shape.size() || shape[rank] != 1);
    slices.push_back(drops ? Slice::at(offsets[at]) : Slice{offsets[at], sizes[at], steps[at]});
    rank += drops ? 0 : 1;
  }
  return source.part(slices);
}

Values Importer::slice(const Operation& op) {
  result_type(op);
  const Value& source = shaped(op, 0);
  Value part = part_of(op, source, 1, op.results[0]);
  const auto overwrites_it = [&](const Operation& other) {
    const auto same = [&](const char* name) {
      return source_.attribute(other, name) == source_.attribute(op, name);
    };
    return other.name == "tensor.insert_slice" && other.operands.size() == op.operands.size() + 1 &&
           std::ranges::equal(op.operands, std::span(other.operands).subspan(1)) &&
           same("static_offsets") && same("static_sizes") && same("static_strides");
  };
  if (source.storage->depth == loops_ && source.storage->uses_left == 2 &&
      std::ranges::any_of(later_, overwrites_it))
    part.storage = source.storage->lent = std::make_shared<Storage>(Storage{.depth = loops_});
  return {part};
}

Values Importer::insert_slice(const Operation& op) {
  const Value& from = shaped(op, 0);
  const Value& old = shaped(op, 1);
  const bool is_given_back = from.is_at_place_of(part_of(op, old, 2, op.operands[0]));
  const bool is_still_read = old.storage->uses_of_lent() > (is_given_back ? 1 : 0);
  const Value to = is_still_read ? copy_of(old) : writable(old);
  write("insert_slice", part_of(op, to, 2, op.operands[0]), from);
  return {to};
}

Values Importer::reshape(const Operation& op) {
  Value source = shaped(op, 0);
  std::vector<Expr> shape;
  if (op.name.ends_with(".reshape")) {
    for (const Expr& extent : shaped(op, 1).elements) shape.push_back(to_index(extent));
    if (shape.size() != result_type(op).shape.size())
      throw Error(ErrorCode::unsupported, "a shape that is read from data is not supported");
  } else if (op.name.ends_with(".expand_shape")) {
    size_t next = 1;
    shape = with_operands(op, parse_integers(source_.attribute(op, "static_output_shape")), next);
  } else {
    for (const std::string_view group : items_of(inside(source_.attribute(op, "reassociation")))) {
      shape.emplace_back(1);
      for (const int64_t axis : parse_integers(group)) {
        require_that(axis >= 0 && axis < std::ssize(source.shape), "it names no such axis");
        shape.back() = shape.back() * source.shape[axis];
      }
    }
  }
  if (source.is_uniform()) return {uniform(source.scalar, shape)};
  const auto as = [&](const Buffer& view) -> Values {
    return {{.buffer = view,
             .shape = shape,
             .storage = source.storage,
             .is_dense = source.is_dense && source.window.empty()}};
  };
  try {
    return as(builder_.reshape(fresh("reshaped"), view_of(source), shape));
  } catch (const Error&) {
    // Strides cannot express it, or only the values of the sizes show that they can.
    const bool needs_copy = !source.is_dense || !source.window.empty();
    if (needs_copy && result_type(op).kind == ValueType::Kind::memref) throw;
    if (!assume(element_count(shape) == element_count(source.shape))) throw;
    if (needs_copy) source = copy_of(source);
  }
  BufferInfo info = {.name = fresh("reshaped"), .dtype = source.buffer.dtype(), .shape = shape};
  info.strides = Buffer(info).strides();
  const Buffer view(std::move(info));
  builder_.append(View{view, source.buffer, {}, 0});
  return as(view);
}

Values Importer::same_elements(const Operation& op) {
  const Value& source = shaped(op, 0);
  const ValueType type = result_type(op);
  for (size_t at = 0; at < std::min(type.shape.size(), source.shape.size()); ++at) {
    if (type.shape[at] != kDynamic) assume(source.shape[at] == type.shape[at]);
  }
  return {source};
}

Values Importer::clone(const Operation& op) {
  const Value& source = shaped(op, 0);
  if (source.is_uniform()) return {copy_of(source)};
  // Lowering drops a copy whose source is not used again.
  return {{.buffer = builder_.copy(fresh("clone"), view_of(source), {}, site()),
           .shape = source.shape,
           .storage = std::make_shared<Storage>(Storage{.depth = loops_})}};
}

Values Importer::copy(const Operation& op) {
  write("copy", shaped(op, 1), shaped(op, 0));
  return {};
}

/// Lowering frees each temporary after its last use.
Values Importer::release(const Operation& op) {  // NOLINT(*-static): it is a Rule.
  return {op.results.size(), Value{bool_constant(false)}};
}

Values Importer::from_elements(const Operation& op) {
  const ValueType type = result_type(op);
  const std::vector<Expr> shape(type.shape.begin(), type.shape.end());
  require_that(element_count(shape).is_constant(std::ssize(op.operands)),
               "it has the wrong number of elements");
  Value result = temporary("elements", type.stored(), shape);
  for (size_t at = 0; at < op.operands.size(); ++at) {
    std::vector<Expr> indices(shape.size());
    auto rest = static_cast<int64_t>(at);
    for (size_t axis = shape.size(); axis-- > 0; rest /= type.shape[axis])
      indices[axis] = rest % type.shape[axis];
    put(result, indices, scalar(op, at));
    const Expr element = scalar(op, at);
    const bool is_size = element.op() == Op::cast && element.dtype() == i64 &&
                         element.operand(0).dtype() == DType::index;
    if (shape.size() == 1) result.elements.push_back(is_size ? element.operand(0) : element);
  }
  return {result};
}

Values Importer::concatenate(const Operation& op) {
  const auto axis = static_cast<size_t>(parse_integer(source_.attribute(op, "dim")));
  std::vector<Expr> shape = shaped(op, 0).shape;
  std::vector<Expr> starts = {0};
  for (size_t at = 0; at < op.operands.size(); ++at) {
    require_that(axis < shape.size() && shaped(op, at).shape.size() == shape.size(),
                 "its ranks do not agree");
    starts.push_back(starts.back() + shaped(op, at).shape[axis]);
  }
  shape[axis] = starts.back();
  const Value result = temporary("concat", result_type(op).stored(), shape);
  for (size_t at = 0; at < op.operands.size(); ++at) {
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other != axis && !identical(shape[other], shaped(op, at).shape[other]))
        assume(shape[other] == shaped(op, at).shape[other]);
    }
    nest("concat", shaped(op, at).shape, {},
         [&](BlockBuilder& /*block*/, std::span<const Expr> indices) {
           std::vector<Expr> moved(indices.begin(), indices.end());
           moved[axis] = moved[axis] + starts[at];
           put(result, moved, shaped(op, at).at(indices));
         });
  }
  return {result};
}

Values Importer::pad(const Operation& op) {
  const Value& source = shaped(op, 0);
  size_t next = 1;
  const std::vector<Expr> low =
      with_operands(op, parse_integers(source_.attribute(op, "static_low")), next);
  std::vector<Expr> shape =
      with_operands(op, parse_integers(source_.attribute(op, "static_high")), next);
  require_that(low.size() == source.shape.size() && shape.size() == low.size(),
               "its ranks do not agree");
  for (size_t at = 0; at < shape.size(); ++at) shape[at] = low[at] + source.shape[at] + shape[at];
  const Value result = temporary("pad", result_type(op).stored(), shape);
  nest("pad", shape, {}, [&](BlockBuilder& /*block*/, std::span<const Expr> indices) {
    Values arguments;
    std::vector<Expr> moved;
    Expr is_inside = bool_constant(true);
    for (size_t at = 0; at < shape.size(); ++at) {
      arguments.push_back({indices[at]});
      moved.push_back(indices[at] - low[at]);
      if (!identical(shape[at], source.shape[at]))
        is_inside = is_inside && in_range(indices[at], {low[at], source.shape[at]});
    }
    const Values fill = region(op, 0, arguments);
    require_that(fill.size() == 1 && !fill[0].storage, "it must yield a scalar");
    put(result, indices,
        if_then_else(is_inside, source.at(moved), cast(result.buffer.dtype(), fill[0].scalar)));
  });
  return {result};
}

Values Importer::generate(const Operation& op) {
  size_t next = 0;
  const Value result = temporary("generate", result_type(op).stored(),
                                 with_operands(op, result_type(op).shape, next));
  nest("generate", result.shape, {}, [&](BlockBuilder& /*block*/, std::span<const Expr> indices) {
    Values arguments;
    for (const Expr& index : indices) arguments.push_back({index});
    const Values element = region(op, 0, arguments);
    require_that(element.size() == 1 && !element[0].storage, "it must yield a scalar");
    put(result, indices, element[0].scalar);
  });
  return {result};
}

}  // namespace loopwright::mlir
