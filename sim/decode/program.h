#pragma once

// A kernel and the functions that it calls, decoded for execution.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/instructions/lanes.h"
#include "sim/ptx/ptx.h"

namespace loopwright::sim {

class Warp;

/// A piece of an instruction's work. Modifiers such as `.ftz` become steps of their own, so that
/// the plain instruction pays nothing for them.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(Warp& warp, Mask lanes) const = 0;
};

enum class Flow : uint8_t {
  next,
  branch,       ///< To `target`.
  branch_each,  ///< To `targets[value]`.
  call,         ///< Of the function whose address is `value`.
  leave,
  exit,
  meet_lanes,  ///< Waits for the lanes in `members`, which offer `value`; then runs the steps.
  meet_warp,   ///< Waits for the whole warp; then runs the steps.
  barrier,     ///< Number `value`.
  wait,        ///< Runs the steps, and waits `until`.
};

/// How an instruction depends on its inputs.
enum class Dependence : uint8_t {
  effect,       ///< It does more with them than compute its outputs.
  all,          ///< Its outputs depend on all of them.
  selection,    ///< The third chooses between the first two.
  conjunction,  ///< A false one decides alone.
  disjunction,  ///< A true one decides alone.
};

/// Bytes of a call's part of the stack.
struct FrameBytes {
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct BarrierUse {
  enum class Reduction : uint8_t { none, count, all, any };

  std::optional<Slot> threads;  ///< Absent for the whole block.
  bool waits = true;
  bool aligned = false;  ///< Whether all must arrive at the same instruction.
  Reduction reduction = Reduction::none;
  Slot vote = 0;
  Slot result = 0;
};

struct Instruction {
  std::vector<std::unique_ptr<Step>> steps;
  std::optional<Slot> guard;
  bool guard_negated = false;
  Flow flow = Flow::next;
  uint32_t target = 0;
  /// Diverged lanes run in the order of their ranks, and so meet again as early as they can.
  uint32_t rank = 0;
  Slot value = ~0;
  Slot members = ~0;
  std::vector<uint32_t> targets;
  std::vector<FrameBytes> arguments;
  std::vector<FrameBytes> results;
  BarrierUse barrier;
  /// For Flow::wait, and perhaps Flow::meet_warp. It is asked in each round until it says yes.
  std::function<bool(Warp&, Mask)> until;
  std::string_view awaited;           ///< What reports call that.
  bool moves = false;                 ///< Whether it is a `mov`.
  bool needs_no_proxy_fence = false;  ///< For its writes, before an asynchronous operation.
  Dependence dependence = Dependence::effect;
  /// If not 0, each output is the next so many bytes of the input, and depends on no others.
  uint8_t part_bytes = 0;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  Location location;
};

enum class Special : uint8_t {
  // clang-format off
  tid_x, tid_y, tid_z, ntid_x, ntid_y, ntid_z, ctaid_x, ctaid_y, ctaid_z,
  nctaid_x, nctaid_y, nctaid_z, cluster_ctaid_x, cluster_ctaid_y, cluster_ctaid_z,
  cluster_nctaid_x, cluster_nctaid_y, cluster_nctaid_z, clusterid_x, clusterid_y, clusterid_z,
  nclusterid_x, nclusterid_y, nclusterid_z, cluster_ctarank, cluster_nctarank, is_explicit_cluster,
  laneid, warpid,
  lanemask_eq, lanemask_lt, lanemask_le, lanemask_gt, lanemask_ge, dynamic_smem_size,
  envreg1, envreg2,  ///< The high and low words of the address of the grid's barrier.
  frame,  ///< The local address of the call's part of the stack.
  // clang-format on
};

struct Function {
  uint64_t address = 0;
  uint32_t entry = 0;
  Slot registers = 0;
  uint64_t frame_bytes = 0;
  std::vector<FrameBytes> parameters;
  std::vector<FrameBytes> results;
  std::vector<std::pair<Slot, Special>> specials;  ///< Registers that are filled on entry.
};

struct SharedVariable {
  std::string name;
  uint64_t address = 0;
  std::optional<uint64_t> size;  ///< Absent for the dynamic shared memory.
  bool reserved = false;         ///< The driver's own scratch space, which counts as written.
};

/// How far a kernel's synchronization can order some threads and not their neighbours.
enum class Reach : uint8_t { barriers, cluster, device };

/// What a kernel's instructions ask of the simulator. One without them pays nothing for it.
struct Demands {
  Reach reach = Reach::barriers;
  /// It has wgmma, bulk copies or addresses in a cluster. These take shared addresses of 18 bits,
  /// so its shared variables lie together as on hardware.
  bool hopper = false;
};

constexpr std::string_view kRegistersAwaited = "registers that no warp gives up";

struct Program {
  std::string name;
  Demands needs;
  uint32_t registers = 0;  ///< Of each thread at the start, if its launch bounds fix that.
  std::vector<Instruction> code;
  std::vector<Row> constants;          ///< The first is zero.
  std::vector<Function> functions;     ///< The first is the kernel.
  std::vector<FrameBytes> parameters;  ///< Their places in the parameter region.
  std::vector<SharedVariable> shared;  ///< Variable i is in slot i + 1, unless `needs.hopper`.
  uint64_t static_shared_bytes = 0;
};

}  // namespace loopwright::sim
