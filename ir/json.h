#pragma once

#include <string>
#include <string_view>

#include "function.h"

// Programs as JSON, nested as they are and with named fields. docs/reference/formats.md has the
// schema.

namespace loopwright {

/// A document that reads back as an equal function. It holds the callees too.
std::string to_json(const Function& function);
std::string to_json(const Module& module);

/// Reads and verifies a document. Errors name `file` and the path to the value that is wrong.
Module module_from_json(std::string_view json, std::string file = "<json>");
/// The same, for a document with one function, or several of which find_function() picks one.
Function function_from_json(std::string_view json, std::string file = "<json>");

}  // namespace loopwright
