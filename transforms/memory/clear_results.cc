#include "arith/access/coverage.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/uses.h"

// A caller must not receive what an earlier allocation left behind, so a returned temporary starts
// as zeros unless the function is proved to write all of it.

namespace loopwright {
namespace {

Stmt clearing(const Buffer& buffer, const Location& location) {
  return for_each_element(buffer, location, [&](const std::vector<Expr>& indices) {
    return Store{buffer, indices, cast(buffer.dtype(), Expr(0))};
  });
}

}  // namespace

Function clear_results(const Function& function, PassContext& /*context*/) {
  if (function.results.empty()) return function;
  const Views views(function.root);
  const std::vector<Buffer> returned = returned_owners(function, views);
  const Body& body = function.body();
  const Users users(body, views);
  Analyzer analyzer(function);
  std::vector<Body> before(body.size() + 1);
  for (const Stmt& stmt : body) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || alloc->storage != Storage::scoped) continue;
    const Buffer& buffer = alloc->buffer;
    if (!is_among(buffer, returned)) continue;
    const Stmt clear = clearing(buffer, stmt.location());
    std::vector<Access> writes = collect_accesses(users.slice(buffer), views, buffer);
    std::erase_if(writes, [](const Access& access) { return !access.write; });
    const auto written = [&](const Access& all) { return covers(analyzer, writes, all); };
    const std::vector<Access> wanted = collect_accesses({clear}, views);
    if (std::all_of(wanted.begin(), wanted.end(), written)) continue;
    before[users.of(buffer).empty() ? body.size() : users.of(buffer).front()].push_back(clear);
  }
  size_t at = 0;
  Body result = flat_map(body, [&](const Stmt& stmt) {
    before[at].push_back(stmt);
    return std::move(before[at++]);
  });
  append(result, std::move(before.back()));
  return function.with_body(std::move(result));
}

}  // namespace loopwright
