#include "runtime/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "runtime/error.h"
#include "runtime/os/file.h"
#include "runtime/os/mapped_file.h"

namespace loopwright {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kVoidByte = "V1";

[[noreturn]] void damaged(std::string_view cause) {
  throw Error(ErrorCode::syntax, fmt::format("not a valid .npy file: {}", cause));
}

struct Header {
  DType dtype = DType::none;
  std::string_view code;  ///< NumPy's, without the byte order.
  bool big_endian = false;
  std::optional<bool> fortran_order;
  std::optional<Tensor::Shape> shape;
};

/// Reads the header, a Python dictionary such as {'descr': '<f4', 'fortran_order': False, ...}.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse(DType expected) {
    expect("{");
    while (!accept("}")) {
      entry();
      if (accept(",")) continue;
      expect("}");
      break;
    }
    if (header_.code.empty() || !header_.fortran_order || !header_.shape) {
      damaged("its header lacks 'descr', 'fortran_order' or 'shape'");
    }
    settle_bytes(expected);
    return header_;
  }

 private:
  /// Decides whether an array of bytes holds a storage type.
  void settle_bytes(DType expected) {
    const bool is_void = header_.code == kVoidByte;
    if (is_void && accept("#")) {
      accept("");
      const DType named =
          parse_dtype(rest_.substr(0, rest_.find_first_of(" \n"))).value_or(DType::none);
      if (is_storage(named)) expected = named;
    }
    if (is_storage(expected) && (is_void || header_.dtype == u8 || header_.dtype == i8))
      header_.dtype = expected;
    if (header_.dtype != DType::none) return;
    throw Error(ErrorCode::unsupported, "the file does not say what type its void bytes hold")
        .with_help(
            "give it for a buffer of a float8 or int4 type, or pass that type to load_npy()");
  }

  void entry() {
    const std::string_view key = quoted();
    expect(":");
    if (key == "descr") {
      element_type();
    } else if (key == "shape") {
      header_.shape = tuple();
    } else if (key == "fortran_order") {
      header_.fortran_order = accept("True");
      if (!*header_.fortran_order) expect("False");
    } else {
      damaged("its header has an unknown key");
    }
  }

  void element_type() {
    if (accept("[")) throw Error(ErrorCode::unsupported, "structured arrays are not supported");
    const std::string_view spelled = quoted();
    std::string_view code = spelled;
    header_.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code.starts_with('O'))
      throw Error(ErrorCode::unsupported, "object arrays are refused: they hold pickled code");
    header_.code = code;
    if (code == kVoidByte) return;
    const auto* found = std::ranges::find(kDTypes, code, &DTypeInfo::npy);
    if (code.empty() || found == std::end(kDTypes)) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("arrays of NumPy's type '{}' are not supported",
                              absl::CHexEscape(std::string(spelled.substr(0, 20)))));
    }
    header_.dtype = found->type;
  }

  Tensor::Shape tuple() {
    Tensor::Shape shape;
    expect("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0) damaged("its shape is not a tuple of sizes");
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(extent);
      accept("L");  // Python 2 wrote long integers so.
      if (accept(",")) continue;
      expect(")");
      break;
    }
    return shape;
  }

  std::string_view quoted() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) damaged("a string in its header does not end");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool accept(std::string_view token) {
    while (!rest_.empty() && absl::ascii_isspace(rest_.front())) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged(fmt::format("expected {} in its header", token));
  }

  std::string_view rest_;
  Header header_;
};

/// Removes the magic, the version and the header from the front of `bytes`.
Header take_header(std::string_view& bytes, DType expected) {
  if (!bytes.starts_with(kMagic)) damaged("it does not start with NumPy's signature");
  if (bytes.size() < 12) damaged("it ends inside its header");
  const int version = static_cast<unsigned char>(bytes[6]);
  if (version < 1 || version > 3) {
    throw Error(ErrorCode::unsupported, fmt::format("version {} of .npy is not known", version));
  }
  const DType length_type = version == 1 ? u16 : u32;
  const size_t length = Scalar::load(length_type, &bytes[8]).as_uint();
  bytes.remove_prefix(8 + size_of(length_type));
  if (bytes.size() < length) damaged("it ends inside its header");
  Header header = HeaderParser(bytes.substr(0, length)).parse(expected);
  bytes.remove_prefix(length);
  return header;
}

/// The type that the elements of a file are wrapped as.
DType type_in_file(DType dtype) { return is_packed(dtype) ? u8 : dtype; }

/// Each of `bytes` holds one element: as its value, or but for int8 as its code.
Tensor pack_elements(const Tensor& bytes, const Header& header) {
  Tensor packed = Tensor::empty(header.dtype, bytes.shape());
  const auto* given = bytes.data<const uint8_t>();
  const bool is_int8 = header.code == info_of(i8).npy;
  for (int64_t at = 0; at < bytes.size(); ++at) {
    const Scalar value = Scalar::load(header.dtype, given + at);
    const Scalar byte = Scalar::load(is_int8 || (header.code == kVoidByte) ? i8 : u8, given + at);
    if (value.as_float() != byte.as_float() && (is_int8 || value.code() != given[at])) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("element {} is {}, which does not fit in {}", at, byte.as_int(),
                              to_string(header.dtype)))
          .with_help("the file must hold one element in each byte");
    }
    value.store(packed.raw_data(), at);
  }
  return packed;
}

}  // namespace

Tensor parse_npy(std::string_view bytes, DType expected) {
  const Header header = take_header(bytes, expected);
  // Wrapping checks the shape, so that a damaged one is found before anything is allocated.
  Tensor stored =
      Tensor::wrap(const_cast<char*>(bytes.data()), type_in_file(header.dtype), *header.shape);
  if (bytes.size() < stored.bytes()) {
    damaged(fmt::format("{} needs {} bytes of data, and there are {}", stored.type_string(),
                        stored.bytes(), bytes.size()));
  }
  if (*header.fortran_order) {
    const Tensor::Shape strides = row_major_strides({header.shape->rbegin(), header.shape->rend()});
    stored = stored.view(*header.shape, {strides.rbegin(), strides.rend()});
  }
  if (is_packed(header.dtype)) return pack_elements(stored.contiguous(), header);
  Tensor result = stored.clone();
  auto* const begin = static_cast<unsigned char*>(result.raw_data());
  auto* const end = begin + result.bytes();
  const int width = size_of(header.dtype);
  for (auto* element = begin; header.big_endian && element != end; element += width)
    std::reverse(element, element + width);
  if (header.dtype == boolean)
    std::replace_if(
        begin, end, [](unsigned char byte) { return byte > 1; }, 1);
  return result;
}

Tensor load_npy(const std::string& path, DType expected) {
  const std::string bytes = read_if_starts_with(path, kMagic);
  try {
    return parse_npy(bytes, expected);
  } catch (Error& error) {
    error.at(Location::in(path));
    throw;
  }
}

Tensor map_npy(const std::string& path, DType expected) {
  const MappedFile file = map_file(path);
  try {
    std::string_view rest = file.bytes;
    const Header header = take_header(rest, expected);
    Tensor stored = Tensor::wrap(const_cast<char*>(rest.data()), header.dtype, *header.shape, {},
                                 Device::cpu(), file.owner);
    const bool serves = !*header.fortran_order && !header.big_endian && header.dtype != boolean &&
                        !is_packed(header.dtype) &&
                        reinterpret_cast<uintptr_t>(rest.data()) % size_of(header.dtype) == 0 &&
                        rest.size() >= stored.bytes();
    return (serves ? stored : parse_npy(file.bytes, expected)).as_read_only();
  } catch (Error& error) {
    error.at(Location::in(path));
    throw;
  }
}

std::string to_npy(const Tensor& tensor) {
  const Tensor dense = tensor.is_contiguous() && tensor.device().is_cpu() ? tensor : tensor.clone();
  const DType dtype = dense.dtype();
  std::string header = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
      size_of(dtype) == 1 ? '|' : '<', is_storage(dtype) ? kVoidByte : info_of(dtype).npy,
      absl::StrJoin(dense.shape(), ", "), dense.rank() == 1 ? "," : "");
  if (is_storage(dtype)) header += fmt::format(" # {}", to_string(dtype));
  // The data starts at a multiple of 64, after ten bytes of preamble and the header's newline.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 255), static_cast<char>(header.size() >> 8)};
  bytes += header;
  if (is_packed(dtype)) {
    for (int64_t at = 0; at < dense.size(); ++at) bytes += static_cast<char>(dense.get(at).code());
  } else if (dense.size() > 0) {
    bytes.append(static_cast<const char*>(dense.raw_data()), dense.bytes());
  }
  return bytes;
}

void save_npy(const std::string& path, const Tensor& tensor) { write_file(path, to_npy(tensor)); }

}  // namespace loopwright
