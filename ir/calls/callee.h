#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ir/function.h"
#include "ir/sizes.h"
#include "runtime/callback.h"

namespace loopwright {

inline constexpr int kMaxCallDepth = 100;
/// Functions that each call the next twice would otherwise take for ever to inline.
inline constexpr int64_t kMaxInlinedStatements = int64_t{1} << 22;

/// A function that is called, and what its callers need to know of it.
struct Callee {
  /// Verifies `called`, unless it is what a schedule made of the function of `earlier`.
  explicit Callee(Function called, const std::shared_ptr<const Callee>& earlier = nullptr);

  struct Use {
    bool written = false;
    /// The function depends on the strides: it takes a pointer or a strided view.
    bool needs_strides = false;
    bool operator==(const Use&) const = default;
  };

  Function function;
  std::vector<Use> uses;  ///< Of each parameter.
  std::vector<SizeSource> sources;
  int depth = 1;           ///< Of the calls from here down.
  int64_t statements = 0;  ///< Once those are inlined.
  /// What schedules started from, if this is not it. It means the same, and is easier to analyze.
  std::shared_ptr<const Callee> unscheduled;

  /// How the analyses take each parameter. arith/access/call_effects.h fills these in.
  struct Effect {
    bool reads = false;
    bool writes = false;
    bool overwrites = false;  ///< It gives each element a value, and takes none from before.
  };
  mutable std::once_flag effects_known;
  mutable std::vector<Effect> effects;
};

std::vector<Callee::Use> uses_of_params(const Function& function);

/// Whether two functions are copies of one value. It looks no deeper than their outermost
/// statements.
bool is_same_function(const Function& a, const Function& b);

/// Visits the statements that are calls.
void for_each_call(const Stmt& stmt, Callback<void(const Stmt&, const FunctionCall&)> visit);

/// Throws unless there is an argument for each parameter of `callee`.
void check_argument_count(const Function& callee, size_t count);
/// Throws unless each argument has its parameter's kind, type and rank.
void check_argument_types(const FunctionCall& call);

}  // namespace loopwright
