#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ir/buffer.h"
#include "ir/instructions/tile_layout.h"
#include "runtime/machine.h"

// The table of instructions. The verifier, the analyses, `tensorize`, the automatic schedules,
// lowering and the emitters know an instruction only by its row.

namespace loopwright {

/// What lowering chooses an instruction for, or must recognize it as. The rows of one kind take the
/// same arguments.
enum class IntrinsicKind : uint8_t {
  other,
  barrier,
  async_copy,
  matrix_load,
  matrix_product,
  group_product,
  tile_fetch,
  partial_store,
  bounds_check,
  stop
};

/// An operation that the back ends implement.
struct IntrinsicInfo {
  /// The rows that end an instruction which returns before its writes are done.
  struct Completion {
    std::string_view commit;  ///< Makes a group of those that this thread has started since.
    std::string_view wait;    ///< Ends all but a constant number of its latest groups.
  };

  /// What a copy or a load moves.
  struct Transfer {
    Scope::Kind from = Scope::Kind::global;
    /// A thread names one aligned piece, whose bytes are a power of two in this range.
    int least_bytes = 0;
    int most_bytes = 0;
    /// The tile that a warp loads, and the size of the elements that it can transpose.
    int rows = 0;
    int row_bytes = 0;
    int transposed_bytes = 0;

    constexpr TileLayout tile_of(DType dtype) const {
      return TileLayout::packed(dtype, rows, row_bytes / size_of(dtype));
    }
  };

  /// `c[m, n] += a[m, k] * b[n, k]`, as kHalves PTX instructions that each cover part of `n`.
  struct Product {
    static constexpr int kHalves = 2;
    TileLayout c;
    TileLayout a;
    TileLayout b;
    std::string_view ptx_types;
  };

  /// The same by the four warps of a warpgroup, which each have their own rows of `c` and `a`. It
  /// reads `b` in shared memory, and `a` there or in registers. See warpgroup_calls.h.
  struct GroupProduct {
    static constexpr int kWarps = 4;
    static constexpr int kMaxColumns = 256;
    TileLayout c;  ///< One instruction covers a row of these tiles.
    TileLayout a;
    DType b = DType::none;
    std::string_view ptx_types;
    bool can_transpose = false;  ///< Otherwise both operands must be contiguous along `k`.
    /// Its sums keep fewer bits than their type has, so it is given only short ones.
    bool is_coarse = false;
  };

  /// How CUDA spells it: as a call of `built_in`, or else of `lw_` and its name.
  struct Text {
    std::string_view built_in;
    std::string_view definition;  ///< That of a product follows from its tiles.
    bool is_template = false;     ///< The first argument, a constant, is a template argument.
  };

  std::string_view name;  ///< Stored programs hold it.
  IntrinsicKind kind = IntrinsicKind::other;
  /// One letter for each argument: `v` a value; `r`, `w` or `x` a pointer through which it reads,
  /// writes or does both. A final `*` allows any number of further values.
  std::string_view arguments;
  int threads = 1;      ///< How many threads run it together; 0 is the whole thread block.
  bool effect = false;  ///< It writes memory or synchronizes.
  /// It may report a fault. So it may be repeated, but must not run where the program would not.
  bool check = false;
  int first_capability = 0;  ///< Of the GPUs that have it.
  bool is_specific = false;  ///< Only the `a` variant of that one architecture has it.
  std::optional<Completion> completion;
  std::optional<Transfer> transfer;
  std::optional<Product> product;
  std::optional<GroupProduct> group_product;
  std::optional<Text> cuda;  ///< None if the emitters make more of it than a call.

  bool runs_on(const GpuMachine& machine) const {
    return is_specific ? machine.has_wgmma() : machine.compute_capability >= first_capability;
  }
};

/// Every row. Of those that would serve, lowering and the automatic schedules take the first.
std::span<const IntrinsicInfo> all_intrinsics();

/// Null if there is none of that name.
const IntrinsicInfo* find_intrinsic(std::string_view name);
/// The first of its kind, of which there is always one.
const IntrinsicInfo& intrinsic_for(IntrinsicKind kind);
/// The first of its kind that `machine` has. Null if there is none, or no machine.
const IntrinsicInfo* intrinsic_for(IntrinsicKind kind, const GpuMachine* machine);

/// The row that `expr` calls. Null if it is no call of an intrinsic.
const IntrinsicInfo* intrinsic_of(const Expr& expr);
bool is_call_of(const Expr& expr, IntrinsicKind kind);

/// Why a GPU does not have it, as "ldmatrix needs sm_75 or later".
std::string requirement_text(const IntrinsicInfo& intrinsic);

}  // namespace loopwright
