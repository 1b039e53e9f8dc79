// ptxas may fuse a `mul` and an `add` that name no rounding, and then rounds only once. It is seen
// to do so when every use of the product is such a sum in the same basic block, and to prefer a
// sum's first operand. The same is done here.

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "sim/decode/decoder.h"

namespace loopwright::sim {
namespace {

/// Whether it has three operands, and no modifiers but `.ftz` and a float type.
bool is_loose(const Statement& statement) {
  const std::vector<std::string>& modifiers = statement.modifiers;
  if (statement.guard || statement.operands.size() != 3 || modifiers.empty()) return false;
  const std::optional<Type> type = parse_type(modifiers.back());
  return type && !is_integer(*type) &&
         (modifiers.size() == 1 || (modifiers.size() == 2 && modifiers[0] == "ftz"));
}

class Fuser {
 public:
  Fuser(Linker& linker, const Routine& routine, std::span<Instruction> code)
      : linker_(linker), body_(routine.body), code_(code), starts_block_(code.size() + 1) {
    for (const Scope& scope : routine.scopes) {
      for (const auto& [name, index] : scope.labels) starts_block_[index] = true;
    }
    for (size_t i = 0; i < code.size(); ++i) {
      if (code[i].flow != Flow::next) starts_block_[i + 1] = true;
      for (const Slot slot : code[i].inputs) ++reads_[slot];
    }
  }

  void run() {
    std::map<size_t, std::pair<size_t, size_t>> chosen;  // For a sum, its operand and the product.
    for (size_t i = 0; i < body_.size(); ++i) {
      if (body_[i].opcode != "mul" || !is_loose(body_[i]) || code_[i].outputs.size() != 1) continue;
      for (const auto& [sum, operand] : uses_of(i)) {
        if (operand == 0 || !chosen.contains(sum)) chosen[sum] = {operand, i};
      }
    }
    for (const auto& [sum, choice] : chosen) fuse(sum, choice.first, choice.second);
  }

 private:
  /// Each sum that takes the result of `product`, and as which operand; none if it has other uses.
  std::vector<std::pair<size_t, size_t>> uses_of(size_t product) {
    const Slot slot = code_[product].outputs[0];
    const auto count = [&](const std::vector<Slot>& slots) {
      return static_cast<size_t>(std::count(slots.begin(), slots.end(), slot));
    };
    std::vector<std::pair<size_t, size_t>> uses;
    size_t unseen = reads_[slot] - count(code_[product].inputs);
    for (size_t i = product + 1; i < body_.size() && !starts_block_[i] && unseen > 0; ++i) {
      if (const size_t reads = count(code_[i].inputs); reads > 0) {
        const Statement& user = body_[i];
        if ((user.opcode != "add" && user.opcode != "sub") || !is_loose(user) ||
            code_[i].inputs[0] == code_[i].inputs[1] ||
            user.modifiers != body_[product].modifiers) {
          return {};
        }
        unseen -= reads;
        uses.emplace_back(i, code_[i].inputs[0] == slot ? 0 : 1);
      }
      if (count(code_[i].outputs) > 0 && !code_[i].guard) return uses;
      if (count(code_[i].outputs) > 0) return {};
    }
    if (unseen > 0) uses.clear();
    return uses;
  }

  /// Puts the steps of `opcode operands`, with the type of statement `at`, before its own.
  void prepend(size_t at, const char* opcode, std::vector<Operand> operands) {
    Statement made = body_[at];
    made.opcode = opcode;
    made.operands = std::move(operands);
    if (made.opcode == "mov") made.modifiers = {made.modifiers.back()};
    Instruction extra = decode(linker_, made);
    auto& steps = code_[at].steps;
    steps.insert(steps.begin(), std::make_move_iterator(extra.steps.begin()),
                 std::make_move_iterator(extra.steps.end()));
  }

  /// The product keeps its factors, whose registers may change before the sum.
  void fuse(size_t sum, size_t operand, size_t product) {
    const auto hidden = [](const std::string& name) {
      return Operand{.kind = Operand::Kind::name, .name = Linker::kHidden + name};
    };
    const Operand a = hidden("a" + std::to_string(product));
    const Operand b = hidden("b" + std::to_string(product));
    const Operand negated = hidden("negated");
    prepend(product, "mov", {a, body_[product].operands[1]});
    prepend(product, "mov", {b, body_[product].operands[2]});
    const Operand& other = body_[sum].operands[2 - operand];
    std::vector<Operand> operands = {body_[sum].operands[0], a, b, other};
    const bool subtracts = body_[sum].opcode == "sub";
    if (subtracts) operands[operand == 0 ? 3 : 1] = negated;
    code_[sum].steps.clear();
    prepend(sum, "fma", std::move(operands));
    if (subtracts) prepend(sum, "neg", {negated, operand == 0 ? other : a});
  }

  Linker& linker_;
  const std::vector<Statement>& body_;
  std::span<Instruction> code_;
  std::vector<bool> starts_block_;
  std::map<Slot, size_t> reads_;
};

}  // namespace

void fuse_multiply_adds(Linker& linker, const Routine& routine, std::span<Instruction> code) {
  Fuser(linker, routine, code).run();
}

}  // namespace loopwright::sim
