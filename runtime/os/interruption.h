#pragma once

#include <cstdint>

#include "runtime/interrupt.h"

// The library's side of runtime/interrupt.h.

namespace loopwright {

/// A thread that waits uses no processor time, so no timer tells it to ask. It asks this often.
inline constexpr int kAskMilliseconds = 50;

/// Asks at once. If the answer is yes, the next check_interrupt() throws.
bool is_interrupted() noexcept;

/// That of this thread's innermost Interruptible, or null.
Interruptible::State* current_interruptible();

/// The addresses [begin, end) of machine code.
struct CodeRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};
/// The segment of a loaded library that holds `address`.
CodeRange code_around(const void* address);

/// Calls `enter`, which must do nothing but call into `code`. Once `scope` is stopped, that call is
/// abandoned at some instruction of `code`, and the result is false. So the code may hold no lock,
/// and own nothing that its caller does not know of. `scope` may be another thread's, or null.
bool run_abandonable(Interruptible::State* scope, CodeRange code, Callback<void()> enter);

}  // namespace loopwright
