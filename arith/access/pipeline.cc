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

}  // namespace

Fetches leading_fetches(const Stmt& loop, const Views& views, const std::vector<Buffer>& own) {
  const Body& body = loop.as<For>()->body;
  std::vector<Effects> effects;
  for (const Stmt& stmt : body) effects.push_back(effects_of(stmt, views));
  const auto can_be_staged = [&](const Buffer& buffer) {
    const auto writes_it = [&](const Effects& some) { return is_among(buffer, some.writes); };
    return buffer.scope().kind() == Scope::Kind::shared && is_among(buffer, own) &&
           absl::c_count_if(effects, writes_it) == 1;
  };

  Fetches fetches;
  Body lets;  // Those since the last fetch.
  for (size_t at = 0; at < body.size(); ++at) {
    if (body[at].kind() == StmtKind::alloc) continue;
    const Effects& mine = effects[at];
    const auto feeds_it = [&](const Effects& some) { return meet(some.writes, mine.reads); };
    const bool has_effect = (body[at].summary().flags & detail::Summary::kEffect) != 0;
    const bool is_let = body[at].kind() == StmtKind::let;
    if (has_effect || mine.calls_extern || (mine.writes.empty() && !is_let) ||
        !absl::c_all_of(mine.writes, can_be_staged) || absl::c_any_of(effects, feeds_it)) {
      break;
    }
    lets.push_back(body[at]);
    if (is_let) continue;
    absl::c_move(std::exchange(lets, {}), std::back_inserter(fetches.statements));
    fetches.buffers.insert(fetches.buffers.end(), mine.writes.begin(), mine.writes.end());
    fetches.end = at + 1;
  }
  // A let runs ahead with its fetch, so the rest must not need it.
  for (const Stmt& stmt : fetches.statements) {
    const Let* let = stmt.as<Let>();
    for (size_t at = fetches.end; let != nullptr && at < body.size(); ++at) {
      if (uses(body[at], let->var)) return {};
    }
  }
  return fetches;
}

}  // namespace loopwright
