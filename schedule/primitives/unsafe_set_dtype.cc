#include "schedule/legality/lookup.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void unsafe_set_dtype(Call& call) {
  Function& function = call.function;
  const Buffer before = written_buffer(call);
  const std::optional<DType> dtype = parse_dtype(call.text("dtype"));
  if (!dtype || !is_data(*dtype)) {
    throw bad_argument("\"{}\" is no type of element", call.text("dtype"));
  }
  if (*dtype == before.dtype()) return;
  const Views views(function.root);
  require_temporary(function, views, before, "the dtype");
  require_element_accesses(function.root, views, views.owner(before));
  BufferInfo info = before.info();
  info.dtype = *dtype;
  const Buffer after(std::move(info));

  const Stmt loads = rewrite_exprs(function.root, [&](const Expr& node) {
    return node.buffer() == before ? cast(before.dtype(), after.load(node.operands())) : node;
  });
  const Body stores = rewrite({loads}, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || store->buffer != before) return Body{stmt};
    return Body{stmt.with(Store{after, store->indices, cast(*dtype, store->value)})};
  });
  function.root = move_declarations(stores[0], before, after, [](std::span<const Expr> indices) {
    return std::vector<Expr>(indices.begin(), indices.end());
  });
}

}  // namespace

std::vector<Primitive> declared_in_unsafe_set_dtype() {
  using enum ValueKind;
  return {
      {.name = "unsafe_set_dtype",
       .summary = "Stores a temporary in another type, on trust.",
       .parameters = {{"block", block}, {"buffer_index", buffer}, {"dtype", text}},
       .run = unsafe_set_dtype},
  };
}

}  // namespace loopwright::primitives
