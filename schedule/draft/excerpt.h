#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <memory>
#include <span>
#include <vector>

#include "ir/function.h"
#include "schedule/draft/indexed_body.h"

namespace loopwright {

/// The parameters, constants and results of a function, by their buffers.
class Interface {
 public:
  explicit Interface(const Function& function);

  /// Whether it is a constant, or a parameter that nothing writes.
  bool is_input(const Buffer& buffer) const;
  /// Gives `function` all of them, or only the scalars and those among `buffers`.
  void give_all(Function& function) const;
  void give(Function& function,
            const absl::flat_hash_set<Buffer, std::hash<Buffer>>& buffers) const;
  /// The same, once each of `old` has become the constant at its position in `now`.
  Interface with_constants(std::span<const Constant> old, std::span<const Constant> now) const;

 private:
  using Positions = absl::flat_hash_map<Buffer, size_t, std::hash<Buffer>>;
  struct Fixed {
    std::vector<Param> params;
    std::vector<size_t> scalars;
    Positions tensors;
    std::vector<bool> is_written;  ///< Of each parameter.
    std::vector<Buffer> results;
    std::unordered_multimap<Buffer, size_t> returned;
  };
  struct Listed {
    size_t key;
    Constant constant;
  };
  struct Found {
    uintptr_t key;  ///< The address of the buffer.
    size_t position;
  };
  const Found* find_constant(const Buffer& buffer) const;

  std::shared_ptr<const Fixed> fixed_;
  SortedList<Listed> constants_;
  SortedList<Found> constant_positions_;
};

/// Some statements of an IndexedBody, and what stands for the rest.
struct Excerpt {
  using Place = IndexedBody::Place;
  /// A run of statements that are left out. Its marker does nothing and uses no buffer.
  struct Gap {
    Stmt marker;
    Place first;
    Place last;
  };

  bool shows(Place place) const { return std::ranges::binary_search(places, place); }

  std::vector<Place> places;
  std::vector<Gap> gaps;
  /// The buffers in it whose storage is also used by a statement that is left out.
  std::vector<Buffer> shared_inputs;
  std::vector<Buffer> shared_others;
};

/// Chooses the statements of an excerpt.
class ExcerptMaker {
 public:
  using Place = IndexedBody::Place;

  ExcerptMaker(const IndexedBody& body, const Interface& interface, bool has_lets)
      : body_(body), interface_(interface), has_lets_(has_lets) {}

  size_t size() const { return places_.size(); }
  /// Adds a statement and its neighbours: all that use storage which it uses, but for inputs.
  void add_with_neighbours(Place place);
  /// Adds all that use the storage of `buffer`.
  void add_users(const Buffer& buffer);
  /// Gives `function` the chosen statements and their part of the interface.
  Excerpt finish(Function& function);

 private:
  /// Adds a statement, and the declarations that it needs.
  void add(Place place);
  void add_name(const Buffer& buffer);
  Buffer owner_of(Buffer buffer) const;
  /// Visits the users of `buffer` and of its views, until `stops` holds for one.
  bool any_user(const Buffer& buffer, Callback<bool(Place)> stops) const;

  const IndexedBody& body_;
  const Interface& interface_;
  bool has_lets_;
  absl::flat_hash_map<Place, std::vector<Buffer>> places_;  ///< With the buffers of each.
  absl::flat_hash_set<Buffer, std::hash<Buffer>> names_;
  absl::flat_hash_map<Buffer, Buffer, std::hash<Buffer>> sources_;  ///< Of the views among those.
  absl::flat_hash_set<Buffer, std::hash<Buffer>> complete_;  ///< Owners whose users are all in.
};

}  // namespace loopwright
