#include "arith/reducer/atomic_update.h"

#include <fmt/core.h>

#include "ir/text.h"

namespace loopwright {

AtomicUpdate atomic_update_of(const Store& store, const Views& views) {
  const std::optional<Op> op = reduction_of(store, views);
  const std::string element = to_string(store.buffer.load(store.indices));
  if (!op) {
    throw Error(ErrorCode::refused, fmt::format("cannot make the store to {} atomic", element))
        .with_help(
            "it must be `x = x op y`, where op is +, *, min, max, &, | or ^, and y does "
            "not read the buffer");
  }
  const DType type = store.buffer.dtype();
  if (bits_of(type) < 16 || store.value.type().lanes > 1) {
    throw Error(ErrorCode::refused, fmt::format("cannot make the update of {} atomic: it is a {}",
                                                element, to_string(store.value.type())))
        .with_help("accumulate in single elements of 16 bits or more");
  }
  return {*op, operand_of_update(store, *op)};
}

Expr operand_of_update(const Store& store, Op op) {
  const Expr start = Reducer::fold(op, store.buffer.dtype()).start();
  return rewrite(store.value, [&](const Expr& node) {
    if (node.op() == Op::load && node.buffer() == store.buffer) return start;
    if (node.op() != op) return node;
    if (node.operand(0).same_as(start)) return node.operand(1);
    return node.operand(1).same_as(start) ? node.operand(0) : node;
  });
}

}  // namespace loopwright
