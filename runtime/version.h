#pragma once

// The build reads the version from here.

#define LOOPWRIGHT_VERSION_MAJOR 1
#define LOOPWRIGHT_VERSION_MINOR 0
#define LOOPWRIGHT_VERSION_PATCH 0
