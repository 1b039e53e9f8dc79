#include "schedule/legality/fold_chain.h"

#include <algorithm>

#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/checked_index.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

std::string name_for_refusal(const Stmt& stmt) {
  const std::vector<Stmt> inside = children_of(stmt, StmtKind::block);
  const Block* block =
      inside.empty() || stmt.as<Block>() ? stmt.as<Block>() : inside[0].as<Block>();
  return block != nullptr ? "block \"" + block->name + "\"" : "another statement";
}

bool share_a_buffer(const std::vector<Buffer>& a, const std::vector<Buffer>& b) {
  return std::ranges::any_of(a, [&](const Buffer& buffer) { return contains(b, buffer); });
}

}  // namespace

FoldChain::FoldChain(const Function& function, const Views& views, const Path& last,
                     std::span<const Path> others)
    : function_(function),
      views_(views),
      top_(last.begin(), last.begin() + require_plain_nest(function, last) + 1),
      analyzer_(analyzer_before(function, top_)) {
  const Position position = position_in(top_.end()[-2], top_.back());
  last_ = place_ = position.index;
  for (const Stmt& stmt : position.body) {
    Effects effects = effects_of(stmt, views);
    // What a branch does not store, it hands on.
    for (const Buffer& written : effects.writes) {
      if (stmt.contains(StmtKind::branch) && !contains(effects.reads, written))
        effects.reads.push_back(written);
    }
    entries_.push_back({stmt, std::move(effects.reads), std::move(effects.writes)});
  }
  admit(last_);
  const Block& block = block_at(last);
  const auto reduces = [](const BlockIter& iter) { return iter.kind == IterKind::reduce; };
  if (!entries_[last_].formula->op || std::ranges::count_if(block.iters, reduces) != 1) {
    throw refusal("needs block \"{}\" to reduce over one iterator", block.name)
        .with_help("transform_block_layout joins several");
  }
  step_ = *std::ranges::find_if(block.iters, reduces);
  BlockNest(function, last, top_.size() - 1).require_independent_points();
  for (const BlockIter& iter : block.iters) analyzer_.bind(iter.var, iter.domain);

  std::vector<bool> is_fed(entries_.size());
  for (const Path& path : others) {
    const size_t at = position_of(path);
    admit(at);
    place_ = std::max(place_, at);
    is_fed[at] = entries_[at].formula->op.has_value();
  }
  admit_between(std::move(is_fed));

  const Store& store = entries_[last_].formula->store;
  const Expr element = store.buffer.load(store.indices);
  if (!std::ranges::all_of(store.indices, &Expr::is_pure))
    throw refusal("cannot tell what block \"{}\" writes, as data decide it", block.name);
  add_reduction(last_, {}, element);
  Fold own = std::move(folds_.back());
  folds_.pop_back();
  entries_[last_].is_used = true;
  for (size_t at = 0; at <= place_; ++at) {
    if (!entries_[at].is_used && entries_[at].formula && entries_[at].formula->op) add_sibling(at);
  }
  for (const Entry& entry : entries_) {
    if (!entry.formula || entry.is_used) continue;
    throw refusal("needs {} to feed block \"{}\", or to fold the same values",
                  name_for_refusal(entry.stmt), block.name);
  }
  if (folds_.empty()) {
    throw refusal("finds no reduction that block \"{}\" depends on", block.name)
        .with_help("name one whose result is the same at all of the block's steps");
  }
  folds_.push_back(std::move(own));
  for (const Fold& fold : folds_) check_choices(fold.term);
  decide_fates();
  outputs_.push_back({folds_.size() - 1, last.back(), element});
  defer_readers();
}

std::vector<Var> FoldChain::varying() const {
  std::vector<Var> all = {step_.var};
  for (const StepReduction& one : step_reductions_) all.push_back(one.fold.result);
  return all;
}

size_t FoldChain::position_of(const Path& path) const {
  const Stmt& nest = path[require_plain_nest(function_, path)];
  for (size_t at = 0; at < entries_.size(); ++at) {
    if (at != last_ && entries_[at].stmt.same_as(nest)) return at;
  }
  throw refusal("needs block \"{}\" to be another in the same loops", block_at(path).name);
}

std::optional<size_t> FoldChain::last_writer(size_t before, const Buffer& owner) const {
  while (before-- > 0) {
    if (contains(entries_[before].writes, owner)) return before;
  }
  return std::nullopt;
}

void FoldChain::admit(size_t at) {
  Entry& entry = entries_[at];
  Path path(top_.begin(), top_.end() - 1);
  path.push_back(entry.stmt);
  while (path.back().kind() == StmtKind::loop && loop_at(path).body.size() == 1)
    path.push_back(loop_at(path).body[0]);
  if (path.back().kind() != StmtKind::block ||
      plain_nest_depth(function_, path) != top_.size() - 1) {
    throw refusal("needs {}, which lies between the reductions, to be a plain nest",
                  name_for_refusal(entry.stmt))
        .with_help("apply it after distribute, and before the steps that split or fill loops");
  }
  entry.block = path.back();
  entry.formula = formula_of(entry.block, views_);
  const Store& store = entry.formula->store;
  if (at != last_ && (views_.find(store.buffer) || !fills_by_iterators(block_at(path), store))) {
    throw refusal("needs block \"{}\" to write all of {}, with its iterators as the indices",
                  block_at(path).name, views_.owner(store.buffer).name())
        .with_help("transform_block_layout can give it those iterators");
  }
}

void FoldChain::admit_between(std::vector<bool> is_fed) {
  const auto for_each_source = [&](size_t at, Callback<void(size_t)> visit) {
    for (const Buffer& buffer : entries_[at].reads) {
      const std::optional<Formula>& formula = entries_[at].formula;
      const bool accumulates =
          formula ? formula->op.has_value()
                  : (entries_[at].stmt.summary().flags & detail::Summary::kInit) != 0;
      if (accumulates && contains(entries_[at].writes, buffer)) continue;
      if (const std::optional<size_t> writer = last_writer(at, buffer)) visit(*writer);
    }
  };
  for (size_t at = std::ranges::find(is_fed, true) - is_fed.begin(); at < place_; ++at)
    for_each_source(at, [&](size_t writer) { is_fed[at] = is_fed[at] || is_fed[writer]; });
  for (size_t at = place_; at > 0; --at) {
    if (!entries_[at].formula) continue;
    for_each_source(at, [&](size_t writer) {
      if (is_fed[writer] && !entries_[writer].formula) admit(writer);
    });
  }
}

/// `expr`, which the member `reader` computes, with values for its loads of members.
Expr FoldChain::expand(size_t reader, const Expr& expr) {
  if (expr.op() == Op::let) {
    return expand(reader,
                  substitute(expr.operand(2), {{Var::from(expr.operand(0)), expr.operand(1)}}));
  }
  Expr node = map_operands(expr, [&](const Expr& operand) { return expand(reader, operand); });
  if (node.op() == Op::cast) return cast(node.dtype(), node.operand(0));
  // Once `h` is `a * 4 + b`, an index `h // 4` must show that it ignores `b`.
  if ((node.op() == Op::floordiv || node.op() == Op::floormod) && node.is_pure() &&
      node.dtype() == DType::index) {
    return analyzer_.simplify(node);
  }
  if (node.op() != Op::load) return node;
  const Buffer& owner = views_.owner(node.buffer());
  const std::optional<size_t> writer = last_writer(reader, owner);
  if (!writer || !entries_[*writer].formula) {
    inputs_.emplace_back(reader, owner);
    return node;
  }
  if (writer == last_) {
    throw refusal("would finish {} only with the pass, and {} needs it before", owner.name(),
                  name_for_refusal(entries_[reader].stmt));
  }
  std::optional<std::vector<Expr>> indices =
      views_.owner_indices(node.buffer(), {node.operands().begin(), node.operands().end()});
  if (!indices || !std::ranges::all_of(*indices, &Expr::is_pure) ||
      !std::ranges::all_of(*indices, [&](const Expr& index) {
        return std::ranges::all_of(free_vars(index),
                                   [](const Var& var) { return var.dtype() == DType::index; }) ||
               is_fixed_in_call(function_, index);
      })) {
    throw refusal("cannot tell which element of {} {} reads", owner.name(),
                  name_for_refusal(entries_[reader].stmt));
  }
  for (Expr& index : *indices) {
    if (index.op() != Op::var) index = analyzer_.simplify(index);
  }
  return value_of(*writer, *indices);
}

/// The spatial iterators of a member, at the point that writes an element.
Substitution FoldChain::values_at(size_t at, std::span<const Expr> indices) const {
  const Entry& entry = entries_[at];
  const Store& store = entry.formula->store;
  Substitution values;
  for (const BlockIter& iter : entry.block.as<Block>()->iters) {
    if (iter.kind == IterKind::reduce) continue;
    const auto index =
        std::ranges::find_if(store.indices, [&](auto& one) { return one.same_as(iter.var); });
    values.emplace_back(iter.var, index == store.indices.end()
                                      ? iter.domain.min
                                      : indices[index - store.indices.begin()]);
  }
  return values;
}

Expr FoldChain::value_of(size_t writer, const std::vector<Expr>& indices) {
  Entry& entry = entries_[writer];
  entry.is_used = true;
  const Store& store = entry.formula->store;
  const Expr element = store.buffer.load(indices);
  for (const auto& [known, result] : entry.instances) {
    if (identical(known, element)) return result;
  }
  Substitution values = values_at(writer, indices);
  if (!entry.formula->op) return expand(writer, substitute(store.value, values));
  // It is computed even where a condition kept the reader from reading it.
  if (!analyzer_.proves(is_within(indices, store.buffer.shape())))
    throw refusal("could not prove that {} is in bounds at every step", to_string(element));
  Var result = add_reduction(writer, std::move(values), element);
  entry.instances.emplace_back(element, result);
  return result;
}

Var FoldChain::add_reduction(size_t at, Substitution values, const Expr& element) {
  const Block& block = *entries_[at].block.as<Block>();
  const Formula& formula = *entries_[at].formula;
  const bool is_per_step = uses(element, step_.var);
  std::vector<std::pair<Var, Range>> axes;
  for (const BlockIter& iter : block.iters) {
    if (iter.kind != IterKind::reduce) continue;
    axes.emplace_back(iter.var.fresh(iter.var.name()), iter.domain);
    values.emplace_back(iter.var, is_per_step ? Expr(axes.back().first)
                                              : step_.var - step_.domain.min + iter.domain.min);
  }
  if (!is_per_step &&
      (axes.size() != 1 || !identical(axes[0].second.extent, step_.domain.extent))) {
    throw refusal("needs block \"{}\" to reduce over one iterator of extent {}, as the last does",
                  block.name, to_string(step_.domain.extent));
  }
  if (at == last_) values.clear();
  Fold fold = {block.name, Var(formula.store.buffer.name(), element.dtype()), *formula.op};
  fold.start = loopwright::fold(expand(at, substitute(formula.start, values)));
  fold.term = loopwright::fold(expand(at, substitute(formula.store.value, values)));
  if (!is_per_step) return folds_.emplace_back(std::move(fold)).result;
  for (const Entry& entry : entries_) {
    for (const auto& [other, result] : entry.instances) {
      if (!uses(fold.term, result) && !uses(fold.start, result)) continue;
      throw refusal("cannot compute block \"{}\" a tile at a time, since it needs {} whole",
                    block.name, other.buffer().name());
    }
  }
  return step_reductions_.emplace_back(StepReduction{std::move(fold), std::move(axes)}).fold.result;
}

/// Gives values to the variables of `found` that have none, so that `expr` would read elements
/// which the chain has computed.
void FoldChain::match_instances(size_t reader, const Expr& expr, Substitution& found) const {
  walk(expr, [&](const Expr& load) {
    const std::optional<size_t> at =
        load.op() == Op::load ? last_writer(reader, load.buffer()) : std::nullopt;
    if (!at || at == last_ || !entries_[*at].formula) return;
    const Entry& entry = entries_[*at];
    if (!entry.formula->op) {
      const Expr value = substitute(entry.formula->store.value, values_at(*at, load.operands()));
      return match_instances(*at, value, found);
    }
    for (size_t d = 0; d < load.operands().size() && !entry.instances.empty(); ++d) {
      const Expr& index = entry.instances[0].first.operand(d);
      for (auto& [var, value] : found) {
        if (!value.defined() && load.operand(d).same_as(var) && !uses(index, step_.var))
          value = index;
      }
    }
  });
}

/// Takes in a reduction that does not feed the last block, as a sum of weights that divides its
/// result afterwards. The element is only a guess, and add_output() proves that it serves.
void FoldChain::add_sibling(size_t at) {
  const Formula& formula = *entries_[at].formula;
  Substitution found;
  for (const BlockIter& iter : entries_[at].block.as<Block>()->iters) {
    if (iter.kind == IterKind::reduce) continue;
    found.emplace_back(iter.var, iter.domain.extent.is_constant(1) ? iter.domain.min : Expr());
  }
  match_instances(at, formula.store.value, found);
  if (!std::ranges::all_of(found, [](const auto& one) { return one.second.defined(); })) return;
  std::vector<Expr> indices;
  for (const Expr& index : formula.store.indices) indices.push_back(substitute(index, found));
  value_of(at, indices);
}

/// A choice by a result is made after the last step, so both of its branches are evaluated.
void FoldChain::check_choices(const Expr& expr) {
  walk(expr, [&](const Expr& choice) {
    const auto decides = [&](const Fold& fold) { return uses(choice.operand(0), fold.result); };
    if (choice.op() != Op::if_then_else || std::ranges::none_of(folds_, decides)) return;
    walk(choice, [&](const Expr& load) {
      if (load.op() != Op::load ||
          analyzer_.proves(is_within(load.operands(), load.buffer().shape()))) {
        return;
      }
      throw refusal("cannot read {} before it knows whether {}", to_string(load),
                    to_string(choice.operand(0)));
    });
  });
}

/// What still needs the values of a member, given the fates of the statements after it.
std::string FoldChain::needed_by(size_t at) const {
  const Buffer& buffer = entries_[at].formula->store.buffer;
  for (size_t later = at + 1; later < entries_.size(); ++later) {
    const Entry& entry = entries_[later];
    if (entry.fate == Fate::goes ? contains(inputs_, std::pair(later, buffer))
                                 : contains(entry.reads, buffer))
      return name_for_refusal(entry.stmt);
    if (entry.formula && later != last_ && contains(entry.writes, buffer)) return "";
  }
  if (escapes(function_, views_, buffer)) return "the caller";
  if (contains(entries_[last_].writes, buffer)) return name_for_refusal(entries_[last_].stmt);
  if (path_to_declaration(function_, buffer).size() == top_.size()) return "";
  // The buffer outlives the body, which may run again.
  const Aliases storage(function_.root, views_, buffer);
  for (const Stmt& user : storage.users_in(function_.root)) {
    const auto is_it = [&](const Entry& entry) {
      return entry.formula && entry.block.same_as(user);
    };
    const bool holds_body = std::ranges::any_of(top_, [&](auto& one) { return one.same_as(user); });
    if (holds_body || std::ranges::none_of(entries_, is_it)) return name_for_refusal(user);
  }
  const auto is_input = [&](const auto& input) { return input.second == buffer; };
  return std::ranges::any_of(inputs_, is_input) ? "the next iteration" : "";
}

void FoldChain::decide_fates() {
  entries_[last_].fate = Fate::goes;
  stored_.push_back(last_);
  for (size_t at = place_ + 1; at-- > 0;) {
    if (!entries_[at].formula || at == last_) continue;
    const std::string reader = needed_by(at);
    if (!reader.empty() && !entries_[at].formula->op) continue;
    entries_[at].fate = Fate::goes;
    if (!reader.empty()) add_output(at, reader);
  }
}

void FoldChain::add_output(size_t at, const std::string& reader) {
  const Entry& entry = entries_[at];
  const auto& [element, result] = entry.instances[0];
  const Buffer& buffer = element.buffer();
  if (uses(element, step_.var)) {
    throw refusal("would keep {} only a tile at a time, and {} needs it", buffer.name(), reader)
        .with_help(fmt::format("leave {} out of `earlier`", name_for_refusal(entry.stmt)));
  }
  Access stored = {.buffer = buffer,
                   .indices = {element.operands().begin(), element.operands().end()}};
  for (const BlockIter& iter : entries_[last_].block.as<Block>()->iters) {
    if (iter.kind != IterKind::reduce) stored.loops.push_back({iter.var, iter.domain});
  }
  Access whole = {.buffer = buffer};
  for (const Expr& extent : buffer.shape())
    whole.indices.push_back(whole.loops.emplace_back(AccessLoop{Var("at"), {0, extent}}).var);
  Analyzer outside = analyzer_before(function_, top_);
  if (!covers(outside, {&stored, 1}, whole)) {
    throw refusal("would compute only the part of {} that the last block reads, and {} needs it",
                  buffer.name(), reader);
  }
  const auto is_it = [&, &wanted = result](const Fold& fold) {
    return fold.result.same_as(wanted);
  };
  const auto fold = static_cast<size_t>(std::ranges::find_if(folds_, is_it) - folds_.begin());
  outputs_.insert(outputs_.begin(), {fold, entry.block, element});
  stored_.push_back(at);
}

/// What needs a stored result before the fused nest has to follow that.
void FoldChain::defer_readers() {
  std::vector<Buffer> reads;
  std::vector<Buffer> writes;
  std::vector<Buffer> results;
  const auto too_soon = [](const Entry& entry) {
    return refusal("would finish a result only with the pass, and {} needs it before",
                   name_for_refusal(entry.stmt));
  };
  for (size_t at = 0; at <= place_; ++at) {
    Entry& entry = entries_[at];
    if (contains(stored_, at)) {
      const Buffer& buffer = views_.owner(entry.formula->store.buffer);
      for (const Entry& other : std::span(entries_).first(at)) {
        const bool touches = contains(other.reads, buffer) || contains(other.writes, buffer);
        if (other.fate == Fate::follows && touches) throw too_soon(other);
      }
      if (contains(results, buffer)) throw refusal("would store {} twice", buffer.name());
      writes.push_back(buffer);
      results.push_back(buffer);
    }
    if (entry.fate == Fate::goes ||
        !(share_a_buffer(entry.reads, writes) || share_a_buffer(entry.writes, writes) ||
          share_a_buffer(entry.writes, reads))) {
      continue;
    }
    if (entry.stmt.kind() == StmtKind::let || effects_of(entry.stmt, views_).calls_extern)
      throw too_soon(entry);
    entry.fate = Fate::follows;
    reads.insert(reads.end(), entry.reads.begin(), entry.reads.end());
    writes.insert(writes.end(), entry.writes.begin(), entry.writes.end());
  }
  for (const auto& [reader, input] : inputs_) {
    if (contains(results, input))
      throw refusal("would write {} while it still reads it", input.name());
    for (size_t at = 0; at <= place_; ++at) {
      const Entry& entry = entries_[at];
      if (!contains(entry.writes, input) ||
          entry.fate != (at < reader ? Fate::follows : Fate::stays))
        continue;
      throw refusal("would have {} read {} on the other side of {}, which writes it",
                    name_for_refusal(entries_[reader].stmt), input.name(),
                    name_for_refusal(entry.stmt));
    }
  }
}

Function FoldChain::replaced_by(const Body& nests, const std::vector<Buffer>& temporaries) const {
  Body body;
  std::vector<Buffer> dropped;
  for (size_t at = 0; at < entries_.size(); ++at) {
    if (entries_[at].fate == Fate::stays) body.push_back(entries_[at].stmt);
    if (entries_[at].fate == Fate::goes && at != last_) dropped.push_back(entries_[at].writes[0]);
    if (at != place_) continue;
    body.insert(body.end(), nests.begin(), nests.end());
    for (const Entry& entry : entries_) {
      if (entry.fate == Fate::follows) body.push_back(entry.stmt);
    }
  }
  Function result = with_temporaries(function_, top_, body, temporaries);
  std::vector<Buffer> names;
  walk(result.root, [&](const Stmt& stmt) {
    const Buffer name = declared_buffer(stmt);
    if (name.defined() && contains(dropped, views_.owner(name))) names.insert(names.begin(), name);
  });
  for (const Buffer& name : names) {
    if (!uses(result.root, name) && !contains(result.results, name))
      result = without_temporary(result, name);
  }
  return result;
}

}  // namespace loopwright
