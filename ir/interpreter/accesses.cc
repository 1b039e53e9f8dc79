// What declares, reads or writes memory.

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "ir/analysis/view.h"
#include "ir/interpreter/machine.h"

namespace loopwright::interpreter {
namespace {

constexpr std::string_view kUnwritten = "finds it uninitialized: nothing has written it";

const Block* nearest_declaring_block(const Site* site) {
  for (; site != nullptr; site = site->parent) {
    const Block* block = site->stmt.as<Block>();
    if (block != nullptr && block->reads && block->writes) return block;
  }
  return nullptr;
}

}  // namespace

Element Machine::element(const Buffer& buffer, std::span<const Expr> indices, const char* action) {
  return {&array_of(buffer), translate(indices), site_, action};
}

inline int64_t Machine::locate(const Element& element, int64_t width) const {
  const Array& array = *element.array;
  const Dimension* dimension = array.dimensions.data();
  int64_t position = array.start;
  for (const Code& code : element.indices) {
    const Word index = code();
    if (!within(index, dimension->first, dimension->count)) fail_bounds(element);
    position = multiply_add(position, index, dimension++->stride);
  }
  if (!array.holds(position, width)) fail_bounds(element);
  return position;
}

Code Machine::translate_load(const Expr& load) {
  const Element from = element(load.buffer(), load.operands(), "read");
  const Memory* memory = from.array->memory;
  const auto read = [=, this](int width) {
    const int64_t position = locate(from, width);
    if (!memory->is_written(position, width)) fail_access(from, kUnwritten);
    return read_bits(memory->bytes, position, width);
  };
  const DType type = load.dtype();
  if (type == f32)
    return make([=] { return from_float(std::bit_cast<float>(static_cast<uint32_t>(read(32)))); });
  return make([=] {
    const uint64_t code = read(bits_of(type));
    return to_word(Scalar::load(type, &code));
  });
}

/// Copies lane by lane, bits and all. An unwritten element stays so in a temporary, which lets a
/// cache hold a box that is wider than what is used.
Code Machine::translate_move(const Store& store) {
  const Element from = element(store.value.buffer(), store.value.operands(), "read");
  const Element to = element(store.buffer, store.indices, "write");
  const int width = bits_of(store.buffer.dtype());
  const int lanes = store.value.type().lanes;
  Word* values = new_cells(lanes);
  Word* written = new_cells(lanes);
  return make([=, this] {
    const Memory& source = *from.array->memory;
    const Memory& target = *to.array->memory;
    for (lane_ = 0; lane_ < lanes; ++lane_) {
      const int64_t position = locate(from, width);
      written[lane_] = source.is_written(position, width) ? 1 : 0;
      if (written[lane_] == 0 && target.written == nullptr) fail_access(from, kUnwritten);
      values[lane_] = static_cast<Word>(read_bits(source.bytes, position, width));
    }
    for (lane_ = 0; lane_ < lanes; ++lane_) {
      const int64_t position = locate(to, width);
      write_bits(target.bytes, position, width, values[lane_]);
      target.set_written(position, width, written[lane_] != 0);
    }
  });
}

Code Machine::check_unique(const Store& store) {
  using Written = std::map<std::vector<Word>, absl::flat_hash_set<int64_t>>;
  return make([this, to = element(store.buffer, store.indices, "write"),
               round = translate(std::span(store.round)), written = Written(),
               key = std::vector<Word>()]() mutable {
    key.assign(1, to.array->memory->lifetime);
    for (const Code& index : round) key.push_back(index());
    if (!written[key].insert(locate(to, bits_of(to.array->buffer.dtype()))).second)
      fail_access(to, "is declared unique, but this store has written that element before");
  });
}

Code Machine::translate(const Store& store) {
  if (store.mode == StoreMode::unique) {
    return sequence(
        {check_unique(store), translate(Store{store.buffer, store.indices, store.value})});
  }
  if (store.value.op() == Op::load) return translate_move(store);
  if (const Expr& value = store.value; value.op() == Op::if_then_else && value.type().lanes == 1 &&
                                       value.operand(1).op() == Op::load) {
    // A copy with padding is still a copy.
    return make([condition = translate(value.operand(0)),
                 copy = translate_move({store.buffer, store.indices, value.operand(1)}),
                 pad = translate(Store{store.buffer, store.indices, value.operand(2)})] {
      return condition() != 0 ? copy() : pad();
    });
  }
  const Element to = element(store.buffer, store.indices, "write");
  const Memory* memory = to.array->memory;
  const auto write = [=, this](int width, uint64_t bits) {
    const int64_t position = locate(to, width);
    memory->set_written(position, width);
    write_bits(memory->bytes, position, width, bits);
  };
  const Type type = store.value.type();
  if (type == f32) {
    return make([=, code = translate(store.value)] {
      write(32, std::bit_cast<uint32_t>(to_float(code())));
    });
  }
  Word* values = new_cells(type.lanes);
  return make([=, this, fill = assign(values, store.value)] {
    fill();
    for (lane_ = 0; lane_ < type.lanes; ++lane_) {
      write(bits_of(type.dtype), to_scalar(type.dtype, values[lane_]).code());
    }
  });
}

Code Machine::translate(const Copy& copy) {
  std::vector<Var> counters;
  for (size_t at = 0; at < copy.source.rank(); ++at) bind(counters.emplace_back("i"));
  const std::vector<Expr> indices(counters.begin(), counters.end());
  Code code = translate_move({copy.destination, indices, copy.source.load(indices)});
  for (size_t at = counters.size(); at > 0; --at) {
    code = repeat(bind(counters[at - 1]), {0, copy.source.shape()[at - 1]}, code, false);
  }
  const Array* from = &array_of(copy.source);
  const Array* to = &array_of(copy.destination);
  return make([=, this, site = site_] {
    if (from->shape() != to->shape()) {
      fail(Error(ErrorCode::fault,
                 fmt::format("cannot copy {} of shape [{}] to {} of shape [{}]",
                             from->buffer.name(), absl::StrJoin(from->shape(), ", "),
                             to->buffer.name(), absl::StrJoin(to->shape(), ", "))),
           site);
    }
    code();
  });
}

/// What a pointer into `array` may write: the regions that the nearest block with declared regions
/// gives its memory, or else all of it.
Code Machine::mark_declared_writes(const Array& array) {
  const Block* block = nearest_declaring_block(site_);
  const auto on_memory = [&](std::vector<Region> found) {
    std::erase_if(found, [&](const Region& region) {
      return array_of(region.buffer).memory != array.memory;
    });
    return found;
  };
  std::vector<Region> regions =
      block != nullptr ? on_memory(*block->writes) : std::vector<Region>();
  if (regions.empty() && (block == nullptr || on_memory(*block->reads).empty())) {
    regions = {Region::whole(array.buffer)};
  }
  std::vector<Code> steps;
  for (const Region& region : regions) {
    std::vector<std::pair<Code, Code>> box;
    for (const Range& range : region.ranges) {
      box.emplace_back(translate(range.min), translate(range.extent));
    }
    steps.push_back(make([box, target = &array_of(region.buffer)] {
      std::array<int64_t, kMaxRank> low{};
      std::array<int64_t, kMaxRank> high{};
      for (size_t at = 0; at < box.size(); ++at) {
        low[at] = box[at].first();
        high[at] = multiply_add(low[at], box[at].second(), 1);
      }
      target->mark_written(low.data(), high.data());
    }));
  }
  return sequence(std::move(steps));
}

Code Machine::translate_pointer(const Expr& pointer) {
  const Array* array = &array_of(pointer.buffer());
  const bool flat = pointer.op() == Op::pointer;
  const Element at = element(pointer.buffer(),
                             pointer.operands().first(flat ? 1 : array->buffer.rank()), "address");
  return make([=, this, mark = mark_declared_writes(*array)] {
    int64_t position = array->start;
    for (size_t axis = 0; axis < at.indices.size(); ++axis) {
      const int64_t stride = flat ? bits_of(array->buffer.dtype()) : array->dimensions[axis].stride;
      position = multiply_add(position, at.indices[axis](), stride);
    }
    if (array->memory->freed) fail_access(at, "is a use after free");
    // Nothing can be reached through a pointer into no bytes, so its offset does not matter.
    if (array->memory->size == 0) position = 0;
    if (!within(position, 0, array->memory->size + 1)) fail_access(at, "is out of bounds");
    if (position % 8 != 0) fail_access(at, "is inside a byte");
    mark();
    return reinterpret_cast<Word>(array->memory->bytes + position / 8);
  });
}

/// Sets the dimensions from the buffer's own shape and strides.
Code Machine::lay_out(Array& array) {
  return make([&array, shape = translate(std::span(array.buffer.shape())),
               strides = translate(std::span<const Expr>(array.buffer.strides()))] {
    for (size_t at = 0; at < shape.size(); ++at)
      array.set_dimension(at, shape[at](), strides[at]());
  });
}

Code Machine::translate(const Alloc& alloc) {
  Array& array = declare(alloc.buffer);
  return make([this, &array, set_dimensions = lay_out(array), site = site_] {
    try {
      set_dimensions();
      array.allocate();
    } catch (const Error& error) {
      fail(error, site);
    }
  });
}

Code Machine::translate(const Free& free) {
  return make([this, array = &array_of(free.buffer), site = site_] {
    if (array->memory->freed) {
      fail(Error(ErrorCode::fault, array->buffer.name() + " is freed twice"), site);
    }
    array->memory->release();
  });
}

Code Machine::translate_window(const View& view) {
  const Array* source = &array_of(view.source);
  Array* array = &declare(view.buffer, source);
  std::vector<Code> starts;
  for (const Range& range : view.window) starts.push_back(translate(range.min));
  return make([=, set_dimensions = lay_out(*array), axes = window_axes(view)] {
    set_dimensions();
    array->start = source->start;
    array->outside = source->outside;
    for (size_t axis = 0, kept = 0; axis < starts.size(); ++axis) {
      const Dimension& outer = source->dimensions[axis];
      const int64_t start = starts[axis]();
      array->start = multiply_add(array->start, start, outer.stride);
      if (kept == axes.size() || axes[kept] != axis) {
        array->outside = array->outside || !within(start, outer.first, outer.count);
        continue;
      }
      Dimension& inner = array->dimensions[kept++];
      const int64_t first = multiply_add(outer.first, start, -1);
      inner.stride = outer.stride;
      inner.first = std::clamp<int64_t>(first, 0, inner.extent);
      inner.count =
          std::clamp(multiply_add(first, outer.count, 1), inner.first, inner.extent) - inner.first;
    }
  });
}

Code Machine::translate(const View& view) {
  if (!view.offset.defined()) return translate_window(view);
  Array* array = &declare(view.buffer, &array_of(view.source));
  return make([array, set_dimensions = lay_out(*array), offset = translate(view.offset)] {
    set_dimensions();
    array->start = multiply_add(array->memory->origin, offset(), bits_of(array->buffer.dtype()));
  });
}

}  // namespace loopwright::interpreter
