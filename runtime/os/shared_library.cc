#include "runtime/os/shared_library.h"

#include <dlfcn.h>

#include <filesystem>

namespace loopwright {

SharedLibrary::SharedLibrary(const std::string& name) {
  if (void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    handle_.reset(handle, ::dlclose);
  } else {
    error_ = ::dlerror();
  }
}

void* SharedLibrary::address_of(const char* symbol) const {
  return loaded() ? ::dlsym(handle_.get(), symbol) : nullptr;
}

std::string SharedLibrary::file_of(const char* symbol) const {
  Dl_info info{};
  if (::dladdr(address_of(symbol), &info) == 0) return "";
  std::error_code error;
  return std::filesystem::canonical(info.dli_fname, error);
}

}  // namespace loopwright
