#pragma once

// What the search knows of `&`, `|` and `^`. Such an atom is a column like any other, so the solver
// may give it a wrong value. Facts that are linear are stated at once; the others are clauses, made
// only when a point breaks them.

#include <vector>

#include "arith/solver/model.h"
#include "arith/terms/knowledge.h"

namespace loopwright::arith {

/// What the intervals and congruences of the operands imply: how the result compares with them, and
/// that it keeps one operand's bits above and below all those that the other may have.
Condition bit_facts(Knowledge& knowledge, AtomId id);

/// The laws about two atoms that the point breaks. Equal operands give equal results, and of `a`,
/// `b` and `a ^ b`, any two give the third. These hold at any width.
std::vector<Alternatives> broken_bit_laws(Terms& terms, const Model& model);

/// For an atom whose value at the point is wrong: while the operands keep their leading bits, down
/// to the first wrong one of the result, so does the result. For bounded operands, enough of these
/// decide every question.
Alternatives leading_bits_lemma(Terms& terms, const Model& model, AtomId id);

/// The operation of a bitwise atom.
int64_t apply_bitwise(AtomKind kind, int64_t a, int64_t b);

}  // namespace loopwright::arith
