#pragma once

#include "ir/function.h"

namespace loopwright {

/// What a function does with the elements that a tensor holds when it is called.
enum class ArgumentUse : uint8_t {
  ignored,         ///< It neither reads nor writes them.
  read,            ///< It may read one before writing it.
  partly_written,  ///< It reads none, and may leave some as they were.
  overwritten,
};

ArgumentUse argument_use(const Function& function, const Buffer& param);

}  // namespace loopwright
