#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/layout.h"
#include "transforms/memory/uses.h"

namespace loopwright {
namespace {

/// Removes the copies of one body whose source is dead afterwards, by making the two buffers share
/// their storage.
class CopyRemover {
 public:
  CopyRemover(const Function& function, const Views& views, const Body& body)
      : function_(function), views_(views), users_(body, views), edits_(body.size()) {
    for (size_t at = 0; at < body.size(); ++at) {
      edits_[at] = {body[at]};
      const Alloc* alloc = body[at].as<Alloc>();
      if (alloc != nullptr && alloc->storage == Storage::scoped) {
        temporaries_[alloc->buffer] = {at, alloc->buffer};
      }
      if (const Copy* copy = body[at].as<Copy>()) try_remove(*copy, at, body[at].location());
    }
  }

  Body result() && {
    Body body;
    for (Body& edit : edits_) append(body, std::move(edit));
    return body;
  }

 private:
  struct Temporary {
    size_t declared_at;
    Buffer storage;  ///< The buffer whose storage it has taken over, or else itself.
  };

  void try_remove(const Copy& copy, size_t at, const Location& location) {
    const Buffer& to = copy.destination;
    const Buffer& from = views_.owner(copy.source);
    if (!temporaries_.contains(from) || users_.of(from).back() != at ||
        is_among(from, returned_owners(function_, views_)) || !same_layout(copy, from)) {
      return;
    }
    const Buffer storage = temporaries_.at(from).storage;
    if (temporaries_.contains(to) && users_.of(to).front() == at) {
      // The destination starts its life here, as another name for the source.
      edits_[temporaries_.at(to).declared_at].clear();
      edits_[at] = {Stmt(alias(to, copy.source), location)};
      temporaries_.at(to).storage = storage;
    } else if (function_.is_param(to) && unused_during(to, users_.of(storage).front(), at)) {
      // The source is computed in the destination from the start.
      edits_[temporaries_.at(storage).declared_at] = {Stmt(alias(storage, to), location)};
      edits_[at].clear();
    }
  }

  /// Whether the copy takes all of `owner`, in order, to a buffer that could be the same memory.
  bool same_layout(const Copy& copy, const Buffer& owner) const {
    const Buffer& to = copy.destination;
    if (to.scope() != owner.scope() || to.dtype() != owner.dtype() || !is_dense(to) ||
        !is_dense(owner) || to.info().alignment != owner.info().alignment) {
      return false;
    }
    BufferInfo laid_out = copy.source.info();
    laid_out.strides = views_.storage_strides(copy.source);
    return is_dense(Buffer(std::move(laid_out))) &&
           identical(to.element_count(), owner.element_count());
  }

  bool unused_during(const Buffer& param, size_t first, size_t copy_at) const {
    const std::span<const size_t> users = users_.of(param);
    return *std::lower_bound(users.begin(), users.end(), first) == copy_at;
  }

  static View alias(const Buffer& buffer, const Buffer& source) {
    if (std::equal(buffer.shape().begin(), buffer.shape().end(), source.shape().begin(),
                   source.shape().end(), identical)) {
      return {.buffer = buffer, .source = source, .window = Region::whole(source).ranges};
    }
    return {.buffer = buffer, .source = source, .offset = 0};
  }

  const Function& function_;
  const Views& views_;
  Users users_;
  std::vector<Body> edits_;
  std::unordered_map<Buffer, Temporary> temporaries_;
};

Stmt remove_copies_in(const Function& function, const Views& views, const Stmt& stmt) {
  if (!stmt.contains(StmtKind::copy)) return stmt;
  return map_bodies(stmt, [&](const Body& body) {
    const Body inner = flat_map(
        body, [&](const Stmt& child) { return Body{remove_copies_in(function, views, child)}; });
    return CopyRemover(function, views, inner).result();
  });
}

Stmt copy_loops(const Copy& copy, const Location& location) {
  return for_each_element(copy.source, location, [&](const std::vector<Expr>& indices) {
    return Store{copy.destination, indices, copy.source.load(indices)};
  });
}

}  // namespace

Function remove_dead_copies(const Function& function, PassContext& /*context*/) {
  if (!function.root.contains(StmtKind::copy)) return function;
  Function result = function;
  result.root = remove_copies_in(function, Views(function.root), function.root);
  return result;
}

Function expand_copies(const Function& function, PassContext& /*context*/) {
  if (!function.root.contains(StmtKind::copy)) return function;
  return function.with_body(rewrite(function.body(), [](const Stmt& stmt) {
    const Copy* copy = stmt.as<Copy>();
    return Body{copy != nullptr ? copy_loops(*copy, stmt.location()) : stmt};
  }));
}

}  // namespace loopwright
