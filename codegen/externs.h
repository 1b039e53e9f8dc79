#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "../runtime/error.h"
#include "../runtime/tensor.h"

namespace loopwright {

/// The definitions of the extern functions that a program calls. Those of the C library need none.
class Externs {
 public:
  /// Takes the arguments as the program typed them. The result is cast to the call's type.
  using Callable = std::function<Scalar(std::span<const Scalar> arguments)>;
  struct Source {
    std::string text;
    std::string name;
    /// CUDA with `__device__` functions, for the GPU targets; otherwise C, for the others.
    bool is_cuda() const { return name.ends_with(".cu"); }
  };

  /// Adds a file of C, or of CUDA if its name ends in ".cu". Throws Error(io) if it cannot be read.
  Externs& link_file(const std::string& path);
  Externs& link_source(std::string text, std::string name = "extern.c");

  /// Defines `name`, on the targets interp and cpu, as a C++ function or lambda whose parameters
  /// are numbers and pointers. Parallel loops call it from several threads. If it throws, the
  /// kernel's call throws the same, and its outputs hold anything.
  ///
  ///     externs.add("twice", [](const float* in, float* out, int n) { ... });
  template <class F>
  Externs& add(const std::string& name, F function) {
    return add_callable(name, adapt(name, std::function(std::move(function))));
  }
  /// The same, for a function that inspects its arguments itself.
  Externs& add_callable(const std::string& name, Callable callable);

  const std::vector<Source>& sources() const { return sources_; }
  const std::map<std::string, Callable, std::less<>>& callables() const { return callables_; }

 private:
  /// Throws unless there is one argument for each of `is_pointer`, and it agrees.
  static void check_arguments(const std::string& name, std::span<const Scalar> arguments,
                              std::initializer_list<bool> is_pointer);

  template <class T>
  static T unpack(const Scalar& argument) {
    if constexpr (std::is_pointer_v<T>) {
      return static_cast<T>(argument.as_pointer());
    } else {
      T value{};
      argument.cast(dtype_of<T>()).store(&value);
      return value;
    }
  }

  template <class T>
  static Scalar pack(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return Scalar::load(DType::handle, &value);
    } else {
      return value;
    }
  }

  template <class Result, class... Params>
  static Callable adapt(const std::string& name, std::function<Result(Params...)> function) {
    return [name, function = std::move(function)](std::span<const Scalar> arguments) {
      check_arguments(name, arguments, {std::is_pointer_v<Params>...});
      return [&]<size_t... kAt>(std::index_sequence<kAt...>) {
        if constexpr (std::is_void_v<Result>) {
          function(unpack<Params>(arguments[kAt])...);
          return Scalar();
        } else {
          return pack(function(unpack<Params>(arguments[kAt])...));
        }
      }
      (std::index_sequence_for<Params...>());
    };
  }

  std::vector<Source> sources_;
  std::map<std::string, Callable, std::less<>> callables_;
};

}  // namespace loopwright
