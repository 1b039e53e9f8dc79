#include "sim/decode/decoder.h"

namespace loopwright::sim {
namespace {

uint32_t label(Decoder& d, const Operand& name) {
  return d.linker.label(d.statement.scope, name.name);
}

void branch(Decoder& d) {
  d.take("uni");
  d.instruction.flow = Flow::branch;
  d.instruction.target = label(d, d.operand(0));
}

void branch_each(Decoder& d) {
  d.require_one({"idx"});
  d.take("uni");
  d.instruction.flow = Flow::branch_each;
  d.instruction.value = d.source(0);
  for (const Operand& name : d.linker.branch_targets(d.statement.scope, d.operand(1).name)) {
    d.instruction.targets.push_back(label(d, name));
  }
}

/// `call (results), callee, (arguments), prototype`, where only the callee is required.
void call(Decoder& d) {
  d.take("uni");
  size_t next = 0;
  const auto take_list = [&](std::vector<FrameBytes>& places) {
    if (next == d.count() || d.operand(next).kind != Operand::Kind::list) return;
    for (const Operand& name : d.operand(next++).items) {
      places.push_back(d.linker.call_parameter(d.statement.scope, name.name));
    }
  };
  take_list(d.instruction.results);
  const Operand& callee = d.operand(next++);
  take_list(d.instruction.arguments);
  if (next < d.count()) d.operand(next);
  if (decode_system_call(d, callee.name)) return;
  if (d.linker.find_register(d.statement.scope, callee.name)) d.linker.require_all_functions();
  d.instruction.flow = Flow::call;
  d.instruction.value = d.source(callee, Type::b64);
}

void leave(Decoder& d) {
  d.take("uni");
  d.instruction.flow = d.opcode() == "exit" ? Flow::exit : Flow::leave;
}

void trap(Decoder& d) {
  d.emit([](Warp& warp, Mask lanes) {
    throw warp.fault("assertion failed", first_lane(lanes), "executes a trap");
  });
}

void sleep(Decoder& d) {
  d.take_type();
  d.source(0);
}

void sync_lanes(Decoder& d) {
  d.require_one({"sync"});
  d.instruction.flow = Flow::meet_lanes;
  d.instruction.members = d.source(0);
  if (const Operand& mask = d.operand(0);
      mask.kind != Operand::Kind::integer || static_cast<Mask>(mask.bits) != kAllLanes) {
    d.linker.need(Reach::cluster);
  }
  d.emit([](Warp& warp, Mask lanes) {
    Timeline& timeline = warp.launch.timeline;
    BlockOrder& order = warp.block.order;
    for (Mask rest = lanes; rest != 0;) {
      const Mask group = warp.members(first_lane(rest)) & warp.present();
      if (group == warp.present()) {
        timeline.sync_warp(order, warp.index, group);
      } else {
        timeline.learn(order, warp.index, group, timeline.snapshot(order, warp.index, group));
      }
      rest &= ~group;
    }
  });
}

void barrier(Decoder& d) {
  if (d.take("warp")) return sync_lanes(d);
  if (d.take("cluster")) return decode_cluster_barrier(d);
  enum Action : uint8_t { kSync, kArrive, kReduce };
  d.take("cta");
  const size_t action = d.require_one({"sync", "arrive", "red"});
  BarrierUse& use = d.instruction.barrier;
  use.aligned = d.take("aligned") || d.opcode() == "bar";
  use.waits = action != kArrive;
  size_t next = 0;
  size_t end = d.count();
  if (action == kReduce) {
    use.reduction = static_cast<BarrierUse::Reduction>(1 + d.require_one({"popc", "and", "or"}));
    d.take_type();
    use.result = d.target(next++);
    use.vote = d.source(--end, Type::pred);
  }
  d.instruction.flow = Flow::barrier;
  d.instruction.value = d.source(next++);
  if (next < end || !use.waits) use.threads = d.source(next);
  if (use.threads) d.linker.need(Reach::cluster);
}

constexpr Opcode kControlOpcodes[] = {
    {"bra", branch}, {"brx", branch_each}, {"call", call},   {"ret", leave},       {"exit", leave},
    {"trap", trap},  {"nanosleep", sleep}, {"bar", barrier}, {"barrier", barrier},
};

}  // namespace

std::span<const Opcode> control_opcodes() { return kControlOpcodes; }

}  // namespace loopwright::sim
