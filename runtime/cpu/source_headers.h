#pragma once

#include <string>
#include <vector>

namespace loopwright {

/// The files that a C or CUDA file includes, directly or not: those that the text names in any
/// branch of an `#if`, and those that the C preprocessor reads, if there is one and it takes the
/// file. A file may be listed twice.
std::vector<std::string> source_headers(const std::string& path);

}  // namespace loopwright
