#include <fmt/core.h>

#include "binding.h"
#include "runtime/version.h"

NB_MODULE(_core, module) {
  using namespace loopwright::bindings;
  module.doc() = "The compiled part of loopwright.";
  module.attr("version") = fmt::format("{}.{}.{}", LOOPWRIGHT_VERSION_MAJOR,
                                       LOOPWRIGHT_VERSION_MINOR, LOOPWRIGHT_VERSION_PATCH);
  // They would blame this module for whatever a daemon thread or another library holds at exit.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const loopwright::Error& error) {
      set_python_error(error);
    }
  });
  find_main_thread();
  bind_tensors(module);
  bind_expressions(module);
  bind_programs(module);
  bind_builder(module);
  bind_analyzer(module);
  bind_targets(module);
  bind_schedules(module);
  bind_kernels(module);
  bind_models(module);
}
