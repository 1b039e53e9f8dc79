// to_json() and trace_from_json() of trace.h.

#include <fmt/core.h>

#include "ir/json/json_field.h"
#include "schedule/trace.h"

namespace loopwright {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "loopwright.trace";
constexpr int kVersion = 1;

Step read_step(const JsonField& json, const Location& location) {
  json.allow({"primitive", "arguments", "decision", "results"});
  Step step{.primitive = json["primitive"].string(), .location = location};
  if (const std::optional<JsonField> arguments = json.find("arguments")) {
    const Annotations named = arguments->annotations();
    step.arguments.assign(named.begin(), named.end());
  }
  if (const std::optional<JsonField> decision = json.find("decision")) {
    step.decision = decision->attribute();
  }
  if (const std::optional<JsonField> results = json.find("results")) {
    for (const JsonField& name : results->items()) step.results.push_back(name.string());
  }
  return step;
}

Trace read_trace(const JsonField& json, const Location& location) {
  if (json["format"].string() != kFormat) {
    json.fail(fmt::format(R"(a trace needs "format": "{}")", kFormat));
  }
  if (const int64_t version = json["version"].integer(); version != kVersion) {
    throw Error(ErrorCode::unsupported,
                fmt::format("the trace has version {}, and only {} is read", version, kVersion));
  }
  Trace trace;
  const JsonField steps = json["steps"];
  for (const JsonField& step : steps.items()) trace.steps.push_back(read_step(step, location));
  return trace;
}

}  // namespace

std::string to_json(const Trace& trace) {
  std::string text =
      fmt::format(R"({{"format": "{}", "version": {}, "steps": [)", kFormat, kVersion);
  for (const Step& step : trace.steps) {
    Json json = {{"primitive", step.primitive}, {"arguments", Json::object()}};
    for (const auto& [name, value] : step.arguments)
      json["arguments"][name] = attribute_to_json(value);
    if (step.decision.kind() != Attribute::Kind::none)
      json["decision"] = attribute_to_json(step.decision);
    if (!step.results.empty()) json["results"] = step.results;
    text += &step == trace.steps.data() ? "\n  " : ",\n  ";
    text += json.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return text + "\n]}\n";
}

Trace trace_from_json(std::string_view json, const std::string& file) {
  const Location location = Location::in(file);
  const nlohmann::json document = parse_json(json, location);
  try {
    return read_trace(JsonField(document), location);
  } catch (Error& error) {
    throw error.at(location);
  }
}

}  // namespace loopwright
