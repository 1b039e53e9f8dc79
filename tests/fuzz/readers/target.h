#pragma once

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "runtime/error.h"

namespace loopwright {

/// Gives `input` to one reader. Each <name>_reader.cc defines it, and entry.cc calls it. An
/// exception that leaves it is a finding.
void try_input(std::string_view input);

/// What `read` returns, or nothing if it refuses its input. An internal error is no refusal.
template <class Read>
auto unless_refused(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::internal) throw;
    return std::nullopt;
  }
}

inline void require(bool holds, std::string_view complaint) {
  if (holds) return;
  std::fprintf(stderr, "%.*s\n", static_cast<int>(complaint.size()), complaint.data());
  std::abort();
}

}  // namespace loopwright
