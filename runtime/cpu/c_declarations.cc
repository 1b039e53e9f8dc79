// Finding a declaration takes only tokens. What its types are, behind typedefs and macros, is asked
// of the compiler, which answers in the data of an object file.

#include "runtime/cpu/c_declarations.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <span>

#include "runtime/error.h"

namespace loopwright {
namespace {

using CTokens = std::span<const std::string_view>;
using enum CType::Kind;

struct KnownType {
  std::string_view name;
  CType::Kind kind;
  int bytes;
};
constexpr KnownType kKnownTypes[] = {
    {"void", none, 0},
    {"_Bool", flag, 1},
    {"char", character, 1},
    {"signed char", signed_int, 1},
    {"unsigned char", unsigned_int, 1},
    {"short", signed_int, sizeof(short)},
    {"unsigned short", unsigned_int, sizeof(short)},
    {"int", signed_int, sizeof(int)},
    {"unsigned", unsigned_int, sizeof(int)},
    {"long", signed_int, sizeof(long)},
    {"unsigned long", unsigned_int, sizeof(long)},
    {"long long", signed_int, sizeof(long long)},
    {"unsigned long long", unsigned_int, sizeof(long long)},
    {"float", real, sizeof(float)},
    {"double", real, sizeof(double)},
    {"long double", real, sizeof(long double)},
};
// An answer is the position of a known type, that plus kPointerTo, or one of the last two.
constexpr int kPointerTo = std::size(kKnownTypes);
constexpr int kOtherPointer = 2 * kPointerTo;
constexpr int kOtherType = kOtherPointer + 1;
constexpr int kPointerClass = 5;  ///< What __builtin_classify_type gives for a pointer.

bool is_word_character(char c) { return absl::ascii_isalnum(c) || c == '_'; }

/// Words, literals and single characters, less the lines of pragmas.
std::vector<std::string_view> c_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t at = 0, end = 1; at < text.size(); at = end++) {
    const char first = text[at];
    if (first == '#') end = std::min(text.find('\n', at), text.size());
    if (first == '#' || absl::ascii_isspace(first)) continue;
    while (is_word_character(first) && end < text.size() && is_word_character(text[end])) ++end;
    if (first == '"' || first == '\'') {
      while (end < text.size() && text[end] != first) end += text[end] == '\\' ? 2 : 1;
      ++end;
    }
    tokens.push_back(text.substr(at, end - at));
  }
  return tokens;
}

int nesting_step(std::string_view token) {
  if (token == "(" || token == "[" || token == "{") return 1;
  return token == ")" || token == "]" || token == "}" ? -1 : 0;
}

/// The text from the first of `tokens` to the last, on one line.
std::string spelled(CTokens tokens) {
  std::string text;
  for (size_t at = 0; at < tokens.size(); ++at) {
    if (at > 0 && tokens[at - 1].end() != tokens[at].begin()) text += ' ';
    text += tokens[at];
  }
  return text;
}

/// A declaration before its types are known.
struct Declarator {
  std::string text;
  bool has_prototype = true;
  std::vector<CTokens> params = {};
  bool variadic = false;
};

/// The declarator whose name is `tokens[name]`, in the declaration that `tokens` start with.
std::optional<Declarator> declarator_at(CTokens tokens, size_t name) {
  size_t at = name + 1;
  while (at < tokens.size() && tokens[at] == ")") ++at;
  if (at >= tokens.size()) return std::nullopt;
  const size_t begin = tokens[0] == "extern" ? 1 : 0;
  if (tokens[at] == "=" || tokens[at] == "[" || (tokens[name - 1] == "*" && at > name + 1))
    return Declarator{spelled(tokens.subspan(begin, at - begin)), false};
  if (tokens[at] != "(") return std::nullopt;
  Declarator found;
  size_t start = ++at;
  for (int open = 1; open > 0 && at < tokens.size(); ++at) {
    open += nesting_step(tokens[at]);
    if (open > 1 || (open == 1 && tokens[at] != ",")) continue;
    if (at > start) found.params.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  const std::string_view next = at < tokens.size() ? tokens[at] : "";
  // `f();` says nothing of the parameters, and `f(x) float x; {` does not take what it seems to.
  if (found.params.empty() && next != "{") return std::nullopt;
  found.has_prototype =
      next.empty() || !is_word_character(next[0]) || next.starts_with("__") || next == "asm";
  found.text = spelled(tokens.subspan(begin, at - begin));
  found.variadic = !found.params.empty() && found.params.back()[0] == ".";
  if (found.variadic || (found.params.size() == 1 && spelled(found.params[0]) == "void"))
    found.params.pop_back();
  return found;
}

/// The last declarator of each name at file scope, unless the name is static or a type's.
std::map<std::string, Declarator> find_declarators(CTokens tokens,
                                                   const std::set<std::string>& names) {
  const std::set<std::string_view> wanted(names.begin(), names.end());
  std::map<std::string, Declarator> found;
  std::set<std::string> hidden;
  size_t start = 0;
  int open = 0;
  int grouping = 0;  // Of the open brackets, the parentheses around a declarator.
  bool internal = false;
  bool initializer = false;
  for (size_t at = 0; at + 2 < tokens.size(); ++at) {
    const std::string_view token = tokens[at];
    const bool groups =
        token == "(" && open == 0 &&
        (tokens[at + 1] == "*" ||
         (tokens[at + 2] == ")" && at + 3 < tokens.size() && tokens[at + 3] == "("));
    open += nesting_step(token);
    grouping = groups ? 1 : std::min(grouping, open);
    if (open > grouping) continue;
    internal = internal || token == "static" || token == "typedef";
    initializer = token == "=" || (initializer && token != ",");
    if (token == ";" || (token == "}" && !initializer)) {
      start = at + 1;
      internal = initializer = false;
    } else if (at > start && !initializer && wanted.contains(token)) {
      if (internal) hidden.emplace(token);
      if (auto declarator = declarator_at(tokens.subspan(start), at - start))
        found.insert_or_assign(std::string(token), *std::move(declarator));
    }
  }
  for (const std::string& name : hidden) found.erase(name);
  return found;
}

/// A constant expression for the answer about a type. `is` gives the test for one type's name.
template <class Test>
std::string question(const Test& is, const std::string& otherwise) {
  std::string text;
  for (int at = 0; at < kPointerTo; ++at) {
    const std::string name(kKnownTypes[at].name);
    text += fmt::format("{} ? {} : {} || {} ? {} : ", is(name), at, is(name + "*"),
                        is("const " + name + "*"), kPointerTo + at);
  }
  return text + otherwise;
}

std::string compatible(const std::string& a, const std::string& b) {
  return fmt::format("__builtin_types_compatible_p({}, {})", a, b);
}

/// For a parameter of none of the known types.
std::string unknown_type_answer(CTokens param) {
  const auto is_among = [](std::initializer_list<std::string_view> words, std::string_view token) {
    return std::ranges::find(words, token) != words.end();
  };
  if (std::ranges::any_of(param, [&](auto token) { return is_among({"*", "["}, token); }))
    return std::to_string(kOtherPointer);
  // Only a typedef can still be a pointer.
  const auto first = std::ranges::find_if(param, [&](auto token) {
    return !is_among({"const", "volatile", "register", "__const", "__extension__"}, token);
  });
  if (first == param.end() || is_among({"struct", "union", "enum", "void", "_Complex", "_Atomic",
                                        "__attribute__", "typeof", "__typeof__", "_BitInt"},
                                       *first)) {
    return std::to_string(kOtherType);
  }
  return fmt::format("__builtin_classify_type(*({}*)0) == {} ? {} : {}", *first, kPointerClass,
                     kOtherPointer, kOtherType);
}

/// Defines an array of the function's name, and the answers for its result and its parameters.
std::string questions(const std::string& name, const Declarator& declarator) {
  std::vector<std::string> params;
  std::string answers;
  for (const CTokens param : declarator.params) {
    // A parameter may name the ones before it, as the length of an array.
    const std::string before = absl::StrJoin(params, ", ") + (params.empty() ? "" : ", ");
    params.push_back(spelled(param));
    const auto is = [&](const std::string& type) {
      if (type == "void") return std::string("0");
      return compatible("void(" + before + params.back() + ")", "void(" + before + type + ")");
    };
    answers += question(is, unknown_type_answer(param)) + ",\n";
  }
  if (declarator.variadic) params.emplace_back("...");
  const std::string list = params.empty() ? "void" : absl::StrJoin(params, ", ");
  const auto returns = [&](const std::string& type) {
    const std::string own = "__typeof__(" + name + ")";
    return fmt::format("({} || {})", compatible(own, type + "(" + list + ")"),
                       compatible(own, type + " const(" + list + ")"));
  };
  const bool pointer = declarator.text.find('*') < declarator.text.find(name + "(");
  return fmt::format(
      "\nconst struct {{ char name[{}], types[{}]; }} lw_types_of_{} = {{\"lw_types<{}>\", "
      "{{\n{},\n"
      "{}}}}};\n",
      name.size() + 10, declarator.params.size() + 1, name, name,
      question(returns, std::to_string(pointer ? kOtherPointer : kOtherType)), answers);
}

CType answered_type(int answer) {
  if (answer < 0 || answer >= kOtherPointer) return {.pointer = answer == kOtherPointer};
  const KnownType& known = kKnownTypes[answer % kPointerTo];
  return {known.kind, known.bytes, answer >= kPointerTo};
}

}  // namespace

std::map<std::string, CDeclaration> find_c_declarations(const CSource& source,
                                                        const std::set<std::string>& names) {
  const std::string text = preprocess_c(source);
  const std::vector<std::string_view> tokens = c_tokens(text);
  const std::map<std::string, Declarator> declarators = find_declarators(tokens, names);
  std::string asked;
  for (const auto& [name, declarator] : declarators)
    asked += declarator.has_prototype ? questions(name, declarator) : "";
  // The source alone goes first, so that its own errors have their own places.
  if (!asked.empty() && !source.path.empty()) compile_object(source);
  const std::string object = asked.empty() ? "" : compile_object({text + asked, ""});

  std::map<std::string, CDeclaration> found;
  for (const auto& [name, declarator] : declarators) {
    CDeclaration& declaration = found[name];
    declaration = {declarator.text, declarator.has_prototype, {}, {}, declarator.variadic};
    if (!declarator.has_prototype) continue;
    const std::string label = "lw_types<" + name + ">";
    const size_t at = object.find(label);
    if (at == std::string::npos) {
      throw Error(ErrorCode::compile,
                  fmt::format("the C compiler's object file does not show the types of {}", name))
          .with_help("name a compiler in LOOPWRIGHT_CC that does not add -flto");
    }
    const std::string answers = object.substr(at + label.size(), declarator.params.size() + 1);
    declaration.result = answered_type(answers[0]);
    for (const char answer : answers.substr(1)) declaration.params.push_back(answered_type(answer));
  }
  return found;
}

}  // namespace loopwright
