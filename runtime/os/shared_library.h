#pragma once

#include <memory>
#include <string>

namespace loopwright {

/// A library loaded at run time, which stays loaded while any copy of this object lives.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  /// Loads `name` and resolves all its symbols. On failure, error() says why.
  explicit SharedLibrary(const std::string& name);

  bool loaded() const { return handle_ != nullptr; }
  const std::string& error() const { return error_; }

  /// The function `symbol` as a `Pointer`, or null if there is none.
  template <class Pointer>
  Pointer find(const char* symbol) const {
    return reinterpret_cast<Pointer>(address_of(symbol));
  }
  /// The file that defines `symbol`, with links resolved. Empty if there is none.
  std::string file_of(const char* symbol) const;

 private:
  void* address_of(const char* symbol) const;

  std::shared_ptr<void> handle_;
  std::string error_;
};

}  // namespace loopwright
