#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace loopwright {

/// The value of an annotation: data in the manner of JSON, to which the library gives no meaning.
class Attribute {
 public:
  enum class Kind : uint8_t { none, flag, integer, real, string, list, dict };

  Attribute() = default;
  template <std::same_as<bool> T>
  Attribute(T value) : kind_(Kind::flag), integer_(value ? 1 : 0) {}
  template <std::integral T>
  requires(!std::same_as<T, bool>) Attribute(T value)
      : kind_(Kind::integer), integer_(static_cast<int64_t>(value)) {}
  Attribute(double value) : kind_(Kind::real), real_(value) {}
  Attribute(std::string value) : kind_(Kind::string), text_(std::move(value)) {}
  Attribute(const char* value) : Attribute(std::string(value)) {}
  static Attribute list(std::vector<Attribute> items);
  static Attribute dict(std::vector<std::string> keys, std::vector<Attribute> items);

  Kind kind() const { return kind_; }
  // These three throw on a value of another kind.
  int64_t as_int() const;   ///< Of an integer or a flag.
  double as_float() const;  ///< Of a real or an integer.
  const std::string& as_string() const;
  const std::vector<Attribute>& items() const { return items_; }  ///< Of a list or a dict.
  const std::vector<std::string>& keys() const { return keys_; }  ///< Of a dict.

  bool operator==(const Attribute& other) const;

 private:
  Kind kind_ = Kind::none;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Attribute> items_;
};

/// Named attributes, sorted by name.
class Annotations {
 public:
  struct Entry {
    std::string key;
    Attribute value;
    bool operator==(const Entry&) const = default;
  };

  Annotations() = default;
  Annotations(std::initializer_list<Entry> entries);

  /// Null if there is no such key.
  const Attribute* find(std::string_view key) const;
  void set(std::string key, Attribute value);
  /// Returns whether the key was there.
  bool erase(std::string_view key);

  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool operator==(const Annotations&) const = default;

 private:
  std::vector<Entry> entries_;
};

}  // namespace loopwright
