#pragma once

#include <vector>

#include "codegen/standalone/c_interface.h"

namespace loopwright {

/// The files of export_freestanding().
std::vector<ExportedFile> export_for_bare_metal(const ExportJob& job);

}  // namespace loopwright
