#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace loopwright {

template <class Signature>
class Callback;

/// A parameter that takes any lambda or function without copying it. It refers to its argument, so
/// it must not be kept after the call.
template <class Result, class... Args>
class Callback<Result(Args...)> {
 public:
  template <class F>
  requires std::is_invocable_r_v<Result, const F&, Args...> Callback(const F& function)
      : function_(reinterpret_cast<const void*>(std::addressof(function))),
        call_([](const void* erased, Args... args) {
          const F& called = *reinterpret_cast<F*>(const_cast<void*>(erased));
          if constexpr (std::is_void_v<Result>) {
            called(std::forward<Args>(args)...);
          } else {
            return Result(called(std::forward<Args>(args)...));
          }
        }) {}
  Callback(const Callback&) = default;
  Callback& operator=(const Callback&) = delete;

  Result operator()(Args... args) const { return call_(function_, std::forward<Args>(args)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Args...);
};

}  // namespace loopwright
