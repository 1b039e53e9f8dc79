// An atomic update gives what the plain one gives. The steps that run loops at once, and lowering,
// then take two such updates of one kind to commute.

#include "arith/reducer/atomic_update.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void atomic(Call& call) {
  const Path path = call.block("block");
  const Views views(call.function.root);
  Block block = block_at(path);
  if (!block.init.empty()) {
    throw refusal("needs block \"{}\" to have no init, which would race with its updates",
                  block.name)
        .with_help("apply decompose_reduction first");
  }
  if (!path.back().contains(StmtKind::store))
    throw refusal("finds no store in block \"{}\"", block.name);
  block.body = rewrite(block.body, [&](const Stmt& stmt) -> Body {
    const Store* store = stmt.as<Store>();
    if (store == nullptr) return {stmt};
    atomic_update_of(*store, views);
    return {stmt.with(Store{store->buffer, store->indices, store->value, StoreMode::atomic})};
  });
  call.replace(path, {path.back().with(std::move(block))});
}

}  // namespace

std::vector<Primitive> declared_in_atomic() {
  using enum ValueKind;
  return {
      {.name = "atomic",
       .summary = "Makes a block's updates atomic, so that threads may share its loops.",
       .parameters = {{"block", block}},
       .run = atomic},
  };
}

}  // namespace loopwright::primitives
