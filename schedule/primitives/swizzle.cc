#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void swizzle(Call& call) {
  constexpr int64_t kMaxBit = 20;
  const Buffer buffer = written_buffer(call);
  const int64_t bits = call.integer("bits");
  const int64_t base = call.integer("base");
  const int64_t shift = call.integer("shift");
  if (bits < 0 || base < 0 || shift < bits || base > kMaxBit || shift > kMaxBit) {
    throw bad_argument("it needs 0 <= bits <= shift <= {0} and 0 <= base <= {0}", kMaxBit);
  }
  const Views views(call.function.root);
  require_temporary(call.function, views, buffer, "the layout");
  require_element_accesses(call.function.root, views, buffer);
  if (!buffer.info().strides.empty()) {
    throw refusal("cannot swizzle {}: its declaration fixes its strides", buffer.name());
  }
  BufferInfo info = buffer.info();
  info.swizzle = {};
  if (bits > 0) {
    info.swizzle = {static_cast<int>(bits), static_cast<int>(base), static_cast<int>(shift)};
  }
  swap_buffer(call.function, buffer, Buffer(std::move(info)));
}

}  // namespace

std::vector<Primitive> declared_in_swizzle() {
  using enum ValueKind;
  return {
      {.name = "swizzle",
       .summary = "Permutes the storage of a temporary, to spread it over banks.",
       .parameters = {{"block", block},
                      {"buffer_index", buffer},
                      {"bits", integer},
                      {"base", integer},
                      {"shift", integer}},
       .run = swizzle},
  };
}

}  // namespace loopwright::primitives
