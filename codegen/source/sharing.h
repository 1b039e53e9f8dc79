#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/instructions/bounds_check.h"

// Two nests share a function if their generated code is the same but for the names that it
// declares. The code holds all that was assumed of a nest: which pointers are restrict, how they
// are aligned, how wide an index is. So nothing else has to agree.

namespace loopwright {

/// Equal for functions that differ only in the names of their parameters and variables. No name may
/// be declared where it would hide another.
std::string code_without_names(const std::vector<std::string>& parameters, std::string_view body);

/// The identifiers in `code`, numbered in the order of their first occurrences.
std::unordered_map<std::string_view, size_t> identifiers_of(std::string_view code);

/// How code names the site of a bounds check. A function that nests may share takes the numbers of
/// its sites as parameters, so that a failure names the nest that was running.
class SiteNames {
 public:
  explicit SiteNames(const Stmt& root);

  std::string name_of(const CheckSite& site);
  /// The name of the parameter for the site at that position of close()'s result.
  static std::string parameter(size_t at) { return "lw_site" + std::to_string(at); }
  /// Between these two, sites are parameters. close() gives their numbers.
  void open() { is_open_ = true; }
  std::vector<size_t> close();

 private:
  std::unordered_map<std::string, size_t> numbers_;
  bool is_open_ = false;
  std::vector<size_t> taken_;
};

}  // namespace loopwright
