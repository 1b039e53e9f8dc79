#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <cstdio>
#include <iostream>
#include <sstream>

#include "arith/analyzer.h"
#include "ir/json/json_field.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "options.h"
#include "runtime/os/file.h"

namespace loopwright::cli {
namespace {

using Reply = nlohmann::ordered_json;

std::vector<Var> declare_variables(const JsonField& ranges, Analyzer& analyzer) {
  if (!ranges.value().is_object()) ranges.fail("expected an object of names and their ranges");
  std::vector<Var> vars;
  for (const auto& member : ranges.value().items()) {
    const JsonField range = ranges[member.key().c_str()];
    const std::vector<JsonField> ends = range.items();
    if (ends.size() != 2) range.fail("expected a range as [min, max], with null for no bound");
    const Var& var = vars.emplace_back(member.key());
    if (!ends[0].value().is_null()) analyzer.assume(var >= ends[0].integer());
    if (!ends[1].value().is_null()) analyzer.assume(var <= ends[1].integer());
  }
  return vars;
}

Expr read_expr(const JsonField& field, std::span<const Var> vars) {
  try {
    return parse_expr(field.string(), vars);
  } catch (const Error& error) {
    field.fail(error);
  }
}

Reply answer(std::string_view line) {
  const nlohmann::json document = parse_json(line, {});
  const JsonField query(document);
  Analyzer analyzer;
  std::vector<Var> vars;
  if (const std::optional<JsonField> ranges = query.find("vars")) {
    vars = declare_variables(*ranges, analyzer);
  }
  if (const std::optional<JsonField> facts = query.find("assume")) {
    for (const JsonField& fact : facts->items()) analyzer.assume(read_expr(fact, vars));
  }
  const Expr expr = read_expr(query["expr"], vars);
  const Bounds bounds = analyzer.bounds(expr);
  if (bounds.empty) return {{"empty", true}};
  const auto end = [](std::optional<int64_t> value) { return value ? Reply(*value) : Reply(); };
  const bool is_fixed = bounds.min && bounds.min == bounds.max && !expr.has_effect();
  return {{"min", end(bounds.min)},
          {"max", end(bounds.max)},
          {"exact", bounds.exact},
          {"simplified",
           to_string(is_fixed ? constant(expr.dtype(), *bounds.min) : analyzer.simplify(expr))}};
}

// One line, with a space after each colon and comma.
std::string to_line(const Reply& reply) {
  std::string line;
  for (const auto& member : reply.items()) {
    line += fmt::format("{}\"{}\": {}", line.empty() ? "{" : ", ", member.key(),
                        member.value().dump(-1, ' ', false, Reply::error_handler_t::replace));
  }
  return line + "}";
}

/// Unlike std::getline, this gives up on a line that never ends.
bool read_line(std::istream& input, std::string& line) {
  line.clear();
  for (int c = 0; (c = input.rdbuf()->sbumpc()) != '\n'; line += static_cast<char>(c)) {
    if (c == EOF) return !line.empty();
    if (line.size() >= kMaxProgramBytes) {
      throw Error(ErrorCode::limit, fmt::format("a line is over {} MiB", kMaxProgramBytes >> 20));
    }
  }
  return true;
}

// Each answer is flushed, so that another program can hold a conversation over a pipe.
void answer_all(std::istream& input, const std::string& path) {
  std::optional<Error> first_error;
  int number = 0;
  for (std::string line; read_line(input, line);) {
    if (++number == 1 && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    Reply reply;
    try {
      reply = answer(line);
    } catch (const Error& error) {
      const std::string message = error.witness().empty()
                                      ? error.message()
                                      : fmt::format("{} ({})", error.message(), error.witness());
      reply = {{"error", message}};
      if (!first_error) first_error.emplace(error.code(), message).at(Location::in(path, number));
    }
    fmt::print("{}\n", to_line(reply));
    std::fflush(stdout);
  }
  if (first_error) throw *first_error;
}

}  // namespace

void bounds_command(const BoundsOptions& options) {
  if (options.path == "-") return answer_all(std::cin, "<stdin>");
  std::istringstream input(read_file(options.path, kMaxProgramBytes));
  answer_all(input, options.path);
}

}  // namespace loopwright::cli
