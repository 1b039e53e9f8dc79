#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/cpu/c_compiler.h"

namespace loopwright {

/// A type of C, as far as a call must agree with it.
struct CType {
  enum class Kind : uint8_t { other, none, flag, character, signed_int, unsigned_int, real };
  Kind kind = Kind::other;  ///< For a pointer, that of what it points to.
  int bytes = 0;
  bool pointer = false;
};

struct CDeclaration {
  std::string text;           ///< As "double cbrt(double x)".
  bool has_prototype = true;  ///< False for a variable, and for a definition in the old style.
  CType result = {};
  std::vector<CType> params = {};
  bool variadic = false;
};

/// Those of `names` that `source` and its headers declare for the linker, with the types that the
/// compiler gives them. A function whose parameters are not declared is left out. Throws
/// Error(compile) if the source does not compile.
std::map<std::string, CDeclaration> find_c_declarations(const CSource& source,
                                                        const std::set<std::string>& names);

}  // namespace loopwright
