#include "ir/analysis/lifetimes.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

[[noreturn]] void reject(const Stmt& stmt, const Buffer& buffer, std::string_view problem) {
  throw Error(ErrorCode::invalid_program, fmt::format("{} {}", buffer.name(), problem))
      .at(stmt.location());
}

/// Follows the program in order. Both arms of a branch must free the same buffers and a loop may
/// free only its own, so at each point a buffer is either surely live or surely freed.
class Lifetimes {
 public:
  explicit Lifetimes(const Function& function) : function_(function), views_(function.root) {}

  void run() {
    follow(function_.body());
    for (const Buffer& result : function_.results) use(function_.root, result);
  }

 private:
  struct Allocation {
    int loop_depth;
    bool freed = false;
  };

  void use(const Stmt& stmt, const Buffer& buffer) const {
    const Buffer& owner = views_.owner(buffer);
    const auto found = heap_.find(owner);
    if (found == heap_.end() || !found->second.freed) return;
    reject(stmt, owner,
           owner == buffer ? "is used after it is freed"
                           : "is used after it is freed, through its view " + buffer.name());
  }

  void use(const Stmt& stmt, const Expr& expr) const {
    walk(expr, [&](const Expr& node) {
      if (node.buffer().defined()) use(stmt, node.buffer());
    });
  }

  void release(const Stmt& stmt, const Buffer& buffer) {
    const auto found = heap_.find(buffer);
    if (found == heap_.end()) reject(stmt, buffer, "is freed, but is no heap allocation");
    if (found->second.freed) reject(stmt, buffer, "is freed twice");
    if (found->second.loop_depth != loop_depth_) {
      reject(stmt, buffer, "may be freed twice: it is allocated outside the loop that frees it");
    }
    found->second.freed = true;
    freed_.push_back(buffer);
  }

  void follow_branch(const Stmt& stmt, const If& branch) {
    const auto before = static_cast<std::ptrdiff_t>(freed_.size());
    follow(branch.then_body);
    const std::vector<Buffer> first(freed_.begin() + before, freed_.end());
    freed_.erase(freed_.begin() + before, freed_.end());
    for (const Buffer& buffer : first) heap_.at(buffer).freed = false;
    follow(branch.else_body);
    constexpr std::string_view kProblem = "leaks on one path: only one arm of the branch frees it";
    for (const Buffer& buffer : first) {
      if (!heap_.at(buffer).freed) reject(stmt, buffer, kProblem);
    }
    for (auto at = freed_.begin() + before; at != freed_.end(); ++at) {
      if (std::find(first.begin(), first.end(), *at) == first.end()) reject(stmt, *at, kProblem);
    }
  }

  void follow(const Stmt& stmt) {
    if (!freed_.empty()) {
      for_each_child(
          stmt, [&](const Expr& expr) { use(stmt, expr); }, [](const Body&) {});
    }
    if (const Store* store = stmt.as<Store>()) use(stmt, store->buffer);
    if (const View* view = stmt.as<View>()) use(stmt, view->source);
    if (const Free* free = stmt.as<Free>()) release(stmt, free->buffer);
    if (const Copy* copy = stmt.as<Copy>()) {
      use(stmt, copy->source);
      use(stmt, copy->destination);
    }
    if (const Alloc* alloc = stmt.as<Alloc>();
        alloc != nullptr && alloc->storage != Storage::scoped) {
      heap_[alloc->buffer] = {loop_depth_};
    }
    if (const If* branch = stmt.as<If>()) return follow_branch(stmt, *branch);
    // A block with a predicate or an init runs some code any number of times, as a loop does.
    const Block* block = stmt.as<Block>();
    const int repeats =
        block != nullptr && block->predicate.is_constant(1) && block->init.empty() ? 0 : 1;
    loop_depth_ += repeats;
    for_each_child(
        stmt, [](const Expr&) {}, [&](const Body& body) { follow(body); });
    loop_depth_ -= repeats;
  }

  void follow(const Body& body) {
    for (const Stmt& stmt : body) follow(stmt);
    for (const Stmt& stmt : body) {
      const Alloc* alloc = stmt.as<Alloc>();
      if (alloc == nullptr || alloc->storage == Storage::scoped) continue;
      const auto owns = [&](const Buffer& result) { return views_.owner(result) == alloc->buffer; };
      if (std::any_of(function_.results.begin(), function_.results.end(), owns)) continue;
      if (!heap_.at(alloc->buffer).freed) {
        reject(stmt, alloc->buffer, "leaks: it is neither freed nor returned");
      }
      std::erase(freed_, alloc->buffer);
    }
  }

  const Function& function_;
  Views views_;
  int loop_depth_ = 0;
  std::unordered_map<Buffer, Allocation> heap_;
  std::vector<Buffer> freed_;  ///< Those that are still in scope, in order.
};

}  // namespace

void verify_lifetimes(const Function& function) {
  if (function.root.contains(StmtKind::alloc) || function.root.contains(StmtKind::free)) {
    Lifetimes(function).run();
  }
}

}  // namespace loopwright
