#include "schedule/draft/module_draft.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <atomic>

#include "ir/calls/callee.h"
#include "ir/calls/link.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

uint64_t new_version() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

struct ModuleDraft::Directory {
  size_t small;
  absl::flat_hash_map<std::string, size_t> positions = {};
  std::vector<int> depths = {};                          ///< As those of Callee.
  std::vector<std::optional<std::string>> callers = {};  ///< The first of each function.
};

ModuleDraft::ModuleDraft(const Module& module, size_t small)
    : open_{Draft(module.functions.at(0), small), new_version()} {
  Directory directory{small};
  std::vector<Entry> parts;
  for (const Function& function : module.functions) {
    directory.positions.emplace(function.name, parts.size());
    const Part made = parts.empty() ? open_ : Part{Draft(function, small), new_version()};
    parts.push_back({parts.size(), std::make_shared<const Part>(made)});
  }
  directory.callers.resize(parts.size());
  for (const Function& function : module.functions) {
    int& depth = directory.depths.emplace_back(1);
    for_each_call(function.root, [&](const Stmt&, const FunctionCall& call) {
      depth = std::max(depth, call.callee->depth + 1);
      auto& caller = directory.callers[directory.positions.at(call.function().name)];
      if (!caller) caller = function.name;
    });
  }
  if (parts.size() > 1) parts_ = SortedList(parts);
  directory_ = std::make_shared<const Directory>(std::move(directory));
}

size_t ModuleDraft::size() const { return directory_->depths.size(); }

std::optional<size_t> ModuleDraft::find(const std::string& name) const {
  const auto found = directory_->positions.find(name);
  return found == directory_->positions.end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> ModuleDraft::holder_of(const Value& handle, size_t preferred) const {
  for (const size_t at : {preferred, open_at_}) {
    if (draft(at).holds(handle)) return at;
  }
  for (size_t at = 0; at < size(); ++at) {
    if (draft(at).holds(handle)) return at;
  }
  return std::nullopt;
}

void ModuleDraft::put(size_t at, Part changed) {
  if (at == open_at_) {
    open_ = std::move(changed);
  } else {
    parts_.change({at}, {{at, std::make_shared<const Part>(std::move(changed))}});
  }
}

Draft& ModuleDraft::open(size_t at) {
  if (directory_->depths[at] > linked_depth_) relink();
  if (at != open_at_) {
    Part closed = std::exchange(open_, Part(part(at)));
    put(std::exchange(open_at_, at), std::move(closed));
  }
  return open_.draft;
}

void ModuleDraft::take(Function changed, std::vector<LayoutChange> layout_changes) {
  const std::optional<std::string>& caller = directory_->callers[open_at_];
  if (caller && !layout_changes.empty()) {
    throw refusal("cannot change the layout of the parameter {}, since {} calls {}",
                  layout_changes[0].before.name(), *caller, changed.name)
        .with_help("apply it to a cache_read or a cache_write of the buffer");
  }
  const bool may_not_suit =
      caller && uses_of_params(*open_.draft.shown()) != uses_of_params(changed);
  open_.draft.take(std::move(changed));
  open_.version = new_version();
  if (!layout_changes.empty()) {
    std::vector<LayoutChange> all = this->layout_changes(open_at_);
    all.insert(all.end(), layout_changes.begin(), layout_changes.end());
    open_.layout_changes = std::make_shared<const std::vector<LayoutChange>>(std::move(all));
  }
  if (!caller) return;
  open_.is_newer_than_calls = true;
  linked_depth_ = std::min(linked_depth_, directory_->depths[open_at_]);
  if (may_not_suit) relink();
}

std::vector<LayoutChange> ModuleDraft::layout_changes(size_t at) const {
  return part(at).layout_changes ? *part(at).layout_changes : std::vector<LayoutChange>();
}

Module ModuleDraft::whole() const {
  Module module;
  for (size_t at = 0; at < size(); ++at) module.functions.push_back(draft(at).whole());
  return module;
}

void ModuleDraft::relink() {
  std::vector<bool> is_newer;
  for (size_t at = 0; at < size(); ++at) is_newer.push_back(part(at).is_newer_than_calls);
  std::map<size_t, Function> callers = relinked_callers(whole(), is_newer);
  for (size_t at = 0; at < size(); ++at) {
    const auto caller = callers.find(at);
    if (!is_newer[at] && caller == callers.end()) continue;
    Part linked = part(at);
    linked.is_newer_than_calls = false;
    if (caller != callers.end()) {
      linked.draft = Draft(std::move(caller->second), directory_->small);
      linked.version = new_version();
    }
    put(at, std::move(linked));
  }
  linked_depth_ = INT_MAX;
}

std::vector<size_t> ModuleDraft::changed_since(const ModuleDraft& earlier) const {
  std::vector<size_t> changed = {open_at_, earlier.open_at_};
  parts_.for_each_unshared(earlier.parts_,
                           [&](const Entry& entry) { changed.push_back(entry.key); });
  std::erase_if(changed, [&](size_t at) { return version(at) == earlier.version(at); });
  std::ranges::sort(changed);
  changed.erase(std::unique(changed.begin(), changed.end()), changed.end());
  return changed;
}

}  // namespace loopwright
