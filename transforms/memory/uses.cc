#include "transforms/memory/uses.h"

#include <algorithm>

namespace loopwright {
namespace {

void add_regions(const std::optional<std::vector<Region>>& regions, std::vector<Buffer>& buffers) {
  if (!regions) return;
  for (const Region& region : *regions) buffers.push_back(region.buffer);
}

/// The buffers that a statement touches itself, without those of its bodies.
std::vector<Buffer> touched_by(const Stmt& stmt) {
  std::vector<Buffer> buffers;
  for_each_child(
      stmt,
      [&](const Expr& root) {
        if (root.is_pure()) return;
        walk(root, [&](const Expr& expr) {
          const Op op = expr.op();
          if (op == Op::load || op == Op::address || op == Op::pointer) {
            buffers.push_back(expr.buffer());
          }
        });
      },
      [](const Body&) {});
  if (const Store* store = stmt.as<Store>()) buffers.push_back(store->buffer);
  if (const Copy* copy = stmt.as<Copy>()) {
    buffers.push_back(copy->source);
    buffers.push_back(copy->destination);
  }
  return buffers;
}

}  // namespace

Users::Users(const Body& body, const Views& views) : body_(body) {
  for (size_t at = 0; at < body.size(); ++at) {
    if (body[at].kind() == StmtKind::let) lets_.push_back(at);
    for (const Buffer& buffer : used_buffers(body[at])) {
      std::vector<size_t>& positions = positions_[views.owner(buffer)];
      if (positions.empty() || positions.back() != at) positions.push_back(at);
    }
  }
}

std::span<const size_t> Users::of(const Buffer& owner) const {
  const auto found = positions_.find(owner);
  return found == positions_.end() ? std::span<const size_t>() : found->second;
}

Body Users::slice(const Buffer& owner, size_t start) const {
  const std::span<const size_t> users = of(owner);
  if (users.empty()) return {};
  const auto lets_end = std::lower_bound(lets_.begin(), lets_.end(), users.back());
  std::vector<size_t> positions;
  std::set_union(users.begin(), users.end(), lets_.begin(), lets_end,
                 std::back_inserter(positions));
  Body slice;
  for (const size_t at : positions) {
    if (at >= start) slice.push_back(body_[at]);
  }
  return slice;
}

class Timeline::Builder {
 public:
  Builder(Timeline& timeline, const Views& views) : timeline_(timeline), views_(views) {}

  void visit(const Body& body) {
    for (const Stmt& stmt : body) visit(stmt);
  }

 private:
  struct OpenLoop {
    int first_step;
    std::vector<Buffer> spanning;  ///< The buffers that live until the loop ends.
  };

  void visit(const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) depth_[alloc->buffer] = loops_.size();
    std::vector<Buffer> touched = touched_by(stmt);
    const Block* block = stmt.as<Block>();
    if (block != nullptr) {
      add_regions(block->reads, touched);
      add_regions(block->writes, touched);
    }

    const Stmt outer_block = block != nullptr ? std::exchange(block_, stmt) : block_;
    if (!touched.empty() || stmt.kind() == StmtKind::evaluate) {
      timeline_.steps_.push_back({stmt, block_});
    }
    for (const Buffer& buffer : touched) use(views_.owner(buffer), stmt);

    const bool is_loop = stmt.kind() == StmtKind::loop;
    if (is_loop) loops_.push_back({static_cast<int>(timeline_.steps_.size()), {}});
    for_each_child(
        stmt, [](const Expr&) {}, [&](const Body& body) { visit(body); });
    if (is_loop) {
      extend(loops_.back().spanning);
      loops_.pop_back();
    }
    if (block != nullptr) extend(touched);
    block_ = outer_block;
  }

  void use(const Buffer& owner, const Stmt& stmt) {
    Life& life =
        timeline_.lives_.try_emplace(owner, Life{{current(), current()}, stmt, stmt}).first->second;
    life.steps.last = current();
    life.last_use = stmt;
    const size_t depth = depth_[owner];
    if (depth >= loops_.size()) return;
    life.steps.first = std::min(life.steps.first, loops_[depth].first_step);
    loops_[depth].spanning.push_back(owner);
  }

  void extend(const std::vector<Buffer>& buffers) {
    for (const Buffer& buffer : buffers) {
      timeline_.lives_.at(views_.owner(buffer)).steps.last = current();
    }
  }

  int current() const { return static_cast<int>(timeline_.steps_.size()) - 1; }

  Timeline& timeline_;
  const Views& views_;
  std::vector<OpenLoop> loops_;
  std::unordered_map<Buffer, size_t> depth_;  ///< How many loops were open at the declaration.
  Stmt block_;
};

Timeline::Timeline(const Body& body, const Views& views) { Builder(*this, views).visit(body); }

const Timeline::Life* Timeline::find(const Buffer& owner) const {
  const auto found = lives_.find(owner);
  return found == lives_.end() ? nullptr : &found->second;
}

std::vector<Buffer> returned_owners(const Function& function, const Views& views) {
  std::vector<Buffer> owners;
  for (const Buffer& result : function.results) owners.push_back(views.owner(result));
  return owners;
}

}  // namespace loopwright
