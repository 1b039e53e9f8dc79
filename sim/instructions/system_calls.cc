// printf and assert, which compile to calls of functions that the driver supplies.

#include <fmt/core.h>

#include <cstdio>
#include <cstring>

#include "sim/check/access.h"
#include "sim/decode/decoder.h"

namespace loopwright::sim {
namespace {

constexpr size_t kMaxText = 4096;

/// One thread's view of its arguments and of memory.
class Caller {
 public:
  Caller(Warp& warp, uint32_t lane) : warp_(warp), lane_(lane) {}

  uint64_t argument(const FrameBytes& place) const {
    uint64_t value = 0;
    std::memcpy(&value, bytes_of(place), std::min<uint64_t>(place.size, sizeof value));
    return value;
  }

  void set_result(const FrameBytes& place, uint64_t value) const {
    std::memcpy(bytes_of(place), &value, std::min<uint64_t>(place.size, sizeof value));
  }

  uint64_t read(uint64_t address, uint32_t size) const {
    const Access access = {.size = size, .counted = false};
    uint64_t value = 0;
    std::memcpy(&value, access_memory(warp_, access, lane_bit(lane_), Row{}, address)[lane_], size);
    return value;
  }

  std::string read_text(uint64_t address) const {
    std::string text;
    while (address != 0 && text.size() < kMaxText) {
      const auto next = static_cast<char>(read(address++, 1));
      if (next == '\0') break;
      text += next;
    }
    return text;
  }

 private:
  std::byte* bytes_of(const FrameBytes& place) const {
    return warp_.stacks[lane_].bytes.data() + warp_.frame_offset() + place.offset;
  }

  Warp& warp_;
  uint32_t lane_;
};

/// Formats the next of `values` by `directive`, such as "%-8.3f".
std::string format_value(const Caller& caller, const std::string& directive, uint64_t& values) {
  const char conversion = directive.back();
  const bool is_real = std::strchr("aAeEfFgG", conversion) != nullptr;
  const bool is_wide = is_real || directive.find_first_of("lzsp") != std::string::npos;
  const uint32_t size = is_wide ? 8 : 4;
  values = align_up(values, size) + size;
  const uint64_t value = caller.read(values - size, size);

  // The host's printf gets flags and digits only, and an argument of exactly the type it expects.
  const std::string style = directive.substr(0, directive.find_first_not_of("-+ #.0123456789", 1));
  std::string text(kMaxText, '\0');
  const auto print = [&](const std::string& ending, auto argument) {
    if (std::snprintf(text.data(), text.size(), (style + ending).c_str(), argument) < 0)
      text[0] = 0;
  };
  if (style.size() > 8) return directive;
  if (is_real) {
    print({conversion}, from_bits<double>(value));
  } else if (conversion == 's') {
    print("s", caller.read_text(value).c_str());
  } else if (conversion == 'p') {
    return fmt::format("{:#x}", value);
  } else if (is_wide && conversion != 'c') {
    print({'j', conversion}, static_cast<uintmax_t>(value));
  } else {
    print({conversion}, static_cast<int>(value));
  }
  text.resize(std::strlen(text.c_str()));
  return text;
}

std::string format_text(const Caller& caller, const std::string& format, uint64_t values) {
  std::string text;
  for (size_t at = 0; at < format.size(); ++at) {
    const size_t end =
        format[at] == '%' ? format.find_first_of("%cdiouxXpsaAeEfFgG", at + 1) : std::string::npos;
    if (end == std::string::npos) {
      text += format[at];
      continue;
    }
    text +=
        format[end] == '%' ? "%" : format_value(caller, format.substr(at, end - at + 1), values);
    at = end;
  }
  return text;
}

}  // namespace

bool decode_system_call(Decoder& d, const std::string& name) {
  const std::vector<FrameBytes>& arguments = d.instruction.arguments;
  if (name == "vprintf" && arguments.size() == 2) {
    d.emit([arguments, results = d.instruction.results](Warp& warp, Mask lanes) {
      for (const uint32_t lane : Lanes{lanes}) {
        const Caller caller(warp, lane);
        const std::string format = caller.read_text(caller.argument(arguments[0]));
        warp.launch.options.print(format_text(caller, format, caller.argument(arguments[1])));
        for (const FrameBytes& result : results) caller.set_result(result, 0);
      }
    });
    return true;
  }
  if (name == "__assertfail" && !arguments.empty()) {
    d.emit([condition = arguments[0]](Warp& warp, Mask lanes) {
      const Caller caller(warp, first_lane(lanes));
      throw warp.fault(
          "assertion failed", first_lane(lanes),
          fmt::format("finds `{}` false", caller.read_text(caller.argument(condition))));
    });
    return true;
  }
  return false;
}

}  // namespace loopwright::sim
