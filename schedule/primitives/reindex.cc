// Caches that one block indexes by a map of its iterators. The block touches the buffer at one
// index, a function of some iterators, and the copy runs over those iterators.

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/facts.h"
#include "ir/text.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/mapped_box.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

bool any_uses(std::span<const Expr> exprs, const Var& var) {
  return std::any_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return uses(expr, var); });
}

class Reindexing {
 public:
  Reindexing(Call& call, std::string_view argument, BufferRef::Side side)
      : call_(call), path_(call.block("block")), old_(block_at(path_)), views_(call.function.root) {
    top_ = scope_depth(path_) + 1;
    outside_ = free_vars(path_[top_]);
    const Call::BlockBuffer chosen = call.buffer(argument, path_.back(), side);
    buffer_ = chosen.buffer;
    write_ = chosen.write;
    require_element_accesses(path_.back(), views_, buffer_);
    find_indices();
    check_neighbours();
  }

  const Buffer& buffer() const { return buffer_; }
  bool writes() const { return write_; }

  std::vector<Expr> iterators() const {
    std::vector<Expr> vars;
    for (const BlockIter& iter : old_.iters) vars.push_back(iter.var);
    return vars;
  }

  /// The iterators that the buffer's indices use, each counted from 0.
  std::vector<Expr> bare_layout() const {
    std::vector<Expr> layout;
    for (const BlockIter& iter : old_.iters) {
      if (any_uses(indices_, iter.var)) layout.push_back(iter.var - iter.domain.min);
    }
    return layout;
  }

  /// `layout` is the cache's index. The copy gets loops like the block's own, if asked to and if it
  /// can, and otherwise one for each iterator.
  void run(const std::vector<Expr>& layout, BufferInfo cache, std::string block_name,
           bool like_loops) {
    cache.dtype = buffer_.dtype();
    cache.shape = choose_iterators(layout);
    cache_ = Buffer(std::move(cache));
    Stmt copy = like_loops ? copy_in_like_loops(layout, block_name) : Stmt();
    if (!copy.defined()) copy = copy_in_plain_loops(layout, std::move(block_name));
    if (write_) check_written(copy);
    call_.result = BlockRef(block_at(path_to_sole_block({copy})));

    const auto to_layout = [&](std::span<const Expr>) { return layout; };
    const Stmt block = move_declarations(
        redirect_accesses(path_.back(), buffer_, cache_, to_layout), buffer_, cache_, to_layout);
    const Stmt nest = replaced(std::span(path_).subspan(top_), {block})[0];
    replace_and_allocate(call_, path_to_top(), write_ ? Body{nest, copy} : Body{copy, nest},
                         {cache_});
  }

 private:
  std::span<const Stmt> path_to_top() const { return std::span(path_).first(top_ + 1); }

  void find_indices() {
    Expr element;
    const auto note = [&](const Expr& load) {
      if (element.defined() && !identical(element, load)) {
        throw refusal("needs one index into {}, and block \"{}\" has both {} and {}",
                      buffer_.name(), old_.name, to_string(element), to_string(load));
      }
      element = load;
    };
    walk_exprs(path_.back(), [&](const Expr& node) {
      if (node.buffer() == buffer_) note(node);
    });
    walk(path_.back(), [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      if (store != nullptr && store->buffer == buffer_) note(buffer_.load(store->indices));
    });
    if (!element.defined()) throw refusal("finds no access to {} in the block", buffer_.name());
    indices_.assign(element.operands().begin(), element.operands().end());
    bool plain = element.type().lanes == 1 &&
                 path_to_declaration(call_.function, buffer_).size() <= top_ + 1;
    plain = plain && !uses(old_.predicate, buffer_);
    for (const BlockIter& iter : old_.iters) plain = plain && !uses(iter.binding, buffer_);
    for (const Expr& index : indices_) plain = plain && index.is_pure();
    for (const Var& var : free_vars(element)) {
      plain = plain && (contains(iterators(), Expr(var)) || is_outside(var));
    }
    if (!plain) {
      throw refusal("needs {} to be indexed by the block's iterators alone", to_string(element))
          .with_help("use cache_read or cache_write");
    }
  }

  bool is_outside(const Var& var) const { return contains(outside_, var); }

  /// The copy stands outside the block's loops, so nothing in them may come between the two.
  void check_neighbours() const {
    const Aliases storage(call_.function.root, views_, buffer_);
    if (!write_ && storage.written_by(path_[top_])) {
      throw refusal("would read a stale copy of {}, which is written in the loops of block \"{}\"",
                    buffer_.name(), old_.name)
          .with_help("apply it before the steps that move blocks into those loops");
    }
    const Stmt without = Block{.body = replaced(std::span(path_).subspan(top_), {})};
    const std::vector<Buffer> names = used_buffers(path_.back());
    const auto is_alias = [&](const Buffer& name) {
      return name != buffer_ && views_.owner(name) == views_.owner(buffer_);
    };
    if (write_ && (storage.used_by(without) || std::any_of(names.begin(), names.end(), is_alias))) {
      throw refusal(
          "would delay the writes of {}, which other code in the loops of block \"{}\" uses",
          buffer_.name(), old_.name)
          .with_help("apply it before the steps that move blocks into those loops");
    }
  }

  /// Finds the iterators that the copy runs over, and returns the shape of the cache.
  std::vector<Expr> choose_iterators(const std::vector<Expr>& layout) {
    std::vector<Var> inputs;
    std::vector<Range> box;
    for (const BlockIter& iter : old_.iters) {
      if (!any_uses(indices_, iter.var) && !any_uses(layout, iter.var)) continue;
      const auto in_init = [&](const Stmt& stmt) { return uses(stmt, buffer_); };
      if (!is_fixed_in_call(call_.function, iter.domain.min) ||
          !is_fixed_in_call(call_.function, iter.domain.extent) ||
          (iter.kind == IterKind::reduce &&
           std::any_of(old_.init.begin(), old_.init.end(), in_init))) {
        throw refusal("cannot lay out a cache by iterator {}, whose values are not known ahead",
                      iter.var.name());
      }
      chosen_.push_back(iter);
      inputs.push_back(iter.var);
      box.push_back(iter.domain);
    }
    Analyzer analyzer(call_.function);
    // Two points that write one element must not get two places in the cache.
    if (write_) {
      enter_path(analyzer, path_to_top());
      require_one_to_one(analyzer, {inputs, indices_}, box);
      analyzer = Analyzer(call_.function);
    }
    return map_box(analyzer, {inputs, layout}, box).shape;
  }

  /// Fills in the block that copies, whose iterators stand for the chosen ones.
  Stmt finish_copy(Block block, const std::vector<Expr>& layout, Analyzer& analyzer) const {
    Substitution own;
    Substitution bound;
    for (size_t at = 0; at < chosen_.size(); ++at) {
      own.emplace_back(chosen_[at].var, block.iters[at].var);
      bound.emplace_back(chosen_[at].var, block.iters[at].binding);
    }
    Expr valid = bool_constant(true);
    for (const BlockIter& iter : block.iters) valid = valid && in_range(iter.binding, iter.domain);
    // The block may guard its access, so its domain need not keep the index in bounds. A read keeps
    // that guard in its value, where it survives inlining.
    Expr inside = bool_constant(true);
    for (size_t at = 0; at < indices_.size(); ++at)
      inside = inside && in_range(indices_[at], {0, buffer_.shape()[at]});
    block.predicate =
        all_of(undecided(analyzer, conjuncts(write_ ? valid && substitute(inside, bound) : valid)));
    const Analyzer::Frame frame(analyzer);
    analyzer.assume(valid);
    std::vector<Expr> guards = conjuncts(inside);
    std::erase_if(guards,
                  [&](const Expr& guard) { return analyzer.proves(substitute(guard, bound)); });
    const Expr read =
        if_then_else(all_of(guards), buffer_.load(indices_), constant(buffer_.dtype(), 0));
    const Stmt move =
        write_ ? Store{buffer_, indices_, cache_.load(layout)} : Store{cache_, layout, read};
    block.body = {substitute(move, own)};
    return path_.back().with(std::move(block));
  }

  Stmt copy_in_plain_loops(const std::vector<Expr>& layout, std::string name) const {
    Block block{.name = std::move(name)};
    Analyzer analyzer = analyzer_before(call_.function, path_to_top());
    for (const BlockIter& iter : chosen_) {
      const size_t at = block.iters.size();
      add_plain_iter(block, fmt::format("v{}", at), fmt::format("ax{}", at), iter.domain);
      analyzer.bind(Var::from(block.iters.back().binding), iter.domain);
    }
    return in_plain_loops(finish_copy(std::move(block), layout, analyzer));
  }

  /// Nothing if the chosen iterators need more than the loops that feed them.
  Stmt copy_in_like_loops(const std::vector<Expr>& layout, std::string name) const {
    Block block{.name = std::move(name)};
    std::vector<Expr> bindings;
    for (const BlockIter& iter : chosen_) {
      block.iters.push_back({iter.var.fresh(iter.var.name()), iter.domain, iter.binding});
      bindings.push_back(iter.binding);
    }
    Analyzer analyzer = analyzer_before(call_.function, path_to_top());
    std::vector<const For*> loops;
    for (const Stmt& stmt : std::span(path_).subspan(top_)) {
      const For* loop = stmt.as<For>();
      if (loop == nullptr || !any_uses(bindings, loop->var)) continue;
      if (!loop->range.min.is_pure() || !loop->range.extent.is_pure()) return {};
      loops.push_back(loop);
      analyzer.bind(loop->var, loop->range);
    }
    if (!std::all_of(bindings.begin(), bindings.end(), std::mem_fn(&Expr::is_pure))) return {};
    Stmt nest = finish_copy(std::move(block), layout, analyzer);
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      nest = nest.with(For{(*loop)->var, (*loop)->range, {nest}});
    }
    const std::vector<Var> needed = free_vars(nest);
    const auto known = [&](const Var& var) {
      return is_outside(var) || is_fixed_in_call(call_.function, var);
    };
    return std::all_of(needed.begin(), needed.end(), known) ? duplicate({nest})[0] : Stmt();
  }

  /// The cache starts unwritten, so the block must write what it reads and what is copied out.
  void check_written(const Stmt& copy) const {
    Analyzer analyzer = analyzer_before(call_.function, path_to_top());
    const Buffer& owner = views_.owner(buffer_);
    std::vector<Access> accesses = collect_accesses({path_[top_]}, views_, owner);
    if (!self_contained(analyzer, accesses)) {
      throw refusal("would lose the values that block \"{}\" reads from {}", old_.name,
                    buffer_.name())
          .with_help("use cache_inplace");
    }
    std::erase_if(accesses, [](const Access& access) { return !access.write; });
    for (const Access& wanted : collect_accesses({copy}, views_, owner)) {
      if (covers(analyzer, accesses, wanted)) continue;
      throw refusal("would overwrite elements of {} that block \"{}\" may not write",
                    buffer_.name(), old_.name)
          .with_help("use cache_write");
    }
  }

  Call& call_;
  Path path_;
  const Block& old_;
  Views views_;
  size_t top_ = 0;  ///< The depth of the statement of the scope that holds the block.
  Buffer buffer_;
  bool write_ = false;
  std::vector<Expr> indices_;
  std::vector<BlockIter> chosen_;
  Buffer cache_;
  std::vector<Var> outside_;  ///< The variables that that statement takes from around it.
};

void reindex_cache(Call& call, std::string_view argument, BufferRef::Side side) {
  Reindexing reindexing(call, argument, side);
  const std::vector<Expr> iterators = reindexing.iterators();
  const std::vector<Expr> layout =
      as_layout(call.index_map("index_map"), iterators.size()).apply(iterators);
  const Scope scope = call.scope("storage_scope");
  const std::string name = fmt::format("{}_{}", reindexing.buffer().name(), scope.name());
  reindexing.run(layout, {.name = name, .scope = scope}, name, true);
}

void reindex(Call& call) {
  Reindexing reindexing(call, "buffer", BufferRef::Side::implied);
  const std::string name = reindexing.buffer().name() + "_reindex";
  // The copy is named after the buffer that it writes.
  reindexing.run(reindexing.bare_layout(), {.name = name, .scope = reindexing.buffer().scope()},
                 reindexing.writes() ? name : name + "_reindex", false);
}

void reindex_cache_read(Call& call) {
  reindex_cache(call, "read_buffer_index", BufferRef::Side::read);
}

void reindex_cache_write(Call& call) {
  reindex_cache(call, "write_buffer_index", BufferRef::Side::write);
}

}  // namespace

std::vector<Primitive> declared_in_reindex() {
  using enum ValueKind;
  return {
      {.name = "reindex",
       .summary = "Makes a cache that the block indexes by its bare iterators.",
       .parameters = {{"block", block}, {"buffer", buffer}},
       .result = block,
       .run = reindex},
      {.name = "reindex_cache_read",
       .summary = "Caches what a block reads, laid out by a map of its iterators.",
       .parameters = {{"block", block},
                      {"read_buffer_index", buffer},
                      {"storage_scope", text},
                      Parameter("index_map", index_map).over("block")},
       .result = block,
       .run = reindex_cache_read},
      {.name = "reindex_cache_write",
       .summary = "Caches what a block writes, laid out by a map of its iterators.",
       .parameters = {{"block", block},
                      {"write_buffer_index", buffer},
                      {"storage_scope", text},
                      Parameter("index_map", index_map).over("block")},
       .result = block,
       .run = reindex_cache_write},
  };
}

}  // namespace loopwright::primitives
