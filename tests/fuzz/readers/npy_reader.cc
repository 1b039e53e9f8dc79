// The input is a .npy file. What is read must be saved and read back unchanged.

#include "runtime/npy.h"
#include "target.h"

namespace loopwright {

void try_input(std::string_view input) {
  const auto tensor = unless_refused([&] { return parse_npy(input); });
  if (!tensor) return;
  require(tensor->bytes() < input.size(), "the tensor is larger than its file");
  const std::string saved = to_npy(*tensor);
  require(to_npy(parse_npy(saved)) == saved, "the tensor changes when it is saved and read");
}

}  // namespace loopwright
