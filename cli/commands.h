#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "options.h"

namespace loopwright::cli {

/// A flag or a positional argument, and the field that it fills.
struct Flag {
  enum class Use : uint8_t { optional, required };
  using Field = std::variant<bool*, int*, uint64_t*, double*, std::string*,
                             std::vector<std::string>*, Assignments*>;

  std::string name;   ///< As "--schedule", or "PROGRAM" for a positional one.
  std::string value;  ///< What the help calls its value. A list's is split at commas if it has one.
  Field field;
  std::string help;
  Use use = Use::optional;
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Flag> flags;
  std::function<void()> run;  ///< Owns the fields that the flags fill.
};

/// Every subcommand, described apart from the parser of command lines, which is slow to compile.
std::vector<Command> commands();

}  // namespace loopwright::cli
