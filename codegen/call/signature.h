#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/interpreter.h"
#include "ir/sizes.h"
#include "transforms/safety/safety.h"

namespace loopwright {

/// Checks the arguments of calls, and finds their sizes. Unless it throws, it allocates nothing.
class Signature {
 public:
  /// `gpu` is the device that tensors may be on besides the CPU. `needs` explain the last facts.
  explicit Signature(const Function& function, std::optional<Device> gpu = std::nullopt,
                     std::vector<Need> needs = {});

  /// The parameters, and then the other sizes: what the entry point takes.
  const std::vector<Param>& slots() const { return slots_; }
  bool is_written(size_t param) const { return written_.at(param); }

  /// Sets `values`, one for each slot, to the tensors' addresses, the scalars and the sizes.
  void bind(ParamValues arguments, std::span<Scalar> values) const;
  /// Sets only the scalars and the sizes, from arguments of which only the kinds and ranks are
  /// checked. A size that they do not determine is left as it is.
  void solve(ParamValues arguments, std::span<Scalar> values) const;

  /// The value of an expression over the sizes and scalars.
  Scalar evaluate(const Expr& expr, std::span<const Scalar> values) const {
    return evaluate(expr, values, {});
  }
  Tensor::Shape evaluate(std::span<const Expr> extents, std::span<const Scalar> values) const;

 private:
  /// An extent. Most are a constant or a size, which a call reads off without evaluating them.
  struct Extent {
    static constexpr size_t kConstant = SIZE_MAX, kComputed = SIZE_MAX - 1;
    size_t slot = kComputed;
    int64_t constant = 0;
  };
  /// All that the usual tensor argument is held against, in one place.
  struct Expected {
    DType dtype = DType::none;  ///< That of no tensor, for a scalar.
    bool is_dense = false;
    uintptr_t misalignment = 0;
    std::vector<Extent> shape = {};
  };

  Expected expected_of(const Param& param) const;
  /// True only if check_layout() would pass.
  static bool plainly_fits(const Expected& expected, const Tensor& tensor,
                           std::span<const Scalar> values);
  /// `observed` is the value of any variable that has no slot.
  Scalar evaluate(const Expr& expr, std::span<const Scalar> values, const Scalar& observed) const;
  size_t slot_of(const Expr& var) const;
  Scalar scalar_argument(const Var& param, const ParamValue& argument) const;
  void check_type(const Buffer& param, const ParamValue& argument) const;
  void check_layout(const Buffer& param, const Tensor& tensor,
                    std::span<const Scalar> values) const;
  void check_writable(size_t written, ParamValues arguments) const;
  /// As "n = 5 (from A), m = 3 (from B)", for the variables of `expr`.
  std::string describe_values(const Expr& expr, std::span<const Scalar> values) const;
  [[noreturn]] void refuse(const std::string& param, const std::string& problem,
                           const std::string& witness = "", const std::string& help = "") const;

  Function function_;
  std::optional<Device> gpu_;
  std::vector<Need> needs_;
  std::vector<Param> slots_;
  std::vector<SizeSource> sources_;
  std::vector<size_t> source_slots_;
  std::vector<Expected> expected_;
  std::vector<bool> written_;
  std::vector<Tensor> constants_;  ///< The elements of the function's.
};

}  // namespace loopwright
