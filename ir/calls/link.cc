#include "ir/calls/link.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/calls/callee.h"
#include "ir/module.h"
#include "ir/traverse.h"
#include "ir/verify.h"

namespace loopwright {
namespace {

using CalleePointer = std::shared_ptr<const Callee>;

bool has_calls(const Module& module) {
  return std::ranges::any_of(module.functions, [](const Function& function) {
    return function.root.defined() && function.root.contains(StmtKind::call);
  });
}

const void* root_id(const Function& function) { return function.root.as<Block>()->id.identity(); }

Stmt map_callees(const Stmt& stmt, Callback<CalleePointer(const CalleePointer&)> replace) {
  if (!stmt.contains(StmtKind::call)) return stmt;
  if (const FunctionCall* call = stmt.as<FunctionCall>()) {
    CalleePointer callee = replace(call->callee);
    return callee == call->callee ? stmt
                                  : stmt.with(FunctionCall{std::move(callee), call->arguments});
  }
  return map_bodies(stmt, [&](Body body) {
    for (Stmt& child : body) child = map_callees(child, replace);
    return body;
  });
}

class Leveler {
 public:
  explicit Leveler(const std::vector<CallNode>& functions)
      : functions_(functions), levels_(functions.size(), -1) {}

  int level_of(size_t at) {
    if (levels_[at] >= 0) return levels_[at];
    open_.push_back(at);
    int level = 0;
    for (const auto& [callee, location] : functions_[at].calls) {
      refuse_recursion(callee, location);
      if (open_.size() <= kMaxCallDepth) level = std::max(level, level_of(callee) + 1);
      if (open_.size() > kMaxCallDepth || level > kMaxCallDepth) {
        throw Error(ErrorCode::limit,
                    fmt::format("calls are nested more than {} deep", kMaxCallDepth))
            .at(location);
      }
    }
    open_.pop_back();
    return levels_[at] = level;
  }

 private:
  void refuse_recursion(size_t callee, const Location& location) const {
    const auto first = std::find(open_.begin(), open_.end(), callee);
    if (first == open_.end()) return;
    std::string chain;
    for (auto at = first; at != open_.end(); ++at) chain += functions_[*at].name + " -> ";
    const std::string& name = functions_[callee].name;
    throw Error(ErrorCode::invalid_program, fmt::format("{} calls itself: {}{}", name, chain, name))
        .at(location)
        .with_help("write the recursion as a loop");
  }

  const std::vector<CallNode>& functions_;
  std::vector<int> levels_;
  std::vector<size_t> open_;
};

class Linker {
 public:
  explicit Linker(Module module) : functions_(std::move(module.functions)) {}

  Module run() {
    for (const Function& function : functions_) {
      by_root_.emplace(root_id(function), nodes_.size());
      given_.emplace(function.name, nodes_.size());
      nodes_.push_back({function.name});
    }
    if (functions_.size() > 1) {
      for (const Function& function : functions_) note_versions(function);
    }
    for (size_t at = 0; at < functions_.size(); ++at) {
      for_each_call(Stmt(functions_[at].root), [&](const Stmt& stmt, const FunctionCall& call) {
        const size_t callee = position_of(call.callee);
        nodes_[at].calls.push_back({callee, stmt.location()});
      });
    }
    keep_ids_apart();
    for (const std::vector<size_t>& level : call_levels(nodes_)) {
      for (const size_t at : level) finish(at);
    }
    return {std::move(functions_)};
  }

 private:
  /// Finds the names under which calls hold different functions.
  void note_versions(const Function& function) {
    for_each_call(function.root, [&](const Stmt&, const FunctionCall& call) {
      const Function& callee = call.function();
      const auto [version, is_new] = versions_.emplace(callee.name, &callee);
      if (!is_new && version->second != nullptr && !is_same_function(*version->second, callee))
        version->second = nullptr;
      if (!given_.contains(callee.name) && seen_.insert(&callee).second) note_versions(callee);
    });
  }

  size_t position_of(const CalleePointer& callee) {
    if (const auto known = positions_.find(callee); known != positions_.end()) return known->second;
    return positions_[callee] = find_or_add(callee->function);
  }

  size_t find_or_add(const Function& callee) {
    const auto [first, last] = by_root_.equal_range(root_id(callee));
    for (auto same = first; same != last; ++same) {
      if (is_same_function(functions_[same->second], callee)) return same->second;
    }
    const auto named = given_.find(callee.name);
    const auto version = versions_.find(callee.name);
    if (named != given_.end() && version != versions_.end() && version->second != nullptr &&
        is_same_function(*version->second, callee)) {
      return named->second;
    }
    // The name "main" would make it the module's entry.
    std::string name = callee.name;
    while (name == "main" || given_.contains(name) || !added_.insert(name).second)
      name = fmt::format("{}_{}", callee.name, ++suffixes_[callee.name]);
    by_root_.emplace(root_id(callee), nodes_.size());
    nodes_.push_back({std::move(name)});
    functions_.push_back(callee);
    return nodes_.size() - 1;
  }

  /// Functions that were made from one, as by specialize(), share its loops and blocks. A schedule
  /// could not tell which of them a handle is in, so the callees among them get their own.
  void keep_ids_apart() {
    std::vector<bool> is_called(functions_.size());
    for (const auto& [callee, position] : positions_) is_called[position] = true;
    std::unordered_set<const void*> taken;
    for (size_t at = 0; at < functions_.size(); ++at) {
      if (!is_called[at]) taken.insert(root_id(functions_[at]));
    }
    for (size_t at = 0; at < functions_.size(); ++at) {
      if (is_called[at] && !taken.insert(root_id(functions_[at])).second)
        functions_[at].root = duplicate({functions_[at].root})[0];
    }
  }

  void finish(size_t at) {
    functions_[at].name = nodes_[at].name;
    functions_[at].root = map_callees(functions_[at].root, [&](const CalleePointer& old) {
      const size_t position = positions_.at(old);
      CalleePointer& shared = linked_[position];
      if (shared) return shared;
      return shared = is_same_function(old->function, functions_[position])
                          ? old
                          : std::make_shared<const Callee>(functions_[position]);
    });
  }

  std::vector<Function> functions_;
  std::vector<CallNode> nodes_;
  std::unordered_map<std::string, size_t> given_;
  std::unordered_set<std::string> added_;
  std::unordered_map<std::string, int> suffixes_;
  std::unordered_map<std::string, const Function*> versions_;  ///< Null if there are several.
  std::unordered_set<const Function*> seen_;
  std::unordered_multimap<const void*, size_t> by_root_;
  std::unordered_map<CalleePointer, size_t> positions_;
  std::unordered_map<size_t, CalleePointer> linked_;
};

class Relinker {
 public:
  Relinker(const Module& module, const std::vector<bool>& is_newer)
      : functions_(module.functions),
        is_newer_(is_newer),
        is_done_(is_newer.size()),
        callees_(is_newer.size()) {
    for (size_t at = 0; at < functions_.size(); ++at) positions_.emplace(functions_[at].name, at);
  }

  std::map<size_t, Function> run() {
    for (size_t at = 0; at < functions_.size(); ++at) relink(at);
    return std::move(changed_);
  }

 private:
  void relink(size_t at) {
    if (is_done_[at]) return;
    is_done_[at] = true;
    bool uses_differ = false;
    const Stmt root = map_callees(functions_[at].root, [&](const CalleePointer& old) {
      CalleePointer next = successor(old);
      uses_differ = uses_differ || next->uses != old->uses;
      return next;
    });
    if (root.same_as(functions_[at].root)) return;
    Function& updated = changed_.emplace(at, functions_[at]).first->second;
    updated.root = root;
    if (uses_differ) verify(updated);
  }

  CalleePointer successor(const CalleePointer& old) {
    const auto position = positions_.find(old->function.name);
    if (position == positions_.end()) return old;
    const size_t at = position->second;
    relink(at);
    const auto changed = changed_.find(at);
    if (changed == changed_.end() && !is_newer_[at]) return old;
    if (!callees_[at]) {
      callees_[at] = std::make_shared<const Callee>(
          changed == changed_.end() ? functions_[at] : changed->second, old);
    }
    return callees_[at];
  }

  const std::vector<Function>& functions_;
  const std::vector<bool>& is_newer_;
  std::vector<bool> is_done_;
  std::vector<CalleePointer> callees_;
  std::unordered_map<std::string, size_t> positions_;
  std::map<size_t, Function> changed_;
};

}  // namespace

std::vector<std::vector<size_t>> call_levels(const std::vector<CallNode>& functions) {
  Leveler leveler(functions);
  std::vector<std::vector<size_t>> levels;
  for (size_t at = 0; at < functions.size(); ++at) {
    const auto level = static_cast<size_t>(leveler.level_of(at));
    levels.resize(std::max(levels.size(), level + 1));
    levels[level].push_back(at);
  }
  return levels;
}

Module link(Module module) { return has_calls(module) ? Linker(std::move(module)).run() : module; }

std::optional<size_t> entry_of(const Module& module) {
  const std::vector<Function>& functions = module.functions;
  const auto main = std::ranges::find(functions, "main", &Function::name);
  if (main != functions.end()) return main - functions.begin();
  if (functions.size() == 1) return 0;
  std::unordered_set<std::string> called;
  for (const Function& function : functions) {
    for_each_call(function.root, [&](const Stmt&, const FunctionCall& call) {
      called.insert(call.function().name);
    });
  }
  const auto is_entry = [&](const Function& function) { return !called.contains(function.name); };
  if (std::ranges::count_if(functions, is_entry) != 1) return std::nullopt;
  return std::ranges::find_if(functions, is_entry) - functions.begin();
}

std::map<size_t, Function> relinked_callers(const Module& module,
                                            const std::vector<bool>& is_newer) {
  return Relinker(module, is_newer).run();
}

}  // namespace loopwright
