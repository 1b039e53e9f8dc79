// The input is an MLIR module in the generic form.

#include "import/mlir/importer.h"
#include "round_trip.h"

namespace loopwright {

void try_input(std::string_view input) {
  const auto read = [&] { return mlir::import_source(mlir::Source(std::string(input), "input")); };
  if (const auto module = unless_refused(read)) require_round_trips(*module);
}

}  // namespace loopwright
