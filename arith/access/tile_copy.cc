// TMA fills a box of shared memory from a tensor, with zeros where the box leaves the tensor. So
//
//     for r, c: if guard: S[r, c] = G[r0 + r, c0 + c] if taken else 0
//
// matches if `taken` holds wherever the element is in G. Where it holds the element is in G, or the
// program would read out of bounds. What the guard leaves out of S has no value, and may get any.

#include "arith/access/tile_copy.h"

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include "arith/access/facts.h"
#include "arith/access/warp_tiles.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

constexpr size_t kMaxMapRank = 5;
/// Each row of a tensor and of a box starts at a multiple of this.
constexpr int kRowAlignment = 16;
/// The narrowest swizzle.
constexpr int kLeastRowBytes = 32;
/// Coordinates have 32 bits, and strides 40 in bytes.
constexpr int64_t kMaxMapExtent = int64_t{1} << 30;
constexpr int64_t kMaxMapStride = int64_t{1} << 36;

template <class... Args>
Error no_copy(fmt::format_string<Args...> text, Args&&... args) {
  return Error(ErrorCode::refused, fmt::format(text, std::forward<Args>(args)...));
}

class CopyMatcher {
 public:
  CopyMatcher(Analyzer& analyzer, const Stmt& nest) : analyzer_(analyzer), nest_(nest) {}

  TileCopy match() {
    TileCopy copy = {.fetch = match_elements()};
    const int unit = kRowAlignment / size_of(copy.fetch.from.dtype());
    std::vector<TensorAxis>& axes = copy.fetch.axes;
    // Before compaction only the first of these is where the box will start.
    for (const Expr& start : {first_column_, axes.back().tile}) {
      if (analyzer_.proves(start % unit == 0)) continue;
      throw no_copy("the tile starts at column {}, which is no multiple of {} bytes",
                    to_string(start), kRowAlignment);
    }
    require(axes.back().stride == 1);
    for (size_t at = 0; at < axes.size(); ++at) {
      require(axes[at].extent >= 1);
      require(axes[at].extent <= kMaxMapExtent);
      if (at + 1 == axes.size()) break;
      require(axes[at].stride % unit == 0);
      if (!identical(axes[at].stride, axes[at + 1].extent))
        require(axes[at].stride <= kMaxMapStride);
      if (!copy.fetch.from.info().strides.empty())
        require(axes[at].stride >= axes[at + 1].stride * axes[at + 1].extent);
    }
    copy.condition = all_of(conditions_);
    const Analyzer::Frame frame(analyzer_);
    analyzer_.assume(copy.condition);
    for (TensorAxis& axis : axes) {
      // A box that starts further out lies outside the tensor too.
      if (!analyzer_.proves(axis.tile <= 3 * kMaxMapExtent / 2))
        axis.tile = min(axis.tile, kMaxMapExtent);
      if (!analyzer_.proves(axis.tile >= -kMaxMapExtent))
        axis.tile = max(axis.tile, -kMaxMapExtent);
    }
    return copy;
  }

 private:
  void require(const Expr& condition) {
    if (analyzer_.proves(condition)) return;
    if (analyzer_.proves(!condition)) {
      throw no_copy("no tensor map describes {}", source_.buffer().name())
          .with_help("its rows must be contiguous, and a multiple of 16 bytes apart");
    }
    conditions_.push_back(condition);
  }

  const Store& enter_loops() {
    const Stmt* stmt = &nest_;
    while (stmt->kind() != StmtKind::store) {
      const For* loop = stmt->as<For>();
      const If* branch = stmt->as<If>();
      const Body* body = nullptr;
      if (loop != nullptr && loop->thread == Thread::none) {
        loops_.push_back(loop);
        body = &loop->body;
      } else if (branch != nullptr && branch->else_body.empty() && branch->condition.is_pure()) {
        body = &branch->then_body;
      }
      if (body == nullptr || body->size() != 1)
        throw no_copy("it is not a nest of unbound loops around one store");
      enter_body(analyzer_, *stmt, *body);
      stmt = &body->front();
    }
    if (loops_.size() != 2) throw no_copy("it has {} loops, not 2", loops_.size());
    return *stmt->as<Store>();
  }

  bool varies(const Expr& expr) const {
    return absl::c_any_of(loops_, [&](const For* loop) { return uses(expr, loop->var); });
  }

  /// The loop that runs along an index of the tile.
  const For& loop_along(const Expr& index, int64_t unit, int64_t most) const {
    const auto found = absl::c_find_if(
        loops_, [&](const For* loop) { return moves_by_one(analyzer_, index, loop->var); });
    if (found == loops_.end())
      throw no_copy("it does not fill the last two dimensions of a buffer");
    const int64_t extent = (*found)->range.extent.as_int().value_or(0);
    if (extent > 0 && extent % unit == 0 && extent <= most) return **found;
    throw no_copy("loop {} has {} iterations, not a multiple of {} up to {}", (*found)->var.name(),
                  to_string((*found)->range.extent), unit, most);
  }

  /// Sets source_, and returns where it is read.
  Expr find_source(const Store& store) {
    Expr taken = bool_constant(true);
    source_ = store.value;
    while (source_.op() == Op::if_then_else && source_.operand(0).is_pure() &&
           identical(source_.operand(2), constant(source_.dtype(), 0))) {
      taken = taken && source_.operand(0);
      source_ = Expr(source_.operand(1));
    }
    const auto is_pure = [](const Expr& index) { return index.is_pure(); };
    if (source_.op() != Op::load || !absl::c_all_of(source_.operands(), is_pure) ||
        is_packed(source_.dtype()) || source_.type().lanes != 1) {
      throw no_copy("it stores {}, which is no element of a tensor, or zero outside it",
                    to_string(store.value));
    }
    const BufferInfo& info = source_.buffer().info();
    if (info.scope.kind() != Scope::Kind::global || !info.stride_alignments.empty() ||
        info.swizzle.bits != 0) {
      throw no_copy("{} is no plain buffer in global memory", info.name);
    }
    if (store.buffer.scope().kind() != Scope::Kind::shared || store.buffer.rank() < 2)
      throw no_copy("{} is no matrix in shared memory", store.buffer.name());
    return taken;
  }

  /// With the source's indices in the place of the tile. Neighbours that one loop runs through are
  /// joined, and those of one element are left out.
  std::vector<TensorAxis> source_axes() const {
    const Buffer& buffer = source_.buffer();
    const std::vector<Expr> strides = buffer.strides();
    std::vector<TensorAxis> axes;
    for (size_t at = 0; at < buffer.rank(); ++at) {
      const TensorAxis axis = {buffer.shape()[at], fold(strides[at]), source_.operand(at)};
      if (axis.extent.is_constant(1) && !varies(axis.tile)) continue;
      const auto runs_through = [&](const For* loop) {
        return !axes.empty() && uses(axes.back().tile, loop->var) && uses(axis.tile, loop->var);
      };
      if (absl::c_any_of(loops_, runs_through) &&
          analyzer_.proves(axes.back().stride == axis.stride * axis.extent)) {
        axes.back() = {axes.back().extent * axis.extent, axis.stride,
                       analyzer_.simplify(axes.back().tile * axis.extent + axis.tile)};
      } else {
        axes.push_back(axis);
      }
    }
    return axes;
  }

  TileFetch match_elements() {
    const Analyzer::Frame frame(analyzer_);
    const Store& store = enter_loops();
    const Expr taken = find_source(store);
    const Expr& row = store.indices.end()[-2];
    const Expr& column = store.indices.back();
    const Var& down = loop_along(row, TileLayout::kCoreRows, kMaxBoxSide).var;
    const For& across =
        loop_along(column, kLeastRowBytes / size_of(source_.dtype()), 4 * kMaxBoxSide);

    TileFetch fetch = {store.buffer, source_.buffer(), source_axes()};
    std::vector<TensorAxis>& axes = fetch.axes;
    if (axes.size() > kMaxMapRank)
      throw no_copy("{} has over {} dimensions", fetch.from.name(), kMaxMapRank);
    Expr inside = bool_constant(true);
    for (const TensorAxis& axis : axes) inside = inside && in_range(axis.tile, {0, axis.extent});
    if (!analyzer_.proves(!inside || taken))
      throw no_copy("it stores zeros inside {} too, unless {}", fetch.from.name(),
                    to_string(taken));

    const auto moves_down = [&](const TensorAxis& axis) { return uses(axis.tile, down); };
    fetch.rows = absl::c_find_if(axes, moves_down) - axes.begin();
    if (fetch.rows + 1 < axes.size()) {
      axes[fetch.rows].tile = analyzer_.simplify(axes[fetch.rows].tile - row);
      axes.back().tile = analyzer_.simplify(axes.back().tile - column);
    }
    const auto moves = [&](const TensorAxis& axis) { return varies(axis.tile); };
    if (fetch.rows + 1 >= axes.size() || absl::c_any_of(axes, moves))
      throw no_copy("{} does not run over a tile as its copy does", to_string(source_));
    first_column_ =
        analyzer_.simplify(axes.back().tile + substitute(column, {{across.var, across.range.min}}));
    return fetch;
  }

  Analyzer& analyzer_;
  const Stmt& nest_;
  std::vector<const For*> loops_;
  Expr source_;
  Expr first_column_;
  std::vector<Expr> conditions_;
};

}  // namespace

TileCopy match_tile_copy(Analyzer& analyzer, const Stmt& nest) {
  return CopyMatcher(analyzer, nest).match();
}

}  // namespace loopwright
