// A map that is one-to-one only renames elements, so no dependence changes. The padding is written
// at most, and never read.

#include <algorithm>

#include "ir/sizes.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/mapped_box.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/checked_index.h"
#include "schedule/rewrite/constant_layout.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// Makes the function write `value` to the elements of `after` that nothing maps to.
class PaddingWriter {
 public:
  PaddingWriter(Call& call, const LayoutChange& change, const MappedBox& mapped)
      : call_(call), change_(change), mapped_(mapped) {}

  /// Runs before the accesses are rewritten. Returns false if nothing writes the buffer.
  bool run() {
    Path path = path_to_declaration(call_.function, change_.before);
    const Body& body =
        path.empty() ? call_.function.body() : position_in(path[path.size() - 2], path.back()).body;
    const Views views(call_.function.root);
    const Aliases storage(call_.function.root, views, change_.before);
    const auto last = std::find_if(body.rbegin(), body.rend(),
                                   [&](const Stmt& stmt) { return storage.written_by(stmt); });
    if (last == body.rend()) return false;
    if (path.empty()) path = {call_.function.root, {}};
    path.back() = *last;
    if (!mapped_.invertible()) {
      fill_unmarked(path);
      return true;
    }
    const Stmt merged = merge_into_writer(path);
    call_.replace(path, merged.defined() ? Body{merged} : Body{*last, separate_fill()});
    return true;
  }

 private:
  /// Adds an iterator for each new dimension.
  std::vector<Expr> add_axes(Block& block) const { return add_axes(block, mapped_.shape); }

  static std::vector<Expr> add_axes(Block& block, std::span<const Expr> shape) {
    std::vector<Expr> axes;
    for (const Expr& extent : shape) {
      const std::string name = fmt::format("axis{}", axes.size());
      axes.push_back(add_plain_iter(block, "v_" + name, name, {0, extent}));
    }
    return axes;
  }

  Expr padding(std::span<const Expr> axes) const {
    return cast(change_.after.dtype(), change_.padding->apply(axes)[0]);
  }

  Stmt separate_fill() const {
    Block fill{.name = fmt::format("buffer_{}_padding", change_.after.name())};
    const std::vector<Expr> axes = add_axes(fill);
    fill.predicate = !mapped_.is_image_at(bindings_of(fill));
    fill.body = {Store{change_.after, axes, padding(axes)}};
    return in_plain_loops(std::move(fill));
  }

  /// With no inverse to say what is padding, a temporary marks the images, and the rest is filled.
  void fill_unmarked(const Path& writer) {
    const std::string name = fmt::format("buffer_{}_padding", change_.after.name());
    const Buffer marks(change_.after.name() + "_is_padding", boolean, mapped_.shape);
    Block all{.name = name + "_all"};
    all.body = {Store{marks, add_axes(all), bool_constant(true)}};
    Block images{.name = name + "_images"};
    const std::vector<Expr> point = add_axes(images, change_.before.shape());
    images.body = {Store{marks, change_.map.apply(point), bool_constant(false)}};
    Block fill{.name = name};
    const std::vector<Expr> axes = add_axes(fill);
    fill.body = {If{marks.load(axes), {Store{change_.after, axes, padding(axes)}}}};
    replace_and_allocate(call_, writer,
                         {writer.back(), in_plain_loops(std::move(all)),
                          in_plain_loops(std::move(images)), in_plain_loops(std::move(fill))},
                         {marks});
  }

  static std::vector<Expr> bindings_of(const Block& block) {
    std::vector<Expr> bindings;
    for (const BlockIter& iter : block.iters) bindings.push_back(iter.binding);
    return bindings;
  }

  /// Whether the first iterators of the block, in the order of its loops, run over the buffer, the
  /// others reduce, and it touches the buffer only there. Its points are then independent.
  bool writes_point_by_point(std::span<const Stmt> nest) const {
    const Block& block = block_at(nest);
    const Buffer& buffer = change_.before;
    const bool reduces = block.iters.size() > buffer.rank();
    if (block.iters.size() < buffer.rank() || block.iters.size() + 1 != nest.size() ||
        block.body.size() != 1 || block.init.size() != (reduces ? 1 : 0)) {
      return false;
    }
    std::vector<Expr> point;
    for (size_t at = 0; at < block.iters.size(); ++at) {
      const BlockIter& iter = block.iters[at];
      const For& loop = *nest[at].as<For>();
      if (!iter.binding.same_as(loop.var) || loop.kind != LoopKind::serial ||
          (iter.kind == IterKind::reduce) != (at >= buffer.rank())) {
        return false;
      }
      if (at >= buffer.rank()) continue;
      if (!iter.domain.min.is_constant(0) || !identical(iter.domain.extent, buffer.shape()[at])) {
        return false;
      }
      point.push_back(iter.var);
    }
    const Expr element = buffer.load(point);
    const auto stores_there = [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      return store != nullptr && !store->value.has_effect() &&
             identical(store->buffer.load(store->indices), element);
    };
    bool only_there = stores_there(block.body[0]) && (!reduces || stores_there(block.init[0]));
    walk_exprs(nest.back(), [&](const Expr& node) {
      only_there = only_there && (node.buffer() != buffer || identical(node, element));
    });
    return only_there;
  }

  /// The writer with loops over the new dimensions, so that it fills the padding as it goes; or
  /// nothing, if it is not that simple.
  Stmt merge_into_writer(const Path& writer) const {
    const size_t top = writer.size() - 1;
    const Path path = path_to_sole_block(writer);
    if (path.empty() || plain_nest_depth(call_.function, path) != top ||
        !writes_point_by_point(std::span(path).subspan(top))) {
      return {};
    }
    const Block& old = block_at(path);
    Block block{.name = old.name, .annotations = old.annotations, .id = old.id};
    const std::vector<Expr> axes = add_axes(block);
    const std::vector<Expr> point = mapped_.inverse.apply(axes);
    Substitution values;
    for (size_t at = 0; at < old.iters.size(); ++at) {
      if (at < point.size()) {
        values.emplace_back(old.iters[at].var, point[at]);
      } else {
        block.iters.push_back(old.iters[at]);
      }
    }
    const auto moved = [&](const Stmt& store) {
      return substitute(redirect_accesses(store, change_.before, change_.after,
                                          [&](std::span<const Expr>) { return axes; }),
                        values);
    };
    const auto padded = [&](const Stmt& store) {
      const Expr value =
          if_then_else(mapped_.is_image_at(axes), moved(store).as<Store>()->value, padding(axes));
      return store.with(Store{change_.after, axes, value});
    };
    if (old.init.empty()) {
      block.body = {padded(old.body[0])};
    } else {
      block.init = {padded(old.init[0])};
      block.body = {If{mapped_.is_image_at(axes), {moved(old.body[0])}}};
    }
    return in_plain_loops(path.back().with(std::move(block)));
  }

  Call& call_;
  const LayoutChange& change_;
  const MappedBox& mapped_;
};

std::optional<IndexMap> read_padding(const Call& call, const MappedBox& mapped) {
  if (call.value("pad_value").is_none()) return std::nullopt;
  IndexMap padding = call.index_map("pad_value");
  if (padding.outputs().size() != 1 || !padding.outputs()[0].is_pure() ||
      (!padding.inputs().empty() && padding.inputs().size() != mapped.shape.size())) {
    throw bad_argument("`pad_value` must be a number, or a lambda from {} indices to one",
                       mapped.shape.size());
  }
  if (mapped.fills) return std::nullopt;
  return padding;
}

/// A size that the new shape of a parameter no longer shows must be passed.
void pass_hidden_sizes(Function& function) {
  const std::vector<SizeSource> sources = size_sources(function);
  for (const Var& size : function.sizes) {
    const auto gives = [&](const SizeSource& source) { return source.size.same_as(size); };
    if (std::none_of(sources.begin(), sources.end(), gives)) function.params.emplace_back(size);
  }
}

void transform_layout(Call& call) {
  Function& function = call.function;
  const Buffer before =
      call.buffer("buffer", call.block("block").back(), BufferRef::Side::implied).buffer;
  const IndexMap map = as_layout(call.index_map("index_map"), before.rank());
  const Views views(function.root);
  if (views.find(before) != nullptr || contains(function.results, before)) {
    throw refusal("cannot change the layout of {}, which is a view or a result", before.name())
        .with_help("apply it to a cache_read or a cache_write of the buffer");
  }
  require_element_accesses(function.root, views, before);

  Analyzer analyzer(function);
  const MappedBox mapped =
      map_box(analyzer, map, Region::whole(before).ranges, call.flag("assume_injective_transform"));
  const auto apply = [&](std::span<const Expr> indices) { return map.apply(indices); };
  const auto move_to = [&](const Buffer& after) {
    function.root = with_checked_indices(function, before, [&](std::span<const Expr> indices) {
      return is_within(map.apply(indices), after.shape());
    });
    function.root = move_declarations(redirect_accesses(function.root, before, after, apply),
                                      before, after, apply);
  };
  for (Constant& constant : function.constants) {
    if (constant.buffer() != before) continue;
    constant = with_layout(constant, map, mapped.shape, read_padding(call, mapped));
    return move_to(constant.buffer());
  }
  const Buffer after(BufferInfo{.name = before.name(),
                                .dtype = before.dtype(),
                                .shape = mapped.shape,
                                .scope = before.scope(),
                                .alignment = before.info().alignment});
  LayoutChange change{before, after, map, read_padding(call, mapped)};
  if (change.padding && !PaddingWriter(call, change, mapped).run()) change.padding.reset();

  move_to(after);
  for (Param& param : function.params) {
    if (param.buffer != before) continue;
    param.buffer = after;
    call.layout_changes.push_back(change);
  }
  if (!call.layout_changes.empty()) pass_hidden_sizes(function);
}

}  // namespace

std::vector<Primitive> declared_in_transform_layout() {
  using enum ValueKind;
  return {
      {.name = "transform_layout",
       .summary = "Moves each element of a buffer to the indices that the map gives.",
       .parameters = {{"block", block},
                      {"buffer", buffer},
                      Parameter("index_map", index_map).over("buffer"),
                      Parameter("pad_value", index_map, Value()).over("index_map"),
                      {"assume_injective_transform", flag, false}},
       .run = transform_layout},
  };
}

}  // namespace loopwright::primitives
