#pragma once

#include <atomic>
#include <exception>

#include "callback.h"

namespace loopwright {

/// Lets a program stop what the library does on this thread, for as long as the object lives.
///
///     const auto ask = [] { if (pressed_ctrl_c) throw Stop(); };
///     const Interruptible scope(ask);
///     compile(function)(a, b);
///
/// About ten times a second, the thread calls `ask`. What that throws ends the work and comes out
/// of the library's function; it must be no Error, which the library may handle. A kernel that is
/// stopped leaves anything in its outputs. One with linked C is not stopped in mid-loop.
///
/// It uses a timer that sends this thread SIGURG.
class Interruptible {
 public:
  explicit Interruptible(Callback<void()> ask);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  struct State {
    Callback<void()> ask;
    State* outer = nullptr;
    std::exception_ptr cause = nullptr;
    std::atomic<bool> stopped = false;  ///< Threads that help with a loop read this.
  };

 private:
  mutable State state_;
};

/// A place where long work may end. It costs next to nothing unless it is time to ask.
void check_interrupt();

}  // namespace loopwright
