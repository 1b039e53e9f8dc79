#include "fuzz/programs/draft.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

namespace loopwright::fuzz {
namespace {

template <class Item, class Text>
std::string joined(const std::vector<Item>& items, Text text) {
  return absl::StrJoin(items, ", ",
                       [&](std::string* out, const Item& item) { *out += text(item); });
}

std::string listed(const Extents& shape) {
  return joined(shape, [](const Extent& extent) { return extent.text; });
}

}  // namespace

Extent fixed(int value) { return {std::to_string(value), value}; }

int64_t volume(const Extents& shape) {
  int64_t count = 1;
  for (const Extent& extent : shape) count *= extent.most;
  return count;
}

Extents extents_of(const Axes& axes) {
  Extents shape;
  for (const Axis& axis : axes) shape.push_back(axis.extent);
  return shape;
}

std::string element(const Array& array, const Axes& axes) {
  return fmt::format("{}[{}]", array.name, axes.empty() ? "()" : joined(axes, [](const Axis& axis) {
                       return axis.name;
                     }));
}

Draft::Draft(Dice& dice, std::string suffix, bool respells)
    : dice_(dice),
      suffix_(std::move(suffix)),
      respells_(respells),
      type_(dice.one_in(3) ? f32 : any_type()) {
  const std::vector<int> lengths = {1,  2,  3,  3,  4,  4,  5,  6,  7,  8,  8,  9,   12,  13,
                                    15, 16, 16, 17, 24, 31, 32, 33, 48, 64, 67, 100, 128, 250};
  const bool has_sizes = dice.one_in(2);
  for (int at = 0; at < 3; ++at) {
    const int length = dice.pick(lengths);
    extents_.push_back(has_sizes && !dice.one_in(3)
                           ? Extent{fmt::format("n{}{}", at, suffix_), length, true}
                           : fixed(length));
  }
}

Extent Draft::extent_up_to(int64_t most) {
  for (int tries = 0; tries < 3; ++tries) {
    if (Extent chosen = extent(); chosen.most <= most) return chosen;
  }
  return fixed(dice_.roll(1, static_cast<int>(std::clamp<int64_t>(most, 1, 9))));
}

DType Draft::any_type() {
  return dice_.pick(std::vector{boolean, i8, i8, i16, i32, i64, u8, u16, u32, u64, f16, f16, bf16,
                                f32, f64, f64});
}

Array& Draft::input(DType type, Extents shape, Values values) {
  Array& array = result(type, std::move(shape), values);
  array.name[0] = 'x';
  array.is_input = true;
  return array;
}

Array& Draft::result(DType type, Extents shape, Values values) {
  return arrays_.emplace_back(
      Array{fmt::format("t{}{}", arrays_.size(), suffix_), type, std::move(shape), values});
}

void Draft::publish(Array& array) {
  array.is_read = false;
  std::erase(readable_, &array);
  if (array.values != Values::rounded) readable_.push_back(&array);
}

void Draft::block(const Array& written, const Axes& axes, const std::vector<std::string>& body,
                  const std::vector<std::string>& init) {
  for (const Axis& axis : axes) {
    const auto has_it = [&](const Array& array) {
      return std::count(array.shape.begin(), array.shape.end(), axis.extent) > 0;
    };
    // A call takes each size from a shape.
    if (axis.extent.is_symbolic && std::none_of(arrays_.begin(), arrays_.end(), has_it))
      input(u8, {axis.extent});
  }
  if (respells_ && dice_.one_in(3)) return bare_nest(axes, body, init);
  // The first loop may have no iterator.
  const bool is_outside = respells_ && axes.size() > 1 && axes[0].kind == 'S' && dice_.one_in(3);
  const Axes bound(axes.begin() + (is_outside ? 1 : 0), axes.end());
  const std::string loops = joined(bound, [](const Axis& axis) { return "i" + axis.name; });
  std::string kinds;
  for (const Axis& axis : bound) kinds += axis.kind;
  stages_ += fmt::format(R"(    for {7}{0} in {1}({2}):
        with T.sblock("{3}_{4}"):
            {5} = T.axis.remap("{6}", [{0}])
)",
                         loops, axes.size() == 1 ? "range" : "T.grid", listed(extents_of(axes)),
                         written.name, blocks_++,
                         joined(bound, [](const Axis& axis) { return axis.name; }), kinds,
                         is_outside ? axes[0].name + ", " : "");
  if (!init.empty()) stages_ += "            with T.init():\n";
  for (const std::string& line : init) stages_ += fmt::format("                {}\n", line);
  for (const std::string& line : body) stages_ += fmt::format("            {}\n", line);
}

void Draft::bare_nest(const Axes& axes, const std::vector<std::string>& body,
                      const std::vector<std::string>& init) {
  std::string indent = "    ";
  for (const char kind : {'S', 'R'}) {
    for (const Axis& axis : axes) {
      if (axis.kind != kind) continue;
      stages_ += fmt::format("{}for {} in range({}):\n", indent, axis.name, axis.extent.text);
      indent += "    ";
    }
    for (const std::string& line : kind == 'S' ? init : body) stages_ += indent + line + "\n";
  }
}

std::string Draft::finish() {
  std::vector<std::string> handles;
  std::string sizes;
  std::string buffers;
  for (Array& array : arrays_) {
    array.is_param |= array.is_input || !array.is_read || dice_.one_in(8);
    for (const Extent& extent : array.shape) {
      if (!extent.is_symbolic || std::count(sizes_.begin(), sizes_.end(), extent) > 0) continue;
      array.is_param = true;
      sizes_.push_back(extent);
      sizes += fmt::format("    {} = T.{}()\n", extent.text, dice_.one_in(3) ? "int64" : "int32");
    }
    if (array.is_param) handles.push_back(fmt::format("h{}: T.handle", array.name));
    buffers += fmt::format(
        "    {} = T.{}({}{}), \"{}\")\n", array.name,
        array.is_param ? fmt::format("match_buffer(h{}, ", array.name) : "alloc_buffer(",
        listed(array.shape), array.shape.size() == 1 ? "," : "", to_string(array.type));
  }
  return fmt::format("@T.prim_func\ndef main({}):\n{}{}{}", absl::StrJoin(handles, ", "), sizes,
                     buffers, stages_);
}

std::vector<Array> Draft::params() const {
  std::vector<Array> params;
  for (const Array& array : arrays_) {
    if (array.is_param) params.push_back(array);
  }
  return params;
}

}  // namespace loopwright::fuzz
