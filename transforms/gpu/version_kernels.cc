// A kernel with wide accesses and unknown sizes gets a second copy, for the sizes that most calls
// have: rows that keep those accesses aligned, and buffers small enough for 32-bit indices. This
// pass only states the condition. The later ones find what follows from it, so a poor condition
// costs speed and nothing else.

#include <algorithm>
#include <bit>

#include "arith/access/facts.h"
#include "ir/operators.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"

namespace loopwright::gpu {
namespace {

/// Half of what 32 bits hold, which leaves room for the tiles that reach past the end.
constexpr int64_t kMaxElements = int64_t{1} << 30;
/// A limit on each size that is under this would seldom hold.
constexpr int64_t kMinSizeLimit = 256;

class CommonCase {
 public:
  CommonCase(Site& site, const Stmt& launch) : site_(site), launch_(launch) {
    for (const Buffer& buffer : used_buffers(launch)) {
      if (buffer.scope().kind() == Scope::Kind::global) buffers_.push_back(buffer);
    }
    walk(launch, [&](const Stmt& stmt) {
      const For* loop = stmt.as<For>();
      if (loop != nullptr && loop->kind == LoopKind::vectorized) align_rows(stmt, *loop);
    });
    limit_sizes();
  }

  /// Empty if all that would help is known already.
  const std::vector<Expr>& conditions() const { return conditions_; }

 private:
  void add(const Expr& condition) {
    const auto is_it = [&](const Expr& other) { return identical(other, condition); };
    if (std::any_of(conditions_.begin(), conditions_.end(), is_it) ||
        site_.analyzer.proves(condition) ||
        site_.analyzer.proves(!(all_of(conditions_) && condition))) {
      return;
    }
    conditions_.push_back(condition);
  }

  void align_rows(const Stmt& stmt, const For& loop) {
    const int64_t extent = loop.range.extent.as_int().value_or(INT32_MAX);
    const auto align = [&](const Buffer& buffer, std::span<const Expr> indices) {
      if (buffer.scope().kind() != Scope::Kind::global || indices.size() < 2 ||
          !uses(indices.back(), loop.var)) {
        return;
      }
      const int64_t widest = site_.context.target.vector_bytes() / size_of(buffer.dtype());
      const auto lanes = static_cast<int64_t>(
          std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(extent, 1, widest))));
      add(fold(buffer.strides().end()[-2]) % lanes == 0);
    };
    walk(stmt, [&](const Stmt& inner) {
      if (const Store* store = inner.as<Store>()) align(store->buffer, store->indices);
    });
    walk_exprs(stmt, [&](const Expr& expr) {
      if (expr.op() == Op::load) align(expr.buffer(), expr.operands());
    });
  }

  bool needs(const Var& size) const {
    const auto in_layout = [&](const Buffer& buffer) {
      const std::vector<Expr>& strides = buffer.info().strides;
      return uses(buffer.element_count(), size) ||
             std::any_of(strides.begin(), strides.end(),
                         [&](const Expr& stride) { return uses(stride, size); });
    };
    return uses(launch_, size) || std::any_of(buffers_.begin(), buffers_.end(), in_layout);
  }

  /// One limit for all the sizes: the largest power of two under which each buffer is small.
  void limit_sizes() {
    std::vector<Var> sizes;
    std::copy_if(site_.function.sizes.begin(), site_.function.sizes.end(),
                 std::back_inserter(sizes), [&](const Var& size) { return needs(size); });
    for (int64_t limit = kMaxElements; limit >= kMinSizeLimit && !sizes.empty(); limit /= 2) {
      if (!are_small(sizes, limit)) continue;
      for (const Var& size : sizes) add(size <= limit);
      return;
    }
  }

  bool are_small(std::span<const Var> sizes, int64_t limit) {
    const Analyzer::Frame frame(site_.analyzer);
    for (const Var& size : sizes) site_.analyzer.assume(size <= limit);
    return std::all_of(buffers_.begin(), buffers_.end(), [&](const Buffer& buffer) {
      double elements = 1;
      for (const Expr& extent : buffer.shape()) {
        elements *= static_cast<double>(site_.analyzer.bounds(extent).max.value_or(INT64_MAX));
      }
      return elements <= static_cast<double>(kMaxElements);
    });
  }

  Site& site_;
  const Stmt& launch_;
  std::vector<Buffer> buffers_;
  std::vector<Expr> conditions_;
};

Stmt with_versions(Site& site, const Stmt& stmt) {
  if (stmt.kind() != StmtKind::launch) {
    return site.descend(stmt, [&](const Body& body) {
      return flat_map(site.analyzer, body, [&](const Stmt& inner) {
        return Body{inner.contains(StmtKind::launch) ? with_versions(site, inner) : inner};
      });
    });
  }
  if (!holds_vectorized_loop(stmt.as<Launch>()->body)) return stmt;
  const CommonCase common(site, stmt);
  if (common.conditions().empty()) return stmt;
  return stmt.with(If{all_of(common.conditions()), {stmt}, duplicate({stmt})});
}

}  // namespace

Function version_kernels(const Function& function, PassContext& context) {
  if (function.sizes.empty()) return function;
  Site site(function, context);
  Function result = function;
  result.root = with_versions(site, function.root);
  return result;
}

}  // namespace loopwright::gpu
