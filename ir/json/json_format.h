#pragma once

#include <string>
#include <string_view>

#include "ir/function.h"

// What the writer and the reader of programs as JSON share.

namespace loopwright::json_format {

inline constexpr std::string_view kName = "loopwright.program";
inline constexpr int kVersion = 1;

/// The "kind" of each statement, in the order of StmtKind.
inline constexpr std::string_view kStatements[] = {"for",      "block", "if",     "store",
                                                   "evaluate", "let",   "alloc",  "free",
                                                   "view",     "copy",  "launch", "call"};

/// The only key of an object that stands for an attribute which JSON has no plain form for: a float
/// that is not finite, or a dict whose keys are out of order or look like one of these.
inline constexpr const char* kFloatKey = "$float";
inline constexpr const char* kDictKey = "$dict";

/// to_json() of a linked module, with the files of constants relative to `folder` unless that is
/// empty.
std::string document(const Module& module, const std::string& folder);

/// Tells a JSON document from Python text.
inline bool is_json(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string_view::npos && text[first] == '{';
}

}  // namespace loopwright::json_format
