#include "schedule/trace.h"

#include <absl/strings/str_join.h>

#include "schedule/script/encoding.h"
#include "schedule/script/table.h"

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
  for (const auto& [name, data] : step.arguments) {
    const bool is_list = data.kind() == Attribute::Kind::list;
    const bool variadic = !primitive.parameters.empty() && primitive.parameters[0].variadic &&
                          primitive.parameters[0].name == name;
    if (variadic && is_list && !data.items().empty()) {
      arguments.insert(arguments.begin(), items_text(data));
    } else if (name == "buffer" && is_list) {
      arguments.push_back(name + "=(" + items_text(data) + ")");  // TVM insists on a tuple.
    } else {
      arguments.push_back(name + "=" + argument_text(data));
    }
  }
  if (step.decision.kind() != Attribute::Kind::none) {
    arguments.push_back("decision=" + python::to_literal(step.decision));
  }
  std::string text = absl::StrJoin(step.results, ", ");
  if (step.results.size() == 1 && primitive.returns == Primitive::Returns::list) text += ",";
  if (!text.empty()) text += " = ";
  const std::string name = step.primitive == "get_block" ? "get_sblock" : step.primitive;
  return text + "sch." + name + "(" + absl::StrJoin(arguments, ", ") + ")";
}

std::string to_text(const Trace& trace) {
  std::string text;
  for (const Step& step : trace.steps) text += to_text(step) + "\n";
  return text;
}

}  // namespace loopwright
