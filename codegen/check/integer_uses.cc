// Each load of an integer input becomes a variable. For every index that one reaches, a search then
// finds the widest span of values within which the analyzer proves the index in bounds.

#include "codegen/check/integer_uses.h"

#include <algorithm>
#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/analysis/view.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// Past any dimension, and far from overflowing an index.
constexpr int64_t kSearchLimit = int64_t{1} << 40;

IntegerSpan searched_span(DType type) {
  if (size_of(type) == 8) return {is_signed(type) ? -kSearchLimit : 0, kSearchLimit};
  return {Scalar::lowest(type).as_int(), Scalar::highest(type).as_int()};
}

/// `b` alone if they share nothing.
IntegerSpan shared_span(const IntegerSpan& a, const IntegerSpan& b) {
  const IntegerSpan both = {std::max(a.least, b.least), std::min(a.greatest, b.greatest)};
  return both.least <= both.greatest ? both : b;
}

/// The furthest from `good` towards `limit` that `holds`, which it does up to some point.
template <class Holds>
int64_t furthest(int64_t good, int64_t limit, const Holds& holds) {
  while (good != limit) {
    const int64_t middle = limit - (limit - good) / 2;
    if (holds(middle)) {
      good = middle;
    } else {
      limit = middle + (good < limit ? -1 : 1);
    }
  }
  return good;
}

class IntegerUseFinder {
 public:
  IntegerUseFinder(const Function& function, const Substitution& values)
      : function_(function), views_(function.root), analyzer_(function) {
    for (const auto& [var, value] : values) {
      if (is_integer(var.dtype())) analyzer_.assume(var == value);
    }
    visit(function.root);
  }

  std::unordered_map<Buffer, IntegerUse> uses() && {
    for (auto& [buffer, use] : uses_) {
      const IntegerSpan all = searched_span(buffer.dtype());
      if (use.safe) use.safe = shared_span(*use.safe, all);
      if (use.usual) use.usual = shared_span(*use.usual, use.safe.value_or(all));
      if (use.safe == all && size_of(buffer.dtype()) < 8) use.safe.reset();
    }
    return std::move(uses_);
  }

 private:
  using Inputs = std::vector<Var>;
  /// What the stores so far have put in a buffer.
  struct Stored {
    Expr value;  ///< Undefined if there are several.
    std::vector<Expr> facts;
    Inputs inputs;
  };

  void visit(const Body& body) {
    const size_t mark = facts_.size();
    for (const Stmt& stmt : body) visit(stmt);
    facts_.resize(mark);
  }

  void visit(const Stmt& stmt) {
    const size_t mark = facts_.size();
    if (const auto* let = stmt.as<Let>()) return define(let->var, read(let->value));
    if (const auto* loop = stmt.as<For>()) {
      const Range range = {read(loop->range.min), read(loop->range.extent)};
      for (const Var& input : inputs_of(range.extent)) use_of(input).delicate = true;
      reached_[loop->var] = inputs_of(range.min + range.extent);
      facts_.push_back(in_range(loop->var, range));
      visit(loop->body);
    } else if (const auto* block = stmt.as<Block>()) {
      enter(*block);
      visit(block->init);
      visit(block->body);
    } else if (const auto* branch = stmt.as<If>()) {
      facts_.push_back(read(branch->condition));
      visit(branch->then_body);
      facts_.back() = !facts_.back();
      visit(branch->else_body);
    } else if (const auto* write = stmt.as<Store>()) {
      access(write->buffer, write->indices);
      if (write->mode == StoreMode::unique) note_distinct(write->indices);
      note_store(views_.owner(write->buffer), read(write->value));
    } else if (const auto* view = stmt.as<View>()) {
      access_box(view->source, view->window);
    } else if (const auto* copy = stmt.as<Copy>()) {
      const std::vector<Expr> any(copy->source.rank(), Var("any"));
      note_store(views_.owner(copy->destination), loaded(make_access(Op::load, copy->source, any)));
    } else {
      if (const auto* launch = stmt.as<Launch>()) {
        for (const LaunchAxis& axis : launch->axes)
          facts_.push_back(in_range(axis.var, {0, axis.extent}));
      }
      for_each_child(
          stmt, [&](const Expr& expr) { read(expr); }, [&](const Body& body) { visit(body); });
    }
    facts_.resize(mark);
  }

  void enter(const Block& block) {
    facts_.push_back(read(block.predicate));
    for (const BlockIter& iter : block.iters) {
      define(iter.var, read(iter.binding));
      require(iter.var, {read(iter.domain.min), read(iter.domain.extent)});
    }
    for (const auto* regions : {&block.reads, &block.writes}) {
      for (const Region& region : regions->value_or(std::vector<Region>()))
        access_box(region.buffer, region.ranges);
    }
  }

  void access_box(const Buffer& buffer, std::span<const Range> ranges) {
    for (size_t d = 0; d < ranges.size(); ++d)
      require(read(ranges[d].min), {0, buffer.shape()[d] - read(ranges[d].extent) + 1});
  }

  void define(const Var& var, const Expr& value) {
    reached_[var] = inputs_of(value);
    if (var.type().lanes == 1 && (is_integer(var.dtype()) || var.dtype() == boolean))
      facts_.push_back(var == value);
  }

  void note_store(const Buffer& owner, const Expr& value) {
    const auto [found, first] = stored_.try_emplace(owner);
    Stored& stored = found->second;
    for (const Var& input : inputs_of(value)) add_input(stored.inputs, input);
    stored.value = first && !function_.is_param(owner) ? value : Expr();
    stored.facts = first ? facts_ : std::vector<Expr>();
  }

  /// Notes the accesses of `expr`, and returns it with variables for its loads.
  Expr read(const Expr& expr) {
    const Op op = expr.op();
    if (op == Op::load || op == Op::address) access(expr.buffer(), expr.operands());
    if (op == Op::load) return loaded(expr);
    if (op == Op::let) {
      define(Var::from(expr.operand(0)), read(expr.operand(1)));
      return read(expr.operand(2));
    }
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) {
      const bool guarded =
          !operands.empty() && operands[0].type() == boolean &&
          (op == Op::if_then_else || op == Op::logical_and || op == Op::logical_or);
      const size_t mark = facts_.size();
      const bool negated = op == Op::logical_or || operands.size() == 2;
      if (guarded) facts_.push_back(negated ? !operands[0] : operands[0]);
      operands.push_back(read(operand));
      if (guarded) facts_.resize(mark);
    }
    if (op == Op::pointer) require(operands[0], {0, expr.buffer().element_count()});
    if (op == Op::call_extern) note_call(operands);
    if (op_info(op).group == OpClass::comparison) {
      note_comparison(operands[0], operands[1]);
      note_comparison(operands[1], operands[0]);
    }
    return operands.empty() ? expr : with_operands(expr, operands);
  }

  Expr loaded(const Expr& load) {
    const Buffer& owner = views_.owner(load.buffer());
    const auto stored = stored_.find(owner);
    const bool scalar = load.type().lanes == 1;
    if (stored != stored_.end() && stored->second.value.defined() && is_integer(load.dtype()) &&
        stored->second.value.type() == load.type()) {
      const auto [known, fresh] = loads_.try_emplace(load, Var("stored", load.type()));
      if (fresh) {
        reached_[known->second] = stored->second.inputs;
        meanings_[known->second] = stored->second.facts;
        if (scalar) meanings_[known->second].push_back(known->second == stored->second.value);
      }
      return known->second;
    }
    const bool is_input = function_.is_param(owner) && is_integer(owner.dtype());
    const bool plain = is_input && scalar && load.dtype() == owner.dtype();
    const Var& var =
        loads_.try_emplace(load, Var("loaded", plain ? Type(DType::index) : load.type()))
            .first->second;
    Inputs inputs = stored != stored_.end() ? stored->second.inputs : Inputs();
    if (is_input) {
      inputs.push_back(plain ? var : Var("lanes"));
      owners_[inputs.back()] = owner;
    }
    if (!inputs.empty()) reached_[var] = std::move(inputs);
    return cast(load.dtype(), var);
  }

  void access(const Buffer& buffer, std::span<const Expr> indices) {
    for (size_t d = 0; d < indices.size(); ++d) require(read(indices[d]), {0, buffer.shape()[d]});
    const Buffer& owner = views_.owner(buffer);
    if (owner == buffer) return;
    const auto is_scalar = [](const Expr& index) { return index.type().lanes == 1; };
    if (!std::ranges::all_of(indices, is_scalar)) return;
    if (const auto own = views_.owner_indices(buffer, {indices.begin(), indices.end()}))
      access(owner, *own);
  }

  void note_distinct(std::span<const Expr> indices) {
    for (const Expr& index : indices) {
      for (const Var& input : inputs_of(read(index))) use_of(input).distinct = true;
    }
  }

  void note_call(std::span<const Expr> arguments) {
    for (const Expr& argument : arguments) {
      if (argument.op() == Op::pointer || argument.op() == Op::address) {
        const Buffer& owner = views_.owner(argument.buffer());
        if (function_.is_param(owner) && is_integer(owner.dtype())) uses_[owner].delicate = true;
        for (const Var& input : stored_[owner].inputs) use_of(input).delicate = true;
      } else {
        for (const Var& input : inputs_of(argument)) use_of(input).delicate = true;
      }
    }
  }

  /// A length or a label is compared with a loop's variable, and means something in its range.
  void note_comparison(const Expr& data, const Expr& position) {
    if (!is_integer(position.dtype()) || position.type().lanes != 1 || !position.is_pure()) return;
    const Inputs inputs = inputs_of(data);
    if (inputs.empty() || !inputs_of(position).empty()) return;
    const Analyzer::Frame frame(analyzer_);
    assume_facts(position);
    const Bounds bounds = analyzer_.bounds(position);
    if (!bounds.min || !bounds.max || *bounds.min == *bounds.max || *bounds.min < -1 ||
        *bounds.max >= INT32_MAX) {
      return;
    }
    for (const Var& input : inputs) widen_usual(input, {*bounds.min, *bounds.max + 1});
  }

  /// Narrows the inputs that `index` comes from to what keeps it in `range`.
  void require(const Expr& index, const Range& range) {
    const Inputs inputs = inputs_of(index);
    if (inputs.empty()) return;
    const Analyzer::Frame frame(analyzer_);
    const bool scalar = index.type().lanes == 1;
    const Expr inside = scalar ? in_range(index, range) : bool_constant(false);
    assume_facts(index);
    const int64_t extent =
        std::clamp<int64_t>(analyzer_.bounds(range.extent).max.value_or(1), 1, kSearchLimit);
    if (analyzer_.proves(inside)) {
      for (const Var& input : inputs) widen_usual(input, {-1, extent});
      return;
    }
    IntegerSpan all = searched_span(owners_.at(inputs[0]).dtype());
    for (const Var& input : inputs)
      all = shared_span(all, searched_span(owners_.at(input).dtype()));
    const IntegerSpan safe = proved_span(inputs, inside, all).value_or(IntegerSpan{0, extent - 1});
    const bool open = (safe.least < 0 && safe.least == all.least) || safe.greatest == all.greatest;
    for (const Var& input : inputs) {
      IntegerUse& use = use_of(input);
      use.safe = use.safe ? shared_span(*use.safe, safe) : safe;
      widen_usual(input, open ? shared_span({-1, extent}, safe) : safe);
    }
  }

  std::optional<IntegerSpan> proved_span(const Inputs& inputs, const Expr& inside,
                                         const IntegerSpan& all) {
    const auto holds = [&](int64_t least, int64_t greatest) {
      const Analyzer::Frame frame(analyzer_);
      for (const Var& input : inputs) analyzer_.bind(input, {least, greatest - least + 1});
      return analyzer_.proves(inside);
    };
    for (const int64_t start : {int64_t{0}, int64_t{1}, middle_value(inputs, inside, all)}) {
      if (!holds(start, start)) continue;
      const int64_t greatest =
          furthest(start, all.greatest, [&](int64_t end) { return holds(start, end); });
      return IntegerSpan{
          furthest(start, all.least, [&](int64_t end) { return holds(end, greatest); }), greatest};
    }
    return std::nullopt;
  }

  /// The middle of the values that are in bounds in some iteration.
  int64_t middle_value(const Inputs& inputs, const Expr& inside, const IntegerSpan& all) {
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(inputs[0], {all.least / 2, all.greatest / 2 - all.least / 2});
    for (const Var& input : inputs) analyzer_.assume(input == inputs[0]);
    analyzer_.assume(inside);
    const Bounds bounds = analyzer_.bounds(inputs[0]);
    return bounds.empty ? 0 : (bounds.min.value_or(0) + bounds.max.value_or(0)) / 2;
  }

  /// What holds here, and where the values that `subject` loads were stored.
  void assume_facts(const Expr& subject) {
    std::vector<Expr> pending = facts_;
    std::unordered_set<Expr> seen;
    const auto add_meanings = [&](const Expr& expr) {
      for (const Var& var : meanings_.empty() ? std::vector<Var>() : free_vars(expr)) {
        const auto found = meanings_.find(var);
        if (found != meanings_.end() && seen.insert(var).second)
          pending.insert(pending.end(), found->second.begin(), found->second.end());
      }
    };
    add_meanings(subject);
    for (size_t at = 0; at < pending.size(); ++at) {
      const Expr fact = pending[at];
      analyzer_.assume(fact);
      add_meanings(fact);
    }
  }

  static void add_input(Inputs& inputs, const Var& input) {
    if (std::ranges::none_of(inputs, [&](const Var& known) { return known.same_as(input); }))
      inputs.push_back(input);
  }

  Inputs inputs_of(const Expr& expr) const {
    Inputs inputs;
    walk(expr, [&](const Expr& node) {
      const auto found = node.op() == Op::var ? reached_.find(node) : reached_.end();
      if (found == reached_.end()) return;
      for (const Var& input : found->second) add_input(inputs, input);
    });
    return inputs;
  }

  IntegerUse& use_of(const Var& input) { return uses_[owners_.at(input)]; }

  void widen_usual(const Var& input, const IntegerSpan& span) {
    std::optional<IntegerSpan>& usual = use_of(input).usual;
    usual = usual.value_or(span);
    usual = {std::min(usual->least, span.least), std::max(usual->greatest, span.greatest)};
  }

  const Function& function_;
  Views views_;
  Analyzer analyzer_;
  std::vector<Expr> facts_;
  std::unordered_map<Expr, Var> loads_;
  std::unordered_map<Expr, Buffer> owners_;   ///< Of the variables for elements of inputs.
  std::unordered_map<Expr, Inputs> reached_;  ///< Those that each variable's value comes from.
  std::unordered_map<Expr, std::vector<Expr>> meanings_;
  std::unordered_map<Buffer, Stored> stored_;
  std::unordered_map<Buffer, IntegerUse> uses_;
};

}  // namespace

std::unordered_map<Buffer, IntegerUse> find_integer_uses(const Function& function,
                                                         const Substitution& values) {
  return IntegerUseFinder(function, values).uses();
}

}  // namespace loopwright
