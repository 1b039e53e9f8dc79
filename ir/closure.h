#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "function.h"

// Reading text that is part of a running Python program, whose names it may use.

namespace loopwright {

/// What a name from outside the text stands for.
using Captured = std::variant<Expr, Buffer, Constant, Function>;
using Closure = std::map<std::string, Captured>;

/// Reads and verifies every function that `text` defines, decorated or not. They may read the
/// closure's constants and call its functions, and each of its variables is a size of that name.
Module parse_definitions(std::string_view text, const Closure& closure, std::string file);

/// Reads an expression over the closure's expressions and buffers. Nothing is folded.
Expr parse_expr_in(std::string_view text, const Closure& closure);

}  // namespace loopwright
