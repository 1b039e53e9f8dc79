#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "arith/analyzer.h"
#include "arith/terms/terms.h"
#include "arith/terms/translate.h"

namespace loopwright::arith {

/// A stack of facts, and the cheap consequences of them: an interval and a congruence for each
/// atom. Nothing here calls the solver, and nothing throws GiveUp.
class Knowledge {
 public:
  Knowledge() : translator_(terms_) {}
  Knowledge(const Knowledge&) = delete;
  Knowledge& operator=(const Knowledge&) = delete;

  Terms& terms() { return terms_; }
  Linear value(const Expr& expr) { return translator_.value(expr); }
  Condition condition(const Expr& expr) { return translator_.condition(expr); }

  size_t mark() const { return trail_.size(); }
  /// Forgets what was learned since `mark`.
  void restore(size_t mark);

  /// Forgets, when it is destroyed, what was learned during its life.
  class Scope {
   public:
    explicit Scope(Knowledge& knowledge) : knowledge_(knowledge), mark_(knowledge.mark()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { knowledge_.restore(mark_); }

   private:
    Knowledge& knowledge_;
    size_t mark_;
  };

  void assume(Condition condition);
  /// Also notes that `var` is nested inside all that were bound before.
  void bind(const Var& var, const Range& range);
  void define(const Var& var, const Expr& value);

  /// The facts that the intervals of leaves do not capture.
  std::span<const Condition> relations() const { return relations_; }
  /// The leaves that those mention.
  LeafSet related() const;
  /// The atoms that facts have narrowed, perhaps with repeats.
  std::vector<AtomId> narrowed() const;
  /// Whether intervals alone show that the facts contradict each other.
  bool contradictory() const { return contradictory_; }
  /// Changes whenever the facts do.
  uint64_t version() const { return version_; }

  Span range(AtomId atom) {
    const Entry& known = entry(atom);
    return known.range_version == version_ ? known.range : update_range(atom);
  }
  Span range(const Linear& value);
  Congruence congruence(AtomId atom);
  Congruence congruence(const Linear& value);
  /// The condition's value, if intervals decide it.
  std::optional<bool> truth(Condition condition);

  /// The steps that the questions of decide.h may still take together.
  int64_t& allowance() { return allowance_; }

  /// How deeply the innermost bound variable of an atom is nested; 0 if it has none.
  int depth(AtomId atom) const;
  int depth(const Linear& value) const;

 private:
  struct Learned {
    Span range;
    Congruence congruence;
    int depth = 0;
  };
  struct Entry {
    Learned learned;
    Span range;
    Congruence congruence;
    uint64_t range_version = 0;
    uint64_t congruence_version = 0;
  };
  struct Undo {
    enum class Kind : uint8_t { atom, relation, contradiction } kind;
    AtomId atom = 0;
    Learned before;
  };

  Entry& entry(AtomId atom) {
    if (atom >= std::ssize(entries_)) grow_entries();
    return entries_[atom];
  }
  void grow_entries();
  Span update_range(AtomId atom);
  bool bind_constants(const Var& var, const Range& range);
  Learned& learn(AtomId atom);
  Learned& nest(AtomId variable);
  void narrow_atom(AtomId id, Span values);
  void assume_within(const Linear& value, Span limits);
  void learn_congruences(const Linear& value, Congruence congruence);
  void contradict();
  Span derive_range(const Atom& atom);
  Congruence derive_congruence(const Atom& atom);

  Terms terms_;
  Translator translator_;
  std::vector<Entry> entries_;
  std::vector<Condition> relations_;
  std::vector<Undo> trail_;
  bool contradictory_ = false;
  uint64_t version_ = 1;
  int64_t allowance_ = kInfinity;
};

/// The values that a test on one linear form allows, unless they are two spans.
std::optional<Span> allowed_values(const ConditionNode& node, bool negated);

}  // namespace loopwright::arith
