#include "schedule/draft/draft.h"

#include <algorithm>

#include "ir/nodes/sketch.h"
#include "schedule/draft/excerpt.h"
#include "schedule/legality/lookup.h"

namespace loopwright {
namespace {

using Place = IndexedBody::Place;

/// any_change() puts this many changed statements in an excerpt.
constexpr size_t kChangesAtOnce = 16;

/// The name by which a handle goes, unless it has an identity.
const std::string* name_in(const Value& handle) {
  const BlockRef* block = handle.as<BlockRef>();
  if (block == nullptr) return handle.text();
  return block->id() ? nullptr : &block->name();
}

std::optional<IndexedBody::Key> key_of_handle(const Value& handle) {
  if (const std::string* name = name_in(handle)) return IndexedBody::holding_block_named(*name);
  if (const BlockRef* block = handle.as<BlockRef>()) return IndexedBody::holding(*block->id());
  const LoopRef* loop = handle.as<LoopRef>();
  if (loop == nullptr || !loop->var().defined()) return std::nullopt;
  return IndexedBody::holding(loop->var());
}

bool is_root(const Function& function, const Value& handle) {
  const Block& root = *function.root.as<Block>();
  if (const std::string* name = name_in(handle)) return *name == root.name;
  return handle.as<BlockRef>() != nullptr && handle.as<BlockRef>()->id() == root.id;
}

/// Whether `stops` holds for a statement of `body` that holds the handle's loop or block.
bool any_holder(const Body& body, const Value& handle, Callback<bool(const Stmt&)> stops) {
  const auto search = [&](SearchKey key, Callback<bool(const Stmt&)> is_it) {
    return std::ranges::any_of(body, [&](const Stmt& stmt) {
      if (!may_have(stmt, key) || !stops(stmt)) return false;
      bool found = false;
      walk_pruned(stmt, [&](const Stmt& inner) {
        if (found || !may_have(inner, key)) return false;
        found = is_it(inner);
        return !found;
      });
      return found;
    });
  };
  if (const std::string* name = name_in(handle)) {
    return search(SearchKey::of_block_name(*name), [&](const Stmt& stmt) {
      return stmt.kind() == StmtKind::block && stmt.as<Block>()->name == *name;
    });
  }
  if (const BlockRef* block = handle.as<BlockRef>()) {
    return search(SearchKey::of(*block->id()), [&](const Stmt& stmt) {
      return stmt.kind() == StmtKind::block && stmt.as<Block>()->id == block->id();
    });
  }
  const LoopRef* loop = handle.as<LoopRef>();
  return loop != nullptr && loop->var().defined() &&
         search(SearchKey::of(loop->var()), [&](const Stmt& stmt) {
           return stmt.kind() == StmtKind::loop && stmt.as<For>()->var.same_as(loop->var());
         });
}

/// Visits the statements of `mine` that `theirs` lacks.
void for_each_own(const Body& mine, const Body& theirs, Callback<void(const Stmt&)> visit) {
  const auto [first, other_first] = std::ranges::mismatch(mine, theirs, &Stmt::same_as);
  const auto [last, other_last] =
      std::mismatch(mine.rbegin(), std::reverse_iterator(first), theirs.rbegin(),
                    std::reverse_iterator(other_first),
                    [](const Stmt& a, const Stmt& b) { return a.same_as(b); });
  std::vector<const void*> kept;
  std::for_each(other_first, other_last.base(),
                [&](const Stmt& stmt) { kept.push_back(&stmt.summary()); });
  std::ranges::sort(kept);
  std::for_each(first, last.base(), [&](const Stmt& stmt) {
    if (!std::ranges::binary_search(kept, static_cast<const void*>(&stmt.summary()))) visit(stmt);
  });
}

bool same_signature(const Function& a, const Function& b) {
  const auto same_param = [](const Param& x, const Param& y) {
    return x.buffer == y.buffer && x.scalar.same_as(y.scalar);
  };
  return std::ranges::equal(a.params, b.params, same_param) && a.results == b.results;
}

/// Whether its root says nothing of the statements as a whole.
bool has_plain_root(const Function& function) {
  const Block& root = *function.root.as<Block>();
  return !root.reads && !root.writes && !root.trusted && root.init.empty() && root.iters.empty() &&
         root.predicate.is_constant(1);
}

}  // namespace

Draft::Draft(Function function, size_t small)
    : small_(small), shown_(std::make_shared<const Function>(std::move(function))) {}

bool Draft::is_whole() const { return excerpt_ == nullptr; }

bool Draft::is_small() const {
  return is_whole() && (shown_->body().size() <= small_ || !has_plain_root(*shown_));
}

Function Draft::whole() const {
  if (is_whole()) return *shown_;
  Body body;
  auto gap = excerpt_->gaps.begin();
  for (const Stmt& stmt : shown_->body()) {
    if (gap == excerpt_->gaps.end() || !stmt.same_as(gap->marker)) {
      body.push_back(stmt);
      continue;
    }
    const auto end = body_->entries().from(gap->last + 1);
    for (auto at = body_->entries().from(gap->first); at != end; ++at) body.push_back(at->stmt);
    ++gap;
  }
  Function function = shown_->with_body(std::move(body));
  interface_->give_all(function);
  return function;
}

bool Draft::hides(const Value& handle) const {
  const std::optional<IndexedBody::Key> key = is_whole() ? std::nullopt : key_of_handle(handle);
  return key && body_->any_of(*key, [&](Place place) { return !excerpt_->shows(place); });
}

bool Draft::holds(const Value& handle) const {
  return is_root(*shown_, handle) || hides(handle) ||
         any_holder({shown_->root}, handle, [](const Stmt&) { return true; });
}

bool Draft::has_neighbours(const Stmt& stmt) const {
  const Buffer declared = declared_buffer(stmt);
  return std::ranges::none_of(excerpt_->shared_others, [&](const Buffer& buffer) {
    return buffer == declared || uses(stmt, buffer);
  });
}

bool Draft::is_enough_for(std::span<const Value> handles) const {
  if (is_whole()) return false;
  // A step may have removed the statement that ended the leading declarations.
  const Body& body = shown_->body();
  const auto code = std::ranges::find_if(body, [](const Stmt& stmt) {
    return stmt.kind() != StmtKind::alloc && stmt.kind() != StmtKind::view;
  });
  if (code != body.end() && code->kind() == StmtKind::evaluate &&
      std::ranges::any_of(excerpt_->gaps,
                          [&](const Excerpt::Gap& gap) { return gap.marker.same_as(*code); })) {
    return false;
  }
  return std::ranges::none_of(handles, [&](const Value& handle) {
    return hides(handle) ||
           any_holder(body, handle, [&](const Stmt& stmt) { return !has_neighbours(stmt); });
  });
}

void Draft::show(std::span<const Value> handles) { show(handles, {}); }

void Draft::show(std::span<const Value> handles, const Buffer& input) {
  if (handles.empty() || is_small()) return;
  if (std::ranges::any_of(handles, [&](const Value& one) { return is_root(*shown_, one); }))
    return show_whole();
  if (is_enough_for(handles) && !contains(excerpt_->shared_inputs, input)) return;
  store();
  make_excerpt({}, handles, input, true);
}

void Draft::show_whole() {
  if (is_whole()) return;
  shown_ = std::make_shared<const Function>(whole());
  excerpt_ = nullptr;
}

bool Draft::can_take(const Function& changed) const {
  if (is_whole()) return true;
  if (!has_plain_root(changed) || !same_signature(changed, *shown_) ||
      changed.constants.size() != shown_->constants.size()) {
    return false;
  }
  for (size_t at = 0; at < changed.constants.size(); ++at) {
    const Buffer& old = shown_->constants[at].buffer();
    if (old != changed.constants[at].buffer() && contains(excerpt_->shared_inputs, old))
      return false;
  }
  if (changed.root.same_as(shown_->root)) return true;
  auto gap = excerpt_->gaps.begin();
  for (const Stmt& stmt : changed.body()) {
    if (gap != excerpt_->gaps.end() && stmt.same_as(gap->marker)) ++gap;
  }
  bool is_seen = gap == excerpt_->gaps.end();
  const auto check = [&](const Stmt& stmt) { is_seen = is_seen && has_neighbours(stmt); };
  for_each_own(shown_->body(), changed.body(), check);
  for_each_own(changed.body(), shown_->body(), check);
  return is_seen;
}

void Draft::show_more(std::span<const Value> handles, const Function& changed) {
  const std::shared_ptr<const Function> old = shown_;
  const std::vector<Place> stored = store();
  std::vector<Place> places;
  for_each_own(old->body(), changed.body(), [&](const Stmt& stmt) {
    if (const Place place = stored[&stmt - old->body().data()]; place != 0) places.push_back(place);
  });
  make_excerpt(std::move(places), handles, {}, true);
}

void Draft::take(Function changed) {
  const bool same_constants = std::ranges::equal(shown_->constants, changed.constants, {},
                                                 &Constant::buffer, &Constant::buffer);
  if (is_whole() && (!same_constants || !same_signature(changed, *shown_))) {
    interface_ = nullptr;
  } else if (!same_constants) {
    interface_ = std::make_shared<const Interface>(
        interface_->with_constants(shown_->constants, changed.constants));
  }
  shown_ = std::make_shared<const Function>(std::move(changed));
}

std::vector<Place> Draft::store() {
  if (interface_ == nullptr) interface_ = std::make_shared<const Interface>(*shown_);
  const Body& body = shown_->body();
  const std::span<const Excerpt::Gap> gaps =
      is_whole() ? std::span<const Excerpt::Gap>() : excerpt_->gaps;
  has_lets_ = has_lets_ || std::ranges::any_of(body, &Stmt::as<Let>);

  std::vector<IndexedBody::Span> spans;
  auto first = body.begin();
  Place after = 0;
  for (const Excerpt::Gap& gap : gaps) {
    const auto marker =
        std::find_if(first, body.end(), [&](const Stmt& stmt) { return stmt.same_as(gap.marker); });
    spans.push_back({after, gap.first, {first, marker}});
    first = marker + 1;
    after = gap.last;
  }
  spans.push_back({after, IndexedBody::kEnd, {first, body.end()}});

  std::vector<Place> places;
  std::shared_ptr<IndexedBody> updated = body_ ? std::make_shared<IndexedBody>(*body_) : nullptr;
  if (const auto made = updated ? updated->replace(spans) : std::nullopt) {
    auto next = made->begin();
    for (const IndexedBody::Span& span : spans) {
      places.insert(places.end(), next, next + std::ssize(span.statements));
      places.push_back(0);
      next += std::ssize(span.statements);
    }
  } else {
    updated = std::make_shared<IndexedBody>(whole().body());
    auto next = updated->entries().begin();
    for (size_t at = 0; at < spans.size(); ++at) {
      for (size_t count = spans[at].statements.size(); count > 0; --count, ++next)
        places.push_back(next->key);
      places.push_back(0);
      if (at == gaps.size()) break;
      const auto end = body_->entries().from(gaps[at].last + 1);
      for (auto old = body_->entries().from(gaps[at].first); old != end; ++old) ++next;
    }
  }
  body_ = std::move(updated);
  return places;
}

void Draft::make_excerpt(std::vector<Place> places, std::span<const Value> handles,
                         const Buffer& input, bool with_margin) {
  for (const Value& handle : handles) {
    const std::optional<IndexedBody::Key> key = key_of_handle(handle);
    if (!key) continue;
    body_->any_of(*key, [&](Place place) {
      places.push_back(place);
      return false;
    });
  }
  ExcerptMaker maker(*body_, *interface_, has_lets_);
  for (const Place place : places) maker.add_with_neighbours(place);
  if (input.defined()) maker.add_users(input);

  // The next steps tend to be nearby. The more this excerpt costs, the longer it should serve.
  const size_t margin = with_margin ? small_ * (maker.size() + 4) / 64 / (places.size() + 1) : 0;
  const auto& entries = body_->entries();
  for (const Place place : places) {
    auto before = entries.from(place);
    auto after = before;
    for (size_t left = margin; left > 0 && before != entries.begin(); --left) {
      if ((--before)->stmt.kind() != StmtKind::alloc) maker.add_with_neighbours(before->key);
    }
    for (size_t left = margin; left > 0 && ++after != entries.end(); --left) {
      if (after->stmt.kind() != StmtKind::alloc) maker.add_with_neighbours(after->key);
    }
  }
  Function function = *shown_;
  excerpt_ = std::make_shared<const Excerpt>(maker.finish(function));
  shown_ = std::make_shared<const Function>(std::move(function));
}

bool Draft::any_change(const Draft& earlier,
                       Callback<bool(const Function&, const Function&)> stops) const {
  if (is_small() || earlier.is_small()) return stops(earlier.whole(), whole());
  Draft old = earlier;
  Draft now = *this;
  old.store();
  now.store();
  std::vector<Place> changed;
  const auto& olds = old.body_->entries();
  now.body_->entries().for_each_unshared(olds, [&](const IndexedBody::Entry& entry) {
    const auto same = olds.from(entry.key);
    if (entry.stmt.contains(StmtKind::loop) &&
        (same == olds.end() || !same->stmt.same_as(entry.stmt))) {
      changed.push_back(entry.key);
    }
  });
  for (size_t at = 0; at < changed.size(); at += kChangesAtOnce) {
    const auto some = std::span(changed).subspan(at, std::min(kChangesAtOnce, changed.size() - at));
    now.make_excerpt({some.begin(), some.end()}, {}, {}, false);
    Body others = now.shown_->body();
    std::erase_if(others, [&](const Stmt& stmt) {
      return std::ranges::any_of(some, [&](Place one) { return now.body_->at(one).same_as(stmt); });
    });
    if (stops(now.shown_->with_body(std::move(others)), *now.shown_)) return true;
  }
  return false;
}

}  // namespace loopwright
