#include "schedule/draft/excerpt.h"

#include <algorithm>

#include "ir/analysis/view.h"
#include "ir/analysis/written.h"
#include "schedule/legality/lookup.h"

namespace loopwright {
namespace {

uintptr_t address_of(const Buffer& buffer) { return reinterpret_cast<uintptr_t>(&buffer.info()); }

/// A step puts new temporaries after the leading ones, so a gap among those must look like one.
Stmt marker_for_gap(bool is_among_declarations) {
  static const Buffer kUnused("left_out", i8, {});
  return is_among_declarations ? Stmt(Alloc{Buffer(kUnused.info())}) : Stmt(Evaluate{Expr(0)});
}

}  // namespace

Interface::Interface(const Function& function) {
  Fixed fixed{.params = function.params, .results = function.results};
  const std::unordered_set<Buffer> written = written_owners(function.root, Views(function.root));
  for (size_t at = 0; at < function.params.size(); ++at) {
    const Buffer& buffer = function.params[at].buffer;
    if (buffer.defined()) {
      fixed.tensors.emplace(buffer, at);
    } else {
      fixed.scalars.push_back(at);
    }
    fixed.is_written.push_back(buffer.defined() && written.contains(buffer));
  }
  for (size_t at = 0; at < function.results.size(); ++at)
    fixed.returned.emplace(function.results[at], at);
  fixed_ = std::make_shared<const Fixed>(std::move(fixed));

  std::vector<Listed> constants;
  std::vector<Found> positions;
  for (const Constant& constant : function.constants) {
    positions.push_back({address_of(constant.buffer()), constants.size()});
    constants.push_back({constants.size(), constant});
  }
  constants_ = SortedList(constants);
  constant_positions_.change({}, std::move(positions));
}

const Interface::Found* Interface::find_constant(const Buffer& buffer) const {
  const auto found = constant_positions_.from(address_of(buffer));
  return found != constant_positions_.end() && found->key == address_of(buffer) ? &*found : nullptr;
}

bool Interface::is_input(const Buffer& buffer) const {
  const auto tensor = fixed_->tensors.find(buffer);
  return tensor != fixed_->tensors.end() ? !fixed_->is_written[tensor->second]
                                         : find_constant(buffer) != nullptr;
}

void Interface::give_all(Function& function) const {
  function.params = fixed_->params;
  function.results = fixed_->results;
  function.constants.clear();
  for (const Listed& listed : constants_) function.constants.push_back(listed.constant);
}

void Interface::give(Function& function,
                     const absl::flat_hash_set<Buffer, std::hash<Buffer>>& buffers) const {
  std::vector<size_t> params = fixed_->scalars;
  std::vector<size_t> constants;
  std::vector<size_t> results;
  for (const Buffer& buffer : buffers) {
    if (const auto tensor = fixed_->tensors.find(buffer); tensor != fixed_->tensors.end())
      params.push_back(tensor->second);
    if (const Found* constant = find_constant(buffer)) constants.push_back(constant->position);
    for (auto [result, end] = fixed_->returned.equal_range(buffer); result != end; ++result)
      results.push_back(result->second);
  }
  for (std::vector<size_t>* positions : {&params, &constants, &results})
    std::ranges::sort(*positions);
  function.params.clear();
  function.constants.clear();
  function.results.clear();
  for (const size_t at : params) function.params.push_back(fixed_->params[at]);
  for (const size_t at : constants) function.constants.push_back(constants_.from(at)->constant);
  for (const size_t at : results) function.results.push_back(fixed_->results[at]);
}

Interface Interface::with_constants(std::span<const Constant> old,
                                    std::span<const Constant> now) const {
  Interface result = *this;
  for (size_t at = 0; at < old.size(); ++at) {
    if (old[at].buffer() == now[at].buffer()) continue;
    const Found found = *find_constant(old[at].buffer());
    result.constants_.change({found.position}, {{found.position, now[at]}});
    result.constant_positions_.change({found.key},
                                      {{address_of(now[at].buffer()), found.position}});
  }
  return result;
}

void ExcerptMaker::add(Place place) {
  if (places_.contains(place)) return;
  const Stmt& stmt = body_.at(place);
  std::vector<Buffer> buffers = used_buffers(stmt);
  if (Buffer declared = declared_buffer(stmt); declared.defined())
    buffers.push_back(std::move(declared));
  places_.emplace(place, buffers);
  if (const View* view = stmt.as<View>()) sources_.emplace(view->buffer, view->source);
  for (const Buffer& buffer : buffers) add_name(buffer);
  if (!has_lets_) return;
  for (const Var& var : free_vars(stmt)) {
    if (const std::optional<Place> let = body_.first(IndexedBody::declaring(var))) add(*let);
  }
}

void ExcerptMaker::add_name(const Buffer& buffer) {
  if (!names_.insert(buffer).second) return;
  if (const std::optional<Place> place = body_.first(IndexedBody::declaring(buffer))) add(*place);
}

Buffer ExcerptMaker::owner_of(Buffer buffer) const {
  for (auto view = sources_.find(buffer); view != sources_.end(); view = sources_.find(buffer))
    buffer = view->second;
  return buffer;
}

bool ExcerptMaker::any_user(const Buffer& buffer, Callback<bool(Place)> stops) const {
  return body_.any_of(IndexedBody::using_buffer(buffer), [&](Place place) {
    if (stops(place)) return true;
    const View* view = body_.at(place).as<View>();
    return view != nullptr && view->source == buffer && any_user(view->buffer, stops);
  });
}

void ExcerptMaker::add_users(const Buffer& buffer) {
  add_name(buffer);
  const Buffer owner = owner_of(buffer);
  if (!complete_.insert(owner).second) return;
  any_user(owner, [&](Place place) {
    add(place);
    return false;
  });
}

void ExcerptMaker::add_with_neighbours(Place place) {
  add(place);
  for (const Buffer& buffer : std::vector(places_.at(place))) {
    if (!interface_.is_input(owner_of(buffer))) add_users(buffer);
  }
}

Excerpt ExcerptMaker::finish(Function& function) {
  // Steps look for the ends of the leading temporaries and declarations.
  if (const std::optional<Place> place = body_.first(IndexedBody::Key::not_alloc)) add(*place);
  const std::optional<Place> code = body_.first(IndexedBody::Key::not_declaration);
  if (code) add(*code);

  Excerpt excerpt;
  excerpt.places.reserve(places_.size());
  for (const auto& [place, buffers] : places_) excerpt.places.push_back(place);
  std::ranges::sort(excerpt.places);
  Body body;
  auto next = body_.entries().begin();
  const auto skip_to = [&](Place place) {
    if (next == body_.entries().end() || next->key == place) return;
    const Place first = next->key;
    next = body_.entries().from(place);
    auto last = next;
    body.push_back(marker_for_gap(first < code.value_or(IndexedBody::kEnd)));
    excerpt.gaps.push_back({body.back(), first, (--last)->key});
  };
  for (const Place place : excerpt.places) {
    skip_to(place);
    body.push_back(next->stmt);
    ++next;
  }
  skip_to(IndexedBody::kEnd);

  absl::flat_hash_map<Buffer, bool, std::hash<Buffer>> is_shared;
  for (const Buffer& name : names_) {
    const Buffer owner = owner_of(name);
    if (complete_.contains(owner)) continue;
    const auto [known, is_new] = is_shared.try_emplace(owner);
    if (is_new) known->second = any_user(owner, [&](Place at) { return !places_.contains(at); });
    if (known->second)
      (interface_.is_input(owner) ? excerpt.shared_inputs : excerpt.shared_others).push_back(name);
  }
  interface_.give(function, names_);
  function = function.with_body(std::move(body));
  return excerpt;
}

}  // namespace loopwright
