// The table of primitives, of primitive.h.

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "schedule/script/binding.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace primitives {

/// The function `declared_in_NAME` of each source primitives/NAME.cc. The build writes this list,
/// since a static library would drop a source that only registered itself.
std::vector<std::vector<Primitive> (*)()> sources();

}  // namespace primitives

namespace {

/// A trace's text must be able to spell it.
bool is_identifier(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::all_of(name.begin(), name.end(),
                     [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

/// What is wrong with that parameter of the declaration, or null.
const char* defect_of_parameter(std::span<const Parameter> parameters, size_t at) {
  const Parameter& parameter = parameters[at];
  const auto earlier = [&](const std::string& name) {
    return std::find_if(parameters.begin(), parameters.begin() + at,
                        [&](const Parameter& other) { return other.name == name; }) -
           parameters.begin();
  };
  const auto own = static_cast<ptrdiff_t>(at);
  if (!is_identifier(parameter.name)) return "is no identifier";
  if (earlier(parameter.name) != own) return "occurs twice";
  if (parameter.variadic && (at > 0 || !is_of_kind(Value::List(), parameter.kind))) {
    return "is starred, and is not a first parameter that takes a list";
  }
  if (parameter.fallback && !parameter.fallback->is_none() &&
      !is_of_kind(*parameter.fallback, parameter.kind)) {
    return "has a default of another kind";
  }
  if (!parameter.indices_from.empty() && earlier(parameter.indices_from) == own) {
    return "takes its indices from no earlier parameter";
  }
  return nullptr;
}

void check_declaration(const Primitive& primitive) {
  using enum ValueKind;
  const auto malformed = [&](std::string_view cause) {
    return bad_argument("the declaration of `{}` is malformed: {}", primitive.name, cause);
  };
  if (!primitive.run) throw malformed("it has no function to run");
  constexpr ValueKind kResults[] = {nothing, loop, loops, block, blocks, sample, samples};
  if (std::count(std::begin(kResults), std::end(kResults), primitive.result) == 0) {
    throw malformed("a result must be a loop, a block, a sample or a list of them");
  }
  for (size_t at = 0; at < primitive.parameters.size(); ++at) {
    if (const char* defect = defect_of_parameter(primitive.parameters, at))
      throw malformed(fmt::format("`{}` {}", primitive.parameters[at].name, defect));
  }
}

class PrimitiveTable {
 public:
  static PrimitiveTable& instance() {
    static PrimitiveTable table;
    return table;
  }

  void add(Primitive primitive, bool built_in) {
    check_declaration(primitive);
    primitive.built_in = built_in;
    std::vector<std::string> names = primitive.aliases;
    names.push_back(primitive.name);
    const std::lock_guard lock(mutex_);
    for (const std::string& name : names) {
      if (!is_identifier(name)) throw bad_argument("a primitive cannot be named `{}`", name);
      // A schedule file gives the last four a meaning of their own.
      if (named_.contains(name) || name == "get" || name == "seed" || name == "show" ||
          name == "print") {
        throw bad_argument("the name `{}` is taken", name);
      }
    }
    const Primitive& kept = primitives_.emplace_back(std::move(primitive));
    for (std::string& name : names) named_.emplace(std::move(name), &kept);
  }

  const Primitive* find(std::string_view name) {
    const std::lock_guard lock(mutex_);
    const auto found = named_.find(absl::string_view(name.data(), name.size()));
    return found == named_.end() ? nullptr : found->second;
  }

  std::vector<const Primitive*> all() {
    const std::lock_guard lock(mutex_);
    std::vector<const Primitive*> all;
    for (const Primitive& primitive : primitives_) all.push_back(&primitive);
    return all;
  }

 private:
  PrimitiveTable() {
    for (const auto declared : primitives::sources()) {
      for (Primitive& primitive : declared()) add(std::move(primitive), true);
    }
  }

  std::mutex mutex_;
  std::deque<Primitive> primitives_;
  absl::flat_hash_map<std::string, const Primitive*> named_;
};

}  // namespace

Parameter::Parameter(std::string_view spelling, ValueKind type)
    : name(spelling.substr(spelling.starts_with('*') ? 1 : 0)),
      kind(type),
      variadic(spelling.starts_with('*')) {}

Parameter::Parameter(std::string_view spelling, ValueKind type, Value value)
    : Parameter(spelling, type) {
  fallback = std::move(value);
}

Parameter Parameter::over(std::string_view parameter) && {
  indices_from = parameter;
  return std::move(*this);
}

std::vector<const Primitive*> all_primitives() {
  std::vector<const Primitive*> all = PrimitiveTable::instance().all();
  std::sort(all.begin(), all.end(),
            [](const Primitive* a, const Primitive* b) { return a->name < b->name; });
  return all;
}

const Primitive& find_primitive(std::string_view name) {
  if (const Primitive* found = PrimitiveTable::instance().find(name)) return *found;
  throw bad_argument("there is no primitive `{}`", name)
      .with_help("docs/reference/primitives.md lists them");
}

void add_primitive(Primitive primitive) {
  PrimitiveTable::instance().add(std::move(primitive), false);
}

}  // namespace loopwright
