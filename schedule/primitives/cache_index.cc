// An index that depends only on a block's iterators and on sizes can be looked up in a table over
// those iterators' domains.

#include <algorithm>

#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/nest.h"
#include "schedule/rewrite/rebind.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The indices of the block's loads and stores that divide, once for each time that they occur.
std::vector<Expr> costly_indices(const Stmt& block) {
  std::vector<Expr> indices;
  const auto add = [&](std::span<const Expr> some) {
    std::copy_if(some.begin(), some.end(), std::back_inserter(indices), [](const Expr& index) {
      return index.is_pure() && index.type().lanes == 1 && has_division(index);
    });
  };
  walk(block, [&](const Stmt& stmt) {
    if (const Store* store = stmt.as<Store>()) add(store->indices);
  });
  walk_exprs(block, [&](const Expr& expr) {
    if (expr.op() == Op::load) add(expr.operands());
  });
  return indices;
}

/// The iterators that `index` uses, if with them it is the same throughout a call.
std::vector<BlockIter> table_axes(const Function& function, const Block& block, const Expr& index) {
  std::vector<BlockIter> axes;
  Substitution starts;
  for (const BlockIter& iter : block.iters) {
    if (!uses(index, iter.var)) continue;
    if (!is_fixed_in_call(function, iter.domain.min) ||
        !is_fixed_in_call(function, iter.domain.extent))
      return {};
    axes.push_back(iter);
    starts.emplace_back(iter.var, iter.domain.min);
  }
  for (const Var& var : free_vars(index)) {
    if (!is_fixed_in_call(function, substitute(var, starts))) return {};
  }
  return axes;
}

struct Table {
  Expr index;
  Expr lookup;
  Stmt filler;  ///< The block that fills it, without its loops.
};

Table make_table(const Expr& index, const std::vector<BlockIter>& axes, size_t number,
                 const Scope& scope) {
  Block filler{.name = fmt::format("index_{}", number)};
  std::vector<Expr> shape;
  std::vector<Expr> read_at;
  std::vector<Expr> written_at;
  Substitution values;
  for (const BlockIter& axis : axes) {
    const Var var = add_plain_iter(filler, fmt::format("v{}", shape.size()),
                                   fmt::format("ax{}", shape.size()), axis.domain);
    shape.push_back(max(axis.domain.extent, 0));
    read_at.push_back(axis.var - axis.domain.min);
    written_at.push_back(var - axis.domain.min);
    values.emplace_back(axis.var, var);
  }
  const Buffer table(fmt::format("index_var_{}", number), i64, std::move(shape), scope);
  filler.body = {Store{table, written_at, cast(i64, substitute(index, values))}};
  return {index, to_index(table.load(read_at)), std::move(filler)};
}

void cache_index(Call& call) {
  const Path path = call.block("block");
  const Block& block = block_at(path);
  if (has_pointer(path.back()) || block.trusted ||
      !children_of(path.back(), StmtKind::block).empty())
    throw refusal("needs an innermost block that hides no access");
  const std::vector<Expr> indices = costly_indices(path.back());
  std::vector<Table> tables;
  const auto table_of = [&](const Expr& expr) {
    return std::find_if(tables.begin(), tables.end(),
                        [&](const Table& table) { return identical(table.index, expr); });
  };
  for (const Expr& index : indices) {
    const auto same = [&](const Expr& other) { return identical(other, index); };
    const std::vector<BlockIter> axes = table_axes(call.function, block, index);
    if (axes.empty() || table_of(index) != tables.end() ||
        std::count_if(indices.begin(), indices.end(), same) < call.integer("cse_thresh")) {
      continue;
    }
    tables.push_back(make_table(index, axes, tables.size(), call.scope("storage_scope")));
  }

  const auto look_up = [&](const auto& self, const Expr& expr) -> Expr {
    if (const auto table = table_of(expr); table != tables.end()) return table->lookup;
    return map_operands(expr, [&](const Expr& operand) { return self(self, operand); });
  };
  Block changed = block;
  changed.reads.reset();
  changed.writes.reset();
  changed.body = rewrite(block.body, [&](const Stmt& stmt) {
    if (stmt.kind() != StmtKind::store) return Body{stmt};
    return Body{map_children(
        stmt, [&](const Expr& expr) { return look_up(look_up, expr); },
        [](const Body& body) { return body; })};
  });

  const size_t top = scope_depth(path) + 1;
  Body replacement;
  std::vector<Buffer> buffers;
  Value::List handles;
  for (const Table& table : tables) {
    replacement.push_back(in_plain_loops(table.filler));
    buffers.push_back(written_buffers(table.filler)[0]);
    handles.emplace_back(BlockRef(*table.filler.as<Block>()));
  }
  replacement.push_back(
      replaced(std::span(path).subspan(top), {path.back().with(std::move(changed))})[0]);
  replace_and_allocate(call, std::span(path).first(top + 1), replacement, buffers);
  call.result = handles;
}

}  // namespace

std::vector<Primitive> declared_in_cache_index() {
  using enum ValueKind;
  return {
      {.name = "cache_index",
       .summary = "Computes index expressions ahead, into tables.",
       .parameters = {{"block", block}, {"storage_scope", text}, {"cse_thresh", integer, 0}},
       .result = blocks,
       .run = cache_index},
  };
}

}  // namespace loopwright::primitives
