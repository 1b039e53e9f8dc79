#include "codegen/reference.h"

#include "codegen/arguments.h"
#include "codegen/check/trial_search.h"
#include "ir/module.h"

namespace loopwright {
namespace {

/// About what the interpreter evaluates in the time that the C compiler takes, a few times over.
constexpr double kMaxInterpretedNodes = 3e7;

bool has_unique_store(const Function& function) {
  bool found = false;
  walk(function.root, [&](const Stmt& stmt) {
    found |= stmt.kind() == StmtKind::store && stmt.as<Store>()->mode == StoreMode::unique;
  });
  return found;
}

Trials first_trial(const Function& function, const Function& fixed, const Rounding& rounding,
                   ParamValues arguments, const Externs& externs) {
  // Both targets report an access out of bounds, so neither gives a result that rests on one.
  // Only the interpreter reports a unique store that is not.
  const bool is_compiled = rounding.nodes() > kMaxInterpretedNodes && !has_unique_store(fixed);
  const Target target = is_compiled ? Target::cpu() : Target::interp();
  Trials trials = {compile(function, target, {.externs = externs})};
  for (const Param& param : fixed.params) {
    if (param.buffer.defined())
      trials.compared.push_back({param.name(), rounding.tolerance(param.buffer)});
  }
  for (const Buffer& result : fixed.results)
    trials.compared.push_back({result.name(), rounding.tolerance(result)});
  trials.all.push_back(
      std::make_shared<const Trial>(trials.reference, clone_arguments(arguments), ""));
  return trials;
}

}  // namespace

struct Reference::State : Trials {
  double check(const Kernel& kernel, const Trial& trial) const {
    const std::vector<ParamValue> arguments = clone_arguments(trial.inputs());
    return trial.compare(compared, tensors_of(arguments, kernel.call(arguments)));
  }
};

Reference::Reference(const Function& function, ParamValues arguments, const Externs& externs) {
  const Function fixed = specialize(inline_calls(function), infer_sizes(function, arguments));
  state_ = std::make_shared<const State>(
      State{first_trial(function, fixed, Rounding(fixed), arguments, externs)});
}

Reference Reference::thorough(const Function& function, ParamValues arguments,
                              const ThoroughOptions& options) {
  const Function fixed = specialize(inline_calls(function), infer_sizes(function, arguments));
  const Rounding rounding(fixed);
  State state = {first_trial(function, fixed, rounding, arguments, options.externs)};
  add_trials(state, fixed, rounding, options.random, options.seed);
  return Reference(std::make_shared<const State>(std::move(state)));
}

const Target& Reference::target() const { return state_->reference.target(); }

size_t Reference::input_sets() const { return state_->all.size(); }

double Reference::check(const Kernel& kernel) const {
  const double greatest = state_->check(kernel, *state_->all.front());
  check_further(kernel);
  return greatest;
}

void Reference::check_further(const Kernel& kernel) const {
  for (const auto& trial : std::span(state_->all).subspan(1)) state_->check(kernel, *trial);
}

double Reference::compare(ParamValues arguments, std::span<const Tensor> results) const {
  return state_->all.front()->compare(state_->compared, tensors_of(arguments, results));
}

}  // namespace loopwright
