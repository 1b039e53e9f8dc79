#pragma once

#include <string>
#include <vector>

#include "runtime/machine.h"

// What building native code needs beside CpuMachine::host(), and throws as that does.

namespace loopwright {

/// What makes `cc` use the host's instruction set.
const std::vector<std::string>& host_c_flags();

/// Equal on machines that can run each other's native code.
const std::string& host_fingerprint();

}  // namespace loopwright
