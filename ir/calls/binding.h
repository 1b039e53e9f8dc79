#pragma once

#include <string>
#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

namespace loopwright {

/// Something that a callee takes for granted.
struct Requirement {
  Expr condition;
  /// What is wrong otherwise, as "argument X of f has the wrong shape: ...".
  std::string problem;
};

/// A call, as the caller sees it.
struct CallBinding {
  Substitution values;  ///< Of the callee's sizes and scalar parameters.
  /// Shapes and strides agree, sizes are at least 0, the callee's facts hold, and nothing overlaps
  /// a buffer that it writes. Those that plainly hold are left out.
  std::vector<Requirement> requirements;
};

/// Throws `invalid_program` if a requirement plainly fails. `views` are the caller's.
CallBinding bind_call(const FunctionCall& call, const Views& views);

/// Adds a requirement to the list, drops it or throws, as bind_call() does.
void add_requirement(std::vector<Requirement>& list, const Expr& condition,
                     Callback<std::string()> problem);

/// Bits from `begin` up to `end`, which mean nothing where `empty` holds.
struct BitSpan {
  Expr begin;
  Expr end;
  Expr empty;
};
/// Where the elements of `buffer` lie in the storage of its owner.
BitSpan span_in_storage(const Buffer& buffer, const Views& views);

}  // namespace loopwright
