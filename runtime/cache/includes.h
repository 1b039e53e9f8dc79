#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace loopwright {

/// The headers that C or CUDA text names, whether or not the preprocessor gets to them.
struct Includes {
  std::vector<std::string> angled;
  std::vector<std::string> quoted;
  /// It includes one that a macro names.
  bool computed = false;
  /// What it compiles to depends on something that no list of files shows: the time, a file that
  /// the assembler reads, or whether a file that a macro names exists.
  bool untraceable = false;

  bool none() const { return angled.empty() && quoted.empty() && !computed && !untraceable; }
};

Includes find_includes(std::string_view text);

}  // namespace loopwright
