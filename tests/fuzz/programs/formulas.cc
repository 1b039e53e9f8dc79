#include "fuzz/programs/formulas.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>

#include "runtime/callback.h"

namespace loopwright::fuzz {
namespace {

/// `form` with each $ replaced by what `operand` gives next.
std::string filled(const std::string& form, Callback<std::string()> operand) {
  std::string text;
  for (const char c : form) text += c == '$' ? operand() : std::string(1, c);
  return text;
}

}  // namespace

std::string number(DType type, const std::string& value) {
  if (type == boolean) return value == "0" ? "T.bool(False)" : "T.bool(True)";
  return fmt::format("T.{}({})", to_string(type), value);
}

std::string converted(DType to, DType from, const std::string& value) {
  return to == from ? value : fmt::format("T.Cast(\"{}\", {})", to_string(to), value);
}

std::string Formulas::value(DType type, int depth) {
  if (depth == 0) return leaf(type);
  if (type == boolean) return condition(depth);
  if (dice_.one_in(8)) {
    const std::string choice = dice_.pick({"T.Select(", "T.if_then_else("});
    const std::string test = condition(depth - 1);
    return choice + test + filled(", $, $)", [&] { return value(type, dice_.roll(0, depth - 1)); });
  }
  if (dice_.one_in(8)) {
    const DType other = draft_.any_type();
    return converted(type, other, value(other, depth - 1));
  }
  return is_float(type) ? float_operation(type, depth) : integer_operation(type, depth);
}

std::string Formulas::float_operation(DType type, int depth) {
  // Adding zero to a divisor hides the sign of a zero, which min and max leave open.
  const std::string form =
      dice_.one_in(3) ? dice_.pick({"($ / ($ + " + number(type, "0") + "))", "T.min($, $)",
                                    "T.max($, $)", "(-$)", "T.abs($)", "T.floor($)", "T.ceil($)",
                                    "T.round($)", "T.trunc($)", "T.sqrt($)", "T.fma($, $, $)"})
                      : dice_.pick({"($ + $)", "($ - $)", "($ * $)", "($ * $ + $)", "($ - $ * $)"});
  return filled(form, [&] { return value(type, dice_.roll(0, depth - 1)); });
}

std::string Formulas::integer_operation(DType type, int depth) {
  const std::string form =
      dice_.one_in(2)
          ? dice_.pick({"($ // $)", "($ % $)", "T.truncdiv($, $)", "T.truncmod($, $)",
                        "T.min($, $)", "T.max($, $)", "($ & $)", "($ | $)", "($ ^ $)", "($ << $)",
                        "($ >> $)", "(~$)", "(-$)", "T.abs($)", "T.popcount($)", "T.clz($)"})
          : dice_.pick({"($ + $)", "($ - $)", "($ * $)"});
  return filled(form, [&] { return value(type, dice_.roll(0, depth - 1)); });
}

std::string Formulas::condition(int depth) {
  if (depth > 0 && dice_.one_in(2)) {
    return filled(dice_.pick({"($ and $)", "($ or $)", "(not $)"}),
                  [&] { return condition(depth - 1); });
  }
  const std::string relation = dice_.pick({"<", "<=", ">", ">=", "==", "!="});
  if (dice_.one_in(3)) {
    const Axis& axis = dice_.pick(axes_);
    const std::string side = dice_.pick({axis.name, axis.name + " % 3", axis.name + " * 2"});
    const std::string other = dice_.pick(axes_).name;
    return fmt::format("({} {} {})", side, relation,
                       dice_.pick({"1", "2", other, axis.extent.text + " - 2"}));
  }
  const DType type = draft_.type();
  if (type == boolean) return leaf(type);
  const std::string form = is_float(type) && dice_.one_in(4)
                               ? dice_.pick({"T.isnan($)", "T.isinf($)"})
                               : "($ " + relation + " $)";
  return filled(form, [&] { return value(type, std::max(depth - 1, 0)); });
}

std::string Formulas::small_value(DType type) {
  const std::string any = value(type, dice_.roll(0, 1));
  return fmt::format("T.floor(T.max(T.min({}, {}), {}))", any, number(type, "1"),
                     number(type, "-1"));
}

std::string Formulas::leaf(DType type) {
  if (dice_.one_in(6)) return literal(type);
  if (dice_.one_in(16)) return converted(type, DType::index, dice_.pick(axes_).name);
  Array& array = source(type);
  return converted(type, array.type, read(array));
}

std::string Formulas::literal(DType type) {
  if (is_float(type)) {
    return number(type, dice_.one_in(8) ? dice_.pick({"\"inf\"", "\"-inf\"", "\"nan\"", "60000"})
                                        : dice_.pick({"0", "1", "-1", "2", "0.3", "-0.7", "0.5"}));
  }
  if (dice_.one_in(6))
    return number(type, to_string(dice_.one_in(2) ? Scalar::lowest(type) : Scalar::highest(type)));
  return number(type,
                dice_.pick({"0", "1", "2", "3", "7", "8", "100", is_signed(type) ? "-1" : "5"}));
}

bool Formulas::can_read(const Array& array) const {
  const Extents own = extents_of(axes_);
  return std::all_of(array.shape.begin(), array.shape.end(), [&](const Extent& extent) {
    return !extent.is_symbolic || std::count(own.begin(), own.end(), extent) > 0;
  });
}

Axes Formulas::some_axes() {
  Axes axes = axes_;
  if (axes.size() > 1 && dice_.one_in(3))
    axes.erase(axes.begin() + dice_.roll(0, static_cast<int>(axes.size()) - 1));
  if (axes.size() > 1 && dice_.one_in(6)) std::swap(axes.front(), axes.back());
  return axes;
}

Array& Formulas::source(DType type) {
  std::vector<Array*> arrays = draft_.readable();
  std::erase_if(arrays, [&](const Array* array) { return !can_read(*array); });
  if (!arrays.empty() && !dice_.one_in(6))
    return *(dice_.one_in(3) ? dice_.pick(arrays) : arrays.back());
  Extents shape = extents_of(some_axes());
  if (dice_.one_in(5)) shape.front() = fixed(dice_.roll(1, 11));  // A table.
  return draft_.input(type, shape);
}

std::string Formulas::gathered(const Extent& limit) {
  const Axes axes = some_axes();
  const DType type = dice_.pick(std::vector{i32, i32, i64, u8, i16});
  const int form = dice_.roll(0, 2);
  Array& table = draft_.input(type, extents_of(axes), form == 0 ? Values::indices : Values::any);
  table.limit = limit;
  const std::string index = element(table, axes);
  if (form == 0) return index;
  return fmt::format(fmt::runtime(form == 1 ? "{} % {}" : "T.max(T.min({}, {} - 1), 0)"),
                     converted(i32, type, index), limit.text);
}

std::string Formulas::moved(const Axis& axis, std::vector<std::string>& guards) {
  const auto spelled = [&](const std::string& form) {
    return absl::StrReplaceAll(
        form,
        {{"$v", axis.name}, {"$n", axis.extent.text}, {"$d", std::to_string(dice_.roll(1, 3))}});
  };
  const int form = dice_.roll(0, 5);
  if (form == 0) return gathered(axis.extent);
  if (form > 2) {
    return spelled(dice_.pick({"$n - 1 - $v", "$v // 2", "($v + $d) % $n", "T.max($v - $d, 0)",
                               "T.min($v + $d, $n - 1)", "0", "$v * 2 % $n"}));
  }
  std::string index = spelled(dice_.pick({"$v - $d", "$v + $d", "$v - 1", "$v + 1", "$v * 2"}));
  guards.push_back(index.find('-') != std::string::npos ? index + " >= 0"
                                                        : index + " < " + axis.extent.text);
  return index;
}

std::string Formulas::read(Array& array) {
  array.is_read = true;
  const bool is_plain = !dice_.one_in(3);
  Axes unused = axes_;
  std::vector<std::string> indices;
  std::vector<std::string> guards;
  for (const Extent& extent : array.shape) {
    const auto fits = [&](const Axis& axis) { return axis.extent == extent; };
    if (std::none_of(unused.begin(), unused.end(), fits) && extent.is_symbolic) unused = axes_;
    const auto axis = std::find_if(unused.begin(), unused.end(), fits);
    if (axis != unused.end()) {
      indices.push_back(is_plain || dice_.one_in(2) ? axis->name : moved(*axis, guards));
      unused.erase(axis);
    } else if (dice_.one_in(2)) {
      indices.push_back(gathered(extent));
    } else {
      const std::string other = dice_.pick(axes_).name;
      indices.push_back(dice_.pick({std::to_string(extent.most - 1), other + " % " + extent.text,
                                    other + " // 2 % " + extent.text}));
    }
  }
  std::string load =
      fmt::format("{}[{}]", array.name, indices.empty() ? "()" : absl::StrJoin(indices, ", "));
  if (guards.empty()) return load;
  return fmt::format("T.if_then_else({}, {}, {})", absl::StrJoin(guards, " and "), load,
                     number(array.type, dice_.pick({"0", "0", "1"})));
}

}  // namespace loopwright::fuzz
