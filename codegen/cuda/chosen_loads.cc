#include "codegen/cuda/chosen_loads.h"

#include "ir/traverse.h"

namespace loopwright {

std::unordered_set<Buffer> chosen_beside_written(const Stmt& code, const Views& views,
                                                 const std::unordered_set<Buffer>& written) {
  using Owners = std::unordered_set<Buffer>;
  const auto loaded_by = [&](const Body& body) {
    Owners owners;
    for (const Stmt& stmt : body) {
      walk_exprs(stmt, [&](const Expr& node) {
        if (node.op() == Op::load) owners.insert(views.owner(node.buffer()));
      });
    }
    return owners;
  };
  Owners chosen;
  const auto note = [&](const Owners& some, const Owners& others) {
    for (const Buffer& a : some) {
      for (const Buffer& b : others) {
        if (a != b && (written.contains(a) || written.contains(b))) chosen.insert({a, b});
      }
    }
  };
  walk_exprs(code, [&](const Expr& node) {
    const bool chooses = node.op() == Op::select || node.op() == Op::if_then_else;
    if (chooses && !node.operand(1).is_pure() && !node.operand(2).is_pure())
      note(loaded_by({Evaluate{node.operand(1)}}), loaded_by({Evaluate{node.operand(2)}}));
  });
  // The two sides of a branch may be merged too. Those that load the same are versions of one code.
  walk(code, [&](const Stmt& stmt) {
    const If* branch = stmt.as<If>();
    if (branch == nullptr || branch->else_body.empty()) return;
    const Owners first = loaded_by(branch->then_body);
    Owners only_first = first;
    Owners only_second = loaded_by(branch->else_body);
    std::erase_if(only_first, [&](const Buffer& owner) { return only_second.contains(owner); });
    std::erase_if(only_second, [&](const Buffer& owner) { return first.contains(owner); });
    note(only_first, only_second);
  });
  return chosen;
}

}  // namespace loopwright
