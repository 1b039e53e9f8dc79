#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "function.h"

// Equality up to renaming. The names of variables, buffers, blocks, kernels and functions do not
// count, nor do places in the source. What two trees use but do not declare must be the very same.
// Functions compare their constants by their elements, and calls compare their callees.

namespace loopwright {

bool structural_equal(const Expr& a, const Expr& b);
bool structural_equal(const Stmt& a, const Stmt& b);
bool structural_equal(const Function& a, const Function& b);

/// Variables and buffers from outside two trees that stand for each other. Buffers that are paired
/// here may differ in everything.
struct Correspondence {
  std::vector<std::pair<Var, Var>> vars = {};
  std::vector<std::pair<Buffer, Buffer>> buffers = {};
};

/// The first place where two trees differ.
struct Difference {
  /// As `in loop i, block "C": A[vi] + 1 versus A[vi] * 2`.
  std::string description;
  Location first;
  Location second;
};
/// The description, and the two places where they are known.
std::string to_string(const Difference& difference);

/// Nothing if the trees are equal up to renaming.
std::optional<Difference> find_difference(const Expr& a, const Expr& b,
                                          const Correspondence& given = {});
std::optional<Difference> find_difference(const Stmt& a, const Stmt& b,
                                          const Correspondence& given = {});
std::optional<Difference> find_difference(const Function& a, const Function& b);

}  // namespace loopwright
