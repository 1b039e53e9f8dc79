#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>

#include "runtime/interrupt.h"

namespace loopwright::bindings {

/// Lets other Python threads run while it lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

/// Finds the thread that Python runs signal handlers on.
void find_main_thread();
bool is_main_thread();
/// Runs the handlers of the signals that have arrived, and throws what they raise.
void run_signal_handlers();

/// Does `work`, which touches no Python object, with other threads running and Ctrl-C heeded.
///
/// The main thread takes the GIL back in mid-work, perhaps with a lock of the library held. So all
/// that takes such a lock, a simulator's above all, must first release the GIL.
template <class Work>
auto without_gil(const Work& work) {
  const ReleasedGil released;
  std::optional<Interruptible> interruptible;
  if (is_main_thread()) interruptible.emplace(run_signal_handlers);
  return work();
}

// A kernel's call runs Python through these, which are safe in a daemon thread while Python exits.

nanobind::object call_python(nanobind::handle function, std::initializer_list<PyObject*> arguments);
/// PyObject_VectorcallMethod().
PyObject* call_method(PyObject* name, PyObject* const* arguments, size_t count, PyObject* keywords);

/// A reference that any thread may drop, with or without the GIL.
std::shared_ptr<PyObject> share(nanobind::handle object);

}  // namespace loopwright::bindings
