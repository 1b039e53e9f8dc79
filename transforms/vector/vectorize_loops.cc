#include <fmt/core.h>

#include <bit>

#include "arith/access/access.h"
#include "arith/access/facts.h"
#include "arith/simplify.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/monotone.h"
#include "transforms/loops/truncation.h"
#include "transforms/memory/layout.h"
#include "transforms/vector/borders.h"
#include "transforms/vector/lanes.h"
#include "transforms/vector/vector_reductions.h"

// A vectorized loop is cut into pieces of the machine's width. What remains is one masked piece,
// one that overlaps the last, or else smaller powers of two or, if the extent varies, scalars. A
// piece whose guards differ between lanes gets a plain version for when all hold, and a masked or a
// scalar one for otherwise. The ends of a long loop, where its clamps and tests go the other way,
// are kept out of its interior.

namespace loopwright {
namespace {

/// Up to this many pieces are written out one by one, so that a register tile has constant indices.
constexpr int64_t kMaxUnrolledPieces = 8;
/// A border is at most one piece, or this many iterations.
constexpr int kMaxBorder = 16;
/// With more lanes than this, a piece that repeats some iterations is worth its code.
constexpr int kMaxScalarTail = 8;
/// A buffer of more vectors than this cannot be held in registers.
constexpr int64_t kMaxRegisters = 32;

/// The guards and clamps of `body` that use `lane`, each as a condition that it holds in all lanes.
std::vector<Expr> all_lanes_conditions(const Body& body, const AccessLoop& lane) {
  std::vector<Var> bound;
  std::vector<Expr> guards;
  const auto add = [&](const Expr& condition) {
    for (Expr& guard : conjuncts(condition)) guards.push_back(std::move(guard));
  };
  for (const Stmt& root : body) {
    walk(root, [&](const Stmt& stmt) {
      if (const For* loop = stmt.as<For>()) bound.push_back(loop->var);
      if (const Let* let = stmt.as<Let>()) bound.push_back(let->var);
      if (const If* branch = stmt.as<If>()) add(branch->condition);
    });
    walk_exprs(root, [&](const Expr& expr) {
      if (expr.op() == Op::let) bound.push_back(Var::from(expr.operand(0)));
      if (expr.op() == Op::if_then_else) add(expr.operand(0));
      if (const std::optional<Expr> inactive = unclamped(expr, {{lane.var}})) add(*inactive);
    });
  }
  std::vector<Expr> conditions;
  for (const Expr& guard : guards) {
    if (!guard.is_pure() || !uses(guard, lane.var) || uses_any(guard, bound)) continue;
    if (std::optional<Expr> all = throughout(guard, {&lane, 1})) conditions.push_back(*all);
  }
  return conditions;
}

class Vectorizer {
 public:
  Vectorizer(const Function& function, PassContext& context)
      : context_(context), views_(function.root), analyzer_(function) {
    if (!has_masks(context.target)) return;
    walk(function.root, [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      if (store != nullptr && uses(store->value, store->buffer))
        accumulators_.insert(store->buffer);
    });
  }

  Body run(const Body& body) { return visit(body); }

 private:
  Body visit(const Body& body) {
    const size_t outer_tiles = tiles_.size();
    const Body result = flat_map(analyzer_, body, [&](const Stmt& stmt) { return visit(stmt); });
    tiles_.resize(outer_tiles);
    return masked_.empty() ? result : flat_map(result, [&](const Stmt& s) { return cleared(s); });
  }

  Body visit(const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc != nullptr && fits_on_stack(alloc->buffer)) private_.insert(alloc->buffer);
    if (alloc != nullptr && is_register_tile(alloc->buffer)) tiles_.push_back(alloc->buffer);
    if (!stmt.contains(StmtKind::loop)) return {stmt};
    if (stmt.kind() == StmtKind::branch) {
      for (const Buffer& tile : tiles_) {
        if (uses(stmt, tile)) masked_.insert(tile);
      }
    }
    const For* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::vectorized) {
      const Stmt narrow = context_.target.is_gpu() ? stmt : narrow_arithmetic(stmt);
      return visit_loop(narrow, *narrow.as<For>());
    }
    std::unordered_set<Buffer> outer;
    const bool parallel = loop != nullptr && loop->kind == LoopKind::parallel;
    if (parallel) std::swap(outer, private_);
    const Stmt result = map_bodies(stmt, [&](const Body& body) {
      const Analyzer::Frame frame(analyzer_);
      enter_body(analyzer_, stmt, body);
      return visit(body);
    });
    if (parallel) std::swap(outer, private_);
    return {result};
  }

  /// Whether the buffer accumulates several vectors, and no more than registers could hold.
  bool is_register_tile(const Buffer& buffer) const {
    if (!private_.contains(buffer) || !accumulators_.contains(buffer)) return false;
    const int64_t bytes = *buffer.shape()[0].as_int() * size_of(buffer.dtype());
    const int64_t vector = context_.target.vector_bytes();
    return bytes > vector && bytes <= kMaxRegisters * vector;
  }

  /// Masked code computes in every lane, so its buffers start as zeros. So does a register tile
  /// with guarded rows, or GCC would keep the unset ones alive through the loops of the full tiles.
  Body cleared(const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || masked_.erase(alloc->buffer) == 0) return {stmt};
    const Buffer& buffer = alloc->buffer;
    const Var at("i");
    const For fill{at, {0, buffer.shape()[0]}, {Store{buffer, {at}, constant(buffer.dtype(), 0)}}};
    Body body = {stmt};
    append(body, cut(stmt.with(fill), fill, kMaxRegisters));
    return body;
  }

  Body visit_loop(const Stmt& stmt, For loop) {
    if (!holds_vectorized_loop(loop.body) && loop.range.min.is_pure() &&
        loop.range.extent.is_pure()) {
      return cut_with_borders(stmt, loop);
    }
    remark(stmt, "it holds a vectorized loop, or reads its range from data");
    loop.kind = LoopKind::serial;
    return visit(stmt.with(std::move(loop)));
  }

  /// Whether the loop both updates and overwrites a buffer, so its first iteration must stay first.
  bool starts_a_reduction(const For& loop) const {
    const std::vector<Access> all = collect_accesses(loop.body, views_);
    return std::ranges::any_of(all, [&](const Access& update) {
      const auto moves = [&](const Expr& index) { return uses(index, loop.var); };
      const auto overwrites = [&](const Access& other) {
        return other.write && !other.reduction && other.buffer == update.buffer;
      };
      return update.reduction && std::ranges::none_of(update.indices, moves) &&
             std::ranges::any_of(all, overwrites);
    });
  }

  Body cut_with_borders(const Stmt& stmt, const For& loop) {
    const int lanes = native_lanes(loop, context_.target);
    const std::optional<int64_t> longest = analyzer_.bounds(loop.range.extent).max;
    if (context_.target.is_gpu() || loop.is_tagged() ||
        (longest && *longest / lanes <= kMaxUnrolledPieces)) {
      return cut(stmt, loop, kMaxUnrolledPieces);
    }
    Borders borders = borders_of(analyzer_, loop, std::max(lanes, kMaxBorder));
    if (loop.range.extent.as_int() || borders.first + borders.last == 0)
      return cut(stmt, loop, kMaxUnrolledPieces, borders);

    if (starts_a_reduction(loop)) return cut(stmt, loop, kMaxUnrolledPieces);

    // The lanes at the end are not known, so one scalar loop runs both borders.
    if (has_period(loop)) borders.first = (borders.first + lanes - 1) / lanes * lanes;
    const int64_t both = borders.first + borders.last;
    For interior = loop;
    interior.range = {analyzer_.simplify(loop.range.min + borders.first),
                      analyzer_.simplify(loop.range.extent - both)};
    const Stmt inner = simplify(analyzer_, {stmt.with(std::move(interior))})[0];
    Body body = cut(inner, *inner.as<For>(), kMaxUnrolledPieces);
    const Var edge = loop.var.fresh(loop.var.name() + "_edge");
    const Var at = loop.var.fresh(loop.var.name());
    const Expr skipped = select(edge < borders.first, 0, max(loop.range.extent - both, 0));
    Body border = {stmt.with(Let{at, loop.range.min + edge + skipped})};
    append(border, duplicate(substitute(loop.body, {{loop.var, at}})));
    body.push_back(stmt.with(For{edge, {0, min(loop.range.extent, both)}, std::move(border)}));
    return body;
  }

  /// The pieces that hold some of `borders` are written out, so that their lanes are constants.
  Body cut(const Stmt& stmt, const For& loop, int64_t max_unrolled, Borders borders = {}) {
    const int lanes = native_lanes(loop, context_.target);
    const std::optional<int64_t> extent = loop.range.extent.as_int();
    const Expr count = analyzer_.simplify(max(loop.range.extent, 0) / lanes);
    Body body;
    if (extent && *extent / lanes <= max_unrolled) {
      for (int64_t at = 0; at < *extent / lanes; ++at) append(body, piece(stmt, at * lanes, lanes));
    } else {
      const int64_t first = (borders.first + lanes - 1) / lanes;
      const int64_t last = extent ? *extent / lanes - (*extent - borders.last) / lanes : 0;
      for (int64_t at = 0; at < first; ++at) append(body, piece(stmt, at * lanes, lanes));
      body.push_back(loop_of_pieces(stmt, {first, count - (first + last)}, lanes));
      for (int64_t at = last; at > 0; --at) append(body, piece(stmt, (count - at) * lanes, lanes));
    }
    const Expr whole = count * lanes;
    if (const std::optional<Body> masked = masked_tail(stmt, whole, lanes)) {
      append(body, *masked);
      return body;
    }
    if (!extent) {
      const Stmt scalars =
          stmt.with(For{loop.var, {loop.range.min + whole, loop.range.extent - whole}, loop.body});
      body.push_back(lanes > kMaxScalarTail && may_repeat(stmt) && !has_period(loop)
                         ? overlapping_tail(stmt, scalars, lanes)
                         : scalars);
      return body;
    }
    if (*extent / lanes > max_unrolled &&
        std::popcount(static_cast<uint64_t>(*extent % lanes)) > 1 && may_repeat(stmt)) {
      append(body, piece(stmt, *extent - lanes, lanes));
      return body;
    }
    for (int64_t done = std::max<int64_t>(*extent, 0) / lanes * lanes; done < *extent;) {
      const auto width = static_cast<int>(std::bit_floor(static_cast<uint64_t>(*extent - done)));
      append(body, piece(stmt, done, width));
      done += width;
    }
    return body;
  }

  Stmt loop_of_pieces(const Stmt& stmt, const Range& range, int lanes) {
    const For& loop = *stmt.as<For>();
    const Var outer = loop.var.fresh(loop.var.name());
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(outer, range);
    return stmt.with(For{.var = outer,
                         .range = range,
                         .body = piece(stmt, outer * lanes, lanes),
                         .annotations = loop.annotations,
                         .marks = loop.marks});
  }

  /// Whether running an iteration of the loop again changes nothing.
  bool may_repeat(const Stmt& stmt) const {
    if (context_.target.is_gpu() || (stmt.summary().flags & ~detail::Summary::kLoad) != 0)
      return false;
    const auto effects = effects_of(stmt, views_);
    return std::none_of(effects.reads.begin(), effects.reads.end(),
                        [&](const Buffer& read) { return is_among(read, effects.writes); });
  }

  /// A last piece that ends with the loop and repeats some iterations, or `scalars` if the loop is
  /// shorter than a piece.
  Stmt overlapping_tail(const Stmt& stmt, const Stmt& scalars, int lanes) {
    const Expr& extent = stmt.as<For>()->range.extent;
    const Expr is_long = extent >= lanes;
    const Analyzer::Frame frame(analyzer_);
    analyzer_.assume(is_long);
    return stmt.with(
        If{is_long, guarded(extent % lanes != 0, piece(stmt, extent - lanes, lanes)), {scalars}});
  }

  /// The iterations of a loop that are left after `done`, as one piece, if that is the quickest
  /// way.
  std::optional<Body> masked_tail(const Stmt& stmt, const Expr& done, int lanes) {
    const For& loop = *stmt.as<For>();
    const std::optional<int64_t> extent = loop.range.extent.as_int();
    if (!has_masks(context_.target) ||
        (extent && (*extent <= 0 || *extent % lanes == 0 || lanes % *extent == 0 ||
                    touches_accumulators(stmt, lanes)))) {
      return std::nullopt;
    }
    const Var lane = loop.var.fresh("lane");
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(lane, {0, lanes});
    const Body body =
        guarded(done + lane < loop.range.extent,
                duplicate(substitute(loop.body, {{loop.var, loop.range.min + done + lane}})),
                stmt.location());
    const std::optional<VectorCode> code = attempt(simplify(analyzer_, body), lane, lanes).code;
    const auto is_slow_to_clear = [&](const Buffer& buffer) {
      return *buffer.shape()[0].as_int() > kMaxRegisters * lanes;
    };
    if (!code || !masks_natively(code->body, context_.target.vector_bytes()) ||
        std::any_of(code->masked.begin(), code->masked.end(), is_slow_to_clear)) {
      return std::nullopt;
    }
    // AVX's masked store is slower than a few short ones.
    if (extent && code->stores_in_part && context_.target.vector_bytes() < 64) return std::nullopt;
    return choose(bool_constant(true), *code, {});
  }

  /// Whether the loop touches accumulators that a masked access would force into memory: any but a
  /// single row of whole vectors.
  bool touches_accumulators(const Stmt& stmt, int lanes) const {
    const Var& var = stmt.as<For>()->var;
    bool found = false;
    const auto note = [&](const Buffer& buffer, const Expr& index) {
      if (!private_.contains(buffer) || !accumulators_.contains(buffer) || !uses(index, var))
        return;
      found = found || free_vars(index).size() > 1 || *buffer.shape()[0].as_int() % lanes != 0;
    };
    walk_exprs(stmt, [&](const Expr& expr) {
      if (expr.op() == Op::load) note(expr.buffer(), expr.operand(0));
    });
    walk(stmt, [&](const Stmt& inner) {
      if (const Store* store = inner.as<Store>()) note(store->buffer, store->indices[0]);
    });
    return found;
  }

  /// The `lanes` iterations of a loop that start `skip` after its first.
  Body piece(const Stmt& stmt, const Expr& skip, int lanes) {
    const For& loop = *stmt.as<For>();
    if (lanes == 1) return duplicate(substitute(loop.body, {{loop.var, loop.range.min + skip}}));
    const AccessLoop lane = {loop.var.fresh("lane"), {0, lanes}};
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(lane.var, lane.range);
    Body body =
        simplify(analyzer_,
                 duplicate(substitute(loop.body, {{loop.var, loop.range.min + skip + lane.var}})));
    if (context_.target.is_gpu()) body = with_uniform_tests(body, lane.var);

    const std::vector<Expr> conditions = all_lanes_conditions(body, lane);
    const VectorAttempt general = attempt(body, lane.var, lanes);
    if (general.code && general.code->condition.is_constant(1) && conditions.empty())
      return choose(general.code->condition, *general.code, {});
    const bool is_masked = general.code && has_masks(context_.target) &&
                           masks_natively(general.code->body, context_.target.vector_bytes());
    Body scalar = scalar_loop(stmt, lane, body);

    const Expr full = analyzer_.simplify(all_of(conditions));
    const bool stays_in_registers =
        general.code && !general.code->masked.empty() && !general.code->stores_in_part;
    if (!full.as_int() && !stays_in_registers) {
      const Analyzer::Frame inner(analyzer_);
      analyzer_.assume(full);
      const VectorAttempt plain = attempt(simplify(analyzer_, duplicate(body)), lane.var, lanes);
      if (plain.code) {
        return choose(full, *plain.code,
                      is_masked ? choose(bool_constant(true), *general.code, {}) : scalar);
      }
    }
    if (general.code) return choose(bool_constant(true), *general.code, scalar);
    // A piece that is never full is the edge of a tile, and no news.
    if (conditions.empty() || !full.is_constant(0)) remark(stmt, general.obstacle);
    return scalar;
  }

  /// Where a size is a multiple of the lanes, a test against it comes out the same in all of them.
  Body with_uniform_tests(const Body& body, const Var& lane) {
    const auto at_first_lane = [&](const Expr& test) {
      if (op_info(test.op()).group != OpClass::comparison || !test.is_pure() || !uses(test, lane)) {
        return test;
      }
      const Expr first = substitute(test, {{lane, 0}});
      return analyzer_.proves((!test || first) && (test || !first)) ? first : test;
    };
    return flat_map(body,
                    [&](const Stmt& stmt) { return Body{rewrite_exprs(stmt, at_first_lane)}; });
  }

  VectorAttempt attempt(const Body& body, const Var& lane, int lanes) {
    return vectorize_lanes(
        {analyzer_, views_, context_.target.is_gpu(), context_.target.vector_bytes(), private_},
        body, lane, lanes);
  }

  Body choose(const Expr& where, const VectorCode& code, const Body& otherwise) {
    masked_.insert(code.masked.begin(), code.masked.end());
    const Expr condition = where && code.condition;
    if (condition.is_constant(1)) return code.body;
    if (otherwise.empty()) return guarded(condition, code.body);
    return {otherwise[0].with(If{condition, code.body, duplicate(otherwise)})};
  }

  /// On a GPU it is unrolled, or the local buffers that it indexes could not be registers.
  Body scalar_loop(const Stmt& stmt, const AccessLoop& lane, const Body& body) {
    if (context_.target.is_gpu()) {
      return {stmt.with(For{lane.var, lane.range, body, LoopKind::unrolled})};
    }
    const Stmt loop = stmt.with(For{lane.var, lane.range, body});
    const std::vector<Buffer> written = effects_of(loop, views_).writes;
    Body result;
    const Stmt reading_copies = rewrite_exprs(loop, [&](const Expr& expr) {
      const bool unchanged = expr.op() == Op::load && !is_among(expr.buffer(), written);
      return unchanged ? from_copy(expr, lane, loop, result) : expr;
    });
    result.push_back(reading_copies);
    return result;
  }

  /// One index that varies would keep a whole register tile in memory. So a scalar loop reads its
  /// lanes from a copy of one vector, which is added to `before`.
  Expr from_copy(const Expr& load, const AccessLoop& lane, const Stmt& loop, Body& before) {
    const Buffer& tile = load.buffer();
    const Expr& index = load.operand(0);
    const Expr first = substitute(index, {{lane.var, 0}});
    const std::vector<Var> vars = free_vars(index);
    const std::vector<Var> outer = free_vars(loop);
    const auto is_known = [&](const Var& var) {
      return var.same_as(lane.var) || uses_any(var, outer);
    };
    if (!private_.contains(tile) || !index.is_pure() ||
        !std::all_of(vars.begin(), vars.end(), is_known) ||
        !analyzer_.proves(index == first + lane.var && in_range(index, {0, tile.shape()[0]}))) {
      return load;
    }
    const auto lanes = static_cast<int>(*lane.range.extent.as_int());
    const Buffer copy(tile.name() + "_lanes", tile.dtype(), {lanes}, "local");
    before.push_back(loop.with(Alloc{copy}));
    before.push_back(loop.with(Store{copy, {ramp(0, 1, lanes)}, tile(ramp(first, 1, lanes))}));
    return copy(lane.var);
  }

  void remark(const Stmt& stmt, std::string_view obstacle) {
    context_.remark(fmt::format("vectorized loop {} runs as scalar code: {}",
                                stmt.as<For>()->var.name(), obstacle),
                    stmt.location());
  }

  PassContext& context_;
  Views views_;
  Analyzer analyzer_;
  std::unordered_set<Buffer> private_;
  std::unordered_set<Buffer> masked_;
  std::unordered_set<Buffer> accumulators_;
  std::vector<Buffer> tiles_;  ///< The register tiles that are in scope.
};

}  // namespace

Function vectorize_loops(const Function& function, PassContext& context) {
  if (!holds_vectorized_loop(function.body())) return function;
  const Function flat = is_flat(function) ? function : flatten_buffers(function, context);
  return flat.with_body(Vectorizer(flat, context).run(flat.body()));
}

}  // namespace loopwright
