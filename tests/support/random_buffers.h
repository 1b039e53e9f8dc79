#pragma once

#include <fmt/core.h>

#include <random>
#include <string>
#include <vector>

#include "ir/text.h"

namespace loopwright {

/// Writes programs that pass int32 matrices through temporaries, views, copies, tiles, loops and
/// branches. Every element is written before it is read. The one scalar parameter is `n`.
class RandomBuffers {
 public:
  /// With `on_chip`, every temporary is in the scope "shared", and none is returned.
  explicit RandomBuffers(uint64_t seed, bool on_chip = false) : random_(seed), on_chip_(on_chip) {}

  std::string text(int steps) {
    ready_ = {{"A", 6, 8, false}};
    for (int step = 0; step < steps; ++step) add_step();
    for (int turn = 0; turn < 3; ++turn) update({"C", 6, 8, true}, "range");
    const Matrix& last = ready_.back();
    if (!on_chip_ && last.writable && chance(2)) line("return " + last.name);
    return "@T.prim_func\ndef f(A: T.Buffer((6, 8), \"int32\"), C: T.Buffer((6, 8), \"int32\"), "
           "n: T.int32):\n" +
           declarations_ + body_;
  }
  Function function(int steps) { return parse_function(text(steps)); }

 private:
  struct Matrix {
    std::string name;
    int rows;
    int columns;
    bool writable;
    bool dense_owner = false;
  };

  int pick(int count) { return static_cast<int>(random_() % count); }
  bool chance(int one_in) { return pick(one_in) == 0; }
  /// Recent buffers are likelier, so that lives end.
  Matrix source() {
    return ready_[ready_.size() - 1 - pick(std::min<int>(ready_.size(), chance(5) ? 99 : 3))];
  }
  std::string name(const char* stem) { return stem + std::to_string(names_++); }
  void line(const std::string& text, int deeper = 0) {
    body_ += std::string(4 * (depth_ + deeper), ' ') + text + "\n";
  }

  Matrix temporary(int rows, int columns) {
    const Matrix matrix{name("t"), rows, columns, true, true};
    const char* const scopes[] = {"global", "global", "global", "local", "shared"};
    declarations_ += fmt::format("    {} = T.alloc_buffer(({}, {}), \"int32\", scope=\"{}\")\n",
                                 matrix.name, rows, columns, on_chip_ ? "shared" : scopes[pick(5)]);
    return matrix;
  }

  std::string element_of(const Matrix& from, const std::string& i, const std::string& j) {
    const int shift = pick(3);
    if (chance(2)) {
      return fmt::format("{}[({} + {}) % {}, {} % {}]", from.name, i, shift, from.rows, j,
                         from.columns);
    }
    return fmt::format(
        "T.if_then_else({1} < {2} and {5} <= {3} and {3} < {4}, {0}[{1}, {3} - {5}], 7)", from.name,
        i, from.rows, j, from.columns, shift);
  }

  void assign(const Matrix& to, const char* outer, const std::string& old) {
    const std::string first = element_of(source(), "i", "j");
    const std::string second = element_of(source(), "i", "j");
    const bool independent = old.empty();
    line(fmt::format("for i in {}({}):", outer, to.rows));
    line(fmt::format("for j in {}({}):", independent && chance(2) ? "T.vectorized" : "range",
                     to.columns),
         1);
    line(fmt::format("{}[i, j] = {}{} * 3 + {} + i", to.name, old, first, second), 2);
  }
  void update(const Matrix& to, const char* outer) { assign(to, outer, to.name + "[i, j] + "); }

  void add_step() {
    switch (pick(depth_ > 2 ? 7 : 9)) {
      case 0:
        return add_view();
      case 1: {
        const Matrix from = source();
        ready_.push_back(temporary(from.rows, from.columns));
        return line(fmt::format("T.copy({}, {})", ready_.back().name, from.name));
      }
      case 2:
        return add_tiles();
      case 3:
        if (const Matrix to = source(); to.writable) update(to, "range");
        return;
      case 7:
        return add_nested(fmt::format("for {} in range(n):", name("r")));
      case 8:
        return add_nested(fmt::format("if {}[0, 0] % 2 == n % 2:", source().name));
      default: {
        const Matrix to = temporary(1 + pick(9), 1 + pick(on_chip_ ? 40 : 12));
        assign(to, chance(3) && !on_chip_ ? "T.parallel" : "range", "");
        ready_.push_back(to);
      }
    }
  }

  void add_view() {
    const Matrix from = source();
    Matrix view{name("v"), from.columns, from.rows, from.writable};
    if (from.dense_owner && chance(2)) {
      const std::string strides = chance(2) ? fmt::format(", strides=[1, {}]", from.columns) : "";
      line(fmt::format("{} = T.decl_buffer(({}, {}), \"int32\", data={}.data{})", view.name,
                       view.rows, view.columns, from.name, strides));
    } else {
      view.rows = 1 + pick(from.rows);
      view.columns = 1 + pick(from.columns);
      const int top = pick(from.rows - view.rows + 1);
      const int left = pick(from.columns - view.columns + 1);
      line(fmt::format("{} = T.match_buffer({}[{}:{}, {}:{}], ({}, {}), \"int32\")", view.name,
                       from.name, top, top + view.rows, left, left + view.columns, view.rows,
                       view.columns));
    }
    ready_.push_back(view);
  }

  /// A stage with a halo, computed for each tile of its consumer's rows.
  void add_tiles() {
    const Matrix to = temporary(2 + pick(9), 1 + pick(9));
    const Matrix stage = temporary(to.rows + 1, to.columns);
    const int tile = 1 + pick(4);
    const std::string row = fmt::format("(t * {} + i)", tile);
    const std::string value = element_of(source(), row, "j");
    line(fmt::format("for t in {}({}):", chance(2) && !on_chip_ ? "T.parallel" : "range",
                     (to.rows + tile - 1) / tile));
    const auto nest = [&](int count, const Matrix& matrix, const std::string& result) {
      line(fmt::format("for i in {}({}):", chance(2) ? "T.unroll" : "range", count), 1);
      line(fmt::format("for j in {}({}):", chance(2) ? "T.vectorized" : "range", to.columns), 2);
      line(fmt::format("if {} < {}:", row, matrix.rows), 3);
      line(fmt::format("{}[{}, j] = {}", matrix.name, row, result), 4);
    };
    nest(tile + 1, stage, value);
    nest(tile, to, fmt::format("{0}[{1}, j] - {0}[{1} + 1, j]", stage.name, row));
    ready_.push_back(to);
  }

  void add_nested(const std::string& header) {
    const size_t outer = ready_.size();
    Matrix carried = source();
    if (!carried.writable) carried = {"C", 6, 8, true};
    line(header);
    ++depth_;
    for (int step = pick(4); step >= 0; --step) add_step();
    update(carried, "range");
    --depth_;
    ready_.resize(outer);
  }

  std::mt19937_64 random_;
  bool on_chip_;
  std::vector<Matrix> ready_;
  std::string declarations_;
  std::string body_;
  int depth_ = 1;
  int names_ = 0;
};

}  // namespace loopwright
