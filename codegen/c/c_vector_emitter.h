#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/source/emitter.h"
#include "codegen/source/lanes.h"

namespace loopwright {

/// The part of the C emitter that writes vectors, with the vector types of GCC and Clang.
///
/// A statement is cut into pieces that fit a register and have a power of two of lanes. A vector of
/// bools is bytes of 0 or 1 as a value, and a *mask* of 0 or -1, as wide as what it selects, as a
/// condition. What the compilers have no operator for is a loop over the lanes, which they
/// vectorize where the machine allows.
class CVectorEmitter : public Emitter {
 protected:
  /// With `own_math`, scalars go through the polynomials of vectors, so that the two agree.
  CVectorEmitter(const Function& function, int vector_bytes, bool own_math);

  void statement(const Stmt& stmt) override;
  /// Stores that read the columns of a square load its rows instead, and transpose them.
  size_t statement_run(std::span<const Stmt> statements) override;
  Code expression(const Expr& expr) override;
  Code operation(Op op, DType type, std::vector<Code> operands) override;
  std::string type_name(Type type) override;
  std::string math_function(std::string_view name) override {
    return "__builtin_" + std::string(name);
  }

  /// Writes a loop that copies the first lanes of one vector as a masked store. False for any
  /// other.
  bool masked_store(const For& loop);

  /// The variables that hold `var` in generated code: itself, or the pieces of a vector.
  std::vector<Var> pieces_of(const Var& var) const;

  /// Those of the innermost loop that has any.
  std::span<const Prefetch> prefetches_;

 private:
  /// The bytes of the widest lanes that the statement computes with.
  static int widest_lane(const Stmt& stmt);
  std::vector<LaneRange> cut(const Stmt& stmt, int lanes) const;
  Expr slice(const Expr& expr, LaneRange lanes);
  Expr slice_var(const Var& var, LaneRange lanes);
  void vector_let(const Stmt& stmt, const Let& let);
  void vector_store(const Stmt& stmt, const Store& store);
  void store_piece(const Buffer& buffer, const Expr& offset, const Expr& value);

  /// Writes the prefetches that `prefetches_` asks for, beside the loads that `value` is sure to
  /// make.
  void prefetch_for(const Expr& value);

  Code vector_load(const Expr& load);
  Code vector_ramp(const Expr& ramp);
  Code vector_cast(const Expr& cast);
  Code vector_reinterpret(const Expr& expr);
  Code vector_select(const Expr& expr);
  /// For a choice by lane between a contiguous load and a pure value, if the machine can mask it.
  std::optional<Code> masked_load(const Expr& choice);
  Code vector_operation(Op op, Type type, const std::vector<Code>& operands);
  /// The mask of `condition`, whose lanes have `bytes` each.
  Code mask(const Expr& condition, int bytes);
  Code comparison_mask(const Expr& condition);
  /// Builds the vector from the scalar expression of each lane.
  Code lane_by_lane(const Expr& expr);
  /// A helper that computes `lane`, the code of one lane from a[i], b[i] and c[i], for each lane.
  Code lanewise(const std::string& name, Type result, const std::vector<Type>& params,
                const std::vector<Code>& operands, Callback<Code(std::vector<Code>)> lane);
  Code splat(Type type, const Code& value);
  Code blend(Type type, const Code& condition, const Code& then_value, const Code& else_value);
  Code convert_lanes(Type to, const Code& value);
  /// The same, for a value that is `from`.
  Code convert_lanes(Type to, DType from, const Code& value);

  /// The minimum or maximum of floats, which ignores a NaN.
  Code extreme(Op op, Type type, const std::vector<Code>& operands);
  /// The same as `a < b ? a : b` or `a > b ? a : b`, which gives b if either is a NaN.
  Code ordered_extreme(Op op, Type type, const std::vector<Code>& operands);
  /// For a choice that has one of those two forms.
  std::optional<Code> chosen_extreme(const Expr& choice);
  Code multiply_add(Type type, const std::vector<Code>& operands);
  /// A function of vector_math.h. It has one definition, on whole registers, for every width.
  Code vector_math(Op op, Type type, const Code& operand);
  /// The statements of vector_math.h, with their placeholders filled in.
  std::string math_source(Op op, Type type);

  /// Writes the first statements if they update one register tile, and returns how many they are.
  size_t tile_updates(std::span<const Stmt> statements);
  /// Declares a variable for the load, which the C compiler cannot turn back into the load.
  Var hold(const Expr& load);

  /// The load of each column, if the first statements read a square in that way.
  std::vector<Expr> square_at(std::span<const Stmt> statements);
  /// The vector of the given lanes of `a` and then `b`, which are both `from`. `stem` names that
  /// choice of lanes.
  Code shuffle(std::string_view stem, Type from, const std::vector<int>& lanes, const Code& a,
               const Code& b);
  /// The first lanes of `value`, which is `from`, repeated if there are too few.
  Code resize(Type from, int lanes, const Code& value);
  /// A function that transposes an array of as many vectors as they have lanes.
  std::string transpose_source(const std::string& name, Type type);
  /// A load at such an index, which reads each element once where the runs start with the vector.
  Code repeated_load(const Expr& load, const RepeatedLanes& index);
  Code vector_truncation(const Expr& cast);
  Code byte_product(Type type, const std::vector<Code>& operands);
  /// Like masked_load(), for any type and stride, by a loop that keeps the code small.
  std::optional<Code> masked_gather(const Expr& choice);

  int vector_bytes_;
  bool own_math_;
  bool subtracts_floats_ = false;  ///< Or negates one, which the C compiler may turn into that.
  bool retypes_memory_ = false;    ///< Some memory has two types, so every type may alias.
  std::unordered_map<Var, std::vector<Var>> pieces_;
  /// Stand-ins for some lanes of a vector variable, and their code.
  std::unordered_map<Var, Code> lane_codes_;
};

}  // namespace loopwright
