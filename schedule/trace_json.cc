// to_json() and trace_from_json() of trace.h.

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "loopwright/schedule/internal/encoding.h"
#include "loopwright/schedule/trace.h"

namespace loopwright {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "loopwright-trace";
constexpr int kVersion = 1;
constexpr int kMaxDepth = 32;
/// JSON has no literal for an infinity or a NaN.
constexpr std::string_view kFloatTag = "$float";

Json encode(const Attribute& data) {
  Json json;
  switch (data.kind()) {
    case Attribute::Kind::none:
      break;
    case Attribute::Kind::flag:
      return data.as_int() != 0;
    case Attribute::Kind::integer:
      return data.as_int();
    case Attribute::Kind::real:
      if (std::isfinite(data.as_float())) return data.as_float();
      return encode(tagged(kFloatTag, fmt::format("{}", data.as_float())));
    case Attribute::Kind::string:
      return data.as_string();
    case Attribute::Kind::list:
      json = Json::array();
      for (const Attribute& item : data.items()) json.push_back(encode(item));
      break;
    case Attribute::Kind::dict:
      json = Json::object();
      for (size_t at = 0; at < data.keys().size(); ++at) {
        json[data.keys()[at]] = encode(data.items()[at]);
      }
      break;
  }
  return json;
}

Attribute decode(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return json.get<double>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  std::vector<std::string> keys;
  std::vector<Attribute> items;
  for (const auto& [key, item] : json.items()) {
    keys.push_back(key);
    items.push_back(decode(item));
  }
  if (json.is_array()) return Attribute::list(std::move(items));
  Attribute dict = Attribute::dict(std::move(keys), std::move(items));
  const std::string* number = tagged_text(dict, kFloatTag);
  return number != nullptr ? Attribute(std::strtod(number->c_str(), nullptr)) : dict;
}

Step decode_step(const Json& json, const Location& location) {
  Step step{.primitive = json.at("primitive").get<std::string>(),
            .results = json.value("results", std::vector<std::string>()),
            .decision = decode(json.value("decision", Json())),
            .location = location};
  const Json arguments = json.value("arguments", Json::object());
  for (const auto& [name, value] : arguments.items()) {
    step.arguments.push_back({name, decode(value)});
  }
  return step;
}

Trace decode_trace(std::string_view text, const Location& location) {
  const Json json = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) throw Error(ErrorCode::limit, "the trace is nested too deeply");
    return true;
  });
  if (!json.is_object() || json.value("format", "") != kFormat) {
    throw Error(ErrorCode::syntax, fmt::format("a trace needs \"format\": \"{}\"", kFormat));
  }
  if (json.at("version") != kVersion) {
    throw Error(ErrorCode::unsupported, fmt::format("the trace has version {}, and only {} is read",
                                                    json.at("version").dump(), kVersion));
  }
  Trace trace;
  for (const Json& step : json.at("steps").get_ref<const Json::array_t&>()) {
    trace.steps.push_back(decode_step(step, location));
  }
  return trace;
}

}  // namespace

std::string to_json(const Trace& trace) {
  std::string text =
      fmt::format(R"({{"format": "{}", "version": {}, "steps": [)", kFormat, kVersion);
  for (const Step& step : trace.steps) {
    Json json = {{"primitive", step.primitive}, {"arguments", Json::object()}};
    for (const auto& [name, value] : step.arguments) json["arguments"][name] = encode(value);
    if (step.decision.kind() != Attribute::Kind::none) json["decision"] = encode(step.decision);
    if (!step.results.empty()) json["results"] = step.results;
    text += &step == trace.steps.data() ? "\n  " : ",\n  ";
    text += json.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return text + "\n]}\n";
}

Trace trace_from_json(std::string_view json, const std::string& file) {
  const Location location = Location::in(file);
  try {
    return decode_trace(json, location);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw Error(ErrorCode::syntax,
                fmt::format("this is no trace: {}", cause.substr(cause.find(' ') + 1)))
        .at(location);
  } catch (Error& error) {
    throw error.at(location);
  }
}

}  // namespace loopwright
