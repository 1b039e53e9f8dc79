// Until here the axes of a launch count only its consumers, so the barriers and the guards are
// theirs. This adds the producer's warps after them along threadIdx.y:
//
//     start; if is_producer(): P; C   becomes   start; if y >= warps: (one thread: P) else: C
//
// It also orders what threads store to shared memory before the `wgmma` that reads it.

#include <absl/algorithm/container.h>

#include "ir/analysis/pointers.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"
#include "transforms/memory/layout.h"

namespace loopwright::gpu {
namespace {

constexpr int64_t kRegisterFile = 64 << 10;
constexpr int64_t kRegisterUnit = 8;
constexpr int64_t kMaxRegisters = 255;
constexpr int64_t kProducerRegisters = 40;
/// What a consumer is taken to need beside its arrays.
constexpr int64_t kScalarRegisters = 48;

bool is_block_barrier(const Stmt& stmt) {
  const Evaluate* call = stmt.as<Evaluate>();
  return call != nullptr && is_call_of(call->value, IntrinsicKind::barrier);
}

Stmt with_proxy_fences(const Stmt& launch) {
  if (!calls(launch, IntrinsicKind::group_product)) return launch;
  const std::vector<Buffer> rings = ring_buffers(launch);
  bool is_needed = false;
  bool has_fences = false;
  walk(launch, [&](const Stmt& stmt) {
    has_fences = has_fences || is_call_statement(stmt, "fence_proxy");
    const Evaluate* call = stmt.as<Evaluate>();
    const auto product = call != nullptr ? GroupProductCall::of(call->value) : std::nullopt;
    if (!product) return;
    for (const GroupProductCall::Factor* factor : {&product->a, &product->b})
      is_needed |= !factor->is_in_registers() && !is_among(factor->address.buffer(), rings);
  });
  if (!is_needed || has_fences) return launch;
  return rewrite({launch}, [](const Stmt& stmt) {
    return is_block_barrier(stmt) ? Body{call_statement(stmt, "fence_proxy"), stmt} : Body{stmt};
  })[0];
}

/// What each consumer gets if a whole warpgroup gives up its registers; 0 if that gains nothing.
int64_t consumer_registers(const Body& consumer, int64_t warps, const GpuMachine& machine) {
  constexpr int64_t kGroup = IntrinsicInfo::GroupProduct::kWarps;
  if (warps % kGroup != 0 || !find_intrinsic("claim_registers")->runs_on(machine)) return 0;
  int64_t needed = kScalarRegisters;
  for (const Buffer& buffer : allocated_in(grouped(consumer))) {
    if (buffer.scope().kind() == Scope::Kind::local)
      needed += storage_bytes(buffer).as_int().value_or(0) / TileLayout::kRegisterBytes;
  }
  const auto whole = [](int64_t count) { return count / kRegisterUnit * kRegisterUnit; };
  const int64_t at_launch = whole(kRegisterFile / kWarpSize / (warps + kGroup));
  if (at_launch >= std::min(needed, kMaxRegisters) || at_launch <= kProducerRegisters) return 0;
  return whole(at_launch + (at_launch - kProducerRegisters) * kGroup / warps);
}

Stmt with_producer(const Stmt& stmt, const GpuMachine& machine) {
  Launch launch = *stmt.as<Launch>();
  const auto branch = absl::c_find_if(launch.body, [](const Stmt& one) {
    const If* test = one.as<If>();
    return test != nullptr && test->condition.op() == Op::intrinsic &&
           test->condition.name() == "is_producer";
  });
  const std::optional<int64_t> warps = extent_of(launch.axes, Thread::thread_y).as_int();
  if (branch == launch.body.end() || !warps) return stmt;
  Body consumer = rewrite({branch + 1, launch.body.end()}, [&](const Stmt& one) {
    return Body{is_block_barrier(one) ? call_statement(one, "sync_consumers", {*warps * kWarpSize})
                                      : one};
  });
  const int64_t registers = consumer_registers(consumer, *warps, machine);

  const auto is_down = [](const LaunchAxis& axis) { return axis.thread == Thread::thread_y; };
  if (absl::c_none_of(launch.axes, is_down))
    launch.axes.push_back({Thread::thread_y, Var("warp"), 1});
  LaunchAxis& down = *absl::c_find_if(launch.axes, is_down);
  down.extent = *warps + (registers > 0 ? IntrinsicInfo::GroupProduct::kWarps : 1);
  Body producer = {stmt.with(If{position_along(launch.axes, is_thread_axis) == *warps * kWarpSize,
                                branch->as<If>()->then_body})};
  if (!consumer.empty() && is_call_statement(consumer.back(), "sync_cluster"))
    producer.push_back(consumer.back());
  if (registers > 0) {
    producer.insert(producer.begin(),
                    call_statement(stmt, "give_up_registers", {kProducerRegisters}));
    consumer.insert(consumer.begin(), call_statement(stmt, "claim_registers", {registers}));
  }
  launch.body.erase(branch, launch.body.end());
  // What the first thread prepares, it may have been told from the others by threadIdx.x alone.
  for (Stmt& first : launch.body) {
    if (const If* test = first.as<If>(); test != nullptr && !uses(test->condition, down.var))
      first = first.with(If{test->condition && down.var == 0, test->then_body});
  }
  launch.body.push_back(
      stmt.with(If{down.var >= *warps, std::move(producer), std::move(consumer)}));
  return stmt.with(std::move(launch));
}

}  // namespace

Function separate_warps(const Function& function, PassContext& context) {
  const GpuMachine* machine = context.target.gpu_machine();
  if (machine == nullptr || !has_pointer(function.root)) return function;
  return function.with_body(rewrite(function.body(), [&](const Stmt& stmt) {
    return Body{stmt.kind() == StmtKind::launch ? with_producer(with_proxy_fences(stmt), *machine)
                                                : stmt};
  }));
}

}  // namespace loopwright::gpu
