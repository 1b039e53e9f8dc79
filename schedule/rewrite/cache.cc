#include "schedule/rewrite/cache.h"

#include <algorithm>

#include "arith/access/coverage.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {

Buffer cache_for(const Buffer& buffer, const Scope& scope) {
  return {buffer.name() + "_" + scope.name(), buffer.dtype(), buffer.shape(), scope};
}

Stmt copy_block(const std::string& name, const Buffer& destination, const Buffer& source) {
  Block block{.name = name};
  std::vector<Expr> indices;
  for (const Expr& extent : source.shape()) {
    const Var index(fmt::format("v{}", indices.size()));
    block.iters.push_back({index, {0, extent}, 0});
    indices.push_back(index);
  }
  block.body = {store(destination, indices, source.load(indices))};
  return block;
}

Nest box_of(Analyzer& analyzer, std::span<const Access> accesses) {
  Nest nest;
  const std::vector<Hull> hulls = hulls_of(analyzer, accesses);
  for (size_t at = 0; at < hulls.size(); ++at) {
    nest.add_part(analyzer, {0, accesses[0].buffer.shape()[at]}, hulls[at]);
  }
  return nest;
}

std::vector<Access> accesses_by_name(const Body& body, const Buffer& buffer) {
  return collect_accesses(body, Views(Block{.body = body}), buffer);
}

Stmt with_cache(const Stmt& stmt, const Views& views, const Buffer& buffer, const Buffer& cache) {
  if (!uses(stmt, buffer)) return stmt;
  const BufferInfo& info = buffer.info();
  const bool dense = views.find(buffer) == nullptr && info.strides.empty();
  if (!dense && (has_pointer(stmt) || stmt.contains(StmtKind::view))) {
    throw refusal("cannot redirect pointers and views of {}, which is not dense, to a dense cache",
                  buffer.name());
  }
  return replace_buffer(stmt, buffer, cache);
}

Stmt change_blocks(const Stmt& stmt, std::span<const Path> blocks,
                   Callback<Stmt(const Stmt&)> change) {
  Stmt result = stmt;
  for (const Path& block : blocks) {
    const Path path = path_to(result, block_at(block).id);
    if (!path.empty()) result = replaced(path, {change(path.back())})[0];
  }
  return result;
}

size_t after_declarations(const Body& body) {
  const auto declares = [](const Stmt& stmt) { return declared_buffer(stmt).defined(); };
  return std::find_if_not(body.begin(), body.end(), declares) - body.begin();
}

void check_has_values(const Function& function, const BlockId& reader, const Buffer& buffer) {
  const Views views(function.root);
  const Buffer& owner = views.owner(buffer);
  if (function.is_given(owner)) return;
  Analyzer analyzer(function);
  const std::vector<Access> accesses = collect_accesses(function.body(), views, owner);
  for (const Access& read : accesses) {
    if (read.write || !read.block.defined() || read.block.as<Block>()->id != reader) continue;
    if (written_before(analyzer, accesses, read)) continue;
    throw refusal("would copy elements of {} that are not proved to have been written",
                  buffer.name());
  }
}

}  // namespace loopwright
