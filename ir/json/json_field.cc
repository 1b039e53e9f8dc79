#include "ir/json/json_field.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/json/json_format.h"
#include "ir/text.h"
#include "ir/text/spelling.h"

namespace loopwright {
namespace {

// A level of the IR is an object and an array.
constexpr int kMaxDepth = 2 * (kMaxExprDepth + kMaxStmtDepth) + 16;
constexpr size_t kMaxValues = size_t{1} << 22;
constexpr size_t kMaxPathShown = 400;

/// Refuses too much before the parser allocates for it.
void check_size(std::string_view text) {
  if (text.size() > kMaxProgramBytes) {
    throw Error(ErrorCode::limit, fmt::format("the JSON is over {} MiB", kMaxProgramBytes >> 20));
  }
  int depth = 0;
  size_t commas = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ',' && ++commas >= kMaxValues) {
      throw Error(ErrorCode::limit, fmt::format("the JSON has more than {} values", kMaxValues));
    }
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxDepth) {
      throw Error(ErrorCode::limit, fmt::format("the JSON is nested more than {} deep", kMaxDepth));
    }
  }
}

Location place_of(std::string_view text, size_t byte, Location origin) {
  const std::string_view before = text.substr(0, byte == 0 ? 0 : byte - 1);
  origin.line = 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
  origin.column = static_cast<int>(before.size() - before.rfind('\n'));
  return origin;
}

/// The library's message without the code and the place that it starts with.
std::string cause_of(const nlohmann::json::exception& error) {
  const std::string_view report = error.what();
  const size_t colon = report.find(": ");
  const size_t start = colon != std::string_view::npos ? colon : report.find("] ");
  return "malformed JSON: " + std::string(report.substr(start + 2, 200));
}

}  // namespace

nlohmann::json parse_json(std::string_view text, const Location& origin) {
  try {
    check_size(text);
    return nlohmann::json::parse(text);
  } catch (Error& error) {
    error.at(origin);
    throw;
  } catch (const nlohmann::json::parse_error& error) {
    throw Error(ErrorCode::syntax, cause_of(error)).at(place_of(text, error.byte, origin));
  } catch (const nlohmann::json::exception& error) {
    throw Error(ErrorCode::syntax, cause_of(error)).at(origin);
  }
}

JsonField::JsonField(const nlohmann::json& value, const JsonField& parent, const char* key,
                     size_t index)
    : value_(&value), parent_(&parent), key_(key), index_(index) {}

std::string JsonField::path() const {
  if (parent_ == nullptr) return "";
  return parent_->path() +
         (key_ != nullptr ? fmt::format(".{}", key_) : fmt::format("[{}]", index_));
}

void JsonField::fail(Error error) const {
  // Each level that an error passes calls this.
  if (!error.witness().empty()) throw Error(std::move(error));
  std::string where = path();
  if (where.size() > kMaxPathShown) where = "..." + where.substr(where.size() - kMaxPathShown);
  throw error.with_witness("at " + (where.empty() ? "." : where));
}

std::optional<JsonField> JsonField::find(const char* key) const {
  if (!value_->is_object()) fail("expected an object");
  const auto member = value_->find(key);
  if (member == value_->end()) return std::nullopt;
  return JsonField(*member, *this, key, 0);
}

JsonField JsonField::operator[](const char* key) const {
  if (const std::optional<JsonField> member = find(key)) return *member;
  fail(fmt::format("\"{}\" is missing", key));
}

void JsonField::allow(std::initializer_list<std::string_view> keys) const {
  if (!value_->is_object()) fail("expected an object");
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    if (std::find(keys.begin(), keys.end(), member.key()) == keys.end()) {
      fail(fmt::format("\"{}\" has no meaning here", member.key()));
    }
  }
}

std::vector<JsonField> JsonField::items() const {
  if (!value_->is_array()) fail("expected an array");
  std::vector<JsonField> list;
  list.reserve(value_->size());
  for (const nlohmann::json& item : *value_) list.push_back({item, *this, nullptr, list.size()});
  return list;
}

const std::string& JsonField::string() const {
  if (!value_->is_string()) fail("expected a string");
  return value_->get_ref<const std::string&>();
}

bool JsonField::flag() const {
  if (!value_->is_boolean()) fail("expected true or false");
  return value_->get<bool>();
}

int64_t JsonField::integer(int64_t least, int64_t greatest) const {
  const bool whole =
      value_->is_number_integer() && (!value_->is_number_unsigned() || value_->get<int64_t>() >= 0);
  if (!whole || value_->get<int64_t>() < least || value_->get<int64_t>() > greatest) {
    fail(fmt::format("expected an integer from {} to {}", least, greatest));
  }
  return value_->get<int64_t>();
}

Attribute JsonField::attribute() const {
  if (value_->is_null()) return {};
  if (value_->is_boolean()) return flag();
  if (value_->is_number_float()) return value_->get<double>();
  if (value_->is_number()) return integer();
  if (value_->is_string()) return string();
  if (value_->is_object()) return dict();
  std::vector<Attribute> list;
  for (const JsonField& item : items()) list.push_back(item.attribute());
  return Attribute::list(std::move(list));
}

Attribute JsonField::dict() const {
  const bool single = value_->size() == 1;
  if (const std::optional<JsonField> real = find(json_format::kFloatKey); real && single) {
    if (const std::optional<double> value = float_from_text(real->string())) return *value;
    real->fail("expected a float");
  }
  std::vector<std::string> keys;
  std::vector<Attribute> values;
  if (const std::optional<JsonField> pairs = find(json_format::kDictKey); pairs && single) {
    for (const JsonField& pair : pairs->items()) {
      const std::vector<JsonField> both = pair.items();
      if (both.size() != 2) pair.fail("expected a key and a value");
      keys.push_back(both[0].string());
      values.push_back(both[1].attribute());
    }
  } else {
    for (const auto& [key, value] : annotations()) {
      keys.push_back(key);
      values.push_back(value);
    }
  }
  return Attribute::dict(std::move(keys), std::move(values));
}

Annotations JsonField::annotations() const {
  if (!value_->is_object()) fail("expected an object");
  Annotations result;
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    result.set(member.key(), JsonField(*member, *this, member.key().c_str(), 0).attribute());
  }
  return result;
}

}  // namespace loopwright
