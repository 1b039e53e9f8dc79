#include "schedule/trace.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "schedule/script/binding.h"
#include "schedule/script/encoding.h"

namespace loopwright {
namespace {

std::string argument_text(const Attribute& data);

std::string items_text(const Attribute& list) {
  return absl::StrJoin(list.items(), ", ", [](std::string* out, const Attribute& item) {
    *out += argument_text(item);
  });
}

std::string argument_text(const Attribute& data) {
  if (const std::string* name = tagged_text(data, kResultTag)) return *name;
  if (const std::string* lambda = tagged_text(data, kLambdaTag)) return *lambda;
  if (data.kind() == Attribute::Kind::list) return "[" + items_text(data) + "]";
  return python::to_literal(data);
}

}  // namespace

const Attribute* Step::argument(std::string_view name) const {
  for (const Annotations::Entry& entry : arguments) {
    if (entry.key == name) return &entry.value;
  }
  return nullptr;
}

std::string to_text(const Step& step) {
  const Primitive& primitive = find_primitive(step.primitive);
  std::vector<std::string> arguments;
  for (const Annotations::Entry& entry : step.arguments) {
    const auto& [name, data] = entry;
    const bool is_list = data.kind() == Attribute::Kind::list;
    const auto declared = std::find_if(primitive.parameters.begin(), primitive.parameters.end(),
                                       [&](const Parameter& one) { return one.name == entry.key; });
    const bool is_declared_list = is_list && declared != primitive.parameters.end();
    if (is_declared_list && declared->variadic && !data.items().empty()) {
      arguments.insert(arguments.begin(), items_text(data));
    } else if (is_declared_list && declared->kind == ValueKind::buffer) {
      arguments.push_back(name + "=(" + items_text(data) + ")");  // TVM insists on a tuple.
    } else {
      arguments.push_back(name + "=" + argument_text(data));
    }
  }
  if (step.decision.kind() != Attribute::Kind::none) {
    arguments.push_back("decision=" + python::to_literal(step.decision));
  }
  std::string text = absl::StrJoin(step.results, ", ");
  if (step.results.size() == 1 && is_of_kind(Value::List(), primitive.result)) text += ",";
  if (!text.empty()) text += " = ";
  const std::string& name = primitive.aliases.empty() ? primitive.name : primitive.aliases[0];
  return text + "sch." + name + "(" + absl::StrJoin(arguments, ", ") + ")";
}

std::string to_text(const Trace& trace) {
  std::string text;
  for (const Step& step : trace.steps) text += to_text(step) + "\n";
  return text;
}

}  // namespace loopwright
