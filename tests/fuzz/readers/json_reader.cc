// The input is a program as JSON.

#include "round_trip.h"

namespace loopwright {

void try_input(std::string_view input) {
  if (const auto module = unless_refused([&] { return module_from_json(input); })) {
    require_round_trips(*module);
  }
}

}  // namespace loopwright
