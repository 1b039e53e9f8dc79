#pragma once

#include "sim/device/driver.h"

// A library that takes the place of NVIDIA's driver and runtime, with the simulator for its GPU.
//
// LOOPWRIGHT_STAND_IN describes that GPU, as "75 40 12040": its compute capability, its
// multiprocessors, and the driver's version. With LOOPWRIGHT_STAND_IN_LOG set, it tells on stderr
// of each module that it is given. It cannot run a cubin, so it refuses one after telling of it.

namespace loopwright::stand_in {

sim::Driver& simulated();
/// What cuGetProcAddress gives. Null if it has no such function.
void* driver_function(std::string_view name);

}  // namespace loopwright::stand_in
