#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <climits>
#include <utility>

#include "sim/ptx/lexer.h"
#include "sim/ptx/ptx.h"

namespace loopwright::sim {
namespace {

constexpr int kMaxNesting = 64;
constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 30;

using Kind = Token::Kind;

void flatten(Operand value, std::vector<Operand>& elements) {
  if (value.kind != Operand::Kind::list) {
    elements.push_back(std::move(value));
    return;
  }
  for (Operand& item : value.items) flatten(std::move(item), elements);
}

class Reader {
 public:
  Reader(std::string_view text, std::string file)
      : ptx_{.file = std::make_shared<const std::string>(std::move(file))}, in_(text, ptx_.file) {}

  Ptx read() && {
    in_.expect(".version");
    in_.number();
    while (!in_.at(Kind::end)) read_top_level();
    return std::move(ptx_);
  }

 private:
  void read_top_level() {
    if (in_.accept(".target")) return read_target();
    if (in_.accept(".file")) return read_file();
    if (in_.accept(".pragma") || in_.accept(".alias")) return skip_past(";");
    if (in_.accept(".section")) return skip_past("}");
    if (in_.accept(".address_size")) {
      if (in_.integer(64) != 64) in_.fail("only 64-bit PTX is supported", ErrorCode::unsupported);
      return;
    }
    const bool external = in_.accept(".extern");
    while (in_.accept(".visible") || in_.accept(".weak") || in_.accept(".common")) continue;
    if (in_.at(".entry") || in_.at(".func")) return read_routine();
    if (!at_space()) in_.fail_expecting("a kernel, a function or a variable");
    read_variables(ptx_.variables, external);
  }

  void skip_past(std::string_view last) {
    while (!in_.at(Kind::end) && !in_.at(last)) in_.next();
    in_.expect(last);
  }

  void read_target() {
    do {
      const std::string name = in_.word();
      if (name.starts_with("sm_")) {
        std::from_chars(name.data() + 3, name.data() + name.size(), ptx_.architecture);
        ptx_.specific = name.ends_with('a');
      }
    } while (in_.accept(","));
  }

  void read_file() {
    const int index = read_int();
    ptx_.source_files[index] = std::make_shared<const std::string>(in_.string());
    while (in_.accept(",")) in_.number();
  }

  int read_int() { return static_cast<int>(in_.integer(INT_MAX)); }
  bool at_space() const { return in_.at(Kind::dotted) && parse_space(in_.peek().text.substr(1)); }

  /// Reads from the space to the type. The size is that of one element.
  Variable read_variable_head() {
    if (in_.at(".reg")) in_.fail("register parameters are not supported", ErrorCode::unsupported);
    if (!at_space() || in_.at(".shared::cluster")) in_.fail_expecting("a state space");
    Variable head{.ptx_line = in_.peek().line};
    head.space = *parse_space(in_.next().text.substr(1));
    uint64_t lanes = 1;
    bool is_pointer = false;  // What follows `.ptr` describes the memory pointed to.
    while (in_.at(Kind::dotted)) {
      const std::string_view word = in_.next().text.substr(1);
      if (const auto type = parse_type(word)) {
        head.type = *type;
        head.size = size_of(*type) * lanes;
      } else if (word == "align") {
        const auto alignment = static_cast<uint32_t>(in_.integer(1 << 16));
        if (!std::has_single_bit(alignment)) in_.fail("an alignment must be a power of two");
        if (!is_pointer) head.alignment = alignment;
      } else if (word == "v2" || word == "v4") {
        lanes = word == "v2" ? 2 : 4;
      } else if (word == "attribute") {
        skip_past(")");
      } else if (word == "ptr" || (is_pointer && parse_space(word))) {
        is_pointer = true;
      } else {
        in_.fail(fmt::format("'.{}' variables are not supported", word), ErrorCode::unsupported);
      }
    }
    if (head.size == 0) in_.fail_expecting("a type");
    head.alignment = std::max(head.alignment, static_cast<uint32_t>(head.size));
    return head;
  }

  Variable read_declarator(Variable variable) {
    variable.name = in_.word();
    while (in_.accept("[")) {
      variable.size *= in_.at("]") ? 0 : in_.integer(kMaxVariableBytes);
      if (variable.size > kMaxVariableBytes) in_.fail("a variable over 1 GiB", ErrorCode::limit);
      in_.expect("]");
    }
    if (in_.accept("=")) {
      flatten(read_operand(0), variable.initializer);
      const uint64_t given = variable.initializer.size() * size_of(variable.type);
      if (variable.size == 0) variable.size = given;
      if (given > variable.size) in_.fail(fmt::format("too many values for {}", variable.name));
    }
    return variable;
  }

  void read_variables(NameMap<Variable>& variables, bool external) {
    Variable head = read_variable_head();
    head.external = external;
    do {
      const Variable variable = read_declarator(head);
      variables[variable.name] = variable;
    } while (in_.accept(","));
    in_.expect(";");
  }

  std::vector<std::string> read_parameters(Scope& scope) {
    std::vector<std::string> names;
    if (!in_.accept("(") || in_.accept(")")) return names;
    do {
      if (!in_.at(".param") && !in_.at(".reg")) in_.fail_expecting("'.param'");
      const Variable parameter = read_declarator(read_variable_head());
      if (!scope.variables.emplace(parameter.name, parameter).second) {
        in_.fail(fmt::format("two parameters are named {}", parameter.name));
      }
      names.push_back(parameter.name);
    } while (in_.accept(","));
    in_.expect(")");
    return names;
  }

  void read_tuning_directive(Routine& routine) {
    const std::string_view name = in_.next().text;
    if (name == ".pragma") return skip_past(";");
    std::vector<uint64_t> values;
    if (in_.at(Kind::number)) {
      do values.push_back(in_.integer(1 << 20));
      while (in_.accept(","));
    }
    values.resize(3, 1);
    if (name == ".maxntid") routine.max_threads = values[0] * values[1] * values[2];
    if (name == ".reqntid") routine.required_threads = values;
    if (name == ".reqnctapercluster") routine.required_cluster = values;
    if (name == ".explicitcluster") routine.explicit_cluster = true;
    if (name == ".maxclusterrank") routine.max_cluster_blocks = values[0];
    if (name == ".minnctapersm") routine.min_blocks = values[0];
    if (name == ".maxnreg") routine.max_registers = values[0];
  }

  void read_routine() {
    Routine routine{.ptx_line = in_.peek().line};
    routine.is_kernel = in_.next().text == ".entry";
    routine.scopes.emplace_back();
    if (!routine.is_kernel) routine.results = read_parameters(routine.scopes[0]);
    routine.name = in_.word();
    routine.parameters = read_parameters(routine.scopes[0]);
    while (in_.at(Kind::dotted) && !at_declaration()) read_tuning_directive(routine);
    if (in_.accept("{")) {
      routine.defined = true;
      source_ = {};
      home_file_.reset();
      inlined_.clear();
      read_scope(routine, 0, 0);
    } else if (!in_.accept(";") && !at_declaration()) {
      in_.fail_expecting("'{' or ';'");
    }
    Routine& known = ptx_.routines[routine.name];
    if (known.defined && routine.defined) in_.fail(routine.name + " is defined twice");
    if (!known.defined) known = std::move(routine);
  }

  bool at_declaration() const {
    return at_space() || in_.at(".visible") || in_.at(".extern") || in_.at(".weak") ||
           in_.at(".func") || in_.at(".entry");
  }

  /// Reads up to and including the closing brace.
  void read_scope(Routine& routine, int parent, int depth) {
    if (depth > kMaxNesting) in_.fail("braces are nested too deeply", ErrorCode::limit);
    const auto scope = static_cast<int>(routine.scopes.size());
    routine.scopes.push_back({.parent = parent});
    while (!in_.accept("}")) {
      if (in_.accept("{")) {
        read_scope(routine, scope, depth + 1);
      } else if (in_.accept(".reg")) {
        read_registers(routine.scopes.at(scope));
      } else if (in_.accept(".loc")) {
        read_location();
      } else if (in_.accept(".pragma")) {
        skip_past(";");
      } else if (at_space()) {
        read_variables(routine.scopes.at(scope).variables, false);
      } else if (!in_.accept(";")) {
        read_statement(routine, scope);
      }
    }
  }

  void read_registers(Scope& scope) {
    if (!in_.at(Kind::dotted)) in_.fail_expecting("a type");
    const bool is_predicate = in_.at(".pred");
    while (in_.at(Kind::dotted)) in_.next();
    do {
      const std::string name = in_.word();
      uint64_t count = 0;
      if (in_.accept("<")) {
        count = in_.integer(INT_MAX);
        in_.expect(">");
      }
      scope.registers[name] = count;
      if (is_predicate) scope.predicates.insert(name);
    } while (in_.accept(","));
    in_.expect(";");
  }

  /// Code inlined from another file, such as a CUDA header, is put at the line that called it.
  void read_location() {
    using Position = std::array<int, 3>;
    const Position position = {read_int(), read_int(), read_int()};
    SourceLine shown = {position[0], position[1]};
    while (in_.accept(",")) {
      if (in_.accept("inlined_at")) {
        const Position caller = {read_int(), read_int(), read_int()};
        if (position[0] == home_file_) continue;
        const auto known = inlined_.find(caller);
        shown = known != inlined_.end() ? known->second : SourceLine{caller[0], caller[1]};
      } else {
        in_.expect("function_name");
        in_.next();
        if (in_.accept("+")) in_.number();
      }
    }
    if (!home_file_) home_file_ = shown.file;
    inlined_[position] = shown;
    if (shown.line > 0) source_ = shown;
  }

  void read_statement(Routine& routine, int scope) {
    Statement statement{.scope = scope, .ptx_line = in_.peek().line, .source = source_};
    if (in_.accept("@"))
      statement.guard =
          Operand{.kind = Operand::Kind::name, .negated = in_.accept("!"), .name = in_.word()};
    if (!in_.at(Kind::word)) in_.fail_expecting("an instruction");
    statement.opcode = in_.word();
    if (!statement.guard && in_.accept(":")) return read_label(routine, scope, statement.opcode);
    while (in_.at(Kind::dotted)) statement.modifiers.emplace_back(in_.next().text.substr(1));
    statement.operands = read_operands(";", 0);
    routine.body.push_back(std::move(statement));
  }

  void read_label(Routine& routine, int scope, const std::string& name) {
    if (in_.accept(".callprototype") || in_.accept(".calltargets")) return skip_past(";");
    if (in_.accept(".branchtargets")) {
      routine.scopes.at(scope).branch_targets[name] = read_operands(";", 0);
    } else if (!routine.scopes.at(scope).labels.emplace(name, routine.body.size()).second) {
      in_.fail(fmt::format("the label {} is defined twice", name));
    }
  }

  std::vector<Operand> read_operands(std::string_view last, int depth) {
    std::vector<Operand> operands;
    if (in_.accept(last)) return operands;
    do {
      Operand operand = read_operand(depth);
      if (in_.accept("|")) {
        operand = {.kind = Operand::Kind::pair, .items = {std::move(operand), read_operand(depth)}};
      }
      operands.push_back(std::move(operand));
    } while (in_.accept(","));
    in_.expect(last);
    return operands;
  }

  Operand read_operand(int depth) {
    if (depth > kMaxNesting) in_.fail("an operand is nested too deeply", ErrorCode::limit);
    if (in_.accept("[")) {
      return {.kind = Operand::Kind::address, .items = read_operands("]", depth + 1)};
    }
    if (in_.at("{") || in_.at("(")) {
      const std::string_view last = in_.next().text == "{" ? "}" : ")";
      return {.kind = Operand::Kind::list, .items = read_operands(last, depth + 1)};
    }
    Operand operand = in_.at(Kind::word) || in_.at("!") ? read_name() : read_signed_number();
    while (in_.accept("+") || in_.at("-")) operand.bits += read_signed_number().bits;
    return operand;
  }

  Operand read_name() {
    Operand operand{.kind = Operand::Kind::name, .negated = in_.accept("!"), .name = in_.word()};
    if (operand.name == "generic" && in_.accept("(")) {
      operand.generic = true;
      operand.name = in_.word();
      in_.expect(")");
    }
    if (in_.at(Kind::dotted)) operand.name += in_.next().text;
    return operand;
  }

  Operand read_signed_number() {
    const bool negative = in_.accept("-");
    if (!in_.at(Kind::number)) in_.fail_expecting("an operand");
    Operand number = in_.number();
    if (!negative) return number;
    if (number.kind == Operand::Kind::integer) {
      number.bits = 0 - number.bits;
    } else {
      number.bits ^= uint64_t{1} << (number.kind == Operand::Kind::float32 ? 31 : 63);
    }
    return number;
  }

  Ptx ptx_;
  Lexer in_;
  SourceLine source_;
  std::optional<int> home_file_;  ///< The file of the routine being read.
  std::map<std::array<int, 3>, SourceLine> inlined_;
};

}  // namespace

Ptx read_ptx(std::string_view text, std::string file) {
  return Reader(text, std::move(file)).read();
}

}  // namespace loopwright::sim
