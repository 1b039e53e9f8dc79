#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace loopwright::arith {

/// A vector whose items never move. A std::deque would allocate for every one or two large items.
template <class Item>
class StableVector {
 public:
  size_t size() const { return size_; }
  Item& operator[](size_t at) { return chunks_[at / kChunk][at % kChunk]; }
  const Item& operator[](size_t at) const { return chunks_[at / kChunk][at % kChunk]; }

  /// Appends a default item.
  Item& add() {
    if (size_ == chunks_.size() * kChunk) chunks_.emplace_back().reserve(kChunk);
    Item& item = chunks_.back().emplace_back();
    ++size_;
    return item;
  }

 private:
  static constexpr size_t kChunk = 32;

  std::vector<std::vector<Item>> chunks_;
  size_t size_ = 0;
};

}  // namespace loopwright::arith
