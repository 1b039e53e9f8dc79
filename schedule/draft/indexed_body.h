#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/stmt.h"
#include "runtime/callback.h"
#include "schedule/draft/sorted_list.h"

namespace loopwright {

/// A long body, and which of its statements hold each loop, block and use of a buffer. A change or
/// a copy costs far less than the body is long.
class IndexedBody {
 public:
  /// Orders the statements. A statement keeps its place while others come and go.
  using Place = uint64_t;
  static constexpr Place kEnd = Place{1} << 63;

  struct Entry {
    Place key;
    Stmt stmt;
  };

  /// What a statement can be found by. Two names may have one key.
  enum class Key : uint64_t { not_alloc = 1, not_declaration = 2 };
  static Key holding(const Var& loop);
  static Key holding(const BlockId& block);
  static Key holding_block_named(std::string_view name);
  static Key using_buffer(const Buffer& buffer);
  static Key declaring(const Buffer& buffer);
  static Key declaring(const Var& let);

  explicit IndexedBody(const Body& body);

  const SortedList<Entry>& entries() const { return entries_; }
  const Stmt& at(Place place) const { return entries_.from(place)->stmt; }
  /// Visits the places of the statements with that key, in order, until `stops` holds for one.
  bool any_of(Key key, Callback<bool(Place)> stops) const;
  std::optional<Place> first(Key key) const;

  /// Statements that replace all those whose places are strictly between two.
  struct Span {
    Place after;
    Place before;
    std::span<const Stmt> statements;
  };
  /// Returns the places of the spans' statements, or nothing, with no change, if there is no room
  /// for them. The spans are in order.
  std::optional<std::vector<Place>> replace(std::span<const Span> spans);

 private:
  struct Mention {
    std::pair<Key, Place> key;
  };
  static void add_mentions(const Entry& entry, std::vector<Mention>& mentions);

  SortedList<Entry> entries_;
  SortedList<Mention> mentions_;
};

}  // namespace loopwright
