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
/// the user's linker. CUDA also has `<name>_enqueue`, over device arrays and a stream.
std::vector<ExportedFile> export_source(const Function& function, const Target& target,
                                        const std::string& name = "",
                                        const CompileOptions& options = {},
                                        ExportedConstants constants = ExportedConstants::in_source);

/// The same for a machine with no operating system: C99 with no heap and no threads, which calls
/// only memcpy, memset and the program's math and extern functions. Its temporaries are in an arena
/// for each scope, whose size the header gives. `target` is `cpu`, with the scopes' capacities.
/// Throws Error(limit) if nothing bounds the size of a temporary.
std::vector<ExportedFile> export_freestanding(const Function& function,
                                              const Target& target = Target::cpu(),
                                              const std::string& name = "",
                                              const CompileOptions& options = {});

/// Writes `kernel` to one file, atomically, with its machine code, its linked sources and the
/// elements of its constants.
void save_kernel(const std::string& path, const Kernel& kernel);

/// The kernel that was saved. On a machine like the one that saved it, this needs no compiler; on
/// another, it is compiled again. `options` must supply the C++ callables anew. The file's code is
/// run, so load only what you would execute. Throws Error(syntax) if the file is damaged.
Kernel load_kernel(const std::string& path, CompileOptions options = {});

}  // namespace loopwright
