// The input is a program as text.

#include "round_trip.h"

namespace loopwright {

void try_input(std::string_view input) {
  if (const auto module = unless_refused([&] { return parse_module(input); })) {
    require_round_trips(*module);
  }
}

}  // namespace loopwright
