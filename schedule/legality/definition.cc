#include "schedule/legality/definition.h"

#include <algorithm>

#include "arith/access/facts.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// The one element of `buffer` that a run of the block reads, as an access with no conditions.
Access sole_read(const BlockSpace& space, const Buffer& buffer) {
  std::vector<Access> reads = only(space.accesses(), false);
  std::erase_if(reads, [&](const Access& read) { return read.buffer != buffer; });
  const auto differs = [&](const Access& read) {
    return !read.unknowns.empty() || !read.elements.empty() ||
           !std::equal(read.indices.begin(), read.indices.end(), reads[0].indices.begin(),
                       identical);
  };
  if (reads.empty() || std::any_of(reads.begin(), reads.end(), differs)) {
    throw refusal("needs each run of block \"{}\" to read one element of {}",
                  space.block().as<Block>()->name, buffer.name());
  }
  reads[0].conditions.clear();
  return reads[0];
}

}  // namespace

Store only_store(const Body& body, const std::string& block) {
  Substitution values;
  for (const Stmt& stmt : body) {
    if (has_pointer(stmt) || (stmt.summary().flags & detail::Summary::kEffect) != 0) break;
    if (const Let* let = stmt.as<Let>()) {
      values.emplace_back(let->var, substitute(let->value, values));
      continue;
    }
    const Store* store = stmt.as<Store>();
    if (store == nullptr || &stmt != &body.back() || store->value.type().lanes > 1) break;
    return *substitute(stmt, values).as<Store>();
  }
  throw refusal("needs block \"{}\" to be one plain assignment", block);
}

Store single_store(const Stmt& block) {
  const Block& fields = *block.as<Block>();
  if (!fields.init.empty()) throw refusal("cannot inline with the reduction \"{}\"", fields.name);
  if (fields.trusted) throw refusal("cannot see the accesses of block \"{}\"", fields.name);
  return only_store(fields.body, fields.name);
}

Path removable_temporary(const Function& function, const Views& views, const Buffer& buffer) {
  if (escapes(function, views, buffer)) {
    throw refusal("would remove the store to {}, which the caller sees", buffer.name());
  }
  if (views.find(buffer) != nullptr)
    throw refusal("cannot remove a store to the view {}", buffer.name());
  return path_to_declaration(function, buffer);
}

Function without_temporary(const Function& function, const Buffer& buffer) {
  if (uses(function.root, buffer)) {
    throw refusal("cannot remove {}, which is also used through a view, a copy or a pointer",
                  buffer.name());
  }
  Function result = function;
  result.root = removed(path_to_declaration(function, buffer))[0];
  return result;
}

void check_handed_over(const Function& function, const Views& views, const Buffer& buffer,
                       const Stmt& producer, const Stmt& consumer) {
  const Path declaration = removable_temporary(function, views, buffer);
  const Aliases storage(function.root, views, buffer);
  for (const Stmt& user : storage.users_in(declaration[declaration.size() - 2])) {
    if (user.same_as(producer) || (user.same_as(consumer) && !storage.written_by(user))) continue;
    const Block* block = user.as<Block>();
    throw refusal("would remove {}, which {} still needs", buffer.name(),
                  block != nullptr ? "block \"" + block->name + "\"" : "another statement");
  }
}

Store Companion::store_with(const Store& store, const Buffer& buffer, const Expr& value) const {
  const Stmt moved = rewrite_exprs(substitute(store, iterators), [&](const Expr& expr) {
    return expr.op() == Op::load && expr.buffer() == buffer ? value : expr;
  });
  return *moved.as<Store>();
}

Companion companion_of(Motion& motion, const Store& produced) {
  const BlockSpace& space = motion.space();
  const Block& producer = block_at(motion.to());
  const Access read = sole_read(space, produced.buffer);
  Substitution bindings;
  for (const BlockIter& iter : producer.iters) bindings.emplace_back(iter.var, iter.binding);
  for (const Expr& index : produced.indices) {
    if (substitute(index, bindings).is_pure() && producer.predicate.is_pure()) continue;
    throw refusal("cannot tell what block \"{}\" writes, as data decide it", producer.name);
  }

  Analyzer analyzer = analyzer_before(motion.function(), motion.to());
  enter_body(analyzer, motion.to().back(), producer.body);
  std::vector<Expr> values = space.invert(motion.analyzer(), read, produced.indices);
  Companion companion;
  Block block = motion.block();
  std::vector<Expr> guards;
  for (size_t at = 0; at < values.size(); ++at) {
    BlockIter& iter = block.iters[at];
    if (!values[at].defined() && iter.domain.extent.is_constant(1)) values[at] = iter.domain.min;
    if (!values[at].defined()) {
      throw refusal("cannot tell the value of {} from the element of {} that block \"{}\" reads",
                    iter.var.name(), produced.buffer.name(), block.name);
    }
    guards.push_back(in_range(values[at], iter.domain));
    companion.iterators.emplace_back(iter.var, analyzer.simplify(values[at]));
    iter.binding = substitute(values[at], bindings);
  }
  guards.push_back(motion.condition(values));
  for (size_t at = 0; at < read.indices.size(); ++at) {
    guards.push_back(space.at(read.indices[at], values) == produced.indices[at]);
  }
  block.predicate = producer.predicate && substitute(all_of(undecided(analyzer, guards)), bindings);
  companion.block = motion.from().back().with(std::move(block));
  return companion;
}

}  // namespace loopwright
