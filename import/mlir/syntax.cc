#include "import/mlir/syntax.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

namespace loopwright::mlir {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";
constexpr size_t kMaxValues = size_t{1} << 22;

/// Of the string that `text` starts with, both quotes included.
size_t string_length(std::string_view text) {
  size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::string_view unquoted(std::string_view text) {
  return text.size() >= 2 && text.front() == '"' ? text.substr(1, text.size() - 2) : text;
}

/// The number that `text` starts with, which it then loses; 0 if there is none.
int leading_number(std::string_view& text) {
  int number = 0;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), number).ptr -
                     text.data());
  return number;
}

/// The names and the values of a dictionary's entries. A bare name has an empty value.
void add_entries(std::string_view entries, char sign,
                 std::map<std::string_view, std::string_view>& found) {
  for (const std::string_view entry : items_of(entries)) {
    const size_t length = balanced_length(entry, {&sign, 1});
    found[unquoted(trimmed(entry.substr(0, length)))] =
        trimmed(entry.substr(std::min(length + 1, entry.size())));
  }
}

}  // namespace

class SourceReader {
 public:
  explicit SourceReader(Source& source) : source_(source), rest_(source.text_) {}

  void read() {
    while (skip(), !rest_.empty()) {
      if (rest_.starts_with("{-#")) {
        read_resources();
      } else if (rest_.front() == '#' || rest_.front() == '!') {
        const std::string_view name = word();
        expect("=");
        source_.aliases_[name] = until("\n");
      } else {
        source_.operations_.push_back(operation(0));
      }
    }
  }

 private:
  [[noreturn]] void fail(const std::string& message, ErrorCode code = ErrorCode::syntax) const {
    throw Error(code, message).at(source_.location_at(offset()));
  }

  size_t offset() const { return source_.text_.size() - rest_.size(); }

  std::string_view advance(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip() {
    for (advance(rest_.find_first_not_of(kBlanks)); rest_.starts_with("//");
         advance(rest_.find_first_not_of(kBlanks))) {
      advance(rest_.find('\n'));
    }
  }

  bool is_at(std::string_view text) {
    skip();
    return rest_.starts_with(text);
  }
  bool take(std::string_view text) { return is_at(text) && !advance(text.size()).empty(); }
  void expect(std::string_view text) {
    if (!take(text)) fail(fmt::format("expected '{}'", text));
  }

  /// A name, with the sign before it.
  std::string_view word() {
    skip();
    const auto is_in_name = [](char c) {
      return absl::ascii_isalnum(c) || std::string_view("_$.-").find(c) != std::string_view::npos;
    };
    if (rest_.size() < 2 || !is_in_name(rest_[1])) fail("expected a name");
    return advance(std::find_if_not(rest_.begin() + 1, rest_.end(), is_in_name) - rest_.begin());
  }

  std::string_view until(std::string_view stops) {
    skip();
    return trimmed(advance(balanced_length(rest_, stops)));
  }

  std::string_view between(std::string_view open, std::string_view close) {
    expect(open);
    const std::string_view text = until("");
    expect(close);
    return text;
  }

  std::string_view place() { return take("loc") ? between("(", ")") : ""; }

  void read_resources() {
    advance(3);
    std::map<std::string_view, std::string_view> sections;
    add_entries(until("#"), ':', sections);
    expect("#-}");
    std::map<std::string_view, std::string_view> dialects;
    add_entries(inside(sections["dialect_resources"]), ':', dialects);
    add_entries(inside(dialects["builtin"]), ':', source_.resources_);
  }

  /// Gives `name` that many new values.
  std::vector<ValueId> define(std::string_view name, size_t count) {
    if (count > kMaxValues - source_.values_.size())
      fail("the module has too many values", ErrorCode::limit);
    if (!names_.try_emplace(name, source_.values_.size(), count).second)
      fail(fmt::format("{} is defined twice", name));
    defined_.push_back(name);
    std::vector<ValueId> values;
    while (values.size() < count) {
      values.push_back(source_.values_.size());
      source_.values_.emplace_back();
    }
    return values;
  }

  ValueId operand() {
    const auto found = is_at("%") ? names_.find(word()) : names_.end();
    const auto number = static_cast<size_t>(take("#") ? leading_number(rest_) : 0);
    if (found == names_.end() || number >= found->second.second)
      fail("expected a value that is defined");
    return found->second.first + number;
  }

  Operation operation(int depth) {
    skip();
    Operation op = {.offset = offset()};
    std::vector<std::pair<std::string_view, size_t>> names;
    while (is_at("%")) {
      const std::string_view name = word();
      names.emplace_back(name, take(":") ? leading_number(rest_) : 1);
      if (!take(",")) expect("=");
    }
    if (!is_at("\"")) fail("expected an operation in the generic form");
    op.name = unquoted(advance(string_length(rest_)));
    for (expect("("); !take(")"); take(",")) op.operands.push_back(operand());
    for (size_t at = asks_for_extent(op) ? 1 : 0; at < op.operands.size(); ++at)
      ++source_.values_[op.operands[at]].uses;
    if (is_at("["))
      fail(fmt::format("{} branches, which is not supported", op.name), ErrorCode::unsupported);
    if (take("<")) {
      add_entries(between("{", "}"), '=', op.attributes);
      expect(">");
    }
    if (take("(")) {
      for (; !take(")"); take(",")) op.regions.push_back(region(depth + 1, op.name == "func.func"));
    }
    if (is_at("{")) add_entries(between("{", "}"), '=', op.attributes);
    expect(":");
    between("(", ")");
    expect("->");
    const std::vector<std::string_view> types =
        items_of(is_at("(") ? between("(", ")") : until(kBlanks));
    op.place = place();
    for (const auto& [name, count] : names) {
      if (count > types.size() - op.results.size()) fail("there are more results than types");
      for (const ValueId value : define(name, count)) {
        source_.values_[value].type = types[op.results.size()];
        op.results.push_back(value);
      }
    }
    source_.has_named_linalg_ |= op.name.starts_with("linalg.") && op.name != "linalg.generic" &&
                                 op.name != "linalg.map" && !op.regions.empty();
    return op;
  }

  Region region(int depth, bool is_isolated) {
    if (depth > kMaxNesting) fail("regions are nested too deeply", ErrorCode::limit);
    expect("{");
    const auto outer = is_isolated ? std::exchange(names_, {}) : decltype(names_)();
    const size_t before = defined_.size();
    Region region;
    if (is_at("^")) {
      word();
      for (const bool has_arguments = take("("); has_arguments && !take(")"); take(",")) {
        region.arguments.push_back(define(word(), 1)[0]);
        expect(":");
        source_.values_.back().type = until(" ,");
        place();
      }
      expect(":");
    }
    while (!take("}")) {
      if (is_at("^")) fail("a region of several blocks is not supported", ErrorCode::unsupported);
      region.operations.push_back(operation(depth));
    }
    for (; defined_.size() > before; defined_.pop_back()) names_.erase(defined_.back());
    if (is_isolated) names_ = outer;
    return region;
  }

  Source& source_;
  std::string_view rest_;
  /// The first value of each name that is in scope, and how many it has.
  std::unordered_map<std::string_view, std::pair<ValueId, size_t>> names_;
  std::vector<std::string_view> defined_;
};

Source::Source(std::string text, std::string file, std::string stand_in, std::string_view written)
    : text_(std::move(text)), file_(std::move(file)), stand_in_(std::move(stand_in)) {
  for (size_t at = 0; (at = text_.find('\n', at)) != std::string::npos;)
    line_starts_.push_back(++at);
  for (const auto line : absl::StrSplit(absl::string_view(written.data(), written.size()), '\n'))
    written_lines_.emplace_back(line.data(), line.size());
  SourceReader(*this).read();
}

std::string_view Source::resolved(std::string_view text) const {
  for (int depth = 0; depth < kMaxNesting && aliases_.contains(text); ++depth)
    text = aliases_.at(text);
  return text;
}

std::string_view Source::attribute(const Operation& operation, std::string_view name) const {
  const auto found = operation.attributes.find(name);
  if (found != operation.attributes.end()) return unquoted(resolved(found->second));
  throw Error(ErrorCode::invalid_program, fmt::format("it has no attribute {}", name));
}

std::string_view Source::resource(std::string_view name) const {
  const auto found = resources_.find(unquoted(name));
  if (found != resources_.end()) return unquoted(found->second);
  throw Error(ErrorCode::invalid_program, fmt::format("the file has no resource {}", name));
}

Location Source::location_at(size_t offset) const {
  const auto next = std::ranges::upper_bound(line_starts_, offset);
  return stand_in_.empty() ? Location::in(file_, static_cast<int>(next - line_starts_.begin()),
                                          static_cast<int>(offset - next[-1]) + 1)
                           : Location::in(file_);
}

Location Source::location_of(const Operation& operation) const {
  if (stand_in_.empty()) return location_at(operation.offset);
  std::string_view place = resolved(operation.place);
  if (place.starts_with("loc(")) place = inside(place);
  const size_t length = place.starts_with('"') ? string_length(place) : 0;
  if (length == 0 || !place.substr(length).starts_with(':')) return Location::in(file_);
  const std::string_view name = unquoted(place.substr(0, length));
  place.remove_prefix(length + 1);
  const int line = leading_number(place);
  place.remove_prefix(place.empty() ? 0 : 1);
  return Location::in(name == stand_in_ ? file_ : std::string(name), line, leading_number(place));
}

std::string_view Source::written_name(const Operation& operation) const {
  const Location place = location_of(operation);
  const std::string_view dialect = operation.name.substr(0, operation.name.find('.') + 1);
  std::string_view name = operation.name;
  if (*place.file == file_ && place.line > 0 && place.line <= std::ssize(written_lines_)) {
    const std::string_view line = written_lines_[place.line - 1];
    if (const size_t at = line.find(dialect, std::max(place.column - 1, 0));
        at != std::string_view::npos)
      name = line.substr(at);
  }
  name.remove_prefix(dialect.size());
  const auto is_in_name = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return name.substr(0, std::ranges::find_if_not(name, is_in_name) - name.begin());
}

bool asks_for_extent(const Operation& operation) {
  return operation.name == "tensor.dim" || operation.name == "memref.dim";
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

size_t balanced_length(std::string_view text, std::string_view stops) {
  const auto is_among = [](char c, std::string_view all) {
    return all.find(c) != std::string_view::npos;
  };
  size_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const std::string_view pair = text.substr(at, 2);
    if (depth == 0 && is_among(c, stops)) return at;
    if (c == '"') {
      at += string_length(text.substr(at)) - 1;
    } else if (pair == "->" || pair == ">=" || pair == "<=") {
      ++at;
    } else if (is_among(c, "<([{")) {
      ++depth;
    } else if (is_among(c, ">)]}") && depth-- == 0) {
      return at;
    }
  }
  return text.size();
}

std::string_view inside(std::string_view text) {
  const size_t open = text.find_first_of("<([{");
  text.remove_prefix(open == std::string_view::npos ? text.size() : open + 1);
  return trimmed(text.substr(0, balanced_length(text, "")));
}

std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  while (!(list = trimmed(list)).empty()) {
    const size_t length = balanced_length(list, ",");
    items.push_back(trimmed(list.substr(0, length)));
    list.remove_prefix(std::min(length + 1, list.size()));
  }
  return items;
}

}  // namespace loopwright::mlir
