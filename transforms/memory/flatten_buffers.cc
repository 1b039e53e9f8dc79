#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/layout.h"
#include "transforms/memory/uses.h"

namespace loopwright {
namespace {

/// Where the elements of a buffer are in one of rank 1.
struct Placement {
  Buffer flat;
  Expr offset = 0;
  std::vector<Expr> strides;
  Swizzle swizzle;

  Expr at(const Expr& relative) const { return apply_swizzle(swizzle, offset + relative); }
  Expr of(std::span<const Expr> indices) const { return at(flat_offset(indices, strides)); }
};

class Flattener {
 public:
  explicit Flattener(const Function& function)
      : function_(function), views_(function.root), analyzer_(function) {
    for (Buffer buffer : function.results) {
      while (shaped_.insert(buffer).second && views_.find(buffer) != nullptr) {
        buffer = views_.find(buffer)->source;
      }
    }
  }

  Body flatten() {
    Body body;
    for (const Param& param : function_.params) {
      if (param.buffer.defined()) append(body, flat_view_of(param.buffer, {}));
    }
    for (const Constant& constant : function_.constants)
      append(body, flat_view_of(constant.buffer(), {}));
    append(body, visit(function_.body()));
    // A view that nothing uses would only clutter the generated code.
    std::erase_if(body, [&](const Stmt& stmt) {
      const View* view = stmt.as<View>();
      return view != nullptr && !used_.contains(view->buffer) && !shaped_.contains(view->buffer);
    });
    return body;
  }

 private:
  Body visit(const Body& body) {
    return flat_map(body, [&](const Stmt& stmt) { return visit(stmt); });
  }

  Body visit(const Stmt& original) {
    if (const Block* block = original.as<Block>()) return visit(block->body);
    const Stmt stmt = map_children(
        original, [&](const Expr& expr) { return visit(expr); },
        [&](const Body& body) { return visit(body); });
    if (const Store* store = stmt.as<Store>()) {
      if (store->mode == StoreMode::atomic) {
        throw Error(ErrorCode::invalid_argument, "an atomic store must go through lower_atomics")
            .at(stmt.location());
      }
      const Placement& placement = use(store->buffer);
      return {stmt.with(Store{placement.flat, {placement.of(store->indices)}, store->value})};
    }
    if (const Alloc* alloc = stmt.as<Alloc>()) return visit_alloc(stmt, *alloc);
    if (const View* view = stmt.as<View>()) return visit_view(stmt, *view);
    if (const Free* freed = stmt.as<Free>()) return {stmt.with(Free{use(freed->buffer).flat})};
    return {stmt};
  }

  Expr visit(const Expr& root) {
    if (root.is_pure()) return root;
    return rewrite(root, [&](const Expr& expr) {
      const Op op = expr.op();
      if (op == Op::stride) return placements_.at(expr.buffer()).strides[expr.value().as_int()];
      if (op != Op::load && op != Op::address && op != Op::pointer) return expr;
      const Placement& placement = use(expr.buffer());
      if (op == Op::pointer) return address_of(placement.flat, {placement.at(expr.operand(0))});
      const Expr index = placement.of(expr.operands());
      return make_access(op, placement.flat, {&index, 1});
    });
  }

  Body visit_alloc(const Stmt& stmt, const Alloc& alloc) {
    if (shaped_.contains(alloc.buffer)) {
      Body body = {stmt};
      append(body, flat_view_of(alloc.buffer, stmt.location()));
      return body;
    }
    const Buffer flat = flat_twin(alloc.buffer);
    placements_[alloc.buffer] = {flat, 0, padded_strides(alloc.buffer),
                                 alloc.buffer.info().swizzle};
    return {stmt.with(Alloc{flat, alloc.storage})};
  }

  Body visit_view(const Stmt& stmt, const View& view) {
    Body body;
    if (shaped_.contains(view.buffer)) body.push_back(stmt);
    const Placement& source = placements_.at(view.source);
    Placement placement = source;
    if (!view.offset.defined()) {
      std::vector<Expr> corner;
      for (const Range& range : view.window) corner.push_back(range.min);
      placement.offset = source.offset + flat_offset(corner, source.strides);
      placement.strides.clear();
      for (const size_t axis : window_axes(view)) placement.strides.push_back(source.strides[axis]);
    } else {
      const Buffer& owner = views_.owner(view.buffer);
      placement = {placements_.at(owner).flat, view.offset, padded_strides(view.buffer),
                   view.buffer.info().swizzle};
      if (owner.dtype() != view.buffer.dtype() || is_on_chip(owner.scope())) {
        const Buffer flat = flat_twin(view.buffer);
        body.push_back(stmt.with(View{flat, use(owner).flat, {}, view.offset}));
        placement.flat = flat;
        placement.offset = 0;
      }
    }
    placements_[view.buffer] = std::move(placement);
    return body;
  }

  /// For a buffer whose shape the caller sees.
  Body flat_view_of(const Buffer& buffer, const Location& location) {
    const bool as_it_is = buffer.rank() == 1 && is_dense(buffer);
    BufferInfo plain = buffer.info();
    plain.stride_alignments.clear();
    plain.swizzle = {};
    const Buffer flat = as_it_is ? buffer : flat_twin(Buffer(std::move(plain)));
    placements_[buffer] = {flat, 0, buffer.strides(), {}};
    if (as_it_is) return {};
    return {Stmt(View{flat, buffer, {}, 0}, location)};
  }

  Buffer flat_twin(const Buffer& buffer) {
    // A size such as n - 2 can be negative where the loops that use the buffer are empty.
    BufferInfo info = buffer.info();
    for (Expr& extent : info.shape) {
      if (!extent.as_int() && !analyzer_.proves(extent >= 0)) extent = max(extent, 0);
    }
    return Buffer(BufferInfo{.name = buffer.name(),
                             .dtype = buffer.dtype(),
                             .shape = {storage_elements(Buffer(std::move(info)))},
                             .scope = buffer.scope(),
                             .alignment = buffer.info().alignment});
  }

  const Placement& use(const Buffer& buffer) {
    const Placement& placement = placements_.at(buffer);
    used_.insert(placement.flat);
    return placement;
  }

  const Function& function_;
  Views views_;
  Analyzer analyzer_;
  std::unordered_set<Buffer> shaped_;  ///< The results, and what they are views of.
  std::unordered_set<Buffer> used_;
  std::unordered_map<Buffer, Placement> placements_;
};

bool has_inner_block(const Function& function) {
  return std::any_of(function.body().begin(), function.body().end(),
                     [](const Stmt& stmt) { return stmt.contains(StmtKind::block); });
}

}  // namespace

bool is_flat(const Function& function) {
  bool flat = !has_inner_block(function) && !function.root.contains(StmtKind::copy);
  walk(function.root, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    flat = flat && (store == nullptr || store->buffer.rank() == 1);
  });
  walk_exprs(function.root, [&](const Expr& expr) {
    flat = flat && (expr.op() != Op::load || expr.buffer().rank() == 1);
  });
  return flat;
}

Function flatten_buffers(const Function& function, PassContext& context) {
  // These do nothing in the pipeline, and let the pass run by itself.
  Function plain = expand_copies(function, context);
  if (has_inner_block(plain)) plain = remove_blocks(plain, context);
  return plain.with_body(Flattener(plain).flatten());
}

}  // namespace loopwright
