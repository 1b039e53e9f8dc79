#pragma once

// The analyzer's own language: linear forms over atoms, and conditions on them. Values are
// mathematical integers, and nothing here depends on facts.

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <span>

#include "arith/solver/span.h"
#include "arith/terms/linear.h"
#include "arith/terms/stable_vector.h"
#include "ir/expr.h"

namespace loopwright::arith {

/// A node of a Terms table, or its negation.
struct Condition {
  int32_t node = 0;  ///< Node 0 is true.
  bool negated = false;

  static Condition constant(bool value) { return {0, !value}; }
  bool is(bool value) const { return *this == constant(value); }
  Condition operator!() const { return {node, !negated}; }
  bool operator==(const Condition&) const = default;
};

/// One bit for each leaf that something depends on; bits are shared.
using LeafSet = uint64_t;

/// `value in limits`, where value has coprime factors and no constant; or `first and second`.
struct ConditionNode {
  bool is_conjunction = false;
  Linear value;
  Span limits;
  Condition first;
  Condition second;
  LeafSet leaves = 0;
};

enum class AtomKind : uint8_t {
  free,       ///< A variable, a load, a call or a lane: any value within `limits`.
  unknown,    ///< Something within `limits` that is not modelled, such as a test on floats.
  alias,      ///< a, which prints as `expr`.
  quotient,   ///< a // b, where b is not a constant below 2.
  remainder,  ///< a % b, likewise.
  monomial,   ///< a * b: the product of `factors`, which are no products themselves.
  product,    ///< a * b, where one is a sum.
  min,
  max,
  select,  ///< a if `condition`, else b.
  wrap64,  ///< a if that is within `limits`, else some value of a 64-bit type.
  bit_and,
  bit_or,
  bit_xor,
};

using Factors = absl::InlinedVector<AtomId, 4>;

struct Atom {
  AtomKind kind = AtomKind::free;
  Linear a;
  Linear b;
  Condition condition;
  Span limits;
  Factors factors;  ///< Sorted.
  Expr expr;        ///< Of a leaf or an alias.
  LeafSet leaves = 0;
  int size = 1;  ///< About how many operations it takes to compute.
  std::optional<Condition> definition;

  bool is_leaf() const { return kind == AtomKind::free || kind == AtomKind::unknown; }
  bool is_division() const { return kind == AtomKind::quotient || kind == AtomKind::remainder; }
  bool is_product() const { return kind == AtomKind::monomial || kind == AtomKind::product; }
  bool is_extremum() const { return kind == AtomKind::min || kind == AtomKind::max; }
  bool is_bitwise() const { return kind >= AtomKind::bit_and; }
};

/// Interns atoms, so that equal ones cancel. References to atoms and nodes stay valid. The
/// constructors fold constants and may throw GiveUp.
class Terms {
 public:
  Terms();

  const Atom& operator[](AtomId id) const { return atoms_[id]; }
  const ConditionNode& operator[](Condition condition) const { return nodes_[condition.node]; }
  int atom_count() const { return static_cast<int>(atoms_.size()); }
  LeafSet leaves(const Linear& value) const;
  /// About how many operations it takes to compute.
  int size(const Linear& value) const;

  /// The atom that stands for `expr`, if leaf() or alias() has made one.
  std::optional<AtomId> find(const Expr& expr) const;
  AtomId leaf(const Expr& expr, AtomKind kind, Span limits);
  AtomId alias(const Expr& expr, Linear value);

  /// `kind` is quotient or remainder.
  Linear divide(AtomKind kind, const Linear& a, const Linear& b);
  Linear quotient(const Linear& a, const Linear& b) { return divide(AtomKind::quotient, a, b); }
  Linear remainder(const Linear& a, const Linear& b) { return divide(AtomKind::remainder, a, b); }
  /// `kind` is min or max.
  Linear extremum(AtomKind kind, const Linear& a, const Linear& b);
  Linear select(Condition condition, const Linear& a, const Linear& b);
  Linear wrap64(const Linear& a, bool is_signed);
  Linear bitwise(AtomKind kind, const Linear& a, const Linear& b);

  /// a * b, with sums left as they are.
  Linear product(const Linear& a, const Linear& b);
  /// a * b, multiplied out into monomials.
  Linear polynomial(const Linear& a, const Linear& b = 1);
  /// The factors of a monomial; any other atom is its own only factor.
  Factors factors(AtomId atom) const;
  /// The product of sorted factors; 1 if there are none.
  Linear monomial(std::span<const AtomId> factors);
  /// multiple / divisor, if the factors of the one include those of the other.
  std::optional<Linear> cofactor(AtomId multiple, AtomId divisor);

  Condition within(const Linear& value, Span limits);
  Condition at_most(const Linear& a, const Linear& b) { return within(a - b, Span::at_most(0)); }
  Condition below(const Linear& a, const Linear& b) { return within(a - b, Span::at_most(-1)); }
  Condition equal(const Linear& a, const Linear& b) { return within(a - b, Span::point(0)); }
  Condition both(Condition a, Condition b);
  Condition either(Condition a, Condition b) { return !both(!a, !b); }

  /// A condition that ties an atom to its operands. It does so exactly, except for unknowns,
  /// monomials, bitwise operations and a wrap64 that does wrap.
  Condition definition(AtomId id);

 private:
  struct Key {
    AtomKind kind;
    int64_t detail;
    const Linear* a;
    const Linear* b;

    bool operator==(const Key& other) const {
      return kind == other.kind && detail == other.detail && *a == *other.a && *b == *other.b;
    }
    template <class H>
    friend H AbslHashValue(H state, const Key& key) {
      return H::combine(std::move(state), key.kind, key.detail, *key.a, *key.b);
    }
  };

  struct SameExpr {
    bool operator()(const Expr& a, const Expr& b) const { return a.same_as(b) || identical(a, b); }
  };

  Atom& add_atom(AtomKind kind, LeafSet leaves, int size);
  AtomId intern(AtomKind kind, const Linear& a, const Linear& b, int64_t detail = 0);
  Condition define(AtomId id);
  Condition define_quotient(const Linear& self, const Atom& atom);

  StableVector<Atom> atoms_;
  StableVector<ConditionNode> nodes_;
  absl::flat_hash_map<Key, AtomId> by_operands_;
  absl::flat_hash_map<Expr, AtomId, std::hash<Expr>, SameExpr> by_expr_;
  int leaf_count_ = 0;
};

}  // namespace loopwright::arith
