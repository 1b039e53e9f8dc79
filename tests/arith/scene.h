#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "arith/analyzer.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {

/// An analyzer that is asked and answers in text. `m`, `n` and `p` are sizes; `u` is a uint32, `z`
/// an int32, `big` an int64, `x` a float32 and `flag` a bool; the other names are free indices.
class Scene {
 public:
  Scene() {
    for (const char* name :
         {"m", "n", "p", "a", "b", "f", "g", "i", "j", "k", "o", "q", "r", "t", "v", "w"}) {
      vars_.emplace_back(name);
    }
    vars_.insert(vars_.end(), {Var("u", u32), Var("z", i32), Var("big", i64), Var("x", f32),
                               Var("flag", boolean)});
    assume("m >= 0 and n >= 0 and p >= 0");
  }

  Expr operator()(std::string_view text) const { return parse_expr(text, vars_, buffers_); }
  Var var(std::string_view name) const { return Var::from((*this)(name)); }

  Scene& loop(std::string_view name, std::string_view extent) {
    analyzer.bind(var(name), {0, (*this)(extent)});
    return *this;
  }
  Scene& assume(std::string_view fact) {
    analyzer.assume((*this)(fact));
    return *this;
  }

  bool proves(std::string_view condition) { return analyzer.proves((*this)(condition)); }
  std::string simplify(std::string_view text) {
    return to_string(analyzer.simplify((*this)(text)));
  }
  /// As "[0, 7]" or "[1, none]", with "~" in front if they are not exact; or "empty".
  std::string bounds(std::string_view text) {
    const Bounds found = analyzer.bounds((*this)(text));
    const auto end = [](std::optional<int64_t> x) { return x ? std::to_string(*x) : "none"; };
    if (found.empty) return "empty";
    return (found.exact ? "[" : "~[") + end(found.min) + ", " + end(found.max) + "]";
  }

  Analyzer analyzer;

 private:
  std::vector<Var> vars_;
  std::vector<Buffer> buffers_ = {Buffer("A", f32, {100}), Buffer("I", i32, {100}),
                                  Buffer("B", u8, {100})};
};

}  // namespace loopwright
