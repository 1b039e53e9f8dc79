#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "constant.h"
#include "stmt.h"

namespace loopwright {

/// A parameter: a buffer or a scalar.
struct Param {
  Param(Buffer tensor) : buffer(std::move(tensor)) {}
  Param(Var value) : scalar(std::move(value)) {}
  const std::string& name() const { return buffer.defined() ? buffer.name() : scalar.name(); }

  Buffer buffer;
  Var scalar;
};

/// The names of the parameters that a call copies to a GPU, and back.
struct TransferPlan {
  std::vector<std::string> uploads;
  std::vector<std::string> downloads;
};

/// A whole program, at any stage from the builder to the emitter.
struct Function {
  std::string name = {};
  std::vector<Param> params = {};
  /// Index variables, each at least 0, that a call takes from its tensors' shapes and strides. One
  /// may also be a scalar parameter.
  std::vector<Var> sizes = {};
  /// Conditions on the sizes and scalars, which analyses assume and a call checks.
  std::vector<Expr> facts = {};
  /// A block named "root", with no iterators.
  Stmt root = Block{.name = "root"};
  /// What the caller receives: temporaries and views that the root's own body declares.
  std::vector<Buffer> results = {};
  Annotations annotations = {};
  /// The constants that its own body may read.
  std::vector<Constant> constants = {};
  /// What an early pass found for a late one. It can be found again from the body, so it is neither
  /// stored nor compared.
  std::optional<TransferPlan> transfers = {};
  /// What a Schedule started from. A step may hide an access that is out of bounds, so compiling
  /// judges this too. It is neither compared nor stored.
  std::shared_ptr<const Function> unscheduled = {};

  const Body& body() const { return root.as<Block>()->body; }
  /// The size, or the tensor parameter, of that name. They throw if there is none.
  const Var& size(std::string_view size_name) const;
  const Buffer& buffer(std::string_view buffer_name) const;
  /// The root keeps its annotations. Regions that it declared described the old body, and go.
  [[nodiscard]] Function with_body(Body body) const;
  bool is_param(const Buffer& buffer) const;
  /// Null if `buffer` is that of none of its constants.
  const Constant* find_constant(const Buffer& buffer) const;
  /// Whether the buffer has its storage and its values before the body runs: a parameter or a
  /// constant.
  bool is_given(const Buffer& buffer) const;
};

/// Functions that were stored or are scheduled together, and may call each other. See module.h.
struct Module {
  std::vector<Function> functions;
};

/// Values of sizes, by name.
using Sizes = std::map<std::string, int64_t>;

/// Fixes some sizes, which leave the signature. Loops and blocks keep their ids. Throws on an
/// unknown name, a negative value or a fact that the values break.
[[nodiscard]] Function specialize(const Function& function, const Sizes& sizes);

}  // namespace loopwright
