#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace loopwright {

/// The compilers that generated C is tested with: the oldest GCC, the system's, and Clang.
inline constexpr const char* kCCompilers[] = {"gcc-11", "gcc", "clang"};

/// While it lives, kernels are built with that compiler.
class UsingCompiler {
 public:
  explicit UsingCompiler(const std::string& name) {
    if (const char* value = std::getenv(kVariable)) before_ = value;
    ::setenv(kVariable, name.c_str(), 1);
  }
  ~UsingCompiler() { before_ ? ::setenv(kVariable, before_->c_str(), 1) : ::unsetenv(kVariable); }
  UsingCompiler(const UsingCompiler&) = delete;
  UsingCompiler& operator=(const UsingCompiler&) = delete;

 private:
  static constexpr const char* kVariable = "LOOPWRIGHT_CC";
  std::optional<std::string> before_;
};

}  // namespace loopwright
