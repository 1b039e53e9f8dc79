// Kernels use a copy of each parameter that is on the host. It is made just before its first use.
// If it is only read it is freed after its last, and otherwise it is copied back at the end.

#include <algorithm>
#include <unordered_set>

#include "arith/access/coverage.h"
#include "ir/operators.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"
#include "transforms/memory/layout.h"
#include "transforms/memory/uses.h"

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

/// Puts the device's copies of parameters in their places in a body.
class CopyPlacer {
 public:
  explicit CopyPlacer(Body body)
      : body_(std::move(body)),
        users_(body_, Views(grouped(body_))),
        before_(body_.size() + 1),
        after_(body_.size()) {}

  void use_copy(const Buffer& param, bool upload, bool download) {
    const DeviceCopy copy(param, upload, download);
    const std::span<const size_t> used = users_.of(param);
    const auto first = std::find_if(used.begin(), used.end(),
                                    [&](size_t at) { return body_[at].kind() != StmtKind::view; });
    for (const size_t at : used) body_[at] = replace_buffer(body_[at], param, copy.buffer);
    // The views of it that come before its first real use wait until the copy exists.
    Body waiting;
    std::for_each(used.begin(), first,
                  [&](size_t at) { waiting.push_back(std::exchange(body_[at], {})); });
    if (first == used.end()) return;
    append(before_[*first], copy.start);
    append(before_[*first], std::move(waiting));
    Body& end = download ? before_.back() : after_[used.back()];
    end.insert(download ? end.end() : end.begin(), copy.end.begin(), copy.end.end());
  }

  Body take() {
    Body result;
    for (size_t at = 0; at < body_.size(); ++at) {
      append(result, std::move(before_[at]));
      if (body_[at].defined()) result.push_back(std::move(body_[at]));
      append(result, std::move(after_[at]));
    }
    append(result, std::move(before_.back()));
    return result;
  }

 private:
  Body body_;
  Users users_;
  std::vector<Body> before_;
  std::vector<Body> after_;
};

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
  const Users users(function.body(), views);
  TransferPlan plan;
  for (const Param& param : function.params) {
    if (!is_on_host(param)) continue;
    const std::vector<Access> accesses =
        collect_accesses(users.slice(param.buffer), views, param.buffer);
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
  const std::unordered_set<std::string> uploads(plan.uploads.begin(), plan.uploads.end());
  const std::unordered_set<std::string> downloads(plan.downloads.begin(), plan.downloads.end());
  CopyPlacer placer(fetch_host_values(function.body(), function.name + "_value_kernel"));
  for (const Param& param : function.params) {
    if (is_on_host(param))
      placer.use_copy(param.buffer, uploads.contains(param.name()),
                      downloads.contains(param.name()));
  }
  Body body = placer.take();
  result.results = hand_over_results(function, body);
  return result.with_body(std::move(body));
}

}  // namespace loopwright::gpu
