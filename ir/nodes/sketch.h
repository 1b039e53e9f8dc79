#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <type_traits>

#include "ir/stmt.h"

namespace loopwright {

/// What a search for one buffer, loop or block looks for: three bits of one word of a Sketch.
class SearchKey {
 public:
  static SearchKey of(const Buffer& buffer) { return {kBuffers, std::hash<Buffer>()(buffer)}; }
  static SearchKey of(const Var& loop) {
    return {kLoops + loop.hash() % (kWords - kLoops), loop.hash()};
  }
  static SearchKey of(const BlockId& block) {
    return {kBlocks, reinterpret_cast<uintptr_t>(block.identity())};
  }
  static SearchKey of_block_name(std::string_view name) {
    return {kBlockNames, std::hash<std::string_view>()(name)};
  }

  uint64_t bits() const { return bits_; }

 private:
  friend class Sketch;
  // A tiled nest has dozens of loops, so they are spread over several words.
  static constexpr size_t kBuffers = 0, kBlocks = 1, kBlockNames = 2, kLoops = 3, kWords = 11;

  SearchKey(size_t word, uint64_t identity) : word_(word) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15U;
    uint64_t hash = identity * kOdd;
    hash = (hash ^ hash >> 32) * kOdd;
    for (const int shift : {58, 52, 46}) bits_ |= uint64_t{1} << (hash >> shift & 63);
  }

  size_t word_;
  uint64_t bits_ = 0;
};

/// The bits of the keys of all the buffers that `expr` names. It takes constant time.
uint64_t buffer_bits(const Expr& expr);

/// A Bloom filter of the buffers, loops and blocks in a statement, at any depth. Summary::mentions
/// lets through a fifth of the loop nests that lack the thing sought, which makes a search of a
/// long body slow. This lets through under one in a hundred.
class Sketch {
 public:
  void add(const SearchKey& key) { words_[key.word_] |= key.bits_; }
  void add(const Sketch& other) {
    for (size_t at = 0; at < SearchKey::kWords; ++at) words_[at] |= other.words_[at];
  }
  void add_buffers_of(const Expr& expr) { words_[SearchKey::kBuffers] |= buffer_bits(expr); }
  void add_everything() {
    for (uint64_t& word : words_) word = ~uint64_t{0};
  }
  bool may_have(const SearchKey& key) const { return (words_[key.word_] & key.bits_) == key.bits_; }

 private:
  uint64_t words_[SearchKey::kWords] = {};
};

/// What every statement's node starts with.
struct SketchedNode : detail::StmtNode {
  Sketch sketch;
};

inline const Sketch& sketch_of(const Stmt& stmt) {
  static_assert(std::is_standard_layout_v<detail::StmtNode>);
  const char* node =
      reinterpret_cast<const char*>(&stmt.summary()) - offsetof(detail::StmtNode, summary);
  return static_cast<const SketchedNode*>(reinterpret_cast<const detail::StmtNode*>(node))->sketch;
}

/// False only if the statement neither is, declares, uses nor holds what `key` stands for.
inline bool may_have(const Stmt& stmt, const SearchKey& key) {
  return sketch_of(stmt).may_have(key);
}

}  // namespace loopwright
