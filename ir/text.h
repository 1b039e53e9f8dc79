#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "function.h"

// Programs as TVMScript text, which is parsed and never executed. docs/reference/formats.md has the
// grammar.

namespace loopwright {

/// Longer program text or JSON is refused.
inline constexpr size_t kMaxProgramBytes = size_t{64} << 20;

/// One line, for messages and tests, as "A[i, j + 1] * T.float32(2.0)". Variables and buffers show
/// their own names, even where two share one.
std::string to_string(const Expr& expr);
/// As "A[i, 0:16]".
std::string to_string(const Region& region);

/// A statement's lines, with what it uses from outside left undeclared.
std::string to_text(const Stmt& stmt);
/// Text that reads back as an equal function. A name that clashes with another, or is no Python
/// identifier, is changed. A function that calls others comes as a module with them.
std::string to_text(const Function& function);
std::string to_text(const Module& module);

/// Reads and verifies every `@T.prim_func` of `text`, in any of TVMScript's spellings; other Python
/// around them is skipped. Errors give their place in `file`. Throws if there is no function.
Module parse_module(std::string_view text, std::string file = "<text>");
/// The same, for text with one function, or several of which find_function() picks one.
Function parse_function(std::string_view text, std::string file = "<text>");
/// Reads an expression over the given variables and buffers, found by name. Nothing is folded.
Expr parse_expr(std::string_view text, std::span<const Var> vars = {},
                std::span<const Buffer> buffers = {});

/// Reads a file of text or JSON, whichever it holds; "-" is standard input.
Module load_module(const std::string& path);
Function load_function(const std::string& path);

/// The function called `name`. With no name, "main", or else the only one that no other calls.
/// Throws if there is none.
const Function& find_function(const Module& module, std::string_view name = {});
Function find_function(Module&& module, std::string_view name = {});

}  // namespace loopwright
