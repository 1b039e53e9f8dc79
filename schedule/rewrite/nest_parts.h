#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"
#include "ir/traverse.h"

// A nest of any shape, read as a list of statements that each have a perfect nest around them.

namespace loopwright {

/// Statements with no loop or block in them. They use the variables of the loops, and no iterator.
struct NestPart {
  std::vector<Stmt> loops;  ///< Those around it, outermost first.
  Expr guard = true;        ///< Reads nothing that the nest writes.
  Body init = {};
  Body body = {};
  std::vector<Var> reduced = {};  ///< If it has an init: the loops at whose start that runs.
  Stmt block = {};                ///< The innermost block that it comes from, if any.
};

/// A temporary that the nest declares, or that holds the value of one of its lets.
struct NestTemporary {
  Buffer buffer;
  size_t depth = 0;  ///< How many loops are around its declaration.
};

struct NestParts {
  std::vector<NestPart> parts;
  std::vector<NestTemporary> temporaries;
};

/// With `each_store`, every store is a part; otherwise neighbours stay together. Refuses loops that
/// are scheduled or whose ranges vary, and calls, views and copies.
NestParts parts_of_nest(const Function& function, const Stmt& loop, bool each_store);

/// A branch that stores to one element either way as one store of a choice; else `stmt` itself.
Stmt as_one_store(const Stmt& stmt);

}  // namespace loopwright
