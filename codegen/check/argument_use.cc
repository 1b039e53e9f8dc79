#include "codegen/check/argument_use.h"

#include <algorithm>

#include "arith/access/coverage.h"
#include "ir/module.h"

namespace loopwright {
namespace {

/// Whether each pointer into `param` says that it is only for writing.
bool has_only_write_pointers(const Function& function, const Views& views, const Buffer& param) {
  constexpr int kWriteHint = 2;
  bool only = true;
  walk_exprs(function.root, [&](const Expr& expr) {
    if ((expr.op() == Op::address || expr.op() == Op::pointer) &&
        views.owner(expr.buffer()) == param) {
      only = only && expr.op() == Op::pointer && expr.value().as_int() == kWriteHint;
    }
  });
  return only;
}

/// Whether some view of `param` has other elements, so that its accesses are opaque too.
bool is_reinterpreted(const Function& function, const Views& views, const Buffer& param) {
  bool found = false;
  walk(function.root, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    found =
        found || (view != nullptr && views.owner(view->buffer) == param &&
                  !views.owner_indices(view->buffer, std::vector<Expr>(view->buffer.rank(), 0)));
  });
  return found;
}

Access whole_access(const Buffer& buffer) {
  Access all = {.buffer = buffer};
  for (const Expr& extent : buffer.shape()) {
    all.elements.push_back({Var("element"), {0, extent}});
    all.indices.push_back(all.elements.back().var);
  }
  return all;
}

/// Whether the read is a reduction's, of the element that its init sets.
bool follows_its_init(const Access& read) {
  const Store* update = read.stmt.as<Store>();
  if (read.write || read.in_init || update == nullptr || !read.block.defined()) return false;
  const Expr element = update->buffer.load(update->indices);
  bool is_only_read = update->buffer == read.buffer;
  walk(update->value, [&](const Expr& node) {
    if (node.op() == Op::load && node.buffer() == read.buffer)
      is_only_read &= identical(node, element);
  });
  return is_only_read && std::ranges::any_of(read.block.as<Block>()->init, [&](const Stmt& stmt) {
           const Store* init = stmt.as<Store>();
           return init != nullptr && identical(init->buffer.load(init->indices), element);
         });
}

ArgumentUse proved_use(const Function& function, const Buffer& param) {
  const Views views(function.root);
  std::vector<Access> accesses = collect_accesses({function.root}, views, param);
  if (has_only_write_pointers(function, views, param) && !is_reinterpreted(function, views, param))
    std::erase_if(accesses, [](const Access& access) { return access.opaque && !access.write; });
  // Where data decides a range or an element, the analysis cannot see that.
  std::erase_if(accesses,
                [](const Access& access) { return !access.certain && follows_its_init(access); });
  // The caller reads what is returned, after all else.
  for (const Buffer& result : function.results) {
    if (views.owner(result) != param) continue;
    accesses.push_back(whole_access(param));
    accesses.back().order = INT32_MAX;
  }
  Analyzer analyzer(function);
  if (!self_contained(analyzer, accesses)) return ArgumentUse::read;
  std::erase_if(accesses, [](const Access& access) { return !access.write; });
  if (accesses.empty()) return ArgumentUse::ignored;
  // A declared region need not be written whole.
  std::erase_if(accesses, [](const Access& access) { return access.opaque; });
  return covers(analyzer, accesses, whole_access(param)) ? ArgumentUse::overwritten
                                                         : ArgumentUse::partly_written;
}

}  // namespace

ArgumentUse argument_use(const Function& function, const Buffer& param) {
  try {
    return proved_use(inline_calls(function), param);
  } catch (const Error& error) {
    // The lets that an index comes through are too many to write out, so nothing is proved.
    if (error.code() != ErrorCode::limit) throw;
    return ArgumentUse::read;
  }
}

}  // namespace loopwright
