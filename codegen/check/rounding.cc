#include "codegen/check/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// The guess for a loop whose extent comes from data.
constexpr double kUnknownExtent = 16;

bool rounds(const Expr& expr) {
  if (!is_float(expr.dtype())) return false;
  const Op op = expr.op();
  if (op == Op::cast) return size_of(expr.dtype()) <= size_of(expr.operand(0).dtype());
  if (op == Op::min || op == Op::max || op == Op::neg || op == Op::abs) return false;
  return op_info(op).group != OpClass::special || op == Op::call_extern;
}

}  // namespace

double epsilon_of(DType type) {
  return is_float(type) ? std::ldexp(1.0, -info_of(type).format.mantissa) : 0;
}

void Rounding::Origin::add(const Origin& other) {
  read.insert(other.read.begin(), other.read.end());
  computed.insert(other.computed.begin(), other.computed.end());
  rounded = rounded || other.rounded;
  narrowed = std::max(narrowed, other.narrowed);
}

Rounding::Rounding(const Function& function) : analyzer_(function), views_(function.root) {
  visit(function.root, 1, {});
}

std::unordered_set<Buffer> Rounding::sources(const Buffer& buffer) const {
  Buffers found;
  for (std::vector<Buffer> pending = {views_.owner(buffer)}; !pending.empty();) {
    const auto flow = flows_.find(pending.back());
    pending.pop_back();
    if (flow == flows_.end()) continue;
    for (const Buffer& source : flow->second.sources) {
      if (found.insert(source).second) pending.push_back(source);
    }
  }
  return found;
}

double Rounding::tolerance(const Buffer& buffer) const {
  Buffers passed = sources(buffer);
  passed.insert(views_.owner(buffer));
  std::vector<double> variances;
  for (const Buffer& each : passed) {
    const auto found = flows_.find(each);
    if (found == flows_.end()) continue;
    const Flow& flow = found->second;
    variances.push_back(flow.narrowed * flow.narrowed);
    for (const double times : flow.updates) {
      const double root =
          std::sqrt(times / std::max(flow.elements * flow.declarations, flow.resets));
      // The short formats have no vector approximations, and each of their roundings weighs a lot.
      const double roundings = size_of(each.dtype()) == 2 ? 1 + root / 2 : 8 + 2 * root;
      // No schedule moves the rounding to a storage type, any more than that to an integer.
      const bool is_inexact = is_float(each.dtype()) && !is_storage(each.dtype());
      variances.push_back(std::pow(roundings * epsilon_of(is_inexact ? each.dtype() : f64), 2));
    }
  }
  // The order of a hash table must not decide the last bit.
  std::ranges::sort(variances);
  return std::sqrt(std::accumulate(variances.begin(), variances.end(), 0.0));
}

double Rounding::most(const Expr& extent) {
  const std::optional<int64_t> max = extent.is_pure() ? analyzer_.bounds(extent).max : std::nullopt;
  return max ? static_cast<double>(std::max<int64_t>(*max, 0)) : kUnknownExtent;
}

bool Rounding::follows_a_reduction(const Origin& origin) const {
  const auto accumulates = [&](const Buffer& buffer) {
    const auto flow = flows_.find(buffer);
    return flow != flows_.end() && is_float(buffer.dtype()) &&
           std::ranges::any_of(flow->second.updates, [](double times) { return times > 0; });
  };
  return std::ranges::any_of(origin.read, [&](const Buffer& buffer) {
    return accumulates(buffer) || std::ranges::any_of(sources(buffer), accumulates);
  });
}

Rounding::Origin Rounding::origin_of(const Expr& expr) {
  if (const auto known = origins_.find(expr); known != origins_.end()) return known->second;
  if (expr.op() == Op::let) origins_[expr.operand(0)] = origin_of(expr.operand(1));
  Origin origin;
  for (const Expr& operand : expr.operands()) origin.add(origin_of(operand));
  if (expr.op() == Op::load || expr.op() == Op::address || expr.op() == Op::pointer)
    origin.read.insert(views_.owner(expr.buffer()));
  if (expr.dtype() == boolean) origin.computed.clear();
  if (rounds(expr)) {
    origin.rounded = true;
    origin.computed = origin.read;
    if (expr.op() == Op::cast && size_of(expr.dtype()) == 2 && follows_a_reduction(origin))
      origin.narrowed = std::max(origin.narrowed, epsilon_of(expr.dtype()));
  }
  // A call may write through each of its pointers.
  for (const Expr& operand : expr.operands()) {
    if (operand.op() != Op::address && operand.op() != Op::pointer) continue;
    flows_[views_.owner(operand.buffer())].sources.insert(origin.read.begin(), origin.read.end());
  }
  return origin;
}

void Rounding::visit(const Stmt& stmt, double times, Origin control) {
  const Analyzer::Frame frame(analyzer_);
  if (const auto* loop = stmt.as<For>()) {
    times *= most(loop->range.extent);
    analyzer_.bind(loop->var, loop->range);
  } else if (const auto* block = stmt.as<Block>()) {
    for (const BlockIter& iter : block->iters) {
      analyzer_.bind(iter.var, iter.domain);
      origins_[iter.var] = origin_of(iter.binding);
    }
  } else if (stmt.kind() == StmtKind::branch) {
    control.conditional = true;
  } else if (const auto* let = stmt.as<Let>()) {
    origins_[let->var] = origin_of(let->value);
  } else if (const auto* alloc = stmt.as<Alloc>()) {
    flows_[alloc->buffer].declarations = std::max(times, 1.0);
  } else if (const auto* copy = stmt.as<Copy>()) {
    flows_[views_.owner(copy->destination)].sources.insert(views_.owner(copy->source));
  }
  for_each_child(
      stmt,
      [&](const Expr& expr) {
        nodes_ += times * expr.tree_size();
        control.add(origin_of(expr));
      },
      [](const Body&) {});
  if (const auto* write = stmt.as<Store>()) note_store(*write, times, control);
  const auto* block = stmt.as<Block>();
  for_each_child(
      stmt, [](const Expr&) {},
      [&](const Body& body) {
        double runs = times;
        if (block != nullptr && &body == &block->init) {
          for (const BlockIter& iter : block->iters)
            runs /= iter.kind == IterKind::reduce ? std::max(most(iter.domain.extent), 1.0) : 1;
        }
        for (const Stmt& child : body) visit(child, runs, control);
      });
}

void Rounding::note_store(const Store& write, double times, const Origin& control) {
  const Buffer& owner = views_.owner(write.buffer);
  const Origin value = origin_of(write.value);
  Flow& flow = flows_[owner];
  flow.sources.insert(control.read.begin(), control.read.end());
  flow.elements = 1;
  for (const Expr& extent : owner.shape()) flow.elements *= std::max(1.0, most(extent));
  if (!value.read.contains(owner) && !control.conditional)
    flow.resets = std::max(flow.resets, times);
  if (!value.rounded) return;
  if (size_of(owner.dtype()) > 2) flow.narrowed = std::max(flow.narrowed, value.narrowed);
  flow.updates.push_back(value.computed.contains(owner) ? times * chain_length(write) : 0);
}

/// In a scan, an element is the end of as many updates as its dimension is long.
double Rounding::chain_length(const Store& write) {
  double longest = 1;
  walk(write.value, [&](const Expr& load) {
    if (load.op() != Op::load || load.buffer() != write.buffer) return;
    for (size_t at = 0; at < write.indices.size(); ++at) {
      if (write.indices[at].type() != DType::index || load.operand(at).type() != DType::index)
        continue;
      const Expr distance = analyzer_.simplify(write.indices[at] - load.operand(at));
      if (distance.is_constant(1) || distance.is_constant(-1))
        longest = std::max(longest, most(write.buffer.shape()[at]));
    }
  });
  return longest;
}

}  // namespace loopwright
