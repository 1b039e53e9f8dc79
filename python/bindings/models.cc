// What the importers of models need beyond the builder.

#include <malloc.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "codegen/constant_work.h"
#include "runtime/cached.h"

namespace loopwright::bindings {

void bind_models(nb::module_& module) {
  module.def("separate_constant_work", [](const Function& function) {
    ConstantWork parts = without_gil([&] { return separate_constant_work(function); });
    return std::pair(std::move(parts.prepare), std::move(parts.main));
  });
  module.def("find_cached", [](const std::string& key) -> std::optional<nb::bytes> {
    const std::optional<std::string> found = find_cached(key);
    if (!found) return std::nullopt;
    return nb::bytes(found->data(), found->size());
  });
  // The compiler's trees are freed in small pieces, which glibc would keep.
  module.def("trim_memory", [] {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  });
  module.def("store_cached", [](const std::string& key, const nb::bytes& bytes) {
    store_cached(key, {bytes.c_str(), bytes.size()});
  });
}

}  // namespace loopwright::bindings
