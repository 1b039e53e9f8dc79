#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../ir/attribute.h"
#include "../runtime/error.h"

namespace loopwright {

/// One call of a primitive, as plain data.
struct Step {
  std::string primitive;
  /// By parameter name. `{"@result": "l3"}` stands for an earlier step's result, and
  /// `{"@lambda": "lambda i: (i // 4, i % 4)"}` for an index map.
  std::vector<Annotations::Entry> arguments = {};
  /// The names that later steps know this one's results by.
  std::vector<std::string> results = {};
  /// What a sampling primitive chose. Change it to replay another choice, or clear it to draw anew.
  Attribute decision = {};
  /// Where the step was read from, if it was.
  Location location = {};

  /// Null if the step has no such argument.
  const Attribute* argument(std::string_view name) const;
};

/// The steps of a schedule. Schedule::apply() replays them, to an equal function.
struct Trace {
  std::vector<Step> steps;
};

/// One line of a schedule file, without the line break.
std::string to_text(const Step& step);
/// A schedule file, which Schedule::apply_text() reads.
std::string to_text(const Trace& trace);

/// The versioned JSON of docs/guides/schedule.md.
std::string to_json(const Trace& trace);
/// The inverse of to_json(). `file` names the text in errors.
Trace trace_from_json(std::string_view json, const std::string& file = "<trace>");

}  // namespace loopwright
