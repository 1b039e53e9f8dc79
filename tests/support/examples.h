#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/os/file.h"

namespace loopwright {

/// Each part of `text` that lies between `opening` and the next `closing`.
inline std::vector<std::string> parts_between(const std::string& text, std::string_view opening,
                                              std::string_view closing) {
  std::vector<std::string> parts;
  for (size_t at = text.find(opening); at != std::string::npos; at = text.find(opening, at)) {
    at += opening.size();
    const size_t end = std::min(text.find(closing, at), text.size());
    parts.push_back(text.substr(at, end - at));
    at = end + closing.size();
  }
  return parts;
}

/// An example of docs/reference/primitives.md.
struct PrimitiveExample {
  std::string program;
  std::string steps;
  std::string after;  ///< The function that the steps make, or only its body.
};

/// The page's blocks of code are programs, or steps that apply to the last program and are followed
/// by their result.
inline std::vector<PrimitiveExample> primitive_examples() {
  const std::vector<std::string> blocks =
      parts_between(read_file("docs/reference/primitives.md"), "```python\n", "```");
  std::vector<PrimitiveExample> examples;
  std::string program;
  for (size_t at = 0; at < blocks.size(); ++at) {
    if (blocks[at].starts_with("@")) {
      program = blocks[at];
    } else {
      examples.push_back({program, blocks[at], blocks.at(at + 1)});
      ++at;
    }
  }
  return examples;
}

}  // namespace loopwright
