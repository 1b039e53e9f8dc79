#include "transforms/safety/unwritten.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/dependence.h"
#include "arith/access/facts.h"
#include "arith/access/footprint.h"
#include "arith/access/named_tests.h"
#include "arith/int_set.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/uses.h"
#include "transforms/safety/mishap.h"

namespace loopwright::safety {
namespace {

/// Whether `value` is an element of `buffer` with some of its bits cleared or replaced.
bool keeps_bits_of(const Expr& value, const Buffer& buffer, bool is_masked = false) {
  if (value.op() == Op::load) return is_masked && value.buffer() == buffer;
  const bool masks = value.op() == Op::bit_and;
  return (masks || value.op() == Op::bit_or || value.op() == Op::cast) &&
         std::ranges::any_of(value.operands(), [&](const Expr& operand) {
           return keeps_bits_of(operand, buffer, is_masked || masks);
         });
}

/// Packed values are stored so, and the first to reach an element must read it unwritten.
bool stores_a_field(const Access& read) {
  const Store* store = read.stmt.as<Store>();
  const auto is_stored = [&] {
    return std::ranges::equal(store->indices, read.indices, identical);
  };
  return store != nullptr && store->buffer == read.buffer && is_stored() &&
         keeps_bits_of(store->value, store->buffer);
}

/// Its loops and elements, and the condition that it runs.
Mishap runs_of(const Access& access) {
  Mishap runs = {access.loops, true};
  runs.loops.insert(runs.loops.end(), access.elements.begin(), access.elements.end());
  for (const AccessLoop& loop : runs.loops)
    runs.condition = runs.condition && in_range(loop.var, loop.range);
  runs.condition = runs.condition && all_of(access.conditions);
  return runs;
}

bool is_move(const Expr& value) {
  return value.op() == Op::load ||
         (value.op() == Op::if_then_else && value.operand(1).op() == Op::load);
}

class UnwrittenFinder {
 public:
  explicit UnwrittenFinder(const Function& function)
      : function_(function), views_(function.root), analyzer_(function) {}

  void visit(const Stmt& parent) {
    if (!parent.contains(StmtKind::alloc)) return;
    for_each_body(parent, [&](const Body& body) {
      for (size_t at = 0; at < body.size(); ++at) {
        if (const Alloc* alloc = body[at].as<Alloc>()) {
          const Body uses = users_in(body).slice(alloc->buffer, at + 1);
          if (!is_private_to_a_loop(alloc->buffer, uses))
            judge_temporary(alloc->buffer, body, uses, body[at].location());
        } else {
          visit(body[at]);
        }
        pass_over(analyzer_, body[at]);
      }
    });
  }

  Clearings take() { return std::move(clearings_); }

 private:
  void for_each_body(const Stmt& stmt, Callback<void(const Body&)> action) {
    for_each_child(
        stmt, [](const Expr&) {},
        [&](const Body& body) {
          const Analyzer::Frame frame(analyzer_);
          enter_body(analyzer_, stmt, body);
          action(body);
        });
  }

  /// `body` is one of the function's.
  const Users& users_in(const Body& body) {
    return users_.try_emplace(&body, body, views_).first->second;
  }

  void judge_temporary(const Buffer& buffer, const Body& body, const Body& uses,
                       const Location& location) {
    const std::vector<Access> accesses = collect_accesses(uses, views_, buffer);
    std::vector<Access> doubtful;
    for (const Access& access : accesses) {
      if (!access.write && !written_before(analyzer_, accesses, access)) doubtful.push_back(access);
    }
    const auto is_certain = [](const Access& read) { return read.certain; };
    if (doubtful.empty() ||
        (std::ranges::none_of(doubtful, is_certain) &&
         self_contained(analyzer_,
                        collect_accesses(with_named_tests(body, views_), views_, buffer)))) {
      return;
    }
    refuse_if_unwritten(buffer);
    clearings_.emplace(buffer, clearing(buffer, doubtful, location));
  }

  /// Whether each iteration of a loop that holds all the uses writes what it reads. The proof is
  /// easiest there, and it is the one that placing the temporary will rest on. `uses` is a slice of
  /// Users.
  bool is_private_to_a_loop(const Buffer& buffer, const Body& uses) {
    if (uses.empty()) return false;
    const std::span<const Stmt> lets = std::span(uses).first(uses.size() - 1);
    const auto is_other_user = [&](const Stmt& stmt) {
      return stmt.kind() != StmtKind::let || !Users({stmt}, views_).of(buffer).empty();
    };
    if (std::any_of(lets.begin(), lets.end(), is_other_user)) return false;
    const Stmt& user = uses.back();
    const Body header = {map_bodies(user, [](const Body&) { return Body{}; })};
    if (!user.contains(StmtKind::loop) || !Users(header, views_).of(buffer).empty()) return false;
    const Analyzer::Frame frame(analyzer_);
    for (const Stmt& let : lets) pass_over(analyzer_, let);
    bool is_private = true;
    for_each_body(user, [&](const Body& inner) {
      const Body inner_uses = users_in(inner).slice(buffer);
      if (!is_private || inner_uses.empty() || is_private_to_a_loop(buffer, inner_uses)) return;
      is_private = user.kind() == StmtKind::loop &&
                   self_contained(analyzer_, collect_accesses(inner_uses, views_, buffer));
    });
    return is_private;
  }

  void refuse_if_unwritten(const Buffer& buffer) const {
    const std::vector<Access> accesses = collect_accesses(function_.body(), views_, buffer);
    Analyzer facts(function_);
    for (const Access& read : accesses) {
      if (read.write || !read.certain || read.opaque || copies_to_temporary(read.stmt)) continue;
      if (stores_a_field(read)) continue;
      const std::optional<Mishap> mishap = unwritten_runs(facts, accesses, read);
      const std::optional<Substitution> witness =
          mishap ? judge(facts, function_, *mishap).witness : std::nullopt;
      if (!witness) continue;
      std::vector<std::string> element;
      for (const Expr& index : read.indices)
        element.push_back(to_string(fold(substitute(index, *witness))));
      const std::string reader = read.block.defined()
                                     ? fmt::format("block \"{}\"", read.block.as<Block>()->name)
                                     : "a statement";
      throw Error(ErrorCode::refused,
                  fmt::format("nothing writes {}[{}] before {} reads it", buffer.name(),
                              absl::StrJoin(element, ", "), reader))
          .at(read.stmt.location())
          .with_witness(describe_witness(*mishap, *witness))
          .with_help(fmt::format("give that element of {} a value first", buffer.name()));
    }
  }

  /// A cache may hold a box that is wider than what is used.
  bool copies_to_temporary(const Stmt& stmt) const {
    const Store* store = stmt.as<Store>();
    const Copy* copy = stmt.as<Copy>();
    if (copy == nullptr && (store == nullptr || !is_move(store->value))) return false;
    return !function_.is_param(views_.owner(copy != nullptr ? copy->destination : store->buffer));
  }

  /// The runs of `read` before which no write may have touched its element.
  static std::optional<Mishap> unwritten_runs(Analyzer& facts, std::span<const Access> accesses,
                                              const Access& read) {
    Mishap mishap = runs_of(read);
    for (size_t at = 0; at < read.indices.size(); ++at)
      mishap.condition =
          mishap.condition && in_range(read.indices[at], {0, read.buffer.shape()[at]});
    for (const Access& access : accesses) {
      if (!access.write) continue;
      const size_t common = common_loops(access, read);
      const Access write = fresh_instance(access);
      Mishap runs = runs_of(write);
      runs.condition =
          runs.condition && (write.order < read.order ? !earlier_iteration(read, write, common)
                                                      : earlier_iteration(write, read, common));
      for (size_t at = 0; at < read.indices.size(); ++at)
        runs.condition = runs.condition && write.indices[at] == read.indices[at];
      // Data may have any value, so whatever depends on it may hold.
      std::vector<Expr> known = conjuncts(runs.condition);
      std::erase_if(known, [&](const Expr& part) { return uses_any(part, write.unknowns); });
      std::vector<Var> hidden;
      for (const AccessLoop& loop : runs.loops) hidden.push_back(loop.var);
      const std::optional<Expr> written = eliminate(facts, hidden, all_of(known));
      if (!written) return std::nullopt;
      mishap.condition = mishap.condition && !*written;
    }
    return mishap;
  }

  /// Only the box of the reads is cleared, so that the temporary can still be compacted.
  Stmt clearing(const Buffer& buffer, std::span<const Access> reads, const Location& location) {
    std::vector<Range> box;
    std::vector<Expr> indices;
    for (const Hull& hull : hulls_of(analyzer_, reads)) {
      const Expr& extent = buffer.shape()[box.size()];
      const Expr first = analyzer_.simplify(max(hull.lower, 0));
      box.push_back(hull.analysed
                        ? Range{first, analyzer_.simplify(min(hull.upper + 1, extent) - first)}
                        : Range{0, extent});
      indices.push_back(Var("i"));
    }
    Stmt loops(Store{buffer, indices, cast(buffer.dtype(), Expr(0))}, location);
    for (size_t at = box.size(); at-- > 0;)
      loops = loops.with(For{Var::from(indices[at]), box[at], {loops}});
    return loops;
  }

  const Function& function_;
  Views views_;
  Analyzer analyzer_;
  std::unordered_map<const Body*, Users> users_;
  Clearings clearings_;
};

Stmt insert_clearings(const Stmt& parent, const Clearings& clearings, const Views& views) {
  if (!parent.contains(StmtKind::alloc)) return parent;
  return map_bodies(parent, [&](const Body& body) {
    const Users users(body, views);
    std::vector<Body> before(body.size());
    size_t at = 0;
    return flat_map(body, [&](const Stmt& stmt) {
      const Alloc* alloc = stmt.as<Alloc>();
      if (alloc != nullptr && clearings.contains(alloc->buffer))
        before[users.of(alloc->buffer).front()].push_back(clearings.at(alloc->buffer));
      before[at].push_back(insert_clearings(stmt, clearings, views));
      return std::move(before[at++]);
    });
  });
}

}  // namespace

Clearings clearings_of(const Function& function) {
  // The threads of a kernel do not run in the order of the text.
  if (function.root.contains(StmtKind::launch)) return {};
  UnwrittenFinder finder(function);
  finder.visit(function.root);
  return finder.take();
}

Stmt with_clearings(const Stmt& root, const Clearings& clearings) {
  return clearings.empty() ? root : insert_clearings(root, clearings, Views(root));
}

}  // namespace loopwright::safety
