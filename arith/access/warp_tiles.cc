#include "arith/access/warp_tiles.h"

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include "ir/operators.h"
#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

template <class... Args>
Error differs(fmt::format_string<Args...> text, Args&&... args) {
  return Error(ErrorCode::refused, fmt::format(text, std::forward<Args>(args)...));
}

/// Perfectly nested loops around one store.
class TileNest {
 public:
  TileNest(Analyzer& analyzer, const Stmt& nest, size_t depth) : analyzer_(analyzer) {
    const Stmt* stmt = &nest;
    while (stmt->kind() != StmtKind::store) stmt = &enter(*stmt);
    store_ = stmt->as<Store>();
    if (loops_.size() != depth) throw differs("it has {} loops, not {}", loops_.size(), depth);
    if (!guard_.is_pure() || varies(guard_)) {
      throw differs("only part of the tile runs, where {}", to_string(guard_))
          .with_help("apply pad_einsum first, so that the tiles divide the sizes");
    }
  }

  const Expr& guard() const { return guard_; }
  const Expr& value() const { return store_->value; }
  Expr target() const { return store_->buffer.load(store_->indices); }

  bool varies(const Expr& expr) const {
    return absl::c_any_of(loops_, [&](const For* loop) { return uses(expr, loop->var); });
  }

  /// The two loops that `element` uses, in the order of its indices.
  std::pair<const For*, const For*> loops_of(const Expr& element) const {
    std::vector<const For*> found;
    for (const Expr& index : element.operands()) {
      for (const For* loop : loops_) {
        if (uses(index, loop->var)) found.push_back(loop);
      }
    }
    if (found.size() != 2 || found[0] == found[1]) throw no_tile(element);
    return {found[0], found[1]};
  }

  const For* loop_unused_by(const Expr& element) const {
    return *absl::c_find_if(loops_, [&](const For* loop) { return !uses(element, loop->var); });
  }

  Tile tile(const Expr& element, const For* rows, const For* columns, Scope::Kind scope) const {
    const Buffer& buffer = element.buffer();
    if (buffer.scope().kind() != scope) {
      throw differs("{} has scope \"{}\", not \"{}\"", buffer.name(), buffer.scope().name(),
                    scope == Scope::Kind::warp ? "warp" : "shared");
    }
    Tile tile{buffer, {element.operands().begin(), element.operands().end()}};
    tile.plane = {span(tile, element, *rows, kTileRows),
                  span(tile, element, *columns, tile_columns(buffer.dtype()))};
    const auto moves = [&](const Expr& index) { return !index.is_pure() || varies(index); };
    if (tile.plane.rows == tile.plane.columns || absl::c_any_of(tile.corner, moves)) {
      throw no_tile(element);
    }
    return tile;
  }

 private:
  const Stmt& enter(const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    const If* branch = stmt.as<If>();
    if (loop != nullptr && loop->body.size() == 1 && loop->thread == Thread::none) {
      loops_.push_back(loop);
      return loop->body[0];
    }
    if (branch != nullptr && branch->then_body.size() == 1 && branch->else_body.empty()) {
      guard_ = guard_ && branch->condition;
      return branch->then_body[0];
    }
    throw differs("it is not a nest of unbound loops around one store")
        .with_help("if the block has an init, apply decompose_reduction first");
  }

  static Error no_tile(const Expr& element) {
    return differs("{} does not run over a tile, one element at a time", to_string(element));
  }

  /// The dimension that `loop` runs along. The tile's corner moves to its first iteration.
  size_t span(Tile& tile, const Expr& element, const For& loop, int extent) const {
    if (!loop.range.extent.is_constant(extent)) {
      throw differs("loop {} has {} iterations, not {}", loop.var.name(),
                    to_string(loop.range.extent), extent);
    }
    const auto index =
        absl::c_find_if(tile.corner, [&](const Expr& one) { return uses(one, loop.var); });
    if (index == tile.corner.end() || !moves_by_one(analyzer_, *index, loop.var)) {
      throw no_tile(element);
    }
    *index = analyzer_.simplify(substitute(*index, {{loop.var, loop.range.min}}));
    return index - tile.corner.begin();
  }

  Analyzer& analyzer_;
  std::vector<const For*> loops_;
  Expr guard_ = bool_constant(true);
  const Store* store_ = nullptr;
};

/// The loads x and y of `target + cast(x) * cast(y)`, if the tensor cores take their types.
std::optional<std::pair<Expr, Expr>> factors_of(const Expr& value, const Expr& target) {
  if (value.op() != Op::add) return std::nullopt;
  const size_t sum = identical(value.operand(0), target) ? 0 : 1;
  const Expr& product = value.operand(1 - sum);
  const auto is_widened_load = [](const Expr& factor) {
    return factor.op() == Op::cast && factor.operand(0).op() == Op::load;
  };
  if (!identical(value.operand(sum), target) || product.op() != Op::mul ||
      !absl::c_all_of(product.operands(), is_widened_load)) {
    return std::nullopt;
  }
  const Expr& x = product.operand(0).operand(0);
  const Expr& y = product.operand(1).operand(0);
  if (x.dtype() != y.dtype() || target.dtype() != sum_type_for(x.dtype())) {
    return std::nullopt;
  }
  return std::pair(x, y);
}

}  // namespace

bool moves_by_one(Analyzer& analyzer, const Expr& index, const Var& var) {
  return index.is_pure() && uses(index, var) && !uses(analyzer.simplify(index - var), var);
}

MatrixProduct match_product(Analyzer& analyzer, const Stmt& nest) {
  const TileNest tiles(analyzer, nest, 3);
  const Expr c = tiles.target();
  const std::optional<std::pair<Expr, Expr>> factors = factors_of(tiles.value(), c);
  if (!factors) {
    throw differs("it stores {}", to_string(tiles.value()))
        .with_help(
            "the store must be C += cast(A) * cast(B), from float16 or bfloat16 to float32, or "
            "from int8 to int32");
  }
  const auto [m, n] = tiles.loops_of(c);
  const For* k = tiles.loop_unused_by(c);
  auto [a, b] = *factors;
  if (uses(a, n->var)) std::swap(a, b);
  return {tiles.tile(c, m, n, Scope::Kind::warp), tiles.tile(a, m, k, Scope::Kind::warp),
          tiles.tile(b, n, k, Scope::Kind::warp), tiles.guard()};
}

MatrixLoad match_load(Analyzer& analyzer, const Stmt& nest) {
  const TileNest tiles(analyzer, nest, 2);
  const Expr& from = tiles.value();
  if (from.op() != Op::load || sum_type_for(from.dtype()) == DType::none) {
    throw differs("it stores {}, which is no float16, bfloat16 or int8 element", to_string(from));
  }
  const auto [rows, columns] = tiles.loops_of(from);
  if (!uses(from.operands().back(), columns->var)) {
    throw differs("the rows of the tile are not contiguous in {}", from.buffer().name());
  }
  return {tiles.tile(tiles.target(), rows, columns, Scope::Kind::warp),
          tiles.tile(from, rows, columns, Scope::Kind::shared), tiles.guard()};
}

Tile match_fill(Analyzer& analyzer, const Stmt& nest) {
  const TileNest tiles(analyzer, nest, 2);
  if (!tiles.value().is_pure() || tiles.varies(tiles.value())) {
    throw differs("it stores {}, which is not one value for the tile", to_string(tiles.value()));
  }
  const auto [rows, columns] = tiles.loops_of(tiles.target());
  return tiles.tile(tiles.target(), rows, columns, Scope::Kind::warp);
}

}  // namespace loopwright
