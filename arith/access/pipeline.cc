#include "arith/access/pipeline.h"

#include <absl/algorithm/container.h>

#include <utility>

#include "arith/access/access.h"
#include "ir/analysis/pointers.h"

namespace loopwright {
namespace {

bool meet(const std::vector<Buffer>& some, const std::vector<Buffer>& others) {
  return absl::c_any_of(some, [&](const Buffer& buffer) { return is_among(buffer, others); });
}

class FetchFinder {
 public:
  FetchFinder(const Stmt& loop, const Views& views)
      : views_(views), written_(effects_of(loop, views).writes) {}

  Fetches in(const Body& body, std::vector<Buffer> staged) {
    std::erase_if(staged, [&](const Buffer& buffer) {
      const auto writes_it = [&](const Stmt& stmt) {
        return is_among(buffer, effects_of(stmt, views_).writes);
      };
      return buffer.scope().kind() != Scope::Kind::shared || absl::c_count_if(body, writes_it) != 1;
    });
    Fetches found;
    Body lets;  // Those since the last fetch.
    const auto add = [&](const Stmt& fetch, const std::vector<Buffer>& buffers) {
      absl::c_move(std::exchange(lets, {}), std::back_inserter(found.statements));
      found.statements.push_back(fetch);
      found.buffers.insert(found.buffers.end(), buffers.begin(), buffers.end());
    };
    auto stmt = body.begin();
    for (; stmt != body.end() && stmt->kind() != StmtKind::view; ++stmt) {
      const std::vector<Buffer> writes = effects_of(*stmt, views_).writes;
      const auto is_staged = [&](const Buffer& buffer) { return is_among(buffer, staged); };
      if (!writes.empty() && absl::c_all_of(writes, is_staged) && can_run_ahead(*stmt)) {
        add(*stmt, writes);
        continue;
      }
      if (const Let* let = stmt->as<Let>(); let != nullptr && !has_effect(*stmt)) {
        if (can_run_ahead(*stmt)) {
          lets.push_back(*stmt);
        } else {
          late_.push_back(let->var);
        }
      } else if (stmt->kind() != StmtKind::alloc) {
        if (Fetches inner = under_guard(*stmt, staged); !inner.statements.empty()) {
          const Expr& guard = stmt->as<If>()->condition;
          add(stmt->with(If{guard, std::move(inner.statements), {}}), inner.buffers);
          found.rest.push_back(stmt->with(If{guard, std::move(inner.rest), {}}));
          ++stmt;
          break;
        }
        if (!found.statements.empty() || has_effect(*stmt)) break;
      }
      found.rest.push_back(*stmt);
    }
    found.rest.insert(found.rest.end(), stmt, body.end());
    return found;
  }

 private:
  bool has_effect(const Stmt& stmt) const {
    return (stmt.summary().flags & detail::Summary::kEffect) != 0 ||
           effects_of(stmt, views_).calls_extern;
  }

  bool can_run_ahead(const Stmt& stmt) const {
    return !has_effect(stmt) && !meet(effects_of(stmt, views_).reads, written_) &&
           absl::c_none_of(late_, [&](const Var& var) { return uses(stmt, var); });
  }

  Fetches under_guard(const Stmt& stmt, const std::vector<Buffer>& staged) {
    const If* branch = stmt.as<If>();
    const bool is_known_ahead = branch != nullptr && branch->else_body.empty() &&
                                can_run_ahead(Evaluate{branch->condition});
    return is_known_ahead ? in(branch->then_body, staged) : Fetches();
  }

  const Views& views_;
  std::vector<Buffer> written_;
  std::vector<Var> late_;  ///< The lets that need what the loop writes.
};

}  // namespace

Fetches leading_fetches(const Stmt& loop, const Views& views, const std::vector<Buffer>& own) {
  return FetchFinder(loop, views).in(loop.as<For>()->body, own);
}

}  // namespace loopwright
