#include "schedule/legality/dataflow.h"

#include <algorithm>

#include "schedule/legality/lookup.h"

namespace loopwright {
namespace {

/// The blocks of the scope, before or after the one at the end of `path`, that use `storage`.
std::vector<Stmt> neighbours(std::span<const Stmt> path, const Aliases& storage, bool before) {
  std::vector<Stmt> users = storage.users_in(path[scope_depth(path)]);
  const auto self = std::find_if(users.begin(), users.end(),
                                 [&](const Stmt& user) { return user.same_as(path.back()); });
  if (self == users.end()) return {};
  users.erase(before ? self : users.begin(), before ? users.end() : self + 1);
  std::erase_if(users, [&](const Stmt& user) {
    return user.kind() != StmtKind::block ||
           !(before ? storage.written_by(user) : storage.read_by(user));
  });
  return users;
}

}  // namespace

Aliases::Aliases(const Stmt& root, const Views& views, std::span<const Buffer> buffers)
    : views_(views) {
  for (const Buffer& buffer : buffers) names_.push_back(views.owner(buffer));
  walk_pruned(root, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    if (view != nullptr && contains(names_, view->source)) names_.push_back(view->buffer);
    return stmt.contains(StmtKind::view);
  });
  for (const Buffer& name : names_) keys_.push_back(SearchKey::of(name));
}

bool Aliases::is_named_in(const Stmt& stmt) const {
  return std::any_of(names_.begin(), names_.end(),
                     [&](const Buffer& name) { return uses(stmt, name); });
}

bool Aliases::any_among(const std::vector<Buffer>& owners) const {
  return std::any_of(owners.begin(), owners.end(),
                     [&](const Buffer& owner) { return contains(names_, owner); });
}

bool Aliases::read_by(const Stmt& stmt) const {
  return used_by(stmt) && any_among(effects_of(stmt, views_).reads);
}

bool Aliases::written_by(const Stmt& stmt) const {
  return used_by(stmt) && any_among(effects_of(stmt, views_).writes);
}

void Aliases::add_users(const Stmt& stmt, std::vector<Stmt>& users) const {
  const auto visit = [&](const Stmt& inner) {
    if (inner.kind() != StmtKind::loop && inner.kind() != StmtKind::branch) {
      if (is_named_in(inner)) users.push_back(inner);
      return;
    }
    bool in_header = false;
    for_each_child(
        inner,
        [&](const Expr& expr) {
          for (const Buffer& name : names_) in_header = in_header || uses(expr, name);
        },
        [](const Body&) {});
    if (in_header) users.push_back(inner);
    add_users(inner, users);
  };
  for_each_child(
      stmt, [](const Expr&) {},
      [&](const Body& body) {
        for (const Stmt& inner : body) {
          if (may_be_used_by(inner)) visit(inner);
        }
      });
}

std::vector<Stmt> Aliases::users_in(const Stmt& stmt) const {
  std::vector<Stmt> users;
  add_users(stmt, users);
  return users;
}

std::vector<Stmt> producers_of(std::span<const Stmt> path, const Views& views) {
  if (path.size() == 1) return {};
  return neighbours(path, Aliases(path[0], views, effects_of(path.back(), views).reads), true);
}

std::vector<Stmt> consumers_of(std::span<const Stmt> path, const Views& views) {
  if (path.size() == 1) return {};
  return neighbours(path, Aliases(path[0], views, effects_of(path.back(), views).writes), false);
}

}  // namespace loopwright
