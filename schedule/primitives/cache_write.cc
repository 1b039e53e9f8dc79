// One statement does all its work on a buffer in a cache. That keeps the result if the cache holds
// each value that the statement takes from before, and if afterwards exactly the elements that have
// a value there are copied out, among them all that it wrote.

#include <algorithm>

#include "arith/access/coverage.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/legality/place.h"
#include "schedule/primitives/placement.h"
#include "schedule/rewrite/cache.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

class WriteCacher {
 public:
  WriteCacher(const Function& function, const Path& block, Buffer buffer, const Scope& scope)
      : function_(function),
        views_(function.root),
        buffer_(std::move(buffer)),
        cache_(cache_for(buffer_, scope)),
        storage_(function.root, views_, buffer_),
        site_(outermost_site(block)),
        analyzer_(analyzer_before(function, site_)),
        writer_(with_cache(site_.back(), views_, buffer_, cache_)),
        copy_out_(copy_block(cache_.name(), buffer_, cache_)) {
    const Effects effects = effects_of(writer_, Views(replace_at(site_, {writer_})));
    const Buffer& owner = views_.owner(buffer_);
    if (contains(effects.reads, owner) || contains(effects.writes, owner)) {
      throw refusal("cannot cache {}, which is also used there under another name", buffer_.name());
    }
    check_inits_are_served(function, std::span(site_).first(site_.size() - 1), scope_depth(site_),
                           storage_);
    accesses_ = accesses_by_name({writer_}, cache_);
    if (only(accesses_, true).empty()) throw refusal("found no write of {}", buffer_.name());
  }

  BlockRef copy_in() const { return BlockRef(*copy_in_.as<Block>()); }
  BlockRef copy_out() const { return BlockRef(*copy_out_.as<Block>()); }

  /// Copies in first only if it has to.
  Function cache_writes(std::span<const Path> consumers) {
    const std::vector<Access> writes = only(accesses_, true);
    const Stmt box = box_of(analyzer_, writes).around(analyzer_, copy_out_);
    if (has_all_values({writer_, box})) return finish({writer_, box}, consumers);
    if (const Stmt exact = exact_copy(writes);
        exact.defined() && has_all_values({writer_, exact})) {
      return finish({writer_, exact}, consumers);
    }
    return cache_both_ways(cache_.name() + "_in", consumers);
  }

  Function cache_both_ways(const std::string& name, std::span<const Path> consumers) {
    copy_in_ = copy_block(name, cache_, buffer_);
    Function result = finish({box_of(analyzer_, accesses_).around(analyzer_, copy_in_), writer_,
                              box_of(analyzer_, accesses_).around(analyzer_, copy_out_)},
                             consumers);
    check_has_values(result, copy_in_.as<Block>()->id, buffer_);
    return result;
  }

 private:
  /// The path to the outermost statement around the block in which only writers use the buffer.
  Path outermost_site(const Path& block) const {
    const size_t declaration = path_to_declaration(function_, buffer_).size();
    size_t size = std::min(std::max(scope_depth(block) + 2, declaration), block.size());
    const auto only_reads = [&](const Stmt& user) { return !storage_.written_by(user); };
    for (; size < block.size(); ++size) {
      const std::vector<Stmt> users = storage_.users_in(block[size - 1]);
      if (std::none_of(users.begin(), users.end(), only_reads)) break;
    }
    return {block.begin(), block.begin() + static_cast<ptrdiff_t>(size)};
  }

  bool has_all_values(const Body& body) {
    return self_contained(analyzer_, accesses_by_name(body, cache_));
  }

  /// A copy that follows the loops of the last write, if that is proved to leave no write out.
  Stmt exact_copy(const std::vector<Access>& writes) {
    if (!writes.back().unknowns.empty()) return {};
    Nest nest;
    const std::vector<Expr> element = nest.mirror(writes.back());
    for (size_t at = 0; at < element.size(); ++at)
      nest.add_value({0, cache_.shape()[at]}, element[at]);
    const Stmt copy = nest.around(analyzer_, copy_out_);
    const std::vector<Access> copied = accesses_by_name({copy}, cache_);
    const auto is_copied = [&](const Access& write) { return covers(analyzer_, copied, write); };
    return std::all_of(writes.begin(), writes.end(), is_copied) ? copy : Stmt();
  }

  /// Puts `cached` in the writer's place, and has `consumers` read the cache.
  Function finish(Body cached, std::span<const Path> consumers) {
    const Position position = position_in(site_[site_.size() - 2], site_.back());
    Body body(position.body.begin(),
              position.body.begin() + static_cast<ptrdiff_t>(position.index));
    body.insert(body.end(), cached.begin(), cached.end());
    bool current = !consumers.empty();
    for (const Stmt& stmt : std::span(position.body).subspan(position.index + 1)) {
      current = current && !storage_.written_by(stmt);
      body.push_back(current ? change_blocks(stmt, consumers,
                                             [&](const Stmt& block) {
                                               return with_cache(block, views_, buffer_, cache_);
                                             })
                             : stmt);
      if (current) cached.push_back(body.back());
    }
    Function result = with_temporaries(function_, site_, body, {cache_});
    for (const Path& consumer : consumers) {
      const Path path = path_to(result.root, block_at(consumer).id);
      if (uses(path.back(), cache_) && scope_depth(path) == scope_depth(site_) &&
          has_all_values(cached))
        continue;
      throw refusal("could not prove that the cache holds what block \"{}\" reads of {}",
                    block_at(consumer).name, buffer_.name());
    }
    return result;
  }

  const Function& function_;
  Views views_;
  Buffer buffer_;
  Buffer cache_;
  Aliases storage_;
  Path site_;
  Analyzer analyzer_;
  Stmt writer_;  ///< The end of site_, using the cache.
  Stmt copy_out_;
  Stmt copy_in_;
  std::vector<Access> accesses_;
};

void cache_writes(Call& call, std::span<const Path> consumers) {
  const Path block = call.block("block");
  const Buffer buffer =
      call.buffer("write_buffer_index", block.back(), BufferRef::Side::write).buffer;
  WriteCacher cacher(call.function, block, buffer, call.scope("storage_scope"));
  call.function = cacher.cache_writes(consumers);
  call.result = cacher.copy_out();
}

void cache_write(Call& call) { cache_writes(call, call.blocks("consumer_blocks")); }

void write_at(Call& call) {
  cache_writes(call, {});
  call.function = place_consumer(call.function, require_path(call.function, call.result),
                                 call.loop("loop"), {.keep_unit_loops = true});
}

void cache_inplace(Call& call) {
  const Path block = call.block("block");
  const Buffer buffer =
      call.buffer("read_buffer_index", block.back(), BufferRef::Side::read).buffer;
  const Scope scope = call.scope("storage_scope");
  WriteCacher cacher(call.function, block, buffer, scope);
  call.function = cacher.cache_both_ways(cacher.copy_out().name(), {});
  call.result = Value::List{cacher.copy_in(), cacher.copy_out()};
}

}  // namespace

std::vector<Primitive> declared_in_cache_write() {
  using enum ValueKind;
  return {
      {.name = "cache_write",
       .summary = "Has the block write a cache, which is then copied out.",
       .parameters = {{"block", block},
                      {"write_buffer_index", buffer},
                      {"storage_scope", text},
                      {"consumer_blocks", blocks, Value()}},
       .result = block,
       .run = cache_write},
      {.name = "write_at",
       .summary = "Caches what one iteration of a loop writes.",
       .parameters = {{"loop", loop},
                      {"block", block},
                      {"write_buffer_index", buffer},
                      {"storage_scope", text}},
       .result = block,
       .run = write_at},
      {.name = "cache_inplace",
       .summary = "Caches a buffer that the block both reads and writes.",
       .parameters = {{"block", block}, {"read_buffer_index", buffer}, {"storage_scope", text}},
       .result = blocks,
       .run = cache_inplace},
  };
}

}  // namespace loopwright::primitives
