#pragma once

#include <unordered_map>

#include "ir/function.h"

// Reads of temporaries that nothing may have written.

namespace loopwright::safety {

/// For a temporary, the loops that set to zero all that is read of it.
using Clearings = std::unordered_map<Buffer, Stmt>;

/// One for each temporary that is not proved to be written before it is read. Throws `refused` if
/// a read is proved to find its element unwritten, unless it only copies it to another temporary.
Clearings clearings_of(const Function& function);

/// `root` with each of them before the first use of its temporary.
Stmt with_clearings(const Stmt& root, const Clearings& clearings);

}  // namespace loopwright::safety
