#include "transforms/storage/bytes.h"

#include "ir/operators.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/layout.h"

namespace loopwright::storage {

Bytes::Bytes(const Function& function, const Views& views) : function_(function), views_(views) {
  std::unordered_map<Buffer, Storage> allocated;
  for (const Param& param : function.params) {
    if (param.buffer.defined()) add(param.buffer, allocated);
  }
  for (const Constant& constant : function.constants) add(constant.buffer(), allocated);
  walk(function.root, [&](const Stmt& stmt) {
    if (const View* view = stmt.as<View>()) add(view->buffer, allocated);
    if (const Alloc* alloc = stmt.as<Alloc>()) {
      allocated[alloc->buffer] = alloc->storage;
      add(alloc->buffer, allocated);
    }
  });
}

void Bytes::add(const Buffer& buffer, const std::unordered_map<Buffer, Storage>& allocated) {
  const Buffer& owner = views_.owner(buffer);
  if (!is_storage(buffer.dtype()) || names_.contains(owner)) return;
  const auto found = allocated.find(owner);
  const bool is_temporary = found != allocated.end();
  const bool in_device_heap = is_temporary && found->second == Storage::device;
  // A kernel updates a packed element through the 32-bit word that holds it.
  const Expr count = in_device_heap ? ceildiv(storage_bytes(owner), 4) * 4 : storage_bytes(owner);
  const BufferInfo info = {.name = owner.name(),
                           .dtype = u8,
                           .shape = {count},
                           .scope = owner.scope(),
                           .alignment = owner.info().alignment};
  const Names names = {Buffer(info), Buffer(info),
                       in_device_heap || owner.scope().role() == Scope::Role::on_device,
                       in_device_heap || (is_temporary && is_storage(owner.dtype()))};
  own_.insert({names.plain, names.contended});
  if (names.is_allocated) own_.insert(owner);
  names_.emplace(owner, names);
}

Body Bytes::views_of(const Buffer& owner) const {
  const auto found = names_.find(owner);
  if (found == names_.end()) return {};
  const Names& names = found->second;
  if (!names.is_allocated)
    return {View{names.plain, owner, {}, 0}, View{names.contended, owner, {}, 0}};
  return {View{owner, names.plain, {}, 0}, View{names.contended, names.plain, {}, 0}};
}

Body Bytes::declared_in(const Body& body) const {
  const auto allocated_for = [&](const Buffer& owner) {
    const auto found = names_.find(owner);
    return found != names_.end() && found->second.is_allocated ? found->second.plain : owner;
  };
  Body result;
  for (const Param& param : function_.params) append(result, views_of(param.buffer));
  for (const Constant& constant : function_.constants) append(result, views_of(constant.buffer()));
  append(result, rewrite(body, [&](const Stmt& stmt) -> Body {
           if (const Free* freed = stmt.as<Free>())
             return {stmt.with(Free{allocated_for(freed->buffer)})};
           const Alloc* alloc = stmt.as<Alloc>();
           if (alloc == nullptr) return {stmt};
           Body declared = {stmt.with(Alloc{allocated_for(alloc->buffer), alloc->storage})};
           append(declared, views_of(alloc->buffer));
           return declared;
         }));
  return without_unused_views(std::move(result));
}

Body Bytes::without_unused_views(Body body) const {
  for (bool dropped = true; std::exchange(dropped, false);) {
    std::unordered_set<Buffer> used(function_.results.begin(), function_.results.end());
    for (const Buffer& buffer : used_buffers(Block{.body = body})) used.insert(buffer);
    body = rewrite(body, [&](const Stmt& stmt) -> Body {
      const View* view = stmt.as<View>();
      if (view == nullptr || used.contains(view->buffer) ||
          !(own_.contains(view->buffer) || is_storage(view->buffer.dtype()))) {
        return {stmt};
      }
      dropped = true;
      return {};
    });
  }
  return body;
}

}  // namespace loopwright::storage
