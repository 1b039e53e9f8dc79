#include "schedule/script/state.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <unordered_map>

#include "arith/region.h"
#include "ir/calls/callee.h"
#include "ir/calls/link.h"
#include "ir/equal.h"
#include "ir/module.h"
#include "ir/verify.h"
#include "runtime/interrupt.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/encoding.h"

namespace loopwright {
namespace {

bool is_handle(const Value& value) {
  return value.as<LoopRef>() != nullptr || value.as<BlockRef>() != nullptr;
}

/// As `compute_at("B", i_0)`: the primitive with the loops and blocks that it was given.
std::string describe_call(const Primitive& primitive, const Value::List& arguments) {
  std::vector<std::string> parts;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const Value& argument = arguments[at];
    const Parameter& parameter = primitive.parameters[at];
    const bool names_block =
        parameter.kind == ValueKind::block || parameter.kind == ValueKind::block_or_loop;
    if (parameter.variadic && argument.as<Value::List>() != nullptr) {
      for (const Value& item : *argument.as<Value::List>()) parts.push_back(item.describe());
    } else if (is_handle(argument) || (names_block && argument.text() != nullptr)) {
      parts.push_back(argument.describe());
    }
  }
  if (parts.empty()) return primitive.name;
  return fmt::format("{}({})", primitive.name, absl::StrJoin(parts, ", "));
}

Error in_call(const std::string& call, const Error& error, const Location& location) {
  const char* separator = error.code() == ErrorCode::refused ? " " : ": ";
  return Error(error.code(), call + separator + error.message())
      .with_witness(error.witness())
      .with_help(error.help())
      .at(location)
      .at(error.location());
}

std::string result_name(const Value& value, size_t number) {
  char letter = 'v';
  if (value.as<LoopRef>() != nullptr) letter = 'l';
  if (value.as<BlockRef>() != nullptr) letter = 'b';
  return letter + std::to_string(number);
}

/// A trace could not be replayed if a map used anything else.
void check_variables(const IndexMap& map, const Function& function) {
  const std::vector<Var> outer = outer_variables(function);
  for (const Expr& output : map.outputs()) {
    if (!output.defined() || !output.is_pure()) {
      throw bad_argument("an index map must give expressions that read no buffer");
    }
    for (const Var& var : free_vars(output)) {
      if (contains(map.inputs(), var) || contains(outer, var)) continue;
      throw bad_argument("the index map uses {}, which is no index and no size", var.name());
    }
  }
}

Value::List as_list(const Value& result) {
  if (result.as<Value::List>() != nullptr) return *result.as<Value::List>();
  return Value::List(result.is_none() ? 0 : 1, result);
}

/// What the tests of the library's own primitives see to, and nothing does for an added one.
void check_added_step(const Primitive& primitive, const Function& before, const Call& call) {
  const auto fault = [](const std::string& text) {
    return Error(ErrorCode::invalid_program, text);
  };
  // A name could stand for another block by the time that a later step takes it.
  const auto is_name = [](const Value& item) { return item.text() != nullptr; };
  const Value::List results = as_list(call.result);
  if (!is_of_kind(call.result, primitive.result) ||
      std::any_of(results.begin(), results.end(), is_name)) {
    throw fault(fmt::format("it gives {}, and declares {}", call.result.describe(),
                            to_string(primitive.result)));
  }
  const Function& after = call.function;
  const auto same_param = [](const Param& a, const Param& b) {
    return a.buffer == b.buffer && a.scalar.same_as(b.scalar);
  };
  if (after.name != before.name || after.results.size() != before.results.size() ||
      (call.layout_changes.empty() &&
       !std::equal(after.params.begin(), after.params.end(), before.params.begin(),
                   before.params.end(), same_param))) {
    throw fault("it changes the function's signature");
  }
  verify(after, Stage::scheduled);
  check_blocks(after);
}

/// The loops and blocks that a step names.
Value::List handles_among(const Primitive& primitive, const Value::List& arguments) {
  using enum ValueKind;
  if (primitive.name == "get_block") return {arguments[0]};
  Value::List handles;
  for (size_t at = 0; at < arguments.size(); ++at) {
    constexpr ValueKind kKinds[] = {loop, loops, block, blocks, block_or_loop, loop_or_blocks};
    if (!contains(kKinds, primitive.parameters[at].kind)) continue;
    for (Value& handle : as_list(arguments[at])) handles.push_back(std::move(handle));
  }
  return handles;
}

/// The input whose every reader the step redirects, if there is one.
Buffer redirected_input(const Primitive& primitive, const Value::List& arguments,
                        const Function& function) {
  if (primitive.name != "cache_read") return {};
  const TensorIntrinsics none;
  const Call call(primitive, arguments, function, none, Random(0));
  if (!call.blocks("consumer_blocks").empty()) return {};
  return call.buffer("read_buffer_index", call.block("block").back(), BufferRef::Side::read).buffer;
}

/// The result of that name, or null.
using Names = Callback<const Value*(const std::string&)>;

Value decode(const Attribute& data, Names names, const Function& function) {
  if (const std::string* name = tagged_text(data, kResultTag)) {
    const Value* found = names(*name);
    if (found == nullptr) throw bad_argument("no earlier step gives `{}`", *name);
    return *found;
  }
  if (const std::string* text = tagged_text(data, kLambdaTag)) {
    return read_lambda(python::parse_expression(*text, {}), function);
  }
  if (data.kind() != Attribute::Kind::list) return data;
  Value::List items;
  for (const Attribute& item : data.items()) items.push_back(decode(item, names, function));
  return items;
}

Arguments decode(const Step& step, Names names, const Function& function) {
  Arguments arguments;
  try {
    for (const auto& [name, data] : step.arguments) {
      arguments.named.emplace_back(name, decode(data, names, function));
    }
  } catch (const Error& error) {
    throw in_call(step.primitive, error, step.location);
  }
  if (step.decision.kind() != Attribute::Kind::none) {
    arguments.named.emplace_back("decision", step.decision);
  }
  return arguments;
}

Module with_originals(Module module) {
  if (module.functions.empty()) throw bad_argument("a schedule needs a function");
  for (Function& function : module.functions) {
    if (!function.unscheduled) function.unscheduled = std::make_shared<const Function>(function);
  }
  return module;
}

}  // namespace

ScheduleState::ScheduleState(Module module, uint64_t seed, size_t small)
    : original_(std::make_shared<const Module>(link(std::move(module)))),
      small_(small),
      drafts_(with_originals(*original_), small),
      working_(entry_of(*original_).value_or(0)),
      intrinsics_(std::make_shared<const TensorIntrinsics>()),
      random_(seed) {
  add_tensor_intrinsics(tensor_intrinsics_of(*original_));
}

ScheduleState ScheduleState::restarted() const {
  ScheduleState state(*original_, 0, small_);
  state.intrinsics_ = intrinsics_;
  state.checks_each_step_ = false;
  return state;
}

const Function& ScheduleState::function(size_t at) const {
  const Draft& draft = drafts_.open(at);
  assembled_.module.functions.resize(drafts_.size());
  assembled_.versions.resize(drafts_.size());
  if (std::exchange(assembled_.versions[at], drafts_.version(at)) != drafts_.version(at))
    assembled_.module.functions[at] = draft.whole();
  return assembled_.module.functions[at];
}

const Module& ScheduleState::module() const {
  for (size_t at = 0; at < drafts_.size(); ++at) function(at);
  return assembled_.module;
}

std::shared_ptr<const Function> ScheduleState::around(const Value& handle) const {
  Draft& draft = drafts_.open(working_);
  if (!handle.is_none()) draft.show({&handle, 1});
  return draft.shown();
}

bool ScheduleState::is_named_alone(const BlockRef& block) const {
  const std::shared_ptr<const Function> shown = around(block);
  if (drafts_.draft(working_).hides(block.name())) return false;
  try {
    return !find_path(*shown, block.name()).empty();
  } catch (const Error&) {
    return false;
  }
}

void ScheduleState::add_tensor_intrinsics(const TensorIntrinsics& intrinsics) {
  TensorIntrinsics all = *intrinsics_;
  for (const auto& [name, intrinsic] : intrinsics) {
    // Earlier steps may have used the name, and must replay as they ran.
    const auto [known, added] = all.emplace(name, intrinsic);
    if (added || (structural_equal(known->second.description, intrinsic.description) &&
                  structural_equal(known->second.implementation, intrinsic.implementation))) {
      continue;
    }
    throw bad_argument("the schedule already has another intrinsic named \"{}\"", name);
  }
  intrinsics_ = std::make_shared<const TensorIntrinsics>(std::move(all));
}

Value ScheduleState::apply(std::string_view name, Arguments arguments, const Location& location) {
  const Primitive* primitive = nullptr;
  Value::List values;
  try {
    primitive = &find_primitive(name);
    values = bind_arguments(*primitive, std::move(arguments));
    require_declared_kinds(*primitive, values);
    return run(*primitive, values, location);
  } catch (Error& error) {
    if (primitive == nullptr) throw error.at(location);
    throw in_call(describe_call(*primitive, values), error, location);
  }
}

Call ScheduleState::call_on_excerpt(const Primitive& primitive, const Value::List& arguments,
                                    size_t target) {
  Draft& draft = drafts_.open(target);
  Value::List handles;
  // Nothing tells what an added primitive looks at.
  if (!primitive.built_in || primitive.looks_far) {
    draft.show_whole();
  } else if (!draft.is_small()) {
    handles = handles_among(primitive, arguments);
    draft.show(handles);
    // The error lists the blocks that there are.
    if (!std::ranges::all_of(handles, [&](const Value& handle) {
          return handle.as<LoopRef>() != nullptr || draft.holds(handle);
        })) {
      draft.show_whole();
    } else if (const Buffer input = redirected_input(primitive, arguments, *draft.shown());
               input.defined()) {
      draft.show(handles, input);
    }
  }
  for (const Value& argument : arguments) {
    if (const IndexMap* map = argument.as<IndexMap>()) check_variables(*map, *draft.shown());
  }
  for (bool is_first = true;; is_first = false) {
    Call call(primitive, arguments, *draft.shown(), *intrinsics_, random_);
    primitive.run(call);
    if (draft.can_take(call.function)) return call;
    is_first ? draft.show_more(handles, call.function) : draft.show_whole();
  }
}

Value ScheduleState::run(const Primitive& primitive, const Value::List& arguments,
                         const Location& location) {
  check_interrupt();
  const size_t target = function_for(primitive, arguments);
  Call call = call_on_excerpt(primitive, arguments, target);
  const std::shared_ptr<const Function> shown = drafts_.draft(target).shown();
  const Function& before = *shown;
  if (!primitive.built_in) check_added_step(primitive, before, call);
  LoopCheck check = loop_check_;
  check.kinds_proved = primitive.built_in;
  if (auto broken =
          checks_each_step_ ? find_broken_loop(before, call.function, check) : std::nullopt) {
    if (breaks_ == nullptr) throw broken->refusal;
    breaks_->push_back(
        {broken->name, in_call(describe_call(primitive, arguments), broken->refusal, location)});
  }
  std::optional<ModuleDraft> changed;
  if (!primitive.built_in || !call.function.root.same_as(before.root) ||
      !is_same_function(call.function, before)) {
    changed.emplace(drafts_).take(std::move(call.function), std::move(call.layout_changes));
  }

  // The step is accepted. The queries that encode() may add cannot fail.
  Step step{.primitive = primitive.name, .decision = call.decision, .location = location};
  step.arguments.reserve(arguments.size());
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string_view name = primitive.parameters[at].name;
    if (name == "decision" || arguments[at].is_none()) continue;
    step.arguments.push_back({std::string(name), encode(arguments[at], before)});
  }
  Value result = adopt(call.result, step.results);
  steps_.add(std::move(step));
  const bool has_changed = changed.has_value();
  if (has_changed) drafts_ = *std::move(changed);
  random_ = call.random;
  loop_check_.kinds_proved = loop_check_.kinds_proved && primitive.built_in;
  if (primitive.name == "work_on") working_ = target;
  if (has_changed && !assembled_.versions.empty() && drafts_.draft(target).is_small())
    function(target);
  return result;
}

void ScheduleState::check_loops_since(const ScheduleState& earlier, bool finished) const {
  LoopCheck check = loop_check_;
  check.finished = finished;
  for (const size_t at : drafts_.changed_since(earlier.drafts_)) {
    const Draft& before = earlier.drafts_.draft(at);
    const Draft& after = drafts_.draft(at);
    std::optional<BrokenLoop> broken;
    const auto is_broken = [&](const Function& old, const Function& now) {
      broken = find_broken_loop(old, now, check);
      return broken.has_value();
    };
    if (after.is_comparable(before)) {
      is_broken(*before.shown(), *after.shown());
    } else if (after.any_change(before, is_broken)) {
      // It may have been broken before.
      is_broken(before.whole(), after.whole());
    }
    if (!broken) continue;
    std::vector<BrokenLoop> breaks;
    ScheduleState again = earlier;
    again.intrinsics_ = intrinsics_;
    again.check_each_step(true);
    again.loop_check_ = check;
    again.breaks_ = &breaks;
    again.replay(steps_.from(earlier.steps_.size()), earlier.results_.size(), [](const Step&) {});
    if (breaks.empty()) throw in_call("the schedule", broken->refusal, {});
    // A step may have renamed the loop since.
    const auto last = std::find_if(breaks.rbegin(), breaks.rend(),
                                   [&](const BrokenLoop& one) { return one.name == broken->name; });
    throw(last != breaks.rend() ? *last : breaks.back()).refusal;
  }
}

void ScheduleState::replay(const Trace& trace, size_t known,
                           Callback<void(const Step&)> after_step) {
  std::unordered_map<std::string, Value> names;
  const auto result_named = [&](const std::string& name) -> const Value* {
    if (const auto found = names.find(name); found != names.end()) return &found->second;
    return known > 0 ? &results_[std::stoul(name.substr(1))] : nullptr;
  };
  for (const Step& step : trace.steps) {
    Arguments arguments = decode(step, result_named, *around({}));
    const Value::List results = as_list(apply(step.primitive, std::move(arguments), step.location));
    if (results.size() != step.results.size()) {
      throw bad_argument("{} gives {} results, and the trace expects {}", step.primitive,
                         results.size(), step.results.size())
          .at(step.location);
    }
    for (size_t at = 0; at < results.size(); ++at) names[step.results[at]] = results[at];
    after_step(step);
  }
}

Path ScheduleState::path_to(const Value& handle) const {
  Draft& draft = drafts_.open(function_holding(handle).value_or(working_));
  draft.show({&handle, 1});
  Path path = find_path(*draft.shown(), handle);
  return path.empty() ? require_path(draft.whole(), handle) : path;
}

size_t ScheduleState::position_of(const std::string& name) const {
  if (const std::optional<size_t> at = drafts_.find(name)) return *at;
  // TVM calls a lone function "main", whatever its name is.
  if (name == "main" && drafts_.size() == 1) return 0;
  const auto append = [](std::string* out, const Function& function) { *out += function.name; };
  throw bad_argument("no function is named \"{}\"", name)
      .with_help("the functions are " + absl::StrJoin(original_->functions, ", ", append));
}

std::optional<size_t> ScheduleState::function_holding(const Value& value) const {
  if (drafts_.size() == 1) return std::nullopt;
  if (const Value::List* items = value.as<Value::List>()) {
    return items->empty() ? std::nullopt : function_holding(items->front());
  }
  const BlockRef* block = value.as<BlockRef>();
  if (!is_handle(value) || (block != nullptr && !block->id())) return std::nullopt;
  return drafts_.holder_of(value, working_);
}

size_t ScheduleState::function_for(const Primitive& primitive, const Value::List& arguments) const {
  for (size_t at = 0; at < arguments.size(); ++at) {
    if (primitive.parameters[at].kind == ValueKind::function && !arguments[at].is_none())
      return position_of(*arguments[at].text());
    if (const std::optional<size_t> holder = function_holding(arguments[at])) return *holder;
  }
  return working_;
}

std::optional<size_t> ScheduleState::result_number(const Value& value) const {
  // The handle may come from a copy of this schedule, where its number meant something else.
  const auto number = [&]<class Handle>(const Handle* handle) -> std::optional<size_t> {
    if (handle == nullptr || handle->result_ >= results_.size()) return std::nullopt;
    const Handle* known = results_[handle->result_].template as<Handle>();
    return known != nullptr && *known == *handle ? std::optional(handle->result_) : std::nullopt;
  };
  if (const std::optional<size_t> loop = number(value.as<LoopRef>())) return loop;
  if (const std::optional<size_t> block = number(value.as<BlockRef>())) return block;
  return number(value.as<Sample>());
}

size_t ScheduleState::query_for(const Path& path, const std::string& function) {
  if (path.size() == 1) {
    apply("get_block", {{block_at(path).name, function}});
    return results_.size() - 1;
  }
  const Block* block = path.back().as<Block>();
  const void* identity = block != nullptr ? block->id.identity() : &loop_at(path).var.summary();
  // Listing the root again for each of its children would make a trace quadratic.
  std::shared_ptr<const Listing>& of_root = block != nullptr ? listed_blocks_ : listed_loops_;
  if (of_root != nullptr && of_root->contains(identity)) return of_root->at(identity);
  const StmtKind kind = path.back().kind();
  Path outer(path.begin(), path.end() - 1);
  while (outer.back().kind() != StmtKind::block && outer.back().kind() != kind) outer.pop_back();
  const Value parent = results_[query_for(outer, function)];
  size_t number = results_.size();
  apply(block != nullptr ? "get_child_blocks" : "get_child_loops", {{parent}});
  const auto listing = std::make_shared<Listing>();
  for (; number < results_.size(); ++number) {
    const Value& child = results_[number];
    listing->emplace(block != nullptr ? child.as<BlockRef>()->id()->identity()
                                      : &child.as<LoopRef>()->var().summary(),
                     number);
  }
  if (outer.size() == 1) of_root = listing;
  return listing->at(identity);
}

Attribute ScheduleState::encode(const Value& value, const Function& function) {
  if (const Value::List* items = value.as<Value::List>()) {
    std::vector<Attribute> encoded;
    encoded.reserve(items->size());
    for (const Value& item : *items) encoded.push_back(encode(item, function));
    return Attribute::list(std::move(encoded));
  }
  if (const IndexMap* map = value.as<IndexMap>()) {
    return tagged(kLambdaTag, lambda_text(*map, function));
  }
  std::optional<size_t> number = result_number(value);
  if (!number && !is_handle(value)) return value.attribute().value_or(Attribute());
  if (!number) {
    const BlockRef* block = value.as<BlockRef>();
    if (block != nullptr && !block->id()) return block->name();
    number = query_for(require_path(function, value), function.name);
  }
  return tagged(kResultTag, result_name(value, *number));
}

Value ScheduleState::adopt(const Value& value, std::vector<std::string>& names) {
  if (const Value::List* items = value.as<Value::List>()) {
    Value::List adopted;
    adopted.reserve(items->size());
    names.reserve(names.size() + items->size());
    for (const Value& item : *items) adopted.push_back(adopt(item, names));
    return adopted;
  }
  if (value.is_none()) return value;
  names.push_back(result_name(value, results_.size()));
  const auto keep = [&](auto handle) {
    handle.result_ = results_.size();
    return results_.add(std::move(handle));
  };
  if (const LoopRef* loop = value.as<LoopRef>()) return keep(*loop);
  if (const BlockRef* block = value.as<BlockRef>()) return keep(*block);
  return keep(*value.as<Sample>());
}

}  // namespace loopwright
