#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "runtime/error.h"

namespace loopwright {

/// Parses a document. An error has its line and column.
nlohmann::json parse_json(std::string_view text, const Location& origin);

/// The form of an attribute that JsonField::attribute() reads.
nlohmann::ordered_json attribute_to_json(const Attribute& value);

/// A value in a document, and the path to it for errors. It must not outlive its parent.
class JsonField {
 public:
  explicit JsonField(const nlohmann::json& root) : value_(&root) {}

  const nlohmann::json& value() const { return *value_; }
  /// As `.functions[0].root.body[2]`, which jq takes.
  std::string path() const;
  /// Throws `error` with this path as its witness, unless it has one.
  [[noreturn]] void fail(Error error) const;
  [[noreturn]] void fail(std::string message) const {
    fail(Error(ErrorCode::syntax, std::move(message)));
  }

  /// The member of an object; the first form throws if it is missing.
  JsonField operator[](const char* key) const;
  std::optional<JsonField> find(const char* key) const;
  /// Throws if the object has another member, which would be a misspelling silently ignored.
  void allow(std::initializer_list<std::string_view> keys) const;

  std::vector<JsonField> items() const;
  const std::string& string() const;
  bool flag() const;
  int64_t integer(int64_t least = INT64_MIN, int64_t greatest = INT64_MAX) const;
  Attribute attribute() const;
  Annotations annotations() const;

 private:
  JsonField(const nlohmann::json& value, const JsonField& parent, const char* key, size_t index);
  Attribute dict() const;

  const nlohmann::json* value_;
  const JsonField* parent_ = nullptr;
  const char* key_ = nullptr;  ///< Null in an array.
  size_t index_ = 0;
};

}  // namespace loopwright
