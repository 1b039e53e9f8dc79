#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/facts.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/motion.h"
#include "schedule/legality/place.h"
#include "schedule/primitives/placement.h"
#include "schedule/rewrite/checked_index.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The declared regions of a block in which loads of `gone` became loads of `inputs`.
Stmt with_new_reads(const Stmt& stmt, const Buffer& gone, const std::vector<Buffer>& inputs) {
  if (!stmt.as<Block>()->reads && !stmt.as<Block>()->writes) return stmt;
  Block block = *stmt.as<Block>();
  if (!has_pointer(stmt) && !block.trusted) {
    block.reads.reset();
    block.writes.reset();
  } else if (block.reads) {
    std::erase_if(*block.reads, [&](const Region& region) {
      return region.buffer == gone || contains(inputs, region.buffer);
    });
    for (const Buffer& input : inputs) block.reads->push_back(Region::whole(input));
  }
  return stmt.with(std::move(block));
}

/// Whether the loads that `value` is sure to make are in bounds.
Expr loads_stay_inside(const Expr& value) {
  const bool is_lazy = value.op() == Op::if_then_else || value.op() == Op::let ||
                       op_info(value.op()).group == OpClass::logical;
  if (value.is_pure() || is_lazy) return true;
  Expr inside = value.op() == Op::load ? is_within(value.operands(), value.buffer().shape()) : true;
  for (const Expr& operand : value.operands()) inside = inside && loads_stay_inside(operand);
  return inside;
}

/// A read of an element is replaced by the expression that wrote it. That keeps the result if what
/// the expression reads is not written between the two.
class Inliner {
 public:
  Inliner(const Function& function, Path path)
      : function_(function),
        views_(function.root),
        path_(std::move(path)),
        store_(single_store(path_.back())),
        space_(path_.back(), views_),
        analyzer_(function),
        storage_(function.root, views_, store_.buffer),
        declaration_(removable_temporary(function, views_, store_.buffer)) {}

  Function run() {
    if (uses(store_.value, store_.buffer)) {
      throw refusal("cannot inline block \"{}\", which reads the {} that it writes", name(),
                    store_.buffer.name());
    }
    size_t depth = depth_of_users();
    enter_path(analyzer_, std::span(path_).first(declaration_.size()));
    if (depth >= declaration_.size() && !reads_stay_in_one_run(depth))
      depth = declaration_.size() - 1;
    check_stands_outside(std::span(path_).subspan(depth), space_.nest());
    const Body users = statements_between_users(depth);
    check_inputs_stay(users);
    if (depth < declaration_.size()) check_reads_are_written(users);

    Function result = function_;
    result.root = removed(path_)[0];
    result.root =
        inline_in(with_checked_indices(result, store_.buffer, [&](std::span<const Expr> element) {
          return loads_stay_inside(value_of(element));
        }));
    return without_temporary(result, store_.buffer);
  }

 private:
  const std::string& name() const { return block_at(path_).name; }

  bool is_used_beside(size_t depth) const {
    bool used = false;
    for_each_child(
        path_[depth - 1], [](const Expr&) {},
        [&](const Body& body) {
          used = used || std::any_of(body.begin(), body.end(), [&](const Stmt& stmt) {
                   return storage_.used_by(stmt) && !stmt.same_as(path_[depth]);
                 });
        });
    return used;
  }

  /// The position in the path of the outermost statement that has another user beside it.
  size_t depth_of_users() const {
    for (size_t depth = declaration_.size() - 1; depth + 1 < path_.size(); ++depth) {
      const Stmt header = map_bodies(path_[depth], [](const Body&) { return Body(); });
      if (path_[depth].kind() != StmtKind::block && storage_.used_by(header)) return depth;
      if (is_used_beside(depth)) return depth;
    }
    return path_.size() - 1;
  }

  /// From the statement that holds the block to the last one that uses its buffer.
  Body statements_between_users(size_t depth) const {
    const Position position = position_in(path_[depth - 1], path_[depth]);
    size_t end = position.index + 1;
    for (size_t at = 0; at < position.body.size(); ++at) {
      const Stmt& stmt = position.body[at];
      if (!storage_.used_by(stmt)) continue;
      const Stmt other =
          at == position.index ? Block{.body = removed(std::span(path_).subspan(depth))} : stmt;
      if (at < position.index || storage_.written_by(other)) {
        throw refusal("needs block \"{}\" to be the first and only writer of {}", name(),
                      store_.buffer.name());
      }
      end = at + 1;
    }
    return {position.body.begin() + static_cast<ptrdiff_t>(position.index),
            position.body.begin() + static_cast<ptrdiff_t>(end)};
  }

  /// Whether no read takes its value from an earlier run of the body at that depth.
  bool reads_stay_in_one_run(size_t depth) const {
    const Stmt& parent = path_[depth - 1];
    if (parent.kind() == StmtKind::branch) return false;
    Analyzer analyzer = analyzer_before(function_, std::span(path_).first(depth + 1));
    const Body& body = position_in(parent, path_[depth]).body;
    return self_contained(analyzer, collect_accesses(body, views_, store_.buffer));
  }

  /// An element that the block leaves out reads as zero, or makes the program wrong. It must not
  /// get the value that the block would have given it.
  void check_reads_are_written(const Body& users) {
    if (self_contained(analyzer_, collect_accesses(users, views_, store_.buffer))) return;
    throw refusal("cannot prove that block \"{}\" writes every element of {} that is read", name(),
                  store_.buffer.name());
  }

  /// The values of the iterators in the run that writes `element`.
  std::vector<Expr> run_writing(std::span<const Expr> element) {
    const auto write = std::find_if(space_.accesses().begin(), space_.accesses().end(),
                                    [](const Access& access) { return access.write; });
    std::vector<Expr> values = space_.invert(analyzer_, *write, element);
    for (size_t at = 0; at < values.size(); ++at) {
      const BlockIter& iter = block_at(path_).iters[at];
      if (!values[at].defined() && iter.domain.extent.is_constant(1)) values[at] = iter.domain.min;
      if (values[at].defined() || !uses(store_.value, iter.var)) continue;
      throw refusal("cannot tell the value of {} from the element of {} that it writes",
                    iter.var.name(), store_.buffer.name());
    }
    return values;
  }

  void check_inputs_stay(const Body& users) {
    const Aliases inputs(function_.root, views_, effects_of(path_.back(), views_).reads);
    const auto writes_input = [&](const Stmt& stmt) { return inputs.written_by(stmt); };
    if (std::none_of(users.begin(), users.end(), writes_input)) return;
    const std::vector<Access> accesses = collect_accesses(users, views_);
    for (const Access& write : only(accesses, true)) {
      const auto precedes_write = [&](const Access& read) {
        return !read.write && read.block.same_as(path_.back()) &&
               conflict_in_order(analyzer_, read, write);
      };
      if (std::none_of(accesses.begin(), accesses.end(), precedes_write)) continue;
      for (const Access& use : only(accesses, false)) {
        if (use.buffer == store_.buffer) check_use_precedes(use, write);
      }
    }
  }

  void check_use_precedes(const Access& use, const Access& write) {
    const std::vector<Expr> values = run_writing(use.indices);
    for (const Access& input : only(space_.accesses(), false)) {
      Access read = use;
      read.buffer = input.buffer;
      read.unknowns.insert(read.unknowns.end(), input.unknowns.begin(), input.unknowns.end());
      read.elements.insert(read.elements.end(), input.elements.begin(), input.elements.end());
      read.indices.clear();
      for (const Expr& index : input.indices) read.indices.push_back(space_.at(index, values));
      if (const std::optional<Conflict> conflict = conflict_in_order(analyzer_, write, read)) {
        throw conflict_error(*conflict,
                             fmt::format("block \"{}\" reads it before that write", name()));
      }
    }
  }

  Expr value_of(std::span<const Expr> element) {
    const std::vector<Expr> values = run_writing(element);
    Substitution iterators;
    for (size_t at = 0; at < values.size(); ++at) {
      if (values[at].defined()) iterators.emplace_back(block_at(path_).iters[at].var, values[at]);
    }
    return substitute(store_.value, iterators);
  }

  Stmt inline_in(const Stmt& stmt) {
    if (!uses(stmt, store_.buffer)) return stmt;
    const auto inline_load = [&](const Expr& expr) {
      if (expr.op() != Op::load || expr.buffer() != store_.buffer) return expr;
      if (expr.type().lanes > 1) throw refusal("cannot inline into a vector load");
      return value_of(expr.operands());
    };
    const Stmt result = map_children(
        stmt, [&](const Expr& expr) { return rewrite(expr, inline_load); },
        [&](Body body) {
          for (Stmt& child : body) {
            if (storage_.used_by(child)) child = inline_in(child);
          }
          return body;
        });
    if (result.kind() != StmtKind::block) return result;
    return with_new_reads(result, store_.buffer, used_buffers(Evaluate{store_.value}));
  }

  const Function& function_;
  Views views_;
  Path path_;
  Store store_;
  BlockSpace space_;
  Analyzer analyzer_;
  Aliases storage_;
  Path declaration_;
};

void compute_inline(Call& call) {
  call.function = Inliner(call.function, call.block("block")).run();
}

}  // namespace

std::vector<Primitive> declared_in_compute_inline() {
  using enum ValueKind;
  return {
      {.name = "compute_inline",
       .summary = "Replaces each read of what the block writes by its expression.",
       .parameters = {{"block", block}},
       .run = compute_inline},
  };
}

}  // namespace loopwright::primitives

void loopwright::inline_producer(Call& call) { primitives::compute_inline(call); }
