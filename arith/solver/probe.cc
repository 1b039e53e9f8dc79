#include "arith/solver/probe.h"

#include <algorithm>
#include <cstdlib>

namespace loopwright::arith {
namespace {

// The atoms and conditions that one guess may evaluate.
constexpr int kMaxSteps = 200;
// How far an unbounded leaf goes.
constexpr int64_t kReach = 64;

}  // namespace

std::optional<int64_t> Probe::guess(int number, const Linear& objective) {
  values_.clear();
  number_ = number;
  steps_ = 0;
  failed_ = false;
  // A corner follows the objective. Otherwise the conditions go first, as some define variables.
  if (number == 0) value_of(objective, 1);
  for (const Condition condition : conditions_) {
    if (!holds(condition) || failed_) return std::nullopt;
  }
  const int64_t value = value_of(objective, 1);
  return failed_ ? std::nullopt : std::optional(value);
}

std::vector<std::pair<AtomId, int64_t>> Probe::point() const {
  std::vector<std::pair<AtomId, int64_t>> leaves;
  leaves.reserve(values_.size());
  std::copy_if(values_.begin(), values_.end(), std::back_inserter(leaves),
               [&](const auto& value) { return terms_[value.first].is_leaf(); });
  return leaves;
}

bool Probe::holds(Condition condition) {
  failed_ = failed_ || ++steps_ > kMaxSteps;
  if (condition.node == 0 || failed_) return !condition.negated;
  const ConditionNode& node = terms_[condition];
  if (node.is_conjunction) {
    const bool first = holds(node.first);
    return (holds(node.second) && first) != condition.negated;
  }
  if (node.limits.is_point() && !condition.negated) solve_for_new_leaf(node.value, node.limits.lo);
  const int lean = node.limits.has_hi() != condition.negated ? 1 : -1;
  return node.limits.contains(value_of(node.value, lean)) != condition.negated;
}

// A definition's variable is newer than the atoms of its value, and so is the last term.
void Probe::solve_for_new_leaf(const Linear& value, int64_t wanted) {
  const Term& last = value.terms().back();
  if (std::abs(last.factor) != 1 || terms_[last.atom].kind != AtomKind::free) return;
  Wide rest = 0;
  for (const Term& term : value.terms().first(value.terms().size() - 1)) {
    rest = checked(rest + Wide{term.factor} * value_of(term.atom, 1));
  }
  const int64_t solution = checked((wanted - rest) * last.factor);
  if (find(last.atom) == nullptr && knowledge_.range(last.atom).contains(solution)) {
    values_.emplace_back(last.atom, solution);
  }
}

int64_t Probe::value_of(const Linear& value, int lean) {
  int64_t sum = value.constant();
  for (const Term& term : value.terms()) {
    sum = checked(sum + Wide{term.factor} * value_of(term.atom, term.factor > 0 ? lean : -lean));
  }
  return sum;
}

int64_t Probe::value_of(AtomId id, int lean) {
  if (const int64_t* known = find(id)) return *known;
  failed_ = failed_ || ++steps_ > kMaxSteps;
  if (failed_) return 0;
  const Atom& atom = terms_[id];
  const int64_t value = atom.kind == AtomKind::free ? choose(id, lean) : compute(atom, lean);
  values_.emplace_back(id, value);
  return value;
}

int64_t Probe::choose(AtomId leaf, int lean) {
  const Span range = knowledge_.range(leaf);
  const Wide middle = range.nearest_zero();
  const int64_t lo = range.has_lo() ? range.lo : checked(middle - kReach);
  const int64_t hi = range.has_hi() ? range.hi : checked(middle + kReach);
  if (number_ == 0 || failed_) return lean > 0 ? lo : hi;
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15U;
  uint64_t noise = (values_.size() * 16 + static_cast<uint64_t>(number_)) * kOdd;
  noise = (noise ^ noise >> 29) * kOdd >> 32;
  return static_cast<int64_t>(lo + ((Wide{hi} - lo + 1) * noise >> 32));
}

int64_t Probe::compute(const Atom& atom, int lean) {
  const int64_t a = value_of(atom.a, lean);
  const int64_t b = value_of(atom.b, lean);
  switch (atom.kind) {
    case AtomKind::alias:
      return a;
    case AtomKind::quotient:
      return b == 0 ? 0 : div_down(a, b);
    case AtomKind::remainder:
      return b == 0 ? 0 : mod_down(a, b);
    case AtomKind::monomial:
    case AtomKind::product:
      return checked(Wide{a} * b);
    case AtomKind::min:
      return std::min(a, b);
    case AtomKind::max:
      return std::max(a, b);
    case AtomKind::select:
      return holds(atom.condition) ? a : b;
    default:
      failed_ = true;
      return 0;
  }
}

const int64_t* Probe::find(AtomId id) const {
  for (const auto& [atom, value] : values_) {
    if (atom == id) return &value;
  }
  return nullptr;
}

int64_t Probe::checked(Wide value) {
  failed_ = failed_ || !is_finite(value);
  return failed_ ? 0 : static_cast<int64_t>(value);
}

}  // namespace loopwright::arith
