#pragma once

#include <string>
#include <string_view>

namespace loopwright {

/// The lines that differ, marked `-` and `+`, with two lines of context; `...` stands for others.
std::string diff_lines(std::string_view before, std::string_view after, bool colour);

}  // namespace loopwright
