// Integer dot products. A run of int32 updates is sorted by the vector that each adds to. Of the
// products that one vector gets, two of int16 or four of bytes go into one instruction. That takes
// *words*: int32 lanes that each hold one factor of every product, side by side.

#include <algorithm>

#include "codegen/c/c_vector_emitter.h"
#include "ir/operators.h"
#include "transforms/vector/products.h"

namespace loopwright {
namespace {

struct VectorSum {
  Expr element;  ///< The load of what is added to.
  std::vector<Expr> terms;
};

/// Some products that one instruction adds.
struct Dot {
  size_t count = 0;
  Expr a;  ///< The parts of the words, as a vector with `count` times the lanes.
  Expr b;
};

/// `op(broadcast(x), ...)` for `broadcast(op(x, ...))`, and any other expression as it is.
Expr with_broadcast_inside(const Expr& expr) {
  if (expr.op() != Op::broadcast) return expr;
  const Expr& scalar = expr.operand(0);
  const Op op = scalar.op();
  if (op != Op::load && op != Op::cast && op != Op::add && op != Op::sub) return expr;
  return map_operands(scalar, [&](const Expr& one) { return broadcast(one, expr.type().lanes); });
}

class DotFinder {
 public:
  explicit DotFinder(Analyzer& analyzer) : analyzer_(analyzer) {}

  /// The dot product that the first terms make, if one saves work.
  std::optional<Dot> find(std::span<const Expr> terms) {
    std::vector<Expr> a;
    std::vector<Expr> b;
    for (const Expr& term : terms.first(std::min<size_t>(terms.size(), 4))) {
      const std::optional<std::pair<Expr, Expr>> factors = factors_of(term);
      if (!factors) break;
      a.push_back(factors->first);
      b.push_back(factors->second);
    }
    if (a.size() < 2) return std::nullopt;
    if (a.size() == 4) {
      const Dot bytes = {4, byte_words(a), byte_words(b)};
      if (bytes.a.defined() && bytes.b.defined()) return bytes;
    }
    if (!is_short(a[0]) || !is_short(a[1]) || !is_short(b[0]) || !is_short(b[1]))
      return std::nullopt;
    found_neighbours_ = false;
    const Dot pairs = {2, short_words(a[0], a[1]), short_words(b[0], b[1])};
    return found_neighbours_ ? std::optional(pairs) : std::nullopt;
  }

 private:
  bool is_short(const Expr& factor) {
    const auto [entry, is_new] = is_short_.try_emplace(factor);
    if (is_new) entry->second = fits_int16(analyzer_, lane_of(factor, Var("lane")));
    return entry->second;
  }

  /// One load of all the parts, if each of `loads` reads the element after that of the last.
  Expr neighbours(std::span<const Expr> loads) {
    const auto count = static_cast<int>(loads.size());
    std::optional<LinearLanes> first;
    for (int at = 0; at < count; ++at) {
      const Expr& load = loads[at];
      if (load.op() != Op::load || load.buffer() != loads[0].buffer() || load.buffer().rank() != 1)
        return {};
      const std::optional<LinearLanes> linear = as_linear(load.operand(0));
      if (at == 0) first = linear;
      if (!linear || !identical(linear->step, first->step) ||
          !(linear->step.is_constant(0) || linear->step.is_constant(count)) ||
          (at > 0 && proved_constant(analyzer_, linear->base - first->base) != at)) {
        return {};
      }
    }
    found_neighbours_ = true;
    const int lanes = count * loads[0].type().lanes;
    return loads[0].buffer()(first->step.is_constant(0) ? first->base + ramp(0, 1, lanes) % count
                                                        : ramp(first->base, 1, lanes));
  }

  Expr byte_words(std::vector<Expr> factors) {
    for (Expr& factor : factors) {
      factor = with_broadcast_inside(factor);
      while (is_exact_widening(factor)) factor = with_broadcast_inside(factor.operand(0));
      if (factor.dtype() != i8 && factor.dtype() != u8) return {};
    }
    return neighbours(factors);
  }

  /// The low 16 bits of `even` and of `odd`, in turn.
  Expr short_words(const Expr& even, const Expr& odd) {
    const Type type = {i16, 2 * even.type().lanes};
    if (even.op() == Op::broadcast && identical(even, odd))
      return broadcast(cast(i16, even.operand(0)), type.lanes);
    const Expr both[] = {with_broadcast_inside(even), with_broadcast_inside(odd)};
    const Op op = both[0].op();
    if (op == both[1].op() && both[0].dtype() == both[1].dtype()) {
      const auto operands = [&](size_t at) {
        return short_words(both[0].operand(at), both[1].operand(at));
      };
      const int size = size_of(even.dtype());
      if (size <= 2) {
        if (const Expr load = neighbours(both); load.defined()) return cast(i16, load);
      }
      if (size >= 2 && (op == Op::add || op == Op::sub)) {
        const Expr left = operands(0);
        return make_op(op, {left, operands(1)});
      }
      if (is_exact_widening(both[0]) && is_exact_widening(both[1])) return operands(0);
    }
    const Expr words = (cast(u32, even) & 0xffff) | cast(u32, odd) << 16;
    return make_op(Op::reinterpret, type, {&words, 1});
  }

  Analyzer& analyzer_;
  std::unordered_map<Expr, bool> is_short_;
  bool found_neighbours_ = false;
};

}  // namespace

size_t CVectorEmitter::dot_updates(std::span<const Stmt> statements) {
  const Store* first = statements.front().as<Store>();
  if (first == nullptr || first->buffer.rank() != 1) return 0;
  const Type type = first->value.type();
  if ((type.dtype != i32 && type.dtype != u32) || type.lanes < 4) return 0;

  // Sums wrap, so the order of the updates does not matter, even where they overlap.
  std::vector<VectorSum> sums;
  size_t count = 0;
  for (const Stmt& stmt : statements) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || store->buffer != first->buffer || store->value.type() != type) break;
    const Expr& index = store->indices[0];
    const std::vector<Expr> terms = added_terms(*store);
    const auto is_unmovable = [&](const Expr& term) {
      return term.has_effect() || reads_storage(term, store->buffer);
    };
    if (terms.empty() || index.op() != Op::ramp || !index.operand(1).is_constant(1) ||
        !index.is_pure() || std::any_of(terms.begin(), terms.end(), is_unmovable) ||
        cut(stmt, type.lanes).size() > 1) {
      break;
    }
    const Expr element = store->buffer(index);
    auto sum = std::find_if(sums.begin(), sums.end(),
                            [&](const VectorSum& one) { return identical(one.element, element); });
    if (sum == sums.end()) sum = sums.insert(sum, {element, {}});
    for (const Expr& term : terms) sum->terms.push_back(slice(term, {0, type.lanes}));
    ++count;
  }
  DotFinder finder(analyzer());
  if (sums.empty() || !finder.find(sums[0].terms)) return 0;

  std::unordered_map<Expr, Var> words;
  const auto word = [&](const Expr& parts) {
    const auto [entry, is_new] = words.try_emplace(parts);
    if (is_new)
      entry->second = hold(stand_in(type, c_cast(type_name(type), expression(parts))), "words");
    return Code{name_of(entry->second)};
  };
  // One step of every sum at a time, so that few words are alive.
  while (!sums.empty()) {
    for (VectorSum& sum : sums) {
      const std::optional<Dot> dot = finder.find(sum.terms);
      Expr total = make_op(Op::add, {sum.element, sum.terms[0]});
      if (dot) {
        const Code a = word(dot->a);
        const Code b = word(dot->b);
        total = stand_in(
            type, dot_product(type, dot->a.dtype(), dot->b.dtype(), expression(sum.element), a, b));
      }
      store_piece(first->buffer, sum.element.operand(0), total);
      sum.terms.erase(sum.terms.begin(),
                      sum.terms.begin() + (dot ? static_cast<int>(dot->count) : 1));
    }
    std::erase_if(sums, [](const VectorSum& sum) { return sum.terms.empty(); });
  }
  return count;
}

}  // namespace loopwright
