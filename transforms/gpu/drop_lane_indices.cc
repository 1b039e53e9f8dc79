// The kernel's checks have proved that each thread uses only its own lane's part of a fragment.

#include <fmt/core.h>

#include "ir/text.h"
#include "transforms/gpu/fragment.h"
#include "transforms/gpu/group_products.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/reshape.h"

namespace loopwright::gpu {
namespace {

/// Making the kernel may undo what an instruction was chosen on: another nest may join it and widen
/// the block, and a shared buffer that each thread fills for itself becomes local.
void check_instruction(const Launch& launch, const Stmt& stmt) {
  if (threads_together(stmt) != kWarpSize) return;
  const Expr& call = stmt.as<Evaluate>()->value;
  const IntrinsicInfo& instruction = *intrinsic_of(call);
  if (!instruction.product && !instruction.transfer) return;
  const Expr width = extent_of(launch.axes, Thread::thread_x);
  if (width.as_int().value_or(1) % kWarpSize != 0) {
    throw Error(ErrorCode::refused,
                fmt::format("{} needs whole warps, but its kernel has {} threads along threadIdx.x",
                            call.name(), to_string(width)))
        .at(stmt.location())
        .with_help("keep each threadIdx.x loop of the kernel within 32 iterations");
  }
  if (!instruction.transfer) return;
  const Buffer& source = call.operand(instruction.arguments.find('r')).buffer();
  if (!source.defined() || source.scope().kind() == instruction.transfer->from) return;
  throw Error(ErrorCode::refused, fmt::format("{} reads \"{}\", which cannot stay in shared memory",
                                              instruction.name, source.name()))
      .at(stmt.location())
      .with_help("compute it at a loop where all the warps of the block fetch it together");
}

}  // namespace

Function drop_lane_indices(const Function& function, PassContext& /*context*/) {
  Body body = function.body();
  for (const Buffer& buffer : allocated_in(function.root)) {
    if (buffer.scope().role() != Scope::Role::fragment) continue;
    BufferInfo info = buffer.info();
    info.shape.erase(info.shape.begin());
    info.scope = info.scope.plain();
    body = with_leading_indices(body, buffer, Buffer(std::move(info)), {});
  }
  walk(function.root, [](const Stmt& stmt) {
    if (const Launch* launch = stmt.as<Launch>()) {
      walk(stmt, [&](const Stmt& part) { check_instruction(*launch, part); });
      check_warpgroups(stmt);
    }
  });
  return function.with_body(std::move(body));
}

}  // namespace loopwright::gpu
