#include <algorithm>
#include <numeric>

#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void reorder_block_iter_var(Call& call) {
  const Path path = call.block("block");
  const Block& old = block_at(path);
  const std::vector<int64_t> order = call.integers("new_order");
  std::vector<int64_t> positions(old.iters.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), positions.begin(), positions.end())) {
    throw bad_argument("`new_order` must name each of the block's {} iterators once",
                       positions.size());
  }
  Block block = old;
  const Substitution values = iterator_values(old);
  for (size_t at = 0; at < order.size(); ++at) {
    // A domain may use the iterators before it, which may now come after it.
    Range& domain = (block.iters[at] = old.iters[order[at]]).domain;
    domain = {substitute(domain.min, values), substitute(domain.extent, values)};
  }
  call.replace(path, {path.back().with(std::move(block))});
}

}  // namespace

std::vector<Primitive> declared_in_reorder_block_iter_var() {
  using enum ValueKind;
  return {
      {.name = "reorder_block_iter_var",
       .summary = "Permutes a block's iterators.",
       .parameters = {{"block", block}, {"new_order", integers}},
       .run = reorder_block_iter_var},
  };
}

}  // namespace loopwright::primitives
