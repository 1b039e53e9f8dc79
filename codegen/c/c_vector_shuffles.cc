// Vector code that moves data between lanes, which the C compilers would do a lane at a time.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <numeric>

#include "codegen/c/c_vector_emitter.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// A larger square would not stay in registers.
constexpr int kMaxSquare = 16;

}  // namespace

Code CVectorEmitter::shuffle(std::string_view stem, Type from, const std::vector<int>& lanes,
                             const Code& a, const Code& b) {
  const Type to = {from.dtype, static_cast<int>(lanes.size())};
  const std::string name = fmt::format("lw_{}_{}", stem, suffix(from));
  return helper(name, to, std::vector{from, from}, std::vector{a, b}, [&] {
    const std::string numbers = absl::StrJoin(lanes, ", ");
    const auto element = [&](std::string* text, int lane) {
      *text += fmt::format("{}[{}]", "ab"[lane / from.lanes], lane % from.lanes);
    };
    const std::string older =
        to == from ? fmt::format("__builtin_shuffle(a, b, ({}){{{}}})",
                                 type_name({signed_type(size_of(to.dtype)), to.lanes}), numbers)
                   : fmt::format("({}){{{}}}", type_name(to), absl::StrJoin(lanes, ", ", element));
    return fmt::format(
        "#if defined(__clang__) || __GNUC__ >= 12\nreturn __builtin_shufflevector(a, b, {});\n"
        "#else\nreturn {};\n#endif",
        numbers, older);
  });
}

Code CVectorEmitter::resize(Type from, int lanes, const Code& value) {
  if (from.lanes == 1) return splat({from.dtype, lanes}, value);
  if (lanes == 1) return {value.at_least(Binding::primary) + "[0]"};
  // The lanes are repeated, since others might hold subnormals, which are slow.
  std::vector<int> taken(lanes);
  for (int lane = 0; lane < lanes; ++lane) taken[lane] = lane % from.lanes;
  return shuffle(fmt::format("first{}", lanes), from, taken, value,
                 {fmt::format("({}){{0}}", type_name(from))});
}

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
    const Code first = shuffle(fmt::format("even{}", block), type, upper, {"r[i]"}, partner);
    const Code second = shuffle(fmt::format("odd{}", block), type, lower, {"r[i]"}, partner);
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

size_t CVectorEmitter::statement_run(std::span<const Stmt> statements) {
  const std::vector<Expr> columns = square_at(statements);
  if (columns.empty()) {
    const size_t count = tile_updates(statements);
    return count > 0 ? count : Emitter::statement_run(statements);
  }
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
    const Var column("column", type);
    lane_codes_[column] = {fmt::format("{}[{}]", square, at)};
    statement(rewrite_exprs(statements[at], [&](const Expr& expr) -> Expr {
      return identical(expr, columns[at]) ? column : expr;
    }));
  }
  return columns.size();
}

// Between bytes and 32 bits, GCC converts a lane at a time unless it is asked in these ways.
Code CVectorEmitter::convert_lanes(Type to, DType from, const Code& value) {
  if (size_of(from) == 4 && size_of(to.dtype) == 1 && vector_bytes_ == 32 && to.lanes == 8)
    return convert_lanes(to, convert_lanes({u16, to.lanes}, value));
  if (size_of(from) != 1 || size_of(to.dtype) != 4 || vector_bytes_ < 32)
    return convert_lanes(to, value);
  const Type bytes = {from, to.lanes};
  const Type words = {i32, to.lanes};
  const Code wide = helper("lw_widen_" + suffix(bytes), words, {&bytes, 1}, {&value, 1}, [&] {
    std::vector<std::string> lanes(to.lanes);
    for (int lane = 0; lane < to.lanes; ++lane) lanes[lane] = fmt::format("a[{}]", lane);
    return fmt::format("#ifdef __clang__\nreturn {};\n#else\nreturn ({}){{{}}};\n#endif",
                       convert_lanes(words, {"a"}).text, type_name(words),
                       absl::StrJoin(lanes, ", "));
  });
  return to == words ? wide : convert_lanes(to, wide);
}

Code CVectorEmitter::repeated_load(const Expr& load, const RepeatedLanes& index) {
  const Type from = {load.dtype(), load.type().lanes / index.times};
  std::vector<int> lanes(load.type().lanes);
  for (int lane = 0; lane < std::ssize(lanes); ++lane) lanes[lane] = lane / index.times;
  const std::string vector = type_name(from);
  const Code once = {
      fmt::format("*({}*)&{}", vector, element(load.buffer(), index.first / index.times).text),
      Binding::unary};
  Code spread = shuffle(fmt::format("repeat{}", index.times), from, lanes, once,
                        {fmt::format("({}){{0}}", vector)});
  const Expr aligned = index.first % index.times == 0;
  if (analyzer().proves(aligned)) return spread;
  const Code test = expression(aligned);
  return ternary(test, spread, lane_by_lane(load));
}

Code CVectorEmitter::vector_truncation(const Expr& cast) {
  const Type type = cast.type();
  if (type.lanes * widest_lane(Evaluate{cast.operand(0)}) <= vector_bytes_) {
    return convert_lanes(type, cast.operand(0).dtype(), expression(cast.operand(0)));
  }
  const int half = type.lanes / 2;
  const Code low = expression(slice(cast, {0, half}));
  const Code high = expression(slice(cast, {half, half}));
  std::vector<int> lanes(type.lanes);
  std::iota(lanes.begin(), lanes.end(), 0);
  return half == 1 ? Code{fmt::format("({}){{{}, {}}}", type_name(type), low.text, high.text)}
                   : shuffle("join", {type.dtype, half}, lanes, low, high);
}

// x86 multiplies no bytes. The low and the high ones of each pair go in turn, and none moves.
Code CVectorEmitter::byte_product(Type type, const std::vector<Code>& operands) {
  return helper("mul", type, operands, [&] {
    return fmt::format(
        "#ifdef __SSE2__\nconst {0} x = ({0})a, y = ({0})b;\n"
        "return ({1})((x * y & 0xff) | (x >> 8) * (y & 0xff00));\n"
        "#else\nreturn ({1})(({2})a * ({2})b);\n#endif",
        type_name({u16, type.lanes / 2}), type_name(type), type_name({u8, type.lanes}));
  });
}

}  // namespace loopwright
