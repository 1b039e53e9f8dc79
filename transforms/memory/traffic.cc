#include "transforms/memory/traffic.h"

#include <algorithm>
#include <numeric>

#include "arith/access/footprint.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "transforms/memory/spans.h"

namespace loopwright {
namespace {

/// A count gives up on exactness after this many boxes, and takes those left to be full.
constexpr int64_t kMaxCountedBoxes = 1 << 21;

/// Loops that conditions tie together.
struct Knot {
  std::vector<AccessLoop> loops;
  std::vector<Expr> conditions;
};

/// Counts the points of a knot by halving boxes until the conditions are the same throughout.
class PointCounter {
 public:
  explicit PointCounter(const Knot& knot) : knot_(knot), conditions_(knot.conditions) {}

  /// Missing unless numbers bound the loops.
  std::optional<int64_t> count() {
    int64_t volume = 1;
    for (const AccessLoop& loop : knot_.loops) {
      const Span first = span(loop.range.min);
      const Span last = span(loop.range.min + loop.range.extent - 1);
      box_.push_back({first.first, last.last});
      if (box_.back().empty()) return 0;
      if (first.first == -Span::kFar || last.last == Span::kFar ||
          __builtin_mul_overflow(volume, box_.back().size(), &volume)) {
        return std::nullopt;
      }
      if (first.size() > 1 || last.size() > 1)
        conditions_.push_back(in_range(loop.var, loop.range));
    }
    return count_box();
  }

 private:
  Span span(const Expr& expr) const {
    return span_of(expr, [&](const Expr& var) {
      for (size_t at = 0; at < box_.size(); ++at) {
        if (knot_.loops[at].var.same_as(var)) return box_[at];
      }
      return Span::anything();
    });
  }

  int64_t count_box() {
    std::optional<size_t> cut;
    for (const Expr& condition : conditions_) {
      const Span holds = span(condition);
      if (holds.last == 0) return 0;
      for (size_t at = 0; holds.first == 0 && at < cut.value_or(box_.size()); ++at) {
        if (box_[at].size() > 1 && uses(condition, knot_.loops[at].var)) cut = at;
      }
    }
    if (!cut || ++boxes_ > kMaxCountedBoxes) {
      int64_t volume = 1;
      for (const Span& side : box_) volume *= side.size();
      return volume;
    }
    const Span whole = box_[*cut];
    const int64_t middle = whole.first + whole.size() / 2;
    int64_t points = 0;
    for (const Span& half : {Span{whole.first, middle - 1}, Span{middle, whole.last}}) {
      box_[*cut] = half;
      points += count_box();
    }
    box_[*cut] = whole;
    return points;
  }

  const Knot& knot_;
  std::vector<Expr> conditions_;
  std::vector<Span> box_;
  int64_t boxes_ = 0;
};

std::vector<Knot> knots_of(const Access& access) {
  std::vector<AccessLoop> loops = access.loops;
  loops.insert(loops.end(), access.elements.begin(), access.elements.end());
  std::vector<size_t> knot_of(loops.size() + 1);  // The last is for conditions on no loop.
  std::iota(knot_of.begin(), knot_of.end(), 0);
  const auto tie = [&](const Expr& expr, size_t into) {
    for (size_t at = 0; at < loops.size(); ++at) {
      if (!uses(expr, loops[at].var)) continue;
      if (into == loops.size()) into = at;
      std::ranges::replace(knot_of, size_t{knot_of[at]}, size_t{knot_of[into]});
    }
    return into;
  };
  for (size_t at = 0; at < loops.size(); ++at) {
    tie(loops[at].range.min, at);
    tie(loops[at].range.extent, at);
  }
  std::vector<std::pair<Expr, size_t>> tied;
  for (const Expr& condition : conjuncts(all_of(access.conditions))) {
    const auto is_loop = [&](const Var& var) {
      return std::ranges::any_of(loops, [&](const AccessLoop& l) { return l.var.same_as(var); });
    };
    if (std::ranges::all_of(free_vars(condition), is_loop))
      tied.emplace_back(condition, tie(condition, loops.size()));
  }
  std::vector<Knot> knots(knot_of.size());
  for (size_t at = 0; at < loops.size(); ++at) knots[knot_of[at]].loops.push_back(loops[at]);
  for (const auto& [condition, loop] : tied) knots[knot_of[loop]].conditions.push_back(condition);
  return knots;
}

/// The product of the loops' greatest extents, in the sizes.
Expr most_points(Analyzer& analyzer, const Knot& knot) {
  Expr points = 1;
  Access outer;
  for (const AccessLoop& loop : knot.loops) {
    Expr extent = loop.range.extent;
    const auto is_used = [&](const AccessLoop& other) { return uses(extent, other.var); };
    if (std::ranges::any_of(outer.loops, is_used)) {
      outer.buffer = Buffer("extents", boolean, {Span::kFar});
      outer.indices = {extent};
      extent = hull_of(analyzer, {&outer, 1}, 0).upper;
    }
    points = points * max(extent, 0);
    outer.loops.push_back(loop);
  }
  return points;
}

bool is_handed_over(const Stmt& stmt) {
  const Block* block = stmt.as<Block>();
  return block != nullptr && (stmt.summary().flags & detail::Summary::kExtern) != 0 &&
         declared_regions(block->reads).size() == 1 && declared_regions(block->writes).size() == 1;
}

}  // namespace

Expr copied_load(const Expr& value) {
  if (value.op() == Op::load) return value;
  if (value.op() != Op::if_then_else && value.op() != Op::select) return {};
  for (const size_t side : {1, 2}) {
    if (value.operand(3 - side).op() == Op::constant) return copied_load(value.operand(side));
  }
  return {};
}

Expr count_touches(Analyzer& analyzer, const Access& access) {
  Expr points = 1;
  for (const Knot& knot : knots_of(access)) {
    const std::optional<int64_t> count = PointCounter(knot).count();
    points = points * (count ? Expr(*count) : most_points(analyzer, knot));
  }
  return analyzer.simplify(points);
}

std::vector<ScopeCopy> scope_copies(const Function& function) {
  const Views views(function.root);
  Analyzer analyzer(function);
  std::vector<ScopeCopy> copies;
  const std::vector<Access> accesses = collect_accesses(function.body(), views);
  for (const Access& read : accesses) {
    if (read.write || !read.stmt.defined()) continue;
    Buffer to;
    if (const Store* store = read.stmt.as<Store>()) {
      const Expr load = copied_load(store->value);
      if (load.defined() && views.owner(load.buffer()) == read.buffer) to = store->buffer;
    } else if (read.opaque && read.block.defined() && is_handed_over(read.block)) {
      const Block& block = *read.block.as<Block>();
      // One that takes no pointer only waits for another.
      if (has_pointer(read.block) && views.owner(block.reads->front().buffer) == read.buffer)
        to = block.writes->front().buffer;
    }
    if (!to.defined() || to.scope().plain() == read.buffer.scope().plain()) continue;
    const Expr count = count_touches(analyzer, read);
    const int bits = bits_of(read.buffer.dtype());
    copies.push_back(
        {read.buffer, views.owner(to),
         analyzer.simplify(bits % 8 == 0 ? count * (bits / 8) : ceildiv(count * bits, 8))});
  }
  return copies;
}

}  // namespace loopwright
