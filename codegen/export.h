#pragma once

#include <string>
#include <vector>

#include "compile.h"

namespace loopwright {

struct ExportedFile {
  std::string name;
  std::string text;
};

/// Where exported code keeps the elements of its constants.
enum class ExportedConstants : uint8_t {
  in_source,
  in_file,  ///< In "<name>.weights", which the C function `<name>_load(path)` maps.
};

/// Source that needs no Loopwright: "<name>.h", a plain C header that documents the function, and
/// "<name>.c" for `cpu` or "<name>.cu" for a GPU, which `cc` or `nvcc` builds alone. `name` is the
/// C function's, and by default follows the function's own. Extern functions of the CPU are left to
/// the user's linker.
std::vector<ExportedFile> export_source(const Function& function, const Target& target,
                                        const std::string& name = "",
                                        const CompileOptions& options = {},
                                        ExportedConstants constants = ExportedConstants::in_source);

/// Writes `kernel` to one file, atomically, with its machine code, its linked sources and the
/// elements of its constants.
void save_kernel(const std::string& path, const Kernel& kernel);

/// The kernel that was saved. On a machine like the one that saved it, this needs no compiler; on
/// another, it is compiled again. `options` must supply the C++ callables anew. The file's code is
/// run, so load only what you would execute. Throws Error(syntax) if the file is damaged.
Kernel load_kernel(const std::string& path, CompileOptions options = {});

}  // namespace loopwright
