#pragma once

// Turns one statement into an Instruction. Each family of instructions has a file with a table of
// opcodes, whose entries take the modifiers that they understand; any left over is an error.

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/decode/linker.h"
#include "sim/execute/machine.h"

namespace loopwright::sim {

class Decoder {
 public:
  Decoder(Linker& names, const Statement& source);

  const std::string& opcode() const { return statement.opcode; }
  /// Removes the modifier, if it is there.
  bool take(std::string_view modifier);
  /// Removes one of `choices` and gives its position among them.
  std::optional<size_t> take_one(std::initializer_list<std::string_view> choices);
  size_t require_one(std::initializer_list<std::string_view> choices);
  /// Removes the first of the remaining modifiers that is a type.
  Type take_type();
  Type take_integer_type();
  Space take_space();
  /// Removes the hints for caches, which change no result.
  void take_cache_hints();
  bool has_float_type() const;
  const std::vector<std::string_view>& modifiers() const { return modifiers_; }

  size_t count() const { return statement.operands.size(); }
  const Operand& operand(size_t index);
  /// The elements of a vector operand, or the operand alone; they must be `expected` many.
  std::span<const Operand> elements(size_t index, size_t expected);
  Slot source(const Operand& value, Type type);
  Slot source(size_t index, Type type = Type::b64) { return source(operand(index), type); }
  Slot target(const Operand& value);
  Slot target(size_t index = 0) { return target(operand(index)); }
  /// The registers of `d|p`; the second is a temporary if it is absent.
  std::pair<Slot, Slot> target_pair();
  std::vector<Slot> sources(size_t index, size_t expected, Type type);
  std::vector<Slot> targets(size_t index, size_t expected);
  Address address(size_t index);
  /// The address that `inside` gives between brackets.
  Address address(const Operand& inside);
  uint64_t immediate(size_t index);
  Slot temporary() { return linker.scratch(temporaries_++); }
  Slot constant(uint64_t bits) { return linker.constant(bits); }

  /// Adds the step `action(Warp&, Mask)`.
  template <class Action>
  void emit(Action action) {
    struct Bound final : Step {
      explicit Bound(Action&& bound) : act(std::move(bound)) {}
      void run(Warp& warp, Mask lanes) const override { act(warp, lanes); }
      Action act;
    };
    add(new Bound(std::move(action)));
  }

  /// Adds the step `to = function(from...)` for each lane, with the operands read as T.
  template <class T = uint64_t, class Function, class... Slots>
  Slot map(Slot to, Function function, Slots... from) {
    emit([=](Warp& warp, Mask lanes) {
      apply<T>(function, lanes, warp.out(to).data(), warp.in(from).data()...);
    });
    return to;
  }
  Slot copy(Slot to, Slot from);

  [[noreturn]] void fail_unsupported() const;
  [[noreturn]] void fail(std::string_view why) const;
  /// Checks that every modifier and operand was understood.
  Instruction finish() &&;

  Linker& linker;
  const Statement& statement;
  Instruction instruction;

 private:
  template <class T, class Function, class... Values>
  static void apply(Function function, Mask lanes, uint64_t* to, const Values*... from) {
    for_lanes(lanes,
              [=](size_t lane) { to[lane] = to_bits(function(from_bits<T>(from[lane])...)); });
  }
  /// Takes ownership. A raw pointer saves instantiating a unique_ptr for each kind of step.
  void add(Step* step);

  std::vector<std::string_view> modifiers_;
  size_t operands_used_ = 0;
  int temporaries_ = 0;
};

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};

/// The families. An opcode that is in the first two goes to the first if it has a float type.
std::span<const Opcode> float_opcodes();
std::span<const Opcode> integer_opcodes();
std::span<const Opcode> move_opcodes();
std::span<const Opcode> memory_opcodes();
std::span<const Opcode> async_opcodes();
std::span<const Opcode> control_opcodes();
std::span<const Opcode> warp_opcodes();
std::span<const Opcode> matrix_opcodes();
std::span<const Opcode> mbarrier_opcodes();
std::span<const Opcode> cluster_opcodes();
std::span<const Opcode> warpgroup_opcodes();
std::span<const Opcode> tensor_map_opcodes();

/// These decode the rest of an instruction whose opcode is in another family.
void decode_bulk_copy(Decoder& d, bool reduces);
void decode_arrival_after_copies(Decoder& d);
void decode_cluster_barrier(Decoder& d);
void decode_async_store(Decoder& d);

/// Decodes a call of a function that the driver supplies. Returns false for any other.
bool decode_system_call(Decoder& d, const std::string& name);

Instruction decode(Linker& linker, const Statement& statement);

}  // namespace loopwright::sim
