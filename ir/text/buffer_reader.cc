#include "ir/text/buffer_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ir/analysis/reshape.h"
#include "ir/analysis/view.h"
#include "ir/operators.h"
#include "ir/text/spelling.h"

namespace loopwright {
namespace {

using python::error_at;
using python::Node;
using Kind = Node::Kind;

/// Visits the names of an expression, except under a cast to an index, where they are data.
template <class Visit>
void for_each_name(const Node& node, const Visit& visit) {
  if (node.is(Kind::name)) visit(node.text);
  const bool call = node.is(Kind::call);
  if (call && node.children.size() > 1 && node.children[1].is(Kind::string) &&
      node.children[1].text == "index") {
    return;
  }
  for (const Node& child : std::span(node.children).subspan(call ? 1 : 0))
    for_each_name(child, visit);
}

bool mentions_offset_of_window(const Node& node, Symbols& symbols) {
  if (node.is(Kind::attribute) && node.text == "elem_offset") {
    const Symbol* symbol = symbols.find(node.children[0].text);
    return symbol != nullptr && symbol->is_window;
  }
  return std::any_of(node.children.begin(), node.children.end(),
                     [&](const Node& child) { return mentions_offset_of_window(child, symbols); });
}

}  // namespace

struct BufferReader::Arguments {
  const Node* source = nullptr;
  const Node* shape = nullptr;
  const Node* dtype = nullptr;
  const Node* data = nullptr;
  const Node* strides = nullptr;
  const Node* elem_offset = nullptr;
  const Node* scope = nullptr;
  const Node* align = nullptr;
  const Node* stride_align = nullptr;
  const Node* swizzle = nullptr;
  const Node* storage = nullptr;
};

bool BufferReader::declares(std::string_view function) {
  return function == "match_buffer" || function == "alloc_buffer" || function == "decl_buffer" ||
         function == "sblock_alloc_buffer" || function == "alloc_local" ||
         function == "alloc_shared" || function == "Buffer" || function == "buffer_decl";
}

BufferReader::Arguments BufferReader::arguments_of(const Node& declaration) {
  if (declaration.is(Kind::subscript)) {
    const std::span<const Node> items = elements(declaration.children[1]);
    if (items.size() != 2) throw error_at(declaration, "expected T.Buffer[shape, dtype]");
    return {.shape = &items[0], .dtype = &items[1]};
  }
  const bool match = builtin_name(declaration) == "match_buffer";
  auto given = match ? python::match_arguments(
                           declaration,
                           {"param", "shape", "dtype", "data", "strides", "elem_offset", "scope",
                            "align", "offset_factor", "stride_align", "swizzle"},
                           1)
                     : python::match_arguments(
                           declaration,
                           {"shape", "dtype", "data", "strides", "elem_offset", "scope", "align",
                            "offset_factor", "stride_align", "swizzle", "storage"},
                           1);
  given.insert(match ? given.end() : given.begin(), nullptr);
  return {given[0], given[1], given[2], given[3],  given[4], given[5],
          given[6], given[7], given[9], given[10], given[11]};
}

void BufferReader::add_shape_names(const Node& declaration,
                                   std::unordered_set<std::string>& names) {
  const Arguments given = arguments_of(declaration);
  for (const Node* list : {given.shape, given.strides}) {
    if (list == nullptr) continue;
    for_each_name(*list, [&](const std::string& name) { names.insert(name); });
    for (const Node& item : elements(*list)) {
      if (item.is(Kind::string)) names.insert(item.text);
    }
  }
}

/// A string holds an expression, and declares the names in it that are new.
Expr BufferReader::extent(const Node& node) {
  if (!node.is(Kind::string)) return exprs_.index(node);
  try {
    const Node quoted = python::parse_expression(node.text, {});
    for_each_name(quoted, [&](const std::string& name) {
      if (symbols_.find(name) == nullptr) symbols_.declare_size(Var(name, DType::index, i64));
    });
    return exprs_.index(quoted);
  } catch (const Error& error) {
    throw error_at(node, error.message(), error.code());
  }
}

bool BufferReader::is_free_name(const Node& node) {
  if (!node.is(Kind::name) && !node.is(Kind::string)) return false;
  if (const Symbol* symbol = symbols_.find(node.text))
    return symbols_.is_unused_declaration(*symbol);
  const bool identifier = node.text.find_first_of(" +-*/%()") == std::string::npos;
  return node.is(Kind::string) && identifier;
}

bool BufferReader::capture(const Node& node, const Expr& value) {
  if (!is_free_name(node)) return false;
  symbols_.bind(node.text, {.value = value});
  return true;
}

void BufferReader::read_layout(const Arguments& given, BufferInfo& info) {
  const auto triple = [&](const Node& node) {
    const std::span<const Node> items = elements(node);
    if (items.size() != 3) throw error_at(node, "expected three numbers");
    const auto number = [&](size_t at) {
      return static_cast<int>(exprs_.integer(items[at], 0, INT32_MAX));
    };
    return std::array{number(0), number(1), number(2)};
  };
  if (given.align != nullptr) {
    info.alignment =
        static_cast<int>(std::max<int64_t>(exprs_.integer(*given.align, -1, 1 << 30), 0));
  }
  if (given.stride_align != nullptr) {
    for (const Node& entry : elements(*given.stride_align)) {
      const auto [axis, factor, offset] = triple(entry);
      info.stride_alignments.push_back({axis, factor, offset});
    }
  }
  if (given.swizzle != nullptr) {
    const auto [bits, base, shift] = triple(*given.swizzle);
    info.swizzle = {bits, base, shift};
  }
}

BufferInfo BufferReader::describe(const std::string& name, const Arguments& given,
                                  BufferInfo defaults) {
  BufferInfo info = std::move(defaults);
  info.name = name;
  if (given.shape != nullptr) {
    info.shape.clear();
    for (const Node& item : elements(*given.shape)) info.shape.push_back(extent(item));
  }
  if (given.strides != nullptr) {
    for (const Node& item : elements(*given.strides)) info.strides.push_back(extent(item));
  }
  if (given.dtype != nullptr) {
    const Type type = exprs_.type(*given.dtype);
    if (type.lanes != 1) throw unsupported(*given.dtype, "a buffer of vectors");
    info.dtype = type.dtype;
  }
  if (given.scope != nullptr) info.scope = exprs_.string(*given.scope);
  read_layout(given, info);
  return info;
}

Buffer BufferReader::parameter(const std::string& name, const Node& declaration) {
  const Arguments given = arguments_of(declaration);
  if (given.shape == nullptr) throw error_at(declaration, "a parameter needs a shape");
  if (given.data != nullptr) throw unsupported(*given.data, "a parameter with data=");
  // A tensor is passed by its first element.
  if (given.elem_offset != nullptr && !capture(*given.elem_offset, 0) &&
      !exprs_.index(*given.elem_offset).is_constant(0)) {
    throw unsupported(*given.elem_offset, "a parameter with an elem_offset");
  }
  Buffer buffer(describe(name, given));
  symbols_.bind(name, {.buffer = buffer});
  return buffer;
}

View BufferReader::window(const std::string& name, Arguments given) {
  const Region region = exprs_.region(*given.source);
  BufferInfo defaults{.dtype = region.buffer.dtype(), .scope = region.buffer.scope()};
  for (const Range& range : region.ranges) defaults.shape.push_back(range.extent);
  const std::span<const Node> shape =
      given.shape != nullptr ? elements(*given.shape) : std::span<const Node>();
  for (size_t back = 1; back <= std::min(shape.size(), region.ranges.size()); ++back) {
    capture(shape[shape.size() - back], region.ranges[region.ranges.size() - back].extent);
  }
  // Strides that are new names stand for whatever the source's turn out to be.
  const std::span<const Node> strides =
      given.strides != nullptr ? elements(*given.strides) : std::span<const Node>();
  if (std::any_of(strides.begin(), strides.end(),
                  [&](const Node& node) { return is_free_name(node); })) {
    given.strides = nullptr;
  }
  View view{Buffer(describe(name, given, std::move(defaults))), region.buffer, region.ranges};
  for (size_t axis = 0; axis < strides.size() && given.strides == nullptr; ++axis) {
    capture(strides[axis], make_access(Op::stride, view.buffer, {}, static_cast<int>(axis)));
  }
  if (given.elem_offset != nullptr) capture(*given.elem_offset, 0);
  symbols_.bind(name, {.buffer = view.buffer, .is_window = true});
  return view;
}

/// A view that starts where a window does, and is its reshape unless it has strides of its own.
View BufferReader::of_window(const std::string& name, const Arguments& given,
                             const Buffer& source) {
  BufferInfo info = describe(name, given, {.scope = source.scope()});
  if (info.dtype != source.dtype()) {
    throw unsupported(*given.data, "a view of a matched region with another dtype");
  }
  const Views views(Block{.body = views_});
  try {
    if (given.strides == nullptr) {
      info.strides = reshaped_strides(source, views.storage_strides(source), info.shape);
    }
  } catch (const Error& error) {
    throw error_at(*given.data, error.message(), ErrorCode::invalid_program)
        .with_help("T.copy it to a dense buffer, and take a view of that");
  }
  const View view{Buffer(std::move(info)),
                  source,
                  {},
                  views.storage_offset(source, std::vector<Expr>(source.rank(), 0))};
  symbols_.bind(name, {.buffer = view.buffer, .is_window = true});
  return view;
}

View BufferReader::strided(const std::string& name, const Arguments& given) {
  const Symbol& data = exprs_.data_of(*given.data);
  const Buffer source = data.buffer;
  if (data.is_window && given.elem_offset == nullptr) return of_window(name, given, source);
  if (given.elem_offset != nullptr && mentions_offset_of_window(*given.elem_offset, symbols_)) {
    throw unsupported(*given.elem_offset, "a view at the elem_offset of a matched region");
  }
  View view{Buffer(describe(name, given, {.scope = source.scope()})), source};
  view.offset = given.elem_offset != nullptr ? exprs_.index(*given.elem_offset) : 0;
  symbols_.bind(name, {.buffer = view.buffer, .offset = view.offset});
  return view;
}

Stmt BufferReader::local(const std::string& name, const Node& call, const Location& place) {
  const Arguments given = arguments_of(call);
  if (given.source != nullptr) return views_.emplace_back(window(name, given), place);
  if (given.data != nullptr) return views_.emplace_back(strided(name, given), place);
  const std::string function = builtin_name(call);
  const Scope scope = function == "alloc_local"    ? "local"
                      : function == "alloc_shared" ? "shared"
                                                   : "";
  if (given.elem_offset != nullptr) capture(*given.elem_offset, 0);
  Alloc alloc{Buffer(describe(name, given, {.scope = scope}))};
  if (given.storage != nullptr) {
    const std::optional<Storage> storage =
        parse_enum(exprs_.string(*given.storage), Storage::device);
    if (!storage) throw error_at(*given.storage, R"(expected "scoped", "host" or "device")");
    alloc.storage = *storage;
  }
  symbols_.bind(name, {.buffer = alloc.buffer});
  return {std::move(alloc), place};
}

}  // namespace loopwright
