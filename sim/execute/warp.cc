#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/interrupt.h"
#include "sim/execute/machine.h"

namespace loopwright::sim {
namespace {

/// The polls after which a looping path gives the other threads a turn.
constexpr uint32_t kPollsPerTurn = 32;
constexpr uint32_t kMaxCallDepth = 1024;
constexpr uint64_t kFrameAlignment = 128;

using Wait = Path::Wait;

std::shared_ptr<Frame> make_frame(const Function& function) {
  auto frame = std::make_shared<Frame>();
  frame->function = &function;
  Row unset;
  unset.fill(kUndefined);
  frame->registers.assign(static_cast<size_t>(function.registers), unset);
  return frame;
}

}  // namespace

Warp::Warp(Block& owner, uint32_t warp_index)
    : launch(owner.launch),
      block(owner),
      index(warp_index),
      constants_(launch.program.constants.data()),
      kernel_frame_(make_frame(launch.program.functions[0])) {
  const uint64_t threads = launch.shape.block.count() - thread(0);
  present_ = threads >= kLanes ? kAllLanes : lane_bit(static_cast<uint32_t>(threads)) - 1;
}

void Warp::start() {
  alive_ = present_;
  polls_ = 0;
  for (AsyncCopies& queue : copies) queue.pending.clear();
  if (launch.program.needs.hopper) {
    copies = {};
    matrix_groups = {};
    kernel_frame_->matrix_registers = {};
  }
  register_count = launch.program.registers;
  at_cluster_barrier = owes_cluster_wait = 0;
  passed_wait.reset();
  kernel_frame_->doubts = {};
  begin_call(*kernel_frame_, present_);
  paths_ = {{kernel_frame_, kernel_frame_->function->entry, present_}};
}

void Warp::enter(Frame& frame, uint32_t pc) {
  frame_ = &frame;
  registers_ = frame.registers.data();
  site_ = pc;
}

void Warp::begin_call(Frame& frame, Mask lanes) {
  enter(frame, frame.function->entry);
  for (const auto& [slot, which] : frame.function->specials) {
    for (const uint32_t lane : Lanes{lanes}) out(slot)[lane] = special_value(which, lane);
  }
  if (frame.stack_end() == 0) return;
  for (const uint32_t lane : Lanes{lanes}) {
    Stack& stack = stacks[lane];
    stack.bytes.resize(frame.stack_end());
    stack.states.resize(frame.stack_offset);
    stack.states.resize(frame.stack_end(), kUnwritten);
  }
}

uint64_t Warp::special_value(Special which, uint32_t lane) const {
  const size_t axis = static_cast<size_t>(which) % 3;
  const LaunchShape& shape = launch.shape;
  if (which <= Special::tid_z) return shape.block.coordinates(thread(lane))[axis];
  if (which <= Special::ntid_z) return shape.block.extents[axis];
  if (which <= Special::ctaid_z) return shape.grid.coordinates(block.order.block)[axis];
  if (which <= Special::nctaid_z) return shape.grid.extents[axis];
  if (which <= Special::cluster_ctaid_z) return launch.cluster.coordinates(block.rank)[axis];
  if (which <= Special::cluster_nctaid_z) return launch.cluster.extents[axis];
  if (which <= Special::clusterid_z) {
    return shape.grid.coordinates(block.order.block)[axis] / launch.cluster.extents[axis];
  }
  if (which <= Special::nclusterid_z) return launch.clusters().extents[axis];
  const Mask below = lane_bit(lane) - 1;
  switch (which) {
    // clang-format off
    case Special::cluster_ctarank: return block.rank;
    case Special::cluster_nctarank: return launch.cluster.count();
    case Special::is_explicit_cluster: return shape.cluster != LaunchShape::kNoCluster ? 1 : 0;
    case Special::laneid: return lane;
    case Special::warpid: return index;
    case Special::lanemask_eq: return lane_bit(lane);
    case Special::lanemask_lt: return below;
    case Special::lanemask_le: return below | lane_bit(lane);
    case Special::lanemask_gt: return ~(below | lane_bit(lane));
    case Special::lanemask_ge: return ~below;
    case Special::dynamic_smem_size: return shape.dynamic_shared_bytes;
    case Special::envreg1: return shape.grid_barrier >> 32;
    case Special::envreg2: return shape.grid_barrier;
    default: return kStackBottom + frame_->stack_offset;
      // clang-format on
  }
}

std::string Warp::describe(uint32_t lane) const {
  return launch.describe_thread(block.order.block, thread(lane));
}

Error Warp::fault(std::string_view kind, uint32_t lane, std::string_view what) const {
  return Error(ErrorCode::fault, fmt::format("{} in kernel {}: {} {}", kind, launch.program.name,
                                             describe(lane), what))
      .at(launch.program.code[site_].location);
}

void Warp::note_poll() {
  ++polls_;
  block.cluster.note_poll();
}

void Warp::note_stall(const MbarrierWait& wait) {
  polls_ = kPollsPerTurn;
  failed_wait = wait;
}

bool Warp::run() {
  failed_wait.reset();
  for (Path& path : paths_) {
    if (path.wait == Wait::turn) path.wait = Wait::none;
    if (path.wait != Wait::condition) continue;
    enter(*path.frame, path.pc);
    if (!launch.program.code[path.pc].until(*this, path.lanes)) continue;
    block.cluster.note_progress();
    path.wait = Wait::none;
    ++path.pc;
  }
  bool ran = false;
  while (std::optional<Path> path = take_next_path()) {
    run_path(std::move(*path));
    ran = true;
  }
  return ran;
}

/// Removes the ready path that is furthest behind, joined with any others at its place.
std::optional<Path> Warp::take_next_path() {
  const auto progress = [&](const Path& path) {
    return std::pair(kMaxCallDepth - path.frame->depth, launch.program.code[path.pc].rank);
  };
  const Path* best = nullptr;
  for (const Path& path : paths_) {
    if (path.wait != Wait::none) continue;
    if (best == nullptr || progress(path) < progress(*best)) best = &path;
  }
  if (best == nullptr) return std::nullopt;
  Path next = *best;
  std::erase_if(paths_, [&](const Path& path) {
    const bool joins = path.wait == Wait::none && path.pc == next.pc && path.frame == next.frame;
    if (joins) next.lanes |= path.lanes;
    return joins;
  });
  return next;
}

uint32_t Warp::next_rank_in(const Frame& frame) const {
  uint32_t rank = UINT32_MAX;
  for (const Path& path : paths_) {
    if (path.wait != Wait::none || path.frame.get() != &frame) continue;
    rank = std::min(rank, launch.program.code[path.pc].rank);
  }
  return rank;
}

void Warp::run_steps(const Instruction& instruction, Mask lanes) {
  for (const std::unique_ptr<Step>& step : instruction.steps) step->run(*this, lanes);
}

void Warp::run_path(Path path) {
  enter(*path.frame, path.pc);
  const Instruction* const code = launch.program.code.data();
  const uint32_t overtaken_at = next_rank_in(*path.frame);
  do {
    const Instruction& instruction = code[path.pc];
    site_ = path.pc;
    ++counters().instructions;
    if (launch.steps % 4096 == 0) check_interrupt();
    if (++launch.steps > launch.options.step_budget) {
      throw fault("step budget exceeded", first_lane(path.lanes),
                  fmt::format("is still running after {} instructions", launch.options.step_budget))
          .with_help("if the kernel does end, raise the budget");
    }
    Mask active = path.lanes;
    if (instruction.guard) {
      active = true_lanes(in(*instruction.guard), path.lanes);
      if (instruction.guard_negated) active ^= path.lanes;
    }
    if (!doubts().empty()) doubts().follow(*this, instruction, path.lanes, active);
    if (active == 0) {
      ++path.pc;
    } else if (instruction.flow == Flow::next) {
      run_steps(instruction, active);
      ++path.pc;
    } else if (instruction.flow == Flow::branch && active == path.lanes) {
      path.pc = instruction.target;
      if (polls_ >= kPollsPerTurn && code[path.pc].rank <= instruction.rank) {
        polls_ = 0;
        path.wait = Wait::turn;
        break;
      }
    } else {
      if (active != path.lanes) paths_.push_back({path.frame, path.pc + 1, path.lanes & ~active});
      path.lanes = active;
      return transfer(std::move(path), instruction);
    }
  } while (code[path.pc].rank < overtaken_at);
  paths_.push_back(std::move(path));
}

void Warp::transfer(Path path, const Instruction& instruction) {
  switch (instruction.flow) {
    case Flow::branch:
      return paths_.push_back({std::move(path.frame), instruction.target, path.lanes});
    case Flow::branch_each:
      return branch_each(path, instruction);
    case Flow::call:
      for (Mask rest = path.lanes; rest != 0; rest &= ~path.lanes) {
        enter(*path.frame, path.pc);
        path.lanes = like_first(in(instruction.value), rest, UINT64_MAX);
        call(path, instruction, in(instruction.value)[first_lane(rest)]);
      }
      return;
    case Flow::meet_lanes:
      return meet_lanes(std::move(path), instruction);
    case Flow::meet_warp:
      return meet_warp(std::move(path), instruction);
    case Flow::barrier:
      return arrive(std::move(path), instruction);
    case Flow::wait:
      return run_and_wait(std::move(path), instruction);
    default:
      if (instruction.flow == Flow::leave && path.frame->caller != nullptr) return leave(path);
      alive_ &= ~path.lanes;
      block.cluster.note_progress();
      release_met_lanes();
  }
}

void Warp::branch_each(const Path& path, const Instruction& instruction) {
  for (Mask rest = path.lanes; rest != 0;) {
    const Mask lanes = like_first(in(instruction.value), rest, UINT32_MAX);
    const auto choice = static_cast<uint32_t>(in(instruction.value)[first_lane(rest)]);
    if (choice >= instruction.targets.size()) {
      throw fault("out of bounds", first_lane(rest),
                  fmt::format("jumps to target {} of {}", choice, instruction.targets.size()));
    }
    paths_.push_back({path.frame, instruction.targets[choice], lanes});
    rest &= ~lanes;
  }
}

void Warp::call(const Path& path, const Instruction& instruction, uint64_t address) {
  const std::vector<Function>& functions = launch.program.functions;
  const auto callee = std::find_if(functions.begin() + 1, functions.end(),
                                   [&](const Function& f) { return f.address == address; });
  if (callee == functions.end() || callee->parameters.size() != instruction.arguments.size() ||
      callee->results.size() < instruction.results.size()) {
    throw fault("invalid call", first_lane(path.lanes),
                fmt::format("calls {:#x}, which is not a function of that type", address));
  }
  const std::shared_ptr<Frame> frame = make_frame(*callee);
  frame->caller = path.frame;
  frame->call_site = path.pc;
  frame->depth = path.frame->depth + 1;
  frame->stack_offset = align_up(path.frame->stack_end(), kFrameAlignment);
  if (frame->depth > kMaxCallDepth || frame->stack_end() > kMaxStackBytes) {
    throw fault("out of bounds", first_lane(path.lanes),
                fmt::format("overflows its stack, {} calls deep", frame->depth));
  }
  begin_call(*frame, path.lanes);
  copy_parameters(instruction.arguments, *path.frame, callee->parameters, *frame, path.lanes);
  paths_.push_back({frame, callee->entry, path.lanes});
}

void Warp::leave(const Path& path) {
  const Frame& frame = *path.frame;
  copy_parameters(frame.function->results, frame, launch.program.code[frame.call_site].results,
                  *frame.caller, path.lanes);
  paths_.push_back({frame.caller, frame.call_site + 1, path.lanes});
}

void Warp::copy_parameters(const std::vector<FrameBytes>& from, const Frame& from_frame,
                           const std::vector<FrameBytes>& to, const Frame& to_frame, Mask lanes) {
  for (size_t i = 0; i < to.size(); ++i) {
    const uint64_t size = std::min(from[i].size, to[i].size);
    const uint64_t target = to_frame.stack_offset + to[i].offset;
    for (const uint32_t lane : Lanes{lanes}) {
      Stack& stack = stacks[lane];
      std::copy_n(stack.bytes.data() + from_frame.stack_offset + from[i].offset, size,
                  stack.bytes.data() + target);
      std::fill_n(stack.states.data() + target, size, kWritten);
    }
  }
}

void Warp::meet_warp(Path path, const Instruction& instruction) {
  std::erase_if(paths_, [&](const Path& other) {
    const bool joins = other.wait == Wait::warp && other.pc == path.pc && other.frame == path.frame;
    if (joins) path.lanes |= other.lanes;
    return joins;
  });
  if (path.lanes == kAllLanes) return run_and_wait(std::move(path), instruction);
  path.wait = Wait::warp;
  paths_.push_back(std::move(path));
}

void Warp::run_and_wait(Path path, const Instruction& instruction) {
  run_steps(instruction, path.lanes);
  if (instruction.until && !instruction.until(*this, path.lanes)) {
    path.wait = Wait::condition;
  } else {
    ++path.pc;
  }
  paths_.push_back(std::move(path));
}

void Warp::meet_lanes(Path path, const Instruction& instruction) {
  for (const uint32_t lane : Lanes{path.lanes}) {
    members_[lane] = static_cast<Mask>(in(instruction.members)[lane]);
    offered_[lane] = in(instruction.value)[lane];
    if (!contains(members_[lane], lane)) {
      throw fault("invalid warp barrier", lane,
                  fmt::format("is not in its own mask {:#010x}", members_[lane]));
    }
  }
  meeting_ |= path.lanes;
  path.wait = Wait::lanes;
  paths_.push_back(std::move(path));
  release_met_lanes();
}

/// Lanes meet when all living members wait with the same mask, at whichever instructions.
void Warp::release_met_lanes() {
  Mask met = 0;
  for (Mask rest = meeting_; rest != 0;) {
    const Mask members = members_[first_lane(rest)];
    Mask agreeing = 0;
    for (const uint32_t lane : Lanes{rest & members}) {
      if (members_[lane] == members) agreeing |= lane_bit(lane);
    }
    if (agreeing == (members & alive_)) met |= agreeing;
    rest &= ~agreeing;
  }
  if (met == 0) return;
  meeting_ &= ~met;
  for (size_t i = paths_.size(); i-- > 0;) {
    Path& path = paths_[i];
    const Mask staying = path.lanes & ~met;
    if (staying == path.lanes) continue;
    enter(*path.frame, path.pc);
    path.lanes &= met;
    run_steps(launch.program.code[path.pc], path.lanes);
    path.wait = Wait::none;
    ++path.pc;
    if (staying != 0) paths_.push_back({path.frame, path.pc - 1, staying, Wait::lanes});
  }
}

void Warp::arrive(Path path, const Instruction& instruction) {
  const Mask lanes = path.lanes;
  run_steps(instruction, lanes);
  const auto number = static_cast<uint32_t>(in(instruction.value)[first_lane(lanes)]);
  if (instruction.barrier.waits) {
    path.wait = Wait::barrier;
    path.barrier = number;
  } else {
    ++path.pc;
  }
  paths_.push_back(std::move(path));
  block.arrive(*this, lanes, number, instruction.barrier);
}

void Warp::pass_barrier(uint32_t number, uint32_t votes, uint32_t threads) {
  using Reduction = BarrierUse::Reduction;
  for (Path& path : paths_) {
    if (path.wait != Wait::barrier || path.barrier != number) continue;
    const BarrierUse& use = launch.program.code[path.pc].barrier;
    if (use.reduction != Reduction::none) {
      const bool holds = use.reduction == Reduction::all ? votes == threads : votes > 0;
      Row& result = path.frame->registers[static_cast<size_t>(use.result)];
      for (const uint32_t lane : Lanes{path.lanes}) {
        result[lane] = use.reduction == Reduction::count ? votes : uint32_t{holds};
      }
    }
    path.wait = Wait::none;
    ++path.pc;
  }
}

}  // namespace loopwright::sim
