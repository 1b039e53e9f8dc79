#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace loopwright {

/// Items in the order of their distinct `key`s. A copy shares the chunks that neither side has
/// changed, so it costs about a hundredth of the items.
template <class Item>
class SortedList {
  struct Chunk;

 public:
  using Key = decltype(Item::key);

  /// It lasts until the list changes.
  class Iterator {
   public:
    const Item& operator*() const { return (*chunk_->items)[at_]; }
    const Item* operator->() const { return &**this; }
    bool operator==(const Iterator&) const = default;
    Iterator& operator++() {
      if (++at_ == chunk_->items->size()) *this = {chunk_ + 1, 0};
      return *this;
    }
    Iterator& operator--() {
      if (at_ == 0) at_ = (--chunk_)->items->size();
      --at_;
      return *this;
    }

   private:
    friend SortedList;
    using Pointer = const Chunk*;
    Iterator(Pointer chunk, size_t at) : chunk_(chunk), at_(at) {}

    Pointer chunk_;
    size_t at_;
  };

  SortedList() = default;
  explicit SortedList(const std::vector<Item>& sorted) {
    for (size_t at = 0; at < sorted.size(); at += kChunk) {
      const size_t end = std::min(at + kChunk, sorted.size());
      chunks_.push_back(chunk_of({sorted.begin() + at, sorted.begin() + end}));
    }
  }

  Iterator begin() const { return {chunks_.data(), 0}; }
  Iterator end() const { return {chunks_.data() + chunks_.size(), 0}; }
  /// The first item whose key is not less than `key`.
  Iterator from(const Key& key) const {
    const auto chunk = std::ranges::lower_bound(chunks_, key, {}, &Chunk::last);
    if (chunk == chunks_.end()) return end();
    const std::vector<Item>& items = *chunk->items;
    const auto item = std::ranges::lower_bound(items, key, {}, &Item::key);
    return {&*chunk, static_cast<size_t>(item - items.begin())};
  }

  /// Takes out the items that have the keys `gone`, and then puts in `added`.
  void change(std::vector<Key> gone, std::vector<Item> added) {
    std::ranges::sort(gone);
    std::ranges::sort(added, {}, &Item::key);
    auto next_gone = gone.begin();
    auto next_added = added.begin();
    if (chunks_.empty()) {
      *this = SortedList(added);
      return;
    }
    std::vector<Chunk> chunks;
    chunks.reserve(chunks_.size() + 1);
    for (Chunk& chunk : chunks_) {
      const auto is_due = [&](const Key& key) {
        return key <= chunk.last || &chunk == &chunks_.back();
      };
      const auto has_added = [&] { return next_added != added.end() && is_due(next_added->key); };
      if (!has_added() && (next_gone == gone.end() || !is_due(*next_gone))) {
        chunks.push_back(std::move(chunk));
        continue;
      }
      std::vector<Item> items;
      items.reserve(chunk.items->size() + 4);
      for (const Item& item : *chunk.items) {
        while (has_added() && next_added->key < item.key) items.push_back(*next_added++);
        while (next_gone != gone.end() && *next_gone < item.key) ++next_gone;
        if (next_gone != gone.end() && *next_gone == item.key) {
          ++next_gone;
        } else {
          items.push_back(item);
        }
      }
      while (has_added()) items.push_back(*next_added++);
      if (items.size() > 2 * kChunk) {
        for (Chunk& part : SortedList(items).chunks_) chunks.push_back(std::move(part));
      } else if (!items.empty()) {
        chunks.push_back(chunk_of(std::move(items)));
      }
    }
    chunks_ = std::move(chunks);
  }

  /// Visits the items of the chunks that `other` does not share.
  template <class Visit>
  void for_each_unshared(const SortedList& other, Visit visit) const {
    auto theirs = other.chunks_.begin();
    for (const Chunk& chunk : chunks_) {
      while (theirs != other.chunks_.end() && theirs->last < chunk.last) ++theirs;
      if (theirs != other.chunks_.end() && theirs->items == chunk.items) continue;
      for (const Item& item : *chunk.items) visit(item);
    }
  }

 private:
  static constexpr size_t kChunk = 64;

  struct Chunk {
    Key last;
    std::shared_ptr<const std::vector<Item>> items;
  };
  static Chunk chunk_of(std::vector<Item> items) {
    const Key last = items.back().key;
    return {last, std::make_shared<const std::vector<Item>>(std::move(items))};
  }

  std::vector<Chunk> chunks_;
};

}  // namespace loopwright
