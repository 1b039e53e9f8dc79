#include "ir/op.h"

#include <iterator>

namespace loopwright {
namespace {

using enum OpClass;

/// In the order of Op.
constexpr OpInfo kOps[] = {
    {"constant", special, 0},     {"string", special, 0},       {"var", special, 0},
    {"load", special, -1},        {"address", special, -1},     {"pointer", special, 2},
    {"stride", special, 0},       {"cast", special, 1},         {"reinterpret", special, 1},
    {"neg", numeric, 1},          {"abs", numeric, 1},          {"add", numeric, 2},
    {"sub", numeric, 2},          {"mul", numeric, 2},          {"div", floating, 2},
    {"floordiv", integer, 2},     {"floormod", integer, 2},     {"truncdiv", integer, 2},
    {"truncmod", integer, 2},     {"min", numeric, 2},          {"max", numeric, 2},
    {"eq", comparison, 2},        {"ne", comparison, 2},        {"lt", comparison, 2},
    {"le", comparison, 2},        {"gt", comparison, 2},        {"ge", comparison, 2},
    {"logical_not", logical, 1},  {"logical_and", logical, 2},  {"logical_or", logical, 2},
    {"bit_not", bitwise, 1},      {"bit_and", bitwise, 2},      {"bit_or", bitwise, 2},
    {"bit_xor", bitwise, 2},      {"shl", integer, 2},          {"shr", integer, 2},
    {"popcount", integer, 1},     {"clz", integer, 1},          {"select", special, 3},
    {"if_then_else", special, 3}, {"let", special, 3},          {"isnan", float_test, 1},
    {"isinf", float_test, 1},     {"floor", floating, 1},       {"ceil", floating, 1},
    {"trunc", floating, 1},       {"round", floating, 1},       {"sqrt", floating, 1},
    {"rsqrt", floating, 1},       {"exp", floating, 1},         {"exp2", floating, 1},
    {"exp10", floating, 1},       {"log", floating, 1},         {"log2", floating, 1},
    {"log10", floating, 1},       {"log1p", floating, 1},       {"sin", floating, 1},
    {"cos", floating, 1},         {"tan", floating, 1},         {"asin", floating, 1},
    {"acos", floating, 1},        {"atan", floating, 1},        {"sinh", floating, 1},
    {"cosh", floating, 1},        {"tanh", floating, 1},        {"asinh", floating, 1},
    {"acosh", floating, 1},       {"atanh", floating, 1},       {"erf", floating, 1},
    {"sigmoid", floating, 1},     {"pow", floating, 2},         {"atan2", floating, 2},
    {"fmod", floating, 2},        {"copysign", floating, 2},    {"hypot", floating, 2},
    {"fma", floating, 3},         {"mul_add", floating, 3},     {"ramp", special, 2},
    {"broadcast", special, 1},    {"call_extern", special, -1}, {"intrinsic", special, -1},
};
static_assert(std::size(kOps) == static_cast<size_t>(Op::intrinsic) + 1);

}  // namespace

const OpInfo& op_info(Op op) { return kOps[static_cast<size_t>(op)]; }

std::optional<Op> parse_op(std::string_view name) {
  for (const OpInfo& info : kOps) {
    if (info.name == name) return static_cast<Op>(&info - kOps);
  }
  return std::nullopt;
}

}  // namespace loopwright
