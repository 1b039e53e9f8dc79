#include "schedule/script/reference.h"

#include "arith/access/access.h"
#include "schedule/legality/lookup.h"

namespace loopwright {
namespace {

/// Loops over the elements of `buffer`, around the statement that `at` makes for each.
Stmt for_each_element(const Buffer& buffer, Callback<Stmt(const std::vector<Expr>&)> at) {
  std::vector<Expr> indices;
  for (size_t axis = 0; axis < buffer.rank(); ++axis) {
    indices.push_back(Var(fmt::format("ax{}", axis)));
  }
  Stmt nest = at(indices);
  for (size_t axis = buffer.rank(); axis-- > 0;) {
    nest = For{Var::from(indices[axis]), {0, buffer.shape()[axis]}, {nest}};
  }
  return nest;
}

}  // namespace

Function with_parameter_layout(const Function& function, const LayoutChange& change) {
  // Other steps may have put a like buffer in the parameter's place, so its name identifies it.
  Function result = function;
  Buffer before;
  for (Param& param : result.params) {
    if (param.name() == change.before.name()) before = std::exchange(param.buffer, change.after);
  }
  const Buffer& after = change.after;
  const Buffer plain(before.name() + "_plain", before.dtype(), before.shape());
  Body body = {Alloc{plain}, for_each_element(plain, [&](const std::vector<Expr>& indices) {
                 return store(plain, indices, after.load(change.map.apply(indices)));
               })};
  for (const Stmt& stmt : function.body()) body.push_back(replace_buffer(stmt, before, plain));
  if (change.padding) {
    body.push_back(for_each_element(after, [&](const std::vector<Expr>& indices) {
      return store(after, indices, change.padding->apply(indices).at(0));
    }));
  }
  if (change.padding || contains(effects_of(function.root, Views(function.root)).writes, before)) {
    body.push_back(for_each_element(plain, [&](const std::vector<Expr>& indices) {
      return store(after, change.map.apply(indices), plain.load(indices));
    }));
  }
  result.root = Block{.name = "root", .body = std::move(body)};
  return result;
}

}  // namespace loopwright
