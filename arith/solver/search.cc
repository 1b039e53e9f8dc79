#include "arith/solver/search.h"

#include <algorithm>

#include "arith/simplifier/polynomials.h"
#include "arith/solver/bits.h"
#include "arith/solver/model.h"
#include "arith/solver/probe.h"
#include "arith/solver/products.h"
#include "arith/solver/solver.h"

namespace loopwright::arith {
namespace {

// A point this far along an unbounded ray shows which lemma would cut the ray off.
constexpr int64_t kFarAlongRay = 1 << 20;
constexpr int kMaxColumns = 1000;
constexpr int kProbes = 5;
constexpr int kMaxBitSplits = 200;

class Search {
 public:
  Search(Knowledge& knowledge, const Linear& objective, Effort effort)
      : knowledge_(knowledge),
        terms_(knowledge.terms()),
        objective_(objective),
        effort_(effort),
        budget_(effort.steps) {
    rows_.reserve(32);
    tests_.reserve(32);
  }

  Outcome run(std::span<const Condition> conditions) {
    const int64_t floor = knowledge_.range(objective_).lo;
    try {
      declare(objective_);
      for (Condition condition : conditions) add(condition);
      if (has_products_) link_nested_quotients();
      explore(floor, 0);
    } catch (const GiveUp&) {
      outcome_.bound = floor;
    }
    outcome_.bound = std::min(outcome_.bound, outcome_.value);
    outcome_.steps = effort_.steps - budget_.left();
    return std::move(outcome_);
  }

 private:
  struct Clause {
    Alternatives alternatives;
    bool split = false;
  };

  void add(Condition condition) {
    declare(condition);
    require(condition);
  }

  // Gives a column to every atom in sight, so that any condition can be tested at a point.
  void declare(Condition condition) {
    if (condition.node == 0) return;
    const ConditionNode& node = terms_[condition];
    budget_.spend(1);
    if (node.is_conjunction) {
      declare(node.first);
      declare(node.second);
    } else {
      tests_.push_back(&node);
      declare(node.value);
    }
  }

  void declare(const Linear& value) {
    for (const Term& term : value.terms()) {
      if (!model_.has(term.atom)) declare_atom(term.atom);
    }
  }

  void declare_atom(AtomId id) {
    if (model_.atoms().size() == kMaxColumns) throw GiveUp{};
    model_.add(id);
    const Atom& atom = terms_[id];
    if (atom.kind == AtomKind::free) return;
    if (divides_symbolic(atom, AtomKind::remainder)) {
      // f % (n * p) // p is f // p - f // (n * p) * n, which needs fewer lemmas than its
      // definition.
      if (const std::optional<Linear> plain = unfolded(id); plain && plain->factor_of(id) == 0) {
        return add(terms_.equal(Linear::of(id), *plain));
      }
    }
    if (const std::optional<Linear> plain = without_inner_remainder(terms_, atom)) {
      return add(terms_.equal(Linear::of(id), *plain));
    }
    declare(atom.a);
    declare(atom.b);
    add(terms_.definition(id));
    if (atom.is_bitwise()) add(bit_facts(knowledge_, id));
    if (atom.kind != AtomKind::monomial) return;
    has_products_ = true;
    for (AtomId factor : atom.factors) declare(*terms_.cofactor(id, factor));
    const Congruence congruence = knowledge_.congruence(id);
    if (congruence.modulus > 1) {
      const Linear self = Linear::of(id) - congruence.remainder;
      add(terms_.equal(self, terms_.quotient(self, congruence.modulus) * congruence.modulus));
    }
  }

  // Whether the atom divides a quotient or remainder (`inner`), both times by no constant.
  bool divides_symbolic(const Atom& atom, AtomKind inner) const {
    if (!atom.is_division() || atom.b.is_constant() || !atom.a.is_atom()) return false;
    const Atom& dividend = terms_[atom.a.terms()[0].atom];
    return dividend.kind == inner && !dividend.b.is_constant();
  }

  std::optional<Linear> unfolded(AtomId id) {
    Unfolded plain = unfold(terms_, Linear::of(id));
    for (const Linear& divisor : plain.divisors) {
      if (knowledge_.range(divisor).lo < 1) return std::nullopt;
    }
    return std::move(plain.value);
  }

  // Where a problem has both f // p // n and f // (n * p), says that they are equal.
  void link_nested_quotients() {
    for (AtomId id : model_.atoms()) {
      if (terms_[id].kind != AtomKind::quotient ||
          !divides_symbolic(terms_[id], AtomKind::quotient))
        continue;
      const std::optional<Linear> plain = unfolded(id);
      if (plain && model_.has(*plain)) require(terms_.equal(Linear::of(id), *plain));
    }
  }

  // Every atom of the condition has a column, whose box is its interval. So whatever intervals
  // decide is decided in the system too, and can be left out.
  void require(Condition condition) {
    const ConditionNode& node = terms_[condition];
    if (node.is_conjunction && !condition.negated) {
      require(node.first);
      require(node.second);
      return;
    }
    if (condition.is(true)) return;
    if (condition.node != 0 && !node.is_conjunction) {
      if (const std::optional<Span> limits = allowed_values(node, condition.negated)) {
        rows_.push_back({&node.value, *limits});
        return;
      }
    }
    Alternatives alternatives;
    if (!collect(condition, alternatives)) return;
    if (alternatives.empty()) rows_.push_back({&objective_, Span::none()});
    if (alternatives.size() == 1) require(alternatives[0]);
    if (alternatives.size() > 1) clauses_.push_back({std::move(alternatives)});
  }

  // Appends the disjuncts that may hold; false if one always does.
  bool collect(Condition condition, Alternatives& alternatives) {
    const ConditionNode& node = terms_[condition];
    if (condition.negated && node.is_conjunction) {
      return collect(!node.first, alternatives) && collect(!node.second, alternatives);
    }
    if (const std::optional<bool> known = knowledge_.truth(condition)) return !*known;
    if (condition.negated && node.limits.is_bounded()) {
      return collect(!terms_.within(node.value, Span::at_most(node.limits.hi)), alternatives) &&
             collect(!terms_.within(node.value, Span::at_least(node.limits.lo)), alternatives);
    }
    alternatives.push_back(condition);
    return true;
  }

  bool holds(Condition condition) const {
    const ConditionNode& node = terms_[condition];
    const bool value = node.is_conjunction ? holds(node.first) && holds(node.second)
                                           : node.limits.contains(model_.value(node.value));
    return value != condition.negated;
  }

  // Solves the rows for an objective of at most `ceiling`, and puts the point in the model.
  Solution::Status relax(int64_t ceiling, bool minimize) {
    const int columns = static_cast<int>(model_.atoms().size());
    budget_.spend(1 + columns / 4);
    System system(columns);
    system.reserve(static_cast<int>(rows_.size()) + 4);
    for (int j = 0; j < columns; ++j) system.box(j) = knowledge_.range(model_.atoms()[j]);
    const auto fill = [&](std::span<int64_t> cells, const Linear& value) {
      for (const Term& term : value.terms()) cells[model_.column(term.atom)] = term.factor;
    };
    for (const Row& row : rows_) {
      if (row.limits.is_empty()) return Solution::Status::empty;
      fill(system.add_row(row.limits), *row.value);
    }
    if (ceiling != kInfinity) {
      fill(system.add_row(shift(Span::at_most(ceiling), -Wide{objective_.constant()})), objective_);
    }
    absl::InlinedVector<int64_t, 32> goal(columns);
    if (minimize) fill(goal, objective_);
    Solution solution = solve(std::move(system), budget_, goal);
    if (!solution.point.empty()) model_.set_point(std::move(solution.point));
    return solution.status;
  }

  // Nothing in this partition is below `floor`.
  void explore(int64_t floor, int depth) {
    if (is_settled(floor)) return;
    try {
      const Solution::Status status = relax(ceiling(), true);
      if (status == Solution::Status::empty) return;
      if (status == Solution::Status::unknown) return leave_open(floor);
      const bool unbounded = status == Solution::Status::unbounded;
      if (!unbounded) floor = model_.value(objective_);
      if (depth >= effort_.depth) return leave_open(floor);
      if (const std::optional<size_t> clause = clause_to_split(unbounded)) {
        return split(*clause, floor, depth);
      }
      if (has_products_ && refine(unbounded, floor, depth)) return;
      if (!unbounded && refine_bits(floor, depth)) return;
      accept(floor);
    } catch (const GiveUp&) {
      leave_open(floor);
    }
  }

  // Only a point better than the best so far is of interest.
  int64_t ceiling() const { return outcome_.point ? checked_add(outcome_.value, -1) : kInfinity; }

  // Whether a partition with this floor cannot change the outcome.
  bool is_settled(int64_t floor) const {
    const bool may_improve_point = effort_.guesses > 0 && budget_.left() > 0;
    return floor >= outcome_.value || (floor >= outcome_.bound && !may_improve_point);
  }

  void leave_open(int64_t floor) { outcome_.bound = std::min(outcome_.bound, floor); }

  // A ray belongs to the problem only if no clause is left, whether the point breaks it or not.
  std::optional<size_t> clause_to_split(bool unbounded) const {
    std::optional<size_t> waiting;
    for (size_t k = 0; k < clauses_.size(); ++k) {
      if (clauses_[k].split) continue;
      const Alternatives& all = clauses_[k].alternatives;
      if (std::none_of(all.begin(), all.end(), [&](Condition c) { return holds(c); })) return k;
      if (unbounded && !waiting) waiting = k;
    }
    return waiting;
  }

  void split(size_t clause, int64_t floor, int depth) {
    const Alternatives alternatives = clauses_[clause].alternatives;
    clauses_[clause].split = true;
    branch(alternatives, floor, depth);
    clauses_[clause].split = false;
  }

  void branch(std::span<const Condition> alternatives, int64_t floor, int depth) {
    const size_t rows = rows_.size();
    const size_t clauses = clauses_.size();
    for (Condition alternative : alternatives) {
      const size_t shared_rows = rows_.size();
      require(alternative);
      explore(floor, depth + 1);
      rows_.resize(shared_rows);
      clauses_.resize(clauses);
      // Later alternatives need not visit this one's points again.
      const ConditionNode& node = terms_[alternative];
      if (!node.is_conjunction && !node.limits.is_bounded() && alternative.node != 0) {
        require(!alternative);
      }
    }
    rows_.resize(rows);
  }

  // Splits over a true statement about products that the point breaks; false if there is none.
  bool refine(bool unbounded, int64_t floor, int depth) {
    if (unbounded) {
      const int64_t here = std::min<int64_t>(model_.value(objective_), 0);
      if (relax(checked_add(here, -kFarAlongRay), false) != Solution::Status::found) throw GiveUp{};
    }
    std::optional<AtomId> wrong;
    for (AtomId id : model_.atoms()) {
      if (terms_[id].kind == AtomKind::monomial && !is_faithful(id))
        wrong = std::min(id, wrong.value_or(id));
    }
    if (!wrong) return false;
    if (!lemmas_) lemmas_.emplace(knowledge_, model_, tests_);
    const std::vector<ProductLemmas::Lemma> lemmas = lemmas_->violated(rows_, budget_);
    if (lemmas.empty() && (unbounded || guesses_ >= effort_.guesses)) return false;
    branch(lemmas.empty() ? guess(*wrong) : choose(lemmas), floor, depth);
    return true;
  }

  // The same for bitwise operations. A proof goes bit by bit only where that has an end.
  bool refine_bits(int64_t floor, int depth) {
    std::optional<AtomId> wrong;
    for (AtomId id : model_.atoms()) {
      if (terms_[id].is_bitwise() && !is_faithful(id)) wrong = std::min(id, wrong.value_or(id));
    }
    if (!wrong || ++bit_splits_ > kMaxBitSplits) return false;
    std::optional<Alternatives> cases;
    if (effort_.guesses > 0 || knowledge_.range(*wrong).is_bounded()) {
      cases = leading_bits_lemma(terms_, model_, *wrong);
    }
    for (const Alternatives& law : broken_bit_laws(terms_, model_)) {
      const std::optional<Alternatives> forced = only_case(law);
      if (forced || !cases) cases = forced.value_or(law);
      if (forced) break;
    }
    if (cases) branch(*cases, floor, depth);
    return cases.has_value();
  }

  // Splits that do not matter multiply the work, so a lemma that leaves one case is worth finding.
  Alternatives choose(std::span<const ProductLemmas::Lemma> lemmas) {
    for (const ProductLemmas::Lemma& lemma : lemmas) {
      if (const std::optional<Alternatives> forced = only_case(lemmas_->clause(lemma)))
        return *forced;
    }
    return lemmas_->clause(lemmas[0]);
  }

  // If at most one alternative has points beyond those of the earlier ones, that one's condition.
  std::optional<Alternatives> only_case(const Alternatives& alternatives) {
    Condition none_so_far = Condition::constant(true);
    std::optional<Condition> feasible;
    for (const Condition& alternative : alternatives) {
      const Condition here = terms_.both(none_so_far, alternative);
      if (!feasible && &alternative == &alternatives.back()) return Alternatives{here};
      const size_t rows = rows_.size();
      require(here);
      const bool is_empty = relax(ceiling(), false) == Solution::Status::empty;
      rows_.resize(rows);
      if (!is_empty) {
        if (feasible) return std::nullopt;
        feasible = here;
      }
      none_so_far = terms_.both(none_so_far, !alternative);
    }
    return Alternatives{*feasible};
  }

  // Where one factor has its present value, the product is linear.
  Alternatives guess(AtomId monomial) {
    ++guesses_;
    const Atom& atom = terms_[monomial];
    const bool fix_a = knowledge_.range(atom.a).width() <= knowledge_.range(atom.b).width();
    const Linear& fixed = fix_a ? atom.a : atom.b;
    const int64_t value = model_.value(fixed);
    const Condition linear = terms_.equal(Linear::of(monomial), (fix_a ? atom.b : atom.a) * value);
    return {terms_.both(terms_.equal(fixed, value), linear), terms_.below(fixed, value),
            terms_.below(value, fixed)};
  }

  // Whether the atom has its true value, for those that their definition does not force to.
  bool is_faithful(AtomId id) const {
    const Atom& atom = terms_[id];
    const int64_t self = model_.value(id);
    switch (atom.kind) {
      case AtomKind::unknown:
        return false;
      case AtomKind::monomial:
        return self == Wide{model_.value(atom.a)} * model_.value(atom.b);
      case AtomKind::wrap64:
        return self == model_.value(atom.a);
      case AtomKind::bit_and:
      case AtomKind::bit_or:
      case AtomKind::bit_xor:
        return self == apply_bitwise(atom.kind, model_.value(atom.a), model_.value(atom.b));
      default:
        return true;
    }
  }

  // Whether the atom has its true value all along any ray.
  bool is_linear_forever(AtomId id) const {
    const Atom& atom = terms_[id];
    if (atom.kind == AtomKind::free)
      return size_of(atom.expr.dtype()) < 8 || atom.expr.dtype() == DType::index;
    return atom.kind != AtomKind::monomial && atom.kind != AtomKind::unknown &&
           atom.kind < AtomKind::wrap64;
  }

  // The point breaks no clause and no lemma, and is the best of its partition.
  void accept(int64_t value) {
    const std::span<const AtomId> atoms = model_.atoms();
    if (!std::all_of(atoms.begin(), atoms.end(), [&](AtomId id) { return is_faithful(id); })) {
      return leave_open(value);
    }
    if (!is_finite(value) && !std::all_of(atoms.begin(), atoms.end(),
                                          [&](AtomId id) { return is_linear_forever(id); })) {
      leave_open(value);
      value = model_.value(objective_);
    }
    outcome_.value = value;
    outcome_.point.emplace().reserve(atoms.size());
    for (AtomId id : atoms) {
      if (terms_[id].is_leaf()) outcome_.point->emplace_back(id, model_.value(id));
    }
  }

  Knowledge& knowledge_;
  Terms& terms_;
  const Linear& objective_;
  Effort effort_;
  Budget budget_;
  Model model_;
  std::vector<const ConditionNode*> tests_;
  std::vector<Row> rows_;
  std::vector<Clause> clauses_;
  bool has_products_ = false;
  std::optional<ProductLemmas> lemmas_;
  int guesses_ = 0;
  int bit_splits_ = 0;
  Outcome outcome_;
};

using Conditions = absl::InlinedVector<Condition, 32>;

// The facts that are connected with `leaves`, or else the others.
Conditions facts_in_reach(Knowledge& knowledge, LeafSet leaves, Reach reach) {
  const Terms& terms = knowledge.terms();
  for (LeafSet before = 0; before != leaves;) {
    before = leaves;
    for (Condition fact : knowledge.relations()) {
      if ((terms[fact].leaves & leaves) != 0) leaves |= terms[fact].leaves;
    }
  }
  Conditions facts;
  for (Condition fact : knowledge.relations()) {
    if (((terms[fact].leaves & leaves) != 0) == (reach == Reach::connected)) facts.push_back(fact);
  }
  return facts;
}

// A point at which the objective is at the low end of its interval is the best.
std::optional<Outcome> guess_outcome(Knowledge& knowledge, std::span<const Condition> conditions,
                                     const Linear& objective) {
  const int64_t floor = knowledge.range(objective).lo;
  if (!is_finite(floor)) return std::nullopt;
  Probe probe(knowledge, conditions);
  for (int number = 0; number < (objective.is_constant() ? kProbes : 1); ++number) {
    if (probe.guess(number, objective) == floor) return Outcome{floor, probe.point(), floor, 1};
  }
  return std::nullopt;
}

}  // namespace

Outcome search(Knowledge& knowledge, Condition condition, const Linear& objective, Effort effort,
               Reach reach) {
  if (knowledge.contradictory()) return {};
  const Terms& terms = knowledge.terms();
  Conditions conditions =
      facts_in_reach(knowledge, terms[condition].leaves | terms.leaves(objective), reach);
  const bool connected = reach == Reach::connected;
  if (connected) conditions.insert(conditions.begin(), condition);
  if (conditions.empty()) return {0, std::vector<std::pair<AtomId, int64_t>>{}, 0};
  const Linear none;
  const Linear& goal = connected ? objective : none;
  if (effort.probes) {
    if (std::optional<Outcome> guessed = guess_outcome(knowledge, conditions, goal)) {
      return *std::move(guessed);
    }
  }
  return Search(knowledge, goal, effort).run(conditions);
}

bool plainly_varies(Knowledge& knowledge, const Linear& value, int64_t divisor) {
  const Conditions facts =
      facts_in_reach(knowledge, knowledge.terms().leaves(value), Reach::connected);
  Probe probe(knowledge, facts);
  std::optional<int64_t> seen;
  for (int number = 0; number < kProbes; ++number) {
    const std::optional<int64_t> found = probe.guess(number, value);
    if (!found) continue;
    if (seen && *seen != div_down(*found, divisor)) return true;
    seen = div_down(*found, divisor);
  }
  return false;
}

}  // namespace loopwright::arith
