#pragma once

#include <string>
#include <string_view>

#include "ir/function.h"
#include "ir/instructions/intrinsic.h"

namespace loopwright {

/// For inline assembly: as "{%4, %5}", and as `"r"(a[0]), "r"(a[1])`.
std::string operand_list(int first, int count);
std::string register_list(std::string_view constraint, char array, int first, int count);

/// The function that CUDA calls for a row that has a text, with the intrinsic's arguments in order.
std::string cuda_function(const IntrinsicInfo& intrinsic);
/// Its definition, which is emitted once, before the kernels. Empty if CUDA has it built in.
std::string cuda_definition(const IntrinsicInfo& intrinsic);

/// Throws Error(unsupported) if `lowered` calls an instruction that `machine` lacks.
void refuse_missing_instructions(const Function& lowered, const GpuMachine& machine);

/// Whether device code can call the C function `name` with no definition of the user's.
bool is_cuda_library_function(std::string_view name);

}  // namespace loopwright
