#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "codegen/c/c_vector_operations.h"
#include "codegen/c/lane_facts.h"

namespace loopwright {

/// The part of the C emitter that writes the statements and expressions of vectors.
///
/// A statement is cut into pieces that fit a register and have a power of two of lanes. An operand
/// that is wider still, as under a truncation, is computed in halves.
class CVectorEmitter : public CVectorOperations {
 protected:
  using CVectorOperations::CVectorOperations;

  void statement(const Stmt& stmt) override;
  /// Finds the stores that make a transpose, an interleaving, dot products or a register tile.
  size_t statement_run(std::span<const Stmt> statements) override;
  Code expression(const Expr& expr) override;

  /// Writes a loop that copies the first lanes of one vector as a masked store. False for any
  /// other.
  bool masked_store(const For& loop);

  /// The variables that hold `var` in generated code: itself, or the pieces of a vector.
  std::vector<Var> pieces_of(const Var& var) const;

  /// Has the loads that `write` writes obey the marks of `loop`, if it has any.
  void with_prefetches_of(const For& loop, Callback<void()> write);

 private:
  /// The pieces of a statement that computes with lanes of at least `least_size` bytes.
  std::vector<LaneRange> cut(const Stmt& stmt, int lanes, int least_size = 1) const;
  Expr slice(const Expr& expr, LaneRange lanes);
  Expr slice_var(const Var& var, LaneRange lanes);
  /// A variable whose code is `code`.
  Var stand_in(Type type, Code code);
  void vector_let(const Stmt& stmt, const Let& let);
  void vector_store(const Stmt& stmt, const Store& store);
  void store_piece(const Buffer& buffer, const Expr& offset, const Expr& value);
  /// Writes the prefetches that `prefetching_` asks for, beside the loads that `value` is sure to
  /// make.
  void prefetch_for(const Expr& value);

  bool has_wide_operand(const Expr& expr) const;
  Code by_halves(const Expr& expr);
  /// Builds the vector from the scalar expression of each lane.
  Code lane_by_lane(const Expr& expr);
  Code vector_ramp(const Expr& ramp);
  Code vector_cast(const Expr& cast);
  Code vector_reinterpret(const Expr& expr);
  Code vector_arithmetic(const Expr& expr);

  // ---- Conditions.

  /// Whether `condition` is computed as a mask, and only then made bytes.
  static bool is_test(const Expr& condition);
  /// The mask of `condition`, whose lanes have `bytes` each.
  Code mask(const Expr& condition, int bytes);
  Code comparison_mask(const Expr& condition, int bytes);
  Code vector_select(const Expr& expr);
  /// For a choice that is `a < b ? a : b` or `a > b ? a : b`.
  std::optional<Code> chosen_extreme(const Expr& choice);
  /// A lazy operator as one that computes every operand in every lane, and masks the loads that
  /// might leave their buffers. Undefined if it holds something that cannot be masked.
  Expr made_eager(const Expr& lazy);
  /// The lanes of `load` where `condition` holds, and anything in the others. Zeros if `zeroed` is
  /// set.
  std::optional<Code> masked_load(const Expr& condition, const Expr& load, bool& zeroed);
  /// The same with zeros, by a loop that keeps the code small.
  std::optional<Code> masked_gather(const Expr& condition, const Expr& load);

  // ---- Memory.

  Code address(const Buffer& buffer, const Expr& offset);
  /// Up to eight bytes, as an unsigned integer.
  Code read_bytes(const Buffer& buffer, const Expr& offset, int bytes);
  Code consecutive_load(const Buffer& buffer, const Expr& offset, int lanes);
  void consecutive_store(const Buffer& buffer, const Expr& offset, Type type, const Code& value);
  /// The bytes of `count` elements, again and again until they fill `type`.
  Code repeated_load(const Buffer& buffer, const Expr& offset, int count, Type type);
  Code vector_load(const Expr& load);
  /// `on` is as for lane_offsets().
  std::optional<Code> shuffled_load(const Buffer& buffer, const Expr& index,
                                    const std::vector<int64_t>& on = {});
  Code load_by_phase(const Expr& load, const Expr& offset);
  /// For each group of the lanes, `width` elements from `base` plus its one of `firsts`.
  Code side_by_side(const Buffer& buffer, const Expr& base, const std::vector<int64_t>& firsts,
                    int width, Type type);
  /// As int32, if `expr` takes fields of a few bits from a few bytes.
  std::optional<Code> unpacked_fields(const Expr& expr);

  /// Offsets as a scalar plus int32 lanes.
  struct Steps {
    Expr base;
    Expr lanes;
  };
  std::optional<Steps> as_steps(const Buffer& buffer, const Expr& offset);
  Code gather(const Expr& load, const Expr& offset);

  // ---- Runs of statements. Each writes the first statements if they are of its kind, and returns
  // ---- how many they are.

  /// Stores that together write consecutive elements.
  struct Interleaving {
    Expr base;
    /// By offset from `base`, the lane that goes there, counting through the stores.
    std::map<int64_t, int> sources;
  };
  std::optional<Interleaving> interleaving_at(std::span<const Stmt> statements);
  size_t interleaved_stores(std::span<const Stmt> statements);
  bool reads_storage(const Expr& expr, const Buffer& buffer) const;

  /// Stores that read the columns of a square load its rows instead, and transpose them.
  size_t transposed_stores(std::span<const Stmt> statements);
  /// The load of each column, if the first statements read a square in that way.
  std::vector<Expr> square_at(std::span<const Stmt> statements);
  /// A function that transposes an array of as many vectors as they have lanes.
  std::string transpose_source(const std::string& name, Type type);

  size_t dot_updates(std::span<const Stmt> statements);
  size_t tile_updates(std::span<const Stmt> statements);
  /// Before the declaration of a tile that needs most registers, has them all given up.
  void make_room_for_tile(std::span<const Stmt> statements);
  /// Finds where the tile's sums are complete and a costly epilogue starts.
  void note_epilogues(std::span<const Stmt> statements, const Buffer& tile);
  /// The update, with a multiply-add that stays in its order and in its register.
  Stmt accumulated_in_place(const Stmt& update);
  /// Declares a variable for the value, which the C compiler cannot turn back into a load.
  Var hold(const Expr& value, const std::string& name);

  std::unordered_map<Var, std::vector<Var>> pieces_;
  std::unordered_map<Var, Code> stand_ins_;

  const For* prefetching_ = nullptr;         ///< The innermost loop that asks for prefetches.
  std::unordered_set<Buffer> taking_turns_;  ///< One prefetch serves all their loads in a loop.
  /// The sums that go through memory before each of these statements.
  std::unordered_map<const Stmt*, std::vector<Expr>> epilogues_;
};

}  // namespace loopwright
