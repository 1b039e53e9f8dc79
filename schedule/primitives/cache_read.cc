// A copy stands for its source from the time it is made until the next write of an element that is
// read from it.

#include <algorithm>

#include "ir/analysis/pointers.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/legality/place.h"
#include "schedule/primitives/placement.h"
#include "schedule/rewrite/cache.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

class ReadCacher {
 public:
  ReadCacher(const Call& call, Path block, std::vector<Path> consumers)
      : function_(call.function),
        views_(function_.root),
        buffer_(call.buffer("read_buffer_index", block.back(), BufferRef::Side::read).buffer),
        cache_(cache_for(buffer_, call.scope("storage_scope"))),
        copy_(copy_block(cache_.name(), cache_, buffer_)),
        storage_(function_.root, views_, buffer_),
        consumers_(std::move(consumers)),
        path_(consumers_.empty() ? std::move(block) : consumers_.front()) {
    for (const Path& consumer : consumers_) {
      if (!consumer[scope_depth(consumer)].same_as(path_[scope_depth(path_)])) {
        throw bad_argument("the consumers must be in one scope");
      }
    }
  }

  BlockRef copy() const { return BlockRef(*copy_.as<Block>()); }

  /// Copies in the outermost body where no write comes between the copy and the block's reads.
  Function run() {
    const Path declaration = path_to_declaration(function_, buffer_);
    const size_t first = std::max(scope_depth(path_) + 2, declaration.size());
    std::optional<Conflict> flow;
    for (size_t size = first; size <= path_.size(); ++size) {
      const std::span<const Stmt> site = std::span(path_).first(size);
      if (!storage_.written_by(site.back())) return cache_for_neighbours(site);
      if (views_.find(buffer_) != nullptr || consumers_.size() > 1) continue;
      const Stmt reader = replaced(std::span(path_).subspan(size - 1), {with_cached_loads()})[0];
      flow = flow_within(site, reader);
      if (flow) continue;
      const Position position = position_in(site[size - 2], site.back());
      Body body = position.body;
      body[position.index] = reader;
      return finish(site, std::move(body), position.index, position.index + 1);
    }
    if (flow) throw conflict_error(*flow, "the read would see the copy");
    throw refusal("cannot cache {}, which block \"{}\" also writes", buffer_.name(),
                  block_at(path_).name);
  }

 private:
  /// The block, which may write the buffer too, with only its loads redirected.
  Stmt with_cached_loads() const {
    const Stmt& stmt = path_.back();
    if (!storage_.written_by(stmt)) return with_cache(stmt, views_, buffer_, cache_);
    if (has_pointer(stmt) || !children_of(stmt, StmtKind::block).empty() ||
        stmt.as<Block>()->trusted) {
      throw refusal("cannot tell the reads of {} from its writes in block \"{}\"", buffer_.name(),
                    block_at(path_).name)
          .with_help("use cache_inplace");
    }
    Block block = *rewrite_exprs(stmt, [&](const Expr& expr) {
                     const bool loads = expr.op() == Op::load && expr.buffer() == buffer_;
                     return loads ? cache_.load(expr.operands()) : expr;
                   }).as<Block>();
    block.reads.reset();
    block.writes.reset();
    return stmt.with(std::move(block));
  }

  /// A write in `reader`, which replaces the end of `site`, that a later read of the cache misses.
  std::optional<Conflict> flow_within(std::span<const Stmt> site, const Stmt& reader) const {
    Analyzer analyzer = analyzer_before(function_, site);
    const std::vector<Access> accesses =
        collect_accesses({reader}, Views(replace_at(site, {reader})));
    for (Access read : accesses) {
      if (read.buffer != cache_) continue;
      read.buffer = buffer_;
      for (const Access& write : accesses) {
        if (!write.write) continue;
        if (auto conflict = conflict_in_order(analyzer, write, read)) return conflict;
      }
    }
    return std::nullopt;
  }

  /// Caches for the end of `site` and the statements around it, from one writer to the next.
  Function cache_for_neighbours(std::span<const Stmt> site) {
    const Position position = position_in(site[site.size() - 2], site.back());
    Body body = position.body;
    const auto bounds = [&](const Stmt& stmt) {
      return declared_buffer(stmt) == buffer_ || storage_.written_by(stmt);
    };
    size_t first = position.index;
    size_t end = position.index + 1;
    while (first > 0 && !bounds(body[first - 1])) --first;
    while (end < body.size() && !bounds(body[end])) ++end;
    const bool at_top = first <= after_declarations(body) && site.size() == scope_depth(site) + 2;
    first = std::max(first, after_declarations(body));

    const auto redirect = [&](const Stmt& stmt) {
      return with_cache(stmt, views_, buffer_, cache_);
    };
    for (size_t at = first; at < end; ++at) {
      if (!uses(body[at], buffer_) || body[at].kind() == StmtKind::view) continue;
      body[at] =
          consumers_.empty() ? redirect(body[at]) : change_blocks(body[at], consumers_, redirect);
    }
    while (!at_top && first < position.index && !uses(body[first], cache_)) ++first;
    return finish(site, std::move(body), first, end);
  }

  /// The statements of `body` from `first` to `end` read the cache. Puts the copy before them.
  Function finish(std::span<const Stmt> site, Body body, size_t first, size_t end) {
    check_inits_are_served(function_, site.first(site.size() - 1), scope_depth(site), storage_);
    const Position old = position_in(site[site.size() - 2], site.back());
    Path start(site.begin(), site.end() - 1);
    start.push_back(old.body[first]);
    Analyzer analyzer = analyzer_before(function_, start);

    Nest nest;
    if (site.size() == 2 && function_.is_given(buffer_)) {
      for (const Expr& extent : buffer_.shape()) nest.add_whole({0, extent});
    } else {
      Body readers;
      for (const Stmt& stmt : std::span(body).first(end).subspan(first)) {
        if (stmt.kind() == StmtKind::let || uses(stmt, cache_)) readers.push_back(stmt);
      }
      const std::vector<Access> reads = accesses_by_name(readers, cache_);
      if (reads.empty()) throw refusal("found no read of {} to redirect", buffer_.name());
      nest = box_of(analyzer, reads);
    }
    body.insert(body.begin() + static_cast<ptrdiff_t>(first), nest.around(analyzer, copy_));
    Function result = with_temporaries(function_, site, body, {cache_});
    for (const Path& consumer : consumers_) {
      if (uses(path_to(result.root, block_at(consumer).id).back(), cache_)) continue;
      throw refusal("cannot have block \"{}\" read the same copy of {}", block_at(consumer).name,
                    buffer_.name());
    }
    check_has_values(result, copy_.as<Block>()->id, buffer_);
    return result;
  }

  const Function& function_;
  Views views_;
  Buffer buffer_;
  Buffer cache_;
  Stmt copy_;
  Aliases storage_;
  std::vector<Path> consumers_;
  Path path_;
};

void cache_read(Call& call) {
  ReadCacher cacher(call, call.block("block"), call.blocks("consumer_blocks"));
  call.function = cacher.run();
  call.result = cacher.copy();
}

void read_at(Call& call) {
  const Path block = call.block("block");
  ReadCacher cacher(call, block, {block});
  call.function = cacher.run();
  call.result = cacher.copy();
  call.function = place_producer(call.function, require_path(call.function, call.result),
                                 call.loop("loop"), {.keep_unit_loops = true});
}

}  // namespace

std::vector<Primitive> declared_in_cache_read() {
  using enum ValueKind;
  return {
      {.name = "cache_read",
       .summary = "Has the readers of a buffer read a copy of it.",
       .parameters = {{"block", block},
                      {"read_buffer_index", buffer},
                      {"storage_scope", text},
                      {"consumer_blocks", blocks, Value()}},
       .result = block,
       .run = cache_read},
      {.name = "read_at",
       .summary = "Caches what one iteration of a loop reads.",
       .parameters = {{"loop", loop},
                      {"block", block},
                      {"read_buffer_index", buffer},
                      {"storage_scope", text}},
       .result = block,
       .run = read_at},
  };
}

}  // namespace loopwright::primitives
