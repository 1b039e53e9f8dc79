#pragma once

#include <climits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "schedule/draft/draft.h"
#include "schedule/draft/sorted_list.h"
#include "schedule/primitive.h"

namespace loopwright {

/// The functions of a linked module that is being scheduled. Copies are cheap and independent. The
/// calls of a changed function are sent to its new form when their function is next opened.
class ModuleDraft {
 public:
  /// `small` is that of each Draft.
  ModuleDraft(const Module& module, size_t small);

  size_t size() const;
  std::optional<size_t> find(const std::string& name) const;
  /// The function that has the loop or block: `preferred` if it does.
  std::optional<size_t> holder_of(const Value& handle, size_t preferred) const;
  /// The reference lasts until another function is opened.
  Draft& open(size_t at);
  /// Replaces what the open function shows. Throws if a call no longer suits it.
  void take(Function changed, std::vector<LayoutChange> layout_changes);

  /// Equal numbers mean equal functions, in any copy.
  uint64_t version(size_t at) const { return part(at).version; }
  std::vector<LayoutChange> layout_changes(size_t at) const;
  /// With its calls as they were when it was last opened.
  const Draft& draft(size_t at) const { return part(at).draft; }
  /// The positions of the functions that differ from those of `earlier`, in order.
  std::vector<size_t> changed_since(const ModuleDraft& earlier) const;

 private:
  struct Directory;
  struct Part {
    Draft draft;
    uint64_t version;
    std::shared_ptr<const std::vector<LayoutChange>> layout_changes = {};
    bool is_newer_than_calls = false;
  };
  struct Entry {
    size_t key;
    std::shared_ptr<const Part> part;
  };

  const Part& part(size_t at) const { return at == open_at_ ? open_ : *parts_.from(at)->part; }
  void put(size_t at, Part changed);
  Module whole() const;
  void relink();

  std::shared_ptr<const Directory> directory_;
  SortedList<Entry> parts_;  ///< That of the open function is out of date.
  size_t open_at_ = 0;
  Part open_;
  /// Functions whose calls nest deeper than this may hold an old form of a callee.
  int linked_depth_ = INT_MAX;
};

}  // namespace loopwright
