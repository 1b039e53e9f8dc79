#include "codegen/externs.h"

#include <fmt/core.h>

#include "ir/text.h"
#include "runtime/os/file.h"

namespace loopwright {

Externs& Externs::link_file(const std::string& path) {
  return link_source(read_file(path, kMaxProgramBytes), path);
}

Externs& Externs::link_source(std::string text, std::string name) {
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  sources_.push_back({std::move(text), std::move(name)});
  return *this;
}

Externs& Externs::add_callable(const std::string& name, Callable callable) {
  callables_[name] = std::move(callable);
  return *this;
}

void Externs::check_arguments(const std::string& name, std::span<const Scalar> arguments,
                              std::initializer_list<bool> is_pointer) {
  if (arguments.size() != is_pointer.size()) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("the extern function \"{}\" takes {} arguments, and the program gives it {}",
                    name, is_pointer.size(), arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_pointer.begin()[i] == (arguments[i].dtype() == DType::handle)) continue;
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format(
            "argument {} of the extern function \"{}\" must be a {}, and the program gives it {}",
            i + 1, name, is_pointer.begin()[i] ? "pointer" : "number",
            to_string(arguments[i].dtype())));
  }
}

}  // namespace loopwright
