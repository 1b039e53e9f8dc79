#pragma once

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <string>
#include <vector>

#include "ir/text.h"

// Programs from formulas, as in bench/stages.py.

namespace loopwright {

using Stages = std::vector<std::string>;

inline Stages operator+(Stages first, const Stages& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// `inputs` is as "A[4,n] B[n]:float16", where `m` and `n` are sizes. A stage is as
/// "C[i:4] += k:n | A[i, k] * B[k]", with `=`, `+=`, `max=` or `min=`. The last one's buffer is a
/// parameter, as is any whose stage starts with `!`. `$inf` is a float32's infinity.
inline Function staged(const std::string& inputs, const Stages& stages) {
  using Strings = std::vector<std::string>;
  const auto parts_of = [](const std::string& head) {
    Strings parts = absl::StrSplit(head, absl::ByAnyChar("[]"));
    parts[2] = parts[2].empty() ? "float32" : parts[2].substr(1);
    return parts;
  };
  const auto type_text = [](const std::string& shape, const std::string& dtype) {
    return fmt::format("(({}{}), \"{}\")", shape, shape.empty() ? "" : ",", dtype);
  };
  Strings params, declared;
  for (const std::string& input : Strings(absl::StrSplit(inputs, ' '))) {
    const Strings parts = parts_of(input);
    params.push_back(parts[0] + ": T.Buffer" + type_text(parts[1], parts[2]));
    declared.push_back(parts[0]);
  }
  std::string head, body;
  for (const std::string& stage : stages) {
    const bool is_shown = stage[0] == '!';
    const Strings words = absl::StrSplit(stage.substr(is_shown ? 1 : 0), absl::MaxSplits(' ', 2));
    const Strings parts = parts_of(words[0]);
    const bool reduces = words[1] != "=";
    const Strings sides = absl::StrSplit(words[2], absl::MaxSplits(" | ", reduces ? 1 : 0));
    Strings vars, extents;
    const auto add_axes = [&](const std::string& axes) {
      for (const std::string& axis : Strings(absl::StrSplit(axes, ',', absl::SkipEmpty()))) {
        vars.push_back(axis.substr(0, axis.find(':')));
        extents.push_back(axis.substr(axis.find(':') + 1));
      }
    };
    add_axes(parts[1]);
    const size_t rank = vars.size();
    const std::string element = fmt::format("{}[{}]", parts[0], absl::StrJoin(vars, ", "));
    const std::string type = type_text(absl::StrJoin(extents, ", "), parts[2]);
    const auto repeats = std::ranges::count(declared, parts[0]);
    if (repeats == 0 && (is_shown || &stage == &stages.back())) {
      params.push_back(parts[0] + ": T.Buffer" + type);
    } else if (repeats == 0) {
      head += fmt::format("    {} = T.alloc_buffer{}\n", parts[0], type);
    }
    declared.push_back(parts[0]);
    if (reduces) add_axes(sides[0]);
    body += fmt::format(R"(    for {0}_ in T.grid({1}):
        with T.block("{2}"):
            {3} = T.axis.remap("{4}", [{0}_])
)",
                        absl::StrJoin(vars, "_, "), absl::StrJoin(extents, ", "),
                        parts[0] + std::string(repeats, '_'), absl::StrJoin(vars, ", "),
                        std::string(rank, 'S') + std::string(vars.size() - rank, 'R'));
    std::string value = sides.back();
    if (reduces) {
      const std::string op = words[1].substr(0, words[1].size() - 1);
      body += fmt::format("            with T.init():\n                {} = T.{}({})\n", element,
                          parts[2],
                          op == "+"     ? "0"
                          : op == "max" ? "\"-inf\""
                                        : "\"inf\"");
      value = op == "+" ? fmt::format("{} + ({})", element, value)
                        : fmt::format("T.{}({}, {})", op, element, value);
    }
    body += fmt::format("            {} = {}\n", element, value);
  }
  return parse_function(absl::StrReplaceAll(
      fmt::format("m = TypeVar(\"m\")\nn = TypeVar(\"n\")\n@T.prim_func\ndef f({}):\n{}{}",
                  absl::StrJoin(params, ", "), head, body),
      {{"-$inf", "T.float32(\"-inf\")"}, {"$inf", "T.float32(\"inf\")"}}));
}

/// The stages with other text in some places.
inline Stages respelled(Stages stages,
                        const std::vector<std::pair<std::string, std::string>>& changes) {
  for (std::string& stage : stages) stage = absl::StrReplaceAll(stage, changes);
  return stages;
}

}  // namespace loopwright
