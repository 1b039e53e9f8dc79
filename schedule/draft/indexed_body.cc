#include "schedule/draft/indexed_body.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "ir/traverse.h"

namespace loopwright {
namespace {

/// New statements stay this close to the one before them, which leaves room to append many more.
constexpr IndexedBody::Place kMaxSpacing = IndexedBody::Place{1} << 24;

/// The objects are aligned and alive, so their addresses leave room for a tag and are distinct.
IndexedBody::Key key_of_address(const void* address, uint64_t tag = 0) {
  return IndexedBody::Key{reinterpret_cast<uintptr_t>(address) + tag};
}

}  // namespace

IndexedBody::Key IndexedBody::holding(const Var& loop) { return key_of_address(&loop.summary()); }

IndexedBody::Key IndexedBody::holding(const BlockId& block) {
  return key_of_address(block.identity());
}

IndexedBody::Key IndexedBody::holding_block_named(std::string_view name) {
  // No address has the highest bit.
  return Key{std::hash<std::string_view>()(name) | uint64_t{1} << 63};
}

IndexedBody::Key IndexedBody::using_buffer(const Buffer& buffer) {
  return key_of_address(&buffer.info());
}

IndexedBody::Key IndexedBody::declaring(const Buffer& buffer) {
  return key_of_address(&buffer.info(), 1);
}

IndexedBody::Key IndexedBody::declaring(const Var& let) {
  return key_of_address(&let.summary(), 1);
}

IndexedBody::IndexedBody(const Body& body) {
  const Place spacing = kEnd / (body.size() + 1);
  std::vector<Entry> entries;
  std::vector<Mention> mentions;
  for (const Stmt& stmt : body) {
    entries.push_back({(entries.size() + 1) * spacing, stmt});
    add_mentions(entries.back(), mentions);
  }
  entries_ = SortedList(entries);
  mentions_.change({}, std::move(mentions));
}

void IndexedBody::add_mentions(const Entry& entry, std::vector<Mention>& mentions) {
  const auto first = std::ssize(mentions);
  const auto add = [&](Key key) { mentions.push_back({{key, entry.key}}); };
  if (const Alloc* alloc = entry.stmt.as<Alloc>()) return add(declaring(alloc->buffer));
  add(Key::not_alloc);
  const View* view = entry.stmt.as<View>();
  add(view != nullptr ? declaring(view->buffer) : Key::not_declaration);
  if (const Let* let = entry.stmt.as<Let>()) add(declaring(let->var));
  for (const Buffer& buffer : used_buffers(entry.stmt)) add(using_buffer(buffer));
  walk(entry.stmt, [&](const Stmt& stmt) {
    if (const For* loop = stmt.as<For>()) add(holding(loop->var));
    if (const Block* block = stmt.as<Block>()) {
      add(holding(block->id));
      add(holding_block_named(block->name));
    }
  });
  std::ranges::sort(mentions.begin() + first, mentions.end(), {}, &Mention::key);
  const auto same = [](const Mention& a, const Mention& b) { return a.key == b.key; };
  mentions.erase(std::unique(mentions.begin() + first, mentions.end(), same), mentions.end());
}

bool IndexedBody::any_of(Key key, Callback<bool(Place)> stops) const {
  for (auto at = mentions_.from({key, 0}); at != mentions_.end() && at->key.first == key; ++at) {
    if (stops(at->key.second)) return true;
  }
  return false;
}

std::optional<IndexedBody::Place> IndexedBody::first(Key key) const {
  const auto at = mentions_.from({key, 0});
  if (at == mentions_.end() || at->key.first != key) return std::nullopt;
  return at->key.second;
}

std::optional<std::vector<IndexedBody::Place>> IndexedBody::replace(std::span<const Span> spans) {
  std::vector<Place> places;
  std::vector<Place> gone;
  std::vector<Entry> added;
  std::vector<Mention> old_mentions;
  for (const auto& [after, before, statements] : spans) {
    const auto first_old = entries_.from(after + 1);
    const auto end_old = entries_.from(before);
    absl::flat_hash_map<const void*, Place> old_places;
    for (auto old = first_old; old != end_old; ++old)
      old_places.emplace(&old->stmt.summary(), old->key);

    // The statements that are as they were keep their places, and the others go between those.
    const size_t start = places.size();
    const size_t first_added = added.size();
    Place last = after;
    const auto place_up_to = [&, all = statements](size_t end, Place next) {
      const Place count = end - (places.size() - start);
      const Place spacing = std::min((next - last) / (count + 1), kMaxSpacing);
      while (places.size() - start < end) {
        added.push_back({last += spacing, all[places.size() - start]});
        places.push_back(last);
      }
      return spacing > 0;
    };
    for (size_t at = 0; at < statements.size(); ++at) {
      const auto old = old_places.find(&statements[at].summary());
      if (old == old_places.end() || old->second <= last) continue;
      if (!place_up_to(at, old->second)) return std::nullopt;
      places.push_back(last = old->second);
    }
    if (!place_up_to(statements.size(), before)) return std::nullopt;

    const std::span<const Place> own = std::span(places).subspan(start);
    for (auto old = first_old; old != end_old; ++old) {
      if (std::ranges::binary_search(own, old->key) &&
          !std::ranges::binary_search(std::span(added).subspan(first_added), old->key, {},
                                      &Entry::key)) {
        continue;
      }
      gone.push_back(old->key);
      add_mentions(*old, old_mentions);
    }
  }
  std::vector<Mention> mentions;
  for (const Entry& entry : added) add_mentions(entry, mentions);
  std::vector<std::pair<Key, Place>> old_keys;
  old_keys.reserve(old_mentions.size());
  for (const Mention& mention : old_mentions) old_keys.push_back(mention.key);
  entries_.change(std::move(gone), std::move(added));
  mentions_.change(std::move(old_keys), std::move(mentions));
  return places;
}

}  // namespace loopwright
