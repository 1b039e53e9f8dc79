#include "schedule/rewrite/constant_layout.h"

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {

Constant with_layout(const Constant& old, const IndexMap& map, const std::vector<Expr>& shape,
                     const std::optional<IndexMap>& padding) {
  const auto require_fixed = [&](const IndexMap& given) {
    for (const Expr& output : given.outputs()) {
      for (const Var& var : free_vars(output)) {
        if (contains(given.inputs(), var)) continue;
        throw refusal("cannot make the constant {} depend on {}", old.name(), var.name())
            .with_help("apply it to a cache_read of the buffer");
      }
    }
  };
  require_fixed(map);
  if (padding) require_fixed(*padding);

  FunctionBuilder move("move");
  const Buffer from = move.constant(old);
  const Buffer to = move.output("to", from.dtype(), shape);
  const auto as_exprs = [](std::span<const Var> vars) {
    return std::vector<Expr>(vars.begin(), vars.end());
  };
  if (padding) {
    move.grid(shape, [&](std::span<const Var> at) {
      move.store(to, as_exprs(at), padding->apply(as_exprs(at)).at(0));
    });
  }
  move.grid(from.shape(), [&](std::span<const Var> at) {
    move.store(to, map.apply(as_exprs(at)), from.load(as_exprs(at)));
  });
  Tensor::Shape extents;
  for (const Expr& extent : to.shape()) extents.push_back(extent.as_int().value());
  const Tensor elements = Tensor::zeros(from.dtype(), extents);
  interpret(move.build(), {elements});
  return (old.kind() == Constant::Kind::held ? Constant::copy_of : Constant::over)(old.name(),
                                                                                   elements);
}

}  // namespace loopwright
