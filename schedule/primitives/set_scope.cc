#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void set_scope(Call& call) {
  const Views views(call.function.root);
  const Buffer owner = views.owner(written_buffer(call));
  const Scope scope = call.scope("storage_scope");
  if (owner.scope() == scope) return;
  require_temporary(call.function, views, owner, "the scope");
  std::vector<Buffer> names = {owner};
  for (const Stmt& view : views_into(call.function, views, owner)) {
    names.push_back(view.as<View>()->buffer);
  }
  for (const Buffer& buffer : names) {
    BufferInfo info = buffer.info();
    info.scope = scope;
    swap_buffer(call.function, buffer, Buffer(std::move(info)));
  }
}

}  // namespace

std::vector<Primitive> declared_in_set_scope() {
  using enum ValueKind;
  return {
      {.name = "set_scope",
       .summary = "Moves a temporary that the block writes to another scope.",
       .parameters = {{"block", block}, {"buffer_index", buffer}, {"storage_scope", text}},
       .run = set_scope},
  };
}

}  // namespace loopwright::primitives
