#include "import/mlir/attributes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ir/operators.h"

namespace loopwright::mlir {
namespace {

constexpr size_t kMaxQuotedBytes = 60;
/// A blob starts with its alignment.
constexpr size_t kBlobHeaderBytes = 4;

[[noreturn]] void not_understood(std::string_view what, std::string_view text) {
  throw Error(ErrorCode::unsupported,
              fmt::format("the {} {} is not supported", what, text.substr(0, kMaxQuotedBytes)));
}

template <class Number, class... Base>
Number whole_text_as(std::string_view text, Base... base) {
  Number number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) not_understood("number", text);
  return number;
}

std::string_view without_type(std::string_view text) {
  return trimmed(text.substr(0, balanced_length(text, ":")));
}

DType element_type(std::string_view text) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"i1", boolean}, {"i8", i8},    {"i16", i16},           {"i32", i32},  {"i64", i64},
      {"si8", i8},     {"si16", i16}, {"si32", i32},          {"si64", i64}, {"ui8", u8},
      {"ui16", u16},   {"ui32", u32}, {"ui64", u64},          {"f16", f16},  {"bf16", bf16},
      {"f32", f32},    {"f64", f64},  {"index", DType::index}};
  for (const auto& [name, type] : kTypes) {
    if (name == text) return type;
  }
  not_understood("type", text);
}

std::string bytes_of_hex(std::string_view text) {
  if (!text.starts_with("0x") || text.size() % 2 != 0 ||
      !std::ranges::all_of(text.substr(2), absl::ascii_isxdigit)) {
    not_understood("blob", text);
  }
  return absl::HexStringToBytes({text.data() + 2, text.size() - 2});
}

/// A sum of products, where `floordiv`, `ceildiv` and `mod` bind as `*` does.
class AffineReader {
 public:
  AffineReader(std::string_view text, const std::map<std::string_view, Expr>& names)
      : rest_(text), names_(names) {}

  Expr whole() {
    Expr value = sum(0);
    if (!trimmed(rest_).empty()) not_understood("affine expression", rest_);
    return value;
  }

 private:
  bool take(std::string_view text) {
    rest_ = trimmed(rest_);
    const bool is_next = rest_.starts_with(text);
    rest_.remove_prefix(is_next ? text.size() : 0);
    return is_next;
  }

  Expr sum(int depth) {
    Expr value = product(depth);
    for (bool adds = false; (adds = take("+")) || take("-");)
      value = adds ? value + product(depth) : value - product(depth);
    return value;
  }

  Expr product(int depth) {
    for (Expr value = atom(depth);;) {
      if (take("*")) {
        value = value * atom(depth);
      } else if (take("floordiv")) {
        value = value / atom(depth);
      } else if (take("ceildiv")) {
        value = ceildiv(value, atom(depth));
      } else if (take("mod")) {
        value = value % atom(depth);
      } else {
        return value;
      }
    }
  }

  Expr atom(int depth) {
    if (depth > kMaxNesting) throw Error(ErrorCode::limit, "an affine map is nested too deeply");
    if (take("-")) return -atom(depth + 1);
    if (take("(")) {
      Expr value = sum(depth + 1);
      if (!take(")")) not_understood("affine expression", rest_);
      return value;
    }
    const auto is_in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    const std::string_view word =
        rest_.substr(0, std::ranges::find_if_not(rest_, is_in_word) - rest_.begin());
    rest_.remove_prefix(word.size());
    const auto found = names_.find(word);
    return found != names_.end() ? found->second : Expr(whole_text_as<int64_t>(word));
  }

  std::string_view rest_;
  const std::map<std::string_view, Expr>& names_;
};

}  // namespace

ValueType parse_type(const Source& source, std::string_view text) {
  using enum ValueType::Kind;
  text = source.resolved(text);
  if (!text.starts_with("tensor<") && !text.starts_with("memref<"))
    return {scalar, element_type(text)};
  ValueType type = {text.front() == 't' ? tensor : memref};
  const std::vector<std::string_view> parts = items_of(inside(text));
  std::string_view rest = parts.empty() ? "" : parts[0];
  while (rest.starts_with('?') || (!rest.empty() && absl::ascii_isdigit(rest.front()))) {
    const size_t length = std::min(rest.find('x'), rest.size() - 1);
    type.shape.push_back(parse_integer(rest.substr(0, length)));
    rest.remove_prefix(length + 1);
  }
  if (type.shape.size() > kMaxRank) not_understood("type", text);
  type.element = element_type(source.resolved(rest));
  for (size_t at = 1; at < parts.size(); ++at) {
    const std::string_view layout = source.resolved(parts[at]);
    if (type.kind == tensor || !layout.starts_with("strided<")) not_understood("type", text);
    type.strides = parse_integers(inside(layout));
    if (type.strides.size() != type.shape.size()) not_understood("type", text);
  }
  return type;
}

int64_t parse_integer(std::string_view text) {
  return text == "?" ? kDynamic : whole_text_as<int64_t>(without_type(text));
}

std::vector<int64_t> parse_integers(std::string_view text) {
  std::string_view list = inside(text);
  if (text.starts_with("array<")) list.remove_prefix(std::min(list.find(':'), list.size() - 1) + 1);
  std::vector<int64_t> numbers;
  for (const std::string_view item : items_of(list)) numbers.push_back(parse_integer(item));
  return numbers;
}

Scalar parse_number(std::string_view text, DType type) {
  text = without_type(text);
  if (text == "true" || text == "false") return Scalar::from_bool(text == "true").cast(type);
  const bool is_hex = text.starts_with("0x");
  if (is_float(type) && !is_hex) return Scalar::from_float(type, whole_text_as<double>(text));
  if (text.starts_with('-')) return Scalar::from_int(i64, whole_text_as<int64_t>(text)).cast(type);
  const auto bits = whole_text_as<uint64_t>(text.substr(is_hex ? 2 : 0), is_hex ? 16 : 10);
  return is_float(type) ? Scalar::load(type, &bits) : Scalar::from_uint(u64, bits).cast(type);
}

Tensor parse_elements(const Source& source, std::string_view text, const ValueType& type) {
  const bool is_resource = text.starts_with("dense_resource<");
  const std::string_view body = inside(text);
  if ((!is_resource && !text.starts_with("dense<")) || std::ranges::count(type.shape, kDynamic) > 0)
    not_understood("constant", text);
  const DType dtype = type.stored();
  double expected = 1;
  for (const int64_t extent : type.shape) expected *= static_cast<double>(extent);
  const auto shape_for = [&](size_t count) {
    if (static_cast<double>(count) == expected) return type.shape;
    if (count == 1) return Tensor::Shape();
    throw Error(ErrorCode::invalid_program,
                fmt::format("a constant has {} elements, and its type {}", count, expected));
  };
  if (is_resource || body.starts_with('"')) {
    std::string bytes =
        bytes_of_hex(is_resource ? source.resource(body) : body.substr(1, body.size() - 2));
    bytes.erase(0, is_resource ? kBlobHeaderBytes : 0);
    // A string packs bools eight to a byte.
    const bool is_packed = dtype == boolean && !is_resource;
    if (is_packed ? std::ceil(expected / 8) != static_cast<double>(bytes.size())
                  : bytes.size() % size_of(dtype) != 0) {
      not_understood("constant", text);
    }
    Tensor elements =
        Tensor::empty(dtype, is_packed ? type.shape : shape_for(bytes.size() / size_of(dtype)));
    if (dtype != boolean) std::ranges::copy(bytes, static_cast<char*>(elements.raw_data()));
    for (int64_t at = 0; dtype == boolean && at < elements.size(); ++at) {
      const auto byte = static_cast<uint8_t>(bytes[is_packed ? at / 8 : at]);
      elements.set(at, Scalar::from_bool((is_packed ? byte >> at % 8 & 1 : byte) != 0));
    }
    return elements;
  }
  std::string flat(body);
  std::erase_if(flat, [](char c) { return c == '[' || c == ']'; });
  std::vector<std::string_view> items = items_of(flat);
  std::erase(items, "");
  Tensor elements = Tensor::empty(dtype, shape_for(items.size()));
  for (int64_t at = 0; at < elements.size(); ++at) elements.set(at, parse_number(items[at], dtype));
  return elements;
}

std::vector<Expr> apply_map(std::string_view text, std::span<const Expr> arguments) {
  const std::string_view map = inside(text);
  const size_t arrow = map.find("->");
  if (!text.starts_with("affine_map<") || arrow == std::string_view::npos)
    not_understood("map", text);
  std::vector<std::string_view> declared = items_of(inside(map));
  if (const size_t symbols = map.find('['); symbols < arrow)
    std::ranges::copy(items_of(inside(map.substr(symbols))), std::back_inserter(declared));
  if (declared.size() != arguments.size())
    throw Error(ErrorCode::invalid_program, "a map has the wrong number of arguments");
  std::map<std::string_view, Expr> names;
  for (size_t at = 0; at < declared.size(); ++at) names[declared[at]] = arguments[at];
  std::vector<Expr> results;
  for (const std::string_view result : items_of(inside(map.substr(arrow + 2))))
    results.push_back(AffineReader(result, names).whole());
  return results;
}

}  // namespace loopwright::mlir
