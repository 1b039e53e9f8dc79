// The types of vectors, and what the helpers for all operations are made of.

#include "codegen/c/c_vector_operations.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "codegen/c/vector_math.h"

namespace loopwright {
namespace {

constexpr int kLeastRegisterBytes = 16;

std::string with_condition(std::string_view condition, std::string_view also) {
  return fmt::format("{}{}{}", condition, also.empty() ? "" : " && ", also);
}

std::string called_name(const Code& call) { return call.text.substr(0, call.text.find('(')); }

}  // namespace

CVectorOperations::CVectorOperations(const Function& function, int vector_bytes, bool own_math)
    : Emitter(function, "static inline"), vector_bytes_(vector_bytes), own_math_(own_math) {
  walk_pruned(function.root, [&](const Stmt& stmt) {
    const auto* view = stmt.as<View>();
    if (view != nullptr && view->buffer.dtype() != view->source.dtype()) retypes_memory_ = true;
    return stmt.contains(StmtKind::view);
  });
  walk_exprs(function.root, [&](const Expr& expr) {
    if (!is_float(expr.dtype())) return;
    subtracts_floats_ |= expr.op() == Op::sub || expr.op() == Op::neg ||
                         expr.op() == Op::copysign ||
                         (expr.op() == Op::constant && expr.value().as_float() < 0);
  });
}

bool CVectorOperations::fits(Type type) const {
  return type.lanes * working_size(type.dtype) <= std::max(vector_bytes_, kLeastRegisterBytes);
}

Type CVectorOperations::held(Type type) {
  const int size = size_of(type.dtype);
  if (type.lanes == 1 || size > 2) return type;
  return {type.dtype, std::max(type.lanes, kLeastRegisterBytes / size)};
}

std::string CVectorOperations::type_name(Type type) {
  if (type.lanes == 1 && (!retypes_memory_ || !is_data(type.dtype)))
    return Emitter::type_name(type);
  if (type.lanes == 1) {
    std::string name = "lw_" + suffix(type);
    require(name, [&] {
      return fmt::format("typedef {} {} __attribute__((may_alias));\n", Emitter::type_name(type),
                         name);
    });
    return name;
  }
  if (!std::has_single_bit(static_cast<unsigned>(type.lanes)))
    throw Error(ErrorCode::unsupported, "C has no type for " + to_string(type));
  const DType element = type.dtype == boolean || is_half(type.dtype)
                            ? unsigned_type(size_of(type.dtype))
                            : type.dtype;
  std::string name = suffix(held({element, type.lanes}));
  // The low alignment and may_alias let a pointer to any element be read as a vector.
  require(name, [&] {
    return fmt::format("typedef {} {} __attribute__((vector_size({}), aligned({}), may_alias));\n",
                       Emitter::type_name(element), name, bytes_of(held(type)), size_of(element));
  });
  return name;
}

Code CVectorOperations::vector_operation(Op op, Type type, const std::vector<Code>& operands) {
  if (!is_half(type.dtype)) {
    return is_float(type.dtype) ? float_vectors(op, type, operands)
                                : integer_vectors(op, {concrete(type.dtype), type.lanes}, operands);
  }
  const Type singles = {f32, type.lanes};
  std::vector<Code> widened;
  widened.reserve(operands.size());
  for (const Code& operand : operands) widened.push_back(convert(f32, type, operand));
  return convert(type.dtype, singles, float_vectors(op, singles, widened));
}

Code CVectorOperations::braced(Type type, const std::vector<std::string>& lanes) {
  return {fmt::format("({}){{{}}}", type_name(type), absl::StrJoin(lanes, ", "))};
}

Code CVectorOperations::splat(Type type, const Code& value) {
  const Type element = type.dtype;
  const Type whole = held(type);
  return helper("lw_splat_" + suffix(whole), whole, {&element, 1}, {&value, 1}, [&] {
    return returned(braced(whole, std::vector<std::string>(whole.lanes, "a")));
  });
}

Code CVectorOperations::blend(Type type, const Code& mask, const Code& then_value,
                              const Code& else_value) {
  const std::vector<Type> params = {mask_type(type), type, type};
  const std::vector<Code> operands = {mask, then_value, else_value};
  // By bits, since a loop over the lanes would need the if-conversion that GCC is denied.
  return helper("lw_select_" + suffix(held(type)), type, params, operands,
                [&] { return expand("return ($type)((a & ($ints)b) | (~a & ($ints)c));", type); });
}

CVectorOperations::Instruction CVectorOperations::x86(Type widest, std::string text,
                                                      std::string_view also) {
  const int bytes = bytes_of(held(widest));
  if (bytes == 64) return {with_condition("defined(__AVX512BW__)", also), std::move(text), "v"};
  if (bytes != 16 && bytes != 32) return {};
  return {with_condition("defined(__AVX2__)", also), std::move(text), "x"};
}

CVectorOperations::Instruction CVectorOperations::x86_for_gcc(Type widest, std::string text,
                                                              std::string_view also) {
  Instruction result = x86(widest, std::move(text), with_condition("!defined(__clang__)", also));
  result.reads_memory = true;
  return result;
}

CVectorOperations::Instruction CVectorOperations::neon(Type widest, std::string text,
                                                       std::string_view also) {
  if (bytes_of(held(widest)) != 16) return {};
  return {with_condition("defined(__aarch64__)", also), std::move(text), "w"};
}

std::string CVectorOperations::first_of(const std::vector<Instruction>& instructions, Type result,
                                        int inputs, const std::string& portable) {
  std::string text;
  for (const Instruction& one : instructions) {
    if (one.condition.empty()) continue;
    std::vector<std::string> operands;
    for (int at = one.accumulates ? 1 : 0; at < inputs; ++at) {
      operands.push_back(fmt::format("\"{}{}\"({})", one.constraint,
                                     one.reads_memory && at == inputs - 1 ? "m" : "", "abc"[at]));
    }
    text += fmt::format("#{} {}\n{} r{};\n__asm__(\"{}\" : \"{}{}\"(r) : {});\nreturn r;\n",
                        text.empty() ? "if" : "elif", one.condition, type_name(result),
                        one.accumulates ? " = a" : "", one.text, one.accumulates ? '+' : '=',
                        one.constraint, absl::StrJoin(operands, ", "));
  }
  return text.empty() ? portable : fmt::format("{}#else\n{}\n#endif", text, portable);
}

std::string CVectorOperations::expand(std::string_view formula, Type type, bool brief) {
  std::string text;
  for (size_t at = 0; (at = formula.find('$')) != std::string_view::npos;) {
    text += formula.substr(0, at);
    formula.remove_prefix(at + 1);
    const auto end = std::find_if_not(formula.begin(), formula.end(),
                                      [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
    const std::string_view word(formula.begin(), end);
    // Before a digit it is part of some assembly.
    text +=
        absl::ascii_isdigit(word[0]) ? fmt::format("${}", word) : placeholder(word, type, brief);
    formula.remove_prefix(word.size());
  }
  return text.append(formula);
}

std::string CVectorOperations::placeholder(std::string_view word, Type type, bool brief) {
  const DType bits = unsigned_type(size_of(type.dtype));
  if (word == "type") return type_name(type);
  if (word == "ints") return type_name(mask_type(type));
  if (word == "words") return type_name({bits, type.lanes});
  if (word == "word") return c_type(bits);
  if (word == "lanes") return std::to_string(type.lanes);
  if (word == "brief") return brief ? "1" : "0";
  if (word == "sign")
    return fmt::format("({}){:#x}u", c_type(bits), uint64_t{1} << (bits_of(bits) - 1));
  if (word == "select") return called_name(blend(type, {}, {}, {}));
  if (word == "splat") return called_name(splat(type, {}));
  if (word == "any") return called_name(any_lane(mask_type(type), {}));
  if (word == "lesser" || word == "greater")
    return called_name(ordered_extreme(word == "lesser" ? Op::min : Op::max, type, {{}, {}}));
  if (type.dtype == f64 && !formula_on_doubles(word, brief).text.empty()) {
    return called_name(
        in_doubles(word, type, brief, std::vector<Code>(formula_on_doubles(word, brief).arity)));
  }
  const Op op = parse_op(word).value();
  return called_name(vector_operation(op, type, std::vector<Code>(op_info(op).arity)));
}

Code CVectorOperations::in_halves(DType to, Type from, const std::vector<Code>& operands,
                                  Callback<Code(Type, const std::vector<Code>&)> compute) {
  const int half = from.lanes / 2;
  std::vector<Code> results;
  for (const int first : {0, half}) {
    std::vector<Code> parts;
    parts.reserve(operands.size());
    for (const Code& operand : operands) parts.push_back(part(from, {first, half}, operand));
    results.push_back(compute({from.dtype, half}, parts));
  }
  return join({to, half}, results);
}

std::string CVectorOperations::lane_loop(Op op, Type type) {
  std::vector<Code> inputs = {{"a[i]"}, {"b[i]"}, {"c[i]"}};
  inputs.resize(op_info(op).arity);
  return fmt::format("for (int i = 0; i < {}; ++i) a[i] = {};\nreturn a;", type.lanes,
                     Emitter::operation(op, type.dtype, std::move(inputs)).text);
}

}  // namespace loopwright
