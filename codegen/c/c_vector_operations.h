#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/source/emitter.h"
#include "codegen/source/lanes.h"

namespace loopwright {

/// The part of the C emitter that computes on vectors, with the vector types of GCC and Clang. It
/// works on code, and each vector that it is given has a power of two of lanes and fits a register.
///
/// A vector of bools is bytes of 0 or 1 as a value, and a *mask* of 0 or -1, as wide as what it
/// selects, as a condition. GCC takes short vectors of bytes apart, so lanes of one or two bytes
/// are *held* in at least 16 bytes, of which the rest may be anything.
///
/// An operation is a helper function. Where a compiler would not find the instruction, the helper
/// names it under an `#if`, beside portable code.
class CVectorOperations : public Emitter {
 protected:
  /// With `own_math`, scalars go through the polynomials of vectors, so that the two agree.
  CVectorOperations(const Function& function, int vector_bytes, bool own_math);

  Code operation(Op op, DType type, std::vector<Code> operands) override;
  std::string type_name(Type type) override;
  std::string half_conversion(DType half, bool widen) override;
  std::string math_function(std::string_view name) override {
    return "__builtin_" + std::string(name);
  }

  int vector_bytes() const { return vector_bytes_; }
  /// The bytes that one lane takes while it is computed with.
  static int working_size(DType type) { return is_half(type) ? 4 : size_of(type); }
  static int bytes_of(Type type) { return size_of(type.dtype) * type.lanes; }
  bool fits(Type type) const;
  /// The type with all the lanes that hold it.
  static Type held(Type type);
  static Type mask_type(Type type) { return {signed_type(size_of(type.dtype)), type.lanes}; }

  // ---- Arithmetic.

  /// `op`, whose class is numeric, integer, bitwise or floating, on operands of `type`.
  Code vector_operation(Op op, Type type, const std::vector<Code>& operands);
  Code splat(Type type, const Code& value);
  Code braced(Type type, const std::vector<std::string>& lanes);
  Code blend(Type type, const Code& mask, const Code& then_value, const Code& else_value);
  /// The same as `a < b ? a : b` or `a > b ? a : b`, which gives b if either is a NaN.
  Code ordered_extreme(Op op, Type type, const std::vector<Code>& operands);
  /// A shift of all lanes by one scalar.
  Code uniform_shift(Op op, Type type, const Code& value, const Code& count);
  /// A quotient or a remainder by a positive constant.
  Code divide_by(Op op, Type type, const Code& value, int64_t divisor);
  /// Adds to each int32 of `sum` the products of the parts that `a` and `b` have in that lane. The
  /// parts are int16 in both, or else bytes in both.
  Code dot_product(Type type, DType a_part, DType b_part, const Code& sum, const Code& a,
                   const Code& b);

  /// The IR's cast.
  Code convert(DType to, Type from, const Code& value);
  /// Truncates two vectors of integers to one with lanes half as wide.
  Code pack(Type from, const Code& low, const Code& high);

  // ---- Moving lanes.

  /// The given lanes of `a` and then `b`, which are both `from`. A negative one may be any.
  Code shuffle(Type from, std::vector<int> lanes, const Code& a, const Code& b);
  /// The same for any number of vectors, with as many lanes as each.
  Code pick(Type type, std::span<const Code> sources, const std::vector<int>& lanes);
  /// Some lanes of `value`: a power of two of them, from a multiple of that.
  Code part(Type from, LaneRange lanes, const Code& value);
  /// The lanes of a power of two of vectors, or scalars, each of which is `from`.
  Code join(Type from, std::span<const Code> parts);
  /// The first lanes of `value`, repeated if there are too few.
  Code resize(Type from, int lanes, const Code& value);

 private:
  /// Inline assembly with the result in %0 and the parameters after it, and when it may be used.
  struct Instruction {
    std::string condition;
    std::string text;
    std::string constraint;
    bool reads_memory = false;  ///< Its last operand may be there. Clang would put it there.
    bool accumulates = false;   ///< The result starts as the first parameter, which has no number.
  };
  /// One of AVX2 or AVX-512, whose widest operand is `widest`. It has no condition, and is left
  /// out, if no register has that size.
  static Instruction x86(Type widest, std::string text, std::string_view also = "");
  /// The same, where Clang finds the instruction in the portable code.
  static Instruction x86_for_gcc(Type widest, std::string text, std::string_view also = "");
  static Instruction neon(Type widest, std::string text, std::string_view also = "");
  /// The statements of a helper with `inputs` parameters: the first of `instructions` that may be
  /// used, or else `portable`.
  std::string first_of(const std::vector<Instruction>& instructions, Type result, int inputs,
                       const std::string& portable);
  static std::string returned(const Code& value) { return "return " + value.text + ";"; }
  /// Fills in the placeholders of a formula, which vector_math.h lists.
  std::string expand(std::string_view formula, Type type, bool brief = false);
  std::string placeholder(std::string_view word, Type type, bool brief);
  /// `compute` on each half of the lanes of the operands, which are `from`, and the results joined.
  Code in_halves(DType to, Type from, const std::vector<Code>& operands,
                 Callback<Code(Type, const std::vector<Code>&)> compute);
  /// The statements of a loop that applies the scalar `op` to each lane of the parameters.
  std::string lane_loop(Op op, Type type);

  Code integer_vectors(Op op, Type type, const std::vector<Code>& operands);
  std::string integer_source(Op op, Type type);
  std::string shift_source(Op op, Type type);
  std::string division_source(Op op, Type type);
  /// The truncated quotient, where no divisor is 0.
  Code quotient_in_floats(Type type, const std::vector<Code>& operands);

  Code float_vectors(Op op, Type type, const std::vector<Code>& operands);
  std::string float_source(Op op, Type type);
  Code multiply_add(Type type, const std::vector<Code>& operands);
  /// A function of vector_math.h. Every width, and a scalar, gives the same values.
  Code vector_math(Op op, Type type, const std::vector<Code>& operands);
  /// The helper for the formula of that name, on doubles.
  Code in_doubles(std::string_view name, Type type, bool brief, const std::vector<Code>& operands);
  /// Whether a lane of the mask is on.
  Code any_lane(Type type, const Code& mask);

  std::string conversion_source(Type to, Type from);
  std::string widening_source(Type to, Type from);
  std::string truncation_source(Type to, Type from);
  std::string to_float_source(Type to, Type from);
  std::string saturation_source(Type to, Type from);
  std::string from_half_source(Type from);
  std::string to_half_source(Type to, Type from);
  /// int64 or uint64 as doubles that round as it does to any narrower float.
  Code rounded_to_odd(Type from, const Code& value);
  Code builtin_convert(Type to, const Code& value);

  int vector_bytes_;
  bool own_math_;
  bool subtracts_floats_ = false;  ///< Or negates one, which the C compiler may turn into that.
  bool retypes_memory_ = false;    ///< Some memory has two types, so every type may alias.
  std::map<std::vector<int>, size_t> shuffles_;  ///< A number for each choice of lanes.
};

}  // namespace loopwright
