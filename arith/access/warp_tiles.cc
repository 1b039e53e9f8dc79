#include "arith/access/warp_tiles.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "arith/simplifier/exact_types.h"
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

  Tile tile(const Expr& element, const For* rows, const For* columns, const TileLayout& layout,
            Scope::Kind scope = Scope::Kind::warp) const {
    const Buffer& buffer = element.buffer();
    if (buffer.scope().kind() != scope) {
      throw differs("{} has scope \"{}\", not \"{}\"", buffer.name(), buffer.scope().name(),
                    scope == Scope::Kind::warp ? "warp" : "shared");
    }
    Tile tile{buffer, {element.operands().begin(), element.operands().end()}, {}, layout};
    tile.plane = {span(tile, element, *rows, layout.rows),
                  span(tile, element, *columns, layout.columns)};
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

/// The loads x and y of `target + x * y`, with any conversions that keep their values.
std::optional<std::array<Expr, 2>> factors_of(Analyzer& analyzer, const Expr& value,
                                              const Expr& target) {
  if (value.op() != Op::add) return std::nullopt;
  const size_t sum = identical(value.operand(0), target) ? 0 : 1;
  std::optional<std::array<Expr, 2>> factors = exact_factors(analyzer, value.operand(1 - sum));
  if (!identical(value.operand(sum), target) || !factors) return std::nullopt;
  for (Expr& factor : *factors) {
    factor = without_exact_casts(analyzer, factor);
    if (factor.op() != Op::load) return std::nullopt;
  }
  return factors;
}

/// The extent of a loop that has whole tiles of `unit`.
int whole_tiles(const For& loop, int unit, int most) {
  const int64_t extent = loop.range.extent.as_int().value_or(0);
  if (extent > 0 && extent <= most && extent % unit == 0) return static_cast<int>(extent);
  throw differs("loop {} has {} iterations, not a multiple of {} up to {}", loop.var.name(),
                to_string(loop.range.extent), unit, most);
}

/// `tile` is in shared memory, with `k` along its columns.
void check_group_operand(const Tile& tile, const IntrinsicInfo::GroupProduct& product) {
  const size_t last = tile.buffer.rank() - 1;
  if (std::min(tile.plane.rows, tile.plane.columns) + 1 != last)
    throw differs("the tile is not in the last two dimensions of {}", tile.buffer.name());
  if (tile.plane.columns != last && !product.can_transpose) {
    throw differs("{} is not contiguous along the sum, which {} must be", tile.buffer.name(),
                  to_string(tile.buffer.dtype()));
  }
}

std::vector<const IntrinsicInfo*> products_where(
    Callback<bool(const IntrinsicInfo::Product&)> fits) {
  std::vector<const IntrinsicInfo*> rows;
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (row.product && fits(*row.product)) rows.push_back(&row);
  }
  return rows;
}

/// As "a, b or c": what `describe` says of each product, once.
std::string each_product(Callback<std::string(const IntrinsicInfo::Product&)> describe) {
  std::vector<std::string> texts;
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (row.product && !absl::c_linear_search(texts, describe(*row.product)))
      texts.push_back(describe(*row.product));
  }
  return absl::StrJoin(texts.begin(), texts.end() - 1, ", ") + " or " + texts.back();
}

/// What `match` gives for the first candidate that it does not refuse, of which there is some.
template <class Candidate, class Match>
auto first_match(const std::vector<Candidate>& candidates, const Match& match) {
  std::exception_ptr first;
  for (const Candidate& candidate : candidates) {
    try {
      return match(candidate);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::refused) throw;
      if (!first) first = std::current_exception();
    }
  }
  std::rethrow_exception(first);
}

}  // namespace

bool moves_by_one(Analyzer& analyzer, const Expr& index, const Var& var) {
  return index.is_pure() && uses(index, var) && !uses(analyzer.simplify(index - var), var);
}

MatrixProduct match_product(Analyzer& analyzer, const Stmt& nest) {
  const TileNest tiles(analyzer, nest, 3);
  const Expr c = tiles.target();
  const For* m = nullptr;
  const For* n = nullptr;
  std::tie(m, n) = tiles.loops_of(c);
  const std::optional<std::array<Expr, 2>> factors = factors_of(analyzer, tiles.value(), c);
  Expr a = factors ? (*factors)[0] : Expr();
  Expr b = factors ? (*factors)[1] : Expr();
  if (factors && uses(a, n->var)) std::swap(a, b);
  const std::vector<const IntrinsicInfo*> rows =
      products_where([&](const IntrinsicInfo::Product& product) {
        return factors && product.c.dtype == c.dtype() && product.a.dtype == a.dtype() &&
               product.b.dtype == b.dtype();
      });
  if (rows.empty()) {
    throw differs("it stores {}", to_string(tiles.value()))
        .with_help("the store must be C += cast(A) * cast(B), " +
                   each_product([](const IntrinsicInfo::Product& product) {
                     return fmt::format("{} by {} into {}", to_string(product.a.dtype),
                                        to_string(product.b.dtype), to_string(product.c.dtype));
                   }));
  }
  const For* k = tiles.loop_unused_by(c);
  return first_match(rows, [&](const IntrinsicInfo* row) {
    return MatrixProduct{row, tiles.tile(c, m, n, row->product->c),
                         tiles.tile(a, m, k, row->product->a), tiles.tile(b, n, k, row->product->b),
                         tiles.guard()};
  });
}

GroupMatrixProduct match_group_product(Analyzer& analyzer, const Stmt& nest) {
  using GroupProduct = IntrinsicInfo::GroupProduct;
  constexpr int kMaxDepth = 512;
  const TileNest tiles(analyzer, nest, 3);
  const Expr c = tiles.target();
  const auto [m, n] = tiles.loops_of(c);
  const std::optional<std::array<Expr, 2>> factors = factors_of(analyzer, tiles.value(), c);
  Expr a = factors ? (*factors)[0] : Expr();
  Expr b = factors ? (*factors)[1] : Expr();
  if (factors && uses(a, n->var)) std::swap(a, b);
  const std::span<const IntrinsicInfo> all = all_intrinsics();
  const auto row = absl::c_find_if(all, [&](const IntrinsicInfo& one) {
    return factors && one.group_product && one.group_product->c.dtype == c.dtype() &&
           one.group_product->a.dtype == a.dtype() && one.group_product->b == b.dtype();
  });
  if (row == all.end()) {
    throw differs("it stores {}", to_string(tiles.value()))
        .with_help(
            "the store must be C += cast(A) * cast(B) into float32, of two float16, two bfloat16 "
            "or two float8");
  }
  const GroupProduct& product = *row->group_product;
  const For* k = tiles.loop_unused_by(c);
  const int columns = whole_tiles(*n, product.c.columns, GroupProduct::kMaxColumns);
  const int depth = whole_tiles(*k, product.a.columns, kMaxDepth);
  const bool holds_a = a.buffer().scope().kind() == Scope::Kind::warp;
  GroupMatrixProduct found = {
      {&*row, tiles.tile(c, m, n, {.rows = product.c.rows, .columns = columns}),
       tiles.tile(a, m, k, {.rows = product.a.rows, .columns = depth},
                  holds_a ? Scope::Kind::warp : Scope::Kind::shared),
       tiles.tile(b, n, k, {.rows = columns, .columns = depth}, Scope::Kind::shared),
       tiles.guard()},
      columns,
      depth};
  found.c.layout = product.c;
  found.a.layout = found.b.layout = product.a;
  if (!holds_a) check_group_operand(found.a, product);
  check_group_operand(found.b, product);
  return found;
}

MatrixLoad match_load(Analyzer& analyzer, const Stmt& nest) {
  const TileNest tiles(analyzer, nest, 2);
  const Expr& from = tiles.value();
  const auto is_operand = [&](const IntrinsicInfo::Product& product) {
    return product.a.dtype == from.dtype();
  };
  if (from.op() != Op::load || products_where(is_operand).empty()) {
    throw differs("it stores {}, which is no {} element", to_string(from),
                  each_product([](const IntrinsicInfo::Product& product) {
                    return std::string(to_string(product.a.dtype));
                  }));
  }
  const std::pair<const For*, const For*> loops = tiles.loops_of(from);
  if (!uses(from.operands().back(), loops.second->var)) {
    throw differs("the rows of the tile are not contiguous in {}", from.buffer().name());
  }
  std::vector<const IntrinsicInfo*> rows;
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (row.kind == IntrinsicKind::matrix_load) rows.push_back(&row);
  }
  return first_match(rows, [&](const IntrinsicInfo* row) {
    const TileLayout layout = row->transfer->tile_of(from.dtype());
    return MatrixLoad{row, tiles.tile(tiles.target(), loops.first, loops.second, layout),
                      tiles.tile(from, loops.first, loops.second, layout, row->transfer->from),
                      tiles.guard()};
  });
}

Tile match_fill(Analyzer& analyzer, const Stmt& nest) {
  const TileNest tiles(analyzer, nest, 2);
  if (!tiles.value().is_pure() || tiles.varies(tiles.value())) {
    throw differs("it stores {}, which is not one value for the tile", to_string(tiles.value()));
  }
  const Expr target = tiles.target();
  // A type that no product takes is filled in the tiles of sums.
  std::vector<TileLayout> own;
  std::vector<TileLayout> sums;
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (!row.product) continue;
    sums.push_back(row.product->c);
    for (const TileLayout& layout : {row.product->c, row.product->a, row.product->b}) {
      if (layout.dtype == target.dtype()) own.push_back(layout);
    }
  }
  const std::pair<const For*, const For*> loops = tiles.loops_of(target);
  return first_match(own.empty() ? sums : own, [&](const TileLayout& layout) {
    return tiles.tile(target, loops.first, loops.second, layout);
  });
}

}  // namespace loopwright
