#include "auto/analysis/pattern.h"

#include <algorithm>

#include "arith/access/dependence.h"
#include "arith/analyzer.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"

namespace loopwright::automatic {
namespace {

/// Sizes and their products stop here, which leaves room to multiply by bytes and tiles.
constexpr int64_t kHuge = int64_t{1} << 40;
constexpr int kDivisionCost = 4;
constexpr int kFunctionCost = 12;

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kHuge : std::clamp(product, -kHuge, kHuge);
}

int cost_of(const Expr& expr) {
  if (expr.op() == Op::load || expr.operands().empty()) return 0;
  int cost = 1;
  if (op_info(expr.op()).group == OpClass::floating) cost = kFunctionCost;
  if (expr.op() == Op::div) cost = kDivisionCost;
  for (const Expr& operand : expr.operands()) cost += cost_of(operand);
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
  OperandReader(Pattern& pattern, const Sizes& hints) : pattern_(pattern), hints_(hints) {}

  /// False unless the body is only stores and lets, with no call.
  bool read(const Body& body) {
    for (const Stmt& stmt : body) {
      if (const Store* store = stmt.as<Store>()) {
        pattern_.outputs.push_back(operand(store->buffer, store->indices));
      } else if (stmt.kind() != StmtKind::let) {
        return false;
      }
    }
    for (const Stmt& stmt : body) {
      const Expr& value = stmt.as<Let>() ? stmt.as<Let>()->value : stmt.as<Store>()->value;
      if ((value.summary().flags & ~(detail::Summary::kLoad | detail::Summary::kCheck)) != 0)
        return false;
      read_loads(value, false);
      pattern_.cost += cost_of(value);
    }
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
      result.strides.push_back(stride_along(axis.var, indices, strides));
    }
    return result;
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

bool slides(const Pattern& pattern, const Operand& operand) {
  return std::any_of(operand.indices.begin(), operand.indices.end(), [&](const Expr& index) {
    bool spatial = false;
    bool reduced = false;
    for (const Axis& axis : pattern.axes)
      (axis.reduces ? reduced : spatial) |= uses(index, axis.var);
    return spatial && reduced;
  });
}

/// The one input that `factor` is a function of, as `cast(A[i, k]) - 3` is.
const Operand* sole_input(const Pattern& pattern, const Expr& factor) {
  const Operand* found = nullptr;
  bool several = false;
  walk(factor, [&](const Expr& node) {
    if (node.op() != Op::load) return;
    const Operand* input = find_element(pattern.inputs, node);
    several |= input == nullptr || (found != nullptr && found != input);
    found = input;
  });
  return several ? nullptr : found;
}

/// The `a * b` of `out = out + cast(a * b)`; undefined for any other update.
Expr summed_product(const Pattern& pattern, const Body& body) {
  if (body.size() != 1) return {};
  const Expr& value = body.front().as<Store>()->value;
  if (value.op() != Op::add) return {};
  const size_t term = same_element(pattern.output(), value.operand(0)) ? 1 : 0;
  if (!same_element(pattern.output(), value.operand(1 - term))) return {};
  Expr product = value.operand(term);
  while (product.op() == Op::cast) product = Expr(product.operand(0));
  return product.op() == Op::mul ? product : Expr();
}

std::optional<Contraction> as_contraction(const Pattern& pattern, const Body& body) {
  const Expr product = summed_product(pattern, body);
  if (!product.defined()) return std::nullopt;
  const Operand* lhs = sole_input(pattern, product.operand(0));
  const Operand* rhs = sole_input(pattern, product.operand(1));
  if (lhs == nullptr || rhs == nullptr) return std::nullopt;

  Contraction roles{.lhs = *lhs, .rhs = *rhs, .k = pattern.reduced_axes()};
  std::optional<size_t> last;
  for (const size_t axis : pattern.spatial_axes()) {
    if (lhs->uses(axis) == rhs->uses(axis)) {
      roles.batch.push_back(axis);
      continue;
    }
    (lhs->uses(axis) ? roles.m : roles.n).push_back(axis);
    if (!last || pattern.output().strides[axis] <= pattern.output().strides[*last]) last = axis;
  }
  if (roles.m.empty() || roles.n.empty()) return std::nullopt;
  if (lhs->uses(*last)) {
    std::swap(roles.lhs, roles.rhs);
    std::swap(roles.m, roles.n);
  }
  roles.sliding = slides(pattern, *lhs) || slides(pattern, *rhs);
  return roles;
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
    if (operand.strides[at] == 1 && axes[at].size > 1 &&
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
  const Function& function = schedule.function();
  const Path path = find_path(function, block);
  const std::optional<size_t> depth =
      path.size() > 1 ? plain_nest_depth(function, path) : std::nullopt;
  Pattern pattern{.block = block};
  if (!depth || !read_axes(pattern, std::span(path).subspan(*depth), hints) ||
      !OperandReader(pattern, hints).read(updates_of(block_at(path)))) {
    return {.block = block};
  }
  pattern.nested = *depth > scope_depth(path) + 1;
  mark_reduced_axes(pattern);
  pattern.scatters = scatters(function, pattern, path);
  if (pattern.reduced_axes().empty()) {
    pattern.kind = spatial_kind(pattern);
  } else {
    pattern.contraction = as_contraction(pattern, updates_of(block_at(path)));
    pattern.kind = pattern.contraction ? Kind::contraction : Kind::reduction;
  }
  return pattern;
}

}  // namespace loopwright::automatic
