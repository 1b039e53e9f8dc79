// A choice does nothing but compare and select, so all that it can learn of its values is which are
// NaN and how the others are ordered. An infinity is just a value at one end. A law is therefore
// decided by running it on symbols, once for each way to answer the questions that it asks.

#include "arith/reducer/laws.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace loopwright {
namespace {

/// A law that has more cases than this counts as false.
constexpr int kMaxLawCases = 1 << 18;

/// A value that is known only by the answers about it. 0 and 1 are false and true.
using Symbol = int;
using Symbols = std::vector<Symbol>;

/// One way to answer questions about symbols, in which the answers agree.
class Answers {
 public:
  explicit Answers(size_t most_symbols) : width_(most_symbols + 2) { start_over(); }

  /// Moves to the next way, and forgets all symbols. False if there is none.
  bool advance() {
    while (!picks_.empty() && ++picks_.back().chosen == picks_.back().options) picks_.pop_back();
    start_over();
    return !picks_.empty();
  }

  Symbol any_bool() { return pick(2); }
  /// Whether it is NaN is left open if `is_nan` is missing.
  Symbol any(std::optional<bool> is_nan) {
    nan_.push_back(is_nan);
    return static_cast<Symbol>(nan_.size()) - 1;
  }

  bool is_nan(Symbol a) {
    if (!nan_[a]) nan_[a] = pick(2) == 1;
    return *nan_[a];
  }

  /// The sign of `a - b`, for two numbers.
  int compare(Symbol a, Symbol b) {
    std::array<int, 3> signs = {};
    int count = 0;
    if (link(b, a) == Link::none) signs[count++] = -1;
    if (link(a, b) == Link::none) signs[count++] = 1;
    if (link(a, b) != Link::below && link(b, a) != Link::below) signs[count++] = 0;
    if (count == 1) return signs[0];
    const int sign = signs[pick(count)];
    if (sign <= 0) add_link(a, b, sign < 0 ? Link::below : Link::at_most);
    if (sign >= 0) add_link(b, a, sign > 0 ? Link::below : Link::at_most);
    return sign;
  }

 private:
  enum class Link : uint8_t { none, at_most, below };
  struct Pick {
    int chosen;
    int options;
  };

  void start_over() {
    asked_ = 0;
    nan_.assign(2, false);
    links_.assign(width_ * width_, Link::none);
    for (size_t at = 0; at < width_; ++at) link(at, at) = Link::at_most;
    link(0, 1) = Link::below;
  }

  int pick(int options) {
    if (asked_ == picks_.size()) picks_.push_back({0, options});
    return picks_[asked_++].chosen;
  }

  Link& link(size_t from, size_t to) { return links_[from * width_ + to]; }

  /// With all that follows from it.
  void add_link(Symbol a, Symbol b, Link known) {
    for (size_t low = 0; low < nan_.size(); ++low) {
      for (size_t high = 0; high < nan_.size() && link(low, a) != Link::none; ++high) {
        if (link(b, high) == Link::none) continue;
        link(low, high) = std::max({link(low, high), link(low, a), known, link(b, high)});
      }
    }
  }

  size_t width_;
  std::vector<Pick> picks_;
  size_t asked_ = 0;
  std::vector<std::optional<bool>> nan_;
  std::vector<Link> links_;
};

/// Runs the accumulators that choose on symbols.
class SymbolicChoices {
 public:
  explicit SymbolicChoices(const Reducer& reducer)
      : has_nan_(!reducer.needs_numbers), answers_(kMaxTuples * reducer.accumulators.size()) {
    for (const Accumulator& one : reducer.accumulators) {
      if (one.candidate.defined()) members_.push_back(&one);
    }
  }

  /// Whether every start is a partial result, and `law` holds for every two of those.
  bool always(Callback<bool(const Symbols&, const Symbols&)> law) {
    for (int cases = 0; cases < kMaxLawCases; ++cases) {
      start_.clear();
      for (const Accumulator* one : members_) start_.push_back(any_like(one->start));
      const Symbols a = any(), b = any();
      if (!is_partial(start_) || (is_partial(a) && is_partial(b) && !law(a, b))) return false;
      if (!answers_.advance()) return true;
    }
    return false;
  }

  const Symbols& start() const { return start_; }
  bool is_partial(const Symbols& values) { return same(join(start_, values), values); }

  Symbols any() {
    Symbols values;
    for (const Accumulator* one : members_) values.push_back(any_like(one->element));
    return values;
  }

  Symbols join(const Symbols& earlier, const Symbols& later) {
    Symbols joined;
    for (const Accumulator* one : members_) joined.push_back(run(one->combined, earlier, later));
    return joined;
  }

  bool same(const Symbols& a, const Symbols& b) {
    return std::equal(a.begin(), a.end(), b.begin(), [&](Symbol x, Symbol y) {
      return x == y || compares(Op::eq, x, y) || (answers_.is_nan(x) && answers_.is_nan(y));
    });
  }

  Symbol run(const Expr& expr, const Symbols& earlier, const Symbols& later) {
    const auto operand = [&](size_t at) { return run(expr.operand(at), earlier, later); };
    switch (expr.op()) {
      case Op::var:
        return value_of(expr, earlier, later);
      case Op::constant:
        return expr.value().as_bool();
      case Op::select:
      case Op::if_then_else:
        return operand(operand(0) != 0 ? 1 : 2);
      case Op::logical_not:
        return operand(0) == 0;
      case Op::logical_and:
        return operand(0) != 0 && operand(1) != 0;
      case Op::logical_or:
        return operand(0) != 0 || operand(1) != 0;
      case Op::isnan:
        return answers_.is_nan(operand(0));
      default:
        break;
    }
    const Symbol a = operand(0);
    const Symbol b = operand(1);
    if (expr.op() != Op::min && expr.op() != Op::max) return compares(expr.op(), a, b);
    return answers_.is_nan(a) || compares(expr.op() == Op::min ? Op::lt : Op::gt, b, a) ? b : a;
  }

 private:
  /// The start, two partial results and a step.
  static constexpr size_t kMaxTuples = 4;

  Symbol any_like(const Expr& value) {
    if (value.dtype() == boolean) return answers_.any_bool();
    if (!has_nan_ || !is_float(value.dtype())) return answers_.any(false);
    if (value.op() != Op::constant) return answers_.any(std::nullopt);
    return answers_.any(std::isnan(value.value().as_float()));
  }

  Symbol value_of(const Expr& var, const Symbols& earlier, const Symbols& later) const {
    size_t at = 0;
    while (!var.same_as(members_[at]->earlier) && !var.same_as(members_[at]->later)) ++at;
    return var.same_as(members_[at]->earlier) ? earlier[at] : later[at];
  }

  bool compares(Op op, Symbol a, Symbol b) {
    if (answers_.is_nan(a) || answers_.is_nan(b)) return op == Op::ne;
    const int sign = answers_.compare(a, b);
    if (sign == 0) return op == Op::eq || op == Op::le || op == Op::ge;
    return op == Op::ne || (sign < 0 ? op == Op::lt || op == Op::le : op == Op::gt || op == Op::ge);
  }

  bool has_nan_;
  std::vector<const Accumulator*> members_;
  Answers answers_;
  Symbols start_;
};

}  // namespace

// The start is a partial result, and a step keeps it one. By induction over the steps of the later
// run, joining that run is then the same as taking its steps.
bool choices_split(const Reducer& reducer) {
  SymbolicChoices on(reducer);
  return on.always([&](const Symbols& earlier, const Symbols& later) {
    const Symbols step = on.any();
    const Symbols longer = on.join(later, step);
    return on.is_partial(longer) && on.same(on.join(earlier, on.start()), earlier) &&
           on.same(on.join(earlier, longer), on.join(on.join(earlier, later), step));
  });
}

bool choices_commute(const Reducer& reducer) {
  SymbolicChoices on(reducer);
  return on.always(
      [&](const Symbols& a, const Symbols& b) { return on.same(on.join(a, b), on.join(b, a)); });
}

bool choices_follow(const Reducer& reducer, const Expr& keeps) {
  SymbolicChoices on(reducer);
  return on.always([&](const Symbols& earlier, const Symbols&) {
    const Symbols later = on.any();
    return on.same(on.join(earlier, later), on.run(keeps, earlier, later) != 0 ? earlier : later);
  });
}

}  // namespace loopwright
