// Stores that read the columns of a square, which is loaded by rows and turned in registers.

#include <fmt/core.h>

#include "codegen/c/c_vector_emitter.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// A larger square would not stay in registers.
constexpr int kMaxSquare = 16;

}  // namespace

// Exchanges the off-diagonal blocks of each size in turn.
std::string CVectorEmitter::transpose_source(const std::string& name, Type type) {
  const int side = type.lanes;
  std::string text =
      fmt::format("static inline __attribute__((always_inline)) void {0}({1}* r) {{\n  {1} t;\n",
                  name, type_name(type));
  for (int block = 1; block < side; block *= 2) {
    std::vector<int> upper;
    std::vector<int> lower;
    for (int lane = 0; lane < side; ++lane) {
      upper.push_back((lane & block) == 0 ? lane : side + lane - block);
      lower.push_back(upper.back() + block);
    }
    const Code partner = {fmt::format("r[i + {}]", block)};
    const Code first = shuffle(type, upper, {"r[i]"}, partner);
    const Code second = shuffle(type, lower, {"r[i]"}, partner);
    text += fmt::format(
        "#pragma GCC unroll {0}\n  for (int i = 0; i < {0}; ++i) {{\n    if (i & {1}) continue;\n"
        "    t = {2};\n    r[i + {1}] = {3};\n    r[i] = t;\n  }}\n",
        side, block, first.text, second.text);
  }
  return text + "}\n";
}

std::vector<Expr> CVectorEmitter::square_at(std::span<const Stmt> statements) {
  std::vector<Expr> columns;
  for (const Stmt& stmt : statements) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || store->value.has_effect()) return {};
    const int side = store->value.type().lanes;
    std::vector<Expr> loads;
    if (side == 1 || side > kMaxSquare) return {};
    for_each_sure_load(store->value, [&](const Expr& load) {
      const Expr& index = load.operand(0);
      if (index.op() == Op::ramp && !index.operand(1).is_constant(1)) loads.push_back(load);
    });
    if (loads.empty() || cut(stmt, side).size() != 1) return {};
    const Expr& load = columns.emplace_back(loads.front());
    const Expr& first = columns.front();
    const Expr& ramp = load.operand(0);
    if (load.type() != first.type() || load.buffer() != first.buffer() ||
        views().owner(store->buffer) == views().owner(load.buffer()) ||
        !identical(ramp.operand(1), first.operand(0).operand(1)) ||
        !analyzer().proves(ramp.operand(0) ==
                           first.operand(0).operand(0) + (std::ssize(columns) - 1))) {
      return {};
    }
    if (std::ssize(columns) == side) return columns;
  }
  return {};
}

size_t CVectorEmitter::transposed_stores(std::span<const Stmt> statements) {
  const std::vector<Expr> columns = square_at(statements);
  if (columns.empty()) return 0;
  const Expr& first = columns.front();
  const Type type = first.type();
  const std::string vector = type_name(type);
  const std::string transpose = "lw_transpose_" + suffix(type);
  require(transpose, [&] { return transpose_source(transpose, type); });

  const std::string square = names().fresh("square");
  line(fmt::format("{} {}[{}];", vector, square, type.lanes));
  for (int row = 0; row < type.lanes; ++row) {
    const Expr start = first.operand(0).operand(0) + first.operand(0).operand(1) * row;
    const Code load = expression(first.buffer()(ramp(start, 1, type.lanes)));
    line(fmt::format("{}[{}] = {};", square, row, load.text));
  }
  line(fmt::format("{}({});", transpose, square));
  for (size_t at = 0; at < columns.size(); ++at) {
    const Var column = stand_in(type, {fmt::format("{}[{}]", square, at)});
    statement(rewrite_exprs(statements[at], [&](const Expr& expr) -> Expr {
      return identical(expr, columns[at]) ? column : expr;
    }));
  }
  return columns.size();
}

}  // namespace loopwright
