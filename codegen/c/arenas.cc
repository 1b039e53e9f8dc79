#include "codegen/c/arenas.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/text.h"
#include "transforms/memory/arena.h"
#include "transforms/memory/layout.h"

namespace loopwright {
namespace {

constexpr int64_t kLargestOnSmallStack = 256;
/// Enough for any scalar.
constexpr int64_t kLeastArenaAlignment = 8;

int64_t most_bytes_of(Analyzer& analyzer, const Stmt& alloc) {
  const Buffer& buffer = alloc.as<Alloc>()->buffer;
  const Expr bytes = analyzer.simplify(storage_bytes(buffer));
  if (const std::optional<int64_t> most = analyzer.bounds(bytes).max)
    return std::max<int64_t>(*most, 1);
  throw Error(ErrorCode::limit,
              fmt::format("nothing bounds the size of {}, and there is no heap", buffer.name()))
      .at(alloc.location())
      .with_witness(fmt::format("it takes {} bytes", to_string(bytes)))
      .with_help("fix the sizes, or state a bound on them with T.assume");
}

}  // namespace

Arenas Arenas::of(const Function& lowered) {
  const Views views(lowered.root);
  const std::vector<Buffer> results = returned_owners(lowered, views);
  const std::unordered_set<Buffer> returned(results.begin(), results.end());
  std::vector<Stmt> allocs;
  std::unordered_set<Buffer> seen;
  std::unordered_set<Buffer> viewed;
  walk(lowered.root, [&](const Stmt& stmt) {
    if (const auto* view = stmt.as<View>()) viewed.insert(views.owner(view->buffer));
    if (const auto* alloc = stmt.as<Alloc>(); alloc && seen.insert(alloc->buffer).second)
      allocs.push_back(stmt);
  });

  Analyzer analyzer(lowered);
  const Timeline timeline(lowered.body(), views);
  std::map<std::string, std::pair<std::vector<Buffer>, std::vector<ArenaRequest>>> by_scope;
  for (const Stmt& alloc : allocs) {
    const Buffer& buffer = alloc.as<Alloc>()->buffer;
    const int64_t bytes = most_bytes_of(analyzer, alloc);
    const bool is_plain = !is_on_chip(buffer.scope()) && !returned.contains(buffer) &&
                          !viewed.contains(buffer) && buffer.info().strides.empty() &&
                          buffer.info().alignment <= size_of(buffer.dtype());
    if (is_plain && bytes <= kLargestOnSmallStack && storage_bytes(buffer).as_int()) continue;
    const Timeline::Life* used = timeline.find(buffer);
    Interval life = used != nullptr ? used->steps : Interval{-1, -1};
    if (returned.contains(buffer)) life.last = static_cast<int>(timeline.steps().size());
    // A scope holds only what was planned for it, which a result was not.
    const bool has_own = is_on_chip(buffer.scope()) && !returned.contains(buffer);
    auto& [buffers, requests] = by_scope[has_own ? buffer.scope().name() : "global"];
    buffers.push_back(buffer);
    requests.push_back(
        {bytes, std::max<int64_t>(buffer.info().alignment, kLeastArenaAlignment), life});
  }

  Arenas arenas;
  for (const auto& [scope, members] : by_scope) {
    const auto& [buffers, requests] = members;
    const ArenaPlan plan = pack_arena(requests);
    Arena arena = {scope, plan.bytes};
    for (size_t at = 0; at < buffers.size(); ++at) {
      arenas.places[buffers[at]] = {arenas.all.size(), plan.offsets[at]};
      arena.alignment = std::max(arena.alignment, requests[at].alignment);
    }
    arenas.all.push_back(std::move(arena));
  }
  return arenas;
}

}  // namespace loopwright
