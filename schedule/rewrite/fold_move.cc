// A block `D[f(v)] = T[g(v)]` only gives the elements of T other places. Let h take each element of
// T that it reads to where it puts it. If h is one-to-one, then D[h(e)] can stand for T[e]
// throughout, and nothing is reordered, so a reduction rounds as it did. The result is kept if
//  - the block moves every element that is written, and after its last write;
//  - every element that is read was written, so that nothing sees what D held before; and
//  - nothing else touches those elements of D meanwhile.
// h is a guess, of which all this is proved, for one run of the innermost body that holds every use
// of T. So h may differ from one run to the next.

#include "schedule/rewrite/fold_move.h"

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/facts.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/encoding.h"

namespace loopwright {
namespace {

class MoveFolder {
 public:
  MoveFolder(const Function& function, const Path& path)
      : function_(function),
        path_(path),
        views_(function.root),
        store_(single_store(path.back())),
        load_(moved_element(store_)),
        temporary_(load_.buffer()),
        declaration_(removable_temporary(function, views_, temporary_)),
        storage_(function.root, views_, temporary_),
        depth_(depth_of_users()) {}

  Function run() {
    check_users();
    Path start(path_.begin(), path_.begin() + static_cast<ptrdiff_t>(depth_) + 1);
    const Body& body = position_in(path_[depth_ - 1], path_[depth_]).body;
    const auto is_user = [&](const Stmt& stmt) { return storage_.used_by(stmt); };
    const auto first = std::find_if(body.begin(), body.end(), is_user);
    const Body users(first, std::find_if(body.rbegin(), body.rend(), is_user).base());
    start.back() = *first;
    check_inits_are_served(function_, std::span(path_).first(depth_), 0, storage_);
    Analyzer analyzer = analyzer_before(function_, start);
    check_accesses(analyzer, collect_accesses(users, views_));

    const IndexMap place = find_places(analyzer, users);
    const auto apply = [&](std::span<const Expr> element) { return place.apply(element); };
    Function result = function_;
    result.root = redirect_accesses(removed(path_)[0], temporary_, store_.buffer, apply);
    result.root = forget_regions(result.root);
    return with_destination_declared(result, users);
  }

 private:
  const Stmt& parent() const { return declaration_[declaration_.size() - 2]; }
  const std::string& name() const { return block_at(path_).name; }

  /// The position in the path of a statement of the innermost body that holds every use.
  size_t depth_of_users() const {
    size_t depth = declaration_.size() - 1;
    for (; depth + 1 < path_.size(); ++depth) {
      const Body& inner = position_in(path_[depth], path_[depth + 1]).body;
      const Stmt rest = map_bodies(
          path_[depth], [&](const Body& body) { return &body == &inner ? Body() : body; });
      const Body& siblings = position_in(path_[depth - 1], path_[depth]).body;
      const auto is_user = [&](const Stmt& stmt) { return storage_.used_by(stmt); };
      if (is_user(rest) || std::count_if(siblings.begin(), siblings.end(), is_user) > 1) break;
    }
    return depth;
  }

  void check_users() const {
    require_element_accesses(function_.root, views_, temporary_);
    for (const Stmt& user : storage_.users_in(parent())) {
      const bool holds_move = std::any_of(path_.begin(), path_.end(),
                                          [&](const Stmt& stmt) { return stmt.same_as(user); });
      if (holds_move || storage_.written_by(user)) continue;
      const Block* block = user.as<Block>();
      throw refusal("would remove {}, which {} still needs", temporary_.name(),
                    block != nullptr ? "block \"" + block->name + "\"" : "another statement");
    }
  }

  void check_accesses(Analyzer& analyzer, const std::vector<Access>& accesses) const {
    std::vector<Access> own;     // The block's read, and its write.
    std::vector<Access> others;  // Of the destination.
    std::vector<Access> all;     // Of the temporary.
    for (const Access& access : accesses) {
      const bool moves = access.block.same_as(path_.back());
      if (moves) own.push_back(access);
      if (access.buffer == temporary_) all.push_back(access);
      if (!moves && access.buffer == views_.owner(store_.buffer)) others.push_back(access);
    }
    const auto is_plain = [](const Access& access) {
      const auto in_index = [&](const Var& unknown) {
        return std::any_of(access.indices.begin(), access.indices.end(),
                           [&](const Expr& index) { return uses(index, unknown); });
      };
      return access.elements.empty() &&
             std::none_of(access.unknowns.begin(), access.unknowns.end(), in_index);
    };
    if (own.size() != 2 || own[1].buffer == temporary_ || !own[1].certain || !is_plain(own[1]) ||
        !std::all_of(all.begin(), all.end(), is_plain)) {
      throw refusal("needs every access of {} to be to one element, which no data choose",
                    temporary_.name());
    }
    check_one_to_one(analyzer, own[0], own[1]);
    const Buffer dense(temporary_.name(), temporary_.dtype(), temporary_.shape());
    for (Access& write : only(all, true)) {
      // True of every element. A reshape by symbolic sizes is proved only with this product in
      // sight.
      if (!dense.element_count().as_int()) {
        write.conditions.push_back(flat_offset(write.indices, dense.strides()) <
                                   dense.element_count());
      }
      if (!covers(analyzer, {&own[0], 1}, write)) {
        throw refusal("cannot prove that block \"{}\" moves all that is written of {}", name(),
                      temporary_.name())
            .with_help(kRemedy);
      }
      if (const std::optional<Conflict> conflict = conflict_in_order(analyzer, own[0], write)) {
        throw conflict_error(*conflict, "that write would reach " + store_.buffer.name());
      }
    }
    if (!self_contained(analyzer, all)) {
      throw refusal("cannot prove that each element of {} is written before it is read",
                    temporary_.name());
    }
    if (const auto conflict = conflict_between(analyzer, others, {&own[1], 1})) {
      throw conflict_error(*conflict, "the element would hold " + temporary_.name() + " meanwhile");
    }
  }

  void check_one_to_one(Analyzer& analyzer, const Access& read, const Access& write) const {
    // The relation sees only the instances' loops, so the source is put in their terms.
    const auto source = [&](const Access& run, const Expr& index) {
      Substitution loops;
      for (size_t at = 0; at < read.loops.size(); ++at) {
        loops.emplace_back(read.loops[at].var, run.loops[at].var);
      }
      return substitute(index, loops);
    };
    const auto sources_differ = [&](const Access& a, const Access& b) {
      Expr differ = bool_constant(false);
      for (const Expr& index : read.indices)
        differ = differ || source(a, index) != source(b, index);
      return differ;
    };
    if (const auto conflict = find_conflict(analyzer, write, write, sources_differ)) {
      throw conflict_error(*conflict, "two elements of " + temporary_.name() + " would be one");
    }
  }

  /// From an element of the temporary to its place in the destination.
  IndexMap find_places(Analyzer& analyzer, const Body& users) const {
    std::vector<Var> element;
    for (const Expr& extent : temporary_.shape()) {
      analyzer.bind(element.emplace_back("element"), {0, extent});
    }
    const BlockSpace space(path_.back(), views_);
    const Substitution guess = invert_indices(analyzer, only(space.accesses(), false).at(0),
                                              std::vector<Expr>(element.begin(), element.end()));
    Substitution iterators;
    for (const BlockIter& iter : block_at(path_).iters) {
      const Var& axis = space.axes()[iterators.size()].var;
      iterators.emplace_back(iter.var,
                             uses(load_, iter.var) ? substitute(axis, guess) : iter.binding);
    }
    std::vector<Var> known = free_vars(Block{.body = users});
    known.insert(known.end(), element.begin(), element.end());
    const std::vector<Var> sizes = outer_variables(function_);
    known.insert(known.end(), sizes.begin(), sizes.end());
    std::vector<Expr> indices;
    bool found = true;
    for (const Expr& index : store_.indices) {
      indices.push_back(analyzer.simplify(substitute(index, iterators)));
      for (const Var& var : free_vars(indices.back())) found = found && contains(known, var);
    }
    IndexMap place(element, indices);

    Analyzer inside = analyzer_before(function_, path_);
    enter_body(inside, path_.back(), block_at(path_).body);
    const std::vector<Expr> stored = place.apply(load_.operands());
    for (size_t at = 0; at < stored.size() && found; ++at) {
      const Expr same = stored[at] == store_.indices[at];
      found = inside.proves(same) || inside.simplify(same).is_constant(1);
    }
    if (found) return place;
    throw refusal("cannot tell one place in {} for each element of {} that block \"{}\" moves",
                  store_.buffer.name(), temporary_.name(), name())
        .with_help(kRemedy);
  }

  /// Regions that blocks declare on the temporary are left to be inferred again.
  Stmt forget_regions(const Stmt& root) const {
    return rewrite(Body{root}, [&](const Stmt& stmt) -> Body {
      const Block* block = stmt.as<Block>();
      if (block == nullptr || (!block->reads && !block->writes)) return {stmt};
      Block changed = *block;
      bool named = false;
      for (auto* regions : {&changed.reads, &changed.writes}) {
        for (const Region& region : regions->value_or(std::vector<Region>())) {
          named = named || region.buffer == temporary_ || region.buffer == store_.buffer;
        }
      }
      if (!named || !uses(Block{.body = block->body, .init = block->init}, store_.buffer)) {
        return {stmt};
      }
      if (has_pointer(stmt) || block->trusted) {
        throw refusal("cannot rewrite the regions that block \"{}\" declares", block->name);
      }
      changed.reads = changed.writes = std::nullopt;
      return {stmt.with(std::move(changed))};
    })[0];
  }

  /// A destination that is declared among the users takes the place of the temporary.
  Function with_destination_declared(Function function, const Body& users) const {
    const Path own = path_to_declaration(function_, store_.buffer);
    const auto leads_there = [&](const Stmt& stmt) { return stmt.same_as(own[depth_]); };
    if (own.size() <= depth_ || std::none_of(users.begin(), users.end(), leads_there)) {
      return without_temporary(function, temporary_);
    }
    if (own.size() != declaration_.size() || own.back().kind() != StmtKind::alloc) {
      throw refusal("would use {} before its declaration", store_.buffer.name());
    }
    function.root = removed(path_to_declaration(function, store_.buffer))[0];
    function.root = replaced(path_to_declaration(function, temporary_), {own.back()})[0];
    return function;
  }

  static constexpr const char* kRemedy =
      "only a block that permutes or reshapes folds into a reduction; reverse_compute_at fuses "
      "others";

  const Function& function_;
  const Path& path_;
  Views views_;
  Store store_;
  Expr load_;
  Buffer temporary_;
  Path declaration_;
  Aliases storage_;
  size_t depth_;
};

}  // namespace

Expr moved_element(const Store& store) {
  Expr value = store.value;
  while (value.op() == Op::cast && value.operand(0).type() == value.type()) {
    value = Expr(value.operand(0));
  }
  return value.op() == Op::load ? value : Expr();
}

Function with_move_folded(const Function& function, const Path& path) {
  return MoveFolder(function, path).run();
}

}  // namespace loopwright
