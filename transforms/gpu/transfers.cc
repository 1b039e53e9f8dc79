// Kernels use a copy of each parameter that is on the host. It is made just before its first use.
// If it is only read it is freed after its last, and otherwise it is copied back at the end.

#include <absl/algorithm/container.h>

#include <algorithm>

#include "arith/access/coverage.h"
#include "ir/operators.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"
#include "transforms/memory/layout.h"

namespace loopwright::gpu {
namespace {

bool is_on_device(const Param& param) {
  return param.buffer.defined() && param.buffer.scope().role() == Scope::Role::on_device;
}
bool is_on_host(const Param& param) { return param.buffer.defined() && !is_on_device(param); }

/// Whether the accesses surely give each element a value, and read none before that.
bool is_overwritten(Analyzer& analyzer, const Buffer& buffer, const std::vector<Access>& accesses) {
  Access all{.buffer = buffer};
  for (const Expr& extent : buffer.shape()) {
    all.indices.push_back(all.elements.emplace_back(AccessLoop{Var("element"), {0, extent}}).var);
  }
  std::vector<Access> writes = accesses;
  std::erase_if(writes, [](const Access& access) { return !access.write; });
  return !writes.empty() && covers(analyzer, writes, all) && self_contained(analyzer, accesses);
}

/// Host code cannot read device memory, so a kernel of one thread computes `value` for it.
Expr fetch(const Expr& value, const std::string& kernel, Body& before) {
  if (value.is_pure()) return value;
  const DType type = value.dtype() == DType::index ? i64 : value.dtype();
  const Buffer on_device("value", type, {1});
  const Buffer on_host("value", type, {1});
  const Var var("value", value.type());
  append(before, {Alloc{on_device, Storage::device},
                  Launch{kernel, {}, {Store{on_device, {0}, cast(type, value)}}},
                  Alloc{on_host, Storage::host}, Copy{on_host, on_device}, Free{on_device},
                  Let{var, cast(value.dtype(), on_host(0))}, Free{on_host}});
  return var;
}

Body fetch_host_values(const Body& body, const std::string& kernel) {
  return flat_map(body, [&](const Stmt& stmt) {
    Body result;
    const Stmt fetched = map_children(
        stmt, [&](const Expr& expr) { return fetch(expr, kernel, result); },
        [&](const Body& inner) {
          return stmt.kind() == StmtKind::launch ? inner : fetch_host_values(inner, kernel);
        });
    result.push_back(fetched);
    return result;
  });
}

/// A buffer like `buffer`, in main memory.
Buffer twin_of(const Buffer& buffer) {
  BufferInfo info = buffer.info();
  info.scope = {};
  return Buffer(std::move(info));
}

/// The statements that make, fill, read back and free the device's copy of a parameter. The copy of
/// one with strides has the same gaps, but only its elements are written back to the caller's.
struct DeviceCopy {
  DeviceCopy(const Buffer& param, bool upload, bool download) : buffer(twin_of(param)) {
    if (is_dense(param)) {
      start = {Alloc{buffer, Storage::device}};
      if (upload) start.push_back(Copy{buffer, param});
      if (download) end.push_back(Copy{param, buffer});
      end.push_back(Free{buffer});
      return;
    }
    const Buffer span(param.name(), param.dtype(), {storage_elements(param)});
    start = {Alloc{span, Storage::device}, View{buffer, span, {}, 0}};
    if (upload || download) {
      const Buffer source = twin_of(span);
      append(start, {View{source, param, {}, 0}, Copy{span, source}});
    }
    if (download) {
      const Buffer staged = twin_of(span);
      const Buffer shaped = twin_of(param);
      end = {Alloc{staged, Storage::host}, Copy{staged, span}, View{shaped, staged, {}, 0},
             Copy{param, shaped}, Free{staged}};
    }
    end.push_back(Free{span});
  }

  Buffer buffer;
  Body start;
  Body end;
};

/// The positions in `body` of the statements that use `owner` or a view of it.
std::vector<size_t> users_of(const Body& body, const Buffer& owner) {
  std::vector<Buffer> names = {owner};
  const auto note_view = [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    if (view != nullptr && absl::c_linear_search(names, view->source))
      names.push_back(view->buffer);
    return stmt.contains(StmtKind::view);
  };
  std::vector<size_t> positions;
  for (size_t at = 0; at < body.size(); ++at) {
    const auto is_used = [&](const Buffer& name) { return uses(body[at], name); };
    if (!absl::c_any_of(names, is_used)) continue;
    positions.push_back(at);
    walk_pruned(body[at], note_view);
  }
  return positions;
}

/// `body` with the device's copy of `param` in its place.
Body use_device_copy(Body body, const Buffer& param, bool upload, bool download) {
  const DeviceCopy copy(param, upload, download);
  // The views of it that come before its first real use wait until the copy exists.
  const std::vector<size_t> used = users_of(body, param);
  const auto first = std::find_if(used.begin(), used.end(),
                                  [&](size_t at) { return body[at].kind() != StmtKind::view; });
  Body result;
  Body waiting;
  for (size_t at = 0; at < body.size(); ++at) {
    if (!std::binary_search(used.begin(), used.end(), at)) {
      result.push_back(std::move(body[at]));
      continue;
    }
    waiting.push_back(replace_buffer(body[at], param, copy.buffer));
    if (first == used.end() || at < *first) continue;
    if (at == *first) append(result, copy.start);
    append(result, std::exchange(waiting, {}));
    if (at == used.back() && !download) append(result, copy.end);
  }
  if (download && first != used.end()) append(result, copy.end);
  return result;
}

/// Declares the results anew at the end of `body`, in the storage that the caller gets.
std::vector<Buffer> hand_over_results(const Function& function, Body& body) {
  const bool stay_on_device =
      std::any_of(function.params.begin(), function.params.end(), is_on_device);
  const Views views(function.root);
  std::unordered_map<Buffer, Buffer> handed;
  std::vector<Buffer> results;
  for (const Buffer& result : function.results) {
    const Buffer& owner = views.owner(result);
    const auto [storage, is_new] = handed.try_emplace(owner, owner);
    if (is_new && !stay_on_device && !function.is_param(owner)) {
      storage->second = twin_of(owner);
      append(body,
             {Alloc{storage->second, Storage::host}, Copy{storage->second, owner}, Free{owner}});
    }
    if (result == owner) {
      results.push_back(storage->second);
      continue;
    }
    BufferInfo info = result.info();
    info.strides = views.storage_strides(result);
    const Expr offset = views.storage_offset(result, std::vector<Expr>(result.rank(), 0));
    body.push_back(View{results.emplace_back(std::move(info)), storage->second, {}, offset});
  }
  return results;
}

}  // namespace

Function plan_transfers(const Function& function, PassContext& /*context*/) {
  const Views views(function.root);
  Analyzer analyzer(function);
  TransferPlan plan;
  for (const Param& param : function.params) {
    if (!is_on_host(param)) continue;
    const std::vector<Access> accesses = collect_accesses(function.body(), views, param.buffer);
    // Copies move whole bytes, and the last byte of a packed buffer may hold more than its own.
    if (!accesses.empty() &&
        (is_packed(param.buffer.dtype()) || !is_overwritten(analyzer, param.buffer, accesses))) {
      plan.uploads.push_back(param.name());
    }
    if (std::any_of(accesses.begin(), accesses.end(),
                    [](const Access& access) { return access.write; })) {
      plan.downloads.push_back(param.name());
    }
  }
  Function planned = function;
  planned.transfers = std::move(plan);
  return planned;
}

Function insert_transfers(const Function& function, PassContext& context) {
  Function result = function.transfers ? function : plan_transfers(function, context);
  const TransferPlan plan = *std::exchange(result.transfers, std::nullopt);
  Body body = fetch_host_values(function.body(), function.name + "_value_kernel");
  for (const Param& param : function.params) {
    if (!is_on_host(param)) continue;
    body = use_device_copy(std::move(body), param.buffer,
                           absl::c_linear_search(plan.uploads, param.name()),
                           absl::c_linear_search(plan.downloads, param.name()));
  }
  result.results = hand_over_results(function, body);
  return result.with_body(std::move(body));
}

}  // namespace loopwright::gpu
