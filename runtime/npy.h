#pragma once

#include <string>
#include <string_view>

#include "tensor.h"

namespace loopwright {

/// Reads NumPy's format: every version, either byte order, C or Fortran order, any rank. The result
/// is row-major. Two-byte void elements, as which NumPy saves bfloat16, are read as bfloat16.
/// Throws Error(syntax) for a damaged file and Error(unsupported) for objects, strings and the
/// like.
///
/// NumPy has no storage types, so their elements take a void byte each, and to_npy() names the type
/// in a comment. Other arrays of bytes are read as `expected`, if that is a storage type.
Tensor parse_npy(std::string_view bytes, DType expected = DType::none);
Tensor load_npy(const std::string& path, DType expected = DType::none);
/// A read-only tensor over the pages of a regular file, which must not be changed in place while it
/// lives. Only bools, packed types, and elements in Fortran order, big-endian or misaligned, are
/// copied.
Tensor map_npy(const std::string& path, DType expected = DType::none);

std::string to_npy(const Tensor& tensor);
/// Writes atomically, as write_file does.
void save_npy(const std::string& path, const Tensor& tensor);

}  // namespace loopwright
