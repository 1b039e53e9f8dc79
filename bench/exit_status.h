#pragma once

#include <cstdio>
#include <exception>

namespace loopwright::bench {

/// Runs a benchmark that needs a peer or a tool, and prints the cause if it fails.
template <class Benchmark>
int exit_status(Benchmark benchmark) {
  try {
    benchmark();
    return 0;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace loopwright::bench
