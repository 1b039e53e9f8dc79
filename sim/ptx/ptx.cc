#include "sim/ptx/ptx.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace loopwright::sim {

std::optional<Type> parse_type(std::string_view name) {
  constexpr std::string_view kNames[] = {"b8",  "b16",  "b32",   "b64",    "u8",     "u16",
                                         "u32", "u64",  "s8",    "s16",    "s32",    "s64",
                                         "f16", "bf16", "f16x2", "bf16x2", "tf32",   "f32",
                                         "f64", "e4m3", "e5m2",  "e4m3x2", "e5m2x2", "pred"};
  const auto* found = std::find(std::begin(kNames), std::end(kNames), name);
  if (found == std::end(kNames)) return std::nullopt;
  return static_cast<Type>(found - kNames);
}

std::optional<Space> parse_space(std::string_view name) {
  if (name == "global") return Space::global;
  if (name == "shared" || name == "shared::cta") return Space::shared;
  if (name == "shared::cluster") return Space::cluster;
  if (name == "local") return Space::local;
  if (name == "const") return Space::constant;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::param;
  return std::nullopt;
}

uint64_t literal_bits(const Operand& literal, Type type) {
  if (literal.kind == Operand::Kind::float64 && type == Type::f32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.bits)));
  }
  if (literal.kind == Operand::Kind::float32 && type == Type::f64) {
    return std::bit_cast<uint64_t>(
        double{std::bit_cast<float>(static_cast<uint32_t>(literal.bits))});
  }
  return type == Type::pred ? uint64_t{literal.bits != 0} : literal.bits;
}

std::string Statement::spelling() const {
  std::string text = opcode;
  for (const std::string& modifier : modifiers) text += "." + modifier;
  return text;
}

Location Ptx::locate(const Statement& statement) const {
  const auto source = source_files.find(statement.source.file);
  if (statement.source.line == 0 || source == source_files.end()) return {file, statement.ptx_line};
  return {source->second, statement.source.line};
}

std::string source_name(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  // Names are spelled as a length and that many characters. A function's own name is the last one
  // of the first run of them; a variable local to a function ("_ZZ") has the very last one.
  const bool is_local = symbol.starts_with("_ZZ");
  const bool is_nested = symbol.starts_with("_ZN");
  const char* const end = symbol.data() + symbol.size();
  std::string name = symbol;
  bool found = false;
  for (const char* at = symbol.data() + 2; at < end;) {
    size_t length = 0;
    const char* text = std::from_chars(at, end, length).ptr;
    const auto left = static_cast<size_t>(end - text);
    const bool fits = length > 0 && length <= left;
    if (is_local) {
      const bool is_last = fits && (length == left || (text[length] == '_' && left - length <= 3));
      if (is_last && at[-1] == 'E') return {text, length};
      ++at;
    } else if (fits && (is_nested || !found)) {
      name.assign(text, length);
      found = true;
      at = text + length;
    } else if (found) {
      break;
    } else {
      ++at;
    }
  }
  return name;
}

}  // namespace loopwright::sim
