#include "codegen/cuda/device_module.h"

#include <algorithm>

#include "ir/traverse.h"
#include "runtime/machine.h"

namespace loopwright {

std::vector<int> DeviceKernel::argument_bytes() const {
  std::vector<int> bytes;
  for (const Param& param : params)
    bytes.push_back(size_of(param.buffer.defined() ? DType::handle : param.scalar.dtype()));
  bytes.insert(bytes.end(), tensor_maps.size(), kTensorMapBytes);
  if (!sites.empty()) bytes.push_back(size_of(DType::handle));
  bytes.insert(bytes.end(), sites.size(), size_of(i32));
  return bytes;
}

bool only_queues_work(const Function& lowered) {
  bool queues = true;
  const auto check = [&](const Expr& expr) {
    queues = queues && expr.op() != Op::call_extern && expr.op() != Op::load;
  };
  walk_pruned(lowered.root, [&](const Stmt& stmt) {
    const auto* alloc = stmt.as<Alloc>();
    const auto* loop = stmt.as<For>();
    queues =
        queues && stmt.kind() != StmtKind::copy && stmt.kind() != StmtKind::store &&
        (alloc == nullptr || alloc->storage == Storage::device) &&
        (loop == nullptr || loop->kind != LoopKind::parallel || stmt.contains(StmtKind::launch));
    for_each_child(
        stmt, [&](const Expr& expr) { walk(expr, check); }, [](const Body&) {});
    return queues && stmt.kind() != StmtKind::launch;
  });
  return queues;
}

Function with_params_on_device(Function function, const std::vector<bool>& on_device,
                               bool aligned) {
  for (size_t i = 0; i < on_device.size(); ++i) {
    if (!on_device[i]) continue;
    const Buffer old = function.params[i].buffer;
    BufferInfo info = old.info();
    info.scope = Scope(Scope::Role::on_device);
    if (aligned) info.alignment = std::max(info.alignment, GpuMachine::kWidestAccess);
    const Buffer moved(std::move(info));
    function.params[i] = moved;
    function.root = replace_buffer(function.root, old, moved);
    std::replace(function.results.begin(), function.results.end(), old, moved);
  }
  return function;
}

}  // namespace loopwright
