#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/buffer.h"

namespace loopwright {

/// The names under which variables and buffers are written: no two in scope are the same.
class TextNames {
 public:
  enum class Style : uint8_t {
    python,    ///< Identifiers that mean nothing else in a program.
    verbatim,  ///< Any string.
  };
  explicit TextNames(Style style = Style::python) : style_(style) {}

  /// A free name like `hint`, which stays taken until the scope closes.
  std::string take(std::string_view hint);
  const std::string& declare(const Var& var) { return vars_[var] = take(var.name()); }
  const std::string& declare(const Buffer& buffer) { return declare(buffer, buffer.name()); }
  const std::string& declare(const Buffer& buffer, std::string_view hint) {
    return buffers_[buffer] = take(hint);
  }

  /// What was never declared has its own name.
  const std::string& of(const Expr& var) const;
  const std::string& of(const Buffer& buffer) const;

  size_t open_scope() const { return taken_.size(); }
  void close_scope(size_t mark);

 private:
  struct Taken {
    std::string name;
    std::string stem;
    int suffix = 0;
  };

  Style style_;
  std::vector<Taken> taken_;
  std::unordered_map<std::string, int> next_suffix_;  ///< Has each name in scope.
  std::unordered_map<Expr, std::string> vars_;
  std::unordered_map<Buffer, std::string> buffers_;
};

}  // namespace loopwright
