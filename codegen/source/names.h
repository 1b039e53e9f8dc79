#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace loopwright {

/// Whether `name` is made of ASCII letters, digits and underscores, and starts with no digit.
bool is_identifier(std::string_view name);
/// Whether C, C++ or CUDA has `name` as a keyword, or generated code uses it for its own ends.
bool is_keyword(std::string_view name);
/// Whether this machine's C library or libm defines `name`.
bool is_in_c_library(const std::string& name);

/// Turns users' names into identifiers that are safe in C and CUDA and distinct within a scope.
class Names {
 public:
  /// An identifier as close to `hint` as possible that nothing in scope has.
  std::string fresh(std::string_view hint);
  /// Keeps `name` from being handed out, for ever.
  void reserve(std::string name) { taken_.insert(std::move(name)); }

  /// The names made between `open` and its `close` are free again afterwards.
  void open() { marks_.push_back(made_.size()); }
  void close();

 private:
  struct Made {
    std::string name;
    std::string stem;
    int previous_count;
  };

  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> counts_;  ///< The next suffix to try for each stem.
  std::vector<Made> made_;
  std::vector<size_t> marks_;
};

}  // namespace loopwright
