#include "auto/analysis/pattern.h"

#include <algorithm>
#include <unordered_set>

#include "arith/access/dependence.h"
#include "arith/analyzer.h"
#include "auto/analysis/contraction.h"
#include "auto/analysis/steps.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"

namespace loopwright::automatic {
namespace {

/// Sizes and their products stop here, which leaves room to multiply by bytes and tiles.
constexpr int64_t kHuge = int64_t{1} << 40;
constexpr int kDivisionCost = 4;
constexpr int kFunctionCost = 12;
/// A pace is measured over this many steps.
constexpr int64_t kPaceSteps = 8;
constexpr size_t kMaxAxes = 32;

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kHuge : std::clamp(product, -kHuge, kHuge);
}

/// What `seen` has is computed once.
int cost_of(const Expr& expr, std::unordered_set<Expr>& seen) {
  if (expr.op() == Op::load || expr.operands().empty() || !seen.insert(expr).second) return 0;
  int cost = cost_of_operator(expr);
  for (const Expr& operand : expr.operands()) cost += cost_of(operand, seen);
  return cost;
}

bool same_element(const Operand& operand, const Expr& load) {
  return load.op() == Op::load && operand.buffer == load.buffer() &&
         std::equal(operand.indices.begin(), operand.indices.end(), load.operands().begin(),
                    identical);
}

const Operand* find_element(const std::vector<Operand>& operands, const Expr& load) {
  for (const Operand& operand : operands) {
    if (same_element(operand, load)) return &operand;
  }
  return nullptr;
}

/// Fills in the operands of a pattern whose axes are known.
class OperandReader {
 public:
  OperandReader(Pattern& pattern, const Function& function, const Sizes& hints)
      : pattern_(pattern), function_(function), views_(function.root), hints_(hints) {}

  /// False unless the body is only stores and lets, with no call.
  bool read(const Body& body) {
    for (const Stmt& stmt : body) {
      if (const Store* store = stmt.as<Store>()) {
        pattern_.outputs.push_back(operand(store->buffer, store->indices));
      } else if (stmt.kind() != StmtKind::let) {
        return false;
      }
    }
    std::unordered_set<Expr> seen;
    for (const Stmt& stmt : body) {
      const Expr& value = stmt.as<Let>() ? stmt.as<Let>()->value : stmt.as<Store>()->value;
      if ((value.summary().flags & ~(detail::Summary::kLoad | detail::Summary::kCheck)) != 0)
        return false;
      read_loads(value, false);
      pattern_.cost += cost_of(value, seen);
    }
    pattern_.updates = body;
    return !pattern_.outputs.empty();
  }

 private:
  void read_loads(const Expr& expr, bool conditional) {
    if (expr.op() == Op::load && find_element(pattern_.outputs, expr) == nullptr &&
        find_element(pattern_.inputs, expr) == nullptr) {
      pattern_.inputs.push_back(operand(expr.buffer(), expr.operands()));
      pattern_.inputs.back().conditional = conditional;
    }
    for (size_t at = 0; at < expr.operands().size(); ++at) {
      read_loads(expr.operand(at), conditional || (expr.op() == Op::if_then_else && at > 0));
    }
  }

  Operand operand(const Buffer& buffer, std::span<const Expr> indices) {
    Operand result{.buffer = buffer, .indices = {indices.begin(), indices.end()}};
    const std::vector<Expr> strides = buffer.strides();
    for (const Axis& axis : pattern_.axes) {
      const int64_t stride = stride_along(axis.var, indices, strides);
      result.paces.push_back(stride == kIrregular
                                 ? pace_along(result.paces.size(), indices, strides)
                                 : static_cast<double>(stride));
      result.strides.push_back(stride);
    }
    const Buffer& owner = views_.owner(buffer);
    if (function_.is_given(owner)) {
      result.source =
          function_.is_param(owner) ? Operand::Source::parameter : Operand::Source::constant;
    }
    return result;
  }

  double pace_along(size_t axis, std::span<const Expr> indices, std::span<const Expr> strides) {
    const std::vector<int64_t> first = middle_of(pattern_);
    const int64_t steps = std::clamp<int64_t>(pattern_.axes[axis].size - 2, 1, kPaceSteps);
    double total = 0;
    for (size_t at = 0; at < indices.size(); ++at) {
      if (!uses(indices[at], pattern_.axes[axis].var)) continue;
      for (const int64_t step : {int64_t{0}, steps}) {
        std::vector<int64_t> point = first;
        point[axis] += step;
        const std::optional<int64_t> value = index_at(pattern_, indices[at], point, hints_);
        if (!value) return INFINITY;
        total += (step == 0 ? -1 : 1) * static_cast<double>(*value) *
                 static_cast<double>(estimate(strides[at], hints_));
      }
    }
    return total / static_cast<double>(steps);
  }

  int64_t stride_along(const Var& var, std::span<const Expr> indices,
                       std::span<const Expr> strides) {
    int64_t total = 0;
    bool used = false;
    for (size_t at = 0; at < indices.size(); ++at) {
      if (!uses(indices[at], var)) continue;
      const std::optional<int64_t> step =
          indices[at].same_as(var)
              ? 1
              : analyzer_.simplify(substitute(indices[at], {{var, var + 1}}) - indices[at])
                    .as_int();
      if (!step) return kIrregular;
      total += saturating_product(*step, estimate(strides[at], hints_));
      used = true;
    }
    return used && total == 0 ? kIrregular : total;
  }

  Pattern& pattern_;
  const Function& function_;
  Views views_;
  const Sizes& hints_;
  Analyzer analyzer_;
};

/// The block's statements, inside the guard that rfactor may put around a reduction of several
/// values.
const Body& updates_of(const Block& block) {
  const If* guard = block.body.size() == 1 ? block.body.front().as<If>() : nullptr;
  const bool is_ragged = guard != nullptr && block.init.size() > 1 && guard->then_body.size() > 1 &&
                         guard->else_body.empty() && guard->condition.is_pure();
  return is_ragged ? guard->then_body : block.body;
}

/// False if a loop is already scheduled.
bool read_axes(Pattern& pattern, std::span<const Stmt> nest, const Sizes& hints) {
  const Block& block = block_at(nest);
  for (const Stmt& stmt : nest.first(nest.size() - 1)) {
    const For& loop = *stmt.as<For>();
    if (loop.kind != LoopKind::serial) return false;
    const auto iter = std::find_if(block.iters.begin(), block.iters.end(),
                                   [&](const BlockIter& it) { return uses(it.binding, loop.var); });
    pattern.axes.push_back(
        {.var = iter == block.iters.end() ? loop.var : iter->var,
         .extent = loop.range.extent,
         .size = estimate(loop.range.extent, hints),
         .reduces = iter != block.iters.end() && iter->kind == IterKind::reduce});
  }
  return true;
}

/// Labels may be missing, so an axis of several points reduces exactly if no output follows it.
void mark_reduced_axes(Pattern& pattern) {
  for (size_t at = 0; at < pattern.axes.size(); ++at) {
    if (pattern.axes[at].extent.is_constant(1)) continue;
    pattern.axes[at].reduces = std::none_of(pattern.outputs.begin(), pattern.outputs.end(),
                                            [&](const Operand& out) { return out.uses(at); });
  }
}

/// `path` leads from the function's root to the pattern's block.
bool scatters(const Function& function, const Pattern& pattern, std::span<const Stmt> path) {
  const auto is_plain = [](const Operand& output) {
    return std::all_of(output.indices.begin(), output.indices.end(), [](const Expr& index) {
      return index.operands().empty() && index.is_pure();
    });
  };
  if (std::all_of(pattern.outputs.begin(), pattern.outputs.end(), is_plain)) return false;
  const std::vector<size_t> spatial = pattern.spatial_axes();
  return std::any_of(spatial.begin(), spatial.end(), [&](size_t axis) {
    return carried_conflict(function, path.first(path.size() - pattern.axes.size() + axis))
        .has_value();
  });
}

Kind spatial_kind(const Pattern& pattern) {
  const std::optional<size_t> along = pattern.contiguous_axis(pattern.output());
  Kind kind = Kind::elementwise;
  for (const Operand& input : pattern.inputs) {
    const std::optional<size_t> own = pattern.contiguous_axis(input);
    if (along && own && own != along && input.uses(*along)) kind = Kind::transpose;
    for (const Operand& other : pattern.inputs) {
      if (&other != &input && other.buffer == input.buffer && other.strides == input.strides) {
        return Kind::stencil;
      }
    }
  }
  return kind;
}

std::vector<size_t> axes_where(const Pattern& pattern, bool reduces) {
  std::vector<size_t> found;
  for (size_t at = 0; at < pattern.axes.size(); ++at) {
    if (pattern.axes[at].reduces == reduces) found.push_back(at);
  }
  return found;
}

}  // namespace

int64_t Pattern::points() const {
  return saturating_product(points(spatial_axes()), points(reduced_axes()));
}

int64_t Pattern::points(std::span<const size_t> some_axes) const {
  int64_t product = 1;
  for (const size_t axis : some_axes) product = saturating_product(product, axes[axis].size);
  return product;
}

std::vector<size_t> Pattern::spatial_axes() const { return axes_where(*this, false); }

std::vector<size_t> Pattern::reduced_axes() const { return axes_where(*this, true); }

std::optional<size_t> Pattern::contiguous_axis(const Operand& operand) const {
  std::optional<size_t> found;
  for (size_t at = 0; at < axes.size(); ++at) {
    if (operand.paces[at] != 0 && operand.is_in_line(at) && axes[at].size > 1 &&
        (!found || axes[at].size >= axes[*found].size)) {
      found = at;
    }
  }
  return found;
}

int64_t Pattern::reads_per_element(const Buffer& buffer) const {
  int64_t reads = 0;
  for (const Operand& input : inputs) {
    if (input.buffer != buffer) continue;
    // The points, over the places that they reach: in each dimension, about its longest axis.
    int64_t places = 1;
    for (const Expr& index : input.indices) {
      int64_t longest = 1;
      for (const Axis& axis : axes) {
        if (uses(index, axis.var)) longest = std::max(longest, axis.size);
      }
      places = saturating_product(places, longest);
    }
    reads += std::max<int64_t>(1, points() / places);
  }
  return reads;
}

const Operand* Pattern::input_of(const Expr& load) const { return find_element(inputs, load); }

bool Pattern::slides(const Operand& operand) const {
  return std::any_of(operand.indices.begin(), operand.indices.end(), [&](const Expr& index) {
    bool spatial = false;
    bool reduced = false;
    for (const Axis& axis : axes) (axis.reduces ? reduced : spatial) |= uses(index, axis.var);
    return spatial && reduced;
  });
}

bool Pattern::continues(size_t outer, size_t inner) const {
  const auto is_seamless = [&](const Operand& operand) {
    return operand.strides[inner] != kIrregular &&
           operand.strides[outer] == saturating_product(operand.strides[inner], axes[inner].size);
  };
  return axes[inner].is_constant() && std::all_of(outputs.begin(), outputs.end(), is_seamless) &&
         std::all_of(inputs.begin(), inputs.end(), is_seamless);
}

std::optional<int64_t> index_at(const Pattern& pattern, const Expr& index,
                                std::span<const int64_t> point, const Sizes& hints) {
  if (!index.is_pure()) return std::nullopt;
  Substitution values;
  for (const Var& var : free_vars(index)) {
    if (var.dtype() != DType::index) return std::nullopt;
    const auto axis = std::find_if(pattern.axes.begin(), pattern.axes.end(),
                                   [&](const Axis& one) { return one.var.same_as(var); });
    values.emplace_back(var, axis == pattern.axes.end() ? estimate(var, hints)
                                                        : point[axis - pattern.axes.begin()]);
  }
  try {
    return substitute(index, values).as_int();
  } catch (const Error&) {
    return std::nullopt;  // Folding overflowed.
  }
}

std::vector<int64_t> middle_of(const Pattern& pattern) {
  std::vector<int64_t> point;
  for (const Axis& axis : pattern.axes)
    point.push_back(axis.size < 4 * kPaceSteps ? 0 : axis.size / 32 * 16);
  return point;
}

int cost_of_operator(const Expr& expr) {
  switch (expr.op()) {
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::round:
    case Op::copysign:
    case Op::fma:
    case Op::mul_add:
      return 1;
    case Op::div:
    case Op::sqrt:
      return kDivisionCost;
    default:
      return op_info(expr.op()).group == OpClass::floating ? kFunctionCost : 1;
  }
}

int64_t estimate(const Expr& expr, const Sizes& hints) {
  Substitution values;
  for (const Var& var : free_vars(expr)) {
    if (var.dtype() != DType::index) return kAssumedSize;
    const auto hint = hints.find(var.name());
    values.emplace_back(var, hint == hints.end() ? kAssumedSize : hint->second);
  }
  try {
    return std::clamp<int64_t>(substitute(expr, values).as_int().value_or(kAssumedSize), 1, kHuge);
  } catch (const Error&) {
    return kHuge;  // Folding overflowed.
  }
}

Pattern classify(const Schedule& schedule, const BlockRef& block, const Sizes& hints) {
  const std::shared_ptr<const Function> excerpt = around(schedule, block);
  const Function& function = *excerpt;
  const Path path = find_path(function, block);
  const std::optional<size_t> depth =
      path.size() > 1 ? plain_nest_depth(function, path) : std::nullopt;
  const Location location = path.empty() ? Location() : path.back().location();
  Pattern pattern{.block = block, .location = location};
  if (!depth || !read_axes(pattern, std::span(path).subspan(*depth), hints) ||
      pattern.axes.size() > kMaxAxes ||
      !OperandReader(pattern, function, hints).read(updates_of(block_at(path)))) {
    return {.block = block, .location = location};
  }
  pattern.has_init = !block_at(path).init.empty();
  pattern.nested = *depth > scope_depth(path) + 1;
  mark_reduced_axes(pattern);
  pattern.scatters = scatters(function, pattern, path);
  if (pattern.reduced_axes().empty()) {
    pattern.kind = spatial_kind(pattern);
  } else {
    pattern.contraction = as_contraction(pattern);
    pattern.kind = pattern.contraction ? Kind::contraction : Kind::reduction;
  }
  return pattern;
}

}  // namespace loopwright::automatic
