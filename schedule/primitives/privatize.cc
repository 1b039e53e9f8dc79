// If an iteration touches a buffer only by updates of one kind, it may as well gather them in a
// copy that starts as the identity, and apply that at its end. An element that it never updates
// takes the identity, and so must have a value by then.

#include <algorithm>

#include "arith/access/access.h"
#include "arith/reducer/reducer.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/new_block.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The index that all of `updates` have in a dimension throughout an iteration; else undefined.
Expr fixed_index(Analyzer& analyzer, std::span<const Access> updates, size_t dimension) {
  const Expr& index = updates[0].indices[dimension];
  for (const Access& update : updates) {
    const auto moves = [&](const AccessLoop& loop) { return uses(index, loop.var); };
    const auto is_used = [&](const Var& unknown) { return uses(index, unknown); };
    if (!identical(update.indices[dimension], index) || std::ranges::any_of(update.loops, moves) ||
        std::ranges::any_of(update.unknowns, is_used)) {
      return {};
    }
  }
  return analyzer.proves(in_range(index, {0, updates[0].buffer.shape()[dimension]})) ? index
                                                                                     : Expr();
}

void require_values_before(const Function& function, const Buffer& buffer, const BlockRef& reader) {
  if (function.is_param(buffer)) return;
  // A temporary that is declared in a loop keeps nothing from an earlier iteration.
  const Path declaration = path_to_declaration(function, buffer);
  const Body& lifetime = position_in(declaration.end()[-2], declaration.back()).body;
  Analyzer analyzer = analyzer_before(function, declaration);
  const std::vector<Access> accesses = collect_accesses(function, lifetime, buffer);
  for (const Access& read : accesses) {
    if (read.write || !read.block.defined() || read.block.as<Block>()->id != reader.id()) continue;
    if (!written_before(analyzer, accesses, read))
      throw refusal("cannot prove that all of {} has been written before the loop", buffer.name());
  }
}

void privatize(Call& call) {
  const Path path = call.loop("loop");
  For loop = loop_at(path);
  const Views views(call.function.root);
  const Stmt inner = Block{.body = loop.body};
  const std::vector<Buffer> written = written_buffers(inner);
  if (written.size() != 1) throw refusal("needs loop {} to write one buffer", loop.var.name());
  const Buffer& buffer = written[0];
  require_element_accesses(inner, views, buffer);
  const std::vector<Access> updates = collect_accesses(loop.body, views, buffer);
  const auto is_update = [&](const Access& access) {
    return access.reduction && access.reduction == updates[0].reduction && !access.opaque &&
           access.elements.empty();
  };
  if ((inner.summary().flags & detail::Summary::kInit) != 0) {
    throw refusal("needs loop {} to hold no init", loop.var.name())
        .with_help("apply decompose_reduction first");
  }
  if (updates.empty() || !std::ranges::all_of(updates, is_update)) {
    throw refusal("needs loop {} to touch {} only by updates `x = x op y`, with one op",
                  loop.var.name(), buffer.name());
  }

  Analyzer analyzer = analyzer_inside(call.function, path);
  std::vector<BlockIter> axes;
  std::vector<size_t> kept;
  std::vector<Expr> shape, own, element;
  for (size_t at = 0; at < buffer.rank(); ++at) {
    element.push_back(fixed_index(analyzer, updates, at));
    if (element.back().defined()) continue;
    axes.push_back(iterator_for(Var(fmt::format("ax{}", axes.size())), {0, buffer.shape()[at]}));
    kept.push_back(at);
    shape.push_back(buffer.shape()[at]);
    own.push_back(element.back() = axes.back().var);
  }
  const Buffer copy(buffer.name() + "_private", buffer.dtype(), shape, call.scope("storage_scope"));
  const Reducer reducer = Reducer::fold(*updates[0].reduction, buffer.dtype());
  const bool is_atomic = std::ranges::all_of(updates, &Access::atomic);
  Path to_body = path;
  to_body.push_back(loop.body.front());
  const auto nest_of = [&](const std::string& name, const Store& store) {
    Block block = {.name = name, .iters = iterators_around(to_body, {store}), .body = {store}};
    const size_t outer = block.iters.size();
    block.iters.insert(block.iters.end(), axes.begin(), axes.end());
    return new_nest(path.back(), block, outer);
  };
  const Stmt clearing = nest_of(copy.name(), {copy, own, reducer.start()});
  const Stmt merging =
      nest_of(buffer.name() + "_merge",
              {buffer, element, reducer.combine(buffer.load(element), copy.load(own)),
               is_atomic ? StoreMode::atomic : StoreMode::plain});
  const auto in_copy = [&](std::span<const Expr> indices) {
    std::vector<Expr> some;
    for (const size_t at : kept) some.push_back(indices[at]);
    return some;
  };
  const Stmt redirected =
      move_declarations(redirect_accesses(inner, buffer, copy, in_copy), buffer, copy, in_copy);
  loop.body = redirected.as<Block>()->body;
  loop.body.insert(loop.body.begin(), {path.back().with(Alloc{copy}), clearing});
  loop.body.push_back(merging);
  call.replace(path, {path.back().with(std::move(loop))});
  require_values_before(call.function, buffer, handle_in(merging));
  call.result = Value::List{handle_in(clearing), handle_in(merging)};
}

}  // namespace

std::vector<Primitive> declared_in_privatize() {
  using enum ValueKind;
  return {
      {.name = "privatize",
       .summary = "Has each iteration of a loop gather its updates in a copy of their buffer.",
       .parameters = {{"loop", loop}, {"storage_scope", text, std::string("global")}},
       .result = blocks,
       .run = privatize},
  };
}

}  // namespace loopwright::primitives
