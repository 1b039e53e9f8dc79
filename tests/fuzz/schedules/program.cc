#include "fuzz/schedules/program.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

namespace loopwright::fuzz {
namespace {

/// Builds stages over matrices of shape (m, n) and columns of shape (m,).
class Generator {
 public:
  explicit Generator(Dice& dice) : dice_(dice) {}

  Program generate() {
    write_header();
    const int count = dice_.roll(1, 4);
    for (int stage = 0; stage < count; ++stage) {
      last_ = stage + 1 == count;
      add_stage();
    }
    return std::move(program_);
  }

 private:
  void write_header() {
    std::string declarations;
    program_.sizes.resize(2);
    for (auto [name, extent] : {std::pair("m", &m_), std::pair("n", &n_)}) {
      if (!dice_.one_in(3)) {
        *extent = dice_.pick({"1", "2", "3", "4", "4", "5", "6", "6", "7", "8", "8", "12"});
        continue;
      }
      *extent = name;
      declarations += fmt::format("    {} = T.int32()\n", name);
      program_.sizes[0][name] = dice_.roll(3, 9);
      program_.sizes[1][name] = dice_.roll(0, 2);
    }
    if (declarations.empty()) program_.sizes.resize(1);
    program_.header = fmt::format(R"(@T.prim_func
def main(a: T.handle, w: T.handle, o: T.handle, p: T.handle):
{2}    A = T.match_buffer(a, ({0}, {1}), "int32")
    W = T.match_buffer(w, ({1}, {1}), "int32")
    O = T.match_buffer(o, ({0}, {1}), "int32")
    P = T.match_buffer(p, ({0},), "int32")
)",
                                  m_, n_, declarations);
    if (!dice_.one_in(8)) return;
    for (const char* side : {"reads", "writes"}) {
      program_.header += fmt::format(
          "    T.{2}(A[0:{0}, 0:{1}], W[0:{1}, 0:{1}], O[0:{0}, 0:{1}], P[0:{0}])\n", m_, n_, side);
    }
  }

  void add_stage() {
    switch (dice_.roll(0, 22)) {
      case 0:
      case 1:
        return row_reduction();
      case 2:
        return window_reduction();
      case 3:
      case 4:
        return contraction();
      case 5:
        return in_place();
      case 6:
        return partial_write();
      case 7:
        return padded_stencil();
      case 8:
        return dice_.one_in(2) ? argmax() : triangle();
      case 9:
        return biased_contraction();
      case 10:
      case 11:
        return scan();
      case 12:
      case 13:
        return scatter();
      case 14:
      case 15:
        return dependent_reductions();
      default:
        return elementwise();
    }
  }

  /// Mostly the latest result, so that stages form chains.
  std::string source() { return dice_.one_in(4) ? dice_.pick(matrices_) : matrices_.back(); }

  std::string temporary(const std::string& shape, const char* type = "int32") {
    std::string name = fmt::format("t{}", temporaries_++);
    pending_ += fmt::format("    {} = T.alloc_buffer(({}), \"{}\")\n", name, shape, type);
    return name;
  }
  std::string new_matrix() {
    return matrices_.emplace_back(last_ ? "O" : temporary(m_ + ", " + n_));
  }
  std::string new_column() { return columns_.emplace_back(last_ ? "P" : temporary(m_ + ",")); }

  std::string labels(std::string truth) {
    if (dice_.one_in(15)) {
      char& label = truth[dice_.roll(0, static_cast<int>(truth.size()) - 1)];
      label = label == 'S' ? 'R' : 'S';
    }
    return truth;
  }

  /// A value for the element (vi, vj).
  std::string read() {
    const std::string from = source();
    switch (dice_.roll(0, 15)) {
      case 0:
        return fmt::format("T.if_then_else(1 <= vi, {}[vi - 1, vj], 7)", from);
      case 1:
        return fmt::format("T.if_then_else(vj + 2 < {}, {}[vi, vj + 2], 3)", n_, from);
      case 2:
        return fmt::format("{}[T.min(vi + 1, {} - 1), T.max(vj - 1, 0)]", from, m_);
      case 3:
        return fmt::format("{}[vi, {} - 1 - vj]", from, n_);
      case 4:
        return fmt::format("{}[vi // 2, vj // 3]", from);
      case 5:
        return fmt::format("{}[(vi + 1) % {}, vj]", from, m_);
      case 6:
        return fmt::format("{}[A[vi, vj] % {}, vj]", from, m_);
      case 7:
        return fmt::format("{}[vi, 0]", from);
      case 8:
        return columns_.back() + "[vi]";
      default:
        return from + "[vi, vj]";
    }
  }

  std::string value() {
    std::string first = read();
    if (dice_.one_in(2)) return first + dice_.pick({" * 3", " + 1", " - vj", " // 2"});
    const std::string op = dice_.pick({" + ", " - ", " * "});
    return first + op + read();
  }

  /// A perfect nest over `extents`, whose block has the iterators vi, vj and vr.
  void nest(const std::vector<std::string>& extents, const std::string& kinds,
            const std::vector<std::string>& lines) {
    const std::string loops = std::string("i, j, r").substr(0, extents.size() * 3 - 2);
    const std::string iters = std::string("vi, vj, vr").substr(0, extents.size() * 4 - 2);
    add(fmt::format(R"(    for {0} in T.grid({1}):
        with T.block("b{2}"):
            {3} = T.axis.remap("{4}", [{0}])
            {5}
)",
                    loops, absl::StrJoin(extents, ", "), blocks_++, iters, labels(kinds),
                    absl::StrJoin(lines, "\n            ")));
  }

  void add(const std::string& text) {
    program_.stages.push_back(std::exchange(pending_, "") + text);
  }

  /// The init and the update of a reduction, which is sometimes not one at all.
  std::vector<std::string> fold(const std::string& element, const std::string& term) {
    const std::string update = dice_.pick({"{0} + {1}", "{0} + {1}", "{0} + {1}", "T.max({0}, {1})",
                                           "T.min({1}, {0})", "{0} * ({1})", "{0} * 2 + {1}"});
    return {"with T.init():",
            fmt::format("    {} = {}", element, dice_.pick({"0", "0", "1", "-5", "vi"})),
            element + " = " + fmt::format(fmt::runtime(update), element, term)};
  }

  void elementwise() {
    // The first is what the fuzzed intrinsic computes.
    const std::string computed = dice_.one_in(5) ? source() + "[vi, vj] * 3" : value();
    nest({m_, n_}, "SS", {new_matrix() + "[vi, vj] = " + computed});
  }

  void row_reduction() {
    const std::string term = value();
    if (dice_.one_in(6)) return nest({m_, n_}, "SR", {"P[vi] = P[vi] + " + term});
    nest({m_, n_}, "SR", fold(new_column() + "[vi]", term));
  }

  void window_reduction() {
    const std::string term = fmt::format(
        "T.if_then_else(1 <= vi + vr and vi + vr <= {}, {}[vi + vr - 1, vj], 0)", m_, source());
    nest({m_, n_, "3"}, "SSR", fold(new_matrix() + "[vi, vj]", term));
  }

  void contraction() {
    const std::string term = source() + "[vi, vr] * W[vr, vj]";
    nest({m_, n_, n_}, "SSR", fold(new_matrix() + "[vi, vj]", term));
  }

  void biased_contraction() {
    const std::string term = source() + "[vi, vr] * W[vr, vj]";
    const std::string product = temporary(m_ + ", " + n_) + "[vi, vj]";
    nest({m_, n_, n_}, "SSR", fold(product, term));
    const std::string bias = dice_.one_in(2) ? "P[vi]" : read();
    nest({m_, n_}, "SS", {fmt::format("{}[vi, vj] = {} + {}", new_matrix(), product, bias)});
  }

  /// A softmax, a variance or a norm, and perhaps a product with it. It is in float64, and scaled
  /// so that no rounding shows in the integers that it becomes.
  void dependent_reductions() {
    const auto sum = [](const std::string& element, const std::string& term) {
      return std::vector<std::string>{"with T.init():", "    " + element + " = T.float64(0)",
                                      fmt::format("{0} = {0} + {1}", element, term)};
    };
    const std::string scores = temporary(m_ + ", " + n_, "float64");
    const std::string x = scores + "[vi, vj]";
    const int kind = dice_.roll(0, 3);
    std::string score = fmt::format("T.Cast(\"float64\", ({}) % 7)", value());
    if (kind < 2 && !dice_.one_in(3)) {
      score = fmt::format("T.if_then_else({}, {}, T.float64({}))",
                          dice_.pick({"vj <= vi", "vj < vi", "vi - 2 < vj and vj <= vi",
                                      "vj < A[vi, 0] % 6", "vj == 0 or vj > vi + 2"}),
                          score, dice_.pick({"\"-inf\"", "\"-inf\"", "-1e9"}));
    }
    nest({m_, n_}, "SS", {x + " = " + score});
    const std::string first = temporary(m_ + ",", "float64") + "[vi]";
    nest({m_, n_}, "SR",
         kind >= 2
             ? sum(first, x)
             : std::vector<std::string>{"with T.init():", "    " + first + " = T.float64(\"-inf\")",
                                        fmt::format("{0} = T.max({0}, {1})", first, x)});
    const char* const terms[] = {"T.exp({0} - {1})", "T.exp2(({0} - {1}) * T.float64(0.5))",
                                 "({0} - {1} / T.float64(3)) * ({0} - {1} / T.float64(3))",
                                 "{0} * T.rsqrt({1} + T.float64(1))"};
    const auto term_of = [&](const std::string& one) {
      return fmt::format(fmt::runtime(terms[kind]), one, first);
    };
    const std::string second = temporary(m_ + ",", "float64") + "[vi]";
    nest({m_, n_}, "SR", sum(second, term_of(x)));
    std::string result = second;
    if (!dice_.one_in(3)) {
      result = temporary(m_ + ", " + n_, "float64") + "[vi, vj]";
      nest({m_, n_, n_}, "SSR",
           sum(result, fmt::format("{} / ({} + T.float64(1)) * T.Cast(\"float64\", W[vr, vj] % 5)",
                                   term_of(scores + "[vi, vr]"), second)));
    }
    if (dice_.one_in(3)) result += " + " + dice_.pick({first, second, x});
    nest({m_, n_}, "SS",
         {fmt::format("{}[vi, vj] = T.Cast(\"int32\", ({}) * T.float64(64) + T.float64(0.3183))",
                      new_matrix(), result)});
  }

  void in_place() {
    const std::string other = value();
    const std::string target = last_ ? "O" : source();
    const std::string previous =
        dice_.pick({"{0}[vi, vj]", "{0}[vi, vj]", "{0}[vi, T.max(vj - 1, 0)]", "{0}[0, vj]",
                    "T.if_then_else(1 <= vi and vj + 1 < {1}, {0}[vi - 1, vj + 1], 1)"});
    nest({m_, n_}, "SS",
         {fmt::format("{}[vi, vj] = {} * 2 + {}", target,
                      fmt::format(fmt::runtime(previous), target, n_), other)});
  }

  void partial_write() {
    const std::string computed = value();
    const std::string store = (last_ ? "O" : source()) + "[vi, vj] = " + computed;
    if (dice_.one_in(3)) return nest({m_, n_}, "SS", {"if A[vi, vj] > 0:", "    " + store});
    nest({m_, n_}, "SS",
         {"T.where(" + dice_.pick({"i % 2 == 0", "j <= i", "1 <= j", "i + j < 5"}) + ")", store});
  }

  /// Along the rows, from the last result or from a running value. Some are not associative.
  void scan() {
    const std::string term = value();
    if (dice_.one_in(2)) {
      const std::string form =
          dice_.pick({"T.if_then_else(vj == 0, 3, {0}[vi, vj - 1]) + ({1})",
                      "T.if_then_else(0 < vj, T.max({0}[vi, vj - 1], {1}), 5)",
                      "T.if_then_else(0 < vj, {0}[vi, T.max(vj - 1, 0)] - ({1}), {1})",
                      "T.if_then_else(0 < vj, {0}[vi, vj - 1] * 2, 0) + ({1})"});
      const std::string result = new_matrix();
      return nest({m_, n_}, "SS",
                  {result + "[vi, vj] = " + fmt::format(fmt::runtime(form), result, term)});
    }
    const std::string total = columns_.emplace_back(last_ ? "P" : temporary(m_ + ",")) + "[vi]";
    std::vector<std::string> lines = fold(total, term);
    if (dice_.one_in(3)) lines.back() = "if A[vi, vj] > 0:\n                " + lines.back();
    lines.insert(lines.end() - dice_.roll(0, 1), new_matrix() + "[vi, vj] = " + total);
    nest({m_, n_}, "SR", lines);
  }

  void scatter() {
    const std::string term = value();
    const std::string target = last_ ? "O" : source();
    const std::string element = fmt::format(
        fmt::runtime(dice_.pick({"{0}[W[vj, 0] % {1}, vj]", "{0}[vi, W[vj, vj] % {2}]",
                                 "{0}[A[vi, 0] % {1}, vj]", "{0}[A[vi, vj] % {1}, 0]"})),
        target, m_, n_);
    const std::string form = dice_.pick({"{1}", "{1}", "{0} + ({1})", "T.min({0}, {1})"});
    const std::string store = element + " = " + fmt::format(fmt::runtime(form), element, term);
    if (dice_.one_in(4)) return nest({m_, n_}, "SS", {"if A[vi, vj] > 0:", "    " + store});
    nest({m_, n_}, "SS", {store});
  }

  void padded_stencil() {
    const std::string from = source();
    const std::string padded = temporary(fmt::format("{} + 2, {}", m_, n_));
    nest({m_ + " + 2", n_}, "SS",
         {fmt::format("{}[vi, vj] = T.if_then_else(1 <= vi and vi < {} + 1, {}[vi - 1, vj], 0)",
                      padded, m_, from)});
    nest({m_, n_, "3"}, "SSR", fold(new_matrix() + "[vi, vj]", padded + "[vi + vr, vj]"));
  }

  void argmax() {
    const std::string term = source() + "[vi, vj] % 4";
    const std::string best = temporary(m_ + ",");
    const std::string place = new_column();
    nest({m_, n_}, "SR",
         {"with T.init():", fmt::format("    {}[vi] = -1", place),
          fmt::format("    {}[vi] = -2147483648", best),
          fmt::format("at: T.int32 = T.Select({0}[vi] >= {2}, {1}[vi], T.Cast(\"int32\", vj))",
                      best, place, term),
          fmt::format("top: T.int32 = T.Select({0}[vi] >= {1}, {0}[vi], {1})", best, term),
          place + "[vi] = at", best + "[vi] = top"});
  }

  void triangle() {
    const std::string term = value();
    add(fmt::format(R"(    for i in range({0}):
        for j in range(T.min(i, {1})):
            with T.block("b{2}"):
                vi = T.axis.spatial({0}, i)
                vj = T.axis.reduce({1}, j)
                {3}
)",
                    m_, n_, blocks_++,
                    absl::StrJoin(fold(new_column() + "[vi]", term), "\n                ")));
  }

  Dice& dice_;
  Program program_;
  std::string m_, n_;
  std::vector<std::string> matrices_ = {"A"};
  std::vector<std::string> columns_ = {"P"};
  std::string pending_;  ///< The declarations that the next stage needs.
  int temporaries_ = 0;
  int blocks_ = 0;
  bool last_ = false;
};

}  // namespace

std::string Program::text() const { return header + absl::StrJoin(stages, ""); }

Program random_program(Dice& dice) { return Generator(dice).generate(); }

}  // namespace loopwright::fuzz
