#include "sim/decode/decoder.h"

#include <fmt/core.h>

#include <algorithm>

namespace loopwright::sim {
namespace {

using Kind = Operand::Kind;

const Opcode* find_opcode(const Decoder& d,
                          std::initializer_list<std::span<const Opcode>> families) {
  for (const std::span<const Opcode> family : families) {
    for (const Opcode& opcode : family) {
      if (opcode.name == d.opcode()) return &opcode;
    }
  }
  return nullptr;
}

}  // namespace

Decoder::Decoder(Linker& names, const Statement& source)
    : linker(names),
      statement(source),
      modifiers_(source.modifiers.begin(), source.modifiers.end()) {
  instruction.location = linker.ptx().locate(statement);
  if (!statement.guard) return;
  instruction.guard = linker.find_register(statement.scope, statement.guard->name);
  instruction.guard_negated = statement.guard->negated;
  if (!instruction.guard) fail(fmt::format("{} is not a register", statement.guard->name));
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<size_t> Decoder::take_one(std::initializer_list<std::string_view> choices) {
  const auto found =
      std::find_first_of(modifiers_.begin(), modifiers_.end(), choices.begin(), choices.end());
  if (found == modifiers_.end()) return std::nullopt;
  const auto* choice = std::find(choices.begin(), choices.end(), *found);
  modifiers_.erase(found);
  return static_cast<size_t>(choice - choices.begin());
}

size_t Decoder::require_one(std::initializer_list<std::string_view> choices) {
  const std::optional<size_t> choice = take_one(choices);
  if (!choice) fail_unsupported();
  return *choice;
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = parse_type(modifier)) {
      take(modifier);
      return *type;
    }
  }
  fail_unsupported();
}

Type Decoder::take_integer_type() {
  const Type type = take_type();
  if (!is_integer(type)) fail_unsupported();
  return type;
}

Space Decoder::take_space() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Space> space = parse_space(modifier)) {
      take(modifier);
      return *space;
    }
  }
  return Space::generic;
}

void Decoder::take_cache_hints() {
  if (take("L2::cache_hint") && count() > 0) operand(count() - 1);
  while (take_one({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"})) continue;
  std::erase_if(modifiers_, [](std::string_view modifier) {
    return modifier.starts_with("L1::") || modifier.starts_with("L2::");
  });
}

bool Decoder::has_float_type() const {
  return std::any_of(modifiers_.begin(), modifiers_.end(), [](std::string_view modifier) {
    const std::optional<Type> type = parse_type(modifier);
    return type && !is_integer(*type) && type != Type::pred;
  });
}

const Operand& Decoder::operand(size_t index) {
  if (index >= count()) fail("an operand is missing");
  operands_used_ = std::max(operands_used_, index + 1);
  return statement.operands[index];
}

std::span<const Operand> Decoder::elements(size_t index, size_t expected) {
  const Operand& whole = operand(index);
  const auto found = whole.kind == Kind::list ? std::span(whole.items) : std::span(&whole, 1);
  if (found.size() != expected) {
    fail(fmt::format("operand {} has {} elements, not {}", index + 1, found.size(), expected));
  }
  return found;
}

Slot Decoder::source(const Operand& value, Type type) {
  if (value.kind == Kind::list && value.items.size() == 1) return source(value.items[0], type);
  if (value.kind >= Kind::address) fail("expected a register or a number");
  if (value.kind != Kind::name) {
    return instruction.inputs.emplace_back(constant(literal_bits(value, type)));
  }
  const Address place = linker.resolve(statement.scope, value.name);
  instruction.inputs.push_back(place.base);
  const uint64_t offset = place.offset + value.bits;
  if (value.negated)
    return map(
        temporary(), [](uint64_t a) { return ~a & 1; }, place.base);
  if (offset == 0) return place.base;
  if (place.base == constant(0)) return constant(offset);
  return map(
      temporary(), [offset](uint64_t a) { return a + offset; }, place.base);
}

Slot Decoder::target(const Operand& value) {
  if (value.kind == Kind::list && value.items.size() == 1) return target(value.items[0]);
  if (value.kind != Kind::name) fail("the result must go to a register");
  if (value.name == "_") return temporary();
  const std::optional<Slot> slot = linker.find_register(statement.scope, value.name);
  if (!slot) fail(fmt::format("{} is not a register", value.name));
  return instruction.outputs.emplace_back(*slot);
}

std::pair<Slot, Slot> Decoder::target_pair() {
  const Operand& both = operand(0);
  if (both.kind == Kind::pair) return {target(both.items[0]), target(both.items[1])};
  return {target(both), temporary()};
}

std::vector<Slot> Decoder::sources(size_t index, size_t expected, Type type) {
  std::vector<Slot> slots;
  for (const Operand& element : elements(index, expected)) slots.push_back(source(element, type));
  return slots;
}

std::vector<Slot> Decoder::targets(size_t index, size_t expected) {
  std::vector<Slot> slots;
  for (const Operand& element : elements(index, expected)) slots.push_back(target(element));
  return slots;
}

Address Decoder::address(size_t index) {
  const Operand& brackets = operand(index);
  if (brackets.kind != Kind::address || brackets.items.size() != 1) fail("expected an address");
  return address(brackets.items[0]);
}

Address Decoder::address(const Operand& inside) {
  if (inside.kind == Kind::integer) return {.offset = inside.bits};
  if (inside.kind != Kind::name) fail("expected an address");
  Address place = linker.resolve(statement.scope, inside.name);
  place.offset += inside.bits;
  instruction.inputs.push_back(place.base);
  return place;
}

uint64_t Decoder::immediate(size_t index) {
  const Operand& value = operand(index);
  if (value.kind != Kind::integer) fail(fmt::format("operand {} must be an integer", index + 1));
  return value.bits;
}

Slot Decoder::copy(Slot to, Slot from) {
  return map(
      to, [](uint64_t a) { return a; }, from);
}

void Decoder::add(Step* step) { instruction.steps.push_back(std::unique_ptr<Step>(step)); }

void Decoder::fail_unsupported() const {
  throw Error(ErrorCode::unsupported,
              fmt::format("the simulator lacks the instruction {}", statement.spelling()));
}

void Decoder::fail(std::string_view why) const {
  throw Error(ErrorCode::syntax, fmt::format("{}: {}", statement.spelling(), why));
}

Instruction Decoder::finish() && {
  if (!modifiers_.empty()) fail_unsupported();
  if (operands_used_ < count()) fail("there are too many operands");
  return std::move(instruction);
}

Instruction decode(Linker& linker, const Statement& statement) {
  try {
    Decoder d(linker, statement);
    const Opcode* opcode =
        find_opcode(d, {d.has_float_type() ? float_opcodes() : integer_opcodes(), move_opcodes()});
    if (opcode != nullptr) {
      d.instruction.dependence = Dependence::all;
    } else {
      opcode = find_opcode(d, {memory_opcodes(), async_opcodes(), control_opcodes(), warp_opcodes(),
                               matrix_opcodes(), mbarrier_opcodes(), cluster_opcodes(),
                               warpgroup_opcodes(), tensor_map_opcodes()});
    }
    if (opcode == nullptr) d.fail_unsupported();
    opcode->decode(d);
    return std::move(d).finish();
  } catch (Error& error) {
    error.at(error.code() == ErrorCode::syntax ? Location{linker.ptx().file, statement.ptx_line}
                                               : linker.ptx().locate(statement));
    throw;
  }
}

}  // namespace loopwright::sim
