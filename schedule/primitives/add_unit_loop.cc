#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void add_unit_loop(Call& call) {
  const Path path = call.block_or_loop("block_or_loop");
  if (path.size() == 1) throw bad_argument("it does not apply to the root block");
  const Var var("u");
  call.replace(path, {path.back().with(For{var, {0, 1}, {path.back()}})});
  call.result = LoopRef(var);
}

}  // namespace

std::vector<Primitive> declared_in_add_unit_loop() {
  using enum ValueKind;
  return {
      {.name = "add_unit_loop",
       .summary = "Wraps a loop or a block in a loop of one iteration.",
       .parameters = {{"block_or_loop", block_or_loop}},
       .result = loop,
       .run = add_unit_loop},
  };
}

}  // namespace loopwright::primitives
