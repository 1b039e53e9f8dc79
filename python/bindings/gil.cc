#include "gil.h"

#include <pthread.h>
#include <unistd.h>

namespace loopwright::bindings {
namespace {

pthread_t main_thread;

/// Does something that may ask for the GIL. At exit, Python ends a daemon thread that asks by
/// unwinding it, and our destructors would then crash the process. The thread sleeps here instead.
[[gnu::noinline]] void asking_for_gil(Callback<void()> action) {
  struct Sleeper {
    ~Sleeper() {
      while (!has_returned) ::pause();
    }
    bool has_returned = false;
  } sleeper;
  action();
  sleeper.has_returned = true;
}

}  // namespace

ReleasedGil::~ReleasedGil() {
  asking_for_gil([&] { PyEval_RestoreThread(state_); });
}

PyObject* call_method(PyObject* name, PyObject* const* arguments, size_t count,
                      PyObject* keywords) {
  PyObject* result = nullptr;
  asking_for_gil([&] { result = PyObject_VectorcallMethod(name, arguments, count, keywords); });
  return result;
}

nanobind::object call_python(nanobind::handle function,
                             std::initializer_list<PyObject*> arguments) {
  PyObject* result = nullptr;
  asking_for_gil([&] {
    result = PyObject_Vectorcall(function.ptr(), arguments.begin(), arguments.size(), nullptr);
  });
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

void find_main_thread() {
  main_thread = nanobind::cast<pthread_t>(
      nanobind::module_::import_("threading").attr("main_thread")().attr("ident"));
  ::pthread_atfork(nullptr, nullptr, [] { main_thread = ::pthread_self(); });
}

bool is_main_thread() { return ::pthread_self() == main_thread; }

void run_signal_handlers() {
  const nanobind::gil_scoped_acquire gil;
  if (gil && PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

std::shared_ptr<PyObject> share(nanobind::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (!nanobind::is_alive()) return;
            const nanobind::gil_scoped_acquire gil;
            if (gil) Py_DECREF(held);
          }};
}

}  // namespace loopwright::bindings
